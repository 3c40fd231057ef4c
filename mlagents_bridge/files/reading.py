"""Read a file that a user named, or say what is wrong with it."""

from __future__ import annotations

import codecs
import errno
import os
import stat
from pathlib import Path
from typing import NamedTuple

from .. import limits
from ..errors import AgentError, BridgeError, LimitError, ModelError
from ..text import plain, reason

_EXPORT_ALONE = "Export the policy alone, without the critic, the optimiser or a replay buffer."
_NO_PATTERNS = "Give the name of one file: a pattern with * or ? is not expanded."  # cmd passes a pattern on as it is
_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.EINVAL)  # Windows gives EINVAL for a name that no file can have


class FileKind(NamedTuple):
    """What a file should hold, such as "an ONNX model", and how a file that does not is refused."""

    holds: str
    error: type[BridgeError] = ModelError
    limit: int = limits.MODEL_BYTES
    if_too_large: str = _EXPORT_ALONE
    if_empty: str = "Export or copy it again."
    may_be_pipe: bool = False

    def refuse(self, place: str, code: str, problem: str, fix: str) -> BridgeError:
        """Only an agent's file has a code for each cause. The others have the one code of their kind."""
        return self.error(f"{place} {problem}", code if self.error is AgentError else None, place=place, fix=fix)


def read_file(path: Path, kind: FileKind, start: int | None = None) -> bytes:
    """Read a whole file, up to the size limit of its kind. With `start`, read only that many bytes of any file."""
    place, name = plain(path), plain(path.name)
    try:
        status = os.stat(path)
        is_ordinary = stat.S_ISREG(status.st_mode)
        if not is_ordinary and not kind.may_be_pipe:  # opening a pipe could wait for ever
            problem = "is a folder." if stat.S_ISDIR(status.st_mode) else "is a device or a pipe."
            raise kind.refuse(place, "not-a-file", problem, f"Give the path of the file that holds {kind.holds}.")
        if start is None:
            check_size(status.st_size, name, kind)
        most = start or kind.limit + 1
        with path.open("rb") as file:
            data = file.read(min(most, status.st_size) if is_ordinary else most)
    except (OSError, ValueError) as error:
        if getattr(error, "errno", errno.ENOENT) not in _NO_SUCH_FILE:
            fix = "Check its permissions, and that no other program is using it."
            raise kind.refuse(place, "unreadable-file", f"cannot be read: {reason(error)}.", fix) from None
        fix = _NO_PATTERNS if {"*", "?"} & set(place) else "Check the path, and put it in quotes if it has spaces."
        raise kind.refuse(place, "missing-file", "does not exist.", fix) from None
    check_size(len(data), name, kind)
    if not data:
        raise kind.refuse(name, "empty-file", f"is empty, so it does not hold {kind.holds}.", kind.if_empty)
    if found := placeholder(data):
        raise kind.refuse(name, "placeholder-file", f"does not hold {kind.holds}: it is {found[0]}.", found[1])
    return data


def check_size(size: int, name: str, kind: FileKind | None = None) -> None:
    """Without `kind`, the limit is that of a model."""
    limit, fix = (kind.limit, kind.if_too_large) if kind else (limits.MODEL_BYTES, _EXPORT_ALONE)
    if size > limit:
        problem = f"{name} takes {size / 1024**2:,.0f} MiB, and the limit is {limit / 1024**2:,.0f} MiB."
        raise LimitError(problem, place=name, fix=fix)


def damaged(name: str, cause: str) -> ModelError:
    problem = f"{plain(name)} is damaged or cut short ({cause})."
    return ModelError(problem, place=plain(name), fix="Copy it again, or use another checkpoint.")


def placeholder(head: bytes) -> tuple[str, str] | None:
    """Recognise what a failed download or checkout leaves in place of a file. Return what it is, and the fix."""
    text = head[:512].removeprefix(codecs.BOM_UTF8).lstrip().lower()
    if text.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer", "Run `git lfs pull` in its repository, or download the raw file."
    if text.startswith((b"<!doctype html", b"<html")):
        return "a web page (HTML)", 'Download it again with the page\'s "Download raw file" button.'
    return None
