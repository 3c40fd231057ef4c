"""Reading an image at given points, as in a spatial transformer or a height scan."""

from __future__ import annotations

import numpy as np

from ..core import check_size
from ..trace import formulas as f
from ..trace import rows
from ..trace.values import Unsupported, Value, integers
from .registry import operator


@operator("AffineGrid", limit="the size is a constant")
def affine_grid(theta: Value, size: Value, *, align_corners: int = 0) -> Value:
    """theta times each point (x, y, 1) of a regular grid over -1..1"""
    batch, _, *sizes = integers(size, "size")
    check_size((batch, *sizes, len(sizes) + 1))
    ticks = [np.linspace(-1, 1, n) * (1 if align_corners else (n - 1) / n) for n in sizes]
    points = np.stack([*np.meshgrid(*ticks, indexing="ij")[::-1], np.ones(sizes)], -1)
    return rows.matmul(points.reshape(-1, len(sizes) + 1), theta.swapaxes(1, 2)).reshape(batch, *sizes, len(sizes))


@operator("GridSample", limit="not cubic")
def grid_sample(
    x: Value, grid: Value, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Value:
    """Each point weighs the pixels along one axis after another, from the last axis to the first."""
    if "cubic" in mode:
        raise Unsupported("it is cubic. Use the bilinear mode")
    batch, channels, *sizes = x.shape
    points = grid.reshape(batch, -1, len(sizes))
    weights = []
    for coordinate, size in enumerate(reversed(sizes)):
        position = _position(points[..., coordinate], size, bool(align_corners), padding_mode)
        position = f.round_half_even(position) if mode == "nearest" else position
        weights.append(f.relu(f.sub(1, f.absolute(f.sub(position[..., None], np.arange(size))))))
    result = rows.matmul(weights[0], x.reshape(batch, -1, sizes[-1]).swapaxes(1, 2))  # [batch, points, other axes]
    for weight in weights[1:]:
        lines = result.reshape(*weight.shape[:2], -1, weight.shape[2])
        result = rows.reduce("ReduceSum", f.mul(lines, weight[:, :, None]), keep=False)
    return result.swapaxes(1, 2).reshape(batch, channels, *grid.shape[1:-1])


def _position(coordinate: Value, size: int, align_corners: bool, padding: str) -> Value:
    """From -1..1 to pixels. With zero padding, a point outside is simply near no pixel."""
    if padding == "reflection":  # a triangle wave with a period of 4
        shifted = f.sub(coordinate, 1)
        coordinate = f.sub(f.absolute(f.sub(f.sub(shifted, f.mul(f.floor(f.mul(shifted, 0.25)), 4)), 2)), 1)
    position = f.add(f.mul(coordinate, (size - align_corners) / 2), (size - 1) / 2)
    return position if padding == "zeros" else f.clip(position, 0, size - 1)
