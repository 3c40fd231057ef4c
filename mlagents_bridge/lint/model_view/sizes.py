"""The type and shape of every tensor for a given number of agents, found node by node without running the model.

Small integer tensors are computed on the way, since exporters build shapes with them. The sizes that come out decide
whether the model is safe to run at all.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .folding import fold
from .nodes import Node

Shape = tuple[int, ...]

_SMALL = 1024  # elements of a tensor whose value is followed
_RANK = 16
_POSITIVE = ("strides", "dilations", "kernel_shape", "blocksize", "group", "num_outputs", "hidden_size")
_SHAPED_LIKE = {"GreaterOrEqual": "Greater", "LessOrEqual": "Less"}  # these have no inference before opset 16


class Tensor(NamedTuple):
    dtype: int
    shape: Shape
    value: np.ndarray | None = None


class Misfit(Exception):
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


def stored(proto: TensorProto) -> Tensor:
    shape = tuple(proto.dims)
    return Tensor(proto.data_type, shape, array_of(proto) if math.prod(shape) <= _SMALL else None)


class Sizes:
    """`tensors` lacks whatever could not be worked out; `misfits` has the nodes that refuse their operands.

    With `shapes_from`, Shape nodes answer as they did there, which is how Barracuda treats them.
    """

    def __init__(
        self, nodes: Sequence[Node], given: Mapping[str, Tensor], opset: int, shapes_from: Sizes | None = None
    ) -> None:
        self.tensors = dict(given)
        self.misfits: dict[Node, str] = {}
        self._opset = opset
        self._inferred: dict[Hashable, list[Tensor | None]] = {}
        self._shapes_from = shapes_from or self
        for node in nodes:
            if node.output not in given and all(name in self.tensors for name in node.inputs if name):
                try:
                    self.tensors.update(self._results(node))
                except Misfit as reason:
                    self.misfits[node] = str(reason)

    def shape(self, name: str) -> Shape | None:
        return self.tensors[name].shape if name in self.tensors else None

    def value(self, name: str) -> np.ndarray | None:
        return self.tensors[name].value if name in self.tensors else None

    def _recall(self, node: Node, operands: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Inference is the slow part of a check, and a long graph repeats a few kinds of node."""
        given = [operands.get(name) for name in node.inputs]
        kinds = [(each.dtype, each.shape, each.value is not None and each.value.tobytes()) for each in given if each]
        attributes = [entry.SerializeToString() for entry in node.proto.attribute]
        key = node.op, *kinds, *attributes, tuple(map(bool, given)), tuple(map(bool, node.outputs))
        if key not in self._inferred:
            results = _infer(node, operands, self._opset)
            self._inferred[key] = [results.get(name) for name in node.outputs]
        return {name: tensor for name, tensor in zip(node.outputs, self._inferred[key], strict=True) if tensor}

    def _results(self, node: Node) -> dict[str, Tensor]:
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
        elif 0 < math.prod(first.shape) <= _SMALL and all(tensor.value is not None for tensor in operands.values()):
            values = [self.value(name) for name in node.inputs]
            results[node.output] = first._replace(value=fold(node, values, first.dtype, first.shape))
        return results


def _infer(node: Node, operands: Mapping[str, Tensor], declared: int) -> dict[str, Tensor]:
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
        raise Misfit(reasons[0])
    return {}


def _refuse_fatal(node: Node, operands: Mapping[str, Tensor]) -> None:
    """Malformed nodes on which some releases of onnx or onnxruntime crash the process instead of raising."""
    for name in _POSITIVE:
        sizes = np.ravel(node.get(name, 1))
        if sizes.dtype.kind == "i" and not ((sizes > 0) & (sizes < 2**31)).all():
            raise Misfit(f"{name} must be positive")
    if any(size < 0 for tensor in operands.values() for size in tensor.shape):
        raise Misfit("an operand has a negative size")
    ranks = {len(operands[name].shape) for name in node.inputs[:2] if name}
    if node.op in ("Conv", "ConvTranspose") and (len(ranks) != 1 or min(ranks) < 3):
        raise Misfit("its input and its weight must have the same number of axes, three or more")
    if node.op == "Split" and ("" in node.outputs or node.get("num_outputs", len(node.outputs)) != len(node.outputs)):
        raise Misfit("it must name each of its parts")


def _check_fit(node: Node, shapes: Sequence[Shape], result: Shape) -> None:
    """What ONNX's inference lets pass."""
    has_state = node.input(5) and not node.get("layout")
    if node.op == "Reshape" and math.prod(result) != math.prod(shapes[0]):
        raise Misfit(f"{list(shapes[0])} cannot be reshaped to {list(result)}")
    if node.op == "Gemm" and len(shapes[0]) == len(shapes[1]) == 2:
        given, taken = shapes[0][not node.get("transA")], shapes[1][bool(node.get("transB"))]
        if given != taken:
            raise Misfit(f"it is given {given} columns, and its weight takes {taken}")
    if node.op in ("LSTM", "GRU", "RNN") and shapes[0][-1:] != shapes[1][-1:]:
        raise Misfit("its input is not as wide as its weight")
    if node.op in ("LSTM", "GRU", "RNN") and has_state and shapes[-1][1:2] != shapes[0][1:2]:
        raise Misfit("its input and its initial state hold different numbers of agents")


def _known(kind: onnx.TypeProto) -> Tensor | None:
    dims = kind.tensor_type.shape.dim
    if not kind.tensor_type.HasField("shape") or not all(dim.HasField("dim_value") for dim in dims):
        return None
    if len(dims) > _RANK or any(dim.dim_value < 0 for dim in dims):
        return None
    return Tensor(kind.tensor_type.elem_type, tuple(dim.dim_value for dim in dims))
