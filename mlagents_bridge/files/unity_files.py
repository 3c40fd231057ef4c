"""Open a file from a Unity project, and name what is wrong with one that holds nothing to read."""

from __future__ import annotations

import stat
from pathlib import Path

from ..errors import AgentError, LimitError
from ..text import plain, stand_in

ASSET_BYTES = 512 * 1024**2  # of one prefab or scene


def read_start(path: Path, size: int) -> bytes:
    """Up to `size` bytes from the start of the file."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            what = "a folder" if stat.S_ISDIR(status.st_mode) else "not an ordinary file"
            raise AgentError(f"{plain(path)} is {what}. Give a .prefab, .unity, .demo or .onnx file.", "not-a-file")
        with path.open("rb") as file:
            data = file.read(min(size, status.st_size))
    except FileNotFoundError as error:
        raise AgentError(f"{plain(path)}: there is no such file. Check the path.", "missing-file") from error
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise AgentError(f"{plain(path)} cannot be read: {plain(reason)}.", "unreadable-file") from error
    if not data:
        raise AgentError(f"{plain(path)} is empty. Save it again in Unity, or restore it.", "empty-file")
    if problem := stand_in(data):
        raise AgentError(f"{plain(path)} is not the file itself: {problem}", "placeholder-file")
    return data


def read_asset(path: Path) -> bytes:
    read_start(path, 64)
    if path.stat().st_size > ASSET_BYTES:
        raise LimitError(
            f"{plain(path)} is larger than the limit of {ASSET_BYTES // 1024**2} MiB. "
            "Make a prefab of the agent, and read that."
        )
    return read_start(path, ASSET_BYTES)
