"""Arithmetic and casts. Integers are floats that hold whole numbers."""

from __future__ import annotations

from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ..trace import formulas
from ..trace.choices import operand_of, switch_scores
from ..trace.elementwise import apply
from ..trace.formulas import exp, floor, greater, log, maximum, minimum, sign, sqrt, tanh, truncate
from ..trace.values import Traced, Unsupported, Value
from .registry import SourceNode, numpy_type, operator

EXACT = 2**24  # floats hold every whole number up to here
_CAST_LIMIT = "It cannot convert to strings, 8-bit floats or narrower types."


def _core_function(op: str) -> None:
    operator(op)(lambda x: apply(op, x))


for _op in ("Neg", "Abs", "Sign", "Floor", "Ceil", "Exp", "Log", "Sqrt", "Reciprocal"):
    _core_function(_op)
for _op in ("Sin", "Cos", "Tan", "Asin", "Acos", "Atan"):
    _core_function(_op)

operator("Erf")(formulas.erf)
operator("Add")(lambda a, b: _in_type("Add", a, b))
operator("Sub")(lambda a, b: _in_type("Sub", a, b))
operator("Mul")(lambda a, b: _in_type("Mul", a, b))
operator("Sum")(lambda *terms: reduce(add, terms))
operator("Mean")(lambda *terms: reduce(add, terms) / len(terms))
operator("Min")(lambda *terms: reduce(minimum, terms))
operator("Max")(lambda *terms: reduce(maximum, terms))


def _is_integer(x: Value) -> bool:
    return x.dtype.kind in "iu"


def need_exact(x: Value) -> None:
    """Refuse a constant integer that is too large for a float to hold exactly."""
    if isinstance(x, np.ndarray) and np.abs(x.astype(float)).max(initial=0) > EXACT:
        raise Unsupported(f"it computes with integers above {EXACT:,}, which the floats of Unity's engines cannot hold")


def _in_type(op: str, a: Value, b: Value) -> Value:
    """Small integer types wrap around, and large integers do not fit in floats."""
    if _is_integer(a) and isinstance(a, Traced) != isinstance(b, Traced):
        need_exact(b if isinstance(a, Traced) else a)
    x, amount = (b, a) if op == "Add" and isinstance(b, Traced) else (a, b)
    if op != "Mul" and x.dtype == np.float64 and isinstance(x, Traced) and isinstance(amount, np.ndarray):
        return formulas.shift_exactly(op, x, amount)
    return formulas.wrap(apply(op, a, b), a.dtype)


@operator("Div")
def divide(a: Value, b: Value) -> Value:
    return formulas.divide_integers(a, b) if _is_integer(a) else a / b


@operator("Pow")
def power(x: Value, exponent: Value) -> Value:
    """With an integer base, the result is truncated. The small factor keeps 8.9999 from becoming 8."""
    result = formulas.power(x, exponent)
    return truncate(result * (1 + 2.0**-21)) if _is_integer(x) else result


@operator("Mod")
def modulo(a: Value, b: Value, *, fmod: int = 0) -> Value:
    """The remainder, with the sign of b, or with `fmod` the sign of a."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.asarray(np.fmod(a, b) if fmod else np.mod(a, b))
    if isinstance(b, np.ndarray) and not np.isfinite(b).all():
        raise Unsupported("its divisor is infinite or NaN")
    if _is_integer(a):
        return a - formulas.divide_integers(a, b) * b if fmod else formulas.modulo_integers(a, b)
    return a - (truncate if fmod else floor)(a / b) * b


@operator("Clip")
def clip(x: Value, min: Any = None, max: Any = None) -> Value:
    if not isinstance(x, Traced) and _is_integer(x):  # an infinite bound would turn large integers into floats
        x = x if min is None else maximum(x, min)
        return x if max is None else minimum(x, max)
    return formulas.clip(x, -np.inf if min is None else min, np.inf if max is None else max)


@operator("Round")
def round_(x: Value, *, node: SourceNode) -> Value:
    """Halves go to the even neighbour. A rounded Sigmoid is recorded as a choice between off and on."""
    logit = operand_of(x, "Sigmoid")
    if logit is None:
        return formulas.round_half_even(x)
    return node.chose(greater(logit, 0), lambda: switch_scores(logit), "yes")


operator("Log1p")(lambda x: log(1 + x))
operator("Expm1")(lambda x: exp(x) - 1)
operator("Sinh")(lambda x: 0.5 * tanh(x) * (exp(x) + exp(-x)))
operator("Cosh")(lambda x: 0.5 * (exp(x) + exp(-x)))
operator("Asinh")(lambda x: sign(x) * log(abs(x) + sqrt(x * x + 1)))
operator("Acosh")(lambda x: log(x + sqrt((x - 1) * (x + 1))))
operator("Atanh")(lambda x: 0.5 * log((1 + x) / (1 - x)))


@operator("Cast", typed_like=None, limit=_CAST_LIMIT)
def cast(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    return formulas.cast(x, numpy_type(to))


@operator("CastLike", typed_like=None, limit=_CAST_LIMIT)
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    if like.dtype.name == "bfloat16":
        return formulas.cast(x, np.dtype(np.float32))
    if like.dtype.kind not in "biuf" or like.dtype.name.startswith(("float8", "float4")):
        raise Unsupported(f"it converts to {like.dtype.name}, a type that is not supported")
    return formulas.cast(x, like.dtype)
