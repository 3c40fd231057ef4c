"""Convolution and pooling of any rank, brought to the few two-dimensional forms that the engines get right."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from ..core import check_size, conv_fits, image_fits, is_one_line, pool_fits
from .enlarging import without_zero_border
from .placement import distinct_rows, place
from .rows import dense, reduce
from .values import Traced, Value, move, moveaxis, pad


def last_axes(slices: Iterable[slice]) -> Any:
    """An index that applies `slices` to the last axes."""
    return (..., *slices)


@dataclass(frozen=True)
class Window:
    """How a kernel slides over the axes after batch and channels. `before` and `after` are the pads."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: tuple[int, ...]
    after: tuple[int, ...]

    @property
    def spans(self) -> tuple[int, ...]:
        return tuple((k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True))

    @property
    def widths(self) -> list[tuple[int, int]]:
        return [(0, 0), (0, 0), *zip(self.before, self.after, strict=True)]

    def patches(self, padded: np.ndarray) -> np.ndarray:
        """[N, C, *size] as [N, C, *positions, kernel elements]."""
        axes = tuple(range(2, padded.ndim))
        view = np.lib.stride_tricks.sliding_window_view(padded, self.spans, axes)  # type: ignore[call-overload]
        view = view[last_axes(slice(None, None, step) for step in (*self.strides, *self.dilations))]
        check_size(view.shape)
        return view.reshape(*view.shape[: padded.ndim], -1)


def convolve(x: Value, weights: np.ndarray, bias: np.ndarray, window: Window, groups: int = 1) -> Value:
    if x.ndim != weights.ndim or x.shape[1] != weights.shape[1] * groups:
        raise ValueError(f"an input of shape {list(x.shape)} does not fit a kernel of shape {list(weights.shape)}")
    if len(weights) % groups:
        raise ValueError(f"its {len(weights)} output channels cannot be split into {groups} groups")
    if x.ndim > 4 or not isinstance(x, Traced):  # a dense layer on each patch
        patches = moveaxis(move(pad(x, window.widths, 0), window.patches), 1, -2)
        rows = patches.reshape(*patches.shape[:-2], -1)
        return moveaxis(dense(rows, _ungrouped(weights, groups).reshape(len(weights), -1), bias), -1, 1)
    is_depthwise = groups == x.shape[1] == len(weights)
    if groups > 1 and not is_depthwise and not x.trace.core.may_use("grouped Conv"):
        weights = _ungrouped(weights, groups)
    if x.ndim == 3:  # an image of height 1
        flat = Window(
            (1, *window.kernel), window.strides * 2, (1, *window.dilations), (0, *window.before), (0, *window.after)
        )
        return _convolve_2d(Traced(x.trace, x.ids[:, :, None]), weights[:, :, None], bias, flat)[:, :, 0]
    return _convolve_2d(x, weights, bias, window)


def _ungrouped(weights: np.ndarray, groups: int) -> np.ndarray:
    """One dense kernel, with zeros between the groups."""
    if groups == 1:
        return weights
    outputs, inputs = len(weights) // groups, weights.shape[1]
    check_size((len(weights), inputs * groups, *weights.shape[2:]))
    full = np.zeros((len(weights), inputs * groups, *weights.shape[2:]), weights.dtype)
    for group in range(groups):
        rows = slice(group * outputs, (group + 1) * outputs)
        full[rows, group * inputs : (group + 1) * inputs] = weights[rows]
    return full


