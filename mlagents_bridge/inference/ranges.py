"""The range of a tensor, found by trying numbers on the elementwise steps that end it."""

from __future__ import annotations

import numpy as np

from ..compiler.nodes import ELEMENTWISE
from ..compiler.trace.values import Traced, Value, explain, owner_number

_TRIED = np.array([-1e30, -30, -5, -1, 0, 1, 5, 30, 1e30])[:, None]
_ENDLESS = 1e9
_DEPTH = 12  # elementwise steps; squashing and rescaling take fewer

# The free tensor that the steps start from (None for a constant), and their result for each number tried in its place.
_Curve = tuple[bytes | None, np.ndarray]


def limits_of(value: Value) -> tuple[float, float]:
    """The lowest and highest that any element can be. Infinite where the last steps set no limit."""
    with np.errstate(all="ignore"):
        results = np.concatenate([_curve(part, _DEPTH, {})[1].ravel() for part in by_owner(value)])
    results = results[~np.isnan(results)]
    low, high = (float(results.min()), float(results.max())) if results.size else (-np.inf, np.inf)
    return -np.inf if low < -_ENDLESS else low, np.inf if high > _ENDLESS else high


def by_owner(value: Value) -> list[Value]:
    """The flattened value, cut wherever another node takes over."""
    flat = value.reshape(-1)
    if not isinstance(flat, Traced):
        return [flat]
    cuts = np.flatnonzero(np.diff(owner_number(flat.ids))) + 1
    return [flat.trace.settled(ids, flat.dtype) for ids in np.split(flat.ids, cuts)]


def _curve(x: Value, depth: int, known: dict[bytes, _Curve]) -> _Curve:
    if not isinstance(x, Traced):
        return None, np.asarray(x, float).reshape(1, -1)
    key = x.ids.tobytes()
    if key not in known:
        known[key] = (key, _TRIED)
        node, operands = (explain(x) if depth else None) or (None, [])
        if node and node.op in ELEMENTWISE:
            curves = [_curve(operand, depth - 1, known) for operand in operands]
            starts = {start for start, _ in curves if start is not None}
            if len(starts) == 1:  # with two free tensors, their combination is the free one
                results = ELEMENTWISE[node.op](*(results for _, results in curves), **node.attrs)
                known[key] = (starts.pop(), np.asarray(results, float))
    return known[key]
