"""An ONNX file or ModelProto, which is a graph already."""

from __future__ import annotations

from ..errors import SpecError
from ..graph.loading import prepare, read_model, side_files
from ..spec.model import Checkpoint, Spec
from ..text import plain
from .source import Notes, Opened, Source


def read(given: Opened, spec: Spec) -> Source:
    if given.content is None:
        name, model, files = plain(given.path.name), read_model(given.path), [given.path, *side_files(given.path)]
    else:
        name, model, files = "the model", prepare(given.content, "the model"), []
    if spec.checkpoint != Checkpoint():
        fix = "Remove it. To normalise an input, give that input a `normalize` step under `inputs`."
        raise SpecError("`checkpoint` has no effect on an ONNX model.", place=spec.checkpoint.place, fix=fix)
    producer = f"{model.proto.producer_name} {model.proto.producer_version}".strip() or "unknown producer"
    return Source(name, f"{producer}, opset {model.opset}", model, Notes(files=files))
