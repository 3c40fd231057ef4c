"""Look for the files that belong to a policy. Capitals in a name do not matter, as on Windows."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path


def entries(folder: Path) -> list[Path]:
    """Sorted. A folder that is missing or closed to us has none."""
    with contextlib.suppress(OSError):
        return sorted(folder.iterdir())
    return []


def any_case(folder: Path, *names: str) -> Path:
    """`folder / names`, with the capitals that the files really have."""
    for name in names:
        alike = [] if os.path.exists(folder / name) else entries(folder)
        folder = next((path for path in alike if path.name.lower() == name.lower()), folder / name)
    return folder
