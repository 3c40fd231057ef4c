"""A model in memory, with its large weights held apart so that the graph is cheap to copy, edit and run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

LARGE = 1024  # elements; smaller constants stay in the graph, where shape inference can read them
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16)


class Port(NamedTuple):
    """An input or output as declared. None stands for a symbolic size, or for no shape at all."""

    name: str
    dtype: np.dtype | None
    shape: tuple[int | None, ...] | None

    @staticmethod
    def of(value: onnx.ValueInfoProto) -> Port:
        tensor = value.type.tensor_type
        known = tensor.elem_type in helper.get_all_tensor_dtypes()
        dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type)) if known else None
        sizes = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)
        return Port(value.name, dtype, sizes if tensor.HasField("shape") else None)


@dataclass(frozen=True)
class Model:
    """`proto` declares each of `weights` as an input, in place of its initializer. Neither is ever changed."""

    proto: onnx.ModelProto
    weights: Mapping[str, np.ndarray]

    @staticmethod
    def of(whole: onnx.ModelProto) -> Model:
        """Split a self-contained model, which is left as it was."""
        proto, weights = onnx.ModelProto(), {}
        _copy_fields(whole, proto, but="graph")
        _copy_fields(whole.graph, proto.graph, but="initializer")
        declared = {value.name for value in whole.graph.input}
        for tensor in whole.graph.initializer:
            if tensor.data_type not in _FLOATS or np.prod(tensor.dims, dtype=float) < LARGE:
                proto.graph.initializer.append(tensor)
                continue
            weights[tensor.name] = numpy_helper.to_array(tensor)
            if tensor.name not in declared:
                proto.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        return Model(proto, weights)

    @property
    def inputs(self) -> tuple[Port, ...]:
        """The inputs that a caller must feed."""
        fixed = {tensor.name for tensor in self.proto.graph.initializer} | set(self.weights)
        return tuple(Port.of(value) for value in self.proto.graph.input if value.name not in fixed)

    @property
    def outputs(self) -> tuple[Port, ...]:
        return tuple(Port.of(value) for value in self.proto.graph.output)

    @property
    def opset(self) -> int:
        return max((entry.version for entry in self.proto.opset_import if entry.domain in ("", "ai.onnx")), default=0)

    @property
    def metadata(self) -> dict[str, str]:
        return {entry.key: entry.value for entry in self.proto.metadata_props}

    def constants(self) -> dict[str, np.ndarray]:
        """Every initializer, large or small."""
        small = {tensor.name: numpy_helper.to_array(tensor) for tensor in self.proto.graph.initializer}
        return {**small, **self.weights}


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            yield attribute.g
        yield from attribute.graphs


def all_nodes(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.NodeProto]:
    """The nodes of a graph and of every graph inside it."""
    for node in graph.node:
        yield node
        for inner in subgraphs(node):
            yield from all_nodes(inner)


def _copy_fields(source: onnx.ModelProto | onnx.GraphProto, to: onnx.ModelProto | onnx.GraphProto, but: str) -> None:
    for descriptor, value in source.ListFields():
        if descriptor.name == but:
            continue
        if isinstance(value, (str, bytes, int)):
            setattr(to, descriptor.name, value)
        else:
            getattr(to, descriptor.name).extend(value)
