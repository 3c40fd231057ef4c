"""Find the tensors of a model, and check that each holds what it declares."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .. import limits
from ..errors import LimitError, ModelError
from ..text import quoted
from .model import all_nodes, subgraphs

_PLAIN_TYPES = {*range(TensorProto.FLOAT, TensorProto.BFLOAT16)} - {TensorProto.STRING}  # the same in every numpy
_AGAIN = "The file is damaged: export or copy it again."


def all_graphs(proto: onnx.ModelProto) -> Iterator[Any]:
    """The main graph, the local functions, and every subgraph of either."""
    for outer in (proto.graph, *proto.functions):
        yield outer
        for node in all_nodes(outer):
            yield from subgraphs(node)


def all_tensors(proto: onnx.ModelProto) -> Iterator[tuple[str, TensorProto]]:
    """Every stored tensor, with the name that the graph knows it by."""
    for graph in all_graphs(proto):
        yield from ((tensor.name, tensor) for tensor in getattr(graph, "initializer", ()))
        for sparse in getattr(graph, "sparse_initializer", ()):
            yield from ((sparse.values.name, part) for part in (sparse.values, sparse.indices))
        for default in getattr(graph, "attribute_proto", ()):
            yield from ((default.name, tensor) for tensor in _held_by(default))
        for node in graph.node:
            for attribute in node.attribute:
                yield from ((next(iter(node.output), node.name), tensor) for tensor in _held_by(attribute))


def _held_by(attribute: onnx.AttributeProto) -> Iterator[TensorProto]:
    if attribute.HasField("t") or (attribute.type == attribute.TENSOR and not attribute.ref_attr_name):
        yield attribute.t
    yield from attribute.tensors
    if attribute.HasField("sparse_tensor"):
        yield from (attribute.sparse_tensor.values, attribute.sparse_tensor.indices)


def byte_size(tensor: TensorProto, label: str, name: str) -> int | None:
    """What the tensor's raw data should take, if its type is one that numpy has."""
    count = _count(tensor.dims, label, name)
    if tensor.data_type not in _PLAIN_TYPES:
        return None
    return count * np.dtype(helper.tensor_dtype_to_np_dtype(tensor.data_type)).itemsize


def _count(dims: Any, label: str, name: str) -> int:
    if len(dims) > 32 or min(dims, default=0) < 0 or math.prod(size or 1 for size in dims) > 2**48:
        raise ModelError(f"{name}: the tensor {quoted(label)} has an impossible shape, {dims[:8]}. {_AGAIN}")
    return math.prod(dims)


def check_tensor(tensor: TensorProto, label: str, name: str) -> int:
    """Returns about the tensor's size in bytes. After this, `to_array` cannot fail on it, nor open a file."""
    if tensor.data_location == TensorProto.EXTERNAL:
        raise ModelError(
            f"{name}: the tensor {quoted(label)} is kept in a side file that was not loaded. "
            "Pass the path of the .onnx file, or load it with onnx.load(path)."
        )
    if tensor.data_type not in helper.get_all_tensor_dtypes():
        raise ModelError(
            f"{name}: the tensor {quoted(label)} has element type {tensor.data_type}, which onnx {onnx.__version__} "
            "does not know. Export the policy in float32, or update onnx."
        )
    size = byte_size(tensor, label, name)
    if tensor.HasField("segment") or not _holds_its_data(tensor, size):
        raise ModelError(
            f"{name}: the data of the tensor {quoted(label)} does not match its shape, {list(tensor.dims)}. {_AGAIN}"
        )
    return math.prod(tensor.dims) if size is None else size


def _holds_its_data(tensor: TensorProto, size: int | None) -> bool:
    count = math.prod(tensor.dims)
    if size is not None and tensor.HasField("raw_data"):
        return len(tensor.raw_data) == size
    stored = len(tensor.raw_data) + len(getattr(tensor, helper.tensor_dtype_to_field(tensor.data_type)))
    if count > stored * 8:  # no type packs more to a byte; onnx would allocate before it noticed
        return False
    try:
        return numpy_helper.to_array(tensor).size == count
    except (ValueError, TypeError, IndexError, OverflowError):
        return False


def make_dense(proto: onnx.ModelProto, name: str) -> bool:
    """Replace sparse initializers and constants with ordinary ones, in place. Returns whether there were any."""
    graphs = list(all_graphs(proto))
    constants = [a for g in graphs for n in g.node if n.op_type == "Constant" for a in n.attribute]
    constants = [attribute for attribute in constants if attribute.HasField("sparse_tensor")]
    every = [sparse for graph in graphs for sparse in getattr(graph, "sparse_initializer", ())]
    every += [attribute.sparse_tensor for attribute in constants]
    if sum(_count(sparse.dims, sparse.values.name, name) for sparse in every) > limits.TENSOR_ELEMENTS // 2:
        raise LimitError(
            f"{name} has sparse tensors of more than {limits.TENSOR_ELEMENTS // 2:,} elements when written out, "
            "which is the limit. Export it with ordinary weights."
        )
    for attribute in constants:
        attribute.CopyFrom(helper.make_attribute("value", _dense(attribute.sparse_tensor, name)))
    for graph in graphs:
        if getattr(graph, "sparse_initializer", ()):
            graph.initializer.extend(_dense(sparse, name) for sparse in graph.sparse_initializer)
            graph.ClearField("sparse_initializer")
    return bool(every)


def _dense(sparse: onnx.SparseTensorProto, name: str) -> TensorProto:
    values, indices = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
    shape = tuple(sparse.dims)
    try:
        if values.dtype.kind not in "biuf" or values.ndim != 1 or indices.shape[:1] != values.shape:
            raise ValueError
        dense = np.zeros(math.prod(shape), values.dtype)
        flat = indices.ndim == 1  # else one row of coordinates for each value
        dense[np.ravel_multi_index((indices,) if flat else tuple(indices.T), dense.shape if flat else shape)] = values
    except (ValueError, TypeError):
        raise ModelError(
            f"{name}: the indices of the sparse tensor {quoted(sparse.values.name)} do not fit it. {_AGAIN}"
        ) from None
    return numpy_helper.from_array(dense.reshape(shape), sparse.values.name)
