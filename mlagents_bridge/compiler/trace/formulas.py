"""Everyday arithmetic in terms of the core's operators. Booleans are the floats 0 and 1."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..nodes import Hazard
from .elementwise import Operand, apply, emit
from .values import Traced, Value, may_hold

minimum, maximum, sign, floor = (partial(apply, op) for op in ("Min", "Max", "Sign", "Floor"))
exp, log, sqrt, tanh, sigmoid = (partial(apply, op) for op in ("Exp", "Log", "Sqrt", "Tanh", "Sigmoid"))

# erf(x) = tanh(x * P(x * x)) to 6e-8 on -4..4. Lowest power first.
_ERF = (1.12837971, 0.102765481, -1.84382508e-4, -6.25720819e-4, 8.97131587e-5, -5.98580481e-6, 1.58968235e-7)
_BEYOND_HALF = 2.0**127  # just above half of the largest float


def _known(*operands: Operand) -> bool:
    return not any(isinstance(x, Traced) for x in operands)


def relu(x: Value) -> Value:
    """The engines' Relu turns -inf into NaN."""
    return maximum(x, 0.0) if may_hold(x, Hazard.INFINITY) else apply("Relu", x)


def keeping_infinity(extreme: Callable[[Value], Value], x: Value) -> Value:
    """The engines' maximum stops at the largest float. Halving x and doubling the result restores an infinity."""
    if _known(x) or not may_hold(x, Hazard.INFINITY):
        return extreme(x)
    half = extreme(0.5 * x)
    return half + half


def unless_nan(flag: Value, x: Value) -> Value:
    """`flag`, or 0 where x is NaN. Only a NaN fails the test |x| + 1 > 0.5 inside the Where."""
    return where(abs(x) + 1, flag, 0.0) if isinstance(x, Traced) else where(np.asarray(x == x), flag, 0.0)


def power(x: Value, exponent: Operand) -> Value:
    """Whole powers by multiplication, which is exact and is defined for a negative base on every back end."""
    if isinstance(exponent, Traced) or _known(x) or np.size(exponent) != 1:
        return apply("Pow", x, exponent)
    x, n = x * np.ones(np.shape(exponent)), float(np.ravel(exponent)[0])
    if n == 0:
        return np.ones(x.shape)
    if abs(n) == 0.5:
        result = sqrt(x)
    elif n.is_integer() and abs(n) <= 8:
        result = math.prod([x] * int(abs(n) - 1), start=x)
    else:
        return apply("Pow", x, n)
    return result if n > 0 else apply("Reciprocal", result)


def clip(x: Value, low: Any = -np.inf, high: Any = np.inf) -> Value:
    one_number_each = _known(low, high) and all(np.all(bound == np.ravel(bound)[0]) for bound in (low, high))
    if _known(x) or not one_number_each:
        return minimum(maximum(x, low), high)
    low, high = float(np.ravel(low)[0]), float(np.ravel(high)[0])
    return x if (low, high) == (-np.inf, np.inf) else apply("Clip", x, min=min(low, high), max=high)


def softplus(x: Value) -> Value:
    """Barracuda's Softplus overflows from about 88; past 20 the function equals x."""
    return maximum(apply("Softplus", apply("Clip", x, min=-np.inf, max=20)), x)


def polynomial(x: Value, terms: Sequence[float]) -> Value:
    """`terms` starts with the lowest power."""
    total: Value = np.asarray(terms[-1])
    for term in terms[-2::-1]:
        total = x * total + term
    return total


def erf(x: Value) -> Value:
    if isinstance(x, Traced) and x.trace.core.may_use("Erf"):
        return apply("Erf", x)
    x = clip(x, -4, 4)
    return tanh(x * polynomial(x * x, _ERF))


def _is_infinite_constant(x: Operand) -> bool:
    return _known(x) and may_hold(x, Hazard.INFINITY)


def _difference_sign(a: Operand, b: Operand) -> Value:
    """Two infinities are made finite first, since inf - inf is NaN."""
    both_may_be = may_hold(a, Hazard.INFINITY) and may_hold(b, Hazard.INFINITY)
    if both_may_be or _is_infinite_constant(a) or _is_infinite_constant(b):
        a, b = _finite(a), _finite(b)
    return sign(a - b)


