"""Quantised tensors, as floats that hold the same whole numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..nodes import Hazard
from ..trace import rows
from ..trace.formulas import clip, greater, round_half_even, where
from ..trace.values import Unsupported, Value, may_hold, move
from .convolution import conv
from .registry import numpy_type, operator


def _floats(x: Value | None) -> Value:
    return np.zeros((), np.float32) if x is None else x.astype(np.float32)


def _spread(setting: Value | None, like: Value, axis: int, block_size: int = 0) -> Value:
    """A scale or zero point, per tensor, axis or block, in a shape that broadcasts against `like`."""
    setting = _floats(setting)
    if setting.size == 1:
        return setting.reshape(())
    if block_size:
        return move(setting, lambda array: np.take(array, np.arange(like.shape[axis]) // block_size, axis))
    return setting.reshape([-1 if i == axis % like.ndim else 1 for i in range(like.ndim)])


def _centred(x: Value, zero: Value | None, axis: int, block_size: int = 0) -> Value:
    return _floats(x) - _spread(zero, x, axis, block_size)


@operator("DequantizeLinear", typed_like=1)
def dequantize(
    x: Value, scale: Value, zero: Value | None = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Value:
    """(x - zero) * scale. Quantised weights become ordinary ones."""
    return _centred(x, zero, axis, block_size) * _spread(scale, x, axis, block_size)


@operator("QuantizeLinear", typed_like=None, limit="The result must be integers of 8 or 16 bits.")
def quantize(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 2,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    """round(x / scale) + zero, kept within the type"""
    dtype = numpy_type(output_dtype or 2) if zero is None else zero.dtype
    if dtype.kind not in "iu" or dtype.fields or dtype.metadata:
        raise Unsupported(f"it quantises to {dtype.name}, a type that is not supported")
    steps = x / _spread(scale, x, axis, block_size)
    if may_hold(steps, Hazard.INFINITY):  # rounding would make it NaN
        steps = clip(steps, -1e30, 1e30)
    steps = round_half_even(steps)
    held = np.iinfo(dtype)
    return clip(steps + _spread(zero, x, axis, block_size), held.min, held.max).astype(dtype)


@operator("DynamicQuantizeLinear", typed_like=None)
def dynamic_quantize(x: Value) -> tuple[Value, Value, Value]:
    """Map the range of one agent's own values onto 0..255."""
    low = clip(rows.reduce("ReduceMin", x, range(x.ndim), keep=False), high=0)
    width = clip(rows.reduce("ReduceMax", x, range(x.ndim), keep=False), 0) - low
    scale = where(greater(width, 0), width / 255, 1.0).astype(np.float32)
    zero = round_half_even(-low / scale).astype(np.uint8)
    return quantize(x, scale, zero), scale, zero


@operator("MatMulInteger", typed_like=None)
def matmul_integer(a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None) -> Value:
    return rows.matmul(_centred(a, a_zero, -2), _centred(b, b_zero, -1)).astype(np.int32)


@operator("ConvInteger", typed_like=None, limit="The kernel must be a constant.")
def conv_integer(
    x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None, **settings: Any
) -> Value:
    return conv(_centred(x, x_zero, 1), _centred(w, w_zero, 0), **settings).astype(np.int32)


@operator("QLinearMatMul", typed_like=None)
def quantized_matmul(
    a: Value, a_scale: Value, a_zero: Value, b: Value, b_scale: Value, b_zero: Value, scale: Value, zero: Value
) -> Value:
    product = matmul_integer(a, b, a_zero, b_zero)
    unit = _spread(a_scale, product, -2) * _spread(b_scale, product, -1)
    return quantize(_floats(product) * unit, scale, zero, axis=-2)


@operator("QLinearConv", typed_like=None, limit="The kernel must be a constant.")
def quantized_conv(
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    scale: Value,
    zero: Value,
    bias: Value | None = None,
    **settings: Any,
) -> Value:
    sums = conv_integer(x, w, x_zero, w_zero, **settings)
    unit = _floats(x_scale) * _spread(w_scale, sums, 1)
    return quantize((_floats(sums) + _spread(bias, sums, 1)) * unit, scale, zero)
