"""Read what torch.export.save wrote: a graph in JSON, and weights.

torch's own loader is not used. It unpickles anything, evaluates the file's shape expressions and guards as Python, and
reads only the files of nearby releases.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ...errors import BridgeError, ModelError
from ...files.archive import Archive
from ...files.reading import check_size
from ...text import listed, plain, quoted, reason
from ..checkpoints.torch_file import load_torch_file, pickle_member
from .allowed import check_classes, not_allowed
from .program import in_float32
from .pt2_program import DTYPES, Pt2Program

_OLDEST_SCHEMA = 3  # torch 2.3


def load_pt2(archive: Archive, folder: str) -> Pt2Program:
    """`folder` is empty for the flat zip of torch 2.7 and earlier."""
    name = plain(archive.path.name)
    try:
        graph, pickles, tables = _members(archive, folder, name)
        saved = json.loads(archive.read(graph))
        version = saved.get("schema_version")
        if not isinstance(version, dict) or version["major"] < _OLDEST_SCHEMA:
            problem = f"{name} was exported by torch 2.2 or earlier, whose .pt2 files cannot be read."
            raise ModelError(problem, place=name, fix="Save the module with torch.jit.script or torch.jit.trace.")
        weights: dict[str, Any] = {}
        for member in pickles:
            content = _unpickled(archive, member, name)
            if isinstance(content, dict):  # the example inputs are a tuple, and are not needed
                weights |= {key: torch.from_numpy(np.array(value)) for key, value in content.items()}
        for member in tables:
            weights.update(_raw_weights(archive, member, name))
        return Pt2Program(saved["graph_module"], {key: in_float32(value) for key, value in weights.items()}, name)
    except (BridgeError, MemoryError):
        raise
    except Exception as error:  # any part of the JSON may be missing, or of another type
        cause = f"{quoted(error.args[0])[:80]} is missing" if isinstance(error, KeyError) else reason(error)
        raise archive.damaged(cause) from None


def _members(archive: Archive, folder: str, name: str) -> tuple[str, list[str], list[str]]:
    """The graph, the members that torch.save wrote, and the tables of raw weights."""
    if not folder:
        saved = [f"serialized_{part}" for part in ("state_dict", "constants", "example_inputs")]
        pickles = [part + ending for part in saved for ending in (".json", ".pt")]
        return "serialized_exported_program.json", [one for one in pickles if one in archive.names], []
    start = f"{folder}models/"
    models = [one[len(start) : -5] for one in sorted(archive.names) if one.startswith(start) and one.endswith(".json")]
    if len(models) > 1:
        problem = f"{name} holds several programs: {listed(models)}."
        raise ModelError(problem, place=name, fix="Save the policy alone, with torch.export.save.")
    model = models[0] if models else "model"
    pickles = [f"{folder}data/{part}/{model}.pt" for part in ("weights", "constants", "sample_inputs")]
    tables = [f"{folder}data/{part}/{model}_{part}_config.json" for part in ("weights", "constants")]
    pickles, tables = ([one for one in members if one in archive.names] for members in (pickles, tables))
    return f"{start}{model}.json", pickles, tables


def _unpickled(archive: Archive, member: str, name: str) -> Any:
    if not (data := archive.read(member)):
        return None
    classes: list[str] = []
    with Archive(archive.path, data) as inner:
        content = load_torch_file(inner, pickle_member(inner) or "data.pkl", classes)
    check_classes(classes, name)
    return content


def _raw_weights(archive: Archive, table: str, name: str) -> Iterator[tuple[str, Any]]:
    folder, total = table.rpartition("/")[0], 0
    stored: dict[str, bytearray] = {}  # several weights may be views of one member
    for key, entry in json.loads(archive.read(table))["config"].items():
        if entry["use_pickle"]:
            raise not_allowed(f"a pickled object as {key}", name)
        member, meta = f"{folder}/{entry['path_name']}", entry["tensor_meta"]
        shape, strides = ([one["as_int"] for one in meta[part]] for part in ("sizes", "strides"))
        dtype = DTYPES[meta["dtype"]]
        total += math.prod(shape) * dtype.itemsize
        check_size(total, f"{name}, unpacked,")
        if member not in stored:
            stored[member] = bytearray(archive.read(member))
        values = torch.frombuffer(stored[member], dtype=dtype) if stored[member] else torch.zeros(0, dtype=dtype)
        yield key, values.as_strided(shape, strides, meta["storage_offset"]["as_int"]).clone()
