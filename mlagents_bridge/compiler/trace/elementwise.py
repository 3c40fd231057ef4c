"""Elementwise operators. They run in the layout that their largest operand already has."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import check_size, is_one_line
from ..nodes import COMMUTATIVE, ELEMENTWISE, Node
from .placement import place, runs, whole
from .values import FLOAT, Constant, Trace, Traced, Value, are_same, broadcast, combine, owner_numbers, place_in_owner

Operand = Value | float
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Pow": 1, "Min": np.inf, "Max": -np.inf}


def apply(op: str, *operands: Operand, **attrs: float) -> Value:
    """One core operator, with numpy's broadcasting. A Where's condition is 0 or 1."""
    values = [x if isinstance(x, Traced) else np.asarray(x) for x in operands]
    shape = np.broadcast_shapes(*(x.shape for x in values))
    check_size(shape)
    traced = [x for x in values if isinstance(x, Traced)]
    if not traced:
        return Constant.of(ELEMENTWISE[op](*values, **attrs))
    if 0 in shape:
        return Constant.of(np.zeros(shape, FLOAT))
    if (known := _without_a_node(op, values, shape)) is not None:
        return known
    if len(traced) == 1 and len(owner_numbers(traced[0].ids)) > 1:
        is_constant, numbers = traced[0].trace.constants(traced[0].ids)
        if is_constant.any():
            return _around_constants(op, values, np.broadcast_to(is_constant, shape), numbers, attrs)
    return emit(op, values, shape, attrs)


def _without_a_node(op: str, values: list[Value], shape: tuple[int, ...]) -> Value | None:
    """The result, if it needs no node: x + 0, x * 1, x * 0, Max(x, x), or a Where whose condition is known."""
    if op == "Where" and isinstance(condition := values[0], np.ndarray):
        if condition.all() or not condition.any():
            return broadcast(values[1] if condition.all() else values[2], shape)
        return combine(values[1:], lambda both: np.where(condition, both[0], both[1]))
    if op not in _NEUTRAL:
        return None
    x, constant = values
    if op in ("Min", "Max") and x.shape == constant.shape and are_same(x, constant):
        return x
    if op in COMMUTATIVE and isinstance(constant, Traced):
        x, constant = constant, x
    if isinstance(constant, Traced):
        return None
    if (constant == _NEUTRAL[op]).all():
        return broadcast(x, shape)
    return Constant.of(np.zeros(shape, FLOAT)) if op == "Mul" and not constant.any() else None


def _around_constants(
    op: str, values: list[Value], is_constant: np.ndarray, numbers: np.ndarray, attrs: dict[str, float]
) -> Value:
    """Constants among the elements, such as padding, stay constants."""
    shape = is_constant.shape
    as_numbers = [numbers if isinstance(x, Traced) else x for x in values]
    known = apply(op, *(broadcast(x, shape)[is_constant] for x in as_numbers), **attrs)
    rest = apply(op, *(broadcast(x, shape)[~is_constant] for x in values), **attrs)

    def weave(parts: list[np.ndarray]) -> np.ndarray:
        result = np.empty(shape, np.result_type(*parts))
        result[is_constant], result[~is_constant] = parts
        return result

    return combine([known, rest], weave)


@dataclass(frozen=True)
class _Elements:
    """One operand, element by element: ids if it is traced, and numbers if not. A single number stands for all."""

    array: np.ndarray
    is_traced: bool

    @property
    def is_single(self) -> bool:
        return not self.is_traced and self.array.size == 1

    def moved(self, how: Callable[..., np.ndarray], *arguments: Any) -> _Elements:
        return self if self.is_single else _Elements(how(self.array, *arguments), self.is_traced)


def emit(op: str, values: Sequence[Value], shape: tuple[int, ...], attrs: dict[str, float]) -> Traced:
    """Make the node, even if it changes nothing. All operands take the layout of the largest, the lead."""
    trace = next(x.trace for x in values if isinstance(x, Traced))
    given = [_Elements(x.ids, True) if isinstance(x, Traced) else _Elements(x, False) for x in values]
    lead = max((i for i, x in enumerate(given) if x.is_traced), key=lambda i: given[i].array.size)
    operands, places, width = _distinct(trace, [x.moved(np.broadcast_to, shape) for x in given], lead)

    # A Where needs operands of the full shape. Other operators can take one as a column.
    may_be_column = [x.is_traced and i != lead and op != "Where" for i, x in enumerate(operands)]
    columns = [x.array for x, allowed in zip(operands, may_be_column, strict=True) if allowed]
    constants = [x.array for x in operands if not x.is_traced]
    layouts = _layouts(trace, operands[lead].array, columns, width)
    layout = next(each for each in layouts if all(_is_per_column(constant, each) for constant in constants))

    inputs = [_in_layout(trace, x, layout, allowed) for x, allowed in zip(operands, may_be_column, strict=True)]
    ids = trace.value(trace.core.elementwise(op, inputs, **attrs)).ids.ravel()
    return Traced(trace, ids.reshape(shape) if places is None else ids[np.broadcast_to(places, shape)])


def _distinct(trace: Trace, operands: list[_Elements], lead: int) -> tuple[list[_Elements], np.ndarray | None, int]:
    """Drop repeated work. Return the flat operands, which result each place takes (None: in order), and a width."""
    shape = operands[lead].array.shape
    width = shape[-1] if shape else 1
    flats = [x.moved(np.ravel) for x in operands]
    if whole(trace, flats[lead].array):
        return flats, None, width
    first, which = _lead_order(flats[lead].array)
    others = [x.array for i, x in enumerate(flats) if x.is_traced and i != lead]
    if len(first) == len(which) and any(_repeats(x) == width > 1 == _repeats(x[first]) for x in others):
        return flats, None, width  # one value for each row, such as a LayerNorm's mean, is a column only in this order
    if all(x.is_single or np.array_equal(x.array[first][which], x.array) for x in flats):
        return [x.moved(np.take, first) for x in flats], which.reshape(shape), width
    # Each element of the lead meets several others, as in an outer product. Only a baked batch repeats itself.
    for axis in range(len(shape)):
        if all(x.is_single or (x.array == x.array.take([0], axis)).all() for x in operands):
            operands = [x.moved(np.take, [0], axis) for x in operands]
    kept = operands[lead].array
    return [x.moved(np.ravel) for x in operands], np.arange(kept.size).reshape(kept.shape), kept.shape[-1]


def _lead_order(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each different id first stands, and which of them stands at each place."""
    _, first, which = np.unique(flat, return_index=True, return_inverse=True)
    owners = len(owner_numbers(flat))
    if owners > 1 and len(runs(flat[np.sort(first)])) < 3 * owners:  # a plain Concat: keep its order
        order = np.argsort(first)
        return first[order], np.argsort(order)[which]
    return first, which


