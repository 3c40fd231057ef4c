"""The script for a model that is not a robot's. It needs nothing but ML-Agents."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

from ..unity.description import CONTINUOUS, DISCRETE, Slot
from ..unity.timing import TOLERANCE, timing_for
from .csharp_text import VariableNames, comment, literal
from .needs import Needs, slot_label
from .sensor_setup import SensorSetup, plan_sensors
from .templates import fill

_MOST_LINES = 64  # for one slot of actions; a larger one becomes an array
# A variable with one of these names would hide something that the user's code in the same method may need.
_IN_USE = ("actions", "transform", "gameObject", "name", "tag", "enabled")


def plain_script(needs: Needs, name: str) -> str:
    behavior, description, signal = needs.behavior, needs.description, needs.signal
    sensors = plan_sensors(behavior.shapes, description.sensor_names)
    ranks = {len(sensor.shape) for sensor in sensors}
    values = {
        "name": name,
        "baked_in": _baked_in(description.baked_in),
        "flag": signal and not signal.is_time,
        "time": signal and signal.is_time,
        "leaks": needs.has_memory and not signal,
        "fills": 1 in ranks,
        "several": 1 in ranks and len(sensors) > 1,
        "buffers": 2 in ranks,
        "cameras": 3 in ranks,
        "observations": [line for i, sensor in enumerate(sensors) for line in _observations(sensor, i, needs)],
        "actions": list(_actions(needs)),
        "masks": list(_masks(needs)),
        "sensors": [_expected(sensor) for sensor in sensors],
        "components": [line for i, sensor in enumerate(sensors) for line in _component(sensor, f"sensor{i}")],
        "space_size": 0 if sensors[0].name else sensors[0].shape[0],
        "continuous": behavior.continuous,
        "branches": ", ".join(map(str, behavior.branches)),
    }
    return fill("agent.cs.in", values | _rate(description.rate))


def _baked_in(sentences: Sequence[str]) -> list[str]:
    lines = [line for x in sentences for line in textwrap.wrap(x, 110, initial_indent="- ", subsequent_indent="  ")]
    return [*map(comment, ["", "This is baked into the model, so do not do it again here:", *lines])] if lines else []


def _rate(rate: float | None) -> dict[str, object]:
    if rate is None:
        return {"rate": "", "no_rate": True}
    timing = timing_for(rate)
    fix = f"Set Fixed Timestep to {timing.timestep:.6g} under Project Settings > Time, "
    fix += f"and Decision Period to {timing.period} in the Decision Requester."
    values = {"period": timing.period, "rate_fix": literal(fix), "tolerance": TOLERANCE}
    return {"rate": f"{rate:.7g}", "no_rate": False, **values}


def _observations(sensor: SensorSetup, index: int, needs: Needs) -> Iterator[str]:
    if sensor.name:
        yield ""
    if len(sensor.shape) == 3:
        yield comment(f"{sensor.name} needs no code here. {_image_source(sensor)}")
    elif len(sensor.shape) == 2:
        rows, size = sensor.shape
        yield comment(f"Replace UnfilledRows with a List<float[]> that has up to {rows} rows, each of size {size}.")
        yield f"ObserveRows({literal(sensor.name)}, {size}, UnfilledRows);"
    else:
        variable = f"sensor{index}" if sensor.name else "sensor"
        if sensor.name:
            yield f"var {variable} = FindVector({literal(sensor.name)});"
        for slot in (slot for slot in needs.description.slots if slot.tensor == sensor.tensor):
            if slot == needs.description.episode_start and not needs.signal:
                yield comment("The next value is the episode_start of your spec: a flag, or the episode's time.")
            yield f"Observe({variable}, {literal(slot_label(slot))}, {slot.size}, {_value(slot, needs)}"


def _value(slot: Slot, needs: Needs) -> str:
    if needs.signal is None or (slot.tensor, slot.start) != (needs.signal.slot.tensor, needs.signal.slot.start):
        return "Unfilled);"
    if needs.signal.is_time:
        return "(StepCount - m_FirstStep.Value) * Time.fixedDeltaTime); // At 0, the model clears its memory."
    return "m_EpisodeStart); // When this is true, the model clears its memory."


def _image_source(sensor: SensorSetup) -> str:
    if not sensor.stacks:
        return "Add a sensor component of your own with that name. A stacked camera would sort out of order."
    frames = f", and stacks {sensor.stacks} frames" if sensor.stacks > 1 else ""
    return f"A Camera Sensor gives it{frames}. If training used no camera, put another sensor in its place."


def _expected(sensor: SensorSetup) -> str:
    spec, words = {
        1: ("Vector({0})", "a vector of size {0}"),
        2: ("VariableLength({0}, {1})", "a buffer with {0} rows of size {1}"),
        3: ("Visual(channels: {0}, height: {1}, width: {2})", "an image of width {2}, height {1} and {0} channels"),
    }[len(sensor.shape)]
    words = f"{sensor.name} ({words})" if sensor.name else "Space Size {0}"
    words = literal(words.format(*sensor.shape))
    return f"({literal(sensor.name)}, ObservationSpec.{spec.format(*sensor.shape)}, {words}),"


def _component(sensor: SensorSetup, variable: str) -> Iterator[str]:
    if not sensor.name or not sensor.stacks:
        return
    shape, name = sensor.shape, literal(sensor.name)
    settings: dict[str, object]
    if len(shape) == 1:
        kind, settings = "Vector", {"ObservationSize": shape[0]}
    elif len(shape) == 2:
        kind, settings = "Buffer", {"MaxNumObservables": shape[0], "ObservableSize": shape[1]}
    else:
        grey = "true" if shape[0] == sensor.stacks else "false"
        kind = "Camera"
        settings = {"Width": shape[2], "Height": shape[1], "Grayscale": grey, "ObservationStacks": sensor.stacks}
    yield ""
    yield f"var {variable} = Prepare<{kind}SensorComponent>(each => each.SensorName == {name});"
    yield from (f"{variable}.{key} = {value};" for key, value in {"SensorName": name, **settings}.items())


def _actions(needs: Needs) -> Iterator[str]:
    names = VariableNames(_IN_USE)
    for slot in (slot for slot in needs.description.slots if slot.tensor in (CONTINUOUS, DISCRETE)):
        is_choice = slot.tensor == DISCRETE
        kind, source, word = ("int", "Discrete", "branch") if is_choice else ("float", "Continuous", "action")
        if slot.size > _MOST_LINES:
            part = f"actions.{source}Actions.Skip({slot.start}).Take({slot.size}).ToArray()"
            yield f"{kind}[] {names.new(slot.name, word + 'Values')} = {part}; {comment(slot_label(slot))}"
            continue
        for i in range(slot.start, slot.start + slot.size):
            label = _action_label(slot, i)
            variable = names.new(label, f"{word}{i}")
            remarks = [label] * (label not in ("", variable))
            remarks += [f"from 0 to {needs.behavior.branches[i] - 1}"] if is_choice else []
            remark = f" {comment(', '.join(remarks))}" if remarks else ""
            yield f"{kind} {variable} = actions.{source}Actions[{i}];{remark}"


def _action_label(slot: Slot, index: int) -> str:
    return f"{slot.name}{index - slot.start}" if slot.name and slot.size > 1 else slot.name


def _masks(needs: Needs) -> Iterator[str]:
    for slot in (slot for slot in needs.description.slots if slot.tensor == DISCRETE):
        for i in range(slot.start, slot.start + min(slot.size, _MOST_LINES)):
            yield comment(f"actionMask.SetActionEnabled({i}, 0, false); // {_action_label(slot, i) or f'branch{i}'}")
