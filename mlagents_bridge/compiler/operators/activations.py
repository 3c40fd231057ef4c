"""Activation functions, and the softmax family."""

from __future__ import annotations

import math

import numpy as np

from ..trace import formulas as f
from ..trace import rows
from ..trace.elementwise import apply
from ..trace.values import Value, moveaxis
from .registry import operator

operator("Relu")(lambda x: f.relu(x))
operator("Tanh")(lambda x: f.tanh(x))
operator("Sigmoid")(lambda x: f.sigmoid(x))
operator("Softplus")(f.softplus)


@operator("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    """Barracuda takes max(x, alpha * x), which is right only for alpha in 0..1."""
    if 0 <= alpha <= 1:
        return apply("LeakyRelu", x, alpha=alpha)
    return f.sub(f.relu(x), f.mul(f.relu(f.neg(x)), alpha))


@operator("PRelu")
def prelu(x: Value, slope: Value) -> Value:
    """relu(x) - slope * relu(-x)"""
    if isinstance(slope, np.ndarray) and slope.size == 1:
        return leaky_relu(x, alpha=float(slope.ravel()[0]))
    return f.sub(f.relu(x), f.mul(f.relu(f.neg(x)), slope))


@operator("Elu")
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return apply("Elu", x, alpha=alpha)


@operator("Selu")
def selu(x: Value, *, alpha: float = 1.67326319217681884765625, gamma: float = 1.05070102214813232421875) -> Value:
    return apply("Selu", x, alpha=alpha, gamma=gamma)


@operator("Celu")
def celu(x: Value, *, alpha: float = 1.0) -> Value:
    """max(x, 0) + alpha * (exp(min(x, 0) / alpha) - 1)"""
    if alpha > 0:
        return f.mul(elu(f.div(x, alpha)), alpha)
    return f.add(f.relu(x), f.mul(f.sub(f.exp(f.div(f.clip(x, high=0), alpha)), 1), alpha))


@operator("Gelu")
def gelu(x: Value, *, approximate: str = "none") -> Value:
    """x * (1 + erf(x / sqrt 2)) / 2"""
    if approximate == "tanh":
        root = math.sqrt(2 / math.pi)
        gate = f.tanh(f.mul(x, f.add(f.mul(f.square(x), 0.044715 * root), root)))
    else:
        gate = f.erf(f.mul(x, math.sqrt(0.5)))
    return f.mul(f.add(f.mul(x, gate), x), 0.5)


@operator("Mish")
def mish(x: Value) -> Value:
    """x * tanh(softplus(x))"""
    return f.mul(x, f.tanh(apply("Softplus", apply("Clip", x, min=-np.inf, max=20))))


@operator("Swish")
def swish(x: Value, *, alpha: float = 1.0) -> Value:
    return f.mul(x, f.sigmoid(f.mul(x, alpha)))


operator("SwiGLU")(lambda gate, x, *, alpha=1.0: f.mul(swish(gate, alpha=alpha), x))
operator("GeGLU")(lambda gate, x, *, approximate="none": f.mul(gelu(gate, approximate=approximate), x))


@operator("Softsign")
def softsign(x: Value) -> Value:
    return f.div(x, f.add(f.absolute(x), 1))


@operator("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return f.clip(f.add(f.mul(x, alpha), beta), 0, 1)


@operator("HardSwish")
def hard_swish(x: Value) -> Value:
    return f.mul(x, hard_sigmoid(x, alpha=1 / 6))


@operator("ThresholdedRelu")
def thresholded_relu(x: Value, *, alpha: float = 1.0) -> Value:
    return f.where(f.greater(x, alpha), x, 0.0)


@operator("Shrink")
def shrink(x: Value, *, bias: float = 0.0, lambd: float = 0.5) -> Value:
    """x moved towards zero by bias where |x| > lambd, else 0"""
    result = f.mul(f.sub(x, f.mul(f.sign(x), bias)), f.greater(f.absolute(x), lambd))
    return f.truncate(result) if x.dtype.kind in "iu" else result


@operator("Softmax", since=13)
def softmax(x: Value, *, axis: int = -1) -> Value:
    return rows.softmax(x, axis)


@operator("LogSoftmax", since=13)
def log_softmax(x: Value, *, axis: int = -1) -> Value:
    return rows.log_softmax(x, axis)


@operator("Hardmax", since=13)
def hardmax(x: Value, *, axis: int = -1) -> Value:
    best = rows.argmax(moveaxis(x, axis, -1))
    return moveaxis(f.one_hot(best, x.shape[axis], from_end=False), -1, axis)


def _as_matrix(x: Value, axis: int) -> Value:
    """Before opset 13, these three work on all the axes from `axis` on."""
    return x.reshape(math.prod(x.shape[:axis]), -1)


operator("Softmax")(lambda x, *, axis=1: softmax(_as_matrix(x, axis)).reshape(x.shape))
operator("LogSoftmax")(lambda x, *, axis=1: log_softmax(_as_matrix(x, axis)).reshape(x.shape))
operator("Hardmax")(lambda x, *, axis=1: hardmax(_as_matrix(x, axis)).reshape(x.shape))
