"""The traced actor, with the wrappers' work in front of it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import stable_baselines3
import torch

from ...errors import BridgeError, ModelError
from ...graph.loading import prepare
from ...spec.model import Spec
from ...spec.steps import History
from ...text import plain, reason
from ..pytorch.export import export
from ..pytorch.probing import python_reads
from ..source import Notes, Source
from .heads import PolicyHead, actions_of, head_of
from .observations import Observation, describe
from .reference import OwnPredict
from .training import TrainingWrappers


def convert(policy: Any, predict: Any, training: TrainingWrappers, spec: Spec, notes: Notes, name: str) -> Source:
    """`policy` is ours to change. Call this inside `undisturbed`."""
    observations = describe(policy.observation_space, training, spec, notes)
    head = head_of(policy)
    shapes = {seen.name: (1, *seen.input_shape) for seen in observations}
    state = {}
    if hasattr(policy, "lstm_actor"):
        state = {_free(name, shapes): tuple(policy.lstm_hidden_state_shape) for name in ("lstm_h", "lstm_c")}
    older = {seen.memory: (1, math.prod(seen.older_shape())) for seen in observations if seen.frames > 1}
    examples = {key: torch.zeros(shape) for key, shape in {**shapes, **state, **older}.items()}
    memory = {key: _free(f"{key}_next", examples) for key in (*state, *older)}
    outputs = [_free(output, examples) for output in head.outputs]
    actor = _Actor(policy, head, observations, training, list(examples), list(state)).eval()
    try:
        notes.findings += python_reads(actor, examples, "The policy")
    except BridgeError:
        raise
    except Exception as error:
        problem = f"the policy fails on an observation from its own observation space: {reason(error)}."
        raise ModelError(problem, place=name, fix="Check that the model's predict works in Python.") from None
    proto = export(actor, examples, [*outputs, *memory.values()], name)
    taken_over = frozenset(
        seen.name
        for seen in observations
        if seen.frames > 1 and seen.name in spec.inputs and spec.inputs[seen.name].then[-1:] == (History(seen.frames),)
    )
    return Source(
        name,
        f"Stable-Baselines3 {stable_baselines3.__version__}, {plain(type(policy).__name__)}",
        prepare(proto, name),
        notes,
        actions_of(policy, head, outputs, notes),
        memory,
        OwnPredict(predict, observations, training.statistics, list(state)),
        taken_over,
        depends_on_agent=training.frames > 1 or any(len(seen.input_shape) == 3 for seen in observations),
    )


def _free(name: str, taken: Mapping[str, Any]) -> str:
    """The observation's keys are the user's, and may be any of our names."""
    while name in taken:
        name += "_"
    return name


class _Actor(torch.nn.Module):
    def __init__(
        self,
        policy: Any,
        head: PolicyHead,
        observations: list[Observation],
        training: TrainingWrappers,
        inputs: list,
        state: list,
    ) -> None:
        super().__init__()
        self.policy, self.head, self.observations = policy, head, observations
        self.statistics, self.input_names, self.state_names = training.statistics, inputs, state

    def forward(self, *values: Any) -> tuple:
        given = dict(zip(self.input_names, values, strict=True))
        prepared, kept = {}, []
        for seen in self.observations:
            x = given[seen.name]
            if seen.pixels:
                x = (x.permute(0, 2, 3, 1) if seen.turned else x) * 255
            if seen.normalized_first:
                x = self._normalize(x, seen)
            if seen.frames > 1:
                axis, shape = seen.axis + 1 if seen.axis == 0 else seen.axis, seen.older_shape()
                x = torch.cat([given[seen.memory].reshape(1, *shape), x], axis)
                kept.append(x.narrow(axis, seen.frame_shape()[seen.axis], shape[seen.axis]).reshape(1, -1))
            if seen.moments is not None and not seen.normalized_first:
                x = self._normalize(x, seen)
            if seen.counts is not None:
                x = torch.minimum(torch.floor(x + 0.5).clamp(min=0), torch.tensor(seen.counts - 1.0).float())
            prepared[seen.key] = x if seen.space.shape else x.reshape(1)
        state = tuple(given[name] for name in self.state_names)
        return *self.head.compute(prepared.get(None, prepared), state), *kept

    def _normalize(self, x: Any, seen: Observation) -> Any:
        assert seen.moments is not None and self.statistics is not None
        mean, std = seen.moments[0], (seen.moments[1] + self.statistics.epsilon) ** 0.5
        x = (x - torch.tensor(mean, dtype=torch.float32)) / torch.tensor(std, dtype=torch.float32)
        return x.clamp(-self.statistics.clip, self.statistics.clip) if self.statistics.clip < 1e38 else x
