"""Normalisation layers, written out as means and square roots."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..trace import rows
from ..trace.formulas import clip, power, sqrt
from ..trace.values import Unsupported, Value, move, pad
from .registry import SourceNode, operator


def _standardized(x: Value, axes: Sequence[int], epsilon: float) -> tuple[Value, Value, Value]:
    """Return (x - mean) / spread, the mean and the spread. Squaring by Mul avoids an imprecise fusion in Sentis."""
    mean = rows.reduce("ReduceMean", x, axes)
    centred = x - mean
    spread = sqrt(rows.reduce("ReduceMean", centred * centred, axes) + epsilon)
    return centred / spread, mean, spread


def _per_channel(x: Value, like: Value) -> Value:
    x = x.astype(float) if isinstance(x, np.ndarray) else x
    return x.reshape(*x.shape, *[1] * (like.ndim - 1 - x.ndim))


@operator("LayerNormalization")
def layer_norm(
    x: Value, scale: Value, bias: Value | None = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Value, Value, Value]:
    standard, mean, spread = _standardized(x, range(axis % x.ndim, x.ndim), epsilon)
    return standard * scale + (0 if bias is None else bias), mean, 1 / spread


@operator("RMSNormalization", typed_like=1)
def rms_norm(x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Value:
    mean_square = rows.reduce("ReduceMean", x * x, range(axis % x.ndim, x.ndim))
    return x / sqrt(mean_square + epsilon) * scale


@operator("InstanceNormalization")
def instance_norm(x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    standard = _standardized(x, range(2, x.ndim), epsilon)[0]
    return standard * _per_channel(scale, x) + _per_channel(bias, x)


@operator("GroupNormalization")
def group_norm(
    x: Value, scale: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    """Before opset 21, scale and bias are per group."""
    standard = _standardized(x.reshape(x.shape[0], num_groups, -1), [2], epsilon)[0].reshape(x.shape)
    scale, bias = (move(v, lambda array: np.repeat(array, x.shape[1] // array.size)) for v in (scale, bias))
    return standard * _per_channel(scale, x) + _per_channel(bias, x)


@operator("BatchNormalization", limit="Training mode is refused.")
def batch_norm(
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    node: SourceNode,
) -> Value:
    if training_mode or any(node.outputs[1:]):
        raise Unsupported("it is in training mode, where agents affect each other. Call eval() before exporting")
    scale, bias, mean, variance = (_per_channel(v, x) for v in (scale, bias, mean, variance))
    return (x - mean) * (scale / sqrt(variance + epsilon)) + bias


@operator("MeanVarianceNormalization")
def mean_variance_norm(x: Value, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9) -> Value:
    _, mean, spread = _standardized(x, axes or range(x.ndim), 0)
    return (x - mean) / (spread + epsilon)


@operator("LpNormalization")
def lp_norm(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    """x / |x|, and zero for a zero vector"""
    total = rows.reduce("ReduceSum", abs(x) if p == 1 else x * x, [axis])
    return x / clip(total if p == 1 else sqrt(total), 1e-30)


@operator("ImageScaler")
def image_scaler(x: Value, *, bias: Sequence[float] = (0.0,), scale: float = 1.0) -> Value:
    """Old exporters wrote this operator, and Unity's engines still read it."""
    return x * scale + _per_channel(np.array(bias), x)


@operator("LRN")
def local_response_norm(x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Value:
    """Each value is scaled down by the squares in nearby channels."""
    squares = pad(x * x, [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)], 0)
    nearby = move(squares, lambda array: np.lib.stride_tricks.sliding_window_view(array, size, 1))
    mean = rows.reduce("ReduceMean", nearby, keep=False)
    return x / power(bias + alpha * mean, beta)
