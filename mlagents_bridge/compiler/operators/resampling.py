"""Reading an image at other points than its pixels: resizing it, or sampling it on a grid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core import check_size, is_one_line
from ..trace import rows
from ..trace.formulas import clip, floor, relu, round_half_even
from ..trace.images import enlarge_linearly
from ..trace.values import Traced, Unsupported, Value, fixed, integers
from .indexing import gather
from .registry import operator

_CENTRED = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric")  # alike when the scale is whole
_WHOLE_SCALES = range(1, 9)  # past these, the kernel that blends the pixels costs more than a matrix
_ROUNDING: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@operator("Resize", since=11, limit="Sizes and scales must be constants. `tf_crop_and_resize` is refused.")
def resize(
    x: Value,
    roi: Value | None = None,
    scales: Any = None,
    sizes: Value | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Value:
    """Resize one axis at a time. The nearest mode only moves values, and the others multiply by a constant matrix."""
    if mode != "nearest" and x.dtype.kind in "iu":
        raise Unsupported("it blends integers, whose rounding differs between runtimes. Cast the image to float first")
    axes = [axis % x.ndim for axis in axes] or range(x.ndim)
    factors, lengths = _sizes([x.shape[axis] for axis in axes], scales, sizes, keep_aspect_ratio_policy)
    is_bilinear = mode == "linear" and coordinate_transformation_mode in (*_CENTRED, "asymmetric")
    if is_bilinear and isinstance(x, Traced) and (whole := _whole_scales(x, dict(zip(axes, factors, strict=True)))):
        return enlarge_linearly(x, whole, coordinate_transformation_mode in _CENTRED)
    for axis, factor, length in reversed(list(zip(axes, factors, lengths, strict=True))):
        size = x.shape[axis]
        if factor == 1:
            continue
        check_size((length, max(size, x.size // size)))
        at = _coordinates(coordinate_transformation_mode, size, length, factor)
        if mode == "nearest":
            x = gather(x, np.clip(_ROUNDING[nearest_mode](at), 0, size - 1).astype(int), axis=axis)
        else:
            stretch = 1 / min(factor, 1) if antialias else 1
            weights = _blend(at, size, stretch, cubic_coeff_a if mode == "cubic" else None, exclude_outside)
            x = rows.along(x, axis, weights)
    return x


@operator("Upsample", limit="The scales must be constants.")
@operator("Resize")
def upsample(x: Value, scales: Any, *, mode: str = "nearest") -> Value:
    """The standard does not say how to round. onnxruntime rounds up on an axis that shrinks, and otherwise down."""
    factors = fixed(scales, "scale")
    for rounding, part in (("ceil", np.minimum(factors, 1)), ("floor", np.maximum(factors, 1))):
        x = resize(x, None, part, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode=rounding)
    return x


def _whole_scales(x: Value, factors: dict[int, float]) -> list[int] | None:
    """The scales of an image's height and width, if they suit an Upsample and no other axis changes."""
    scales = [factors.get(axis, 1) for axis in range(x.ndim)]
    if x.ndim != 4 or scales[:2] != [1, 1] or scales[3] == 1 or is_one_line(x.shape):
        return None
    return [int(scale) for scale in scales[2:]] if all(scale in _WHOLE_SCALES for scale in scales) else None


def _sizes(old: list[int], scales: Any, sizes: Value | None, policy: str) -> tuple[list[float], list[int]]:
    """The factor and the new length of each axis. Factors are float32, as the runtimes compute them."""
    if sizes is None or sizes.size == 0:
        factors = fixed(scales, "scale").astype(np.float32)
        return factors.tolist(), (factors * np.array(old, np.float32)).astype(int).tolist()
    lengths = integers(sizes, "size")
    factors = np.divide(lengths, old, dtype=np.float32)
    if policy == "stretch":
        return factors.tolist(), lengths
    factor = float(factors.min() if policy == "not_larger" else factors.max())
    return [factor] * len(old), [int(factor * size + 0.5) for size in old]


