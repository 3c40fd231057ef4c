"""Decide what feeds each input that the actions need, and check that it fits."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from ..compiler.nodes import MOVES, Node, readers_of
from ..errors import SpecError
from ..report import Finding
from ..spec.model import Feed, Selection, Spec
from ..spec.plan import Binding
from ..spec.shapes import Shape, feed_shape, fits, selected
from ..spec.writer import flow
from ..text import quoted
from ..unity import contract
from .bindings import source_shape
from .memory import open_memory
from .readings import listed
from .sensors import Appetite, appetite, sensor_for, solve_sensors
from .survey import LAYERS, Output, Survey


def complete_inputs(
    spec: Spec, survey: Survey, needed: set[str], outputs: Sequence[Output], findings: list[Finding]
) -> Spec:
    """`spec` with the sensors, and with a feed for each needed input that is not memory."""
    unfed = [name for name in survey.bindings if name in needed and name not in spec.inputs and name not in spec.memory]
    own = {name: feed for name in unfed if (feed := _not_observed(spec, survey, name, outputs, findings))}
    unfed, fed = [name for name in unfed if name not in own], replace(spec, inputs={**spec.inputs, **own})
    wants = {name: appetite(survey, name, outputs) for name in unfed}
    used = {contract.sensor_index(part.name) for feed in fed.inputs.values() for part in feed.selections()}
    if spec.agent.sensors is None:
        sensors, groups = _sensors_from_inputs(fed, survey, wants, outputs, findings)
    else:
        used |= (
            {contract.sensor_index(spec.episode_start.name)}
            if spec.episode_start and spec.episode_start.whole
            else set()
        )
        sensors = spec.agent.sensors
        groups = _match(fed, survey, wants, [i for i in range(len(sensors)) if i not in used], findings)
    feeds = dict(fed.inputs)
    for name, group in groups.items():
        steps = wants[name].steps(sensors[group[0]]) if len(group) == 1 else ()
        feeds[name] = Feed(tuple(Selection(contract.sensor_name(i)) for i in group), steps, place=spec.agent.place)
        if len(sensors[group[0]]) == 3:
            findings.append(_image_finding(name, wants[name], group[0]))
    ordered = {name: feeds[name] for name in survey.bindings if name in feeds}
    return replace(spec, inputs=ordered, agent=replace(spec.agent, sensors=tuple(sensors)))


def _not_observed(
    spec: Spec, survey: Survey, name: str, outputs: Sequence[Output], findings: list[Finding]
) -> Feed | None:
    """A feed for an input that is the action mask, or the flag that resets a recurrent layer."""
    binding, roots = survey.bindings[name], [node for output in outputs for node in output.owners]
    (start,) = survey.trace.nodes(survey.placeholders[name])
    readers = readers_of(roots)
    met, weighed = _meets(start, readers)
    observes = any(other != name and other not in spec.memory for output in outputs for other in output.inputs)
    if weighed or not observes:
        return None
    if spec.agent.branches and binding.size == sum(spec.agent.branches):
        message = f"{quoted(name)} gets Unity's action masks (1 is allowed): it acts on the scores one by one."
        findings.append(Finding("warning", "inferred-masks", message + " If 1 meant forbidden in training, feed it "
                                "{from: action_masks, then: [{scale: -1}, {offset: 1}]}."))  # fmt: skip
        return Feed((Selection(contract.ACTION_MASKS),))
    states = {node for state in spec.memory for node in survey.trace.nodes(survey.placeholders[state])}
    if binding.size == 1 and met and met <= states and _is_subtracted_from_one(start, readers):
        message = f"{quoted(name)} only resets the memory, which ML-Agents does itself, so it is always 0."
        findings.append(Finding("note", "inferred-reset-flag", message))
        return Feed(constant=(0.0,))
    return None


def _meets(start: Node, readers: dict[Node, list[Node]]) -> tuple[set[Node], bool]:
    """The first other tensors that `start` is combined with, and whether a layer weighs it before that."""
    mine, met, weighed = {start}, set(), False
    for node in readers:
        if mine.intersection(node.operands):
            others = [x.operands[0] if x.op in ("Slice", "Reshape") else x for x in node.operands if x not in mine]
            weighed |= node.op in LAYERS or node.op == "Concat"
            met.update(others)
            mine |= set() if others and node.op not in MOVES else {node}
    return met, weighed


def _is_subtracted_from_one(start: Node, readers: dict[Node, list[Node]]) -> bool:
    return any(node.op == "Sub" and node.inputs[1] is start for node in readers.get(start, []))


def _sensors_from_inputs(
    spec: Spec, survey: Survey, wants: dict[str, Appetite], outputs: Sequence[Output], findings: list[Finding]
) -> tuple[Sequence[Shape], dict[str, tuple[int, ...]]]:
    known: dict[int, Shape] = {}
    solve_sensors(spec, {name: appetite(survey, name, outputs).shape for name in spec.inputs}, known)
    named = {
        i
        for feed in spec.inputs.values()
        for part in feed.selections()
        if (i := contract.sensor_index(part.name)) is not None
    }
    free = (i for i in itertools.count() if i not in known and i not in named)
    groups: dict[str, tuple[int, ...]] = {}
    for name, index in zip(wants, free, strict=False):
        known[index], groups[name] = sensor_for(survey, name, wants[name], index), (index,)
    missing = [i for i in range(max([0, *known, *named]) + 1) if i not in known]
    if missing:
        raise SpecError(
            f"{spec.place}: the size of obs_{missing[0]} cannot be told from the policy. Give the sensors in the spec, "
            "as in `agent: {sensors: [[3], [8]]}`, or pass --agent with the agent's prefab."
        )
    if groups and len(known) > 1:
        message = (
            f"{listed(groups)} became sensors in the policy's own order. Unity sorts sensors by name, so check the "
            "order, or pass --agent with the agent's prefab."
        )
        findings.append(Finding("warning", "assumed-sensor-order", message))
    return [known[i] for i in range(len(known))], groups


def _match(
    spec: Spec, survey: Survey, wants: dict[str, Appetite], free: list[int], findings: list[Finding]
) -> dict[str, tuple[int, ...]]:
    """Sensors for the unfed inputs: in order, vectors joined if they add up; or else by shapes that differ."""
    sensors, groups, rest = spec.agent.sensors or (), {}, list(free)

    def suits(index: int, name: str) -> bool:
        return fits(sensors[index], wants[name].sensor)

    for name in wants:
        totals = list(
            itertools.accumulate(sensors[i][0] for i in itertools.takewhile(lambda i: len(sensors[i]) == 1, rest))
        )
        size = survey.bindings[name].size
        count = 1 if rest and suits(rest[0], name) else totals.index(size) + 1 if size in totals else 0
        groups[name], rest = tuple(rest[:count]), rest[count:]
    by_shape = {name: tuple(i for i in free if suits(i, name)) for name in wants}
    only_fit = all(len(group) == 1 for group in by_shape.values()) and len(set(by_shape.values())) == len(wants)
    if all(groups.values()) and (not rest or only_fit or not wants):
        sizes = [survey.bindings[name].size for name in wants]
        if len(set(sizes)) < len(sizes):
            message = (
                f"Some of {listed(wants)} have the same size, so only their order pairs them with sensors. Check it."
            )
            findings.append(Finding("warning", "assumed-sensor-order", message))
        return groups
    if only_fit:
        return by_shape
    if len(wants) == len(free) == 1:  # the one obvious pair: let the check of shapes say what is wrong with it
        return {name: tuple(free) for name in wants}
    raise _no_match(spec, survey, wants, free, next((name for name, group in groups.items() if not group), None))


def _no_match(
    spec: Spec, survey: Survey, wants: dict[str, Appetite], free: list[int], starved: str | None
) -> SpecError:
    outputs = survey.look_at([port.name for port in survey.model.outputs])
    alike = [o for o in outputs if starved and o.width == survey.bindings[starved].size]
    if starved and (not free or (alike and starved != next(iter(wants)))):
        return open_memory(starved, alike, spec)
    sensors = ", ".join(f"obs_{i} {list((spec.agent.sensors or ())[i])}" for i in free)
    inputs = ", ".join(f"{quoted(name)} {list(want.shape)}" for name, want in wants.items())
    example = flow({next(iter(wants)): Feed(tuple(Selection(contract.sensor_name(i)) for i in free[:2]))})
    return SpecError(
        f"{spec.agent.place}: the sensors ({sensors}) do not pair up with the policy's inputs ({inputs}). Say what "
        f"feeds each input, as in `inputs: {example}`, or export the policy that was trained on this agent.",
        "sensor-size",
    )


def _image_finding(name: str, wants: Appetite, index: int) -> Finding:
    pixels = (
        "0..255, since the graph takes bytes" if wants.takes_bytes else "0..1, since the graph shows no division by 255"
    )
    layout = f"channels {wants.layout}, as its Conv shows" if wants.layout else "channels first, which no Conv confirms"
    message = (
        f"{quoted(name)} gets obs_{index} with pixels in {pixels}, and {layout}. To change that, give its `inputs`."
    )
    return Finding("note" if wants.layout and wants.takes_bytes else "warning", "inferred-image", message)


def check_inputs(spec: Spec, bindings: dict[str, Binding]) -> None:
    """Every feed must give its input the right number of values, in a layout that fits."""
    for name, feed in spec.inputs.items():
        binding = bindings[name]
        shape = feed_shape(feed, lambda part, size=binding.size: source_shape(spec, part, size))  # type: ignore[misc]
        if not fits(shape, binding.shape) and not (feed.constant and shape == (1,)):
            raise _misfit(name, feed, shape, binding)
    flag = spec.episode_start
    if flag and math.prod(selected(flag, source_shape(spec, flag))) != 1:
        raise SpecError(f"{flag.place}: episode_start must be one value, as in {flag.name}[0:1], and {flag} is more.")


def _misfit(name: str, feed: Feed, shape: Shape, binding: Binding) -> SpecError:
    size, wanted = (
        math.prod(shape),
        list(binding.shape[1:] if binding.shape[:1] == (1,) and binding.shape[1:] else binding.shape),
    )
    sources = " and ".join(map(str, feed.selections())) or "the constant"
    start = f"{feed.place}: {sources} gives {size if len(shape) == 1 else list(shape)} values"
    start += " after its steps, " if feed.then else ", "
    start += f"but the policy's input {quoted(name)} takes {binding.size if len(wanted) == 1 else wanted}. "
    if size == binding.size:
        is_last = len(shape) == 3 and fits((*shape[1:], shape[0]), binding.shape)
        way = (
            "Add the step `channels_last`." if is_last else "Check the sensor's height and width, and `channels_last`."
        )
    else:
        way = "Correct the sensor in Unity and in the spec, or export the policy that was trained on this agent."
        if binding.size % size == 0:
            frames = binding.size // size
            way += f" If training stacked {frames} frames, add the step `{{history: {frames}}}`."
    return SpecError(start + way, "sensor-size")
