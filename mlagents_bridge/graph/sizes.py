"""The type and shape of every tensor for a given number of agents, found node by node without running the model.

Small integer tensors are computed on the way, since exporters build shapes with them. The sizes that come out decide
whether the model is safe to run at all.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .nodes import OnnxNode

Shape = tuple[int, ...]
_Operands = Sequence[Any]  # arrays, and None for an input that is left out


FOLLOWED = 1024  # elements of a tensor whose value is followed
_RANK = 16
_POSITIVE = ("strides", "dilations", "kernel_shape", "blocksize", "group", "num_outputs", "hidden_size")
_SHAPED_LIKE = {"GreaterOrEqual": "Greater", "LessOrEqual": "Less"}  # these have no inference before opset 16


class TensorInfo(NamedTuple):
    dtype: int
    shape: Shape
    value: np.ndarray | None = None


class OperandMismatch(Exception):
    """A node cannot take its operands."""


def array_of(proto: TensorProto) -> np.ndarray | None:
    """None if the data is in another file, or does not fit the tensor's type and shape."""
    if proto.data_location == TensorProto.EXTERNAL:
        return None
    try:
        array = numpy_helper.to_array(proto)
    except Exception:  # numpy and onnx raise many kinds here
        return None
    return array if array.dtype.kind in "biuf" else None


def stored_info(proto: TensorProto) -> TensorInfo:
    shape = tuple(proto.dims)
    return TensorInfo(proto.data_type, shape, array_of(proto) if math.prod(shape) <= FOLLOWED else None)


class InferredShapes:
    """`tensors` holds the tensors whose shapes could be worked out. `misfits` holds the nodes with bad operands.

    With `shapes_from`, each Shape node keeps the answer that it gave there, as it does in Barracuda.
    """

    def __init__(
        self,
        nodes: Sequence[OnnxNode],
        given: Mapping[str, TensorInfo],
        opset: int,
        shapes_from: InferredShapes | None = None,
    ) -> None:
        self.tensors = dict(given)
        self.misfits: dict[OnnxNode, str] = {}
        self._opset = opset
        self._inferred: dict[Hashable, list[TensorInfo | None]] = {}
        self._shapes_from = shapes_from or self
        for node in nodes:
            if node.output not in given and all(name in self.tensors for name in node.inputs if name):
                try:
                    self.tensors.update(self._results(node))
                except OperandMismatch as reason:
                    self.misfits[node] = str(reason)

    def shape(self, name: str) -> Shape | None:
        return self.tensors[name].shape if name in self.tensors else None

    def value(self, name: str) -> np.ndarray | None:
        return self.tensors[name].value if name in self.tensors else None

    def _recall(self, node: OnnxNode, operands: Mapping[str, TensorInfo]) -> dict[str, TensorInfo]:
        """Inference is the slow part of a check, and a long graph repeats a few kinds of node."""
        given = [operands.get(name) for name in node.inputs]
        kinds = [(each.dtype, each.shape, each.value is not None and each.value.tobytes()) for each in given if each]
        attributes = [entry.SerializeToString() for entry in node.proto.attribute]
        key = node.op, *kinds, *attributes, tuple(map(bool, given)), tuple(map(bool, node.outputs))
        if key not in self._inferred:
            results = _infer(node, operands, self._opset)
            self._inferred[key] = [results.get(name) for name in node.outputs]
        return {name: tensor for name, tensor in zip(node.outputs, self._inferred[key], strict=True) if tensor}

    def _results(self, node: OnnxNode) -> dict[str, TensorInfo]:
        if node.proto.domain not in ("", "ai.onnx") or any(entry.HasField("g") for entry in node.proto.attribute):
            return {}
        operands = {name: self.tensors[name] for name in node.inputs if name}
        results = self._recall(node, operands)
        if node.output not in results:
            return results
        first = results[node.output]
        _check_fit(node, [operands[name].shape for name in node.inputs if name], first.shape)
        if node.op == "Shape":
            whole = self._shapes_from.shape(node.inputs[0]) or ()
            results[node.output] = first._replace(value=np.array(whole[node.get("start") : node.get("end")], np.int64))
        elif node.op == "Size" and math.prod(operands[node.inputs[0]].shape) < 2**63:
            results[node.output] = first._replace(value=np.array(math.prod(operands[node.inputs[0]].shape), np.int64))
        elif node.op == "Identity":
            results[node.output] = operands[node.inputs[0]]
        elif 0 < math.prod(first.shape) <= FOLLOWED and all(tensor.value is not None for tensor in operands.values()):
            values = [self.value(name) for name in node.inputs]
            results[node.output] = first._replace(value=_fold(node, values, first.dtype, first.shape))
        return results


def _infer(node: OnnxNode, operands: Mapping[str, TensorInfo], declared: int) -> dict[str, TensorInfo]:
    """The engines go by a node's form and not by the declared opset, so other opsets' readings are tried as well."""
    _refuse_fatal(node, operands)
    types = {name: helper.make_tensor_type_proto(tensor.dtype, tensor.shape) for name, tensor in operands.items()}
    data = {
        name: numpy_helper.from_array(tensor.value) for name, tensor in operands.items() if tensor.value is not None
    }
    proto = onnx.NodeProto()
    proto.CopyFrom(node.proto)
    proto.op_type, proto.domain = _SHAPED_LIKE.get(node.op, node.op), ""
    reasons, understood = [], False
    for opset in dict.fromkeys((declared, 11, 13, onnx.defs.onnx_opset_version())):
        if not onnx.defs.has(proto.op_type):
            break
        try:
            schema = onnx.defs.get_schema(proto.op_type, opset)
            found = onnx.shape_inference.infer_node_outputs(schema, proto, {"": onnx.TypeProto(), **types}, data)
        except Exception as error:  # the C++ side raises several unrelated kinds
            reasons.append(" ".join(str(error).split())[:200])
            continue
        results = {name: tensor for name, kind in found.items() if name and (tensor := _known(kind))}
        if results:
            return results
        understood = True
    if reasons and not understood:
        raise OperandMismatch(reasons[0])
    return {}


