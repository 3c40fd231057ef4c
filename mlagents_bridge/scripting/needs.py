"""Read what a model needs from its agent."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..agents.behavior import Behavior
from ..agents.model_file import behavior_of
from ..errors import AgentError, ModelError
from ..graph.loading import read_proto
from ..graph.model import Model
from ..pipeline.earlier import earlier_description, unreadable_description
from ..pipeline.slots import cover, tensor_sizes
from ..report import Finding, warning
from ..spec.model import Agent
from ..text import as_argument, plain
from ..unity import contract
from ..unity.description import Description, Slot
from .episode_signal import EpisodeSignal, find_signal


class Needs(NamedTuple):
    """The slots of `description` hold every value of the vector sensors and the actions once."""

    behavior: Behavior
    description: Description
    has_memory: bool
    signal: EpisodeSignal | None
    findings: tuple[Finding, ...]


def read_needs(path: Path) -> Needs:
    model = Model.of(read_proto(path))
    behavior, description = _behavior(model, path), earlier_description(model)
    sizes = tensor_sizes(Agent(behavior.shapes, behavior.continuous, behavior.branches))
    findings, signal = unreadable_description(model), None
    has_memory = any(port.name == contract.RECURRENT_IN for port in model.inputs)
    if has_memory and contract.EPISODE_START_KEY in model.metadata and not description.joints:
        vectors = {name: size for name, size in sizes.items() if contract.sensor_index(name) is not None}
        signal = find_signal(model, description.episode_start, vectors)
        if signal is None:
            problem = "One of the model's observations marks the start of an episode, but the script does not fill it."
            fix = "Fill it yourself, as `episode_start` in your spec says."
            findings.append(warning("description-lost", problem, fix=fix))
    slots = cover(sizes, [*([signal.slot] if signal else []), *description.slots])
    return Needs(behavior, replace(description, slots=slots), has_memory, signal, tuple(findings))


def slot_label(slot: Slot) -> str:
    return slot.name or f"{slot.tensor}[{slot.start}:{slot.start + slot.size}]"


def _behavior(model: Model, path: Path) -> Behavior:
    place, adapt = plain(path), f"mla-adapt {as_argument(path)} Adapted.onnx"
    then = "Then write the script for Adapted.onnx."
    try:
        behavior = behavior_of(model.proto, path)
    except AgentError:
        problem = "it is not adapted yet, so it does not show the agent's sensors and actions."
        raise ModelError(problem, "not-adapted", place=place, fix=f"Run `{adapt}`. {then}") from None
    may_hide_branches = len(behavior.branches) == 1 and behavior.branches[0] > 3
    if behavior.joined and (may_hide_branches or 2 in map(len, behavior.shapes) or not behavior.shapes):
        problem = "it has the layout of ML-Agents 1.x, which does not show each sensor and branch."
        fix = f"Run `{adapt}`, with --agent if you have the agent's prefab. {then}"
        raise ModelError(problem, "not-adapted", place=place, fix=fix)
    if any(not 1 <= len(shape) <= 3 or not all(shape) for shape in behavior.shapes):
        problem = f"no sensor of ML-Agents fits one of its inputs: {behavior.summary()}."
        raise ModelError(problem, place=place, fix=f"Run `mla-adapt check {as_argument(path)}`, and follow its advice.")
    return behavior
