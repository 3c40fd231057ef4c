"""Weights kept beside a model (policy.onnx.data). They are read only from inside the model's own folder."""

from __future__ import annotations

import os
import unicodedata
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import onnx

from ..errors import ModelError
from ..files.reading import check_size, placeholder
from ..text import plain, quoted
from .tensors import all_tensors, byte_size

_ONE_FILE = "export the model again as one file (in torch.onnx.export: external_data=False)"


class _Extent(NamedTuple):
    file: Path
    offset: int
    length: int


def load_side_data(proto: onnx.ModelProto, path: Path, own_size: int) -> None:
    """Move every external tensor's data into `proto`, which was read from `own_size` bytes at `path`."""
    files: dict[str, Path] = {}
    outside = [pair for pair in all_tensors(proto) if pair[1].data_location == onnx.TensorProto.EXTERNAL]
    try:
        extents = [_extent(tensor, label, path, files) for label, tensor in outside]
        # Tensors may share their bytes, so it is what they add up to that counts, not the size of the files.
        check_size(own_size + sum(extent.length for extent in extents), f"{plain(path.name)} with its side files")
        for (_, tensor), extent in zip(outside, extents, strict=True):
            with extent.file.open("rb") as file:
                file.seek(extent.offset)
                tensor.raw_data = file.read(extent.length)
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    except OSError as error:
        raise ModelError(
            f"{plain(path.name)}: its side file {quoted(error.filename or '')} cannot be read: {error.strerror}. "
            "Check the file's permissions."
        ) from None


def locate(location: str, path: Path) -> Path:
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
    raise ModelError(
        f"{name} keeps its weights in the side file {quoted(location)}, which is missing from its folder. "
        f"{_renamed(path, written.name)}Copy that file next to the model under its original name, or {_ONE_FILE}."
    )


def _outside(name: str, location: str, how: str = "") -> ModelError:
    return ModelError(
        f"{name} wants weights from {quoted(location)}{how}, outside the model's folder, where nothing is read. "
        f"Keep the side file itself next to the model, or {_ONE_FILE}."
    )


def _renamed(path: Path, wanted: str) -> str:
    """A guess at the side file's new name. It is never used unasked: another export's weights would fit as well."""
    try:
        present = sorted(os.listdir(path.parent))
    except OSError:
        return ""
    likely = [entry for entry in present if entry.lower() in (wanted.lower(), f"{path.name}.data".lower())]
    orphans = [entry for entry in present if entry.endswith(".data") and entry[: -len(".data")] not in present]
    guess = next(iter(likely + orphans), wanted)
    return "" if guess == wanted else f"If it was renamed to {quoted(guess)}, rename it back. "


def _extent(tensor: onnx.TensorProto, label: str, path: Path, files: dict[str, Path]) -> _Extent:
    name, entries = plain(path.name), {entry.key: entry.value for entry in tensor.external_data}
    location, offset, length = entries.get("location"), entries.get("offset") or "0", entries.get("length")
    needed = byte_size(tensor, label, name)
    numbers = all(text.isdecimal() and len(text) < 20 for text in (offset, length or "0"))
    if not location or not numbers or (length and needed is not None and int(length) != needed):
        raise ModelError(
            f"{name}: the record of where the tensor {quoted(label)} lies in its side file is damaged. Export it again."
        )
    if location not in files:
        files[location] = locate(location, path)
        with files[location].open("rb") as file:
            if found := placeholder(file.read(512)):
                raise ModelError(f"its side file {quoted(location)} is {found[0]}.", place=name, fix=found[1])
    size, start = files[location].stat().st_size, int(offset)
    if needed is None:
        needed = int(length) if length else max(size - start, 0)
    if start + needed > size:
        raise ModelError(
            f"{name}: its side file {quoted(location)} is cut short (truncated), or belongs to another export. It has "
            f"{size:,} bytes, and the tensor {quoted(label)} ends at {start + needed:,}. Copy both files again."
        )
    return _Extent(files[location], start, needed)
