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
from ...text import listed, quoted
from ..source import Notes
from .training import TrainingWrappers


@dataclass(frozen=True)
class Observation:
    """One entry of the policy's observation, and how the graph makes it from what Unity gives.

    Pixels are scaled and turned first, then frames are stacked, and indices are rounded last. Normalising comes before
    the stacking if `moments` have the shape of one frame, and after it otherwise.
    """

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


def describe(space: Any, training: TrainingWrappers, spec: Spec, notes: Notes) -> list[Observation]:
    parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {None: space}
    statistics = training.statistics
    if statistics and set(statistics.statistics) != set(parts):
        raise _foreign(
            statistics, f"its observation has {_keys(statistics.statistics)}, and the policy's has {_keys(parts)}"
        )
    stacked_by_unity = _sensors_fill(spec, [math.prod(part.shape or ()) for part in parts.values()])
    found = [_describe(key, part, training, spec, stacked_by_unity, notes) for key, part in parts.items()]
    for observation in found:
        _report(observation, statistics, spec, notes)
    return found


def _describe(
    key: Any, space: Any, training: TrainingWrappers, spec: Spec, by_unity: bool, notes: Notes
) -> Observation:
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
        problem = f"{frames} stacked frames do not fit the policy's observation of shape {list(space.shape or ())}."
        raise ModelError(problem, fix="Check that frame_stack in the training settings belongs to this model.")
    own = replace(seen, frames=training.frames if not history and not by_unity else 1)
    if not statistics or not moments:
        return own
    statistics.step(key, "")  # refuses statistics that diverged
    if moments[0].size == math.prod(space.shape):
        return replace(own, moments=(moments[0].reshape(space.shape), moments[1].reshape(space.shape)))
    if not divisible or moments[0].size != math.prod(frame := seen.frame_shape(frames)):
        problem = (
            f"it has {moments[0].size} values for {quoted(seen.name)}, and the policy has {math.prod(space.shape)}"
        )
        raise _foreign(statistics, problem, " If frames were stacked after normalising, add a `history` step.")
    mean, var = (values.reshape(frame) for values in moments)
    if own.frames > 1 or (feed and feed.then[-1:] == (History(frames),)):
        return replace(seen, frames=frames, moments=(mean, var))
    notes.warn(
        "stacked-after-normalizing",
        f"training normalised each frame before stacking, and filled the missing frames with zeros. The model cannot "
        f"do that to frames that Unity has stacked, so the first {frames - 1} decisions of an episode will differ.",
        place=quoted(seen.name),
        fix="For an exact model, give it single frames: set Stacked Vectors to 1.",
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
        notes.note(
            "pixels", f"{name} is an image: Unity's 0..1 is scaled to the 0..255 of training{turned}.", place=name
        )
        _question_layout(seen, spec, notes)
    elif len(seen.space.shape or ()) == 3 and isinstance(seen.space, spaces.Box) and spec.gym_wrapper is None:
        _question_image(seen, spec, notes)
    if seen.counts is not None:
        problem = f"{name} takes whole numbers below {seen.counts.tolist()}, not a one-hot vector."
        notes.note("index-observation", problem, place=name)
    if seen.moments is not None and statistics:
        notes.normalized.add(seen.name)
        limit, fix = f"{statistics.clip:g}", "To use other statistics or none, set checkpoint.normalize."
        problem = f"{name} is normalised with {statistics.name} and limited to -{limit}..{limit}."
        notes.note("normalized", problem, place=name, fix=fix)
    if seen.frames > 1:
        problem = f"the model keeps the last {seen.frames} frames in its memory, as VecFrameStack did."
        fix = "If the sensor stacks frames itself, give its stacked size in `agent.sensors`."
        notes.note("frames", problem, place=name, fix=fix)


def _question_layout(seen: Observation, spec: Spec, notes: Notes) -> None:
    """A small grid with many channels, such as 5 x 5 x 8, passes for channels first. A known sensor settles it."""
    first, second, last = seen.input_shape
    if 4 < first == second < last and spec.agent.sensors is None and seen.name not in spec.inputs:
        notes.warn(
            "maybe-image",
            f"{quoted(seen.name)} is taken to have {first} channels, as in Stable-Baselines3.",
            place=quoted(seen.name),
            fix=f"If it is a grid of {first} x {first} with {last} channels, add "
            f"`agent: {{sensors: [[{last}, {first}, {first}]]}}` to the spec.",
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
            f"{quoted(seen.name)} has the shape {list(shape)} and may be an image, but only a uint8 image is recorded "
            "as one. Unity's cameras give the channels first, with pixels in 0..1.",
            place=quoted(seen.name),
            fix=f"If a camera feeds this input, give it `then: [{', '.join(missing)}]`.",
        )


def _keys(parts: dict[Any, Any]) -> str:
    return "no keys" if None in parts else f"the keys {listed(parts)}"


def _foreign(statistics: VecNormalize, problem: str, advice: str = "") -> ModelError:
    problem = f"{statistics.name} does not belong to this model: {problem}."
    fix = f"Set checkpoint.normalize to the right file, or to false.{advice}"
    return ModelError(problem, "mismatched-settings", place=statistics.name, fix=fix)
