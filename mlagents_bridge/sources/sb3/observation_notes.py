"""Say what the graph does to an observation, and warn where that may differ from training."""

from __future__ import annotations

import itertools
import math

import numpy as np
from gymnasium import spaces

from ...spec.model import Spec
from ...spec.steps import History, Scale, Simple
from ...text import quoted
from ..source import Notes
from .gym_wrappers import WrappedObservation
from .stages import Elementwise, Observation, Stacked, Stage, Standardized, Transposed
from .training import TrainingWrappers

_ZEROS_AFTER = "training normalised each frame, and then filled an episode's missing frames with zeros"


def report(
    seen: Observation, wrapped: WrappedObservation | None, training: TrainingWrappers, spec: Spec, notes: Notes
) -> None:
    name, space = quoted(seen.name), wrapped.space if wrapped else seen.space
    if seen.pixels:
        notes.pixels.add(seen.name)
        turned = ", and its axes are put in the policy's order" if any(map(_is_transposed, seen.stages)) else ""
        problem = f"{name} is an image: Unity's 0..1 is scaled to the 0..255 of training{turned}."
        notes.note("pixels", problem, place=name)
        _question_layout(seen, spec, notes)
    elif len(space.shape or ()) == 3 and isinstance(space, spaces.Box) and spec.gym_wrapper is None:
        _question_image(seen.name, space, spec, notes)
        _note_grid(seen, space, spec, notes)
    if seen.counts is not None:
        problem = f"{name} takes whole numbers below {seen.counts.tolist()}, not a one-hot vector."
        notes.note("index-observation", problem, place=name)
    if wrapped:
        notes.note("wrappers", f"{name} goes through {', then '.join(wrapped.names)}, as in training.", place=name)
    if any(isinstance(stage, Standardized) for stage in seen.stages):
        notes.normalized.add(seen.name)
    if (statistics := training.statistics) and statistics.statistics[seen.key]:
        limit, fix = f"{statistics.clip:g}", "To use other statistics or none, set checkpoint.normalize."
        problem = f"{name} is normalised with {statistics.name} and limited to -{limit}..{limit}."
        notes.note("normalized", problem, place=name, fix=fix)
    _report_frames(seen, training, spec, notes)


def _is_transposed(stage: Stage) -> bool:
    return isinstance(stage, Transposed)


def _report_frames(seen: Observation, training: TrainingWrappers, spec: Spec, notes: Notes) -> None:
    name = quoted(seen.name)
    for stage, kept in seen.with_memory():
        if kept and isinstance(stage, Stacked):
            problem = f"The model keeps the last {stage.frames} frames of {name} in its memory, as training did."
            fix = "If the sensor stacks frames itself, give its stacked size in `agent.sensors`."
            notes.note("frames", problem, place=name, fix=fix)
    if len(seen.sent) > 1:
        problem = f"Unity stacks each sensor on its own, so {name} is reordered frame by frame, as in training."
        notes.note("frames", problem, place=name)
    if why := _why_the_start_differs(seen, training, spec):
        notes.warn(
            "stacked-after-normalizing",
            f"{why}, but the frames arrive stacked and filled in another way. So the first "
            f"{(seen.sent_frames if seen.sent else max(training.frames, 2)) - 1} decisions of an episode will differ.",
            place=name,
            fix="For an exact model, give it single frames: set Stacked Vectors to 1, and use no `history` step.",
        )


def _why_the_start_differs(seen: Observation, training: TrainingWrappers, spec: Spec) -> str:
    """Unity fills the frames from before an episode's start with zeros. A `history` step says what it uses."""
    feed = spec.inputs.get(seen.name)
    starts = {step.start for step in feed.steps() if isinstance(step, History)} if feed else set()
    start = min(starts, default="zeros")
    if not seen.sent:
        moments = training.statistics and training.statistics.statistics[seen.key]
        return _ZEROS_AFTER if moments and not seen.stacks and moments[0].size < math.prod(seen.space.shape) else ""
    if (stack := seen.stacks[0]).start != start:
        filling = {"zeros": "zeros", "first": "copies of the first one", "padding": "a value of its own"}
        return f"training filled an episode's missing frames with {filling[stack.start]}"
    before = itertools.takewhile(lambda stage: stage is not stack, seen.stages)
    return _ZEROS_AFTER if start == "zeros" and any(map(_moves_zero, before)) else ""


def _moves_zero(stage: Stage) -> bool:
    if isinstance(stage, Elementwise):
        return bool(np.any(np.clip(stage.offset, stage.low, stage.high)))
    return isinstance(stage, Standardized) and bool(np.any(stage.mean))


def _question_layout(seen: Observation, spec: Spec, notes: Notes) -> None:
    """A small grid with many channels passes for other shapes, such as 5 x 5 x 8. A known sensor settles it."""
    is_cube = any(len(shape) == 3 and len(set(shape)) == 1 for shape in (seen.frame, seen.space.shape))
    if is_cube and spec.gym_wrapper is None and seen.name not in spec.inputs:
        problem = f"{quoted(seen.name)} has three axes of one size, so nothing shows which of them holds the channels."
        fix = "They are taken to be first. If the environment gave them last, give this input `then: [channels_last]`."
        notes.warn("maybe-image", problem, place=quoted(seen.name), fix=fix)
    side, middle, channels = sorted(seen.input_shape)
    is_grid = 4 < side == middle < channels and seen.input_shape[0] == side
    if is_grid and spec.agent.sensors is None and seen.name not in spec.inputs:
        notes.warn(
            "maybe-image",
            f"{quoted(seen.name)} is taken to have {side} channels, as in Stable-Baselines3.",
            place=quoted(seen.name),
            fix=f"If it is a grid of {side} x {side} with {channels} channels, add "
            f"`agent: {{sensors: [[{channels}, {side}, {side}]]}}` to the spec.",
        )


def _note_grid(seen: Observation, space: spaces.Box, spec: Spec, notes: Notes) -> None:
    """Floats whose bounds rule out pixels. If the channels are not first after all, Unity refuses the shape."""
    shape, sensors = seen.input_shape, spec.agent.sensors
    is_grid = len(shape) == 3 and space.shape[0] < min(space.shape[1:]) and np.all(space.high < 255)
    if is_grid and seen.name not in spec.inputs and (sensors is None or shape in sensors):
        notes.grids.add(seen.name)
        if sensors is None:
            problem = f"{quoted(seen.name)} is a grid of shape {list(shape)}, with its channels first."
            notes.note("assumed", problem, place=quoted(seen.name), fix="If not, give its sensor in `agent.sensors`.")


def _question_image(name: str, space: spaces.Box, spec: Spec, notes: Notes) -> None:
    """A float observation with three axes may have been a picture. Left unwired, its layout is inferred."""
    feed, shape = spec.inputs.get(name), space.shape
    steps = list(feed.steps()) if feed else []
    missing = []
    if np.all(space.high == 255) and not any(isinstance(step, Scale) for step in steps):
        missing.append("{scale: 255}")
    is_last = shape[2] < min(shape[:2]) and shape not in (spec.agent.sensors or ())
    if (feed or missing) and is_last and Simple("channels_last") not in steps:
        missing.append("channels_last")
    if missing:
        notes.warn(
            "maybe-image",
            f"{quoted(name)} has the shape {list(shape)} and may be an image, but only a uint8 image is recorded "
            "as one. Unity's cameras give the channels first, with pixels in 0..1.",
            place=quoted(name),
            fix=f"If a camera feeds this input, give it `then: [{', '.join(missing)}]`.",
        )
