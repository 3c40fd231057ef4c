"""Find a policy's side files, and tell their kinds apart without parsing them."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ... import limits
from ...errors import BridgeError
from ...files.finding import any_case, entries
from ...files.reading import FileKind, read_file
from ...sources.source import Source
from ...text import plain

# The keys at the top of each kind of file.
KINDS = {"deploy": ("joint_ids_map",), "descriptors": ("actions", "articulations"), "env": ("decimation", "sim")}
_FILE = FileKind("training settings", limit=limits.SPEC_BYTES)
_TOP_KEY = re.compile(rb"(?:^|\r|\xef\xbb\xbf|\xff\xfe|\xfe\xff)(\w+):", re.MULTILINE)
_JOINT_TARGETS = re.compile(rb"JointPositionAction|use_default_offset")


class NearFile(NamedTuple):
    path: Path
    name: str  # for messages, such as params/env.yaml
    kind: str | None  # None if it only has the name of a side file
    has_joint_targets: bool


def has_metadata(source: Source) -> bool:
    return {"joint_names", "default_joint_pos", "observation_names"} <= source.model.metadata.keys()


def folders_near(policy: Path) -> list[Path]:
    """The nearest first. A run keeps its exports and checkpoints in a folder of their own, or at its top."""
    folder = Path(os.path.abspath(policy)).parent
    return [folder, *(any_case(run, name) for run in (folder, folder.parent) for name in ("params", "io_descriptors"))]


def files_near(source: Source) -> list[NearFile]:
    """The nearest file of each usual name."""
    found: dict[str, NearFile] = {}
    for policy in source.notes.files[:1]:
        for folder in folders_near(policy):
            for usual, path in _usual_files(folder, policy):
                if usual not in found or found[usual].kind is None:
                    name = path.name if folder == folders_near(policy)[0] else f"{folder.name}/{path.name}"
                    found[usual] = _sniffed(path, plain(name))
    return list(found.values())


def _usual_files(folder: Path, policy: Path) -> Iterator[tuple[str, Path]]:
    """Isaac Sim ships h1_env.yaml with h1_policy.pt. Isaac Lab's script puts the task before IO_descriptors.yaml."""
    files = {path.stem.lower(): path for path in entries(folder) if path.suffix.lower() in (".yaml", ".yml")}
    own = policy.stem.lower().removesuffix("_policy")
    of_tasks = [stem for stem in files if stem.endswith("_io_descriptors")]
    for usual in ("env", "io_descriptors", "deploy"):
        stems = [f"{own}_{usual}", usual, *(of_tasks if usual == "io_descriptors" and len(of_tasks) == 1 else ())]
        yield from [(usual, files[stem]) for stem in stems if stem in files and os.path.isfile(files[stem])][:1]


def _sniffed(path: Path, name: str) -> NearFile:
    data = b""
    with contextlib.suppress(BridgeError):
        data = read_file(path, _FILE).replace(b"\0", b"")  # which makes UTF-16 readable
    keys = {key.decode() for key in _TOP_KEY.findall(data)}
    kind = next((kind for kind, needed in KINDS.items() if keys.issuperset(needed)), None)
    return NearFile(path, name, kind, kind is not None and _JOINT_TARGETS.search(data) is not None)
