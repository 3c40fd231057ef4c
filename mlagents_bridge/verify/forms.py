"""One function for each operator of the core. It returns the node's result, or raises with the form that it needs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..text import quoted
from ..unity import contract
from .result_graph import Node, OutsideCore, Trace, Value, need

MATRIX, STACK, IMAGE = 2, 3, 4  # ranks
_SOFTPLUS_SAFE = 85  # Barracuda's Softplus overflows a little above this


def _unary(trace: Trace, node: Node) -> Value:
    return trace.tensor(node.inputs[0], MATRIX, IMAGE)


def _leaky_relu(trace: Trace, node: Node) -> Value:
    need(0 <= node.attributes.get("alpha", 0) <= 1, "alpha must lie in 0..1")
    return _unary(trace, node)


def _clip(trace: Trace, node: Node) -> Value:
    bounds = [node.attributes.get(end, math.inf) for end in ("min", "max")]
    need(all(map(math.isfinite, bounds)), "both bounds must be given, and finite")
    return _unary(trace, node)


def _softplus(trace: Trace, node: Node) -> Value:
    source = node.inputs[0]
    clipped = trace.made_by(source) == "Clip" and trace.makers[source].attributes["max"] <= _SOFTPLUS_SAFE
    need(clipped, f"it must read a Clip to {_SOFTPLUS_SAFE} or less")
    return _unary(trace, node)


def _broadcast(trace: Trace, names: list[str]) -> Value:
    """Tensors of one shape, a matrix with a column, or either with a constant for each column or channel."""
    tensors = [trace.tensor(name, MATRIX, IMAGE) for name in names if name not in trace.constants]
    constants = [trace.constant(name).shape for name in names if name in trace.constants]
    need(tensors, "one operand must be computed at run time")
    result = max(tensors)
    if result.shape == (1,):
        result = result._replace(shape=(max((shape[-1] for shape in constants if shape), default=1),))
    width = result.shape[0]
    if len(result.shape) == 1:
        fitting, per_column = [result, Value(result.rows, (1,))], [(width,), (1, width), (1, 1)]
    else:
        fitting, per_column = [result], [(1, width, 1, 1)]
    need(all(tensor in fitting for tensor in tensors), "its operands must have one shape, or be a matrix and a column")
    need(all(shape in [(), (1,), *per_column] for shape in constants), "a constant must be one number, or one a column")
    return result


def _binary(trace: Trace, node: Node) -> Value:
    return _broadcast(trace, node.inputs)


def _greater(trace: Trace, node: Node) -> Value:
    threshold = trace.constant(node.inputs[1])
    need(threshold.size == 1 and threshold.item() == 0.5, "it must compare with 0.5")
    return _broadcast(trace, node.inputs)._replace(dtype="bool")


def _where(trace: Trace, node: Node) -> Value:
    condition, *choices = node.inputs
    need(trace.made_by(condition) == "Greater", "its condition must come from Greater")
    result = _broadcast(trace, [trace.makers[condition].inputs[0], *choices])
    need(trace.values[condition].shape == result.shape, "its condition must have the full shape")
    return result


def _gemm(trace: Trace, node: Node) -> Value:
    matrix = trace.tensor(node.inputs[0], MATRIX)
    weight, bias = (trace.constant(name).shape for name in node.inputs[1:])
    need(node.attributes.get("transB") == 1, "transB must be 1")
    need(len(bias) == 1 and weight == bias + matrix.shape, "the weight must be [M, K] and the bias [M]")
    return Value(matrix.rows, bias)


def _matmul(trace: Trace, node: Node) -> Value:
    left, right = (trace.tensor(name, STACK) for name in node.inputs)
    need(all(trace.made_by(name) == "Reshape" for name in node.inputs), "each operand must come from a Reshape")
    need((left.rows, left.shape[1]) == (right.rows, right.shape[0]), "its operands must be [N, i, k] and [N, k, j]")
    return Value(left.rows, (left.shape[0], right.shape[1]))


def _slice(trace: Trace, node: Node) -> Value:
    matrix = trace.tensor(node.inputs[0], MATRIX)
    starts, ends = node.attributes.get("starts", []), node.attributes.get("ends", [])
    need(node.attributes.get("axes") == [1] and len(starts) == len(ends) == 1, "axes must be [1]")
    need(0 <= starts[0] < ends[0] <= matrix.shape[0], "its range must be non-empty and within the columns")
    return Value(matrix.rows, (ends[0] - starts[0],))


def _gather(trace: Trace, node: Node) -> Value:
    matrix, indices = trace.tensor(node.inputs[0], MATRIX), trace.constant(node.inputs[1], "int64")
    need(node.attributes.get("axis") == 1, "axis must be 1")
    need(indices.ndim == 1 and indices.size, "its indices must be a non-empty list")
    need(0 <= indices.min() <= indices.max() < matrix.shape[0], "its indices must be columns, counted from 0")
    return Value(matrix.rows, indices.shape)


def _concat(trace: Trace, node: Node) -> Value:
    need(node.attributes.get("axis") == 1 and node.inputs, "axis must be 1")
    if all(trace.made_by(name) == "ArgMax" for name in node.inputs):
        parts = [trace.values[name] for name in node.inputs]
    else:
        parts = [trace.tensor(name, MATRIX, IMAGE) for name in node.inputs]
    need(len({(part.rows, part.shape[1:]) for part in parts}) == 1, "its operands must differ on axis 1 alone")
    return parts[0]._replace(shape=(sum(part.shape[0] for part in parts), *parts[0].shape[1:]))


def _reduce(trace: Trace, node: Node) -> Value:
    need(node.attributes.get("axes") == [1] and node.attributes.get("keepdims", 1) == 1, "axes=[1], keepdims=1")
    return Value(trace.tensor(node.inputs[0], MATRIX).rows, (1,))


def _softmax(trace: Trace, node: Node) -> Value:
    need(node.attributes.get("axis", 1) == 1, "axis must be 1")
    return trace.tensor(node.inputs[0], MATRIX)


def _argmax(trace: Trace, node: Node) -> Value:
    # No other form takes int64, so the result can only go into a discrete output, or into the Concat that is one.
    need(node.attributes.get("axis") == 1 and node.attributes.get("keepdims", 1) == 1, "axis=1, keepdims=1")
    return Value(trace.tensor(node.inputs[0], MATRIX).rows, (1,), "int64")


def _reshape(trace: Trace, node: Node) -> Value:
    source, sizes = trace.tensor(node.inputs[0], MATRIX, STACK, IMAGE), trace.constant(node.inputs[1], "int64")
    need(sizes.ndim == 1 and MATRIX <= len(sizes) <= IMAGE, "the result must have rank 2, 3 or 4")
    batch, *shape = sizes.tolist()
    need(batch == -1 and min(shape) > 0, "the shape must be -1, then literal sizes")
    if len(sizes) == IMAGE:
        _need_no_transpose(source.shape, shape, {reader.op for reader in trace.readers[node.output]})
    rows, left_over = divmod(source.rows * math.prod(source.shape), math.prod(shape))
    need(not left_over, "each agent must fill a whole number of rows")
    return Value(rows, tuple(shape))


def _need_no_transpose(source: tuple[int, ...], image: list[int], readers: set[str]) -> None:
    """Near a Conv, Barracuda drops a Reshape whose sizes are those of a move of the channel axis."""
    sizes = [*source, 1, 1][:3]
    to_first, to_last = [sizes[2], *sizes[:2]], [*sizes[1:], sizes[0]]
    if len(source) == 1 and image == to_last:
        need(readers == {"Conv"}, "only a Conv may read an image of one channel and one row that was a matrix")
    else:
        need(image not in (to_first, to_last), "its sizes must not look like a Transpose, which Barracuda would drop")


def _transpose(trace: Trace, node: Node) -> Value:
    is_sensor = contract.sensor_index(node.inputs[0]) is not None
    need(is_sensor and node.attributes.get("perm") == [0, 2, 1], "it must be [0, 2, 1], on a buffer sensor")
    return Value(1, trace.tensor(node.inputs[0], STACK).shape[::-1])


def _window(node: Node, image: Value, kernel: list[int]) -> tuple[int, int]:
    """The height and width that a sliding window leaves."""
    strides, pads = node.attributes.get("strides", [1, 1]), node.attributes.get("pads", [0] * 4)
    need((len(kernel), len(strides), len(pads)) == (2, 2, 4), "its window must have two axes")
    need(strides[0] == strides[1] > 0 and min(pads) >= 0, "its strides must be equal, and no pad negative")
    need(kernel[0] <= image.shape[1] and kernel[1] <= image.shape[2], "its kernel must fit the unpadded input")
    height, width = ((image.shape[1 + i] + pads[i] + pads[2 + i] - kernel[i]) // strides[i] + 1 for i in (0, 1))
    return height, width


def _conv(trace: Trace, node: Node) -> Value:
    image = trace.tensor(node.inputs[0], IMAGE)
    weight, bias = (trace.constant(name).shape for name in node.inputs[1:])
    need(len(bias) == 1 and weight[:2] == (*bias, image.shape[0]), "the weight must be [M, C, h, w] and the bias [M]")
    kernel = list(weight[2:])
    need(node.attributes.get("kernel_shape", kernel) == kernel, "kernel_shape must be that of the weight")
    height, width = _window(node, image, kernel)
    need(width > 1 or not node.attributes.get("pads", [0, 0])[1], "a result 1 wide must have no left pad")
    return Value(image.rows, (*bias, height, width))


def _pool(trace: Trace, node: Node) -> Value:
    image, kernel = trace.tensor(node.inputs[0], IMAGE), node.attributes.get("kernel_shape", [])
    size = _window(node, image, kernel)
    top, left = node.attributes.get("pads", [0, 0])[:2]
    need(kernel[0] == kernel[1] and top == left, "its kernel must be square, and its top pad equal to its left pad")
    return Value(image.rows, (image.shape[0], *size))


class Form(NamedTuple):
    result: Callable[[Trace, Node], Value]
    operands: int | None = 1
    attributes: tuple[str, ...] = ()


_ONE_OPERAND = "Relu Tanh Sigmoid Exp Log Sqrt Reciprocal Neg Abs Sign Floor Ceil Sin Cos Tan Asin Acos Atan"
_WINDOW = ("kernel_shape", "pads", "strides")

FORMS = {
    **dict.fromkeys(_ONE_OPERAND.split(), Form(_unary)),
    **dict.fromkeys(("Add", "Sub", "Mul", "Div", "Min", "Max", "Pow"), Form(_binary, 2)),
    **{f"Reduce{kind}": Form(_reduce, 1, ("axes", "keepdims")) for kind in ("Sum", "Mean", "Max", "Min", "Prod")},
    "Elu": Form(_unary, 1, ("alpha",)),
    "Selu": Form(_unary, 1, ("alpha", "gamma")),
    "LeakyRelu": Form(_leaky_relu, 1, ("alpha",)),
    "Clip": Form(_clip, 1, ("min", "max")),
    "Softplus": Form(_softplus),
    "Greater": Form(_greater, 2),
    "Where": Form(_where, 3),
    "Gemm": Form(_gemm, 3, ("transB",)),
    "MatMul": Form(_matmul, 2),
    "Slice": Form(_slice, 1, ("axes", "starts", "ends")),
    "Gather": Form(_gather, 2, ("axis",)),
    "Concat": Form(_concat, None, ("axis",)),
    "Softmax": Form(_softmax, 1, ("axis",)),
    "ArgMax": Form(_argmax, 1, ("axis", "keepdims")),
    "Reshape": Form(_reshape, 2),
    "Transpose": Form(_transpose, 1, ("perm",)),
    "Conv": Form(_conv, 3, _WINDOW),
    "MaxPool": Form(_pool, 1, _WINDOW),
    "AveragePool": Form(_pool, 1, _WINDOW),
}

# Attributes that may be written out, as long as they change nothing.
_IDLE = {"alpha": 1, "beta": 1, "transA": 0, "group": 1, "dilations": [1, 1], "count_include_pad": 0}


def _result(trace: Trace, node: Node) -> Value:
    need(node.op in FORMS, "the core does not use this operator here")
    form = FORMS[node.op]
    need(form.operands in (None, len(node.inputs)), f"it must have {form.operands} operands")
    for name, value in node.attributes.items():
        need(name in form.attributes or _IDLE.get(name) == value, f"it must not set {quoted(name)}")
    return form.result(trace, node)


def follow_forms(trace: Trace) -> Iterator[str]:
    """Fill in `trace.values`, and name each node outside the core. What follows from such a node is passed over."""
    for node in trace.nodes:
        if node.op == "Identity" and node.output in trace.outputs and set(node.inputs) <= trace.constants.keys():
            continue
        if all(name in trace.values or name in trace.constants for name in node.inputs):
            try:
                trace.values[node.output] = _result(trace, node)
            except OutsideCore as form:
                yield f"{node} is not in a core form: {form}."
