"""What a policy is, as a spec to save and edit, or as data."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..inference.describe import Settled, describe, settle, tensor_data
from ..inference.repair import is_ours, layout_of
from ..inference.resolve import Resolver
from ..report import Finding, Report, refusal
from ..sources.source import Source
from ..spec.model import Agent, Spec
from ..text import plain
from ..unity import contract
from ..unity.description import CONTINUOUS, DISCRETE, STEP_KINDS, Description, description_data
from ..unity.targets import RELEASES
from .describing import with_names
from .description_text import paragraphs
from .earlier import earlier_description, unreadable_description
from .options import Options
from .robot_model import read_policy, with_robot
from .slots import check_slots


class _Inspected(NamedTuple):
    source: Source
    given: Spec
    settled: Settled
    agent: Agent  # of an adapted model itself, or else what the policy would be adapted for
    description: Description
    findings: tuple[Finding, ...]


def inspect(path: Path, options: Options) -> str:
    source, given, settled, _, description, findings = _inspect(path, options)
    title = f"{plain(path.name)}: {plain(source.description)}"
    if is_ours(source.model):
        target = next((x for x in RELEASES if x == source.model.metadata.get(contract.TARGET_KEY) != "any"), None)
        settled = settled._replace(spec=replace(settled.spec, target=given.target or target))
        return describe(settled, [title, *paragraphs(description)], findings, done=description.settled)
    if given.robot:  # that section stands for the inputs and actions
        return describe(settled._replace(spec=given), [title, *paragraphs(description)], findings, done=STEP_KINDS)
    known = settled.resolver.given
    knows_actions = (known.continuous, known.discrete) != (given.continuous, given.discrete)
    return describe(settled, [title], findings, given if knows_actions else None)


def inspect_data(path: Path, options: Options) -> dict[str, Any]:
    """What `inspect --json` prints. docs/inference.md describes the keys."""
    source, _, settled, agent, description, findings = _inspect(path, options)
    problems = (replace(refusal(problem), level="warning") for problem in settled.problems)
    data = description_data(description)
    slots = [(slot.pop("tensor"), slot) for slot in data["slots"]]
    flag = data["episode_start"]
    return {
        **Report(tuple(dict.fromkeys([*findings, *settled.resolver.findings, *problems]))).to_dict(),
        "source": source.description,
        "adapted": is_ours(source.model),
        **tensor_data(settled.resolver),
        "sensors": [
            {"name": name or None, "shape": shape}
            for name, shape in zip(description.sensor_names, agent.sensors or (), strict=True)
        ],
        "continuous": agent.continuous,
        "branches": agent.branches,
        "slots": [{"sensor": of, **slot} for of, slot in slots if of not in (CONTINUOUS, DISCRETE)],
        "action_slots": [{"actions": of, **slot} for of, slot in slots if of in (CONTINUOUS, DISCRETE)],
        "episode_start": flag and {"sensor": flag.pop("tensor"), **flag},
        **{key: data[key] for key in ("rate", "joints", "baked_in", "assumed")},
    }


def _inspect(path: Path, options: Options) -> _Inspected:
    given = options.attempts()[-1 if options.behavior and not options.behavior.complete else 0]
    source, lowered = with_robot(read_policy(path, given), given)
    settled, model = settle(Resolver(source, lowered)), source.model
    spec = settled.spec
    if not settled.problems:
        check_slots(spec, spec.agent)
    if is_ours(model):  # it is described as it is, whatever a spec would make of it
        layout, shapes = layout_of(model), {port.name: (port.shape or ())[1:] for port in model.inputs}
        sensors = tuple(
            tuple(size or 1 for size in shapes[layout.inputs[x]]) for _, x in sorted(layout.sensors.items())
        )
        spec = Spec(agent=Agent(sensors, *layout.action_sizes()))
    description = with_names(earlier_description(model), spec, None if is_ours(model) else options.behavior)
    findings = (*options.findings, *source.findings, *unreadable_description(model))
    return _Inspected(source, given, settled, spec.agent, description, findings)
