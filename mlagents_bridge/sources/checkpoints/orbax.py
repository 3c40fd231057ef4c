"""The arrays of an Orbax checkpoint, read with tensorstore alone."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import BridgeError, MissingExtraError, ModelError
from ...files.reading import FileKind, check_size, read_file
from ...text import decode, plain, reason

METADATA = "_METADATA"


def read_arrays(folder: Path, parts: tuple[str, ...]) -> tuple[dict[str, np.ndarray], set[str]]:
    """The arrays that are, or lie under, one of the dotted names `parts`, and the first part of every name."""
    try:
        import tensorstore
    except ImportError:
        raise MissingExtraError("Reading an Orbax folder", "tensorstore", "orbax") from None
    arrays, total, prefixes = {}, 0, tuple(f"{part}." for part in parts)
    try:
        metadata = json.loads(decode(read_file(folder / METADATA, FileKind("Orbax's list of arrays"))))
        entries = metadata["tree_metadata"].values()
        names = [".".join(str(part["key"]) for part in entry["key_metadata"]) for entry in entries]
        context = tensorstore.Context()
        for name in sorted(name for name in set(names) if f"{name}.".startswith(prefixes)):
            store: Any = tensorstore.open(_location(folder, name, metadata), read=True, context=context).result()
            total += 8 * max(math.prod(store.shape), math.prod(store.chunk_layout.read_chunk.shape or ()))
            check_size(total, f"{plain(folder.name)}, unpacked,")
            arrays[name] = _whole(store, name)
    except BridgeError:
        raise
    except Exception as error:
        name = plain(folder.name)
        cause = reason(error).partition(" [")[0]  # tensorstore adds its own source locations
        raise ModelError(
            f"{name} is damaged or incomplete ({cause}).", place=name, fix="Copy the whole folder."
        ) from None
    return arrays, {name.partition(".")[0] for name in names}


def _location(folder: Path, name: str, metadata: dict[str, Any]) -> dict[str, Any]:
    if "/" in name or "\\" in name or ".." in name:
        raise ValueError("an array's name is a path")
    files = {"driver": "file", "path": f"{folder.as_posix()}/"}
    if (folder / "manifest.ocdbt").exists() or metadata.get("use_ocdbt"):
        store = {"driver": "ocdbt", "base": files, "path": name}
    else:
        store = {**files, "path": files["path"] + name}
    return {"driver": "zarr3" if metadata.get("use_zarr3") else "zarr", "kvstore": store}


def _whole(store: Any, name: str) -> np.ndarray:
    """zarr reads a lost chunk as zeros, which would make a wrong model without a word."""
    every_chunk_written = store.fill_value is None
    if every_chunk_written and not store.storage_statistics(query_fully_stored=True).result().fully_stored:
        raise ValueError(f"part of {name} is missing")
    array = np.asarray(store.read().result())
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array
