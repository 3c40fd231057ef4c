"""Neighbouring nodes that Sentis' optimiser merges wrongly. Most of these faults were fixed in Inference Engine 2.4."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from ...graph.nodes import OnnxNode
from ..faults import (
    INFERENCE_2_2,
    INFERENCE_2_4,
    MAY_BE_WRONG,
    MAY_FAIL,
    MAY_NOT_IMPORT,
    NO_IMPORT,
    OPTIMISER_FAILS,
    SENTIS,
    SENTIS_1_2,
    SENTIS_2_1,
    SENTIS_FROM_2_1,
    SENTIS_TO_2_2,
    THROWS,
    WRONG,
    WRONG_OR_FAILS,
    Fault,
)
from ..model_view.graph import RANDOM, Graph
from .sentis_operators import FAR_FROM_ZERO

_LARGE_OFFSET = 100  # beyond this, x*s + b loses digits that (x - a) * s keeps
_SENTIS_2 = SENTIS_2_1 | INFERENCE_2_2
_ARITHMETIC = ("Add", "Sub", "Mul", "Div")


class ConstantArithmetic(NamedTuple):
    """Arithmetic between a run-time tensor and a constant."""

    op: str
    operand: str
    constant: str
    constant_first: bool
    scalar: bool


class SimplifiedGraph:
    """A graph as the optimiser sees it. Constants are folded, and copies are gone unless they are outputs."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = [node for node in graph.nodes if node in graph.live and not graph.is_constant(node.output)]
        self.origins: dict[str, str] = {}
        self.readers: dict[str, list[OnnxNode]] = defaultdict(list)  # once for each time that the node reads it
        for node in self.nodes:
            if self._is_copy(node):
                self.origins[node.output] = self.origin(node.input(0))
            if node.op != "Shape" and (node.output not in self.origins or node.output in graph.outputs):
                for name in node.inputs:
                    self.readers[self.origin(name)].append(node)

    def _is_copy(self, node: OnnxNode) -> bool:
        graph, source = self.graph, node.input(0)
        if node.op in ("Reshape", "Expand", "Tile"):
            same = graph.shape(source) == graph.shape(node.output) is not None
            return same and graph.several.shape(source) == graph.several.shape(node.output)
        if node.op == "Cast":
            return graph.is_float(source) == graph.is_float(node.output) is not None
        return node.op in ("Identity", "Dropout") or (node.op == "Concat" and len(node.inputs) == 1)

    def origin(self, name: str) -> str:
        return self.origins.get(name, name)

    def made_by(self, name: str, *ops: str) -> OnnxNode | None:
        return self.graph.made_by(self.origin(name), *ops)

    def only_reader(self, node: OnnxNode) -> OnnxNode | None:
        readers = self.readers[node.output]
        return readers[0] if len(readers) == 1 else None

    def arithmetic(self, node: OnnxNode | None) -> ConstantArithmetic | None:
        if node is None or node.op not in _ARITHMETIC or len(node.inputs) != 2:
            return None
        first, second = (self.graph.is_constant(name) for name in node.inputs)
        if first == second:
            return None
        constant, operand = node.inputs if first else node.inputs[::-1]
        shape = self.graph.shape(constant)
        scalar = shape is not None and len(shape) <= 1 and math.prod(shape) == 1
        return ConstantArithmetic(node.op, self.origin(operand), constant, first, scalar)


def _false_swish(view: SimplifiedGraph, node: OnnxNode) -> Iterator[Fault]:
    """Mul(a, Sigmoid(x)) is taken for x * Sigmoid(x), unless the pattern seems to have another input or reader."""
    sigmoid = view.made_by(node.input(1), "Sigmoid") if node.op == "Mul" else None
    followers = view.readers[node.output]
    if not sigmoid or sigmoid.output in view.graph.outputs or len(set(followers)) < len(followers):
        return
    if len(view.readers[sigmoid.output]) > len(followers) + 2:  # too many to be followers, so spare listing them
        return
    factor, others = view.origin(node.input(0)), set(view.readers[sigmoid.output]) - {node}
    is_swish = factor == view.origin(sigmoid.input(0))
    if not (is_swish or factor == sigmoid.output or view.graph.is_constant(factor)) or not others <= set(followers):
        return
    if others:
        yield Fault("fusion", SENTIS_TO_2_2, WRONG_OR_FAILS, "it is merged with a Sigmoid that another node needs.")
    elif not is_swish:
        yield Fault("fusion", SENTIS_TO_2_2, WRONG, "the engine mistakes y * Sigmoid(x) for x * Sigmoid(x).")


