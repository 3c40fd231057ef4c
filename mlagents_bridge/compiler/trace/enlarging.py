"""Find the Upsample and the Pad that make an image from a smaller one. They are much cheaper than a Gather.

Only the ids are read, so it does not matter whether the source used Resize, Pad, Expand or Tile.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..core import CoreBuilder, is_one_line, upsample_fits
from ..nodes import Node
from .values import Trace

_MOST_PADDING = 32  # on one axis; every way to split it between the two ends is tried


class Enlargement(NamedTuple):
    """The image holds each element of `inner` as a block of `scales`, and has `pads` around all the blocks."""

    inner: np.ndarray
    scales: tuple[int, int]
    pads: tuple[int, ...]  # top, left, bottom, right
    mode: str

    def applied(self, core: CoreBuilder, x: Node) -> Node:
        x = core.upsample(x, self.scales) if max(self.scales) > 1 else x
        return core.pad(x, self.pads, self.mode) if any(self.pads) else x


def find_enlargement(trace: Trace, ids: np.ndarray) -> Enlargement | None:
    inner, border = without_zero_border(trace, ids)
    for found in [Enlargement(inner, (1, 1), border, "constant")] if any(border) else _repetitions(ids):
        if not is_one_line(found.inner.shape):
            return found
    return None


def without_zero_border(trace: Trace, ids: np.ndarray) -> tuple[np.ndarray, tuple[int, ...]]:
    """The image inside its rows and columns of constant zeros, and how many of those each side has."""
    if trace.only_owner(ids):
        return ids, (0,) * 4
    is_constant, numbers = trace.constants(ids)
    used = (~is_constant | (numbers != 0)).any((0, 1))
    if not used.any():
        return ids, (0,) * 4
    top, bottom = np.flatnonzero(used.any(1))[[0, -1]].tolist()
    left, right = np.flatnonzero(used.any(0))[[0, -1]].tolist()
    border = (top, left, used.shape[0] - 1 - bottom, used.shape[1] - 1 - right)
    return ids[:, :, top : bottom + 1, left : right + 1], border


def _repetitions(ids: np.ndarray) -> Iterator[Enlargement]:
    """Guess from the first row and column, and then compare the whole image."""
    for mode in ("edge", "reflect"):
        down, across = _along(ids[0, 0, :, 0], mode), _along(ids[0, 0, 0], mode)
        if down is None or across is None or down == across == (1, 0, 0):
            continue
        (tall, top, bottom), (wide, left, right) = down, across
        if (top or bottom) and not (left or right):  # Sentis 1.2 gets such a Pad wrong
            continue
        inner = ids[:, :, top : ids.shape[2] - bottom : tall, left : ids.shape[3] - right : wide]
        widths = [(0, 0), (0, 0), (top, bottom), (left, right)]
        if np.array_equal(np.pad(inner.repeat(tall, 2).repeat(wide, 3), widths, mode), ids):  # type: ignore[call-overload]
            yield Enlargement(inner, (tall, wide), (top, left, bottom, right), mode)


def _along(line: np.ndarray, mode: str) -> tuple[int, int, int] | None:
    """The scale and the two pads that make `line` from its different ids."""
    count = len(np.unique(line))
    for scale in range(len(line) // count, 0, -1):
        size = count * scale
        padding = len(line) - size
        if padding > _MOST_PADDING:
            break
        for before in range(padding + 1) if upsample_fits(count, scale) else ():
            pads = (before, padding - before)
            made = np.pad(line[before : before + size : scale].repeat(scale), pads, mode)  # type: ignore[call-overload]
            if np.array_equal(made, line) and (mode == "edge" or max(pads) < size):
                return scale, *pads
    return None
