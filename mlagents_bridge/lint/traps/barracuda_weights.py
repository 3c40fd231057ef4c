"""Barracuda's layers with weights. Its importer must see each weight at once, before it folds any constants."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ...graph.nodes import POOLS, OnnxNode
from ..faults import (
    BARRACUDA,
    BARRACUDA_2_0,
    BARRACUDA_3_0,
    MAY_BE_WRONG,
    MAY_FAIL,
    MAY_THROW,
    NO_IMPORT,
    OPTIMISER_FAILS,
    THROWS,
    WRONG,
    WRONG_OR_FAILS,
    Fault,
    NodeRules,
)
from ..model_view.graph import Graph

rules = NodeRules()

_SEEN_THROUGH = ("Reshape", "Squeeze", "Unsqueeze", "Transpose", "Gather")  # the importer folds these as it reads
_LINEAR = ("Gemm", "MatMul", "Conv", "Add", "Mul")
_DEPTH = 16  # of such a chain; a longer one counts as hidden


def is_hidden(graph: Graph, name: str) -> bool:
    """Whether an operand is given, but not as something that the importer takes for a constant."""
    for _ in range(_DEPTH):
        maker = graph.made_by(name, *_SEEN_THROUGH)
        if maker is None:
            return bool(name) and name not in graph.stored
        if not graph.is_constant(name):
            break
        name = maker.input(0)
    return True


def _hidden(part: str) -> str:
    return f"its {part} comes from another node, but Barracuda needs it to be stored in the file."


@rules.on("Gemm")
def gemm_operands(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    bias, result = node.input(2), graph.shape(node.output) or ()
    has_bias = bool(bias) and not graph.is_all(bias, 0)
    if is_hidden(graph, node.input(1)):
        yield Fault("constant-hidden", BARRACUDA_2_0, NO_IMPORT, _hidden("weight"))
        if has_bias:
            yield Fault("constant-hidden", BARRACUDA_3_0, WRONG, _hidden("weight") + " The bias is lost.")
    elif not bias:
        yield Fault("node-form", BARRACUDA_3_0, NO_IMPORT, "the engine needs it to have a bias.")
    elif is_hidden(graph, bias):
        if has_bias:
            yield Fault("constant-hidden", BARRACUDA, WRONG, _hidden("bias"))
    elif (shape := graph.shape(bias)) is not None and len(result) == 2 and result[1] > 1 and shape != result[1:]:
        effect = THROWS if math.prod(shape) == 1 else WRONG if has_bias else MAY_FAIL
        yield Fault("node-form", BARRACUDA, effect, "its bias must be a plain list, with a value for each column.")


@rules.on("Conv", "ConvTranspose", "InstanceNormalization", "BatchNormalization", "Clip")
def other_operands(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    required = {"BatchNormalization": 4, "Clip": None}.get(node.op, 1)
    for index, name in enumerate(node.inputs[1:], 1):
        if not is_hidden(graph, name):
            continue
        if index == required:
            yield Fault("constant-hidden", BARRACUDA, NO_IMPORT, _hidden("weight"))
            continue
        default = int(node.op == "BatchNormalization" and index == 1)
        if node.op == "Clip" or not graph.is_all(name, default):
            yield Fault("constant-hidden", BARRACUDA, WRONG, _hidden("bound" if node.op == "Clip" else "parameter"))


@rules.on("Identity", "Cast")
def garbled_constant(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    shape = graph.shape(node.input(0)) or ()
    in_arithmetic = any(
        reader.op in ("Add", "Sub", "Mul", "Div", "Min", "Max") for reader in graph.readers[node.output]
    )
    if node.input(0) in graph.stored and in_arithmetic and len(shape) > 1 and shape[0] == 1 < math.prod(shape):
        yield Fault("constant-hidden", BARRACUDA_2_0, MAY_FAIL, "the engine drops the first axis of its constant.")


@rules.on("LSTM")
def lstm(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if not node.input(3):
        yield Fault("node-form", BARRACUDA, NO_IMPORT, "Barracuda needs it to have the bias B.")
    if not (node.input(5) and node.input(6)):
        what = "it has no initial state, so Barracuda keeps a state of its own and mixes the agents up."
        yield Fault("node-form", BARRACUDA, MAY_FAIL, what)


@rules.on("PRelu")
def slopes(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if math.prod(graph.shape(node.input(1)) or ()) > 1:
        yield Fault("node-form", BARRACUDA, WRONG, "it has several slopes, and Barracuda supports only one.")


@rules.on("Conv", *POOLS)
def unequal_window(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    kernel, strides = node.get("kernel_shape", ()) if node.op in POOLS else (), node.get("strides", ())
    if len(set(strides)) > 1 or len(set(kernel)) > 1:
        yield Fault("window", BARRACUDA, WRONG_OR_FAILS, "Barracuda swaps its vertical and horizontal sizes.")
    elif len(kernel) == 1 and (node.op == "AveragePool" or max(strides, default=1) > 1):
        yield Fault("window", BARRACUDA, WRONG_OR_FAILS, "Barracuda cannot pool along a single axis like this.")


@rules.on(*POOLS)
def unequal_pads(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    pads = node.get("pads", ())
    if len(pads) == 4 and pads[0] != pads[1]:
        yield Fault("window", BARRACUDA, WRONG, "its top pad differs from its left pad, which Barracuda gets wrong.")


@rules.on("Conv")
def conv_window(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    image, weight, result = (graph.shape(name) for name in (node.input(0), node.input(1), node.output))
    if not image or not weight or not result or len(image) != 4:
        return
    if node.get("group", 1) not in (1, image[1] if image[1] == result[1] else 1):
        yield Fault("window", BARRACUDA, THROWS, "Barracuda supports one group, or one group for each channel.")
    top, left = node.get("pads", [0, 0])[:2]
    stride = max(node.get("strides", [1]))
    if 1 < node.get("group", 1) == image[1] == result[1] and top != left:
        what = "it is depthwise and its top pad differs from its left pad, which Barracuda gets wrong."
        yield Fault("window", BARRACUDA, WRONG_OR_FAILS, what)
    spans = [(size - 1) * step + 1 for size, step in zip(weight[2:], node.get("dilations", [1, 1]), strict=True)]
    if spans[0] > image[2] or spans[1] > image[3]:
        yield Fault("window", BARRACUDA, MAY_THROW, "its kernel is larger than its input without the padding.")
    elif left and stride > image[3] + 1 and result[3] > 1:
        yield Fault("window", BARRACUDA, MAY_THROW, "it has a left pad, and a stride past the width of its input.")
    elif left and stride > 1 and result[3] == 1:
        yield Fault("window", BARRACUDA, MAY_THROW, "it has a left pad and a stride, and its result is 1 wide.")


@rules.on("Conv")
def merged_into_conv(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    before = graph.made_by(node.input(0), "Add", "Mul")
    constants = [name for name in before.inputs if graph.is_constant(name)] if before else []
    shape, result = graph.shape(constants[0]) if len(constants) == 1 else None, graph.shape(node.output)
    if before is None or shape is None or result is None:
        return
    if before.op == "Add" and node.is_padded() and not graph.is_all(constants[0], 0):
        what = "Barracuda merges the Add before it into its bias, which adds the constant to the padding too."
        absorbed = any(graph.made_by(name, "Conv", "BatchNormalization") for name in before.inputs)  # perhaps, first
        yield Fault("fusion", BARRACUDA, WRONG if math.prod(shape) == 1 and not absorbed else MAY_BE_WRONG, what)
    elif shape[-1:] == result[1:2] and result[1] > 1:
        what = f"the {before.op} before it varies along the width, but is merged as if it varied by channel."
        yield Fault("fusion", BARRACUDA, MAY_BE_WRONG, what)


def _is_linear(graph: Graph, node: OnnxNode | None) -> bool:
    return node is not None and node.op in _LINEAR and any(graph.is_constant(name) for name in node.inputs)


@rules.on(*_LINEAR)
def output_in_chain(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if node.output not in graph.outputs or not _is_linear(graph, node):
        return
    after_one = any(_is_linear(graph, graph.makers.get(name)) for name in node.inputs)
    if after_one and any(_is_linear(graph, reader) for reader in graph.readers[node.output]):
        yield Fault("fusion", BARRACUDA, MAY_FAIL, "it makes an output, but is merged with the linear nodes around it.")


@rules.on("Add")
def matrix_as_bias(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    shapes = [graph.shape(name) or () for name in node.inputs if graph.is_constant(name)]
    after_matmul = any(graph.made_by(name, "MatMul") and graph.rank(name) == 3 for name in node.inputs)
    if after_matmul and any(math.prod(shape[:-1]) > 1 for shape in shapes):
        what = "its constant has several rows, but Barracuda merges it into the MatMul as a bias."
        yield Fault("fusion", BARRACUDA, MAY_BE_WRONG, what)


@rules.on("Range")
def constant_range(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    in_arithmetic = any(reader.op in ("Add", "Sub", "Mul", "Div") for reader in graph.readers[node.output])
    if in_arithmetic and all(name in graph.stored for name in node.inputs):
        yield Fault("node-form", BARRACUDA, OPTIMISER_FAILS, "Barracuda cannot use its result in arithmetic.")
