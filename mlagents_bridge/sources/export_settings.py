"""What the files beside an export show of its actions in training: Isaac Lab's settings, or a Stable-Baselines3 zip."""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import BridgeError
from ..files.finding import any_case
from ..graph.model import Model
from ..spec.steps import Clip, Numbers, Rescale, Scale, Step
from ..text import plain
from .export_zip import bounds_beside
from .settings import Settings


class TrainedSteps(NamedTuple):
    place: str  # the file and its key
    steps: tuple[Step, ...]


def trained_steps(export: Path, model: Model, actions: int, limits: tuple[float, float]) -> TrainedSteps | None:
    """`limits` are those that the graph itself sets to its `actions` continuous actions."""
    export = Path(os.path.realpath(export))
    return _of_isaac_lab(export.parent) or _of_zip(export, model, actions, limits)


def _of_zip(export: Path, model: Model, actions: int, limits: tuple[float, float]) -> TrainedSteps | None:
    if not (found := bounds_beside(export, model, actions)):
        return None
    place, low, high = plain(found.path.name), _numbers(found.low), _numbers(found.high)
    if not found.is_squashed:
        return TrainedSteps(place, (Clip(low, high),)) if np.isfinite([*low, *high]).all() else None
    if not np.allclose(limits, (-1, 1)):  # the export ends before the tanh, or after the stretching
        return None
    return TrainedSteps(place, () if (low, high) == ((-1,), (1,)) else (Rescale(low, high),))


def _numbers(bound: np.ndarray) -> Numbers:
    """As the user typed them: 0.4, which float32 holds as 0.4000000059."""
    return tuple(float(str(number)) for number in (bound[:1] if (bound == bound[0]).all() else bound))


def _of_isaac_lab(folder: Path) -> TrainedSteps | None:
    """A run keeps `params/agent.yaml`, and its exports in `exported/`. A file that cannot be read shows nothing."""
    for near in (folder, any_case(folder, "params"), any_case(folder.parent, "params")):
        path = any_case(near, "agent.yaml")
        with contextlib.suppress(BridgeError):
            if os.path.isfile(path) and (found := _steps(Settings.load(path))):
                return found
    return None


def _steps(settings: Settings) -> TrainedSteps | None:
    if "clip_actions" in settings.names():  # rsl_rl
        limit = settings.number("clip_actions") or math.inf
        return TrainedSteps(settings.place("clip_actions"), (Clip((-limit,), (limit,)),) if limit < math.inf else ())
    environment = settings.section("params.env")  # rl_games
    if (limit := environment.number("clip_actions") or math.inf) == math.inf:
        return None
    if not settings.section("params.config").switch("clip_actions", True):
        return TrainedSteps(environment.place("clip_actions"), (Clip((-limit,), (limit,)),))
    scale = () if limit == 1 else (Scale((limit,)),)
    return TrainedSteps(environment.place("clip_actions"), (Clip((-1.0,), (1.0,)), *scale))
