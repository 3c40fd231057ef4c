"""The way from what Unity gives to what the policy saw, for each key of the observation."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from ...errors import ModelError
from ...spec.model import Spec
from ...spec.steps import History, Scale, Simple
from ...spec.vecnormalize import VecNormalize
from ...text import quoted
from ..policy import Notes
from .training import Training


@dataclass(frozen=True)
class Observation:
    """In order: pixels are scaled and turned, frames are stacked, and indices are rounded. Normalising comes before
    the stacking if `moments` have the shape of one frame, and after it otherwise."""

    key: str | None
    space: Any
    pixels: bool = False
    frames: int = 1  # that the graph stacks
    axis: int = -1  # that frames are stacked on
    moments: tuple[np.ndarray, np.ndarray] | None = None  # mean and variance

    @property
    def name(self) -> str:
        return "obs" if self.key is None else str(self.key)

    @property
    def memory(self) -> str:
        return f"{self.name}.older_frames"

    @property
    def turned(self) -> bool:
        """Whether the policy wants the channels last."""
        return self.pixels and not _channels_first(self.frame_shape())

    @property
    def counts(self) -> np.ndarray | None:
        """How many values each index has, for a space of indices."""
        if isinstance(self.space, spaces.Discrete):
            return np.array([self.space.n])
        return np.ravel(self.space.nvec) if isinstance(self.space, spaces.MultiDiscrete) else None

    def frame_shape(self, frames: int | None = None) -> tuple[int, ...]:
        shape = list(self.space.shape or (1,))
        shape[self.axis] //= frames or self.frames
        return tuple(int(size) for size in shape)

    def older_shape(self) -> tuple[int, ...]:
        """Of the frames that are kept for the next decision."""
        shape = list(self.frame_shape())
        shape[self.axis] *= self.frames - 1
        return tuple(shape)

    @property
    def input_shape(self) -> tuple[int, ...]:
        shape = self.frame_shape()
        return (shape[2], *shape[:2]) if self.turned else shape

    @property
    def normalized_first(self) -> bool:
        return self.moments is not None and self.moments[0].shape == self.frame_shape()


def _channels_first(shape: tuple[int, ...]) -> bool:
    """As Stable-Baselines3 judges an image."""
    return int(np.argmin(shape)) == 0


def describe(space: Any, training: Training, spec: Spec, notes: Notes) -> list[Observation]:
    parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {None: space}
    statistics = training.statistics
    if statistics and set(statistics.statistics) != set(parts):
        raise _foreign(statistics, f"its observation has {_keys(statistics.statistics)}, the policy's {_keys(parts)}")
    stacked_by_unity = _sensors_fill(spec, [math.prod(part.shape or ()) for part in parts.values()])
    found = [_describe(key, part, training, spec, stacked_by_unity, notes) for key, part in parts.items()]
    for observation in found:
        _report(observation, statistics, spec, notes)
    return found


def _describe(key: Any, space: Any, training: Training, spec: Spec, by_unity: bool, notes: Notes) -> Observation:
    statistics = training.statistics
    moments = statistics.statistics[key] if statistics else None
    pixels = is_image_space(space)
    axis = training.axes.get(key, 0 if pixels and _channels_first(space.shape) else -1)
    if statistics and moments and len(space.shape) == 3:  # VecNormalize gives an image's space these bounds
        pixels = pixels or bool(np.all(space.high == np.float32(statistics.clip)) and np.all(space.low == -space.high))
    seen = Observation(key, space, pixels, axis=axis)
    feed = spec.inputs.get(seen.name)
    history = next((step for step in feed.steps() if isinstance(step, History)), None) if feed else None
    frames = history.frames if history and training.frames == 1 else training.frames
    divisible = bool(space.shape) and space.shape[seen.axis] % frames == 0
    if training.frames > 1 and not divisible:
        raise ModelError(f"{frames} stacked frames do not fit the policy's observation {list(space.shape or ())}.")
    own = replace(seen, frames=training.frames if not history and not by_unity else 1)
    if not statistics or not moments:
        return own
    statistics.step(key, "")  # refuses statistics that diverged
    if moments[0].size == math.prod(space.shape):
        return replace(own, moments=(moments[0].reshape(space.shape), moments[1].reshape(space.shape)))
    if not divisible or moments[0].size != math.prod(frame := seen.frame_shape(frames)):
        raise _foreign(statistics, f"it has {moments[0].size} values for {quoted(seen.name)}, and the policy "
                       f"{math.prod(space.shape)}. If frames were stacked afterwards, add a history step")  # fmt: skip
    mean, var = (values.reshape(frame) for values in moments)
    if own.frames > 1 or (feed and feed.then[-1:] == (History(frames),)):
        return replace(seen, frames=frames, moments=(mean, var))
    notes.warn(
        "stacked-after-normalizing",
        f"Training filled the missing frames of {quoted(seen.name)} with zeros after normalising, which cannot be done "
        f"to frames that come stacked. The first {frames - 1} decisions of an episode will differ. For an exact model, "
        "give it single frames (Stacked Vectors = 1).",
    )
    return replace(
        seen, moments=(np.concatenate([mean] * frames, seen.axis), np.concatenate([var] * frames, seen.axis))
    )


def _sensors_fill(spec: Spec, sizes: list[int]) -> bool:
    """Whether the agent's sensors are as large as the stacked observation, and so do the stacking themselves."""
    sensors = [math.prod(shape) for shape in spec.agent.sensors or ()]
    return sum(sensors) == sum(sizes) or set(sizes) <= set(sensors)


