"""Build a model with onnx-graphsurgeon, and turn it into bytes. This is the only module that imports the library."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_graphsurgeon as gs

from .model import LARGE, Model

_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9  # protobuf field numbers in ModelProto, GraphProto and TensorProto


class GraphBuilder:
    """A graph under construction. Tensors are named by the caller, and nodes are added in order."""

    def __init__(self) -> None:
        self._tensors: dict[str, Any] = {}
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._weights: dict[str, np.ndarray] = {}

    def input(self, name: str, shape: Sequence[int | str]) -> None:
        self._tensors[name] = gs.Variable(name, np.dtype(np.float32), list(shape))
        self._inputs.append(self._tensors[name])

    def constant(self, name: str, array: np.ndarray) -> None:
        if array.dtype.kind == "f" and array.size >= LARGE:  # held apart, as in every Model
            self._weights[name] = array
            self.input(name, array.shape)
        else:
            self._tensors[name] = gs.Constant(name, array)

    def node(self, op: str, inputs: Sequence[str], output: str, attrs: Mapping[str, Any]) -> None:
        self._tensors[output] = gs.Variable(output)
        settings = {key: list(value) if isinstance(value, tuple) else value for key, value in attrs.items()}
        operands = [self._tensors[name] for name in inputs]
        self._nodes.append(gs.Node(op, output, settings, operands, [self._tensors[output]]))

    def output(self, name: str, dtype: type, shape: Sequence[int | str]) -> None:
        tensor = self._tensors[name]
        tensor.dtype, tensor.shape = np.dtype(dtype), list(shape)
        self._outputs.append(tensor)

    def model(self, opset: int, ir_version: int) -> Model:
        """The graph without its dead nodes. Unread inputs stay."""
        graph = gs.Graph(self._nodes, self._inputs, self._outputs, name="policy", opset=opset)
        proto = gs.export_onnx(graph.cleanup(remove_unused_graph_inputs=False))
        proto.ir_version = ir_version
        return Model(proto, self._weights)


def serialize(model: Model) -> bytes:
    """One self-contained file. The large weights go straight from their arrays into it.

    A single SerializeToString would hold three more copies of them, and take a run past five times the file's size.
    """
    outer = onnx.ModelProto()
    outer.CopyFrom(model.proto)
    inputs = [value for value in model.proto.graph.input if value.name not in model.weights]
    del outer.graph.input[:]
    outer.graph.input.extend(inputs)
    pieces: list[bytes | memoryview] = [outer.graph.SerializeToString()]
    outer.ClearField("graph")
    for name, array in model.weights.items():
        data = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data.cast("B")
        code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        head = onnx.TensorProto(name=name, dims=array.shape, data_type=code).SerializeToString()
        head += _field(_RAW_DATA, len(data))
        pieces += [_field(_INITIALIZER, len(head) + len(data)) + head, data]
    # The opset and the metadata come last, as protobuf itself writes them, so a file cut short is seen to be.
    tail = onnx.ModelProto(opset_import=outer.opset_import, metadata_props=outer.metadata_props)
    outer.ClearField("opset_import")
    outer.ClearField("metadata_props")
    return b"".join(
        [outer.SerializeToString(), _field(_GRAPH, sum(map(len, pieces))), *pieces, tail.SerializeToString()]
    )


def _field(number: int, length: int) -> bytes:
    """The start of a protobuf field of `length` bytes."""
    encoded = [number << 3 | 2]
    while length >= 0x80:
        encoded.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*encoded, length])
