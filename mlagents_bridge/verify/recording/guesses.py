"""Common mistakes in the observations or in the recording. One is named only if the two match once it is undone."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from ...spec.model import Feed
from ...spec.steps import Clip, History, Normalize, Offset, Rescale, Scale, Step
from ...spec.writer import describe_step, flow
from ...text import quoted
from ...unity.contract import sensor_name
from .episodes import Episodes
from .trials import Trials

_REBUILDS = 8  # each compiles the policy again
_SWAPS = 10
_FRAMES = range(2, 11)
_KEEP_THE_SHAPE = (Normalize, Scale, Offset, Clip, Rescale)


class Cause(NamedTuple):
    found: str
    fix: str


_Change = Callable[[Episodes], Episodes]


def proven_cause(trials: Trials) -> Cause | None:
    if trials.episodes.first.size < (4 if trials.plan.continuous else 16):  # so few could match by chance
        return None
    for change, cause in (*_of_the_loop(trials), *_of_the_sensors(trials.episodes)):
        if trials.passes_on(change):
            return cause
    feeds = trials.plan.inputs
    others = ((name, *other) for name, feed in feeds.items() for other in _other_feeds(feed))
    for name, feed, old, new in islice(others, _REBUILDS):
        if trials.passes_with(replace(trials.plan, inputs={**feeds, name: feed})):
            return _step_cause(name, old, new)
    return before_own_steps(trials)


def before_own_steps(trials: Trials) -> Cause | None:
    head, count = trials.plan.continuous_head, trials.comparison.own_steps
    for done in range(count):
        if head and trials.passes_with(replace(trials.plan, continuous_head=replace(head, then=head.then[:done]))):
            steps = ", then ".join(map(describe_step, head.then[done:count]))
            found = f"The recorded actions lack the last steps of the training framework: {steps}."
            return Cause(found, "Record the actions that the environment receives.")
    return None


def _of_the_loop(trials: Trials) -> Iterator[tuple[_Change, Cause]]:
    if not trials.episodes.masks.all():
        found = "It repeats the recording if the action masks are ignored, so the recorded policy did not use them."
        fix = "Pass the masks to the policy while you record. If Unity will mask nothing, leave them out of the file."
        yield lambda old: replace(old, masks=np.ones_like(old.masks)), Cause(found, fix)
    if not trials.player.has_memory:
        return
    found = "It repeats the recording if its memory is cleared at every decision."
    fix = "While you record, pass the policy's state from each step to the next."
    yield lambda old: replace(old, first=np.ones_like(old.first)), Cause(found, fix)
    found = "It repeats the recording if its memory is kept from one episode to the next, but Unity clears it."
    fix = "While you record, clear the policy's state and its history when an episode starts."
    yield partial(_with_starts, lambda first: np.zeros_like(first)), Cause(found, fix)
    found = "It repeats the recording if each episode starts one step later, so `first` marks the last decisions."
    fix = "As `first`, save whether the step before ended an episode."
    yield partial(_with_starts, lambda first: first[:-1] * (np.arange(len(first) - 1) > 0)[:, None]), Cause(found, fix)


def _with_starts(change: Callable[[np.ndarray], np.ndarray], episodes: Episodes) -> Episodes:
    first = np.ones_like(episodes.first)
    first[1:] = change(episodes.first)[: len(first) - 1]
    return replace(episodes, first=first)


def _of_the_sensors(episodes: Episodes) -> Iterator[tuple[_Change, Cause]]:
    sensors = episodes.sensors
    for i, sensor in enumerate(sensors):
        for change, how, fix in (*_of_an_image(sensor), *_of_any_sensor(sensor)):
            yield partial(_with_sensor, i, change), Cause(f"It repeats the recording if {sensor_name(i)} {how}.", fix)
    alike = (pair for pair in combinations(range(len(sensors)), 2) if len({sensors[i].shape for i in pair}) == 1)
    for i, j in islice(alike, _SWAPS):
        found = f"It repeats the recording if {sensor_name(i)} and {sensor_name(j)} change places."
        fix = "Unity sorts its sensors by name. Record them in that order, and feed each input from the right one."
        yield partial(_swapped, i, j), Cause(found, fix)


def _with_sensor(index: int, change: Callable[[np.ndarray], np.ndarray], episodes: Episodes) -> Episodes:
    return replace(episodes, sensors=[change(x) if i == index else x for i, x in enumerate(episodes.sensors)])


def _swapped(i: int, j: int, episodes: Episodes) -> Episodes:
    sensors = list(episodes.sensors)
    sensors[i], sensors[j] = sensors[j], sensors[i]
    return replace(episodes, sensors=sensors)


_Guess = tuple[Callable[[np.ndarray], np.ndarray], str, str]


def _add(step: str) -> str:
    return f"In the spec, add the step {step} at the start of `then`, for the input that reads this sensor."


def _of_an_image(sensor: np.ndarray) -> Iterator[_Guess]:
    if sensor.ndim != 5:
        return
    if sensor.max() > 1:
        yield lambda x: x / 255, "is divided by 255", "Record the pixels as Unity gives them, in 0..1."
    else:
        yield lambda x: x * 255, "is multiplied by 255", _add("{scale: 255}")
    yield lambda x: x[..., ::-1, :], "is turned upside down", _add("flip_vertical")
    if sensor.shape[2] == 3:
        yield lambda x: x[:, :, ::-1], "has red and blue swapped", _add("{reorder: [2, 1, 0]}")


def _of_any_sensor(sensor: np.ndarray) -> Iterator[_Guess]:
    for bound in (1, 5, 10, 100):  # the trainers' defaults
        if sensor.ndim < 5 and np.abs(sensor).max() > bound:
            clip = partial(np.clip, a_min=-bound, a_max=bound)
            yield clip, f"is clipped to -{bound}..{bound}", _add(f"{{clip: [-{bound}, {bound}]}}")
    size = sensor.shape[2]
    for frames in (count for count in _FRAMES if size % count == 0):
        order = np.arange(size).reshape(frames, -1)[::-1].ravel()
        how = f"is taken as {frames} stacked frames, and their order is reversed"
        yield partial(np.take, indices=order, axis=2), how, _add(f"{{reorder: {flow(order)}}}")


def _other_feeds(feed: Feed) -> Iterator[tuple[Feed, Step, Step | None]]:
    """The feed with one step changed or left out, that step, and what took its place."""
    for i, step in enumerate(feed.then):
        new = replace(step, start="first" if step.start == "zeros" else "zeros") if isinstance(step, History) else None
        if new or isinstance(step, _KEEP_THE_SHAPE):
            yield replace(feed, then=(*feed.then[:i], *filter(None, [new]), *feed.then[i + 1 :])), step, new
    for i, part in enumerate(feed.parts):
        for other, old, changed in _other_feeds(part) if isinstance(part, Feed) else ():
            yield replace(feed, parts=(*feed.parts[:i], other, *feed.parts[i + 1 :])), old, changed


def _step_cause(name: str, old: Step, new: Step | None) -> Cause:
    step = f'the step "{describe_step(old)}" of the input {quoted(name)}'
    if new:
        return Cause(f"It repeats the recording if {step} starts otherwise.", f"Write that step as {flow(new)}.")
    done = "were normalised already" if isinstance(old, Normalize) else "had been through that step already"
    fix = f"If the recorded observations {done}, record them as Unity gives them. Otherwise, remove the step."
    return Cause(f"It repeats the recording without {step}.", fix)
