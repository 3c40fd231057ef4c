"""Whether one agent's actions, scores and memory are the expected ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from ..spec.plan import Plan
from ..unity import contract
from .reference import Expectation, ExpectedAction
from .result_player import ResultDecision
from .scores import BranchScores
from .steps import run_steps

TOLERANCE = 1e-4


def allowed_errors(actions: np.ndarray, tolerance: float = TOLERANCE) -> np.ndarray:
    """How far each of the right continuous `actions` may be missed. The last axis holds one decision's actions."""
    return tolerance * np.maximum(np.abs(actions), _usual_sizes(actions))


def _usual_sizes(values: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
    """A size for each column, since a value that is usually large keeps its rounding error when it passes through 0.

    Small values count as 1, unless that would hide a fault of 1% because all the columns are small.
    """
    sizes = np.abs(np.asarray(values, float))
    rows = np.where(np.isfinite(sizes), sizes, 0).reshape(math.prod(sizes.shape[:-1]), sizes.shape[-1])
    usual = np.sort(rows, 0)[len(rows) * 3 // 4]
    return np.maximum(usual, np.clip(100 * usual.max(initial=0), 0.01, 1))


class Mismatch(Exception):
    """A value that is not the expected one. `size` says how wrong it is, on the scale of the tolerance."""

    step = 0  # the decision, which the caller fills in

    def __init__(self, place: str, found: str, size: float) -> None:
        super().__init__(f"{place} {found}")
        self.place, self.size = place, size


def _errors(got: np.ndarray, want: np.ndarray, usual: np.ndarray | float) -> np.ndarray:
    errors = np.abs(got - want) / np.maximum(np.abs(want), usual)
    return np.where(np.isnan(errors), np.inf, errors)


class Judge:
    """`expected` is every decision of the proof. It shows how large each value usually is."""

    def __init__(self, plan: Plan, expected: Sequence[Expectation], tolerance: float) -> None:
        self._plan, self.tolerance = plan, tolerance
        self._greedy = _usual_sizes([want.greedy.continuous for want in expected])
        self._plain = _usual_sizes([want.plain.continuous for want in expected])
        self._memory = _usual_sizes([want.memory for want in expected])
        self._scores = [
            sorted(want.greedy.scores[branch].size for want in expected)[len(expected) * 3 // 4]
            for branch in range(len(plan.choices))
        ]

    def result(self, want: Expectation, got: ResultDecision, masks: np.ndarray) -> float:
        """Return the largest error of a continuous action, or raise Mismatch."""
        largest, allowed = 0.0, self._allowed(masks)
        for action, usual, continuous, discrete in (
            (want.greedy, self._greedy, contract.GREEDY_CONTINUOUS, contract.GREEDY_DISCRETE),
            (want.plain, self._plain, contract.CONTINUOUS, contract.DISCRETE),
        ):
            if self._plan.continuous:
                largest = max(largest, self._numbers(continuous, got.outputs[continuous], action.continuous, usual))
            if self._plan.branches:
                self._choices(discrete, got.outputs[discrete].tolist(), action, allowed)
            if discrete in got.scores:
                self._all_scores(discrete, got.scores[discrete], action, allowed)
        if want.memory.size:
            known = np.abs(want.memory) < 1e30  # a NaN here matters only once it reaches an action
            kept = np.where(known, got.outputs[contract.RECURRENT_OUT].ravel(), 0)
            self._numbers(contract.RECURRENT_OUT, kept, np.where(known, want.memory, 0), self._memory)
        return largest

    def framework(self, expected: Sequence[Expectation], predicted: Sequence[np.ndarray], own_steps: int) -> None:
        """Each of `predicted` is the continuous action after the framework's own steps, then each branch's index."""
        head, count = self._plan.continuous_head, len(expected[0].greedy.raw)
        usual = _usual_sizes([action[:count] for action in predicted])
        for want, action in zip(expected, predicted, strict=True):
            if head:
                self._numbers(
                    "the action", run_steps(want.greedy.raw, head.then[:own_steps], {}), action[:count], usual
                )
            for scores, index, size in zip(want.greedy.scores, action[count:], self._plan.choices, strict=True):
                self._choice("the action", int(index), scores, np.ones(size, bool))

    def distance(self, want: Expectation, *others: Expectation) -> float:
        """How far the mean of `others` is from `want`, on the scale of a Mismatch's size."""
        values, usual = self._compared(want)
        mean = np.mean([self._compared(other)[0] for other in others], 0)
        return float(_errors(mean, values, usual)[np.isfinite(values)].max(initial=0))

    def _compared(self, want: Expectation) -> tuple[np.ndarray, np.ndarray]:
        """All the numbers of one decision, and their usual sizes."""
        pairs = [(want.greedy.continuous, self._greedy), (want.plain.continuous, self._plain)]
        pairs.append((want.memory, self._memory))
        for scores, usual in zip(want.greedy.scores + want.plain.scores, self._scores * 2, strict=True):
            if scores.values is not None:
                pairs.append((scores.values.clip(-1e30, 1e30), np.full(len(scores.values), usual)))
        return np.concatenate([values for values, _ in pairs]), np.concatenate([usual for _, usual in pairs])

    def _numbers(self, name: str, got: np.ndarray, want: np.ndarray, usual: np.ndarray) -> float:
        errors = _errors(got, want, usual)
        if errors.max() > self.tolerance:
            i = int(errors.argmax())
            raise Mismatch(f"{name}[{i}]", f"is {got[i]:.6g} instead of {want[i]:.6g}", float(errors[i]))
        return float(errors.max())

    def _allowed(self, masks: np.ndarray) -> list[np.ndarray]:
        """The masks for each of the policy's own branches."""
        allowed = np.split(masks > 0.5, np.cumsum(self._plan.branches)[:-1])
        return [reduce(np.logical_and.outer, allowed).ravel()] if self._plan.is_flattened else allowed

    def _choices(self, name: str, chosen: Sequence[int], want: ExpectedAction, allowed: list[np.ndarray]) -> None:
        if self._plan.is_flattened:
            chosen = [int(np.ravel_multi_index(tuple(chosen), self._plan.branches, mode="clip"))]
        for branch, (index, scores, mask) in enumerate(zip(chosen, want.scores, allowed, strict=True)):
            if scores.index is not None:  # the scores must be the ones that the source's own output follows
                self._choice(f"the source's own choice {branch}", scores.index, scores, np.ones_like(mask))
            self._choice(f"{name}[{branch}]", index, scores, mask)

    def _choice(self, name: str, index: int, scores: BranchScores, allowed: np.ndarray) -> None:
        shortfall = scores.shortfall(index, allowed)
        if not shortfall <= self.tolerance:
            raise Mismatch(name, f"is {index}, which is not the best allowed action", shortfall)

    def _all_scores(self, name: str, got: list[np.ndarray], want: ExpectedAction, allowed: list[np.ndarray]) -> None:
        for branch, (row, scores, mask, usual) in enumerate(zip(got, want.scores, allowed, self._scores, strict=True)):
            place = f"{name}[{branch}]"
            if row.shape != mask.shape:
                raise Mismatch(place, f"is chosen from {row.size} scores instead of {mask.size}", np.inf)
            row = scores.arranged(row, mask) if self._plan.is_flattened else row
            if row[~mask].max(initial=-np.inf) > row[mask].min():
                raise Mismatch(place, "is chosen from scores that do not rule out the masked actions", np.inf)
            # Noise that the source adds by its own arithmetic is too sensitive to rounding for this comparison.
            if name == contract.GREEDY_DISCRETE or np.any(scores.noise):
                error = scores.error(row, mask, usual, self.tolerance)
                if error > self.tolerance:
                    raise Mismatch(place, f"is chosen from scores that are off by {error:.2g} of their size", error)
