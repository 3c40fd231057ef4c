"""Work along a last axis. Every other axis folds into the rows of a matrix."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import check_size
from .formulas import clip, equal, exp, keeping_infinity, log, where
from .placement import distinct_rows, place
from .values import Constant, Traced, Value, broadcast, moveaxis

# Each reduction in numpy, with its result for no elements.
_REDUCTIONS: dict[str, tuple[Any, float]] = {
    "ReduceSum": (np.sum, 0),
    "ReduceMean": (np.mean, np.nan),
    "ReduceProd": (np.prod, 1),
    "ReduceMax": (np.max, -np.inf),
    "ReduceMin": (np.min, np.inf),
}


def dense(x: Value, weights: np.ndarray, bias: np.ndarray | None = None) -> Value:
    """x @ weights.T + bias, for constant weights [outputs, inputs]."""
    if x.shape[-1] != weights.shape[1]:
        raise ValueError(f"{x.shape[-1]} values are given to a layer that takes {weights.shape[1]}")
    shape = (*x.shape[:-1], len(weights))
    check_size(shape)
    if not isinstance(x, Traced):
        return Constant.of(np.add(x @ weights.T, 0 if bias is None else bias))
    if not len(weights):
        return np.zeros(shape)
    table, which = distinct_rows(x.ids.reshape(-1, x.shape[-1]))
    bias = np.zeros(len(weights)) if bias is None else bias
    node = x.trace.core.gemm(place(x.trace, table, table.shape), weights, bias)
    return x.trace.value(node)[which].reshape(shape)


def along(x: Value, axis: int, weights: np.ndarray) -> Value:
    """`dense` on another axis than the last."""
    return moveaxis(dense(moveaxis(x, axis, -1), weights), -1, axis)


def matmul(a: Value, b: Value) -> Value:
    """The same as numpy.matmul."""
    if b.ndim == 1:
        return matmul(a, b[:, None])[..., 0]
    if a.ndim == 1:
        return matmul(a[None], b)[..., 0, :]
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    (i, k), j = a.shape[-2:], b.shape[-1]
    check_size((*batch, i, j))
    if k != b.shape[-2]:
        raise ValueError(f"shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied")
    if not isinstance(a, Traced):
        if not isinstance(b, Traced):
            return Constant.of(a @ b)
        return matmul(b.swapaxes(-1, -2), a.swapaxes(-1, -2)).swapaxes(-1, -2)
    if not isinstance(b, Traced) and math.prod(b.shape[:-2]) == 1:
        return dense(a, b.reshape(k, j).T).reshape(*batch, i, j)
    trace = a.trace
    sides = [trace.ids(broadcast(x, (*batch, *x.shape[-2:]))).reshape(math.prod(batch), -1) for x in (a, b)]
    pairs, which = distinct_rows(np.concatenate(sides, 1))
    left = place(trace, pairs[:, : i * k], (len(pairs), i, k))
    right = place(trace, pairs[:, i * k :], (len(pairs), k, j))
    return trace.value(trace.core.matmul(left, right))[which].reshape(*batch, i, j)


def reduce(op: str, x: Value, axes: Sequence[int] = (-1,), keep: bool = True) -> Value:
    """One of the five core reductions. With `keep`, the reduced axes stay, with size 1."""
    if any(not -x.ndim <= axis < x.ndim for axis in axes):
        raise ValueError(f"a tensor of rank {x.ndim} has no axes {list(axes)}")
    axes = sorted({axis % x.ndim for axis in axes})
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes]
    count, (function, empty) = math.prod(x.shape[axis] for axis in axes), _REDUCTIONS[op]
    if count == 0:
        return np.full(shape, empty)
    if count == 1:
        return x.reshape(shape)
    if not isinstance(x, Traced):
        return Constant.of(function(np.asarray(x), axis=tuple(axes))).reshape(shape)
    table = np.moveaxis(x.ids, axes, range(-len(axes), 0)).reshape(-1, count)
    table, which = distinct_rows(table[:, np.argsort(table[0], kind="stable")])
    node = x.trace.core.reduce(op, place(x.trace, table, table.shape))
    return x.trace.value(node)[which].reshape(shape)


def extreme(op: str, x: Value, axes: Sequence[int] = (-1,), keep: bool = True) -> Value:
    """A ReduceMax or ReduceMin that keeps an infinite result infinite."""
    return keeping_infinity(lambda values: reduce(op, values, axes, keep), x)


def softmax(x: Value, axis: int = -1) -> Value:
    if not isinstance(x, Traced):
        powers = exp(x - reduce("ReduceMax", x, [axis]))
        return powers / reduce("ReduceSum", powers, [axis])
    ids = np.moveaxis(x.ids, axis, -1)
    table = ids.reshape(-1, ids.shape[-1])
    order = np.argsort(table[0], kind="stable")
    table, which = distinct_rows(table[:, order])
    result = x.trace.value(x.trace.core.softmax(place(x.trace, table, table.shape)))
    return moveaxis(result[which][:, np.argsort(order)].reshape(ids.shape), -1, axis)


def log_sum_exp(x: Value, axes: Sequence[int] = (-1,)) -> Value:
    top = clip(reduce("ReduceMax", x, axes), -3e38, 3e38)
    return log(reduce("ReduceSum", exp(x - top), axes)) + top


def log_softmax(x: Value, axis: int = -1) -> Value:
    shifted = x - reduce("ReduceMax", x, [axis])
    return shifted - log(reduce("ReduceSum", exp(shifted), [axis]))


def argmax(x: Value, last: bool = False) -> Value:
    """The place of the first (or last) maximum in each row, as a float: no engine computes well with integers."""
    count = x.shape[-1]
    if not isinstance(x, Traced):
        return np.asarray(count - 1 - np.argmax(x[..., ::-1], -1) if last else np.argmax(x, -1))
    finite = clip(x, -1e38, 1e38)
    is_top = equal(finite, reduce("ReduceMax", finite))
    if last:
        return reduce("ReduceMax", is_top * np.arange(count), keep=False)
    return count - reduce("ReduceMax", is_top * np.arange(count, 0, -1), keep=False)


def pick(table: Value, flags: Value) -> Value:
    """The element of each row of `table` that one-hot `flags` mark. An infinity elsewhere in the row does no harm."""
    if isinstance(table, Traced) or not np.isfinite(table).all():
        return reduce("ReduceSum", where(flags, table, 0.0), keep=False)
    return reduce("ReduceSum", flags * table, keep=False)
