"""The way from what Unity gives to what the policy saw, for each key of the observation.

The files leave open how an image was laid out, and who stacks the frames. So each possible way is built, and the
agent's sensors choose among them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from ...errors import ModelError
from ...spec.model import Feed, Spec
from ...spec.shapes import Shape
from ...spec.steps import History, Simple
from ...spec.vecnormalize import VecNormalize
from ...text import listed, quoted
from ..source import Notes
from .belonging import is_stack_of
from .gym_wrappers import WrappedObservation
from .last_step import parts_of
from .observation_notes import report
from .sensors import frame_sizes, joined_sizes, offered_shapes
from .stages import Observation, Reshaped, Stacked, Stage, Standardized, Transposed
from .training import TrainingWrappers
from .zoo import warn_of_wrapper

# How Unity's [channels, height, width] is transposed. The last is VecTransposeImage's work on a deep, narrow grid.
_AS_IT_IS, _CHANNELS_LAST, _WIDTH_FIRST = (0, 1, 2), (1, 2, 0), (2, 0, 1)


def describe(space: Any, training: TrainingWrappers, spec: Spec, notes: Notes) -> list[Observation]:
    parts, statistics = parts_of(space), training.statistics
    if statistics and set(statistics.statistics) != set(parts):
        raise _foreign(
            statistics, f"its observation has {_keys(statistics.statistics)}, and the policy's has {_keys(parts)}"
        )
    ways = [_Ways.of(key, part, training, spec, notes) for key, part in parts.items()]
    usual = [next(each.by_single_frames()) for each in ways]
    sizes = {x.name: math.prod(x.frame) * (x.stacks[0].frames if x.stacks else 1) for x in usual}
    sensors = [math.prod(shape) for shape in spec.agent.sensors or ()]
    is_stacked_by_unity = sum(sensors) == sum(sizes.values()) or set(sizes.values()) <= set(sensors)
    joined = joined_sizes(spec, {x.name: sizes[x.name] for x in usual if len(x.frame) == 1})
    found = [each.choose(is_stacked_by_unity, joined.get(x.name, ())) for each, x in zip(ways, usual, strict=True)]
    for seen, each in zip(found, ways, strict=True):
        report(seen, each.wrapped, training, spec, notes)
    return found


def takes_history(seen: Observation, spec: Spec) -> bool:
    """Whether the graph carries out the `history` step at the end of this input's feed."""
    feed = spec.inputs.get(seen.name)
    if not feed or not seen.stacks or seen.sent or (seen.pixels and _turns(feed)):
        return False
    return feed.then[-1:] == (History(seen.stacks[0].frames, seen.stacks[0].start),)


