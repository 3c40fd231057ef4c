"""Bits, as a policy unpacks them from an observed number. They are worked out by halving, which is exact in floats."""

from __future__ import annotations

import numpy as np

from ..trace import formulas as f
from ..trace import rows
from ..trace.values import Traced, Unsupported, Value, fixed
from .arithmetic import EXACT, need_exact
from .registry import operator

_LIMIT = f"numbers up to {EXACT:,}"
_WIDTH = EXACT.bit_length() - 1


def _bits(x: Value, weights: np.ndarray) -> Value:
    """A new last axis with the bit of x that has each weight, in two's complement."""
    shifted = f.floor(f.mul(x[..., None], 1 / weights))
    return f.sub(shifted, f.mul(f.floor(f.mul(shifted, 0.5)), 2))


@operator("BitwiseAnd", limit=_LIMIT)
def bitwise_and(a: Value, b: Value) -> Value:
    if not isinstance(a, Traced):
        return bitwise_and(b, a) if isinstance(b, Traced) else np.asarray(a & b)
    need_exact(b)
    weights = 2.0 ** np.arange(min(8 * a.dtype.itemsize, _WIDTH))
    sign_weight = 2 * weights[-1]
    both_negative = f.mul(f.greater(0, a), f.greater(0, b))
    if isinstance(b, np.ndarray):  # a mask needs only its own bits
        weights = weights[_bits(b.ravel(), weights).astype(bool).any(0)]  # type: ignore[union-attr]
    common = f.mul(_bits(a, weights), f.mul(_bits(b, weights), weights))
    return f.sub(rows.reduce("ReduceSum", common, keep=False), f.mul(both_negative, sign_weight))


@operator("BitwiseOr", limit=_LIMIT)
def bitwise_or(a: Value, b: Value) -> Value:
    return f.add(f.sub(a, bitwise_and(a, b)), b)


@operator("BitwiseXor", limit=_LIMIT)
def bitwise_xor(a: Value, b: Value) -> Value:
    common = bitwise_and(a, b)
    return f.add(f.sub(a, common), f.sub(b, common))


@operator("BitwiseNot", limit=_LIMIT)
def bitwise_not(x: Value) -> Value:
    all_ones = ~np.zeros((), x.dtype)
    if isinstance(x, Traced):
        need_exact(np.asarray(all_ones))
    return f.sub(all_ones, x)


@operator("BitShift", limit=f"{_LIMIT}; the shift is a constant")
def bit_shift(x: Value, places: Value, *, direction: str) -> Value:
    places = fixed(places, "shift")
    if not isinstance(x, Traced):
        return np.asarray(x << places if direction == "LEFT" else x >> places)
    if places.min() < 0 or places.max() >= min(8 * x.dtype.itemsize, _WIDTH):
        raise Unsupported("it shifts by more bits than its type, or a float, holds")
    if direction == "LEFT":
        return f.wrap(f.mul(x, 2.0**places), x.dtype)
    return f.floor(f.mul(x, 0.5**places))
