"""Turn ML-Agents' actions into a Gymnasium action, and a Gymnasium action mask into ML-Agents' mask."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces

from ..errors import AgentError
from ..report import Finding, note, warning
from .gym_sensors import MASK_KEYS, subspaces
from .model_runner import ActionBuffers, AgentModel, describe_actions


class GymActuators:
    """Boxes take the continuous values in order, and the other spaces take the branches in order."""

    def __init__(self, space: Any, model: AgentModel) -> None:
        self._space, self._branches = space, model.branches
        self._parts = [part.space for part in subspaces(space)]
        self._outside = ""
        boxes = [part for part in self._parts if isinstance(part, spaces.Box)]
        if any(box.dtype.kind != "f" for box in boxes):
            problem = "The environment takes a Box of whole numbers, which would cut off a continuous action."
            fix = "Wrap the environment so that it takes a Box of floats, or a MultiDiscrete."
            raise AgentError(problem, "environment-mismatch", fix=fix)
        continuous = sum(math.prod(box.shape) for box in boxes)
        branches = tuple(size for part in self._parts for size in _branch_sizes(part))
        self.joint = len(model.branches) > 1 and branches == (math.prod(model.branches),)
        if continuous != model.continuous or not (self.joint or branches == model.branches):
            own, taken = describe_actions(model.continuous, model.branches), describe_actions(continuous, branches)
            problem = f"The model's actions are {own}, but the environment takes {taken}."
            fix = "Check that the policy was trained in this environment."
            raise AgentError(problem, "environment-mismatch", place=model.name, fix=fix)

    @property
    def findings(self) -> tuple[Finding, ...]:
        problem = f"The model gave {self._outside}. The action was passed on unchanged, as it would be in Unity."
        fix = "If the trainer clipped or rescaled its actions, add that step to actions.continuous.then in the spec."
        return (warning("action-out-of-bounds", problem, fix=fix),) if self._outside else ()

    def write(self, actions: ActionBuffers) -> Any:
        """The action of the first agent."""
        choices = actions.discrete[0].tolist()
        if self.joint:
            choices = [int(np.ravel_multi_index(choices, self._branches))]
        continuous, discrete = iter(actions.continuous[0]), iter(choices)
        return _assemble(self._space, iter([self._fill(part, continuous, discrete) for part in self._parts]))

    def _fill(self, space: Any, continuous: Iterator[float], discrete: Iterator[int]) -> Any:
        if isinstance(space, spaces.Discrete):
            return int(space.start) + next(discrete)
        source = continuous if isinstance(space, spaces.Box) else discrete
        values = np.array(list(itertools.islice(source, math.prod(space.shape))), space.dtype).reshape(space.shape)
        if isinstance(space, spaces.Box):
            self._watch_bounds(space, values)
        return values + space.start if isinstance(space, spaces.MultiDiscrete) else values

    def _watch_bounds(self, box: Any, values: np.ndarray) -> None:
        outside = ~np.isclose(values, np.clip(values, box.low, box.high), atol=1e-5)
        if outside.any() and not self._outside:
            value, low, high = (np.ravel(array)[np.argmax(outside)] for array in (values, box.low, box.high))
            self._outside = f"the action {value:.4g}, where the environment takes {low:.4g} to {high:.4g}"


def _assemble(space: Any, values: Iterator[Any]) -> Any:
    """Build a value of `space` from one value for each of its subspaces."""
    if isinstance(space, spaces.Dict):
        return {key: _assemble(inner, values) for key, inner in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(inner, values) for inner in space.spaces)
    return next(values)


def _branch_sizes(space: Any) -> list[int]:
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return [int(size) for size in space.nvec.ravel()]
    return [2] * math.prod(space.shape) if isinstance(space, spaces.MultiBinary) else []


class GymActionMasks:
    """In a mask, true means allowed. With `joint`, the environment has one action for each combination of branches."""

    def __init__(self, env: Any, branches: tuple[int, ...], joint: bool) -> None:
        self._branches, self._joint = branches, joint
        self._method = mask_method(env)
        self._source = ""

    @property
    def findings(self) -> tuple[Finding, ...]:
        fix = "The Unity agent must mask the same actions in WriteDiscreteActionMask."
        return (note("action-masks", f"Actions were masked by {self._source}.", fix=fix),) if self._source else ()

    def read(self, observation: Any, info: Any) -> np.ndarray:
        """The mask has the shape [1, sum of the branch sizes]."""
        mask = self._find(observation, info) if self._branches else None
        if mask is None:
            return np.ones((1, sum(self._branches)), np.float32)
        allowed = flat_mask(mask) != 0
        size = math.prod(self._branches) if self._joint else sum(self._branches)
        if allowed.size != size:
            self._refuse(f"has {allowed.size} entries, but needs {size}", "Give one entry for each action.")
        parts = self._per_branch(allowed) if self._joint else np.split(allowed, np.cumsum(self._branches)[:-1])
        if not all(part.any() for part in parts):
            self._refuse("forbids every action of a branch", "Allow at least one. True or 1 means allowed.")
        return np.concatenate(parts)[None].astype(np.float32)

    def _find(self, observation: Any, info: Any) -> Any:
        if self._method:
            self._source = "env.action_masks()"
            return self._method()
        for name, holder in (("info", info), ("observation", observation)):
            for key in MASK_KEYS:
                if isinstance(holder, Mapping) and holder.get(key) is not None:
                    self._source = f'{name}["{key}"]'
                    return holder[key]
        return None

    def _per_branch(self, allowed: np.ndarray) -> list[np.ndarray]:
        table = allowed.reshape(self._branches)
        parts = [np.isin(np.arange(size), used) for size, used in zip(self._branches, table.nonzero(), strict=True)]
        if not np.array_equal(functools.reduce(np.logical_and.outer, parts), table):
            self._refuse("forbids a combination of actions", "ML-Agents cannot do that: mask each branch by itself.")
        return parts

    def _refuse(self, fault: str, fix: str) -> NoReturn:
        raise AgentError(f"The action mask {fault}.", "environment-mismatch", place=self._source, fix=fix)


def mask_method(env: Any) -> Any:
    """Find the method that sb3-contrib uses. Wrappers do not pass attributes on, so each wrapper is asked."""
    try:
        method = env.get_wrapper_attr("action_masks")
    except AttributeError:
        return None
    return method if callable(method) else None


def flat_mask(mask: Any) -> np.ndarray:
    """Flatten a mask, which is either one array or one array for each branch."""
    if isinstance(mask, Mapping):
        mask = list(mask.values())
    return (
        np.concatenate([flat_mask(part) for part in mask])
        if isinstance(mask, list | tuple) and mask
        else np.ravel(mask)
    )
