"""Reductions, choices among values, and running totals."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...graph.work import Work
from ..core import check_size
from ..trace import rows
from ..trace.formulas import clip, divide_integers, log, one_hot, sqrt, truncate, where
from ..trace.values import Traced, Value, broadcast, integers, moveaxis, stack
from .registry import SourceNode, operator

_PASSES_PER_RANK = 6  # over all the values, at least
_NODES_PER_RANK = 25  # about what each of TopK's k results takes


def _reduction(name: str, formula: Callable[[Value, list[int]], Value]) -> None:
    """Register `formula`, which keeps the reduced axes, with the attributes that all reductions share."""

    @operator(name)
    def reduction(x: Value, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Value:
        chosen = [] if axes is None else integers(axes, "list of axes")
        if not chosen and not noop_with_empty_axes:
            chosen = list(range(x.ndim))
        result = formula(x, chosen)
        if x.dtype.kind in "iu" and name in ("ReduceL2", "ReduceLogSum", "ReduceLogSumExp"):
            result = truncate(result)
        gone = set() if keepdims else {axis % x.ndim for axis in chosen}
        return result.reshape([size for axis, size in enumerate(result.shape) if axis not in gone])


def _sum(x: Value, axes: list[int]) -> Value:
    return rows.reduce("ReduceSum", x, axes)


def _mean(x: Value, axes: list[int]) -> Value:
    if x.dtype.kind in "iu":
        total = _sum(x, axes)
        return divide_integers(total, np.asarray(x.size // total.size))
    return rows.reduce("ReduceMean", x, axes)


_reduction("ReduceSum", _sum)
_reduction("ReduceMean", _mean)
_reduction("ReduceMax", lambda x, axes: rows.extreme("ReduceMax", x, axes))
_reduction("ReduceMin", lambda x, axes: rows.extreme("ReduceMin", x, axes))
_reduction("ReduceProd", lambda x, axes: rows.reduce("ReduceProd", x, axes))
_reduction("ReduceL1", lambda x, axes: _sum(abs(x), axes))
_reduction("ReduceL2", lambda x, axes: sqrt(_sum(x * x, axes)))
_reduction("ReduceSumSquare", lambda x, axes: _sum(x * x, axes))
_reduction("ReduceLogSum", lambda x, axes: log(_sum(x, axes)))
_reduction("ReduceLogSumExp", rows.log_sum_exp)


@operator("ArgMax", typed_like=None)
def argmax(x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0, node: SourceNode) -> Value:
    scores = moveaxis(x, axis, -1)
    best = rows.argmax(scores, last=bool(select_last_index))
    if not select_last_index:  # an adapted model takes the first of equal scores
        node.chose(best, lambda: scores, "unknown")
    return (moveaxis(best[..., None], -1, axis) if keepdims else best).astype(np.int64)


@operator("ArgMin", typed_like=None)
def argmin(x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0, node: SourceNode) -> Value:
    return argmax(0.0 - x, axis=axis, keepdims=keepdims, select_last_index=select_last_index, node=node)


@operator("TopK", typed_like=None, limit="`k` must be a constant.")
def top_k(
    x: Value, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1, node: SourceNode
) -> tuple[Value, Value]:
    """Take the best value, and then the best of the rest, k times in all."""
    table = moveaxis(x, axis, -1)
    scores = table if largest else 0.0 - table
    count = integers(k, "k")[0]
    if not 0 < count <= table.shape[-1]:
        raise ValueError(f"it takes {count} of {table.shape[-1]} values")
    node.expect(_NODES_PER_RANK * count)
    node.trace.work.plus(Work(_PASSES_PER_RANK * table.size), count).checked(when="with this node")
    rest, values, places = clip(scores, -1e37, 1e37) if count > 1 else scores, [], []
    for _ in range(count):
        places.append(rows.argmax(rest))
        taken = one_hot(places[-1], table.shape[-1], from_end=False)
        values.append(rows.pick(table, taken))
        rest = where(taken, -1e38, rest)
    if count == 1:
        values = [rows.extreme("ReduceMax" if largest else "ReduceMin", table, keep=False)]
        node.chose(places[0], lambda: scores, "unknown")
    return stack(values, axis).astype(x.dtype), stack(places, axis).astype(np.int64)


def _triangle(count: int, exclusive: int, reverse: int) -> np.ndarray:
    """Row i marks the elements that result i of a running total takes in."""
    check_size((count, count))
    triangle = np.tri(count, k=-exclusive, dtype=bool)
    return triangle.T if reverse else triangle


@operator("CumSum", limit="The axis must be a constant.")
def cumulative_sum(x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    """A product with a triangle of ones."""
    along = integers(axis, "axis")[0]
    triangle = _triangle(x.shape[along], exclusive, reverse)
    return rows.along(x, along, triangle.astype(np.float32 if isinstance(x, Traced) else x.dtype))


@operator("CumProd", limit="The axis must be a constant.")
def cumulative_product(x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    """Each result is the product of a row that holds its own factors, filled up with ones."""
    along = integers(axis, "axis")[0]
    lines, count = moveaxis(x, along, -1), x.shape[along]
    repeated = broadcast(lines[..., None, :], (*lines.shape, count))
    table = where(_triangle(count, exclusive, reverse), repeated, np.ones((), x.dtype))
    return rows.reduce("ReduceProd", moveaxis(table, -2, along % x.ndim), keep=False)
