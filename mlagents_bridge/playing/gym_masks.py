"""A Gymnasium environment's action mask, as ML-Agents' `action_masks` input. In both, true means allowed."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from ..errors import AgentError
from ..report import Finding

MASK_KEYS = ("action_mask", "action_masks")


class Masks:
    """`joint` says that the environment has one action for each combination of the branches."""

    def __init__(self, env: Any, branches: tuple[int, ...], joint: bool) -> None:
        self._branches, self._joint = branches, joint
        self._method = _mask_method(env)
        self._source = ""

    @property
    def findings(self) -> tuple[Finding, ...]:
        message = f"Actions were masked by {self._source}. The Unity agent needs the same in WriteDiscreteActionMask."
        return (Finding("note", "action-masks", message),) if self._source else ()

    def read(self, observation: Any, info: Any) -> np.ndarray:
        """[1, sum of the branch sizes]."""
        mask = self._find(observation, info) if self._branches else None
        if mask is None:
            return np.ones((1, sum(self._branches)), np.float32)
        allowed = _flat(mask) != 0
        size = math.prod(self._branches) if self._joint else sum(self._branches)
        if allowed.size != size:
            self._refuse(f"has {allowed.size} entries, where the actions need {size}")
        parts = self._per_branch(allowed) if self._joint else np.split(allowed, np.cumsum(self._branches)[:-1])
        if not all(part.any() for part in parts):
            self._refuse("forbids every action of a branch, which ML-Agents does not accept. True or 1 means allowed")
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
            self._refuse("forbids a combination of actions, and ML-Agents can only mask each branch by itself")
        return parts

    def _refuse(self, fault: str) -> NoReturn:
        raise AgentError(f"The action mask in {self._source} {fault}.", "environment-mismatch")


def _mask_method(env: Any) -> Any:
    """sb3-contrib's convention. Wrappers do not pass attributes on, so each layer is asked."""
    try:
        method = env.get_wrapper_attr("action_masks")
    except AttributeError:
        return None
    return method if callable(method) else None


def _flat(mask: Any) -> np.ndarray:
    """One array, or one for each branch."""
    if isinstance(mask, Mapping):
        mask = list(mask.values())
    return np.concatenate([_flat(part) for part in mask]) if isinstance(mask, list | tuple) and mask else np.ravel(mask)
