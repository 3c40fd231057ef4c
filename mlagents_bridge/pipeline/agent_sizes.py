"""Weigh the sizes that a spec states against those that the Unity agent's file shows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import SpecError
from ..report import Finding, note, warning
from ..spec.model import Agent, Spec
from ..spec.pairing import fed_sensors, used_sensors
from ..spec.plan import Plan
from ..text import plain
from ..unity import contract

if TYPE_CHECKING:
    from ..agents.behavior import Behavior


def possible_agents(written: Agent, found: Behavior) -> list[Agent]:
    """The likeliest first. What a file shows for certain is in all of them."""
    shown = Agent(found.shapes, found.continuous, found.branches, place=f"the agent {plain(found.name)}")
    if found.complete:
        return [shown]
    sensors = [found.shapes or None, written.sensors]
    if _adds_sensors(written, found):
        sensors = [written.sensors]
    actions = [shown, written]
    if found.shows_all_actions:
        actions = [shown]
    elif _adds_actions(written, found) or not (found.continuous or found.branches):
        actions = [written]
    return list(dict.fromkeys(replace(each, sensors=shapes) for each in actions for shapes in sensors))


def _adds_sensors(written: Agent, found: Behavior) -> bool:
    """Whether the spec states the sensors, and has all that the incomplete agent shows."""
    return written.sensors is not None and not found.has_more_sensors_than(written.sensors)


def _adds_actions(written: Agent, found: Behavior) -> bool:
    is_stated = (written.continuous, written.branches) != (None, None)
    return is_stated and not found.has_more_actions_than(written.continuous or 0, written.branches or ())


def agent_findings(written: Agent, found: Behavior) -> Iterator[Finding]:
    """The agent's own findings, and a warning if it overrules the spec."""
    is_filled_in = _adds_sensors(written, found) and (found.shows_all_actions or _adds_actions(written, found))
    for finding in found.findings:
        yield replace(finding, level="note") if is_filled_in and finding.code == "incomplete" else finding
    pairs: list[tuple[object, object]] = [(written.sensors, found.shapes)] if found.complete else []
    if found.complete or found.shows_all_actions:
        pairs += [(written.continuous, found.continuous), (written.branches, found.branches)]
    if any(mine not in (None, theirs) for mine, theirs in pairs):
        problem = f"the spec's sizes differ from the agent's ({found.summary()}). The agent's sizes are used."
        fix = "Correct `agent` in the spec, or remove it."
        yield warning("agent-overrides-spec", problem, place=written.place, fix=fix)


def compare_sizes(spec: Spec, found: Behavior, plan: Plan) -> list[Finding]:
    from ..agents.behavior import Behavior, Sensor

    written = spec.agent
    _refuse_moved_sensors(spec, plan)
    _refuse_other_split(written, plan)
    if found.complete:
        return []
    model = Behavior("", tuple(Sensor("", shape) for shape in plan.sensors), plan.continuous, plan.branches)
    if misfits := found.misfits(model):
        return [replace(each, code="agent-incomplete") for each in misfits]
    if written.sensors not in (None, plan.sensors):
        problem = (
            f"the spec's sensors differ from those that the agent shows ({found.summary()}). The agent's are used."
        )
        fix = "Correct `agent` in the spec, or remove it."
        return [warning("agent-overrides-spec", problem, place=written.place, fix=fix)]
    if found.summary() == model.summary():
        return []
    problem = f"The agent's file shows {found.summary()}. Its code is assumed to make that {model.summary()}."
    is_guessed = written.sensors is None and found.shapes != plan.sensors
    fix = "Check in Unity that the agent has those sizes, with the sensors in that order."
    return [(warning if is_guessed else note)("agent-incomplete", problem, fix=fix)]


def _refuse_moved_sensors(spec: Spec, plan: Plan) -> None:
    """A sensor that is named or joined by its number means something else once it has another number."""
    written, real = spec.agent.sensors or (), plan.sensors
    by_number = used_sensors(spec) | fed_sensors(feed for feed in plan.inputs.values() if len(feed.parts) > 1)
    for old, shape in enumerate(written):
        places = [new for new, each in enumerate(real) if each == shape and written[new : new + 1] != (shape,)]
        if places and old in by_number and real[old : old + 1] != (shape,):
            raise SpecError(
                f"the spec has the sensor {list(shape)} as {contract.sensor_name(old)}, but the agent has it as "
                f"{contract.sensor_name(places[0])}, since Unity sorts sensors by name. So the policy might get its "
                "values in the wrong order.",
                "agent-overrides-spec",
                place=spec.agent.place,
                fix=f"Write `sensors: {[list(each) for each in real]}` under `agent`. Then use those numbers under "
                "`inputs`, to list the sensors in the order of training.",
            )


def _refuse_other_split(written: Agent, plan: Plan) -> None:
    """One row of scores fits any branches of the right total, so only the spec says where training cut it."""
    head, stated = plan.discrete_head, written.branches
    if not head or not stated or stated == plan.branches or head.kind == "indices" or len(head.outputs) > 1:
        return
    total = math.prod if head.flattened else sum
    if total(stated) == total(plan.branches):
        raise SpecError(
            f"the spec has the branches {list(stated)} and the agent has {list(plan.branches)}. The policy's scores "
            "fit both, but would mean other actions.",
            "agent-overrides-spec",
            place=written.place,
            fix="Give the branches of training in both places: in Behavior Parameters, and under `agent` in the spec.",
        )
