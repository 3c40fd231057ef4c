"""The traced actor, with the wrappers' work in front of it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from ...errors import BridgeError, ModelError
from ...graph.loading import prepare
from ...spec.model import Spec
from ...text import plain, reason
from ..pytorch.export import export
from ..pytorch.probing import python_reads
from ..source import Notes, Source
from .heads import PolicyHead, actions_of, head_of
from .observations import describe, takes_history
from .reference import OwnPredict
from .stages import KeptFrames, Observation, Reshaped, Stacked, Stage, Standardized, Transposed
from .training import TrainingWrappers


def convert(
    policy: Any, predict: Any, training: TrainingWrappers, spec: Spec, notes: Notes, name: str, version: str
) -> Source:
    """`policy` is ours to change, and `version` is the release that made it. Call this inside `undisturbed`."""
    observations = describe(policy.observation_space, training, spec, notes)
    head = head_of(policy)
    shapes = {seen.name: (1, *seen.input_shape) for seen in observations}
    state = {}
    if hasattr(policy, "lstm_actor"):
        state = {_free(name, shapes): tuple(policy.lstm_hidden_state_shape) for name in ("lstm_h", "lstm_c")}
    older = dict(_memory_shapes(observations))
    examples = {key: torch.zeros(shape) for key, shape in {**shapes, **state, **older}.items()}
    memory = {key: _free(f"{key}_next", examples) for key in (*state, *older)}
    outputs = [_free(output, examples) for output in head.outputs]
    actor = _Actor(policy, head, observations, list(examples), list(state)).eval()
    try:
        notes.findings += python_reads(actor, examples, "The policy")
    except BridgeError:
        raise
    except Exception as error:
        problem = f"the policy fails on an observation from its own observation space: {reason(error)}."
        raise ModelError(problem, place=name, fix="Check that the model's predict works in Python.") from None
    proto = export(actor, examples, [*outputs, *memory.values()], name)
    return Source(
        name,
        f"Stable-Baselines3 {version or 'of an unknown version'}, {plain(type(policy).__name__)}",
        prepare(proto, name),
        notes,
        actions_of(policy, head, outputs, training.gym.actions, notes),
        memory,
        OwnPredict(predict, observations, [found.function for _, found in training.gym.actions], list(state)),
        frozenset(seen.name for seen in observations if takes_history(seen, spec)),
        depends_on_agent=max(training.frames, training.shifted) > 1
        or any(seen.stacks or len(seen.input_shape) == 3 for seen in observations),
    )


def _free(name: str, taken: Mapping[str, Any]) -> str:
    """The observation's keys are the user's, and may be any of our names."""
    while name in taken:
        name += "_"
    return name


class _Actor(torch.nn.Module):
    def __init__(
        self, policy: Any, head: PolicyHead, observations: list[Observation], inputs: list, state: list
    ) -> None:
        super().__init__()
        self.policy, self.head, self.observations = policy, head, observations
        self.input_names, self.state_names = inputs, state

    def forward(self, *values: Any) -> tuple:
        given = dict(zip(self.input_names, values, strict=True))
        kept: list[Any] = []
        prepared = {seen.key: _prepare(seen, given, kept) for seen in self.observations}
        state = tuple(given[name] for name in self.state_names)
        return *self.head.compute(prepared.get(None, prepared), state), *kept


def _memory_shapes(observations: list[Observation]) -> Iterator[tuple[str, tuple[int, ...]]]:
    for stage, names in (pair for seen in observations for pair in seen.with_memory()):
        if names and isinstance(stage, Stacked):
            yield names.older, (1, math.prod(stage.shape_of(stage.frames - 1)))
            if names.started:
                yield names.started, (1, 1)


def _prepare(seen: Observation, given: Mapping[str, Any], kept: list[Any]) -> Any:
    """Adds the next memory to `kept`. Frames that arrive together lie on the first axis until they are stacked."""
    x, frames = given[seen.name] * 255 if seen.pixels else given[seen.name], seen.sent_frames
    if len(seen.sent) > 1:
        x = torch.cat([part.reshape(frames, -1) for part in x.split([size * frames for size in seen.sent], 1)], 1)
    elif seen.sent:
        x = x.reshape(frames, *seen.frame)
    for stage, names in seen.with_memory():
        x = _remember(x, stage, names, given, kept) if names and isinstance(stage, Stacked) else _carry_out(x, stage)
    if seen.counts is not None:
        x = torch.minimum(torch.floor(x.reshape(1, -1) + 0.5).clamp(min=0), _tensor(seen.counts - 1))
    return x if seen.counts is None and seen.space.shape else x.reshape(1, *seen.space.shape)


def _carry_out(x: Any, stage: Stage) -> Any:
    match stage:
        case Transposed(axes):
            return x.permute(0, *(axis + 1 for axis in axes))
        case Reshaped(shape):
            return x.reshape(-1, *shape)
        case Stacked(axis=axis):
            return torch.cat(x.split(1), axis + 1)
        case Standardized(mean, var, epsilon, clip):
            x = (x - _tensor(mean)) / _tensor((var + epsilon) ** 0.5)
            return x.clamp(-clip, clip) if clip < 1e38 else x
    x = x * _tensor(stage.scale) + _tensor(stage.offset)
    x = torch.maximum(x, _tensor(stage.low)) if np.isfinite(stage.low).any() else x
    return torch.minimum(x, _tensor(stage.high)) if np.isfinite(stage.high).any() else x


def _remember(x: Any, stack: Stacked, names: KeptFrames, given: Mapping[str, Any], kept: list[Any]) -> Any:
    """Memory starts at zero, so any other start is added to it."""
    axis, shape = stack.axis + 1, stack.shape_of(stack.frames - 1)
    older = given[names.older].reshape(1, *shape)
    if names.started:
        padding = x if stack.padding is None else _tensor(stack.padding[None])
        older = older + (1 - given[names.started].reshape(1)) * torch.cat([padding] * (stack.frames - 1), axis)
    x = torch.cat([older, x], axis)
    kept.append(x.narrow(axis, stack.frame[stack.axis], shape[stack.axis]).reshape(1, -1))
    if names.started:
        kept.append(given[names.started].clamp(min=1))
    return x


def _tensor(values: np.ndarray) -> Any:
    return torch.tensor(np.clip(values, -3e38, 3e38), dtype=torch.float32)
