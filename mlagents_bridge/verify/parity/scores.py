"""Discrete actions in plain numpy: what each branch scored, and whether a choice was the best allowed one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx

from .source import Tensors, noise_name, setting

_FLOOR = 1e-30  # a smaller probability has underflowed
_RARE = np.log(1e-4)


@dataclass(frozen=True)
class Scores:
    """One branch's. `values` is None where a subgraph hides them; `index` is the source's own choice, if any."""

    values: np.ndarray | None
    noise: np.ndarray | float = 0.0
    index: int | None = None

    def shortfall(self, chosen: int, allowed: np.ndarray) -> float:
        """How far `chosen` is behind the best allowed action, relative to the scores' size. A tie is 0."""
        if not 0 <= chosen < len(allowed) or not allowed[chosen]:
            return np.inf
        if self.values is None:
            return np.inf if self.index is not None and allowed[self.index] and chosen != self.index else 0
        values = np.clip(self.values, -1e30, 1e30)
        if np.any(self.noise) and values[allowed].max() < _RARE and abs(np.logaddexp.reduce(values)) < 1e-3:
            return 0  # the source rounded away the only probabilities that are left
        totals = (values + self.noise)[allowed]
        scale = max(abs(totals.max()), min(np.ptp(totals), 1), 1e-2)
        return float((totals.max() - (values + self.noise)[chosen]) / scale)


def of_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Their logarithms. A negative number keeps its order, so that calling logits probabilities fails the proof."""
    return np.log(np.maximum(probabilities, _FLOOR)) + np.minimum(probabilities, 0)


def behind(node: onnx.NodeProto, place: int, tensors: Tensors, index: int) -> Scores:
    """The scores that `node` weighed for element `place` of its result."""
    op, x = node.op_type, tensors[node.input[0]].astype(float)
    if op == "Multinomial":
        return Scores(x[place], tensors[noise_name(node)][place].astype(float), index)
    if op in ("ArgMax", "ArgMin", "TopK"):
        table = np.moveaxis(x, setting(node, "axis", -1 if op == "TopK" else 0), -1)
        row = table.reshape(-1, table.shape[-1])[place] * (
            -1 if op == "ArgMin" or not setting(node, "largest", 1) else 1
        )
        return Scores(of_probabilities(row) if row.min() >= 0 and abs(row.sum() - 1) < 2e-3 else row, 0.0, index)
    other = np.array(0.5) if op == "Round" else tensors[noise_name(node) if op == "Bernoulli" else node.input[1]]
    on, off = (float(side.ravel()[place]) for side in np.broadcast_arrays(x, other))
    on, off = (off, on) if op.startswith("Less") else (on, off)
    pair = of_probabilities(np.array([1 - on, on])) if off == 0.5 and 0 <= on <= 1 else np.array([off, on])
    return Scores(pair, 0.0, index)
