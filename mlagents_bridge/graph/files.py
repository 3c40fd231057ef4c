"""Read ONNX files."""

from __future__ import annotations

from pathlib import Path

import onnx
import onnx.inliner

from .model import Model


def read_proto(path: Path, side_files: bool = True) -> onnx.ModelProto:
    """The file as it is. With `side_files`, weights kept beside it are loaded into the result."""
    return onnx.load(str(path), load_external_data=side_files)


def prepare(proto: onnx.ModelProto, name: str) -> Model:
    """A self-contained model made ready to compile or run: within the limits, local functions written out."""
    return Model.of(onnx.inliner.inline_local_functions(proto) if proto.functions else proto)


def read_model(path: Path) -> Model:
    return prepare(read_proto(path), path.name)