def _report(seen: Observation, statistics: VecNormalize | None, spec: Spec, notes: Notes) -> None:
    name = quoted(seen.name)
    if seen.pixels:
        notes.pixels.add(seen.name)
        turned = ", and its channels are moved last" if seen.turned else ""
        notes.note("pixels", f"{name} is an image: Unity's 0..1 is scaled to the 0..255 of training{turned}.")
        _question_layout(seen, spec, notes)
    elif len(seen.space.shape or ()) == 3 and isinstance(seen.space, spaces.Box) and spec.gym_wrapper is None:
        _question_image(seen, spec, notes)
    if seen.counts is not None:
        notes.note("index-observation", f"{name} takes whole numbers below {seen.counts.tolist()}, not a one-hot.")
    if seen.moments is not None and statistics:
        notes.normalized.add(seen.name)
        message = (
            f"{name} is normalised with {statistics.name} and limited to -{statistics.clip:g}..{statistics.clip:g}."
        )
        notes.note("normalized", f"{message} checkpoint.normalize changes that.")
    if seen.frames > 1:
        message = f"The model keeps the last {seen.frames} frames of {name} in its memory, as VecFrameStack did."
        notes.note("frames", f"{message} If the sensor stacks them itself, say so in agent.sensors.")


def _question_layout(seen: Observation, spec: Spec, notes: Notes) -> None:
    """A small grid with many channels, such as 5 x 5 x 8, passes for channels first. A known sensor settles it."""
    first, second, last = seen.input_shape
    if 4 < first == second < last and spec.agent.sensors is None and seen.name not in spec.inputs:
        notes.warn(
            "maybe-image",
            f"{quoted(seen.name)} is taken to have {first} channels, as Stable-Baselines3 takes it. If it is a grid of "
            f"{first} x {first} with {last} channels, say so: agent: {{sensors: [[{last}, {first}, {first}]]}}.",
        )


def _question_image(seen: Observation, spec: Spec, notes: Notes) -> None:
    """A float observation with three axes may have been a picture. Left unwired, its layout is inferred."""
    feed, shape = spec.inputs.get(seen.name), seen.space.shape
    steps = list(feed.steps()) if feed else []
    missing = []
    if np.all(seen.space.high == 255) and not any(isinstance(step, Scale) for step in steps):
        missing.append("{scale: 255}")
    if (feed or missing) and shape[2] < min(shape[:2]) and Simple("channels_last") not in steps:
        missing.append("channels_last")
    if missing:
        notes.warn(
            "maybe-image",
            f"{quoted(seen.name)} {list(shape)} is not a uint8 image, so the model does not record it as one. Unity's "
            f"cameras give channels first in 0..1, so for one this input needs then: [{', '.join(missing)}].",
        )


def _keys(parts: dict[Any, Any]) -> str:
    return "no keys" if None in parts else "the keys " + ", ".join(quoted(key) for key in list(parts)[:10])


def _foreign(statistics: VecNormalize, problem: str) -> ModelError:
    return ModelError(
        f"{statistics.name} does not belong to this model: {problem}. Set checkpoint.normalize to the right file, "
        "or to false.",
        "mismatched-settings",
    )
