"""Elementwise operators. They run in the layout that their largest operand already has."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..core import check_size, image_fits
from ..nodes import ELEMENTWISE, Node
from .placement import place, runs, whole
from .values import FLOAT, Trace, Traced, Value, broadcast, combine, owner_number, owner_numbers, place_in_owner

Operand = Value | float
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Pow": 1, "Min": np.inf, "Max": -np.inf}


def apply(op: str, *operands: Operand, **attrs: float) -> Value:
    """One core operator, with numpy's broadcasting. A Where's condition is 0 or 1."""
    values = [x if isinstance(x, Traced) else np.asarray(x) for x in operands]
    shape = np.broadcast_shapes(*(x.shape for x in values))
    check_size(shape)
    traced = [x for x in values if isinstance(x, Traced)]
    if not traced:
        return np.asarray(ELEMENTWISE[op](*values, **attrs))
    if 0 in shape:
        return np.zeros(shape, FLOAT)
    if (known := _without_a_node(op, values, shape)) is not None:
        return known
    if len(traced) == 1 and len(owner_numbers(traced[0].ids)) > 1:
        is_constant, numbers = traced[0].trace.constants(traced[0].ids)
        if is_constant.any():
            return _around_constants(op, values, np.broadcast_to(is_constant, shape), numbers, attrs)
    return emit(op, values, shape, attrs)


def _without_a_node(op: str, values: list[Value], shape: tuple[int, ...]) -> Value | None:
    """x + 0, x * 1, x * 0, and a Where whose condition is known."""
    if op == "Where" and isinstance(condition := values[0], np.ndarray):
        if condition.all() or not condition.any():
            return broadcast(values[1] if condition.all() else values[2], shape)
        return combine(values[1:], lambda both: np.where(condition, both[0], both[1]))
    if op not in _NEUTRAL:
        return None
    x, constant = values[::-1] if op in ("Add", "Mul", "Min", "Max") and isinstance(values[1], Traced) else values
    if isinstance(constant, Traced):
        return None
    if (constant == _NEUTRAL[op]).all():
        return broadcast(x, shape)
    return np.zeros(shape, FLOAT) if op == "Mul" and not constant.any() else None


def _around_constants(
    op: str, values: list[Value], is_constant: np.ndarray, numbers: np.ndarray, attrs: dict[str, float]
) -> Value:
    """Constants among the elements, such as padding, stay constants."""
    shape = is_constant.shape
    known = apply(
        op, *(broadcast(numbers if isinstance(x, Traced) else x, shape)[is_constant] for x in values), **attrs
    )
    rest = apply(op, *(broadcast(x, shape)[~is_constant] for x in values), **attrs)

    def weave(parts: list[np.ndarray]) -> np.ndarray:
        result = np.empty(shape, np.result_type(*parts))
        result[is_constant], result[~is_constant] = parts
        return result

    return combine([known, rest], weave)


def emit(op: str, values: Sequence[Value], shape: tuple[int, ...], attrs: dict[str, float]) -> Traced:
    """Make the node, with no short cuts."""
    kinds = [isinstance(x, Traced) for x in values]
    lead = max((i for i, kind in enumerate(kinds) if kind), key=lambda i: (values[i].size, -i))
    trace = next(x.trace for x in values if isinstance(x, Traced))
    arrays = [x.ids if isinstance(x, Traced) else x for x in values]
    flats, places, width = _distinct(trace, arrays, kinds, lead, shape)
    for layout in _layouts(trace, flats, kinds, lead, width, columns=op != "Where"):
        constants = [None if kind else _per_column(flat, layout) for flat, kind in zip(flats, kinds, strict=True)]
        if all(kind or constant is not None for kind, constant in zip(kinds, constants, strict=True)):
            break
    inputs = [
        _operand(trace, flat, layout, may_be_column=i != lead and op != "Where") if constant is None else constant
        for i, (flat, constant) in enumerate(zip(flats, constants, strict=True))
    ]
    ids = trace.value(trace.core.elementwise(op, inputs, **attrs)).ids.ravel()
    return Traced(trace, ids.reshape(shape) if places is None else ids[places])


def _distinct(
    trace: Trace, arrays: list[np.ndarray], kinds: list[bool], lead: int, shape: tuple[int, ...]
) -> tuple[list[np.ndarray], Any, int]:
    """The operands of each different result, the result at each place of `shape` (None: in order), and a row width."""
    single = [not kind and array.size == 1 for array, kind in zip(arrays, kinds, strict=True)]
    full = [a if one else np.broadcast_to(a, shape) for a, one in zip(arrays, single, strict=True)]
    flats = [array.ravel() for array in full]
    width = shape[-1] if shape else 1
    if whole(trace, flats[lead]):
        return flats, None, width
    first, which = _lead_order(flats[lead])
    picked = [flat if one else flat[first] for flat, one in zip(flats, single, strict=True)]
    if all(one or np.array_equal(p[which], flat) for p, flat, one in zip(picked, flats, single, strict=True)):
        return picked, which.reshape(shape), width
    # Each element of the lead meets several others, as in an outer product. Only a baked batch repeats itself.
    for axis in range(len(shape)):
        if all(one or (a == a.take([0], axis)).all() for a, one in zip(full, single, strict=True)):
            full = [a if one else a.take([0], axis) for a, one in zip(full, single, strict=True)]
    places = np.arange(full[lead].size).reshape(full[lead].shape)
    return [array.ravel() for array in full], np.broadcast_to(places, shape), full[lead].shape[-1]


def _lead_order(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each different id first stands, and which of them stands at each place."""
    _, first, which = np.unique(flat, return_index=True, return_inverse=True)
    owners = len(owner_numbers(flat))
    if owners > 1 and len(runs(flat[np.sort(first)])) < 3 * owners:  # a plain Concat: keep its order
        order = np.argsort(first)
        return first[order], np.argsort(order)[which]
    return first, which


