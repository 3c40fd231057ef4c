"""Where people and trainers save the statistics of VecNormalize."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import BridgeError
from ..files.finding import any_case

if TYPE_CHECKING:
    from ..spec.vecnormalize import VecNormalize

_USUAL_NAMES = ("vecnormalize.pkl", "vec_normalize.pkl")
_MOST_FILES = 200  # that are read on the chance that they belong to a model


def places(path: Path) -> list[Path]:
    """A link's target, and then the link."""
    return [path.resolve(), path.absolute()] if path.is_symlink() else [path.absolute()]


def run_folders(path: Path) -> list[Path]:
    """RL Zoo keeps settings and statistics in a folder that is named after the environment, beside its zips."""
    folder = path.parent
    inner = [folder / path.stem] if (folder / path.stem).is_dir() else []
    inner = inner or [folder / name for name in [re.sub(r"_(\d+|[0-9a-f-]{36})$", "", folder.name)] if name]
    inner = [one for one in inner if one.is_dir()] or [file.parent for file in folder.glob("*/args.yml")]
    return [*inner, folder] if len(inner) == 1 else [folder]


def of_callback(path: Path) -> list[Path]:
    """The file that CheckpointCallback saves together with this model."""
    numbered = re.fullmatch(r"(.*)_(\d+_steps)", path.stem)
    return [path.with_name(f"{numbered[1]}_vecnormalize_{numbered[2]}.pkl")] if numbered else []


def usual_files(model: Path) -> list[Path]:
    """The files whose names suit the model, the likeliest first."""
    paths = []
    for path in places(model):
        paths += [*(any_case(path.parent, f"{path.stem}_{name}") for name in _USUAL_NAMES), *of_callback(path)]
        paths += [any_case(folder, name) for folder in run_folders(path) for name in _USUAL_NAMES]
    return [path for path in dict.fromkeys(paths) if os.path.isfile(path)]


def nearby_files(model: Path) -> list[Path]:
    """Files that are named like statistics: beside the model, one folder down and one folder up."""
    folders = [path.parent for path in places(model)]
    patterns = ("*.pkl", "*/*.pkl", "../*.pkl")
    paths = [path for folder in folders for pattern in patterns for path in sorted(folder.glob(pattern))]
    return [path for path in dict.fromkeys(paths) if re.search("norm|stats", path.name, re.IGNORECASE)]


def readable(paths: Iterable[Path]) -> Iterator[tuple[Path, VecNormalize]]:
    """Those that normalise observations. The user did not name these files, so they may hold anything."""
    for path in list(paths)[:_MOST_FILES]:
        from ..spec.vecnormalize import read_vecnormalize  # most exports have no such file

        with contextlib.suppress(BridgeError):
            if (statistics := read_vecnormalize(path)).normalizes:
                yield path, statistics


def from_model(path: Path, model: Path) -> str:
    """The path as a message shows it."""
    folder = next((x.parent for x in reversed(places(model)) if path.is_relative_to(x.parent)), None)
    return path.relative_to(folder).as_posix() if folder else path.name
