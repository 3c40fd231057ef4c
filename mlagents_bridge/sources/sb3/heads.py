"""The end of each kind of policy: the numbers that it chooses its action from, and what `predict` does to them."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from ...errors import ModelError
from ...spec.model import Continuous, Discrete, Selection
from ...spec.steps import Clip, Numbers, Offset, Rescale, Scale, Simple, Step
from ...text import plain
from ..source import Notes, TrainedActions
from .stages import Elementwise

_CATEGORICAL = {"CategoricalDistribution", "MultiCategoricalDistribution", "MaskableCategoricalDistribution"}
_CATEGORICAL |= {"MaskableMultiCategoricalDistribution", "MaskableBernoulliDistribution"}
_GAUSSIAN = {"DiagGaussianDistribution", "SquashedDiagGaussianDistribution", "StateDependentNoiseDistribution"}


@dataclass(frozen=True)
class PolicyHead:
    """`compute(observation, lstm_state)` gives a tensor for each of `outputs`, followed by the next state."""

    outputs: tuple[str, ...]
    compute: Callable[[Any, tuple], tuple]
    squashed: bool = False  # by a tanh that `compute` leaves out


def head_of(policy: Any) -> PolicyHead:
    actor = policy if hasattr(policy, "action_dist") else getattr(policy, "actor", None)
    distribution = getattr(actor, "action_dist", None)
    kind = type(distribution).__name__
    if kind in _GAUSSIAN:
        spread = "std" if kind == "StateDependentNoiseDistribution" else "log_std"
        squashed = kind.startswith("Squashed") or getattr(distribution, "bijector", None) is not None
        return PolicyHead(("mean", spread), lambda *given: _gaussian(actor, *given), squashed)
    if kind in _CATEGORICAL or kind == "BernoulliDistribution":
        return PolicyHead(("logits",), lambda *given: _logits(policy, kind == "BernoulliDistribution", *given))
    if hasattr(policy, "q_net"):
        return PolicyHead(("q_values",), lambda observation, _: (policy.q_net(observation),))
    if hasattr(policy, "quantile_net"):
        return PolicyHead(("q_values",), lambda observation, _: (policy.quantile_net(observation).mean(dim=1),))
    name = "action" if isinstance(policy.action_space, spaces.Box) else "indices"
    return PolicyHead((name,), lambda observation, state: _greedy(policy, observation, state))


def _parameters(actor: Any, observation: Any, state: tuple) -> tuple[list[Any], tuple]:
    """What the policy's own code builds its distribution from, so that overridden methods count."""
    if not hasattr(actor, "get_distribution"):
        mean, log_std, extra = actor.get_action_dist_params(observation)
        return [mean, log_std, *extra.values()], ()
    found: list[Any] = []
    distribution, recorder = actor.action_dist, copy.copy(actor.action_dist)

    def record(*args: Any, **kwargs: Any) -> Any:
        found[:] = [*args, *kwargs.values()]
        return recorder

    recorder.proba_distribution, actor.action_dist = record, recorder
    try:
        if state:
            state = tuple(actor.get_distribution(observation, state, torch.zeros(1))[1])
        else:
            actor.get_distribution(observation)
    finally:
        actor.action_dist = distribution
    return found, state


def _gaussian(actor: Any, observation: Any, state: tuple) -> tuple:
    (mean, log_std, *latent), state = _parameters(actor, observation, state)
    if not latent:
        return mean, log_std.expand_as(mean), *state
    # gSDE: the noise is a random linear function of the last features.
    distribution = actor.action_dist
    variance = torch.mm(latent[0] * latent[0], distribution.get_std(log_std) ** 2)
    return mean, torch.sqrt(variance + distribution.epsilon), *state


def _logits(policy: Any, switches: bool, observation: Any, state: tuple) -> tuple:
    (logits,), state = _parameters(policy, observation, state)
    if switches:  # a switch is a branch of two, whose logits are 0 for off and its own for on
        count = math.prod(policy.action_space.shape)
        logits = torch.mm(logits, torch.from_numpy(np.eye(2 * count, dtype=np.float32)[1::2].copy()))
    return logits, *state


def _greedy(policy: Any, observation: Any, state: tuple) -> tuple:
    if not state:
        return (policy._predict(observation, deterministic=True).reshape(1, -1),)
    action, state = policy._predict(observation, state, torch.zeros(1), deterministic=True)
    return action.reshape(1, -1), *state


def actions_of(
    policy: Any, head: PolicyHead, names: list[str], wrappers: Sequence[tuple[str, Elementwise]], notes: Notes
) -> TrainedActions:
    """`names` are the graph's names for the head's outputs."""
    space, scores = policy.action_space, (Selection(names[0]),)
    if isinstance(space, spaces.Box):
        spread = {head.outputs[1]: Selection(names[1])} if len(head.outputs) > 1 else {}
        steps = (*_steps(policy, head, notes), *_wrapper_steps(wrappers, notes))
        continuous = Continuous(scores, spread.get("std"), spread.get("log_std"), steps)
        return TrainedActions(continuous, math.prod(space.shape))
    if isinstance(space, spaces.Discrete):
        branches = [space.n]
    elif isinstance(space, spaces.MultiDiscrete):
        branches = list(np.ravel(space.nvec))
    elif isinstance(space, spaces.MultiBinary):
        branches = [2] * math.prod(space.shape)
        notes.note("switches", f"Each of the {len(branches)} switches is a branch of size 2: 0 is off and 1 is on.")
    else:
        problem = f"Unity has no actions like those of the policy's {plain(type(space).__name__)} space."
        raise ModelError(problem, fix="Train with a Box, Discrete, MultiDiscrete or MultiBinary action space.")
    return TrainedActions(discrete=Discrete(scores, head.outputs[0]), branches=tuple(int(size) for size in branches))


def _wrapper_steps(wrappers: Sequence[tuple[str, Elementwise]], notes: Notes) -> Iterator[Step]:
    def numbers(values: np.ndarray) -> Numbers:
        each = tuple(np.ravel(values).tolist())
        return each[:1] if len(set(each)) == 1 else each

    for _, found in wrappers:
        if np.any(found.scale != 1):
            yield Scale(numbers(found.scale))
        if np.any(found.offset):
            yield Offset(numbers(found.offset))
        if np.isfinite([found.low, found.high]).any():
            yield Clip(numbers(found.low), numbers(found.high))
    if wrappers:
        notes.note("wrappers", f"Actions go through {', then '.join(name for name, _ in wrappers)}, as in training.")


def _steps(policy: Any, head: PolicyHead, notes: Notes) -> tuple[Step, ...]:
    low, high = (
        tuple(np.ravel(bound).astype(float).tolist()) for bound in (policy.action_space.low, policy.action_space.high)
    )
    if len(set(low)) == len(set(high)) == 1:
        low, high = low[:1], high[:1]
    bounds = ", ".join(f"{a:g}..{b:g}" for a, b in list(zip(low, high, strict=True))[:8]) + ", ..." * (len(low) > 8)
    tanh: tuple[Step, ...] = (Simple("tanh"),) if head.squashed else ()
    if policy.squash_output:
        notes.note("action-bounds", f"Actions are squashed and rescaled to {bounds}, as predict does.")
        return tanh if (low, high) == ((-1,), (1,)) else (*tanh, Rescale(low, high))
    if (low, high) == ((-math.inf,), (math.inf,)):
        return tanh
    notes.note("action-bounds", f"Actions are clipped to {bounds}, as predict does.")
    return (*tanh, Clip(low, high))
