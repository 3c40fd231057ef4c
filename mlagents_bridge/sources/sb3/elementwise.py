"""Recognise a function that only scales, shifts and clips each value, by trying it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...spec.shapes import Shape
from .stages import Elementwise

_FAR = 1e12
_SIZES = (*(2.0**power for power in range(-8, 14)), _FAR / 2, _FAR)
_TRIALS = 48


def recognize(
    function: Callable[[np.ndarray], np.ndarray], shape: Shape, low: np.ndarray | float, high: np.ndarray | float
) -> Elementwise | None:
    """`function` is tried only between `low` and `high`. None if it does anything else, or fails."""
    low, high = (np.clip(np.broadcast_to(end, shape).astype(float), -_FAR, _FAR) for end in (low, high))

    def run(points: np.ndarray) -> np.ndarray:
        return np.array([function(np.array(point)) for point in points], float)

    try:
        with np.errstate(all="ignore"):
            found = _fit(run, function, low, high)
            draws = np.random.default_rng(0).normal(size=(_TRIALS, *shape))
            points = np.array([draw * size for draw, size in zip(draws, np.geomspace(0.01, 1e4, _TRIALS), strict=True)])
            points = np.concatenate([np.clip(points, low, high), low + (high - low) * (np.tanh(draws) + 1) / 2])
            wanted, made = run(points), np.clip(points * found.scale + found.offset, found.low, found.high)
    except Exception:  # it is the user's function
        return None
    return found if wanted.shape == made.shape and np.allclose(made, wanted, rtol=1e-5, atol=1e-5) else None


def _fit(run: Callable, function: Callable, low: np.ndarray, high: np.ndarray) -> Elementwise:
    """The line through the outermost two points whose results are not clipped."""
    ends = run(np.array([low, high]))
    least, most = ends.min(axis=0), ends.max(axis=0)
    sizes = [np.full(low.shape, sign * size) for size in _SIZES for sign in (-1, 1)]
    between = [*np.linspace(low, high, 5), *np.linspace(least, most, 5)]  # a plain clip is a line between its results
    x = np.sort(np.clip([*sizes, *between], low, high), axis=0)
    y = run(x)
    inner = (least < y) & (y < most)
    is_near = np.abs(x) <= np.maximum(2 * np.where(inner, np.abs(x), np.inf).min(axis=0), 1e3)  # far points lose digits
    usable = np.where((inner & is_near).sum(axis=0) > 1, inner & is_near, inner)
    first, last = usable.argmax(axis=0)[None], len(x) - 1 - usable[::-1].argmax(axis=0)[None]
    x0, x1, y0, y1 = (np.take_along_axis(values, index, 0)[0] for values in (x, y) for index in (first, last))
    scale = np.where(x1 > x0, (y1 - y0) / (x1 - x0), 0).astype(np.float32).astype(float)
    scale = np.where(np.abs(scale - 1) < 1e-6, 1, scale)
    nearest = np.where(usable, np.abs(x), np.inf).argmin(axis=0)[None]
    offset = np.take_along_axis(y - x * scale, nearest, 0)[0]
    offset = np.where(np.abs(offset) < 1e-7, 0, offset)
    line = np.array([low, high]) * scale + offset
    is_cut = ~np.isclose([least, most], np.sort(line, axis=0), rtol=1e-5, atol=1e-5)
    return Elementwise(scale, offset, np.where(is_cut[0], least, -np.inf), np.where(is_cut[1], most, np.inf), function)
