"""A recording in the shapes of one model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...errors import RecordingError
from ...spec.model import EpisodeTime
from ...spec.plan import Plan
from ...unity.contract import ACTION_MASKS, sensor_index, sensor_name
from ..steps import is_first
from .reading import CONTINUOUS, DISCRETE, FIRST, Recording

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Episodes:
    """Every array starts with the axes [steps, agents]. `actions` has the continuous ones, and then each branch's."""

    sensors: Sequence[np.ndarray]
    masks: np.ndarray
    first: np.ndarray
    actions: np.ndarray

    def part(self, steps: slice, agents: slice = slice(None)) -> Episodes:
        sensors = [sensor[steps, agents] for sensor in self.sensors]
        return Episodes(sensors, self.masks[steps, agents], self.first[steps, agents], self.actions[steps, agents])

    @property
    def ages(self) -> np.ndarray:
        """How many decisions of the same episode came before each one."""
        steps = np.arange(len(self.first))[:, None]
        return steps - np.maximum.accumulate(steps * self.first)


def as_episodes(recording: Recording, plan: Plan) -> Episodes:
    """Raises RecordingError if the recording's shapes are not those of the plan's agent."""
    sensors, axes = _sensors(recording, plan)
    _check_kinds(recording, {CONTINUOUS: plan.continuous, DISCRETE: len(plan.branches)})
    steps_and_agents = (*axes, 1)[:2]

    def read(key: str, width: int, default: float) -> np.ndarray:
        array = recording.arrays.get(key)
        if array is None or not width:
            return np.full((*steps_and_agents, width), default)
        if array.shape != (*axes, width) and (width > 1 or array.shape != axes):
            raise _wrong_shape(recording.name, key, array.shape, axes, width)
        return array.reshape(*steps_and_agents, width)

    first = read(FIRST, 1, 0)[..., 0] != 0
    first[0] = True
    sensors = [np.asarray(x, np.float32).reshape(*steps_and_agents, *x.shape[len(axes) :]) for x in sensors]
    if plan.episode_start and (flag := _flag(plan)):
        if [sensor.shape[2:] for sensor in sensors] != list(plan.sensors):
            sensors = _with_flag(sensors, first, plan, *flag)
        first |= is_first(plan.episode_start, sensors[flag[0]].reshape(*steps_and_agents, -1)[..., flag[1]])
    if plan.choices != plan.branches and recording.arrays[DISCRETE].size == first.size:  # the policy's one choice
        choices = np.concatenate(np.unravel_index(_joint(recording, read(DISCRETE, 1, 0), plan), plan.branches), -1)
    else:
        choices = read(DISCRETE, len(plan.branches), 0)
    actions = np.concatenate([read(CONTINUOUS, plan.continuous, 0), choices], -1).astype(float)
    return Episodes(sensors, read(ACTION_MASKS, sum(plan.branches), 1).astype(np.float32), first, actions)


def continuous_width(recording: Recording, plan: Plan) -> int:
    """How many continuous actions each recorded decision has. That may be another number than the plan's."""
    axes, actions = _sensors(recording, plan)[1], recording.arrays.get(CONTINUOUS, np.zeros(0))
    return actions.shape[-1] if plan.continuous and actions.size and actions.shape[:-1] == axes else plan.continuous


def _joint(recording: Recording, choices: np.ndarray, plan: Plan) -> np.ndarray:
    if choices.min() < 0 or choices.max() >= plan.choices[0]:
        problem = f"{DISCRETE} runs from {choices.min():g} to {choices.max():g}, not from 0 to {plan.choices[0] - 1}."
        raise RecordingError(problem, place=recording.name, fix="Check that the recording is of this policy.")
    return choices.astype(int)


def _sensors(recording: Recording, plan: Plan) -> tuple[list[np.ndarray], Shape]:
    """The sensors' arrays, and the axes before their own: (steps, agents), or (steps,) in a file of one agent."""
    arrays = recording.sensors
    for shapes in (list(plan.sensors), _without_flag(plan)):
        for axes in (arrays[0].shape[:2], arrays[0].shape[:1]):
            if [array.shape for array in arrays] == [(*axes, *shape) for shape in shapes]:
                return arrays, axes
    found = ", ".join(f"{sensor_name(i)} {list(array.shape)}" for i, array in enumerate(arrays))
    needed = ", ".join(f"{sensor_name(i)} {_written(shape)}" for i, shape in enumerate(plan.sensors))
    problem = f"the observations have the wrong shapes. The recording has {found}, and the model takes {needed}."
    raise RecordingError(problem, place=recording.name, fix=_way_to_fit(arrays, plan))