def _false_gelu(view: SimplifiedGraph, node: OnnxNode) -> Iterator[Fault]:
    product, half = view.arithmetic(node), view.arithmetic(view.only_reader(node))
    if product and half and product.op == half.op == "Mul" and product.constant_first:
        shifted = view.arithmetic(view.made_by(product.operand, "Add"))
        if shifted and view.made_by(shifted.operand, "Erf") and view.graph.numbers(half.constant) == [0.5]:
            yield Fault("fusion", _SENTIS_2, MAY_BE_WRONG, "the engine mistakes this multiple of Erf + 1 for Gelu.")


def _shared_gelu(view: SimplifiedGraph, node: OnnxNode) -> Iterator[Fault]:
    """y * (Erf(x / sqrt(2)) + 1) * 0.5 becomes Gelu even if y is one of its own parts, or a follower reads a part."""
    half = view.arithmetic(node) if node.op == "Mul" else None
    product = view.made_by(half.operand, "Mul") if half and view.graph.numbers(half.constant) == [0.5] else None
    shifted = product and view.made_by(product.input(1), "Add")
    erf = shifted and view.made_by(shifted.input(0), "Erf")
    ratio = erf and view.made_by(erf.input(0), "Div")
    if not (product and shifted and erf and ratio and view.graph.numbers(shifted.input(1)) == [1]):
        return
    parts = {ratio, erf, shifted, product}
    others = {reader for part in parts for reader in view.readers[part.output]} - parts - {node}
    factor, x = view.origin(product.input(0)), view.origin(ratio.input(0))
    is_root = math.isclose((view.graph.numbers(ratio.input(1)) or [0])[0], math.sqrt(2), rel_tol=1e-7)
    if not is_root or factor not in {x, *(part.output for part in parts)} or others - set(view.readers[node.output]):
        return
    if others:
        yield Fault("fusion", SENTIS_TO_2_2, MAY_FAIL, "it ends a Gelu, whose parts vanish although a node needs one.")
    elif factor != x:
        yield Fault("fusion", SENTIS_TO_2_2, MAY_BE_WRONG, "the engine mistakes this product of Erf + 1 for Gelu.")


def _false_layer_norm(view: SimplifiedGraph, node: OnnxNode) -> Iterator[Fault]:
    """The form that torch writes before opset 17 is merged into one LayerNormalization."""
    bias = view.arithmetic(node) if node.op == "Add" else None
    scale = view.arithmetic(view.made_by(bias.operand, "Mul")) if bias and not bias.constant_first else None
    ratio = view.made_by(scale.operand, "Div") if scale and not scale.constant_first else None
    if not (bias and scale and ratio):
        return
    name = ratio.input(1)
    for op in ("Sqrt", "Add", "ReduceMean", "Pow", "Sub"):
        maker = view.made_by(name, op)
        if maker is None:
            return
        name = maker.input(0)
    if any(view.graph.shape(step.constant) != (view.graph.shape(name) or ())[-1:] for step in (scale, bias)):
        what = "it ends a layer norm, and the engine needs that layer's scale and bias to be plain lists."
        yield Fault("fusion", SENTIS, MAY_FAIL, what)
    elif view.origin(name) in view.graph.inputs:
        yield Fault("precision", SENTIS, MAY_BE_WRONG, FAR_FROM_ZERO)