def _refuse_fatal(node: OnnxNode, operands: Mapping[str, TensorInfo]) -> None:
    """Malformed nodes on which some releases of onnx or onnxruntime crash the process instead of raising."""
    for name in _POSITIVE:
        sizes = np.ravel(node.get(name, 1))
        if sizes.dtype.kind == "i" and not ((sizes > 0) & (sizes < 2**31)).all():
            raise OperandMismatch(f"{name} must be positive")
    if any(size < 0 for tensor in operands.values() for size in tensor.shape):
        raise OperandMismatch("an operand has a negative size")
    ranks = {len(operands[name].shape) for name in node.inputs[:2] if name}
    if node.op in ("Conv", "ConvTranspose") and (len(ranks) != 1 or min(ranks) < 3):
        raise OperandMismatch("its input and its weight must have the same number of axes, three or more")
    if node.op == "Split" and ("" in node.outputs or node.get("num_outputs", len(node.outputs)) != len(node.outputs)):
        raise OperandMismatch("it must name each of its parts")


def _check_fit(node: OnnxNode, shapes: Sequence[Shape], result: Shape) -> None:
    """Refuse the mismatches that ONNX's shape inference overlooks."""
    has_state = node.input(5) and not node.get("layout")
    if node.op == "Reshape" and math.prod(result) != math.prod(shapes[0]):
        raise OperandMismatch(f"{list(shapes[0])} cannot be reshaped to {list(result)}")
    if node.op == "Gemm" and len(shapes[0]) == len(shapes[1]) == 2:
        given, taken = shapes[0][not node.get("transA")], shapes[1][bool(node.get("transB"))]
        if given != taken:
            raise OperandMismatch(f"it is given {given} columns, and its weight takes {taken}")
    if node.op in ("LSTM", "GRU", "RNN") and shapes[0][-1:] != shapes[1][-1:]:
        raise OperandMismatch("its input is not as wide as its weight")
    if node.op in ("LSTM", "GRU", "RNN") and has_state and shapes[-1][1:2] != shapes[0][1:2]:
        raise OperandMismatch("its input and its initial state hold different numbers of agents")


def _known(kind: onnx.TypeProto) -> TensorInfo | None:
    dims = kind.tensor_type.shape.dim
    if not kind.tensor_type.HasField("shape") or not all(dim.HasField("dim_value") for dim in dims):
        return None
    if len(dims) > _RANK or any(dim.dim_value < 0 for dim in dims):
        return None
    return TensorInfo(kind.tensor_type.elem_type, tuple(dim.dim_value for dim in dims))


def _slice(node: OnnxNode, x: _Operands, shape: tuple[int, ...]) -> Any:
    given: _Operands = (
        [*x[1:], None, None] if len(x) > 1 else [node.get("starts"), node.get("ends"), node.get("axes"), None]
    )
    starts, ends, axes, steps = given[:4]
    index = [slice(None)] * x[0].ndim
    for i, axis in enumerate(range(len(starts)) if axes is None else axes):
        index[axis] = slice(int(starts[i]), int(ends[i]), 1 if steps is None else int(steps[i]))
    return x[0][tuple(index)]


def _filled(node: OnnxNode, x: _Operands, shape: tuple[int, ...]) -> Any:
    return np.full(shape, numpy_helper.to_array(node.get("value")).item() if node.get("value") else 0)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Cast": np.asarray,
    "Ceil": np.ceil,
    "Div": np.divide,  # the cast to the result's type cuts off the fraction
    "Equal": np.equal,
    "Floor": np.floor,
    "Greater": np.greater,
    "Less": np.less,
    "Max": lambda *x: functools.reduce(np.maximum, x),
    "Min": lambda *x: functools.reduce(np.minimum, x),
    "Mod": np.mod,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Sub": np.subtract,
    "Where": np.where,
}
_ARRANGING: dict[str, Callable[[OnnxNode, _Operands, tuple[int, ...]], Any]] = {
    **dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze", "Flatten"), lambda node, x, shape: x[0].reshape(shape)),
    "Concat": lambda node, x, shape: np.concatenate(x, node.get("axis")),
    "ConstantOfShape": _filled,
    "Expand": lambda node, x, shape: np.broadcast_to(x[0], shape),
    "Gather": lambda node, x, shape: np.take(x[0], x[1], node.get("axis", 0)),
    "Range": lambda node, x, shape: x[0] + x[2] * np.arange(shape[0]),
    "ReduceProd": lambda node, x, shape: np.prod(x[0]).reshape(shape),
    "Slice": _slice,
    "Tile": lambda node, x, shape: np.tile(x[0], x[1]),
    "Transpose": lambda node, x, shape: np.transpose(x[0], node.get("perm")),
}


def _fold(node: OnnxNode, operands: _Operands, dtype: int, shape: tuple[int, ...]) -> np.ndarray | None:
    """Compute the arithmetic that exporters do on shapes. Other operators, and bad operands, give None."""
    try:
        with np.errstate(all="ignore"):
            if node.op in _ELEMENTWISE:
                result = _ELEMENTWISE[node.op](*operands)
            else:
                result = _ARRANGING[node.op](node, operands, shape)
            array = np.asarray(result).astype(helper.tensor_dtype_to_np_dtype(dtype))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return None
    return array if array.shape == shape and array.dtype.kind in "biuf" else None