def _written(shape: Shape) -> str:
    return f"[steps, agents, {', '.join(map(str, shape))}]"


def _way_to_fit(arrays: list[np.ndarray], plan: Plan) -> str:
    if len({len(array) for array in arrays}) > 1:
        return "Save every sensor at every step."
    shapes = [list(shape) for shape in _without_flag(plan)]
    recorded = f"if you used mlagents_bridge.record, pass it sensors={shapes}."
    for array, shape in zip(arrays, plan.sensors, strict=False):
        own = array.shape[-len(shape) :]
        if len(shape) == 3 and own != shape and own == (*shape[1:], shape[0]):
            return f"Unity gives an image as [channels, height, width], in 0..1. Save it so, or {recorded}"
        if own[1:] == shape[1:] and 0 < own[0] < shape[0] and shape[0] % own[0] == 0:
            return (
                f"If training stacked {shape[0] // own[0]} frames and Unity does not, give the size of one frame under "
                f"agent.sensors in the spec, and add the step {{history: {shape[0] // own[0]}}} to the input. "
                f"If Unity stacks them, save them stacked, or {recorded}"
            )
    return f"Check that the recording is of this policy. Save each sensor as Unity gives it, or {recorded}"


def _flag(plan: Plan) -> tuple[int, int] | None:
    """The sensor and the column of the spec's episode_start."""
    if not plan.episode_start:
        return None
    sensor = sensor_index(plan.episode_start.name) or 0
    return sensor, range(math.prod(plan.sensors[sensor]))[plan.episode_start.start : plan.episode_start.stop][0]


def _without_flag(plan: Plan) -> list[Shape]:
    """The flag is usually added for Unity alone, so the training environment lacks it."""
    shapes, flag = list(plan.sensors), _flag(plan)
    if flag and len(shapes[flag[0]]) == 1 and not isinstance(plan.episode_start, EpisodeTime):
        shapes[flag[0]] = (shapes[flag[0]][0] - 1,)
    return [shape for shape in shapes if shape != (0,)]


def _with_flag(sensors: list[np.ndarray], first: np.ndarray, plan: Plan, sensor: int, column: int) -> list[np.ndarray]:
    if plan.sensors[sensor] == (1,):
        return [*sensors[:sensor], first[..., None].astype(np.float32), *sensors[sensor:]]
    return [np.insert(x, column, first, -1) if i == sensor else x for i, x in enumerate(sensors)]


def _check_kinds(recording: Recording, widths: dict[str, int]) -> None:
    recorded = [key for key in widths if key in recording.arrays and recording.arrays[key].size]
    if recorded != (played := [key for key, width in widths.items() if width]):
        problem = (
            f"the recording has {' and '.join(recorded) or 'no'} actions, but the model's are {' and '.join(played)}."
        )
        fix = (
            "Check that the recording is of this policy, and that `actions` in the spec names the right outputs. "
            "A Recorder takes floats as continuous actions, and integers as discrete ones."
        )
        raise RecordingError(problem, place=recording.name, fix=fix)


def _wrong_shape(name: str, key: str, shape: Shape, axes: Shape, width: int) -> RecordingError:
    needed = list(axes if key == FIRST else (*axes, width))
    problem = f"{key} has the wrong shape: it is {list(shape)}, and must be {needed}."
    if shape[: len(axes)] != axes or key == FIRST:
        fix = "Save one entry for each observation. Leave out a last observation that no action followed."
    elif key == CONTINUOUS:
        fix = "Save the continuous actions of each decision as one flat row."
    else:
        each = "one index for each branch" if key == DISCRETE else "one entry for each action of each branch"
        fix = f"Save {each}. If the model's branches are not the agent's, give them as agent.branches in the spec."
    return RecordingError(problem, place=name, fix=fix)
