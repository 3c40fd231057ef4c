"""A recording as a Behavior. The file is metadata, then the brain parameters at byte 33, then a message per step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ... import limits
from ...errors import AgentError, LimitError
from ...files.reading import read_file
from ...report import Finding
from ...text import plain, quoted
from ...unity.contract import sensor_name
from ..behavior import AGENT_FILE, Behavior, Sensor, split_team
from ..image_order import Shape, channels_first, settle_image_order
from .observations import DIMENSION_PROPERTIES, IMAGES, NAME, SHAPE, read_values
from .png import image_size
from .wire import Message, read_delimited

STEPS = 256  # kept from the start of a recording
VALUES = 2**23  # kept in all, so that there are fewer steps of large images
MESSAGE_BYTES = 32 * 1024**2  # read from the start of a recording

_BRAIN_START = 33
_STEP_COUNT = 3  # in DemonstrationMetaProto
_OLD_SIZES, _OLD_TYPE, _BRAIN_NAME, _ACTION_SPEC = 3, 6, 7, 9  # in BrainParametersProto
_CONTINUOUS_COUNT, _BRANCH_SIZES = 1, 3  # in ActionSpecProto
_INFO, _ACTION = 1, 2  # in AgentInfoActionPairProto
_MASK, _OBSERVATIONS = 11, 13  # in AgentInfoProto
_CONTINUOUS, _DISCRETE = 6, 7  # in AgentActionProto


def read_demo(path: Path) -> Behavior:
    data = read_file(path, AGENT_FILE, start=MESSAGE_BYTES)
    try:
        expected = Message(read_delimited(data[:_BRAIN_START], 0)[0]).number(_STEP_COUNT)
        brain, position = read_delimited(data, _BRAIN_START)
        steps = _read_steps(data, position, min(expected, STEPS) if expected > 0 else STEPS)
        if not steps:
            raise ValueError("it holds no step with observations")
        behavior = _with_sensors(_read_actions(Message(brain), steps[0], path), steps, path)
    except ValueError as error:
        raise AgentError(
            f"{plain(path)} is not a readable .demo recording: {error}. Record it again with the Demonstration "
            "Recorder, and leave Play mode before copying it.",
            "bad-demo",
        ) from error
    if len(steps) < min(expected, STEPS) and len(data) < MESSAGE_BYTES:
        message = f"{plain(path.name)} is damaged or cut short: {len(steps)} of its {expected} steps could be read."
        behavior = _noting(behavior, Finding("warning", "short-demo", message))
    return behavior


def _read_steps(data: bytes, position: int, count: int) -> list[Message]:
    """Up to the first that is not whole. A recording that was never closed does not give its length."""
    steps: list[Message] = []
    sensors = None
    while len(steps) < count:
        try:
            chunk, position = read_delimited(data, position)
            step = Message(chunk)
            found = len(step.message(_INFO).messages(_OBSERVATIONS))
        except ValueError:
            break
        if not found or sensors not in (None, found):
            break
        sensors = found
        steps.append(step)
    return steps


def _read_actions(brain: Message, step: Message, path: Path) -> Behavior:
    spec, sizes = brain.message(_ACTION_SPEC), brain.numbers(_OLD_SIZES)
    continuous, branches = spec.number(_CONTINUOUS_COUNT), spec.numbers(_BRANCH_SIZES)
    if not continuous and not branches:
        continuous, branches = (sum(sizes[:1]), ()) if brain.number(_OLD_TYPE) else (0, sizes)
    if not all(0 <= size <= limits.TENSOR_ELEMENTS for size in (continuous, *branches)):
        raise ValueError("an action has an impossible size")
    # The header leaves out what actuator components add, but the recorded actions and masks include it.
    action, mask = step.message(_ACTION), step.message(_INFO).numbers(_MASK)
    continuous = max(continuous, len(action.data(_CONTINUOUS)) // 4)
    chosen = len(action.numbers(_DISCRETE))
    if chosen == 1 and mask and not branches:
        branches = (len(mask),)
    name, teams = split_team(brain.text(_BRAIN_NAME))
    behavior = Behavior(name or path.stem, (), continuous, branches, teams=teams, named=bool(name))
    if chosen <= len(branches) and (continuous or branches):
        return behavior
    message = (
        "An actuator component adds actions whose sizes the recording does not hold. These do know: the running game "
        "(mla-adapt agent --editor, or --build PATH), or a model that works on the agent."
    )
    return _noting(replace(behavior, complete=False), Finding("warning", "incomplete", message))


def _with_sensors(behavior: Behavior, steps: Sequence[Message], path: Path) -> Behavior:
    recorded = [step.message(_INFO).messages(_OBSERVATIONS) for step in steps]
    first = recorded[0]
    shapes = [each.numbers(SHAPE) for each in first]
    if any(not 1 <= len(shape) <= 3 or min(shape) < 0 for shape in shapes):
        raise ValueError("a sensor has an impossible shape")
    size = sum(math.prod(shape) for shape in shapes)
    if size > limits.TENSOR_ELEMENTS:
        raise LimitError(f"{plain(path)}: one step has {size:,} values; the limit is {limits.TENSOR_ELEMENTS:,}.")
    last, findings = _image_order(first, shapes)
    sensors = tuple(
        Sensor(each.text(NAME) or sensor_name(index), channels_first(shape) if last else shape)
        for index, (each, shape) in enumerate(zip(first, shapes, strict=True))
    )
    behavior = _noting(replace(behavior, sensors=sensors), *findings)
    if not any(each.text(NAME) for each in first):
        message = "The recording has no sensor names, so it predates ML-Agents 2.0. The agent may have changed since."
        behavior = _noting(behavior, Finding("note", "old-demo", message))
    if not last and any(len(s) == 3 and s[0] > 1 and not e.data(IMAGES) for e, s in zip(first, shapes, strict=True)):
        message = (
            "Releases of ML-Agents differ in how they lay out the pixels of an uncompressed image. The recorded values "
            "were read in the layout that gives the smoother picture. The shapes do not depend on this."
        )
        behavior = _noting(behavior, Finding("note", "pixel-layout", message))
    return _with_observations(behavior, recorded[: VALUES // max(size, 1)], last)


def _image_order(first: Sequence[Message], shapes: Sequence[Shape]) -> tuple[bool, tuple[Finding, ...]]:
    """A PNG's own size is the best evidence. Next come the dimension properties, and last a guess."""
    for each, shape in zip(first, shapes, strict=True):
        size = image_size(each.data(IMAGES))
        if len(shape) == 3 and (size == shape[:2]) != (size == shape[1:]):
            return size == shape[:2], ()
    properties = [each.numbers(DIMENSION_PROPERTIES) for each in first]
    last, guessed = settle_image_order(shapes, properties, likely_last=not any(properties))
    if last and not any(properties):  # every package that puts channels first writes the properties
        return last, tuple(replace(finding, level="note") for finding in guessed)
    return last, guessed


def _with_observations(behavior: Behavior, recorded: Sequence[Sequence[Message]], last: bool) -> Behavior:
    arrays = []
    for index, sensor in enumerate(behavior.sensors):
        try:
            if not recorded:
                raise ValueError("one step is too large")
            arrays.append(read_values([step[index] for step in recorded], sensor.shape, last))
        except ValueError as error:
            message = f"The recorded values are not used, only the shapes. In sensor {quoted(sensor.name)}, {error}."
            return _noting(behavior, Finding("warning", "unusable-observations", message))
    finite = np.all([np.isfinite(array).all(axis=tuple(range(1, array.ndim))) for array in arrays], axis=0)
    if not finite.all():
        message = f"{np.sum(~finite)} recorded steps hold NaN or infinity, and are left out. Check the agent's code."
        behavior = _noting(behavior, Finding("warning", "unusable-observations", message))
    return replace(behavior, observations=tuple(array[finite] for array in arrays) if finite.any() else ())


def _noting(behavior: Behavior, *findings: Finding) -> Behavior:
    return replace(behavior, findings=(*behavior.findings, *findings))
