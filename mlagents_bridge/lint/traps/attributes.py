"""Attributes that an importer ignores, with or without a warning, as a table."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..faults import (
    ALL,
    BARRACUDA,
    BARRACUDA_2_0,
    MAY_BE_WRONG,
    SENTIS,
    SENTIS_1_2,
    SENTIS_2_1,
    WRONG,
    WRONG_OR_FAILS,
    Effect,
    Engines,
    Fault,
)
from ..model_view.graph import Graph
from ..model_view.nodes import Node
from .rules import POOLS, NodeRules, is_padded

rules = NodeRules()


class Ignored(NamedTuple):
    """The engines act as if `attribute` had one of the `harmless` values."""

    operators: tuple[str, ...]
    attribute: str
    harmless: tuple[Any, ...]
    engines: Engines
    effect: Effect = WRONG


_ONES = ([1], [1, 1], [1, 1, 1])
_TABLE = (
    Ignored(("Gemm",), "alpha", (1,), BARRACUDA | SENTIS_1_2),
    Ignored(("Gemm",), "beta", (1,), BARRACUDA | SENTIS_1_2, MAY_BE_WRONG),
    Ignored(("Gemm",), "transA", (0,), BARRACUDA_2_0, WRONG_OR_FAILS),
    Ignored(("Swish",), "alpha", (1,), ALL),
    Ignored(("Gelu",), "approximate", ("none",), SENTIS_1_2 | SENTIS_2_1, MAY_BE_WRONG),
    Ignored(("ArgMax", "ArgMin"), "select_last_index", (0,), BARRACUDA, MAY_BE_WRONG),
    Ignored(POOLS, "dilations", _ONES, ALL, WRONG_OR_FAILS),
    Ignored(("ConvTranspose",), "dilations", _ONES, ALL, MAY_BE_WRONG),
    Ignored(("ConvTranspose",), "group", (1,), ALL, MAY_BE_WRONG),
    Ignored(("ConvTranspose",), "output_shape", (), ALL, MAY_BE_WRONG),
    Ignored(("Resize",), "mode", ("nearest", "linear"), ALL),
    Ignored(("Resize",), "antialias", (0,), ALL, MAY_BE_WRONG),
    Ignored(("Pad",), "mode", ("constant", "reflect", "edge"), BARRACUDA | SENTIS_1_2, WRONG_OR_FAILS),
    Ignored(("LSTM",), "direction", ("forward",), BARRACUDA, WRONG_OR_FAILS),
    Ignored(("LSTM",), "activations", (["Sigmoid", "Tanh", "Tanh"], [b"Sigmoid", b"Tanh", b"Tanh"]), BARRACUDA),
    Ignored(("LSTM",), "clip", (), BARRACUDA, MAY_BE_WRONG),
    Ignored(("LSTM",), "input_forget", (0,), BARRACUDA),
    Ignored(("LSTM",), "layout", (0,), BARRACUDA, WRONG_OR_FAILS),
    Ignored(("Shape",), "start", (0,), BARRACUDA, WRONG_OR_FAILS),
    Ignored(("Shape",), "end", (), BARRACUDA, WRONG_OR_FAILS),
)


def _ignored(attribute: str, engines: Engines, effect: Effect) -> Fault:
    return Fault("attribute-ignored", engines, effect, f"the engine ignores the value that it gives to {attribute}.")


@rules.on(*dict.fromkeys(operator for row in _TABLE for operator in row.operators))
def tabled(graph: Graph, node: Node) -> Iterator[Fault]:
    for row in _TABLE:
        if (
            node.op in row.operators
            and row.attribute in node.attributes
            and node.get(row.attribute) not in row.harmless
        ):
            yield _ignored(row.attribute, row.engines, row.effect)


@rules.on(*POOLS)
def pool_edges(graph: Graph, node: Node) -> Iterator[Fault]:
    if node.get("count_include_pad") and is_padded(node):
        yield _ignored("count_include_pad", ALL, WRONG)
    if node.get("ceil_mode"):
        sizes, pads = (graph.shape(node.input(0)) or ())[2:], node.get("pads", [])
        windows = zip(sizes, node.get("kernel_shape", ()), node.get("strides", ()), strict=False)
        uneven = any((size + sum(pads[i :: len(sizes)]) - k) % max(s, 1) for i, (size, k, s) in enumerate(windows))
        yield _ignored("ceil_mode", ALL, WRONG_OR_FAILS if uneven else MAY_BE_WRONG)


@rules.on("Flatten", "OneHot")
def fixed_axis(graph: Graph, node: Node) -> Iterator[Fault]:
    rank = graph.rank(node.input(0)) or 0
    harmless = (1, 1 - rank) if node.op == "Flatten" else (-1, rank)
    if node.get("axis", harmless[0]) not in harmless:
        yield _ignored("axis", BARRACUDA, MAY_BE_WRONG)


@rules.on("LayerNormalization")
def normalised_axes(graph: Graph, node: Node) -> Iterator[Fault]:
    rank = graph.rank(node.input(0))
    if rank and node.get("axis", -1) % rank != rank - 1:
        yield _ignored("axis", SENTIS, WRONG_OR_FAILS)