def _layouts(trace: Trace, lead: np.ndarray, columns: list[np.ndarray], width: int) -> Iterator[tuple[int, ...]]:
    """Shapes to compute in, cheapest first. The last, one row, can hold any constant."""
    size = len(lead)
    for column in columns:
        if (repeats := _repeats(column)) > 1:
            yield (size // repeats, repeats)
    owner = trace.owner_of(lead[0])
    if isinstance(owner, Node) and owner.size == size:
        if len(owner.shape) == 3:
            yield (size // owner.shape[2], owner.shape[2])
        else:
            yield (owner.shape[0], size // owner.shape[0]) if is_one_line(owner.shape) else owner.shape
        if size % width == 0:
            yield (size // width, width)
    elif isinstance(owner, Node) and size % owner.shape[0] == 0:  # perhaps some columns from each of its rows
        table = lead.reshape(owner.shape[0], -1)
        row_in_owner = place_in_owner(table[:, 0]) // (owner.size // len(table))
        if (row_in_owner == np.arange(len(table))).all():
            yield table.shape
    yield (1, size)


def _repeats(flat: np.ndarray) -> int:
    """The widest rows into which `flat` can be cut so that each holds one value."""
    if len(flat) == 1 or flat[0] != flat[1]:
        return 1
    changes = np.flatnonzero(np.diff(flat)) + 1
    return int(np.gcd.reduce(np.append(changes, len(flat))))


def _is_per_column(constant: np.ndarray, layout: tuple[int, ...]) -> bool:
    """Whether a constant is one number for each column or channel."""
    if constant.size == 1 or (len(layout) == 2 and layout[0] == 1):
        return True
    table = constant.reshape(layout[0], layout[1], -1)
    return bool((table == table[:1, :, :1]).all())


def _in_layout(trace: Trace, x: _Elements, layout: tuple[int, ...], may_be_column: bool) -> Node | np.ndarray:
    if not x.is_traced:
        return x.array.ravel() if x.is_single else x.array.reshape(layout[0], layout[1], -1)[0, :, 0]
    table = x.array.reshape(layout[0], -1)
    if may_be_column and len(layout) == 2 and (table == table[:, :1]).all():
        return place(trace, table[:, 0], (layout[0], 1))
    return place(trace, x.array, layout)