def _convolve_2d(x: Traced, weights: np.ndarray, bias: np.ndarray, window: Window) -> Value:
    trace, strides, is_grouped = x.trace, window.strides, weights.shape[1] < x.shape[1]
    if strides[0] != strides[1] and not trace.core.may_use("unequal strides"):
        strides = (math.gcd(*strides),) * 2  # compute more positions, then pick
    ids, border = without_zero_border(trace, x.ids)  # a zero Pad before a Conv joins the Conv's own pads
    pads = [a + b for a, b in zip((*window.before, *window.after), border, strict=True)]
    if any(ids.shape[2 + i] + pads[i] + pads[i + 2] < window.spans[i] for i in range(2)):
        raise ValueError(f"a kernel of {list(window.spans)} is larger than its input, {list(x.shape[2:])}")
    # Barracuda's depthwise Conv is silently wrong if the top pad differs from the left pad.
    if not conv_fits(ids.shape[2:], window.spans, strides, pads) or (is_grouped and pads[0] != pads[1]):
        widths = [(0, 0), (0, 0), (pads[0], pads[2]), (pads[1], pads[3])]
        ids, pads = trace.ids(pad(Traced(trace, ids), widths, 0)), [0] * 4
    if not image_fits(ids.shape):  # one column becomes one row, with the same elements in the same order
        turned = Window(
            *(pair[::-1] for pair in astuple(replace(window, before=tuple(pads[:2]), after=tuple(pads[2:]))))
        )
        return _convolve_2d(Traced(trace, ids.swapaxes(2, 3)), weights.swapaxes(2, 3), bias, turned).swapaxes(2, 3)
    channels = np.argsort(ids[0, :, 0, 0], kind="stable")
    if not is_grouped and trace.only_owner(ids) and np.any(np.diff(channels) != 1):
        ids, weights = ids[:, channels], weights[:, channels]  # a permutation of channels goes into the weights
    images, which = distinct_rows(ids.reshape(len(ids), -1))
    image = place(trace, images, (len(images), *ids.shape[1:]))
    node = trace.core.conv(image, weights, bias, strides=strides, pads=pads, dilations=window.dilations)
    return trace.value(node)[which][:, :, :: window.strides[0] // strides[0], :: window.strides[1] // strides[1]]


def enlarge_linearly(x: Traced, scales: Sequence[int], centred: bool) -> Value:
    """Bilinear resizing by whole scales: repeat each pixel, and then average over the width of one old pixel."""
    if not centred and x.trace.core.may_use("linear Upsample"):
        return x.trace.value(x.trace.core.upsample(place(x.trace, x.ids, x.shape), scales, "linear"))
    # Around the centre of a new pixel, an even width covers half of the first and of the last pixel.
    boxes = [np.convolve(np.ones(s) / s, [0.5, 0.5] if centred and s % 2 == 0 else [1]) for s in scales]
    widths = [(0, 0), (0, 0), *((s // 2, s // 2) if centred else (0, s - 1) for s in scales)]
    check_size([*x.shape, *scales])
    repeated = move(x, lambda ids: np.pad(ids.repeat(scales[0], 2).repeat(scales[1], 3), widths, "edge"))
    kernel, channels = np.outer(*boxes), x.shape[1]
    window = Window(kernel.shape, (1, 1), (1, 1), (0, 0), (0, 0))
    return convolve(repeated, np.tile(kernel, (channels, 1, 1, 1)), np.zeros(channels), window, channels)


def max_pool(x: Value, window: Window) -> Value:
    if (pooled := _native_pool("MaxPool", x, window)) is not None:
        return pooled
    check_size([size + sum(width) for size, width in zip(x.shape, window.widths, strict=True)])
    places = window.patches(np.pad(np.arange(x.size).reshape(x.shape), window.widths, constant_values=-1))
    if (places.max(-1) < 0).any():
        raise ValueError("one of its windows holds nothing but padding")
    places = np.where(places < 0, places.max(-1, keepdims=True), places)  # a real element stands in for padding
    return reduce("ReduceMax", x.reshape(-1)[places], keep=False)


def average_pool(x: Value, window: Window, counted: Window | None = None) -> Value:
    """The mean of the real elements in each window, and of the pads of `counted` as zeros."""
    check_size([size + sum(width) for size, width in zip(x.shape, window.widths, strict=True)])
    ones = np.ones((1, 1, *x.shape[2:]))
    real = divisor = window.patches(np.pad(ones, window.widths)).sum(-1)
    if counted:
        beyond = tuple(a - b for a, b in zip(window.after, counted.after, strict=True))
        outer = replace(window, before=(0,) * len(beyond), after=beyond)
        with_pads = np.pad(ones, counted.widths, constant_values=1)
        divisor = window.patches(np.pad(with_pads, outer.widths)).sum(-1)
    if (pooled := _native_pool("AveragePool", x, window)) is not None:
        return pooled * (real / divisor)
    return reduce("ReduceSum", move(pad(x, window.widths, 0), window.patches), keep=False) / divisor


def _native_pool(op: str, x: Value, window: Window) -> Value | None:
    pads = (*window.before, *window.after)
    fits = window.spans == window.kernel and pool_fits(x.shape[2:], window.kernel, window.strides, pads)
    if not fits or is_one_line(x.shape) or not isinstance(x, Traced):
        return None
    images, which = distinct_rows(x.ids.reshape(len(x.ids), -1))
    image = place(x.trace, images, (len(images), *x.shape[1:]))
    return x.trace.value(x.trace.core.pool(op, image, window.kernel[0], window.strides[0], pads))[which]
