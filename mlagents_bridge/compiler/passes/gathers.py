"""Replace a large Gather whose columns follow a pattern, as those of attention heads do.

A Gather copies one value at a time and stores an index for each. Slices, Transposes and Concats copy whole stretches.
These rules run last, because the other rules can merge Gathers and fold them into weights.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core import MOST_COPIES, CoreBuilder
from ..nodes import Node
from .rewriting import Sweep

WORTH_A_STEP = 256  # values; for fewer, a Slice, a Transpose or a Concat takes longer to start than a Gather to run
_MOST_STEPS = 4
_SHORTEST_COPY = 4  # values; a Concat of shorter stretches is no faster than a Gather
_FEW_COPIES = 16


class Axis(NamedTuple):
    size: int
    stride: int  # how many columns lie between two neighbours; 0 if the axis only repeats


def replace_gather(node: Node, sweep: Sweep) -> Node | None:
    return without_gather(sweep.core, node) if node.op == "Gather" else None


def without_gather(core: CoreBuilder, node: Node) -> Node | None:
    """Cut out the values that are taken, put their axes in order, and then repeat them."""
    if node.size < WORTH_A_STEP or not (axes := _axes(node.columns)):
        return None
    wanted = [axis for axis in axes if axis.stride]
    stored = sorted(wanted, key=lambda axis: -axis.stride)
    swaps = _swaps(stored, wanted)
    if not (cut := _cut(core, node.operands[0], int(node.columns[0]), stored)):
        return None
    x, slices = cut
    if slices + len(swaps) + len(axes) - len(wanted) > min(_MOST_STEPS, node.size // WORTH_A_STEP):
        return None
    turned = core.swap(x, swaps) if swaps else x
    repeated = turned and _repeated(core, turned, axes)
    return repeated and core.reshape(repeated, node.shape)


def _axes(columns: np.ndarray) -> list[Axis] | None:
    """The nested loops that count through `columns`, outermost first. None if there are no such loops."""
    axes: list[Axis] = []
    while len(columns) > 1:
        steps = np.diff(columns)
        size = int(np.argmax(steps != steps[0])) + 1 if (steps != steps[0]).any() else len(columns)
        if steps[0] < 0 or len(columns) % size or (np.diff(columns.reshape(-1, size)) != steps[0]).any():
            return None
        axes.insert(0, Axis(size, int(steps[0])))
        columns = columns[::size]
    return axes


def _cut(core: CoreBuilder, x: Node, start: int, stored: Sequence[Axis]) -> tuple[Node, int] | None:
    """The values of these axes in their stored order, and the number of Slices that this takes."""
    (rows, width), slices = x.shape, 0
    for size, stride in (*stored, Axis(1, 1)):
        first = min(start, width - size * stride)
        if first < 0 or start - first >= stride:  # the axes overlap, as sliding windows do
            return None
        first = start - start % stride if start - start % stride + size * stride <= width else first
        if size * stride < width:
            x, slices = core.select(core.reshape(x, (rows, width)), first + np.arange(size * stride)), slices + 1
        rows, width, start = rows * size, stride, start - first
    return x, slices


def _swaps(stored: Sequence[Axis], wanted: Sequence[Axis]) -> list[tuple[int, int, int]]:
    """The steps of `CoreBuilder.swap` that bring the axes into the wanted order. Neighbours move together."""
    order, swaps = list(stored), []
    for here in range(len(order)):
        found = end = order.index(wanted[here], here)
        if found == here:
            continue
        while end < len(order) and order[end] == wanted[here + end - found]:
            end += 1
        passed, moved, rest = order[here:found], order[found:end], order[end:]
        swaps.append((_size(passed), _size(moved), _size(rest)))
        order[here:end] = moved + passed
    return swaps


def _size(axes: Sequence[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def _repeated(core: CoreBuilder, x: Node, axes: Sequence[Axis]) -> Node | None:
    for i, axis in reversed(list(enumerate(axes))):
        if not axis.stride:
            width, stages = _size(axes[i + 1 :]), _stages(axis.size)
            if width < _SHORTEST_COPY or max(stages) > MOST_COPIES:
                return None
            x = core.reshape(x, (x.size // width, width))
            for count in stages:
                x = core.concat([x] * count)
    return x


def _stages(copies: int) -> list[int]:
    """An engine starts a job for each operand of a Concat, so 80 copies are made as 10 copies of 8."""
    factor = max(n for n in range(1, math.isqrt(copies) + 1) if copies % n == 0)
    return [factor, copies // factor] if copies > _FEW_COPIES and factor > 1 else [copies]


def copy_in_stages(node: Node, sweep: Sweep) -> Node | None:
    if node.op != "Concat" or len(node.shape) != 2 or len(set(node.operands)) > 1:
        return None
    x = node.operands[0]
    for count in _stages(len(node.operands)):
        x = sweep.core.concat([x] * count)
    return x
