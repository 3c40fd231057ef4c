"""What feeds a module, and in which shapes. Unlike a graph, a module declares neither."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch

from ...errors import SpecError
from ...spec.model import PREVIOUS_ACTION, Feed, Selection, Spec
from ...spec.shapes import feed_shape
from ...text import quoted
from ..gym_wrapper import feed_of, observations
from ..policy import Notes
from .calling import parameters, required


def with_inputs(module: Any, spec: Spec, name: str, notes: Notes) -> Spec:
    """The spec with `agent.sensors` and `inputs` filled in."""
    if spec.agent.sensors is None:
        spec = replace(spec, agent=replace(spec.agent, sensors=_sensors(module, spec, name, notes)))
    if any(part.name.startswith("obs_") for feed in spec.inputs.values() for part in feed.selections()):
        return spec
    sensors = spec.agent.sensors or ()
    if spec.gym_wrapper:
        feeds = [feed_of(seen, spec.gym_wrapper) for seen in observations(spec, spec.gym_wrapper)]
    else:
        feeds = [Feed((Selection(f"obs_{i}"),)) for i in range(len(sensors))]
    free = [key for key in required(module) if key not in spec.inputs and key not in spec.memory]
    known = parameters(module)
    if len(free) > 1 and not set(spec.memory) <= set(known) and None not in known.values():
        free.pop()  # it takes the state, under other names
    free = free or ["obs"]
    if len(free) == 1 and len(feeds) > 1 and all(len(shape) == 1 for shape in sensors):
        feeds = [Feed(tuple(part for feed in feeds for part in feed.parts))]
    if len(free) != len(feeds):
        raise SpecError(
            f"{name}.forward takes {', '.join(map(quoted, free))}, and the agent gives {len(feeds)} observations. Say "
            'what feeds each under "inputs" (for a dictionary, use its keys), and name any state under "memory".'
        )
    wired = dict(zip(free, feeds, strict=True))
    told = "; ".join(f"{quoted(key)} gets {' + '.join(map(str, feed.selections()))}" for key, feed in wired.items())
    notes.note("assumed", f'{told}. "inputs" changes that.')
    return replace(spec, inputs={**spec.inputs, **wired})


def _sensors(module: Any, spec: Spec, name: str, notes: Notes) -> tuple[tuple[int, ...], ...]:
    """Only a plain stack of layers is sure to hand its input to its first."""
    first = module
    while type(first) is torch.nn.Sequential and len(first):
        first = first[0]
    if type(first) is not torch.nn.Linear or spec.inputs or spec.gym_wrapper:
        raise SpecError(
            f"{name} does not say what it takes. Give the agent's sensors, as in "
            'spec={"agent": {"sensors": [[8]]}}, or pass agent= with its prefab.'
        )
    notes.note("assumed", f"The first layer takes {first.in_features} values: one sensor. agent.sensors changes that.")
    return ((first.in_features,),)


def input_shapes(spec: Spec) -> dict[str, tuple[int, ...]]:
    """For one agent, without the batch axis."""
    return {
        key: (len(feed.constant),) if feed.constant else feed_shape(feed, lambda part: _source_shape(part, spec))
        for key, feed in spec.inputs.items()
    }


def _source_shape(part: Selection, spec: Spec) -> tuple[int, ...]:
    agent = spec.agent
    shapes = {f"obs_{i}": shape for i, shape in enumerate(agent.sensors or ())}
    if agent.branches:
        shapes["action_masks"] = (sum(agent.branches),)
    if agent.continuous:
        shapes[PREVIOUS_ACTION] = shapes["epsilon"] = (agent.continuous,)
    if part.name not in shapes:
        raise SpecError(
            f"{part.place}: the size of {quoted(part.name)} is not known. State the agent's sensors, continuous and "
            'branches under "agent".'
        )
    return shapes[part.name]
