"""ML-Agents' continuous and discrete actions, as one value of a Gymnasium action space."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import AgentError
from ..report import Finding
from .policy import Actions, Policy, describe_actions
from .spaces import assemble, leaves


class Actuators:
    """Boxes take the continuous values in order, and the other spaces take the branches in order."""

    def __init__(self, space: Any, policy: Policy) -> None:
        self._space, self._branches = space, policy.branches
        self._parts = [leaf.space for leaf in leaves(space)]
        self._outside = ""
        boxes = [part for part in self._parts if isinstance(part, spaces.Box)]
        if any(box.dtype.kind != "f" for box in boxes):
            raise AgentError(
                "The environment's actions are a Box of whole numbers, which would cut off a continuous action. "
                "Wrap it to take a Box of floats, or a MultiDiscrete.",
                "environment-mismatch",
            )
        continuous = sum(math.prod(box.shape) for box in boxes)
        branches = tuple(size for part in self._parts for size in _branch_sizes(part))
        self.joint = len(policy.branches) > 1 and branches == (math.prod(policy.branches),)
        if continuous != policy.continuous or not (self.joint or branches == policy.branches):
            raise AgentError(
                f"The actions of {policy.name} are {describe_actions(policy.continuous, policy.branches)}, but the "
                f"environment takes {describe_actions(continuous, branches)}. "
                "Check that it is the one the policy was trained in.",
                "environment-mismatch",
            )

    @property
    def findings(self) -> tuple[Finding, ...]:
        message = (
            f"The model gave {self._outside}. It was passed on unchanged, as Unity would. "
            "If the trainer clipped or rescaled its actions, add that step to actions.continuous.then in the spec."
        )
        return (Finding("warning", "action-out-of-bounds", message),) if self._outside else ()

    def write(self, actions: Actions) -> Any:
        """The action of the first agent."""
        choices = actions.discrete[0].tolist()
        if self.joint:
            choices = [int(np.ravel_multi_index(choices, self._branches))]
        continuous, discrete = iter(actions.continuous[0]), iter(choices)
        return assemble(self._space, iter([self._fill(part, continuous, discrete) for part in self._parts]))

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


def _branch_sizes(space: Any) -> list[int]:
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return [int(size) for size in space.nvec.ravel()]
    return [2] * math.prod(space.shape) if isinstance(space, spaces.MultiBinary) else []
