"""An ONNX file or ModelProto, which is a graph already."""

from __future__ import annotations

import math
from pathlib import Path

from ..errors import SpecError
from ..graph.loading import prepare, read_model, side_files
from ..graph.model import Model
from ..spec.model import Checkpoint, Spec
from ..spec.steps import Normalize, Offset
from ..spec.writer import flow
from ..text import plain, quoted
from ..unity import contract
from . import statistics_files
from .source import Notes, Opened, Source

_SHIFTS = {"Sub", "Add", "BatchNormalization"}
_BEFORE_A_SHIFT = {"Cast", "Clip", "Concat", "Div", "Flatten", "Identity", "Mul", "Reshape", "Slice", "Transpose"}


def read(given: Opened, spec: Spec) -> Source:
    if given.content is None:
        name, model, files = plain(given.path.name), read_model(given.path), [given.path, *side_files(given.path)]
    else:
        name, model, files = "the model", prepare(given.content, "the model"), []
    if spec.checkpoint != Checkpoint():
        fix = "Remove it. To normalise an input, give that input a `normalize` step under `inputs`."
        raise SpecError("`checkpoint` has no effect on an ONNX model.", place=spec.checkpoint.place, fix=fix)
    producer = f"{model.proto.producer_name} {model.proto.producer_version}".strip() or "unknown producer"
    notes = Notes(files=files)
    if given.content is None and not _is_normalized(model, spec):
        _warn_of_statistics(given.path, model, notes)
    return Source(name, f"{producer}, opset {model.opset}", model, notes)


def _is_normalized(model: Model, spec: Spec) -> bool:
    """Whether the spec or the graph shifts an input before any layer reads it, as a normaliser does."""
    if any(isinstance(step, (Normalize, Offset)) for feed in spec.inputs.values() for step in feed.steps()):
        return True
    unchanged = {port.name for port in model.inputs}
    for node in model.proto.graph.node:
        if unchanged.intersection(node.input):
            if node.op_type in _SHIFTS or node.domain not in ("", "ai.onnx"):  # a function may hold anything
                return True
            if node.op_type in _BEFORE_A_SHIFT:
                unchanged.update(node.output)
    return any(port.name == contract.VERSION_NUMBER for port in model.outputs)


def _warn_of_statistics(export: Path, model: Model, notes: Notes) -> None:
    """An export of a Stable-Baselines3 policy leaves VecNormalize out."""
    sizes = {port.name: math.prod(size or 1 for size in port.shape) for port in model.inputs if port.shape}
    for path, statistics in statistics_files.readable(statistics_files.usual_files(export)):
        for key, moments in statistics.statistics.items():
            fitting = [name for name, size in sizes.items() if moments and size % moments[0].size == 0]
            if fitting:
                name, file = key if key in fitting else fitting[0], statistics_files.from_model(path, export)
                step = flow({"normalize": {"file": file} if key is None else {"file": file, "key": key}})
                problem = f"{plain(file)} has statistics that fit {quoted(name)}, but the model does not normalise it."
                fix = f"If training did, adapt the model's zip, or give that input this step in a spec: {step}"
                notes.warn("not-normalized", problem, place=plain(file), fix=fix)
                return
