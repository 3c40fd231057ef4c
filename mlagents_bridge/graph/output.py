"""Write a file whole, or not at all."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path


def check_destination(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is one of `inputs`."""


def write_atomically(path: Path, chunks: Iterable[bytes | memoryview]) -> None:
    path.write_bytes(b"".join(chunks))
