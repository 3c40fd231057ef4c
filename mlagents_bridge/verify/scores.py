"""The source's scores for one discrete branch, and how far a choice or other scores are from them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx

from .source import Tensors, attribute, noise_name

_FLOOR = 1e-30  # a smaller probability has underflowed
_RARE = np.log(1e-4)
_HUGE = 1e30


@dataclass(frozen=True)
class BranchScores:
    """`values` is None if a subgraph hides the scores. `index` is the source's own choice, if it makes one."""

    values: np.ndarray | None
    noise: np.ndarray | float = 0.0
    index: int | None = None
    # Numbers do not show whether they are probabilities. If they may be, this is the form that `values` is not in.
    other_form: np.ndarray | None = None
    via_logarithm: bool = False  # whether the scores may be logarithms of rounded probabilities

    @property
    def size(self) -> float:
        """What an error in these scores is measured against. A mask of -1e8 among them does not count."""
        if self.values is None:
            return 1.0
        values = self.values.clip(-_HUGE, _HUGE)
        return float(max(abs(values.max()), min(np.ptp(values), 1), 1e-2))

    def shortfall(self, chosen: int, allowed: np.ndarray) -> float:
        """How far `chosen` is behind the best allowed action, relative to the scores' size. A tie is 0."""
        if not 0 <= chosen < len(allowed) or not allowed[chosen]:
            return np.inf
        if self.values is None:
            return np.inf if self.index is not None and allowed[self.index] and chosen != self.index else 0
        values = self.values.clip(-_HUGE, _HUGE)
        if np.any(self.noise) and values[allowed].max() < _RARE and abs(np.logaddexp.reduce(values)) < 1e-3:
            return 0  # the source rounded away the only probabilities that are left
        totals = (values + self.noise)[allowed]
        scale = max(abs(totals.max()), min(np.ptp(totals), 1), 1e-2)
        return float((totals.max() - (values + self.noise)[chosen]) / scale)

    def arranged(self, got: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Scores whose order is not known, each put where the source has the score of the same rank."""
        totals = np.where(allowed, (0 if self.values is None else self.values.clip(-_HUGE)) + self.noise, -np.inf)
        return np.sort(got)[totals.argsort().argsort()]

    def error(self, got: np.ndarray, allowed: np.ndarray, usual: float, tolerance: float) -> float:
        """The largest relative error of the result's scores. A number that is added to all of them is no error."""
        noise = np.broadcast_to(self.noise, got.shape)[allowed]
        got, errors = got[allowed].astype(float).clip(-_HUGE, _HUGE) - noise, []
        for form in (self.values, self.other_form):
            if form is None:
                continue
            want = form[allowed].clip(-_HUGE, _HUGE)
            aligned = got - got.max() + want.max()
            differences = np.abs(aligned - want)
            if self.via_logarithm:  # libraries add about 1e-6 to a probability first
                top = max(form.max(), 0)
                differences[np.abs(np.exp(aligned - top) - np.exp(want - top)) < tolerance / 10] = 0
            sizes = np.maximum(np.abs(want), max(abs(want.max()), abs(got.max()), np.abs(noise).max(), usual))
            errors.append(float(np.nan_to_num((differences / sizes).max(), nan=np.inf)))
        return min(errors, default=0.0)


def logarithms(probabilities: np.ndarray) -> np.ndarray:
    """Negative numbers keep their order, so the proof fails if the spec takes logits for probabilities."""
    return np.log(np.maximum(probabilities, _FLOOR)) + np.minimum(probabilities, 0)


def scores_behind(node: onnx.NodeProto, place: int, tensors: Tensors, index: int, has_log: bool) -> BranchScores:
    """The scores that `node` weighed for element `place` of its result. `has_log`: the source has a Log node."""
    op, x = node.op_type, tensors[node.input[0]].astype(float)
    if op == "Multinomial":
        return BranchScores(x[place], tensors[noise_name(node)][place].astype(float), index, None, has_log)
    if op in ("ArgMax", "ArgMin", "TopK"):
        table = np.moveaxis(x, attribute(node, "axis", -1 if op == "TopK" else 0), -1)
        sign = -1 if op == "ArgMin" or not attribute(node, "largest", 1) else 1
        row = sign * table.reshape(-1, table.shape[-1])[place]
        if row.min() < 0 or row.max() > 1.001:
            return BranchScores(row, 0.0, index, None, has_log)
        values, other = (logarithms(row), row) if abs(row.sum() - 1) < 2e-3 else (row, logarithms(row))
        return BranchScores(values, 0.0, index, other, True)
    other = np.array(0.5) if op == "Round" else tensors[noise_name(node) if op == "Bernoulli" else node.input[1]]
    on, off = (float(side.ravel()[place]) for side in np.broadcast_arrays(x, other))
    on, off = (off, on) if op.startswith("Less") else (on, off)
    if off == 0.5 and 0 <= on <= 1:
        return BranchScores(logarithms(np.array([1 - on, on])), 0.0, index, np.array([off, on]), True)
    return BranchScores(np.array([off, on]), 0.0, index)
