"""Find the reader for what the user gave, by what it holds and never by its name."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import sys
from pathlib import Path

import onnx

from ..errors import ModelError
from ..files.reading import FileKind, read_file
from ..spec.model import Spec
from ..text import listed, plain, quoted
from .source import Opened, Source

# For each form that a policy comes in: the modules that may read it, in order, and in the comment `Opened.content`.
# A module's `read(given, spec)` returns a Source, or None if another trainer saved the policy. Modules are imported on
# use, so that an ONNX file pays for none of the others.
READERS = {
    "onnx": ["onnx_model"],  # a ModelProto, or None for a file
    "zip": [  # the open Archive
        "pytorch.files",
        "sb3.reader",
        "other_trainers",
    ],
    "torch file": [  # what torch.save was given, with arrays for tensors
        "checkpoints.rl_games",
        "checkpoints.rsl_rl",
        "checkpoints.mlagents.reader",
        "other_trainers",
        "checkpoints.skrl.reader",
        "checkpoints.state_dict",  # last, since it takes any weights
    ],
    "pickle": [  # the file's bytes
        "other_trainers",
        "checkpoints.skrl.reader",
        "checkpoints.brax",
    ],
    "folder": [  # None
        "other_trainers",
        "checkpoints.brax",
    ],
    "hdf5": ["other_trainers"],  # the file's first bytes
    "saved model": ["other_trainers"],  # the same
    "sb3 model": ["sb3.reader"],  # the algorithm or its policy
    "torch module": ["pytorch.reader"],  # the module
}
_LIVE_FORMS = (
    ("stable_baselines3.common.base_class", "BaseAlgorithm", "sb3 model"),
    ("stable_baselines3.common.policies", "BasePolicy", "sb3 model"),
    ("torch.nn", "Module", "torch module"),
)
_ZIP, _PICKLES = b"PK", (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")  # no ONNX file starts like these
_HDF5 = b"\x89HDF\r\n\x1a\n"
_SAVED_MODEL = re.compile(rb"\x08\x01\x12[\x80-\xff]{1,4}[\x01-\x7f]\n")  # version 1, a long graph, its first field


def read_source(given: object, spec: Spec) -> Source:
    """Read a path, a ModelProto, a live Stable-Baselines3 model or a torch module. `given` is left as it was."""
    try:
        with contextlib.ExitStack() as held:
            opened = _open_file(Path(given), held) if isinstance(given, (str, os.PathLike)) else _open_object(given)
            for module in READERS[opened.form]:
                if source := importlib.import_module(f".{module}", __package__).read(opened, spec):
                    return source
            if opened.form == "folder":
                return _read_run(opened.path, spec)
            raise _unknown_zip(opened) if opened.form == "zip" else _unknown_torch_file(opened)
    except OSError as error:  # while looking for the files that belong to it
        place = plain(error.filename or "The policy")
        raise ModelError(
            f"{place} cannot be read: {error.strerror}.", place=place, fix="Check its permissions."
        ) from None


def _read_run(folder: Path, spec: Spec) -> Source:
    from .run_folder import only_checkpoint

    path = only_checkpoint(folder)
    source = read_source(path, spec)
    problem = f"{plain(path.relative_to(folder))} is used, since it is the only checkpoint in the folder."
    source.notes.note("only-checkpoint", problem)
    return source


def _open_object(given: object) -> Opened:
    if isinstance(given, onnx.ModelProto):
        return Opened("onnx", given)
    for module, name, form in _LIVE_FORMS:  # an object cannot be of a library's class unless that library is loaded
        if isinstance(given, getattr(sys.modules.get(module), name, ())):
            return Opened(form, given)
    raise ModelError(
        f"An object of type {quoted(type(given).__name__)} cannot be adapted.",
        fix="Give the path of an ONNX file or a checkpoint, an onnx.ModelProto, a Stable-Baselines3 model or a "
        "torch.nn.Module.",
    )


def _open_file(path: Path, held: contextlib.ExitStack) -> Opened:
    if os.path.isdir(path):
        return Opened("folder", None, path)
    start = read_file(path, FileKind("a policy"), start=512)
    if start.startswith(_HDF5) or _SAVED_MODEL.match(start):
        return Opened("hdf5" if start.startswith(_HDF5) else "saved model", start, path)
    if not start.startswith((_ZIP, *_PICKLES)):
        return Opened("onnx", None, path)  # that reader also explains every file that is no policy at all
    from ..files.archive import Archive
    from .checkpoints.torch_file import LEGACY_MAGIC, load_legacy_file, load_torch_file, pickle_member

    if start.startswith(_ZIP):
        archive = held.enter_context(Archive(path))
        member = None if "policy.pth" in archive.names else pickle_member(archive)
        return Opened("torch file", load_torch_file(archive, member), path) if member else Opened("zip", archive, path)
    if LEGACY_MAGIC in start[:32]:
        return Opened("torch file", load_legacy_file(read_file(path, FileKind("a checkpoint")), path.name), path)
    return Opened("pickle", read_file(path, FileKind("a checkpoint")), path)


def _unknown_zip(given: Opened) -> ModelError:
    name, members = plain(given.path.name), sorted(given.content.names)
    given.content.check_names()
    if "data" in members:
        return ModelError(
            f"{name} has the settings of a Stable-Baselines3 model, but not its weights (policy.pth). It is damaged, "
            "or saving it was cut short.",
            place=name,
            fix="Save the model again or use another checkpoint.",
        )
    if any(member.endswith("/policy.pth") for member in members):
        problem = f"{name} holds a Stable-Baselines3 model inside a folder, as if it was unpacked and packed again."
        return ModelError(problem, place=name, fix="Give the zip that model.save() wrote.")
    return ModelError(
        f"{name} is a zip, but not a whole checkpoint of any trainer that mlagents_bridge knows. It holds "
        f"{_first_names(members)}.",
        place=name,
        fix="If the model is one of these files, unpack it first.",
    )


def _unknown_torch_file(given: Opened) -> ModelError:
    name, content = plain(given.path.name), given.content
    found = f"the keys {_first_names(list(content))}" if isinstance(content, dict) else "no dictionary"
    return ModelError(
        f"{name} was saved by torch, but has no layer's weights. It holds {found}.",
        place=name,
        fix="Give the file that holds the policy. If this is it, load it in Python and give the module to "
        "mlagents_bridge.adapt.",
    )


def _first_names(names: list) -> str:
    return listed((name[:80] for name in names if isinstance(name, str)), most=5)
