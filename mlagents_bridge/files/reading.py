"""Read a binary file that a user named, or say what it is instead."""

from __future__ import annotations

import os
import stat
from pathlib import Path

from .. import limits
from ..errors import LimitError, ModelError
from ..text import plain, quoted, stand_in


def read_file(path: Path, what: str) -> bytes:
    """The bytes of a regular file within the size limit. `what` is what it should hold: "an ONNX model"."""
    name = plain(path.name or path)
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a device or a pipe"
            raise ModelError(f"{quoted(path)} is {kind}. Give the path of the file that holds {what}.")
        check_size(status.st_size, name)
        data = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise ModelError(f"{quoted(path)} does not exist. Check the path, and quote it if it has spaces.") from None
    except OSError as error:
        raise ModelError(
            f"{quoted(path)} cannot be read: {error.strerror}. Check its permissions, and that it is not in use."
        ) from None
    _refuse_stand_in(data, name, what)
    return data


def check_size(size: int, name: str) -> None:
    if size > limits.MODEL_BYTES:
        raise LimitError(
            f"{name} takes {size / 1024**2:,.0f} MiB, and the limit is {limits.MODEL_BYTES / 1024**2:,.0f} MiB. "
            "Export the policy alone, without the critic, the optimiser or a replay buffer."
        )


def _refuse_stand_in(data: bytes, name: str, what: str) -> None:
    if not data:
        raise ModelError(f"{name} is empty (0 bytes), so it does not hold {what}. Export or copy it again.")
    if problem := stand_in(data):
        raise ModelError(f"{name} does not hold {what}: {problem}")