@dataclass(frozen=True)
class _Ways:
    """The ways to one entry of the observation. `frames` were stacked outside `wrapped`, on one of `axes`."""

    key: Any
    space: Any
    pixels: bool
    frames: int
    axes: tuple[int, ...]
    wrapped: WrappedObservation | None
    training: TrainingWrappers
    spec: Spec

    @staticmethod
    def of(key: Any, space: Any, training: TrainingWrappers, spec: Spec, notes: Notes) -> _Ways:
        shape, frames = space.shape or (1,), _frames(key, space, training, spec)
        is_image = is_image_space(space)
        pixels, last = is_image or _was_image(key, space, training.statistics), len(shape) - 1
        axes: tuple[int, ...] = ((last, 0, 1) if _may_be_last(shape, spec) else (0, last, 1)) if is_image else (last,)
        axes = (training.axes[key] % len(shape),) if key in training.axes else axes
        axes = tuple(axis for axis in axes if shape[axis] % frames == 0)
        if not axes or not _has_bounds_of_a_stack(space, frames):
            problem = f"{frames} stacked frames do not fit the policy's observation space, of shape {list(shape)}."
            raise ModelError(problem, fix="Check that frame_stack in the training settings belongs to this model.")
        wrapped = training.gym.observations.get(key)
        if wrapped and _size_after(wrapped) * frames != math.prod(shape):  # an unknown VecEnvWrapper lies between
            for name in wrapped.names:
                warn_of_wrapper(name, notes)
            wrapped = None
        pixels = _has_pixels(wrapped.space) if wrapped else pixels
        return _Ways(key, space, pixels, frames, axes, wrapped, training, spec)

    def choose(self, is_stacked_by_unity: bool, joined: tuple[int, ...]) -> Observation:
        """`joined` has the sizes of the sensors, if several are joined to feed this input."""
        shifted = self.training.shifted
        if joined and self.frames == 1 < shifted and not any(size % shifted for size in joined):
            return replace(self, frames=shifted).choose(True, joined)
        ways = list(self.by_single_frames())
        feed, stacks = self.spec.inputs.get(ways[0].name), ways[0].stacks
        is_taken_over = takes_history(ways[0], self.spec)
        has_history = feed is not None and any(isinstance(step, History) for step in feed.steps())
        if stacks and not is_taken_over and (has_history or is_stacked_by_unity):
            sent = frame_sizes(joined, stacks[0].frames, ways[0].name, self.spec)
            whole = [] if self.wrapped else list(replace(self, frames=1, axes=self.axes[:1]).by_single_frames())
            ways = [replace(way, sent=sent or (math.prod(way.frame),)) for way in ways]
            is_by_hand = len(ways[0].frame) == 2 or (feed is not None and _turns(feed))
            ways = whole if whole and is_by_hand else [*ways, *whole]
        if feed is not None and _turns(feed):
            return ways[0]
        offered = offered_shapes(replace(feed, then=feed.then[:-1]) if feed and is_taken_over else feed, self.spec)
        return next((way for way in ways if len(way.frame) == 1 or way.input_shape in offered), ways[0])

    def by_single_frames(self) -> Iterator[Observation]:
        """The likeliest way comes first."""
        for axis in self.axes:
            frame = tuple(size // self.frames if i == axis else size for i, size in enumerate(self.space.shape or (1,)))
            outer = self._outer_stages(frame, axis)
            start = (self.wrapped.space.shape or (1,)) if self.wrapped else frame
            inner = [*self.wrapped.stages, Reshaped(frame)] if self.wrapped else []
            for shape, first in self._layouts(start, axis == 1 and not self.wrapped):
                yield Observation(self.key, self.space, shape, (*first, *inner, *outer), self.pixels)

    def _layouts(self, shape: Shape, was_transposed: bool) -> Iterator[tuple[Shape, tuple[Stage, ...]]]:
        """Each shape that Unity may give, with the stages that make `shape` of it."""
        if not self.pixels or len(shape) == 2:
            yield ((1, *shape), (Reshaped(shape),)) if self.pixels else (shape, ())
            return
        likeliest = _CHANNELS_LAST if _may_be_last(shape, self.spec) else _AS_IT_IS
        if was_transposed:  # VecTransposeImage turns an environment's [height, width, channels] into Unity's order
            wrapper = self.spec.gym_wrapper
            likeliest = _AS_IT_IS if wrapper and wrapper.channels_last else _WIDTH_FIRST
        for axes in dict.fromkeys((likeliest, _AS_IT_IS, _CHANNELS_LAST, _WIDTH_FIRST)):
            yield tuple(shape[axes.index(i)] for i in range(3)), () if axes == _AS_IT_IS else (Transposed(axes),)

    def _outer_stages(self, frame: Shape, axis: int) -> list[Stage]:
        """VecFrameStack and VecNormalize. The size of the statistics shows which of them came first."""
        stack: list[Stage] = [Stacked(self.frames, frame, axis)] if self.frames > 1 else []
        statistics, shape = self.training.statistics, self.space.shape
        if not statistics or not (moments := statistics.statistics[self.key]):
            return stack
        statistics.step(self.key, "")  # refuses statistics that diverged

        def normalized(mean: np.ndarray, var: np.ndarray) -> Standardized:
            return Standardized(mean, var, statistics.epsilon, statistics.clip)

        frames = _frames(self.key, self.space, self.training, self.spec)
        if moments[0].size == math.prod(shape):
            return [*stack, normalized(*(x.reshape(shape or (1,)) for x in moments))]
        if moments[0].size * frames != math.prod(shape):
            name = quoted("obs" if self.key is None else self.key)
            problem = f"it has {moments[0].size} values for {name}, and the policy has {math.prod(shape)}"
            raise _foreign(statistics, problem, " If frames were stacked after normalising, add a `history` step.")
        one = tuple(size // frames if i == axis else size for i, size in enumerate(shape))
        copies = frames // self.frames  # several if the input is a whole stack
        return [normalized(*(np.concatenate([x.reshape(one)] * copies, axis) for x in moments)), *stack]


def _frames(key: Any, space: Any, training: TrainingWrappers, spec: Spec) -> int:
    """VecFrameStack's count. A `history` step shows it too, if the statistics are those of one frame."""
    feed = spec.inputs.get("obs" if key is None else key)
    moments = training.statistics.statistics[key] if training.statistics else None
    if training.frames == 1 and feed and moments:
        counts = [step.frames for step in feed.steps() if isinstance(step, History)]
        return counts[0] if counts and counts[0] * moments[0].size == math.prod(space.shape) else 1
    return training.frames


def _has_bounds_of_a_stack(space: Any, frames: int) -> bool:
    ends = (space.low, space.high) if isinstance(space, spaces.Box) and frames > 1 else ()
    return all(is_stack_of(end, np.sort(end, axis=None)[::frames], frames) for end in ends)


def _was_image(key: Any, space: Any, statistics: VecNormalize | None) -> bool:
    """VecNormalize gives an image's space the bounds of its clip. Its last observation still has the old type."""
    if not statistics or not statistics.statistics[key] or len(space.shape) != 3:
        return False
    has_bounds = bool(np.all(space.high == np.float32(statistics.clip)) and np.all(space.low == -space.high))
    return has_bounds and (key not in statistics.run.last or statistics.run.last[key].dtype == np.uint8)


def _has_pixels(space: Any) -> bool:
    """A grey image may have no axis for its one channel."""
    is_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) in (2, 3)
    return is_bytes and bool(np.all(space.low == 0) and np.all(space.high == 255))


def _size_after(wrapped: WrappedObservation) -> int:
    frames = [stage.frames for stage in wrapped.stages if isinstance(stage, Stacked)]
    return math.prod([*wrapped.space.shape, *frames])


def _turns(feed: Feed) -> bool:
    return Simple("channels_last") in feed.steps()


def _may_be_last(shape: Shape, spec: Spec) -> bool:
    """Whether the channels seem to be last. Stable-Baselines3 takes the shortest axis for them. A cube has none."""
    if len(set(shape)) == 1:
        return spec.gym_wrapper is not None and spec.gym_wrapper.channels_last
    return int(np.argmin(shape)) != 0


def _keys(parts: dict[Any, Any]) -> str:
    return "no keys" if None in parts else f"the keys {listed(parts)}"


def _foreign(statistics: VecNormalize, problem: str, advice: str = "") -> ModelError:
    problem = f"{statistics.name} does not belong to this model: {problem}."
    fix = f"Set checkpoint.normalize to the right file, or to false.{advice}"
    return ModelError(problem, "mismatched-settings", place=statistics.name, fix=fix)
