"""What the settings of an Isaac Lab run say of the actions of the policy that was exported from it."""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path
from typing import NamedTuple

from ..errors import BridgeError
from ..spec.steps import Clip, Scale, Step
from .settings import Settings


class TrainedSteps(NamedTuple):
    place: str  # the file and its key
    steps: tuple[Step, ...]


def trained_steps(export: Path) -> TrainedSteps | None:
    """A run keeps `params/agent.yaml`, and its exports in `exported/`. A file that cannot be read shows nothing."""
    folder = Path(os.path.realpath(export)).parent
    for path in (folder / "agent.yaml", folder / "params" / "agent.yaml", folder.parent / "params" / "agent.yaml"):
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
