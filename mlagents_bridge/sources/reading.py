"""Choose the reader for what the user gave."""

from __future__ import annotations

import os
from pathlib import Path

import onnx

from ..graph.files import prepare, read_model
from ..spec.model import Spec
from .source import Source


def read_source(given: object, spec: Spec) -> Source:
    if isinstance(given, onnx.ModelProto):
        model, files = prepare(given, "the model"), ()
    else:
        assert isinstance(given, (str, os.PathLike))
        model, files = read_model(Path(given)), (Path(given),)
    producer = f"{model.proto.producer_name} {model.proto.producer_version}".strip() or "unknown producer"
    return Source(model, spec, f"{producer}, opset {model.opset}", files=files)