def _layouts(
    trace: Trace, flats: list[np.ndarray], kinds: list[bool], lead: int, width: int, columns: bool
) -> Iterator[tuple[int, ...]]:
    """Shapes to compute in, cheapest first. The last, one row, can hold any constant."""
    size = len(flats[lead])
    for i, flat in enumerate(flats):
        if columns and kinds[i] and i != lead and size > 1 and flat[0] == flat[1]:
            repeats = int(np.gcd.reduce(np.append(np.flatnonzero(np.diff(flat)) + 1, size)))
            if repeats > 1:
                yield (size // repeats, repeats)
    owner = trace.owners[int(owner_number(flats[lead][0]))]
    if isinstance(owner, Node) and owner.size == size:
        as_it_is = len(owner.shape) != 3 and image_fits(owner.shape)
        yield owner.shape if as_it_is else (size // owner.shape[2], owner.shape[2])
        if size % width == 0:
            yield (size // width, width)
    elif isinstance(owner, Node) and size % owner.shape[0] == 0:
        table = flats[lead].reshape(owner.shape[0], -1)
        if (place_in_owner(table[:, 0]) // (owner.size // len(table)) == np.arange(len(table))).all():
            yield table.shape
    yield (1, size)


def _per_column(flat: np.ndarray, layout: tuple[int, ...]) -> np.ndarray | None:
    """A constant as one number per column or channel, if it is that regular."""
    if flat.size == 1:
        return flat
    table = flat.reshape(layout[0], layout[1], -1)
    regular = len(layout) == 2 and layout[0] == 1
    return table[0, :, 0] if regular or (table == table[:1, :, :1]).all() else None


def _operand(trace: Trace, flat: np.ndarray, layout: tuple[int, ...], may_be_column: bool) -> Node:
    table = flat.reshape(layout[0], -1)
    if may_be_column and len(layout) == 2 and (table == table[:, :1]).all():
        return place(trace, table[:, 0], (layout[0], 1))
    return place(trace, flat, layout)
