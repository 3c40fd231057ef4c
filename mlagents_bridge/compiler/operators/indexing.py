"""Reading and writing by index. Constant indices only move elements. Computed indices need nodes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from operator import add, mul
from typing import Any

import numpy as np

from ..core import check_size
from ..trace import rows
from ..trace.formulas import cast, greater, maximum, minimum, one_hot, where
from ..trace.placement import place
from ..trace.values import Traced, Unsupported, Value, broadcast, combine, fixed, integers, move, moveaxis
from .registry import SourceNode, operator

_NODES_PER_UPDATE = 10
_COMBINE: dict[str, Callable[..., Value]] = {"add": add, "mul": mul, "max": maximum, "min": minimum}


@operator("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    """Constant indices cost no node. Computed indices read a constant table directly, and others by one-hot rows."""
    axis %= x.ndim
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    check_size(shape)
    if not isinstance(indices, Traced):
        return move(x, lambda array: np.take(array, indices, axis))
    table = moveaxis(x, axis, 0).reshape(x.shape[axis], -1)
    if isinstance(table, np.ndarray) and table.size and np.isfinite(table).all():
        picked = _look_up(table, indices.reshape(-1))
    else:
        picked = rows.pick(table.swapaxes(0, 1), one_hot(indices.reshape(-1), x.shape[axis])[:, None])
    return picked.reshape(indices.size, math.prod(x.shape[:axis]), -1).swapaxes(0, 1).reshape(shape)


def _look_up(table: np.ndarray, indices: Traced) -> Value:
    trace = indices.trace
    trace.whole_numbers.append((indices, 0, len(table) - 1))
    from_start = indices if indices.dtype.kind in "ub" else indices + greater(0, indices) * float(len(table))
    distinct, which = np.unique(trace.ids(from_start), return_inverse=True)
    return trace.value(trace.core.lookup(place(trace, distinct, (1, len(distinct))), table))[which]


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
    return rows.pick(candidates, one_hot(indices, x.shape[axis]))


def _flat_places(indices: Value, sizes: Sequence[int]) -> Value:
    """Coordinates along the last axis of `indices`, as places in a flattened table of `sizes`."""
    flat: Value = np.zeros((), np.int64)
    for axis, size in enumerate(sizes):
        index = indices[..., axis]
        if isinstance(index, Traced):
            index.trace.whole_numbers.append((index, 0, size - 1))
        from_start = index + greater(0, index) * size
        flat = flat * size + from_start
    return flat.astype(np.int64)


@operator("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    depth, batches = indices.shape[-1], math.prod(x.shape[:batch_dims])
    sizes, rest = x.shape[batch_dims : batch_dims + depth], x.shape[batch_dims + depth :]
    check_size((*indices.shape[:-1], *rest))
    table = x.reshape(batches, math.prod(sizes), -1)
    places = _flat_places(indices, sizes).reshape(batches, -1, 1)
    if batches == 1:
        return gather(table[0], places).reshape((*indices.shape[:-1], *rest))
    places = broadcast(places, (*places.shape[:2], table.shape[2]))
    return gather_elements(table, places, axis=1).reshape((*indices.shape[:-1], *rest))


def _updated(old: Value, update: Value, reduction: str) -> Value:
    if reduction not in ("none", *_COMBINE):
        raise Unsupported(f"its reduction {reduction} is not supported")
    return update if reduction == "none" else _COMBINE[reduction](old, update)


def scatter(
    x: Value, indices: np.ndarray, updates: Value, axis: int | None, reduction: str, present: Value | None = None
) -> Value:
    """ScatterElements along `axis`, or ScatterND if `axis` is None. Only the `present` updates are made."""
    if axis is None:
        check_size((*indices.shape[:-1], *x.shape[indices.shape[-1] :]))
        index = tuple(np.moveaxis(indices, -1, 0))
    else:
        index = tuple(indices if own is None else own for own in _grid(indices, axis))
    places = np.arange(x.size).reshape(x.shape)[index].ravel()
    flat, updates = x.reshape(-1), updates.reshape(len(places))
    waiting = np.arange(len(places))
    while len(waiting):  # a place that is written twice takes two rounds
        now = waiting[np.unique(places[waiting], return_index=True)[1]]
        old = flat[places[now]]
        new = _updated(old, updates[now], reduction)
        if present is not None:
            new = where(present.reshape(-1)[now], new, old)
        source = np.arange(x.size)
        source[places[now]] = x.size + np.arange(len(now))
        flat, waiting = combine([flat, new], np.concatenate)[source], np.setdiff1d(waiting, now)
    return flat.reshape(x.shape)


@operator("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none", node: SourceNode) -> Value:
    """If the indices are computed, each update costs one Where."""
    if not isinstance(indices, Traced):
        return scatter(x, indices, updates, None, reduction)
    sizes = x.shape[: indices.shape[-1]]
    places = _flat_places(indices, sizes).reshape(-1)
    table, updates = x.reshape(math.prod(sizes), -1), updates.reshape(places.size, -1)
    node.expect(_NODES_PER_UPDATE * places.size)
    for turn in range(places.size):
        is_here = one_hot(places[turn], table.shape[0], from_end=False)
        table = where(is_here[:, None], _updated(table, updates[turn], reduction), table)
    return table.reshape(x.shape)


@operator("Scatter")
@operator("ScatterElements")
def scatter_elements(
    x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none", node: SourceNode
) -> Value:
    """If the indices are computed, as in a mixture of experts, each update along the axis costs one Where."""
    if not isinstance(indices, Traced):
        return scatter(x, indices, updates, axis, reduction)
    result, indices, updates = (moveaxis(v, axis, -1) for v in (x, indices, updates))
    if indices.shape[:-1] != result.shape[:-1]:
        raise Unsupported("its indices are computed from the observations and cover only part of the tensor")
    node.expect(_NODES_PER_UPDATE * indices.shape[-1])
    for turn in range(indices.shape[-1]):
        new = _updated(result, updates[..., turn : turn + 1], reduction)
        result = where(one_hot(indices[..., turn], result.shape[-1]), new, result)
    return moveaxis(result, -1, axis)


@operator("OneHot", typed_like=2, limit="The depth must be a constant.")
def one_hot_(indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    count = integers(depth, "depth")[0]
    check_size((*indices.shape, count))
    flags = one_hot(indices if indices.dtype.kind in "iu" else cast(indices, np.dtype(np.int64)), count)
    return moveaxis(where(flags, values[1], values[0]), -1, axis)


@operator("Compress", limit="The condition must be a constant.")
def compress(x: Value, condition: Value, *, axis: int | None = None) -> Value:
    return move(x, lambda array: np.compress(fixed(condition, "condition"), array, axis))


@operator("ReverseSequence", limit="The lengths must be constants.")
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    ends, steps = fixed(lengths, "length")[:, None], np.arange(x.shape[time_axis])
    source = np.where(steps < ends, ends - 1 - steps, steps)
    return x.swapaxes(0, batch_axis)[np.arange(len(ends))[:, None], source].swapaxes(0, batch_axis)
