"""What the wrappers of training did to an observation, as data. The actor and the proof each carry it out their way."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ...spec.shapes import Shape


@dataclass(frozen=True)
class Elementwise:
    """clip(x * scale + offset, low, high), which is what a wrapper's `function` was found to compute."""

    scale: np.ndarray
    offset: np.ndarray
    low: np.ndarray
    high: np.ndarray
    function: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Standardized:
    mean: np.ndarray
    var: np.ndarray
    epsilon: float
    clip: float


@dataclass(frozen=True)
class Transposed:
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Reshaped:
    shape: Shape


@dataclass(frozen=True)
class Stacked:
    """The last `frames` values of shape `frame`, joined on `axis` with the oldest first.

    An episode starts with zeros, with copies of its `first` value, or with copies of `padding`.
    """

    frames: int
    frame: Shape
    axis: int
    start: str = "zeros"
    padding: np.ndarray | None = None

    def shape_of(self, frames: int) -> Shape:
        return tuple(size * frames if axis == self.axis else size for axis, size in enumerate(self.frame))


Stage = Elementwise | Standardized | Transposed | Reshaped | Stacked


class KeptFrames(NamedTuple):
    """The inputs that hold a stack's memory. `started` is 0 at an episode's first decision, and then 1."""

    older: str
    started: str | None


@dataclass(frozen=True)
class Observation:
    """One entry of the policy's observation, and how the graph makes it from what Unity gives.

    Pixels are scaled first, and indices are rounded last. `frame` is the shape of one observation in Unity. With
    `sent`, the frames of the first stack arrive together, and `sent` has the size of one frame of each sensor.
    """

    key: str | None
    space: Any
    frame: Shape
    stages: tuple[Stage, ...]
    pixels: bool = False
    sent: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return "obs" if self.key is None else str(self.key)

    @property
    def stacks(self) -> list[Stacked]:
        return [stage for stage in self.stages if isinstance(stage, Stacked)]

    @property
    def sent_frames(self) -> int:
        return self.stacks[0].frames if self.sent else 1

    @property
    def input_shape(self) -> Shape:
        return (self.frame[0] * self.sent_frames, *self.frame[1:])

    @property
    def counts(self) -> np.ndarray | None:
        """How many values each index has, for a space of indices."""
        if isinstance(self.space, spaces.Discrete):
            return np.array([self.space.n])
        return np.ravel(self.space.nvec) if isinstance(self.space, spaces.MultiDiscrete) else None

    def with_memory(self) -> Iterator[tuple[Stage, KeptFrames | None]]:
        """Each stage, with its memory if it has any."""
        stacks = 0
        for stage in self.stages:
            stacks += isinstance(stage, Stacked)
            if isinstance(stage, Stacked) and not (self.sent and stacks == 1):
                prefix = self.name + (f".{stacks}" if stacks > 1 else "")
                started = None if stage.start == "zeros" else f"{prefix}.started"
                yield stage, KeptFrames(f"{prefix}.older_frames", started)
            else:
                yield stage, None
