"""Find the checkpoint in the folder of a training run."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from .. import limits
from ..errors import LimitError, ModelError
from ..files.finding import entries
from ..text import plain
from ..unity import contract

# A later kind counts only where there is none of an earlier one: a run keeps exports and pickled settings too.
_KINDS = ((".pt", ".pth", ".pt2", ".jit", ".zip", ".ckpt", ".cleanrl_model", ".keras", ".h5"), (".onnx",), (".pkl",))
_NO_POLICY = re.compile(r"vec_?normalize|replay_buffer|^(agent|env)\.pkl$")
_DEPTH = 3
_SHOWN = 12


def only_checkpoint(folder: Path) -> Path:
    """Which of several is the best cannot be told from their names, so that is left to the user."""
    files, place = [path for path in _files(folder) if not _NO_POLICY.search(path.name.lower())], plain(folder)
    kinds = ([path for path in files if path.suffix.lower() in kind and not _is_result(path)] for kind in _KINDS)
    found = next(filter(None, kinds), [])
    if len(found) == 1:
        return found[0]
    if not found:
        problem = f"{place} is a folder, and there is no checkpoint or ONNX export in it."
        raise ModelError(problem, place=place, fix="Give the path of the policy's file.")
    found.sort(key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)))
    lines = [f"  {plain(path)}" for path in found]
    if len(lines) > _SHOWN:
        lines[_SHOWN // 2 : -_SHOWN // 2] = ["  ..."]
    problem = "\n".join([f"{place} holds {len(found):,} checkpoints:", *lines])
    raise ModelError(problem, "open-choice", place=place, fix="Give the path of one of them in place of the folder.")


def _files(folder: Path) -> list[Path]:
    files: list[Path] = []
    level, seen = [folder], 0
    for _ in range(_DEPTH):
        inside = []
        for parent in level:
            inside += [path for path in entries(parent) if not path.name.startswith((".", "__MACOSX"))]
            if seen + len(inside) > limits.FOLDER_ENTRIES:
                problem = f"{plain(folder)} holds more than {limits.FOLDER_ENTRIES:,} files, which is the limit."
                raise LimitError(problem, place=plain(folder), fix="Give the path of the policy's file.")
        seen += len(inside)
        files += filter(os.path.isfile, inside)
        level = list(filter(os.path.isdir, inside))
    return files


def _is_result(path: Path) -> bool:
    """An earlier run of this tool may have written into the folder."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return path.suffix.lower() == ".onnx" and contract.PRODUCER.encode() in file.read(64)
    return False