def _finite(x: Operand) -> Value:
    """Make x finite, and keep its order. Halving keeps the lowest float, a common mask, apart from -inf."""
    return clip(apply("Mul", x, 0.5), -_BEYOND_HALF, _BEYOND_HALF)


def greater(a: Operand, b: Operand) -> Value:
    return apply("Greater", a, b) if _known(a, b) else relu(_difference_sign(a, b))


def equal(a: Operand, b: Operand) -> Value:
    return np.asarray(a == b) if _known(a, b) else logical_not(abs(_difference_sign(a, b)))


def logical_not(flag: Value) -> Value:
    return 1.0 - flag


def where(condition: Value, a: Operand, b: Operand) -> Value:
    """A real Where, since c * a + (1 - c) * b turns an infinity on the other side into NaN."""
    if isinstance(condition, Traced) and _known(a, b):
        a, b = np.asarray(a, float), np.asarray(b, float)
        if np.isfinite(a).all() and np.isfinite(b).all():
            return condition * a + logical_not(condition) * b
        # One side must be a node. Adding the other to a zero that is not folded away makes it one.
        b = emit("Mul", [condition, np.zeros(())], condition.shape, {}) + b
    return apply("Where", condition, a, b)


def truncate(x: Value) -> Value:
    return sign(x) * floor(abs(x))


def round_half_even(x: Value) -> Value:
    if not isinstance(x, Traced):
        return np.rint(x)
    below = floor(x)
    odd = below - 2 * floor(0.5 * below)
    # The sign is -1 under the half, 0 on it and 1 over it; on it, an odd number goes up.
    return below + clip(sign(x - below - 0.5) + odd, 0, 1)


def divide_integers(a: Value, b: Value) -> Value:
    """Round towards zero. Adding 0.5 keeps an engine's inexact division from falling just below a whole number."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.asarray((a - np.fmod(a, b)) // b)
    return sign(a) * sign(b) * floor((abs(a) + 0.5) / abs(b))


def modulo_integers(a: Value, b: Operand) -> Value:
    """The remainder has the sign of b, as in Python."""
    if _known(a, b):
        return np.asarray(np.mod(a, b))  # type: ignore[arg-type]
    return a - floor((a + 0.5 * sign(b)) / b) * b


def wrap(x: Value, dtype: np.dtype) -> Value:
    """Whole numbers as an 8-bit or 16-bit type holds them."""
    if not isinstance(x, Traced) or dtype.kind not in "iu" or dtype.itemsize > 2:
        return x
    lowest = float(np.iinfo(dtype).min)
    return modulo_integers(x - lowest, 256.0**dtype.itemsize) + lowest


def cast(x: Value, dtype: np.dtype) -> Value:
    """Barracuda's Cast does nothing and Sentis' truncates to bool, so the conversion is written out."""
    if not isinstance(x, Traced) or x.dtype.kind == "b" or dtype.kind not in "biu":
        return x.astype(dtype)
    if dtype.kind == "b":
        return sign(abs(x)).astype(dtype)
    if x.dtype.kind not in "iu":
        return truncate(x).astype(dtype)
    return (x if np.can_cast(x.dtype, dtype) else wrap(x, dtype)).astype(dtype)


def one_hot(indices: Value, depth: int, from_end: bool = True) -> Value:
    """A new last axis of `depth` flags. With `from_end`, a negative index counts from the end."""
    if isinstance(indices, Traced):
        indices.trace.whole_numbers.append((indices, 0, depth - 1))
    if from_end and indices.dtype.kind not in "ub":
        indices = indices + greater(0, indices) * float(depth)
    return equal(indices[..., None], np.arange(depth))


def shift_exactly(op: str, x: Value, amount: np.ndarray) -> Value:
    """Add or subtract float64 numbers in two float32 parts. A normaliser's small std would magnify their rounding."""
    rounded = amount.astype(np.float32)
    return apply(op, apply(op, x, rounded), np.where(np.isfinite(rounded), amount - rounded, 0))
