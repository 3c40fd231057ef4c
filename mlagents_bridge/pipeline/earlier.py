"""When an adapted model is adapted again: what changes, and what is still true of it."""

from __future__ import annotations

import re
from dataclasses import replace

from ..graph.model import Model
from ..inference.repair import is_ours, layout_of, with_contract
from ..spec.model import Feed, Selection, Spec
from ..spec.plan import Plan
from ..spec.steps import Clip, Simple
from ..unity import contract
from ..unity.description import Description, read_description
from .slots import carried_slots

_FOR_THE_ENGINE = Simple("barracuda_buffer")
_NO_ACTION_STEP = re.compile(r"\b(not clip|action bounds|lie in)")
_NO_INPUT_STEP = re.compile(r"\bnot normalise")


def earlier_description(model: Model) -> Description:
    return read_description(model.metadata) if is_ours(model) else Description()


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
        return earlier
    overturned = [_NO_ACTION_STEP] if head and head.then else []
    if any(step != _FOR_THE_ENGINE for feed in plan.inputs.values() for step in feed.steps()):
        overturned.append(_NO_INPUT_STEP)

    def kept(sentences: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(text for text in sentences if not any(claim.search(text) for claim in overturned))

    is_as_before = [
        _is_passed_on(name, plan.inputs.get(name)) for name in map(contract.sensor_name, range(len(plan.sensors)))
    ]
    gives_targets = (
        head and head.outputs == (Selection(contract.CONTINUOUS),) and all(isinstance(x, Clip) for x in head.then)
    )
    return replace(
        earlier,
        slots=tuple(carried_slots(earlier.slots, plan)),
        baked_in=kept(earlier.baked_in),
        assumed=kept(earlier.assumed),
        joints=earlier.joints if gives_targets and all(is_as_before) else (),
        sensor_names=tuple(
            name if same else "" for name, same in zip(earlier.sensor_names, is_as_before, strict=False)
        ),
        episode_start=next(carried_slots([earlier.episode_start] if earlier.episode_start else [], plan), None),
    )


def _is_passed_on(name: str, feed: Feed | None) -> bool:
    """Whether the input gets the sensor of its own name, in the same units."""
    steps_keep_units = feed is not None and all(isinstance(x, Clip) or x == _FOR_THE_ENGINE for x in feed.then)
    return feed is not None and feed.parts == (Selection(name),) and steps_keep_units
