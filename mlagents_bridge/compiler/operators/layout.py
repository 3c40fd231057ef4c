"""Shapes and layout. These only move elements, so they make no node."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import check_size
from ..trace.values import Unsupported, Value, broadcast, combine, fixed, integers, join, move, pad
from .registry import SourceNode, numpy_type, operator

operator("Identity", typed_like=None)(lambda x: x)
operator("Shape", typed_like=None)(lambda x, *, start=0, end=None: np.array(x.shape[start:end], np.int64))
operator("Size", typed_like=None)(lambda x: np.array(x.size, np.int64))
operator("Concat")(lambda *parts, axis: join([part for part in parts if part.size] or parts, axis))
operator("Transpose")(lambda x, *, perm=None: x.transpose(perm))
operator("Flatten")(lambda x, *, axis=1: x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))
operator("Expand")(lambda x, shape: broadcast(x, np.broadcast_shapes(x.shape, tuple(integers(shape, "shape")))))
operator("Unsqueeze")(lambda x, axes: move(x, lambda array: np.expand_dims(array, integers(axes, "axis"))))


@operator("Constant", typed_like=None)
def constant(**value: Any) -> Value:
    ((form, content),) = value.items()
    if form not in ("value", "value_float", "value_floats", "value_int", "value_ints"):
        raise Unsupported(f"it holds a {form}, and only plain tensors of numbers are supported")
    return content if form == "value" else np.array(content, np.float32 if "float" in form else np.int64)


@operator("ConstantOfShape", typed_like=None)
def constant_of_shape(shape: Value, *, value: np.ndarray | None = None) -> Value:
    return broadcast(np.zeros((), np.float32) if value is None else value.reshape(()), integers(shape, "shape"))


@operator("EyeLike", typed_like=None)
def eye_like(x: Value, *, dtype: int = 0, k: int = 0) -> Value:
    return np.eye(x.shape[0], x.shape[1], k, numpy_type(dtype) if dtype else x.dtype)


@operator("Range", limit="The bounds must be constants.")
def arange(start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    first, end, step = (fixed(x, "range").item() for x in (start, limit, delta))
    count = max(math.ceil((end - first) / step), 0)
    check_size([count])
    return first + np.arange(count) * step


@operator("Reshape")
def reshape(x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    sizes = integers(shape, "shape")
    return x.reshape([x.shape[axis] if size == 0 and not allowzero else size for axis, size in enumerate(sizes)])


@operator("Squeeze")
def squeeze(x: Value, axes: Any = None) -> Value:
    chosen = () if axes is None else tuple(integers(axes, "axis"))
    return move(x, lambda array: np.squeeze(array, chosen or None))


@operator("Slice", limit="The bounds must be constants.")
def slice_(x: Value, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Value:
    starts, ends = integers(starts, "start"), integers(ends, "end")
    axes = range(len(starts)) if axes is None else integers(axes, "axis")
    steps = [1] * len(starts) if steps is None else integers(steps, "step")
    index = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(index)]


@operator("Split")
def split_(x: Value, split: Any = None, *, axis: int = 0, num_outputs: int = 0, node: SourceNode) -> tuple[Value, ...]:
    count = len(node.outputs)
    even = split is None or np.size(fixed(split, "size")) == 0
    sizes = [math.ceil(x.shape[axis] / count)] * count if even else integers(split, "size")
    return tuple(pieces(x, axis, sizes))


def pieces(x: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    before = [slice(None)] * (axis % x.ndim)
    ends = np.cumsum(sizes).tolist()
    return [x[(*before, slice(end - size, end))] for size, end in zip(sizes, ends, strict=True)]


@operator("Tile")
def tile(x: Value, repeats: Value) -> Value:
    counts = integers(repeats, "number of repeats")
    check_size([*x.shape, *counts])
    return move(x, lambda array: np.tile(array, counts))


@operator("Pad", limit="The widths must be constants.")
def pad_(x: Value, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant") -> Value:
    amounts = integers(pads, "width")
    axes = range(x.ndim) if axes is None else integers(axes, "axis")
    widths, kept = [(0, 0)] * x.ndim, [slice(None)] * x.ndim
    for axis, before, after in zip(axes, amounts[: len(axes)], amounts[len(axes) :], strict=True):
        widths[axis] = (max(before, 0), max(after, 0))
        kept[axis] = slice(max(-before, 0), min(after, 0) or None)  # a negative width crops
    if mode == "constant":
        is_given = value is not None and getattr(value, "size", 1) > 0  # before opset 11, it is a plain number
        return pad(x, widths, value if is_given else 0)[tuple(kept)]
    check_size([size + sum(width) for size, width in zip(x.shape, widths, strict=True)])
    return move(x[tuple(kept)], lambda array: np.pad(array, widths, mode))  # type: ignore[call-overload]


@operator("CenterCropPad", limit="The shape must be a constant.")
def center_crop_pad(x: Value, shape: Value, *, axes: Sequence[int] = ()) -> Value:
    axes = axes or range(x.ndim)
    changes = [size - x.shape[axis] for axis, size in zip(axes, integers(shape, "shape"), strict=True)]
    before = [math.trunc(change / 2) for change in changes]
    return pad_(x, [*before, *np.subtract(changes, before)], axes=axes)


@operator("Trilu", limit="`k` must be a constant.")
def triangle(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    above = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None] - (0 if k is None else integers(k, "k")[0])
    kept = above >= 0 if upper else above <= 0
    return combine([x, np.zeros((), x.dtype)], lambda both: np.where(kept, *both))


@operator("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    n, _, h, w = x.shape
    if mode == "DCR":
        blocks = x.reshape(n, blocksize, blocksize, -1, h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(n, -1, blocksize, blocksize, h, w).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(n, -1, h * blocksize, w * blocksize)


@operator("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    n, c, h, w = x.shape
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = x.reshape(n, c, h // blocksize, blocksize, w // blocksize, blocksize).transpose(order)
    return blocks.reshape(n, -1, h // blocksize, w // blocksize)
