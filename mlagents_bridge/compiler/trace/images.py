"""Convolution and pooling of any rank, brought to the few two-dimensional forms that the engines get right."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core import check_size, conv_fits, image_fits, is_one_line, pool_fits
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
    weights = _ungrouped(weights, groups)
    if x.ndim > 4 or not isinstance(x, Traced):  # a dense layer on each patch
        patches = moveaxis(move(pad(x, window.widths, 0), window.patches), 1, -2)
        rows = patches.reshape(*patches.shape[:-2], -1)
        return moveaxis(dense(rows, weights.reshape(len(weights), -1), bias), -1, 1)
    if weights.shape[2:] != window.spans:  # dilation is zeros in a larger kernel
        check_size((*weights.shape[:2], *window.spans))
        spread = np.zeros((*weights.shape[:2], *window.spans), weights.dtype)
        spread[last_axes(slice(None, None, step) for step in window.dilations)] = weights
        weights = spread
    if x.ndim == 3:  # an image of height 1
        pads = [0, window.before[0], 0, window.after[0]]
        image = Traced(x.trace, x.ids[:, :, None])
        return _convolve_2d(image, weights[:, :, None], bias, window.strides * 2, pads)[:, :, 0]
    return _convolve_2d(x, weights, bias, window.strides, [*window.before, *window.after])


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


def _convolve_2d(x: Traced, weights: np.ndarray, bias: np.ndarray, strides: Sequence[int], pads: list[int]) -> Value:
    trace, stride = x.trace, math.gcd(*strides)  # unequal strides: compute more positions, then pick
    ids, pads = _without_zero_border(x, pads)
    if any(ids.shape[2 + i] + pads[i] + pads[i + 2] < weights.shape[2 + i] for i in range(2)):
        raise ValueError(f"a kernel of {list(weights.shape[2:])} is larger than its input, {list(x.shape[2:])}")
    if not conv_fits(ids.shape[2:], weights.shape[2:], stride, pads):
        widths = [(0, 0), (0, 0), (pads[0], pads[2]), (pads[1], pads[3])]
        ids, pads = trace.ids(pad(Traced(trace, ids), widths, 0)), [0] * 4
    if not image_fits(ids.shape):  # one column becomes one row, with the same elements in the same order
        turned, pads = Traced(trace, ids.swapaxes(2, 3)), [pads[1], pads[0], pads[3], pads[2]]
        return _convolve_2d(turned, weights.swapaxes(2, 3), bias, strides[::-1], pads).swapaxes(2, 3)
    channels = np.argsort(ids[0, :, 0, 0], kind="stable")
    if trace.only_owner(ids) and np.any(np.diff(channels) != 1):  # a permutation of channels goes into the weights
        ids, weights = ids[:, channels], weights[:, channels]
    images, which = distinct_rows(ids.reshape(len(ids), -1))
    node = trace.core.conv(place(trace, images, (len(images), *ids.shape[1:])), weights, bias, stride, pads)
    return trace.value(node)[which][:, :, :: strides[0] // stride, :: strides[1] // stride]


def _without_zero_border(x: Traced, pads: list[int]) -> tuple[np.ndarray, list[int]]:
    """A zero Pad before a Conv joins the Conv's own pads."""
    if x.trace.only_owner(x.ids):
        return x.ids, pads
    is_constant, numbers = x.trace.constants(x.ids)
    used = (~is_constant | (numbers != 0)).any((0, 1))
    top, bottom = np.flatnonzero(used.any(1))[[0, -1]].tolist()
    left, right = np.flatnonzero(used.any(0))[[0, -1]].tolist()
    border = (top, left, used.shape[0] - 1 - bottom, used.shape[1] - 1 - right)
    return x.ids[:, :, top : bottom + 1, left : right + 1], [a + b for a, b in zip(pads, border, strict=True)]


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
