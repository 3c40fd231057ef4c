"""Activation functions, and the softmax family."""

from __future__ import annotations

import math

import numpy as np

from ..trace import rows
from ..trace.elementwise import apply
from ..trace.formulas import clip, erf, exp, greater, one_hot, relu, sigmoid, sign, softplus, tanh, truncate, where
from ..trace.values import Value, moveaxis
from .registry import operator

operator("Relu")(relu)
operator("Tanh")(lambda x: tanh(x))
operator("Sigmoid")(lambda x: sigmoid(x))
operator("Softplus")(softplus)


@operator("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    """Barracuda takes max(x, alpha * x), which is right only for alpha in 0..1."""
    if 0 <= alpha <= 1:
        return apply("LeakyRelu", x, alpha=alpha)
    return relu(x) - alpha * relu(-x)


@operator("PRelu")
def prelu(x: Value, slope: Value) -> Value:
    if isinstance(slope, np.ndarray) and slope.size == 1:
        return leaky_relu(x, alpha=float(slope.ravel()[0]))
    return relu(x) - relu(-x) * slope


@operator("Elu")
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return apply("Elu", x, alpha=alpha)


@operator("Selu")
def selu(x: Value, *, alpha: float = 1.67326319217681884765625, gamma: float = 1.05070102214813232421875) -> Value:
    return apply("Selu", x, alpha=alpha, gamma=gamma)


@operator("Celu")
def celu(x: Value, *, alpha: float = 1.0) -> Value:
    if alpha > 0:
        return alpha * elu(x / alpha)
    return relu(x) + alpha * (exp(clip(x, high=0) / alpha) - 1)


@operator("Gelu")
def gelu(x: Value, *, approximate: str = "none") -> Value:
    """0.5 * x * (1 + erf(x / sqrt(2))). The 0.5 comes last, so that a later layer can take it into its weights."""
    if approximate == "tanh":
        root = math.sqrt(2 / math.pi)
        return 0.5 * (x * tanh(x * (0.044715 * root * (x * x) + root)) + x)
    return 0.5 * (x * (erf(math.sqrt(0.5) * x) + 1))


@operator("Mish")
def mish(x: Value) -> Value:
    """x * tanh(softplus(x))"""
    return x * tanh(apply("Softplus", apply("Clip", x, min=-np.inf, max=20)))


@operator("Swish")
def swish(x: Value, *, alpha: float = 1.0) -> Value:
    return x * sigmoid(alpha * x)


operator("SwiGLU")(lambda gate, x, *, alpha=1.0: swish(gate, alpha=alpha) * x)
operator("GeGLU")(lambda gate, x, *, approximate="none": gelu(gate, approximate=approximate) * x)


@operator("Softsign")
def softsign(x: Value) -> Value:
    return x / (1 + abs(x))


@operator("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return clip(alpha * x + beta, 0, 1)


@operator("HardSwish")
def hard_swish(x: Value) -> Value:
    return x * hard_sigmoid(x, alpha=1 / 6)


@operator("ThresholdedRelu")
def thresholded_relu(x: Value, *, alpha: float = 1.0) -> Value:
    return where(greater(x, alpha), x, 0.0)


@operator("Shrink")
def shrink(x: Value, *, bias: float = 0.0, lambd: float = 0.5) -> Value:
    """Where |x| > lambd, x moves towards zero by `bias`. Elsewhere the result is 0."""
    result = (x - bias * sign(x)) * greater(abs(x), lambd)
    return truncate(result) if x.dtype.kind in "iu" else result


@operator("Softmax", since=13)
def softmax(x: Value, *, axis: int = -1) -> Value:
    return rows.softmax(x, axis)


@operator("LogSoftmax", since=13)
def log_softmax(x: Value, *, axis: int = -1) -> Value:
    return rows.log_softmax(x, axis)


@operator("Hardmax", since=13)
def hardmax(x: Value, *, axis: int = -1) -> Value:
    best = rows.argmax(moveaxis(x, axis, -1))
    return moveaxis(one_hot(best, x.shape[axis], from_end=False), -1, axis)


def _as_matrix(x: Value, axis: int) -> Value:
    """Before opset 13, these three work on all the axes from `axis` on."""
    return x.reshape(math.prod(x.shape[:axis]), -1)


operator("Softmax")(lambda x, *, axis=1: softmax(_as_matrix(x, axis)).reshape(x.shape))
operator("LogSoftmax")(lambda x, *, axis=1: log_softmax(_as_matrix(x, axis)).reshape(x.shape))
operator("Hardmax")(lambda x, *, axis=1: hardmax(_as_matrix(x, axis)).reshape(x.shape))
