"""Whether one agent's actions are the expected ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from ..spec.plan import Plan
from ..unity import contract
from .reference import BranchScores, Expectation, ExpectedAction
from .source import Tensors
from .steps import run_steps

TOLERANCE = 1e-4


def allowed_errors(actions: np.ndarray, tolerance: float = TOLERANCE) -> np.ndarray:
    """How far each of the right continuous `actions` may be missed. The last axis holds one decision's actions.

    An action that is usually large keeps its rounding error when it passes through 0, so its usual size counts as well
    as its own. Small actions count as 1, unless that would hide a fault of 1% in a policy whose actions are all small.
    """
    sizes = np.abs(np.asarray(actions, float))
    rows = np.where(np.isfinite(sizes), sizes, 0).reshape(math.prod(sizes.shape[:-1]), sizes.shape[-1])
    usual = np.sort(rows, 0)[len(rows) * 3 // 4]
    least = np.clip(100 * usual.max(initial=0), 0.01, 1)
    return tolerance * np.maximum(sizes, np.maximum(usual, least))


class Mismatch(Exception):
    """An action that is not the expected one, at decision `step`. `size` says how wrong it is."""

    def __init__(self, place: str, found: str, step: int, size: float) -> None:
        super().__init__(f"{place} {found}")
        self.place, self.step, self.size = place, step, size


def _error(got: np.ndarray, want: np.ndarray) -> np.ndarray:
    """The error is absolute for small numbers, and relative for large ones."""
    errors = np.abs(got - want) / np.maximum(np.abs(want), 1)
    return np.where(np.isnan(errors), np.inf, errors)


class Judge:
    def __init__(self, plan: Plan, tolerance: float) -> None:
        self._plan, self.tolerance = plan, tolerance

    def result(self, want: Expectation, got: Tensors, masks: np.ndarray, step: int) -> float:
        """Return the largest error of a continuous action, or raise Mismatch."""
        largest = 0.0
        for action, continuous, discrete in (
            (want.greedy, contract.GREEDY_CONTINUOUS, contract.GREEDY_DISCRETE),
            (want.plain, contract.CONTINUOUS, contract.DISCRETE),
        ):
            if self._plan.continuous:
                largest = max(largest, self._continuous(continuous, got[continuous], action.continuous, step))
            if self._plan.branches:
                self._discrete(discrete, got[discrete].tolist(), action, masks, step)
        return largest

    def framework(self, want: Expectation, predicted: np.ndarray, own_steps: int) -> None:
        """`predicted` is the continuous action after the framework's own steps, then an index for each branch."""
        head, count = self._plan.continuous_head, len(want.greedy.raw)
        if head:
            self._continuous("the action", run_steps(want.greedy.raw, head.then[:own_steps], {}), predicted[:count], 0)
        for scores, index, size in zip(want.greedy.scores, predicted[count:], self._plan.choices, strict=True):
            self._choice("the action", int(index), scores, np.ones(size, bool), 0)

    def distance(self, first: Expectation, second: Expectation) -> float:
        """How far apart two expectations are, on the scale of a Mismatch's size."""
        errors = []
        for a, b in ((first.plain, second.plain), (first.greedy, second.greedy)):
            errors.append(_error(a.continuous, b.continuous))
            pairs = [(x.values, y.values) for x, y in zip(a.scores, b.scores, strict=True)]
            errors += [_error(x.clip(-1e30), y.clip(-1e30)) for x, y in pairs if x is not None and y is not None]
        return float(np.concatenate(errors).max(initial=0))

    def _continuous(self, name: str, got: np.ndarray, want: np.ndarray, step: int) -> float:
        errors = _error(got, want)
        if errors.max() > self.tolerance:
            i = int(errors.argmax())
            raise Mismatch(f"{name}[{i}]", f"is {got[i]:.6g} instead of {want[i]:.6g}", step, float(errors[i]))
        return float(errors.max())

    def _discrete(self, name: str, chosen: Sequence[int], want: ExpectedAction, masks: np.ndarray, step: int) -> None:
        allowed = np.split(masks > 0.5, np.cumsum(self._plan.branches)[:-1])
        if self._plan.choices != self._plan.branches:
            chosen = [int(np.ravel_multi_index(tuple(chosen), self._plan.branches, mode="clip"))]
            allowed = [reduce(np.logical_and.outer, allowed).ravel()]
        for branch, (index, scores, mask) in enumerate(zip(chosen, want.scores, allowed, strict=True)):
            if scores.index is not None:  # the scores must be the ones that the source's own output follows
                self._choice(f"the source's own choice {branch}", scores.index, scores, np.ones_like(mask), step)
            self._choice(f"{name}[{branch}]", index, scores, mask, step)

    def _choice(self, name: str, index: int, scores: BranchScores, allowed: np.ndarray, step: int) -> None:
        shortfall = scores.shortfall(index, allowed)
        if not shortfall <= self.tolerance:
            raise Mismatch(name, f"is {index}, which is not the best allowed action", step, shortfall)
