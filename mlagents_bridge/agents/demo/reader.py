"""Read a recording. It holds metadata, then the brain parameters from byte 33, then one message for each step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ... import limits
from ...errors import AgentError, LimitError
from ...files.reading import read_file
from ...report import Finding, note, warning
from ...text import plain, quoted
from ...unity.contract import sensor_name
from ..behavior import AGENT_FILE, ASK_THE_GAME, Behavior, Sensor, split_team
from ..image_order import Shape, channels_first, settle_image_order
from .messages import image_size, read_message, read_values

STEPS = 256  # kept from the start of a recording
VALUES = 2**23  # kept in all, so that there are fewer steps of large images
MESSAGE_BYTES = 32 * 1024**2  # read from the start of a recording

_BRAIN_START = 33
_RECORD_AGAIN = "Record the agent again with the Demonstration Recorder, and leave Play mode before you copy the file."


def read_demo(path: Path) -> Behavior:
    data, place = read_file(path, AGENT_FILE, start=MESSAGE_BYTES), plain(path)
    try:
        expected = read_message("DemonstrationMeta", data[:_BRAIN_START], 0)[0].number_steps
        brain, position = read_message("BrainParameters", data, _BRAIN_START)
        steps = _read_steps(data, position, min(expected, STEPS) if expected > 0 else STEPS)
        if not steps:
            raise ValueError("it holds no step with observations")
        behavior = _with_sensors(_read_actions(brain, steps[0], path), steps, place)
    except ValueError as error:
        problem = f"{place} is not a readable .demo recording, because {error}."
        raise AgentError(problem, "bad-demo", place=place, fix=_RECORD_AGAIN) from error
    if len(steps) < min(expected, STEPS) and len(data) < MESSAGE_BYTES:
        problem = f"{place} is damaged or cut short. Only {len(steps)} of its {expected} steps could be read."
        behavior = _noting(behavior, warning("short-demo", problem, place=place, fix=_RECORD_AGAIN))
    return behavior


def _read_steps(data: bytes, position: int, count: int) -> list[Any]:
    """The steps before the first damaged one. A recording that was never closed does not state its length."""
    steps: list[Any] = []
    while len(steps) < count:
        try:
            step, position = read_message("AgentInfoActionPair", data, position)
        except ValueError:
            break
        sensors = len(step.agent_info.observations)
        if not sensors or (steps and sensors != len(steps[0].agent_info.observations)):
            break
        steps.append(step)
    return steps


def _read_actions(brain: Any, step: Any, path: Path) -> Behavior:
    continuous, branches = brain.action_spec.num_continuous_actions, tuple(brain.action_spec.discrete_branch_sizes)
    if not continuous and not branches:
        sizes = tuple(brain.vector_action_size)
        continuous, branches = (sum(sizes[:1]), ()) if brain.vector_action_space_type else (0, sizes)
    if not all(0 <= size <= limits.TENSOR_ELEMENTS for size in (continuous, *branches)):
        raise ValueError("an action has an impossible size")
    # The header leaves out what actuator components add, but the recorded actions and masks include it.
    continuous = max(continuous, len(step.action_info.continuous_actions))
    chosen, mask = len(step.action_info.discrete_actions), step.agent_info.action_mask
    if chosen == 1 and mask and not branches:
        branches = (len(mask),)
    name, teams = split_team(brain.brain_name.decode(errors="replace"))
    behavior = Behavior(name or path.stem, (), continuous, branches, teams=teams, named=bool(name))
    if chosen <= len(branches) and (continuous or branches):
        return behavior
    problem = "An actuator component adds actions, and the recording does not hold their sizes."
    fix = f"{ASK_THE_GAME} You can also read the agent from a model that works on it."
    return _noting(replace(behavior, complete=False), warning("incomplete", problem, place=plain(path), fix=fix))


def _with_sensors(behavior: Behavior, steps: Sequence[Any], place: str) -> Behavior:
    recorded = [step.agent_info.observations for step in steps]
    first = recorded[0]
    shapes = [tuple(each.shape) for each in first]
    if any(not 1 <= len(shape) <= 3 or min(shape) < 0 for shape in shapes):
        raise ValueError("a sensor has an impossible shape")
    size = sum(math.prod(shape) for shape in shapes)
    if size > limits.TENSOR_ELEMENTS:
        problem = f"One step has {size:,} values, and the limit is {limits.TENSOR_ELEMENTS:,}."
        raise LimitError(problem, place=place, fix="Make the agent's sensors smaller, and record it again.")
    last, findings = _image_order(first, shapes)
    sensors = tuple(
        Sensor(each.name.decode(errors="replace") or sensor_name(index), channels_first(shape) if last else shape)
        for index, (each, shape) in enumerate(zip(first, shapes, strict=True))
    )
    behavior = _noting(replace(behavior, sensors=sensors), *findings)
    if not any(each.name for each in first):
        problem = f"{place} has no sensor names, so it was recorded before ML-Agents 2.0."
        fix = "If the agent has changed since then, record it again."
        behavior = _noting(behavior, note("old-demo", problem, place=place, fix=fix))
    if not last and any(len(each.shape) == 3 and each.shape[0] > 1 and not each.compressed_data for each in first):
        problem = (
            "Releases of ML-Agents differ in how they lay out the pixels of an uncompressed image. The recorded values "
            "were read in the layout that gives the smoother picture. This does not affect the shapes."
        )
        behavior = _noting(behavior, note("pixel-layout", problem, place=place))
    return _with_observations(behavior, recorded[: VALUES // max(size, 1)], last, place)


def _image_order(first: Sequence[Any], shapes: Sequence[Shape]) -> tuple[bool, tuple[Finding, ...]]:
    """A PNG's own size is the best evidence. Next come the dimension properties, and last a guess."""
    for each, shape in zip(first, shapes, strict=True):
        size = image_size(each)
        if len(shape) == 3 and (size == shape[:2]) != (size == shape[1:]):
            return size == shape[:2], ()
    properties = [tuple(each.dimension_properties) for each in first]
    last, guessed = settle_image_order(shapes, properties, likely_last=not any(properties))
    if last and not any(properties):  # every package that puts channels first writes the properties
        return last, tuple(replace(finding, level="note") for finding in guessed)
    return last, guessed


def _with_observations(behavior: Behavior, recorded: Sequence[Sequence[Any]], last: bool, place: str) -> Behavior:
    arrays = []
    for index, sensor in enumerate(behavior.sensors):
        try:
            if not recorded:
                raise ValueError("one step is too large")
            arrays.append(read_values([step[index] for step in recorded], sensor.shape, last))
        except ValueError as error:
            problem = f"Only the shapes are used, not the recorded values. In sensor {quoted(sensor.name)}, {error}."
            return _noting(behavior, note("unusable-observations", problem, place=place))
    finite = np.all([np.isfinite(array).all(axis=tuple(range(1, array.ndim))) for array in arrays], axis=0)
    if not finite.all():
        problem = f"Steps that hold NaN or infinity are left out ({np.sum(~finite)} of {len(finite)})."
        fix = "Check the code that collects the agent's observations."
        behavior = _noting(behavior, warning("unusable-observations", problem, place=place, fix=fix))
    return replace(behavior, observations=tuple(array[finite] for array in arrays) if finite.any() else ())


def _noting(behavior: Behavior, *findings: Finding) -> Behavior:
    return replace(behavior, findings=(*behavior.findings, *findings))
