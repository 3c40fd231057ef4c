"""Give an operator its operand in the layout that it needs, with as few and as cheap nodes as possible."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core import MOST_COPIES
from ..nodes import Node
from .enlarging import find_enlargement
from .values import Trace, owner_number, owner_numbers, place_in_owner

_FEW = 4  # more Slices than this for one tensor cost more than a Gather
_MOST_IMAGES = 64  # joined by one Concat


def place(trace: Trace, ids: np.ndarray, shape: Sequence[int]) -> Node:
    """A node of `shape` that holds `ids` in order: their owner, a Reshape, Slices and a Concat, or a Gather."""
    flat = ids.ravel()
    node = whole(trace, flat) or (_image(trace, flat.reshape(shape)) if len(shape) == 4 else None)
    if node is None and shape[0] > 1:
        node = _row_by_row(trace, flat.reshape(shape[0], -1))
    return trace.core.reshape(node or _one_row(trace, flat), shape)


def whole(trace: Trace, flat: np.ndarray) -> Node | None:
    """The node whose elements are exactly `flat`, in order."""
    owner = trace.owner_of(flat[0])
    if isinstance(owner, Node) and owner.size == len(flat) and (flat[1:] - flat[:-1] == 1).all():
        return owner
    return None


def runs(flat: np.ndarray) -> np.ndarray:
    """Where each stretch of consecutive ids starts, after the first."""
    return np.flatnonzero(np.diff(flat) != 1) + 1


def distinct_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different rows of `table`, owner by owner and each in its owner's order, and which of them each row is."""
    if len(table) == 1:
        return table, np.zeros(1, np.int64)
    _, first, which = np.unique(_by_first_appearance(table[:, 0]), return_index=True, return_inverse=True)
    if len(first) == len(table) or np.array_equal(table[first][which], table):
        return table[first], which
    seen: dict[bytes, int] = {}
    which = np.array([seen.setdefault(row.tobytes(), len(seen)) for row in table])
    return table[np.unique(which, return_index=True)[1]], which


def _by_first_appearance(ids: np.ndarray) -> np.ndarray:
    """Keys that sort the owners as they first appear, so that a history's old frames stay before its new one."""
    _, first, which = np.unique(owner_number(ids), return_index=True, return_inverse=True)
    places = place_in_owner(ids)
    return np.asarray(first[which] * (places.max() + 1) + places)


def _image(trace: Trace, ids: np.ndarray) -> Node | None:
    """An Upsample or a Pad of a smaller image, or a Concat of such images and of whole ones."""
    if found := find_enlargement(trace, ids):
        return found.applied(trace.core, place(trace, found.inner, found.inner.shape))
    centres = ids[0, :, ids.shape[2] // 2, ids.shape[3] // 2]
    starts = np.flatnonzero((np.diff(owner_number(centres)) != 0) | (np.diff(centres) <= 0)) + 1
    if not 0 < len(starts) <= _MOST_IMAGES:
        return None
    images = []
    for part in np.split(ids, starts, 1):
        image = whole(trace, part.ravel())
        if not (image := image if image and image.shape == part.shape else _image(trace, part)):
            return None
        images.append(image)
    return trace.core.concat(images)


def _row_by_row(trace: Trace, table: np.ndarray) -> Node | None:
    """A node for the table, if its row r always takes the same columns from row r of each owner."""
    rows, views = len(table), {}
    steps = np.zeros(table.shape[1], np.int64)  # for each column, how far its ids move on from row to row
    for number in owner_numbers(table[0]):
        owner = trace.owners[number]
        if not isinstance(owner, Node) or owner.size % rows:
            return None
        views[number] = trace.core.reshape(owner, (rows, owner.size // rows))
        steps[owner_number(table[0]) == number] = owner.size // rows
    if not np.array_equal(table, table[0] + np.arange(rows)[:, None] * steps):
        return None
    return _assemble(trace, table[0], views)


def _one_row(trace: Trace, flat: np.ndarray) -> Node:
    """A node of one row, which can hold any ids. Constants among them first become a node."""
    is_constant, numbers = trace.constants(flat)
    if is_constant.any():
        assert trace.anchor is not None
        numbers = numbers[is_constant]
        places = np.arange(len(numbers))
        if len(runs(np.flatnonzero(is_constant))) >= _FEW:  # scattered, so a Gather will do the repeating
            numbers, places = np.unique(numbers, return_inverse=True)
        flat = flat.copy()
        flat[is_constant] = trace.value(trace.core.per_agent(trace.anchor, numbers)).ids.ravel()[places]
    owners = {number: trace.owners[number] for number in owner_numbers(flat)}
    views = {n: trace.core.reshape(owner, (1, owner.size)) for n, owner in owners.items() if isinstance(owner, Node)}
    return _assemble(trace, flat, views)


def _assemble(trace: Trace, row: np.ndarray, views: dict[int, Node]) -> Node:
    """Pick `row` out of the matrices in `views`, one for each owner."""
    numbers, columns = owner_number(row), place_in_owner(row)
    changes = np.flatnonzero(np.diff(numbers)) + 1
    if len(changes) >= _FEW * len(views):  # the owners are interleaved: join them all, then gather once
        offsets = np.cumsum([0] + [view.shape[1] for view in views.values()])
        for number, offset in zip(views, offsets, strict=False):
            columns[numbers == number] += offset
        return trace.core.select(trace.core.concat(list(views.values())), columns)
    parts = []
    for number, taken in zip(numbers[[0, *changes]].tolist(), np.split(columns, changes), strict=True):
        parts += [trace.core.select(views[number], piece) for piece in _pieces(taken, views[number].shape[1])]
    return trace.core.concat(parts)


def _pieces(columns: np.ndarray, width: int) -> list[np.ndarray]:
    """Stretches to take by a Slice each, if that is cheaper than taking all `columns` by one Gather."""
    starts = runs(columns)
    count = len(starts) + 1
    whole_rows = width >= _FEW and len(columns) == count * width and count <= MOST_COPIES
    return np.split(columns, starts) if count < _FEW or whole_rows else [columns]
