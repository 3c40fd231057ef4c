"""When an adapted model is adapted again: what changes, and what is still true of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from ..graph.model import Model
from ..inference.repair import is_ours, layout_of, with_contract
from ..report import Finding, note, warning
from ..spec.model import Continuous, Feed, Selection, Spec
from ..spec.plan import Plan
from ..spec.steps import Clip, Simple
from ..unity import contract
from ..unity.description import STEP_KINDS, Description, read_description
from .slots import carried_slots
from .wiring import steps_of_the_spec

_FOR_THE_ENGINE = Simple("barracuda_buffer")
_UNRECORDED = Description(
    baked_in=("Any steps from when it was first adapted. The file did not record them.",), settled=STEP_KINDS
)
# Words by which the description's sentences claim something that a further step can overturn.
_NO_ACTION_STEP = re.compile(r"\b(not clip|action bounds|lie in)")
_ROBOT = re.compile(r"\bis a robot model")
_NO_INPUT_STEP = re.compile(r"\bnot normalise")


def earlier_description(model: Model) -> Description:
    return read_description(model.metadata) if is_ours(model) else Description()


def unreadable_description(model: Model) -> list[Finding]:
    if (
        not is_ours(model)
        or contract.DESCRIPTION_KEY not in model.metadata
        or earlier_description(model) != Description()
    ):
        return []
    problem = "The model's description is damaged, so its slots, rate and joints are not known."
    return [warning("description-lost", problem, fix="Adapt the original policy again.")]


def further_steps(plan: Plan, own_steps: int = 0) -> list[str]:
    """The spec's steps in words. Undoing an adapted model's layout for Barracuda is none of them."""
    return [text for text in steps_of_the_spec(plan, own_steps) if not text.endswith(f": {_FOR_THE_ENGINE.name}.")]


def second_thoughts(model: Model, plan: Plan) -> Iterator[Finding]:
    """What may be amiss in adapting `model` again."""
    yield from unreadable_description(model)
    earlier, head = earlier_description(model), plan.continuous_head
    if earlier.joints and not still_true(model, plan).joints:
        problem = "The spec changes the robot's sensor or its joint targets, so the result is no longer a robot model."
        yield note("description-lost", problem, fix="To keep its joints and gains, leave out those changes.")
    steps = [*(step for feed in plan.inputs.values() for step in feed.steps()), *(head.then if head else ())]
    is_repeated = {*map(_unnamed, further_steps(plan))} & {*map(_unnamed, earlier.baked_in)}
    if is_repeated and (changing := [step for step in steps if not isinstance(step, Clip) and step != _FOR_THE_ENGINE]):
        problem = "the model has such steps baked in already, so they would be done a second time."
        fix = "Remove them. `mla-adapt inspect` lists what is baked in."
        yield warning("repeated-step", problem, place=changing[0].place, fix=fix)


def _unnamed(sentence: str) -> str:
    """Adapting renames the inputs."""
    return re.sub(r'".*"', "", sentence)


def changes_nothing(model: Model, plan: Plan) -> bool:
    """Whether `model` is an adapted one, and the plan only repeats how ML-Agents feeds and reads it."""
    if not is_ours(model) or plan.episode_start or plan.sample is not None or plan.is_flattened:
        return False
    own, _ = with_contract(Spec(agent=plan.agent), model, layout_of(model), [])
    indices = [head and head.outputs for head in (own.discrete, plan.discrete_head)]
    return (own.inputs, own.memory, own.continuous, indices[0]) == (
        plan.inputs,
        plan.memory,
        plan.continuous_head,
        indices[1],
    )


def still_true(model: Model, plan: Plan) -> Description:
    """The description of `model`, less what the plan's steps and wiring overturn."""
    earlier, head = earlier_description(model), plan.continuous_head
    if earlier == Description():
        return _UNRECORDED if is_ours(model) else earlier
    sensors = map(contract.sensor_name, range(len(plan.sensors)))
    is_as_before = [_is_passed_on(name, plan.inputs.get(name)) for name in sensors]
    is_robot = all(is_as_before) and head is not None and _keeps_targets(head)
    overturned = [] if is_robot else [_ROBOT]
    if head and head.then:
        overturned.append(_NO_ACTION_STEP)
    if any(step != _FOR_THE_ENGINE for feed in plan.inputs.values() for step in feed.steps()):
        overturned.append(_NO_INPUT_STEP)

    def kept(sentences: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(text for text in sentences if not any(claim.search(text) for claim in overturned))

    return replace(
        earlier,
        slots=tuple(carried_slots(earlier.slots, plan)),
        baked_in=kept(earlier.baked_in),
        assumed=kept(earlier.assumed),
        joints=earlier.joints if is_robot else (),
        sensor_names=tuple(
            name if same else "" for name, same in zip(earlier.sensor_names, is_as_before, strict=False)
        ),
        episode_start=next(carried_slots([earlier.episode_start] if earlier.episode_start else [], plan), None),
    )


def _is_passed_on(name: str, feed: Feed | None) -> bool:
    """Whether the input gets the sensor of its own name, in the same units."""
    steps_keep_units = feed is not None and all(isinstance(x, Clip) or x == _FOR_THE_ENGINE for x in feed.then)
    return feed is not None and feed.parts == (Selection(name),) and steps_keep_units


def _keeps_targets(head: Continuous) -> bool:
    return head.outputs == (Selection(contract.CONTINUOUS),) and all(isinstance(step, Clip) for step in head.then)
