"""Read ONNX files. What comes out is sound enough that later code need not doubt its names, tensors or order."""

from __future__ import annotations

import contextlib
import mmap
import os
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from .. import limits
from ..errors import BridgeError, ModelError
from ..files.reading import FileKind, check_size, read_file
from ..text import plain
from . import side_data, wire
from .model import Model
from .names import check_text
from .order import check_distinct, sort_nodes
from .parsing import parse
from .tensors import all_graphs, all_tensors, check_tensor, make_dense

_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16)
_COPIES = ("Identity", "Cast", "CastLike", "Reshape", "Expand", "Squeeze", "Unsqueeze")


def read_proto(path: Path, side_files: bool = True) -> onnx.ModelProto:
    """The file as it is. With `side_files`, weights kept beside it are loaded into the result."""
    data = read_file(path, FileKind("an ONNX model"))
    proto, size = parse(data, path), len(data)
    del data  # before the side files add to the memory in use
    check_text(proto, plain(path.name), repair=True)
    if side_files:
        side_data.load_side_data(proto, path, size)
    return proto


def prepare(proto: onnx.ModelProto, name: str) -> Model:
    """A self-contained model made ready to compile or run. `proto` is left as it was.

    The result is within the limits, and has no local functions, no sparse tensors and no domain "ai.onnx".
    Every tensor is defined once, before it is used, and holds the data that its shape calls for.
    """
    check_text(proto, plain(name), repair=False)
    _check_nodes(proto, plain(name))
    return _prepare(proto, plain(name))


def read_model(path: Path) -> Model:
    """`prepare(read_proto(path))`."""
    return _prepare(read_proto(path), plain(path.name))


def side_files(path: Path) -> tuple[Path, ...]:
    """The files that the model at `path` takes weights from, found without reading any weights.

    Never raises: what is wrong with a model is for `read_model` to say.
    """
    locations: list[bytes] = []
    with contextlib.suppress(OSError, ValueError, BridgeError, wire.Damaged):
        if os.path.isfile(path) and os.path.getsize(path) <= limits.MODEL_BYTES:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                locations = wire.side_locations(data, path.name)
    found = []
    with contextlib.suppress(BridgeError):
        for location in dict.fromkeys(locations):
            found.append(side_data.locate(location.decode(errors="backslashreplace"), path))
    return tuple(dict.fromkeys(found))


def nan_weights(model: Model) -> list[str]:
    """The names of the stored tensors that hold a NaN. Infinities are legal, and so is NaN as a lone scalar,
    or as what a Where falls back on: JAX guards a variance with `Where(count > 0, x, NaN)`."""
    names = [name for name, array in model.weights.items() if np.isnan(array.min())]
    for name, tensor in all_tensors(model.proto):
        if tensor.data_type in _FLOATS and tensor.dims and np.isnan(numpy_helper.to_array(tensor)).any():
            names.append(name)
    return [name for name in names if not _is_fallback(model.proto, name)]


def _is_fallback(proto: onnx.ModelProto, name: str) -> bool:
    copies, chosen = {name}, False
    for graph in all_graphs(proto):
        for node in (node for node in graph.node if not copies.isdisjoint(node.input)):
            if node.op_type in _COPIES:
                copies.update(node.output)
            elif node.op_type == "Where" and node.input[0] not in copies:
                chosen = True
            else:
                return False
    return chosen


def _check_nodes(proto: onnx.ModelProto, name: str) -> None:
    count = 0
    for graph in all_graphs(proto):
        count += len(graph.node)
        if count > limits.NODES:
            raise wire.too_many_nodes(name)


def _prepare(whole: onnx.ModelProto, name: str) -> Model:
    if not whole.graph.output:
        raise ModelError(f"{name} has no outputs, so it is not a policy. Export it again, returning the actions.")
    if not whole.opset_import:  # written after the graph, so it is the first thing that a file loses
        raise ModelError(f"{name} names no opset: it is probably cut short (truncated). Copy or export it again.")
    check_size(sum(check_tensor(tensor, label, name) for label, tensor in all_tensors(whole)), name)
    check_distinct(whole.graph.initializer, name)  # among the weights, one would silently replace the other
    model = Model.of(whole)  # a copy, which the rest may change
    _name_default_domain(model.proto)
    had_sparse = make_dense(model.proto, name)
    if model.proto.functions:
        from .functions import inline_functions

        inline_functions(model.proto, name)
    sort_nodes(model.proto.graph, name)
    if not had_sparse:
        return model
    check_distinct((*whole.graph.initializer, *(sparse.values for sparse in whole.graph.sparse_initializer)), name)
    dense = Model.of(model.proto)
    return Model(dense.proto, {**model.weights, **dense.weights})


def _name_default_domain(proto: onnx.ModelProto) -> None:
    """The standard operators have two spellings of their domain. Keep the empty one."""
    nodes = (node for graph in all_graphs(proto) for node in graph.node)
    imports = (entry for owner in (proto, *proto.functions) for entry in owner.opset_import)
    for part in (*nodes, *imports, *proto.functions):
        if part.domain == "ai.onnx":
            part.domain = ""
