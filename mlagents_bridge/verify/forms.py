"""One function for each operator of the core. It returns the type of the result, or raises with the broken rule."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from onnx import TensorProto

from ..text import quoted
from ..unity import contract
from . import image_forms
from .result_graph import (
    IMAGE,
    LIST,
    MATRIX,
    STACK,
    BrokenRule,
    OutsideCoreError,
    ResultGraph,
    ResultNode,
    TensorType,
    need,
)

_SOFTPLUS_SAFE = 85  # Barracuda's Softplus overflows a little above this


def _unary(graph: ResultGraph, node: ResultNode) -> TensorType:
    return graph.tensor(node.inputs[0], MATRIX, IMAGE)


def _erf(graph: ResultGraph, node: ResultNode) -> TensorType:
    graph.need_sentis("this operator")
    return _unary(graph, node)


def _leaky_relu(graph: ResultGraph, node: ResultNode) -> TensorType:
    need(0 <= node.attributes.get("alpha", 0) <= 1, "alpha must lie in 0..1")
    return _unary(graph, node)


def _clip(graph: ResultGraph, node: ResultNode) -> TensorType:
    bounds = [node.attributes.get(end, math.inf) for end in ("min", "max")]
    need(all(map(math.isfinite, bounds)), "both bounds must be given, and finite")
    return _unary(graph, node)


def _softplus(graph: ResultGraph, node: ResultNode) -> TensorType:
    source = node.inputs[0]
    clipped = graph.made_by(source) == "Clip" and graph.makers[source].attributes["max"] <= _SOFTPLUS_SAFE
    need(clipped, f"it must read a Clip to {_SOFTPLUS_SAFE} or less")
    return _unary(graph, node)


def _broadcast(graph: ResultGraph, names: list[str]) -> TensorType:
    """Tensors of one shape, a matrix with a column, or either with a constant for each column or channel."""
    tensors = [graph.tensor(name, MATRIX, IMAGE) for name in names if name not in graph.constants]
    constants = [graph.constant(name).shape for name in names if name in graph.constants]
    need(tensors, "one operand must be computed at run time")
    result = max(tensors)
    if result.shape == (1,):
        result = result._replace(shape=(max((shape[-1] for shape in constants if shape), default=1),))
    width = result.shape[0]
    if len(result.shape) == 1:
        fitting, per_column = [result, TensorType(result.rows, (1,))], [(width,), (1, width), (1, 1)]
    else:
        fitting, per_column = [result], [(1, width, 1, 1)]
    need(all(tensor in fitting for tensor in tensors), "its operands must have one shape, or be a matrix and a column")
    need(
        all(shape in [(), (1,), *per_column] for shape in constants),
        "a constant must be one number, or one for each column",
    )
    return result


def _binary(graph: ResultGraph, node: ResultNode) -> TensorType:
    return _broadcast(graph, node.inputs)


def _max(graph: ResultGraph, node: ResultNode) -> TensorType:
    first, second = node.inputs
    if first == second and graph.made_by(first) == "Transpose":  # the only guard on a tensor of rank 3
        return graph.tensor(first, STACK)
    return _binary(graph, node)


def _greater(graph: ResultGraph, node: ResultNode) -> TensorType:
    threshold = graph.constant(node.inputs[1])
    need(threshold.size == 1 and threshold.item() == 0.5, "it must compare with 0.5")
    return _broadcast(graph, node.inputs)._replace(dtype="bool")


def _where(graph: ResultGraph, node: ResultNode) -> TensorType:
    condition, *choices = node.inputs
    need(graph.made_by(condition) == "Greater", "its condition must come from Greater")
    result = _broadcast(graph, [graph.makers[condition].inputs[0], *choices])
    need(graph.types[condition].shape == result.shape, "its condition must have the full shape")
    return result


def _gemm(graph: ResultGraph, node: ResultNode) -> TensorType:
    matrix = graph.tensor(node.inputs[0], MATRIX)
    weight, bias = (graph.constant(name).shape for name in node.inputs[1:])
    need(node.attributes.get("transB") == 1, "transB must be 1")
    need(len(bias) == 1 and weight == bias + matrix.shape, "the weight must be [M, K] and the bias [M]")
    return TensorType(matrix.rows, bias)


def _matmul(graph: ResultGraph, node: ResultNode) -> TensorType:
    left, right = (graph.tensor(name, STACK) for name in node.inputs)
    need(all(graph.made_by(name) == "Reshape" for name in node.inputs), "each operand must come from a Reshape")
    need((left.rows, left.shape[1]) == (right.rows, right.shape[0]), "its operands must be [N, i, k] and [N, k, j]")
    return TensorType(left.rows, (left.shape[0], right.shape[1]))


def _slice(graph: ResultGraph, node: ResultNode) -> TensorType:
    matrix = graph.tensor(node.inputs[0], MATRIX)
    starts, ends = node.attributes.get("starts", []), node.attributes.get("ends", [])
    need(node.attributes.get("axes") == [1] and len(starts) == len(ends) == 1, "axes must be [1]")
    need(0 <= starts[0] < ends[0] <= matrix.shape[0], "its range must be non-empty and within the columns")
    return TensorType(matrix.rows, (ends[0] - starts[0],))


def _cast(graph: ResultGraph, node: ResultNode) -> TensorType:
    """Barracuda ignores a Cast, which is right only for the indices of a table."""
    is_index = all(reader.op == "Gather" for reader in graph.readers[node.output]) and node.output not in graph.outputs
    need(is_index and node.attributes.get("to") == TensorProto.INT64, "it must make the int64 indices of a Gather")
    return graph.tensor(node.inputs[0], LIST)._replace(dtype="int64")


def _embedding(graph: ResultGraph, node: ResultNode) -> TensorType:
    table, source = graph.constant(node.inputs[0]), node.inputs[1]
    need(table.ndim == MATRIX and node.attributes.get("axis", 0) == 0, "it must take rows of a constant matrix")
    for op in ("Cast", "Reshape", "Clip"):
        need(graph.made_by(source) == op, "its indices must come through a Clip, a Reshape and a Cast")
        bounds, source = graph.makers[source].attributes, graph.makers[source].inputs[0]
    need(0 <= bounds["min"] <= bounds["max"] < len(table), "the Clip must keep its indices within the table")
    return TensorType(graph.types[node.inputs[1]].rows, table.shape[1:])


def _gather(graph: ResultGraph, node: ResultNode) -> TensorType:
    if node.inputs[0] in graph.constants:
        return _embedding(graph, node)
    matrix, indices = graph.tensor(node.inputs[0], MATRIX), graph.constant(node.inputs[1], "int64")
    need(node.attributes.get("axis") == 1, "axis must be 1")
    need(indices.ndim == 1 and indices.size, "its indices must be a non-empty list")
    need(0 <= indices.min() <= indices.max() < matrix.shape[0], "its indices must be columns, counted from 0")
    return TensorType(matrix.rows, indices.shape)


def _concat(graph: ResultGraph, node: ResultNode) -> TensorType:
    need(node.attributes.get("axis") == 1 and node.inputs, "axis must be 1")
    if all(graph.made_by(name) == "ArgMax" for name in node.inputs):
        parts = [graph.types[name] for name in node.inputs]
    else:
        parts = [graph.tensor(name, MATRIX, IMAGE) for name in node.inputs]
    need(len({(part.rows, part.shape[1:]) for part in parts}) == 1, "its operands must differ on axis 1 alone")
    return parts[0]._replace(shape=(sum(part.shape[0] for part in parts), *parts[0].shape[1:]))


def _reduce(graph: ResultGraph, node: ResultNode) -> TensorType:
    need(node.attributes.get("axes") == [1] and node.attributes.get("keepdims", 1) == 1, "axes=[1], keepdims=1")
    return TensorType(graph.tensor(node.inputs[0], MATRIX).rows, (1,))


def _softmax(graph: ResultGraph, node: ResultNode) -> TensorType:
    need(node.attributes.get("axis", 1) == 1, "axis must be 1")
    return graph.tensor(node.inputs[0], MATRIX)


def _argmax(graph: ResultGraph, node: ResultNode) -> TensorType:
    # No other form takes int64, so the result can only go into a discrete output, or into the Concat that is one.
    need(node.attributes.get("axis") == 1 and node.attributes.get("keepdims", 1) == 1, "axis=1, keepdims=1")
    return TensorType(graph.tensor(node.inputs[0], MATRIX).rows, (1,), "int64")


def _reshape(graph: ResultGraph, node: ResultNode) -> TensorType:
    source, sizes = graph.tensor(node.inputs[0], MATRIX, STACK, IMAGE), graph.constant(node.inputs[1], "int64")
    if sizes.tolist() == [-1] and {reader.op for reader in graph.readers[node.output]} == {"Cast"}:
        return TensorType(graph.tensor(node.inputs[0], MATRIX).rows * source.shape[0], ())
    need(sizes.ndim == 1 and MATRIX <= len(sizes) <= IMAGE, "the result must have rank 2, 3 or 4")
    batch, *shape = sizes.tolist()
    need(batch == -1 and min(shape) > 0, "the shape must be -1, then literal sizes")
    if len(sizes) == IMAGE:
        _need_no_transpose(source.shape, shape, {reader.op for reader in graph.readers[node.output]})
    rows, left_over = divmod(source.rows * math.prod(source.shape), math.prod(shape))
    need(not left_over, "each agent must fill a whole number of rows")
    return TensorType(rows, tuple(shape))


def _need_no_transpose(source: tuple[int, ...], image: list[int], readers: set[str]) -> None:
    """Near a Conv, Barracuda drops a Reshape whose sizes are those of a move of the channel axis."""
    sizes = [*source, 1, 1][:3]
    to_first, to_last = [sizes[2], *sizes[:2]], [*sizes[1:], sizes[0]]
    if len(source) == 1 and image == to_last:
        need(readers == {"Conv"}, "only a Conv may read an image of one channel and one row that was a matrix")
    else:
        need(image not in (to_first, to_last), "its sizes must not look like a Transpose, which Barracuda would drop")


def _transpose(graph: ResultGraph, node: ResultNode) -> TensorType:
    source, (rows, shape, _) = node.inputs[0], graph.tensor(node.inputs[0], STACK, IMAGE)
    need(node.attributes.get("perm") == [0, 2, 1, 3][: len(shape) + 1], "it must be [0, 2, 1] or [0, 2, 1, 3]")
    if contract.sensor_index(source) is None or len(shape) == 3:
        around = [graph.made_by(source), *(reader.op for reader in graph.readers[node.output])]
        need(around == ["Reshape"] * 2, "it must stand between two Reshapes, or on a buffer sensor")
        need(len(graph.readers[source]) == 1, "no other node may read the Reshape before it")
    return TensorType(rows, (shape[1], shape[0], *shape[2:]))


class CoreForm(NamedTuple):
    result: Callable[[ResultGraph, ResultNode], TensorType]
    operands: int | None = 1
    attributes: tuple[str, ...] = ()


_ONE_OPERAND = "Relu Tanh Sigmoid Exp Log Sqrt Reciprocal Neg Abs Sign Floor Ceil Sin Cos Tan Asin Acos Atan"
_WINDOW = ("kernel_shape", "pads", "strides")

FORMS = {
    **dict.fromkeys(_ONE_OPERAND.split(), CoreForm(_unary)),
    **dict.fromkeys(("Add", "Sub", "Mul", "Div", "Min", "Pow"), CoreForm(_binary, 2)),
    **{f"Reduce{kind}": CoreForm(_reduce, 1, ("axes", "keepdims")) for kind in ("Sum", "Mean", "Max", "Min", "Prod")},
    "Max": CoreForm(_max, 2),
    "Erf": CoreForm(_erf),
    "Elu": CoreForm(_unary, 1, ("alpha",)),
    "Selu": CoreForm(_unary, 1, ("alpha", "gamma")),
    "LeakyRelu": CoreForm(_leaky_relu, 1, ("alpha",)),
    "Clip": CoreForm(_clip, 1, ("min", "max")),
    "Softplus": CoreForm(_softplus),
    "Greater": CoreForm(_greater, 2),
    "Where": CoreForm(_where, 3),
    "Gemm": CoreForm(_gemm, 3, ("transB",)),
    "MatMul": CoreForm(_matmul, 2),
    "Slice": CoreForm(_slice, 1, ("axes", "starts", "ends")),
    "Gather": CoreForm(_gather, 2, ("axis",)),
    "Concat": CoreForm(_concat, None, ("axis",)),
    "Softmax": CoreForm(_softmax, 1, ("axis",)),
    "ArgMax": CoreForm(_argmax, 1, ("axis", "keepdims")),
    "Reshape": CoreForm(_reshape, 2),
    "Transpose": CoreForm(_transpose, 1, ("perm",)),
    "Conv": CoreForm(image_forms.conv, 3, (*_WINDOW, "dilations", "group")),
    "MaxPool": CoreForm(image_forms.pool, 1, _WINDOW),
    "AveragePool": CoreForm(image_forms.pool, 1, _WINDOW),
    "Upsample": CoreForm(image_forms.upsample, 2, ("mode",)),
    "Pad": CoreForm(image_forms.pad, 1, ("mode", "pads")),
    "Cast": CoreForm(_cast, 1, ("to",)),
}

# Attributes that may be written out, as long as they change nothing.
_IDLE = {"alpha": 1, "beta": 1, "transA": 0, "dilations": [1, 1], "count_include_pad": 0}


def _result(graph: ResultGraph, node: ResultNode) -> TensorType:
    need(node.op in FORMS, "the core does not use this operator here")
    form = FORMS[node.op]
    need(form.operands in (None, len(node.inputs)), f"it must have {form.operands} operands")
    for name, value in node.attributes.items():
        need(name in form.attributes or _IDLE.get(name) == value, f"it must not set {quoted(name)}")
    return form.result(graph, node)


def follow_forms(graph: ResultGraph) -> Iterator[BrokenRule]:
    """Fill in `graph.types`, and name each node outside the core. The nodes that depend on it are skipped."""
    for node in graph.nodes:
        if node.op == "Identity" and node.output in graph.outputs and set(node.inputs) <= graph.constants.keys():
            continue
        if all(name in graph.types or name in graph.constants for name in node.inputs):
            try:
                graph.types[node.output] = _result(graph, node)
            except OutsideCoreError as form:
                yield node, f"is not in a core form: {form}."