def _coordinates(mode: str, size: int, length: int, factor: float) -> np.ndarray:
    """Where each new element stands among the old ones."""
    new, half, scale = np.arange(length, dtype=np.float32), np.float32(0.5), np.float32(factor)
    centred = (new + half) / scale - half
    if mode == "half_pixel" or (mode == "pytorch_half_pixel" and length > 1):
        return centred
    if mode == "half_pixel_symmetric":
        return centred + np.float32(size / 2 * (1 - length / (factor * size)))
    if mode in ("align_corners", "pytorch_half_pixel"):
        return new * np.float32(size - 1) / np.float32(max(length - 1, 1))
    if mode in ("asymmetric", "tf_half_pixel_for_nn"):
        return (new + half * (mode != "asymmetric")) / scale
    raise Unsupported(f"its coordinate mode {mode} is not supported")


def _blend(at: np.ndarray, size: int, stretch: float, cubic: float | None, exclude_outside: int) -> np.ndarray:
    """Weights [new, old] of a linear or cubic kernel. Past an edge, the edge's own element is repeated."""
    margin = int(2 * stretch) + 2
    old = np.arange(-margin, size + margin)
    d = np.abs(old - at[:, None].astype(float)) / stretch
    if cubic is None:
        weights = np.maximum(1 - d, 0)
    else:
        near, far = ((cubic + 2) * d - cubic - 3) * d * d + 1, cubic * (((d - 5) * d + 8) * d - 4)
        weights = np.where(d <= 1, near, np.where(d < 2, far, 0))
    inside = weights[:, margin:-margin].copy()
    if not exclude_outside:
        inside[:, 0] += weights[:, :margin].sum(1)
        inside[:, -1] += weights[:, -margin:].sum(1)
    return inside / inside.sum(1, keepdims=True)


@operator("AffineGrid", limit="The size must be a constant.")
def affine_grid(theta: Value, size: Value, *, align_corners: int = 0) -> Value:
    """theta times each point (x, y, 1) of a regular grid over -1..1"""
    batch, _, *sizes = integers(size, "size")
    check_size((batch, *sizes, len(sizes) + 1))
    ticks = [np.linspace(-1, 1, n) * (1 if align_corners else (n - 1) / n) for n in sizes]
    points = np.stack([*np.meshgrid(*ticks, indexing="ij")[::-1], np.ones(sizes)], -1)
    return rows.matmul(points.reshape(-1, len(sizes) + 1), theta.swapaxes(1, 2)).reshape(batch, *sizes, len(sizes))


@operator("GridSample", limit="The cubic mode is refused.")
def grid_sample(
    x: Value, grid: Value, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Value:
    """Each point weighs the pixels along one axis after another, from the last axis to the first."""
    if "cubic" in mode:
        raise Unsupported("its cubic mode is not supported. Use the bilinear mode")
    batch, channels, *sizes = x.shape
    points = grid.reshape(batch, -1, len(sizes))
    weights = []
    for coordinate, size in enumerate(reversed(sizes)):
        position = _position(points[..., coordinate], size, bool(align_corners), padding_mode)
        position = round_half_even(position) if mode == "nearest" else position
        weights.append(relu(1 - abs(position[..., None] - np.arange(size))))
    result = rows.matmul(weights[0], x.reshape(batch, -1, sizes[-1]).swapaxes(1, 2))  # [batch, points, other axes]
    for weight in weights[1:]:
        lines = result.reshape(*weight.shape[:2], -1, weight.shape[2])
        result = rows.reduce("ReduceSum", lines * weight[:, :, None], keep=False)
    return result.swapaxes(1, 2).reshape(batch, channels, *grid.shape[1:-1])


def _position(coordinate: Value, size: int, align_corners: bool, padding: str) -> Value:
    """Convert from -1..1 to pixels. Zero padding needs no work, as a point outside is near no pixel."""
    if padding == "reflection":  # a triangle wave with a period of 4
        shifted = coordinate - 1
        coordinate = abs(shifted - 4 * floor(0.25 * shifted) - 2) - 1
    position = (size - align_corners) / 2 * coordinate + (size - 1) / 2
    return position if padding == "zeros" else clip(position, 0, size - 1)