def _add_then_sub(view: SimplifiedGraph, node: OnnxNode) -> Iterator[Fault]:
    """Only (x + a) - b is merged correctly. From 2.1 on, single numbers take another route."""
    add, sub = view.arithmetic(node), view.arithmetic(view.only_reader(node))
    if not (add and sub and (add.op, sub.op) == ("Add", "Sub") and (add.constant_first or sub.constant_first)):
        return
    product = view.made_by(add.operand, "MatMul")
    if product and view.only_reader(product) and view.graph.rank(add.constant) == 1:
        return  # the Add becomes the product's bias first
    shared = any(len(view.graph.readers[step.constant]) > 1 for step in (add, sub))
    engines = SENTIS_1_2 if add.scalar or sub.scalar else SENTIS_TO_2_2
    what = "the engine merges it wrongly with the Sub that follows it."
    chained = view.arithmetic(view.made_by(add.operand, "Add", "Sub"))  # may be merged with the Add first
    yield Fault("fusion", engines, MAY_FAIL if shared or add.scalar or chained else WRONG_OR_FAILS, what)


def _cancellation(view: SimplifiedGraph, node: OnnxNode) -> Iterator[Fault]:
    shift, scale = view.arithmetic(node), view.arithmetic(view.only_reader(node))
    if shift and scale and shift.scalar and scale.scalar and shift.op in ("Add", "Sub") and scale.op in ("Mul", "Div"):
        offset, factor = (abs((view.graph.numbers(step.constant) or [1])[0]) for step in (shift, scale))
        if offset > _LARGE_OFFSET and (factor > 1) == (scale.op == "Mul"):
            what = "it removes a large offset, and the engine loses precision by merging it with the scaling after it."
            yield Fault("precision", SENTIS, MAY_BE_WRONG, what)


def _false_bias(view: SimplifiedGraph, node: OnnxNode) -> Iterator[Fault]:
    graph, reader = view.graph, view.only_reader(node)
    add = view.arithmetic(reader) if node.op == "MatMul" and graph.is_constant(node.input(1)) else None
    if not (reader and add and add.op == "Add" and graph.rank(add.constant) in (0, 1)):
        return
    if graph.rank(node.input(1)) == 1 or graph.shape(node.output) != graph.shape(reader.output):
        what = "the engine turns the Add after it into a bias, although the shapes do not allow that."
        yield Fault("fusion", SENTIS_FROM_2_1, WRONG_OR_FAILS, what)
    elif node.output in graph.outputs and not graph.is_all(add.constant, 0):
        yield Fault("fusion", _SENTIS_2, WRONG_OR_FAILS, "it makes an output, but is merged with the Add after it.")
    elif graph.shape(add.constant) == (1,) and len(view.readers[reader.output]) > 1:
        what = "the engine turns the number added to it into a bias, and fails if the sum is read twice."
        yield Fault("fusion", INFERENCE_2_2, MAY_NOT_IMPORT, what)


def _shared_product(view: SimplifiedGraph, node: OnnxNode) -> Iterator[Fault]:
    readers = view.readers[node.output] if node.op == "MatMul" and view.graph.is_constant(node.input(1)) else []
    if len(readers) > 1 and any(reader.op == "Add" and view.arithmetic(reader) for reader in readers):
        what = "the engine merges it with the Add after it, although other nodes need its result."
        yield Fault("fusion", SENTIS_1_2, MAY_BE_WRONG, what)


def _merged_output(view: SimplifiedGraph, node: OnnxNode) -> Iterator[Fault]:
    """The optimiser does not count being an output as having a reader."""
    reader = view.only_reader(node) if node.output in view.graph.outputs else None
    first, second = view.arithmetic(node), view.arithmetic(reader)
    what = "it makes an output, but the engine merges it with the next node and outputs that node's value."
    if reader and node.op == reader.op == "Gemm" and view.graph.is_constant(reader.input(1)):
        yield Fault("fusion", _SENTIS_2, MAY_FAIL, what)
    elif node.op in ("Gemm", "MatMul") and second and second.op in ("Add", "Sub"):
        yield Fault("fusion", SENTIS_1_2, MAY_FAIL, what)
    elif first and second:
        kinds = {"sum" if step.op in ("Add", "Sub") else "product" for step in (first, second)}
        if len(kinds) == 1 or (first.scalar and second.scalar):
            yield Fault("fusion", SENTIS_TO_2_2, MAY_FAIL, what)


