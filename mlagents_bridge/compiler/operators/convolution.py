"""Convolution and pooling: ONNX's attributes, turned into a Window."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core import check_size
from ..trace import rows
from ..trace.formulas import keeping_infinity, power
from ..trace.images import Window, average_pool, convolve, last_axes, max_pool
from ..trace.values import Unsupported, Value, combine, fixed
from .registry import operator, refuse_attributes

Sizes = Sequence[int]
_CONSTANT = "The kernel must be a constant."


def _window(
    x: Value,
    kernel: Sizes,
    auto_pad: str = "NOTSET",
    dilations: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
    **unknown: Any,
) -> Window:
    """The attributes that every operator of this file takes."""
    refuse_attributes(unknown)
    rank = len(kernel)
    ones = (1,) * rank
    pads = tuple(pads) if pads and auto_pad == "NOTSET" else (0,) * 2 * rank
    window = Window(tuple(kernel), tuple(strides or ones), tuple(dilations or ones), pads[:rank], pads[rank:])
    if min(*window.kernel, *window.strides, *window.dilations) < 1 or min(pads) < 0:
        raise ValueError("its kernel, strides, dilations or pads are out of range")
    if not auto_pad.startswith("SAME"):
        return window
    sizes = zip(x.shape[2:], window.strides, window.spans, strict=True)
    totals = [max(0, (math.ceil(size / stride) - 1) * stride + span - size) for size, stride, span in sizes]
    less, more = tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)
    before, after = (less, more) if auto_pad == "SAME_UPPER" else (more, less)
    return replace(window, before=before, after=after)


def _with_ceil_mode(x: Value, window: Window, ceil_mode: int) -> Window:
    """A last, partial window is more padding at the end, unless it would start in the padding."""
    after = list(window.after)
    for axis, size in enumerate(x.shape[2:] if ceil_mode else ()):
        stride, span, end = window.strides[axis], window.spans[axis], size + window.before[axis]
        last_start = math.ceil((end + after[axis] - span) / stride) * stride
        if last_start < end:
            after[axis] = max(after[axis], last_start + span - end)
    return replace(window, after=tuple(after))


def _biased(x: Value, weights: np.ndarray, bias: Value | None, window: Window, groups: int) -> Value:
    if isinstance(bias, np.ndarray):
        return convolve(x, weights, bias, window, groups)
    result = convolve(x, weights, np.zeros(len(weights)), window, groups)
    return result if bias is None else result + bias.reshape(-1, *[1] * (x.ndim - 2))


@operator("Conv", limit=_CONSTANT)
def conv(x: Value, w: Value, b: Any = None, *, group: int = 1, kernel_shape: Sizes = (), **sliding: Any) -> Value:
    return _biased(x, fixed(w, "kernel"), b, _window(x, w.shape[2:], **sliding), group)


@operator("ConvTranspose", limit=_CONSTANT)
def conv_transpose(
    x: Value,
    w: Value,
    b: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    group: int = 1,
    kernel_shape: Sizes = (),
    output_padding: Sizes = (),
    output_shape: Sizes = (),
    **sliding: Any,
) -> Value:
    """Put zeros between the elements, and then apply a Conv with the kernel flipped."""
    window, rank = _window(x, w.shape[2:], **sliding), x.ndim - 2
    spread = (np.array(x.shape[2:]) - 1) * window.strides + 1
    reach, extra = np.array(window.spans) - 1, np.array(output_padding or [0] * rank)
    before, after = np.array(window.before), np.array(window.after)
    if output_shape or auto_pad.startswith("SAME"):
        total = spread + reach + extra - (output_shape[-rank:] or np.multiply(x.shape[2:], window.strides))
        before = np.maximum(total // 2 if auto_pad == "SAME_UPPER" else total - total // 2, 0)
        after = total - before
    full = spread + 2 * reach + extra + np.maximum(-after, 0)
    check_size((*x.shape[:2], *full))

    def spaced(arrays: list[np.ndarray]) -> np.ndarray:
        result = np.full((*x.shape[:2], *full), arrays[1])
        result[last_axes(map(slice, reach, reach + spread, window.strides))] = arrays[0]
        return result[last_axes(map(slice, before, full - np.maximum(after, 0)))]

    flipped = np.flip(fixed(w, "kernel"), tuple(range(2, w.ndim)))
    kernel = flipped.reshape(group, -1, *w.shape[1:]).swapaxes(1, 2)  # in each group, inputs and outputs change places
    plain = Window(window.kernel, (1,) * rank, window.dilations, (0,) * rank, (0,) * rank)
    return _biased(combine([x, np.zeros(())], spaced), kernel.reshape(-1, *kernel.shape[2:]), b, plain, group)


@operator("MaxPool", limit="Its second output, the indices, cannot be used.")
def maximum_pool(x: Value, *, kernel_shape: Sizes, ceil_mode: int = 0, storage_order: int = 0, **sliding: Any) -> Value:
    window = _with_ceil_mode(x, _window(x, kernel_shape, **sliding), ceil_mode)
    return keeping_infinity(lambda values: max_pool(values, window), x)


@operator("AveragePool", limit="`dilations`, `ceil_mode` and `count_include_pad` cannot all be set at once.")
def mean_pool(
    x: Value, *, kernel_shape: Sizes, ceil_mode: int = 0, count_include_pad: int = 0, **sliding: Any
) -> Value:
    window = _window(x, kernel_shape, **sliding)
    extended = _with_ceil_mode(x, window, ceil_mode)
    if count_include_pad and extended != window and window.spans != window.kernel:
        raise Unsupported("it combines dilations, ceil_mode and count_include_pad, on which the runtimes disagree")
    return average_pool(x, extended, window if count_include_pad else None)


@operator("LpPool")
def lp_pool(x: Value, *, kernel_shape: Sizes, ceil_mode: int = 0, p: int = 2, **sliding: Any) -> Value:
    """(sum of |x| ** p) ** (1 / p)"""
    window = _with_ceil_mode(x, _window(x, kernel_shape, **sliding), ceil_mode)
    mean = average_pool(power(abs(x), p), window, window)
    return power(mean * math.prod(kernel_shape), 1 / p)


operator("GlobalAveragePool")(lambda x: rows.reduce("ReduceMean", x, range(2, x.ndim)))
operator("GlobalMaxPool")(lambda x: rows.reduce("ReduceMax", x, range(2, x.ndim)))


@operator("GlobalLpPool")
def global_lp_pool(x: Value, *, p: int = 2) -> Value:
    return power(rows.reduce("ReduceSum", power(abs(x), p), range(2, x.ndim)), 1 / p)
