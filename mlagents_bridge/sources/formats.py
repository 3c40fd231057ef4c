"""Tell checkpoints apart by what they hold."""

from __future__ import annotations

from pathlib import Path

from ..errors import ModelError
from ..files.archive import Archive
from ..files.reading import FileKind, read_file
from ..spec.model import Spec
from ..text import plain, quoted
from .checkpoints import brax, brax_files, rl_games, rsl_rl
from .checkpoints.torch_file import LEGACY_MAGIC, load_torch_file, pickle_member
from .policy import Policy
from .sb3.reader import read_zip as read_sb3_zip

_KNOWN = "Stable-Baselines3, rl_games, rsl_rl and Brax"


def read_zip(path: Path, spec: Spec) -> Policy:
    with Archive(path) as archive:
        if {"data", "policy.pth"} <= archive.names:
            return read_sb3_zip(archive, spec)
        if member := pickle_member(archive):
            return _read_torch_file(load_torch_file(archive, member), path, spec)
        if any(name.endswith("/policy.pth") for name in archive.names):
            raise ModelError(
                f"{plain(path.name)} holds a Stable-Baselines3 model inside a folder, as if it had been unpacked and "
                "packed again. Give the zip that model.save() wrote."
            )
        raise ModelError(
            f"{plain(path.name)} is a zip, but not a whole checkpoint of {_KNOWN}: it holds "
            f"{_listing(sorted(archive.names))}. If the model is one of these files, unpack it first."
        )


def read_pickle(path: Path, spec: Spec) -> Policy:
    data = read_file(path, FileKind("a checkpoint"))
    if LEGACY_MAGIC in data[:32]:
        raise ModelError(
            f"{plain(path.name)} is in the format that torch.save wrote before torch 1.6. Load it and save it again "
            "with a newer torch."
        )
    return brax.read(brax_files.load_pickle(data, path), spec)


def read_folder(path: Path, spec: Spec) -> Policy | None:
    saved = brax_files.load_folder(path)
    return None if saved is None else brax.read(saved, spec)


def _read_torch_file(content: object, path: Path, spec: Spec) -> Policy:
    if isinstance(content, dict):
        for reader in (rl_games, rsl_rl):
            if reader.recognises(content):
                return reader.read(content, path, spec)
    found = f"the keys {_listing(list(content))}" if isinstance(content, dict) else "no dictionary"
    raise ModelError(
        f"{plain(path.name)} was saved by torch, but not by rl_games or rsl_rl: it holds {found}. Weights alone do not "
        "say what the network does. Load it in Python and give the module to mlagents_bridge.adapt, or export it "
        "to ONNX."
    )


def _listing(names: list) -> str:
    shown = [quoted(name[:80]) for name in names[:5] if isinstance(name, str)]
    return ", ".join(shown) + (", ..." if len(names) > 5 else "") if shown else "(none)"
