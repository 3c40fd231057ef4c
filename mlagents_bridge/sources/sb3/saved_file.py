"""The parts of a zip that can be read without torch and Stable-Baselines3."""

from __future__ import annotations

import re
from typing import Any

from ...files.archive import Archive
from ...text import plain
from ..checkpoints.torch_file import LEGACY_MAGIC, load_legacy_file, load_torch_file, pickle_member

_VERSION_FILE = "_stable_baselines3_version"


def saved_version(archive: Archive) -> str:
    """The release that saved the zip, or "" if it does not say. None did before 0.9."""
    found = _VERSION_FILE in archive.names and re.match(rb"\d{1,3}\.\d{1,3}\b[\w.+]{0,20}", archive.read(_VERSION_FILE))
    return found[0].decode() if found else ""


def read_arrays(weights: bytes, archive: Archive, names: list[str] | None = None) -> Any:
    """What policy.pth holds, in either of torch's formats. `names` is as in `read_pickle`."""
    if LEGACY_MAGIC in weights[:32]:
        return load_legacy_file(weights, plain(archive.path.name), names)
    with Archive(archive.path, weights) as inner:
        member = pickle_member(inner)
        return load_torch_file(inner, member, names) if member else None
