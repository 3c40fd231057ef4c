"""Choose the reader for what the user gave. Readers are imported on use, so that an ONNX file pays for none."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import onnx

from ..errors import ModelError, SpecError
from ..graph.loading import prepare, read_model, side_files
from ..graph.model import Model
from ..spec.model import Checkpoint, Spec
from ..text import quoted
from .source import Source

if TYPE_CHECKING:
    from .policy import Policy

# No ONNX file starts like a zip or like a pickle (protocols 2 to 5).
_ZIP, _PICKLES = b"PK", (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def read_source(given: object, spec: Spec) -> Source:
    """Read a path, a ModelProto, a live Stable-Baselines3 model or a torch module. `given` is left as it was."""
    if isinstance(given, onnx.ModelProto):
        return _onnx_source(prepare(given, "the model"), spec, ())
    if isinstance(given, (str, os.PathLike)):
        path = Path(given)
        policy = _read_checkpoint(path, spec)
        if policy is None:
            return _onnx_source(read_model(path), spec, (path, *side_files(path)))
    elif _is(given, "stable_baselines3.common.base_class", "BaseAlgorithm") or _is(
        given, "stable_baselines3.common.policies", "BasePolicy"
    ):
        from .sb3.reader import read_live

        policy = read_live(given, spec)
    elif _is(given, "torch.nn", "Module"):
        from .pytorch.reader import read_module

        return read_module(given, spec)
    else:
        raise ModelError(
            f"An object of type {quoted(type(given).__name__)} cannot be adapted. Give the path of an ONNX file or a "
            "checkpoint, an onnx.ModelProto, a Stable-Baselines3 model or a torch.nn.Module."
        )
    from .merging import merge

    return merge(policy, spec)


def _is(given: object, module: str, name: str) -> bool:
    """An object cannot be of a library's class unless that library is loaded already."""
    return module in sys.modules and isinstance(given, getattr(sys.modules[module], name))


def _read_checkpoint(path: Path, spec: Spec) -> Policy | None:
    """None for anything else, which the ONNX reader then reads or explains."""
    try:
        is_folder, start = path.is_dir(), b""
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(2)
    except (OSError, ValueError):
        return None
    if not (is_folder or start == _ZIP or start in _PICKLES):
        return None
    from . import formats

    read = formats.read_folder if is_folder else formats.read_zip if start == _ZIP else formats.read_pickle
    try:
        return read(path, spec)
    except OSError as error:  # while looking for the files that belong to it
        raise ModelError(f"{quoted(error.filename or path)} cannot be read: {error.strerror}.") from None


def _onnx_source(model: Model, spec: Spec, files: tuple[Path, ...]) -> Source:
    if spec.checkpoint != Checkpoint():
        raise SpecError(
            f'{spec.checkpoint.place}: "checkpoint" has no effect on an ONNX model. Remove it. To normalise an input, '
            "add a normalize step to it under inputs."
        )
    producer = f"{model.proto.producer_name} {model.proto.producer_version}".strip() or "unknown producer"
    source = Source(model, spec, f"{producer}, opset {model.opset}", files=files)
    if spec.gym_wrapper is None:
        return source
    from .gym_wrapper import wire_actions, wire_inputs

    spec, findings = wire_inputs(wire_actions(spec), model.inputs)
    return source._replace(spec=spec, findings=findings)
