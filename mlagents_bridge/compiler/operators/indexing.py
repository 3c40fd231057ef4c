"""Indexing"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import check_size
from ..trace import formulas as f
from ..trace import rows
from ..trace.values import Traced, Unsupported, Value, combine, fixed, integers, move, moveaxis
from .registry import operator

_COMBINE: dict[str, Callable[..., Value]] = {"add": f.add, "mul": f.mul, "max": f.maximum, "min": f.minimum}


@operator("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    """Constant indices cost nothing. Others are a one-hot times the table."""
    axis %= x.ndim
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    check_size(shape)
    if not isinstance(indices, Traced):
        return move(x, lambda array: np.take(array, indices, axis))
    flags = f.one_hot(indices.reshape(-1), x.shape[axis])
    table = moveaxis(x, axis, -1).reshape(-1, x.shape[axis])
    if isinstance(table, np.ndarray) and np.isfinite(table).all():
        picked = rows.dense(flags, table)
    else:
        picked = rows.pick(table, flags[:, None])
    return picked.reshape(indices.size, math.prod(x.shape[:axis]), -1).swapaxes(0, 1).reshape(shape)


def _grid(indices: Value, axis: int) -> list[Any]:
    """For each element of `indices`, its own place on every axis but `axis`."""
    return [None if i == axis % indices.ndim else own for i, own in enumerate(np.indices(indices.shape, sparse=True))]


@operator("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    grid = _grid(indices, axis)
    if not isinstance(indices, Traced):
        return x[tuple(indices if own is None else own for own in grid)]
    check_size((*indices.shape, x.shape[axis]))
    candidates = x[tuple(np.arange(x.shape[axis]) if own is None else own[..., None] for own in grid)]
    return rows.pick(candidates, f.one_hot(indices, x.shape[axis]))


@operator("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    depth, batches = indices.shape[-1], math.prod(x.shape[:batch_dims])
    sizes, rest = x.shape[batch_dims : batch_dims + depth], x.shape[batch_dims + depth :]
    check_size((*indices.shape[:-1], *rest))
    place: Value = np.zeros((), np.int64)
    for axis, size in enumerate(sizes):
        index = indices[..., axis]
        if isinstance(index, Traced):
            index.trace.whole_numbers.append((index, 0, size - 1))
        place = f.add(f.mul(place, size), f.add(index, f.mul(f.greater(0, index), size)))
    table = x.reshape(batches, math.prod(sizes), -1)
    places = move(place.astype(np.int64), lambda array: np.repeat(array.reshape(batches, -1, 1), table.shape[2], 2))
    return gather_elements(table, places, axis=1).reshape((*indices.shape[:-1], *rest))


def _scatter(x: Value, places: np.ndarray, updates: Value, reduction: str) -> Value:
    """Write `updates` to the flat `places` of x, in order. A place written twice takes two rounds."""
    shape, x, places, updates = x.shape, x.reshape(-1), places.ravel(), updates.reshape(-1)
    if reduction not in ("none", *_COMBINE):
        raise Unsupported(f"its reduction is {reduction}")
    waiting = np.arange(len(places))
    while len(waiting):
        now = waiting[np.unique(places[waiting], return_index=True)[1]]
        new = updates[now] if reduction == "none" else _COMBINE[reduction](x[places[now]], updates[now])
        source = np.arange(x.size)
        source[places[now]] = x.size + np.arange(len(now))
        x, waiting = combine([x, new], np.concatenate)[source], np.setdiff1d(waiting, now)
    return x.reshape(shape)


@operator("ScatterND", limit="indices are constants")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    places = np.arange(x.size).reshape(x.shape)[tuple(np.moveaxis(fixed(indices, "index"), -1, 0))]
    return _scatter(x, places, updates, reduction)


@operator("Scatter")
@operator("ScatterElements")
def scatter_elements(x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none") -> Value:
    """With indices from the observations, as in a mixture of experts: one Where for each update along the axis."""
    if not isinstance(indices, Traced):
        grid = tuple(indices if own is None else own for own in _grid(indices, axis))
        return _scatter(x, np.arange(x.size).reshape(x.shape)[grid], updates, reduction)
    result, indices, updates = (moveaxis(v, axis, -1) for v in (x, indices, updates))
    if indices.shape[:-1] != result.shape[:-1]:
        raise Unsupported("its indices are computed from the observations and cover only part of the tensor")
    for turn in range(indices.shape[-1]):
        update = updates[..., turn : turn + 1]
        new = update if reduction == "none" else _COMBINE[reduction](result, update)
        result = f.where(f.one_hot(indices[..., turn], result.shape[-1]), new, result)
    return moveaxis(result, -1, axis)


@operator("OneHot", typed_like=2, limit="the depth is a constant")
def one_hot(indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    count = integers(depth, "depth")[0]
    check_size((*indices.shape, count))
    flags = f.one_hot(indices if indices.dtype.kind in "iu" else f.cast(indices, np.dtype(np.int64)), count)
    return moveaxis(f.where(flags, values[1], values[0]), -1, axis)


@operator("Compress", limit="the condition is a constant")
def compress(x: Value, condition: Value, *, axis: int | None = None) -> Value:
    return move(x, lambda array: np.compress(fixed(condition, "condition"), array, axis))
