"""Attributes that an importer ignores, with or without a warning, as a table."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from ...graph.nodes import POOLS, OnnxNode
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
    NodeRules,
)
from ..model_view.graph import Graph

rules = NodeRules()


class IgnoredAttribute(NamedTuple):
    """The engines act as if `attribute` had one of the `harmless` values."""

    operators: tuple[str, ...]
    attribute: str
    harmless: tuple[Any, ...]
    engines: Engines
    effect: Effect = WRONG


_ONES = ([1], [1, 1], [1, 1, 1])
_TABLE = (
    IgnoredAttribute(("Gemm",), "alpha", (1,), BARRACUDA | SENTIS_1_2),
    IgnoredAttribute(("Gemm",), "beta", (1,), BARRACUDA | SENTIS_1_2, MAY_BE_WRONG),
    IgnoredAttribute(("Gemm",), "transA", (0,), BARRACUDA_2_0, WRONG_OR_FAILS),
    IgnoredAttribute(("Swish",), "alpha", (1,), ALL),
    IgnoredAttribute(("Gelu",), "approximate", ("none",), SENTIS_1_2 | SENTIS_2_1, MAY_BE_WRONG),
    IgnoredAttribute(("ArgMax", "ArgMin"), "select_last_index", (0,), BARRACUDA, MAY_BE_WRONG),
    IgnoredAttribute(POOLS, "dilations", _ONES, ALL, WRONG_OR_FAILS),
    IgnoredAttribute(("ConvTranspose",), "dilations", _ONES, ALL, MAY_BE_WRONG),
    IgnoredAttribute(("ConvTranspose",), "group", (1,), ALL, MAY_BE_WRONG),
    IgnoredAttribute(("ConvTranspose",), "output_shape", (), ALL, MAY_BE_WRONG),
    IgnoredAttribute(("Resize",), "mode", ("nearest", "linear"), ALL),
    IgnoredAttribute(("Resize",), "antialias", (0,), ALL, MAY_BE_WRONG),
    IgnoredAttribute(("Pad",), "mode", ("constant", "reflect", "edge"), BARRACUDA | SENTIS_1_2, WRONG_OR_FAILS),
    IgnoredAttribute(("LSTM",), "direction", ("forward",), BARRACUDA, WRONG_OR_FAILS),
    IgnoredAttribute(
        ("LSTM",), "activations", (["Sigmoid", "Tanh", "Tanh"], [b"Sigmoid", b"Tanh", b"Tanh"]), BARRACUDA
    ),
    IgnoredAttribute(("LSTM",), "clip", (), BARRACUDA, MAY_BE_WRONG),
    IgnoredAttribute(("LSTM",), "input_forget", (0,), BARRACUDA),
    IgnoredAttribute(("LSTM",), "layout", (0,), BARRACUDA, WRONG_OR_FAILS),
    IgnoredAttribute(("Shape",), "start", (0,), BARRACUDA, WRONG_OR_FAILS),
    IgnoredAttribute(("Shape",), "end", (), BARRACUDA, WRONG_OR_FAILS),
)


def _ignored(attribute: str, engines: Engines, effect: Effect) -> Fault:
    return Fault("attribute-ignored", engines, effect, f"the engine ignores its attribute {attribute}.")


@rules.on(*dict.fromkeys(operator for row in _TABLE for operator in row.operators))
def tabled(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    for row in _TABLE:
        applies = node.op in row.operators and row.attribute in node.attributes
        if applies and node.get(row.attribute) not in row.harmless:
            yield _ignored(row.attribute, row.engines, row.effect)


@rules.on(*POOLS)
def pool_edges(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if node.get("count_include_pad") and node.is_padded():
        yield _ignored("count_include_pad", ALL, WRONG)
    if node.get("ceil_mode"):
        sizes, pads = (graph.shape(node.input(0)) or ())[2:], node.get("pads", [])
        windows = zip(sizes, node.get("kernel_shape", ()), node.get("strides", ()), strict=False)
        uneven = any((size + sum(pads[i :: len(sizes)]) - k) % max(s, 1) for i, (size, k, s) in enumerate(windows))
        yield _ignored("ceil_mode", ALL, WRONG_OR_FAILS if uneven else MAY_BE_WRONG)


@rules.on("Flatten", "OneHot")
def fixed_axis(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    rank = graph.rank(node.input(0)) or 0
    harmless = (1, 1 - rank) if node.op == "Flatten" else (-1, rank)
    if node.get("axis", harmless[0]) not in harmless:
        yield _ignored("axis", BARRACUDA, MAY_BE_WRONG)


@rules.on("LayerNormalization")
def normalised_axes(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    rank = graph.rank(node.input(0))
    if rank and node.get("axis", -1) % rank != rank - 1:
        yield _ignored("axis", SENTIS, WRONG_OR_FAILS)
