"""Arithmetic and casts. Integers are floats that hold whole numbers."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from ..trace import formulas as f
from ..trace.choices import operand_of, switch_scores
from ..trace.elementwise import apply
from ..trace.values import Traced, Unsupported, Value
from .registry import Call, numpy_type, operator

EXACT = 2**24  # floats hold every whole number up to here
_CAST_LIMIT = "not to strings, 8-bit floats or narrower types"


def _core_function(op: str) -> None:
    operator(op)(lambda x: apply(op, x))


for _op in ("Neg", "Abs", "Sign", "Floor", "Ceil", "Exp", "Log", "Sqrt", "Reciprocal"):
    _core_function(_op)
for _op in ("Sin", "Cos", "Tan", "Asin", "Acos", "Atan"):
    _core_function(_op)

operator("Erf")(f.erf)
operator("Add")(lambda a, b: _in_type("Add", a, b))
operator("Sub")(lambda a, b: _in_type("Sub", a, b))
operator("Mul")(lambda a, b: _in_type("Mul", a, b))
operator("Sum")(lambda *terms: reduce(f.add, terms))
operator("Mean")(lambda *terms: f.div(reduce(f.add, terms), len(terms)))
operator("Min")(lambda *terms: reduce(f.minimum, terms))
operator("Max")(lambda *terms: reduce(f.maximum, terms))


def _is_integer(x: Value) -> bool:
    return x.dtype.kind in "iu"


def need_exact(x: Value) -> None:
    """For an integer that meets one computed from the observations."""
    if isinstance(x, np.ndarray) and np.abs(x.astype(float)).max(initial=0) > EXACT:
        raise Unsupported(f"it computes with integers above {EXACT:,}, and Unity's engines use floats")


def _in_type(op: str, a: Value, b: Value) -> Value:
    """Small integer types wrap around, and large integers cannot be followed in floats."""
    if _is_integer(a) and isinstance(a, Traced) != isinstance(b, Traced):
        need_exact(b if isinstance(a, Traced) else a)
    return f.wrap(apply(op, a, b), a.dtype)


@operator("Div")
def divide(a: Value, b: Value) -> Value:
    return f.divide_integers(a, b) if _is_integer(a) else f.div(a, b)


@operator("Pow")
def power(x: Value, exponent: Value) -> Value:
    """An integer base truncates. The nudge keeps 8.9999 from becoming 8."""
    result = f.power(x, exponent)
    return f.truncate(f.mul(result, 1 + 2.0**-21)) if _is_integer(x) else result


@operator("Mod")
def modulo(a: Value, b: Value, *, fmod: int = 0) -> Value:
    """The remainder, with the sign of b, or with `fmod` the sign of a."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.asarray(np.fmod(a, b) if fmod else np.mod(a, b))
    if isinstance(b, np.ndarray) and not np.isfinite(b).all():
        raise Unsupported("its divisor is not finite")
    if _is_integer(a):
        return f.sub(a, f.mul(f.divide_integers(a, b), b)) if fmod else f.modulo_integers(a, b)
    return f.sub(a, f.mul((f.truncate if fmod else f.floor)(f.div(a, b)), b))


@operator("Clip")
def clip(x: Value, min: Any = None, max: Any = None) -> Value:
    if not isinstance(x, Traced) and _is_integer(x):  # an infinite bound would turn large integers into floats
        x = x if min is None else f.maximum(x, min)
        return x if max is None else f.minimum(x, max)
    return f.clip(x, -np.inf if min is None else min, np.inf if max is None else max)


@operator("Round")
def round_(x: Value, *, call: Call) -> Value:
    """To the nearest, halves to even. A rounded Sigmoid is a choice between off and on."""
    logit = operand_of(x, "Sigmoid")
    if logit is None:
        return f.round_half_even(x)
    return call.chose(f.greater(logit, 0), lambda: switch_scores(logit), "yes")


operator("Log1p")(lambda x: f.log(f.add(x, 1)))
operator("Expm1")(lambda x: f.sub(f.exp(x), 1))
operator("Sinh")(lambda x: f.mul(f.mul(f.tanh(x), 0.5), f.add(f.exp(x), f.exp(f.neg(x)))))
operator("Cosh")(lambda x: f.mul(f.add(f.exp(x), f.exp(f.neg(x))), 0.5))
operator("Asinh")(lambda x: f.mul(f.sign(x), f.log(f.add(f.absolute(x), f.sqrt(f.add(f.square(x), 1))))))
operator("Acosh")(lambda x: f.log(f.add(x, f.sqrt(f.mul(f.sub(x, 1), f.add(x, 1))))))
operator("Atanh")(lambda x: f.mul(f.log(f.div(f.add(x, 1), f.sub(1, x))), 0.5))


@operator("Cast", typed_like=None, limit=_CAST_LIMIT)
def cast(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    return f.cast(x, numpy_type(to))


@operator("CastLike", typed_like=None, limit=_CAST_LIMIT)
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    if like.dtype.name == "bfloat16":
        return f.cast(x, np.dtype(np.float32))
    if like.dtype.kind not in "biuf" or like.dtype.name.startswith(("float8", "float4")):
        raise Unsupported(f"it converts to {like.dtype.name}")
    return f.cast(x, like.dtype)
