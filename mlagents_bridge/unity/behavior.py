"""Unity's side of a policy: what one behavior senses and does."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..report import Finding

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class Sensor:
    """`shape` is [size], [rows, size] for a buffer, or [channels, height, width], after stacking."""

    name: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Behavior:
    """Sensor i is `obs_i`. `complete` is false when code may add sensors or actions that the file cannot show."""

    name: str
    sensors: tuple[Sensor, ...]
    continuous: int
    branches: tuple[int, ...]
    complete: bool = True
    findings: tuple[Finding, ...] = field(default=(), compare=False)
    # Real observations from a recording: one float32 array [steps, *shape] for each sensor.
    observations: tuple[np.ndarray, ...] = field(default=(), compare=False, repr=False)
