"""A model's stored tensors: find them, load those that are in side files, and check that each is what it declares.

A side file, such as policy.onnx.data, is read only from inside the model's own folder.
"""

from __future__ import annotations

import math
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .. import limits
from ..errors import ModelError
from ..files.reading import check_size, placeholder
from ..text import plain, quoted
from .model import all_nodes, subgraphs
from .parsing import damaged, over_limit

_PLAIN_TYPES = {*range(TensorProto.FLOAT, TensorProto.BFLOAT16)} - {TensorProto.STRING}  # the same in every numpy
_ONE_FILE = "export the model again as one file (in torch.onnx.export: external_data=False)"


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


def _byte_size(tensor: TensorProto, label: str, name: str) -> int | None:
    """What the tensor's raw data should take, if its type is one that numpy has."""
    count = _count(tensor.dims, label, name)
    if tensor.data_type not in _PLAIN_TYPES:
        return None
    return count * np.dtype(helper.tensor_dtype_to_np_dtype(tensor.data_type)).itemsize


def _count(dims: Any, label: str, name: str) -> int:
    if len(dims) > 32 or min(dims, default=0) < 0 or math.prod(size or 1 for size in dims) > 2**48:
        raise damaged(name, f"the tensor {quoted(label)} has the impossible shape {dims[:8]}")
    return math.prod(dims)


def check_tensor(tensor: TensorProto, label: str, name: str) -> int:
    """Returns roughly the tensor's size in bytes. After this check, `to_array` can neither fail nor open a file."""
    if tensor.data_location == TensorProto.EXTERNAL:
        fix = "Pass the path of the .onnx file, or load it with onnx.load(path)."
        raise ModelError(f"the tensor {quoted(label)} is in a side file that was not loaded.", place=name, fix=fix)
    if tensor.data_type not in helper.get_all_tensor_dtypes():
        problem = f"the tensor {quoted(label)} has element type {tensor.data_type}, unknown to onnx {onnx.__version__}."
        raise ModelError(problem, place=name, fix="Export the policy in float32, or update onnx.")
    size = _byte_size(tensor, label, name)
    if tensor.HasField("segment") or not _holds_its_data(tensor, size):
        raise damaged(name, f"the data of the tensor {quoted(label)} does not match its shape {list(tensor.dims)}")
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
        excess = f"sparse tensors of more than {limits.TENSOR_ELEMENTS // 2:,} elements when written out"
        raise over_limit(name, excess, "Export the policy with ordinary weights.")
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
        raise damaged(name, f"the indices of the sparse tensor {quoted(sparse.values.name)} do not fit it") from None
    return numpy_helper.from_array(dense.reshape(shape), sparse.values.name)


def load_side_data(proto: onnx.ModelProto, path: Path, own_size: int) -> None:
    """Move every external tensor's data into `proto`, which was read from `own_size` bytes at `path`."""
    name = plain(path.name)
    files: dict[str, Path] = {}
    outside = [pair for pair in all_tensors(proto) if pair[1].data_location == TensorProto.EXTERNAL]
    try:
        extents = [_extent(tensor, label, path, files) for label, tensor in outside]
        # Tensors may share their bytes, so the limit is on the sum of the tensors and not on the size of the files.
        check_size(own_size + sum(length for _, _, length in extents), f"{name} with its side files")
        for (_, tensor), (side_file, offset, length) in zip(outside, extents, strict=True):
            with side_file.open("rb") as file:
                file.seek(offset)
                tensor.raw_data = file.read(length)
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    except OSError as error:
        problem = f"the side file {quoted(error.filename or '')} cannot be read: {error.strerror}."
        raise ModelError(problem, place=name, fix="Check the file's permissions.") from None


def find_side_file(location: str, path: Path) -> Path:
    """The real path of the side file that the model at `path` calls `location`."""
    name, written = plain(path.name), PureWindowsPath(location)  # takes either slash, and knows drives
    if written.anchor or ".." in written.parts or not written.parts or "\0" in location:
        raise _outside(name, location)
    # A download cache links both files into one store, which is then the folder where the model really is.
    folders = (Path(os.path.realpath(path.parent)), Path(os.path.realpath(path)).parent)
    relative = written.as_posix()
    for folder in folders:
        for spelling in (relative, unicodedata.normalize("NFC", relative), unicodedata.normalize("NFD", relative)):
            if os.path.isfile(folder / spelling):
                real = Path(os.path.realpath(folder / spelling))
                if not any(real.is_relative_to(allowed) for allowed in folders):
                    raise _outside(name, location, " (a link)")
                return real
    problem = f"{name} keeps its weights in the side file {quoted(location)}, which is missing from its folder."
    fix = f"{_renamed(path, written.name)}Copy the side file next to the model under its original name, or {_ONE_FILE}."
    raise ModelError(problem, place=name, fix=fix)


def _outside(name: str, location: str, how: str = "") -> ModelError:
    problem = f"{name} takes weights from {quoted(location)}{how}. Files outside the model's folder are never read."
    return ModelError(problem, place=name, fix=f"Keep the side file itself next to the model, or {_ONE_FILE}.")


def _renamed(path: Path, wanted: str) -> str:
    """A guess at the side file's new name. It is only suggested, since another export's weights would fit too."""
    try:
        present = sorted(os.listdir(path.parent))
    except OSError:
        return ""
    likely = [entry for entry in present if entry.lower() in (wanted.lower(), f"{path.name}.data".lower())]
    orphans = [entry for entry in present if entry.endswith(".data") and entry[: -len(".data")] not in present]
    guess = next(iter(likely + orphans), wanted)
    return "" if guess == wanted else f"If it was renamed to {quoted(guess)}, rename it back. "


def _extent(tensor: TensorProto, label: str, path: Path, files: dict[str, Path]) -> tuple[Path, int, int]:
    """The file, offset and length of a tensor's data. `files` remembers the side files that were found."""
    name, entries = plain(path.name), {entry.key: entry.value for entry in tensor.external_data}
    location, offset, length = entries.get("location"), entries.get("offset") or "0", entries.get("length")
    needed = _byte_size(tensor, label, name)
    numbers = all(text.isdecimal() and len(text) < 20 for text in (offset, length or "0"))
    if not location or not numbers or (length and needed is not None and int(length) != needed):
        raise damaged(name, f"the tensor {quoted(label)} has no valid position in its side file")
    if location not in files:
        files[location] = find_side_file(location, path)
        with files[location].open("rb") as file:
            if found := placeholder(file.read(512)):
                raise ModelError(f"the side file {quoted(location)} is {found[0]}.", place=name, fix=found[1])
    size, start = files[location].stat().st_size, int(offset)
    if needed is None:
        needed = int(length) if length else max(size - start, 0)
    if start + needed > size:
        raise ModelError(
            f"the side file {quoted(location)} is cut short (truncated), or belongs to another export. "
            f"It has {size:,} bytes, but the tensor {quoted(label)} ends at byte {start + needed:,}.",
            place=name,
            fix="Copy both files again.",
        )
    return files[location], start, needed


def stored_elements(proto: onnx.ModelProto) -> int:
    """How many numbers the model's initializers and Constant nodes hold."""
    return sum(max(math.prod(tensor.dims), 0) for _, tensor in all_tensors(proto))