def _idle_step(view: SimplifiedGraph, node: OnnxNode) -> Iterator[Fault]:
    """`x * 1` and `x + 0` are common ways to get a second output, and the optimiser can merge them away."""
    graph, reader = view.graph, view.only_reader(node)
    idle = view.arithmetic(reader) if reader and {node.output, reader.output} <= set(graph.outputs) else None
    if not (idle and idle.scalar and graph.is_all(idle.constant, int(idle.op in ("Mul", "Div")))):
        return
    is_linear = node.op in ("Add", "Sub", "Mul", "MatMul") and any(map(graph.is_constant, node.inputs))
    if is_linear and not (idle.constant_first and idle.op in ("Sub", "Div")):
        what = "it and the next node make two equal outputs, which the engine merges into one."
        yield Fault("outputs-equal", SENTIS_2_1, MAY_NOT_IMPORT, what)


def _merged_batch_norm(view: SimplifiedGraph, node: OnnxNode) -> Iterator[Fault]:
    reader = view.only_reader(node) if node.op == "BatchNormalization" else None
    same_conv = reader and reader.op == "Conv" and reader.get("auto_pad", "").startswith("SAME")
    if same_conv or (reader and reader.op == "MatMul" and view.graph.rank(node.output) == 3):
        yield Fault("fusion", SENTIS_TO_2_2, MAY_BE_WRONG, "it is merged wrongly into the Conv or MatMul after it.")


def _equal_nodes(view: SimplifiedGraph) -> Iterator[tuple[OnnxNode, Fault]]:
    """Equal nodes are merged, and so are equal integer constants. An output that is a copy stays an Identity."""
    graph = view.graph
    twins: dict[str, str] = {}
    seen: dict[Hashable, OnnxNode] = {}
    outputs: set[OnnxNode] = set()

    def known_as(name: str) -> Hashable:
        if graph.is_constant(name) and graph.is_float(name) is False and (numbers := graph.numbers(name)):
            return graph.shape(name), *numbers
        return twins.get(view.origin(name), view.origin(name))

    for node in view.nodes:
        if node.op in RANDOM and "seed" not in node.attributes:
            continue
        key: Hashable = node.op, str(sorted(node.attributes.items())), *map(known_as, node.inputs)
        first = seen.setdefault(known_as(node.output) if node.output in view.origins else key, node)
        twins.update(zip(node.outputs, first.outputs, strict=False))
        if node.output in graph.outputs and first in outputs:
            yield node, Fault("outputs-equal", SENTIS_2_1, NO_IMPORT, "it makes an output that equals another output.")
        elif node.output in graph.outputs:
            outputs.add(first)
        if node.op == "Split" and first is not node:
            yield (
                node,
                Fault("fusion", SENTIS_1_2, THROWS, "the engine merges it with an equal Split, and loses outputs."),
            )


_PATTERNS = (
    _false_swish,
    _false_gelu,
    _shared_gelu,
    _false_layer_norm,
    _add_then_sub,
    _cancellation,
    _false_bias,
    _shared_product,
    _merged_output,
    _idle_step,
    _merged_batch_norm,
)


def merges(graph: Graph) -> Iterator[tuple[OnnxNode, Fault]]:
    view = SimplifiedGraph(graph)
    yield from ((node, fault) for node in view.nodes for pattern in _PATTERNS for fault in pattern(view, node))
    yield from _equal_nodes(view)


def shared_constants(graph: Graph) -> Iterator[tuple[OnnxNode, Fault]]:
    for name in graph.outputs:
        for node in graph.readers[name] if name in graph.stored else ():
            if not graph.is_constant(node.output):
                what = "it reads a constant that is also an output."
                yield node, Fault("outputs-equal", SENTIS_2_1, OPTIMISER_FAILS, what)
                if node.op in ("Add", "Sub", "Mul"):  # merging with a neighbour overwrites the constant
                    yield node, Fault("outputs-equal", SENTIS - SENTIS_2_1 - INFERENCE_2_4, MAY_BE_WRONG, what)


PATTERN_RULES = (merges, shared_constants)
