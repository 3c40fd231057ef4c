"""Comparisons, logic and bits. True and false are the floats 1 and 0."""

from __future__ import annotations

import numpy as np

from ..nodes import Hazard
from ..trace import rows
from ..trace.choices import operand_of, switch_scores
from ..trace.formulas import clip, equal, floor, greater, logical_not, maximum, minimum, unless_nan, where, wrap
from ..trace.values import Traced, Unsupported, Value, broadcast, fixed, may_hold, place_in_owner, stack
from .arithmetic import EXACT, need_exact
from .registry import SourceNode, operator

_LARGEST = float(np.finfo(np.float32).max)
_LIMIT = f"The numbers may be at most {EXACT:,}."
_WIDTH = EXACT.bit_length() - 1

operator("Not")(logical_not)
operator("Or")(lambda a, b: maximum(a, b))
operator("Xor")(lambda a, b: logical_not(equal(a, b)))
operator("Where", typed_like=1)(where)


@operator("And")
def both(a: Value, b: Value) -> Value:
    """A product with a constant 0 is a constant, so a loop on `i < 5 and ...` is known to end."""
    return minimum(a, b) if isinstance(a, Traced) and isinstance(b, Traced) else a * b


def _false_for_nan(result: Value, *operands: Value) -> Value:
    """A comparison with NaN must be false, but the arithmetic that replaces the comparison would give NaN."""
    for x in operands:
        if x.dtype.kind == "f" and may_hold(x, Hazard.NAN):
            result = unless_nan(result, x)
    return result


def _switch(result: Value, a: Value, b: Value, node: SourceNode) -> Value:
    """Record `a > b` as a choice between off (b) and on (a). Sigmoid(z) > 0.5 has the logits [0, z]."""
    result = _false_for_nan(result, a, b)
    logit = operand_of(a, "Sigmoid") if isinstance(b, np.ndarray) and (b == 0.5).all() else None
    if logit is not None:
        return node.chose(result, lambda: switch_scores(broadcast(logit, result.shape)), "yes").astype(bool)
    return node.chose(result, lambda: stack([broadcast(x, result.shape) for x in (b, a)], -1), "no").astype(bool)


operator("Greater", typed_like=None)(lambda a, b, *, node: _switch(greater(a, b), a, b, node))
operator("Less", typed_like=None)(lambda a, b, *, node: _switch(greater(b, a), b, a, node))
operator("GreaterOrEqual", typed_like=None)(lambda a, b, *, node: _switch(logical_not(greater(b, a)), a, b, node))
operator("LessOrEqual", typed_like=None)(lambda a, b, *, node: _switch(logical_not(greater(a, b)), b, a, node))


@operator("Equal", typed_like=None)
def equal_(a: Value, b: Value) -> Value:
    if a is b and a.dtype.kind == "f":  # x != x is how JAX asks for NaN
        return logical_not(is_nan(a)).astype(bool)
    for x, labels in ((a, b), (b, a)):
        if isinstance(x, Traced) and isinstance(labels, np.ndarray) and labels.size > x.size and x.dtype.kind in "iu":
            x.trace.whole_numbers.append((x, int(labels.min()), int(labels.max())))  # a one-hot, written out
    return _false_for_nan(equal(a, b), a, b).astype(bool)


@operator("IsInf", typed_like=None)
def is_inf(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    above, below = (_is_large(side - _LARGEST) for side in (x, -x))
    return (above * float(detect_positive) + below * float(detect_negative)).astype(bool)


def _is_large(x: Value) -> Value:
    """1 where x >= 1. It is 0 where x <= 0, and also for a NaN, which fails every comparison."""
    return where(x, clip(x, 0, 1), 0.0) if isinstance(x, Traced) else greater(x, 0.5)


@operator("IsNaN", typed_like=None)
def is_nan(x: Value) -> Value:
    """Exported attention tests a Softmax for NaN. That equals asking whether all scores of the row are -inf."""
    if not isinstance(x, Traced):
        return np.asarray(x != x)
    node = x.trace.only_owner(x.ids)
    if node and node.op == "Softmax":
        all_masked = equal(rows.extreme("ReduceMax", x.trace.value(node.operands[0]), keep=False), -np.inf)
        return all_masked[place_in_owner(x.ids) // node.shape[1]].astype(bool)
    return logical_not(_is_large(abs(x) + 1)).astype(bool)


def _bits(x: Value, weights: np.ndarray) -> Value:
    """A new last axis with x's bit for each weight, in two's complement. Halving is exact in floats."""
    shifted = floor(x[..., None] * (1 / weights))
    return shifted - 2 * floor(0.5 * shifted)


@operator("BitwiseAnd", limit=_LIMIT)
def bitwise_and(a: Value, b: Value) -> Value:
    if not isinstance(a, Traced):
        return bitwise_and(b, a) if isinstance(b, Traced) else np.asarray(a & b)
    need_exact(b)
    weights = 2.0 ** np.arange(min(8 * a.dtype.itemsize, _WIDTH))
    sign_weight = 2 * weights[-1]
    both_negative = greater(0, a) * greater(0, b)
    if isinstance(b, np.ndarray):  # a mask needs only its own bits
        weights = weights[_bits(b.ravel(), weights).astype(bool).any(0)]  # type: ignore[union-attr]
    common = _bits(a, weights) * (_bits(b, weights) * weights)
    return rows.reduce("ReduceSum", common, keep=False) - both_negative * sign_weight


@operator("BitwiseOr", limit=_LIMIT)
def bitwise_or(a: Value, b: Value) -> Value:
    return a - bitwise_and(a, b) + b


@operator("BitwiseXor", limit=_LIMIT)
def bitwise_xor(a: Value, b: Value) -> Value:
    common = bitwise_and(a, b)
    return (a - common) + (b - common)


@operator("BitwiseNot", limit=_LIMIT)
def bitwise_not(x: Value) -> Value:
    all_ones = ~np.zeros((), x.dtype)
    if isinstance(x, Traced):
        need_exact(np.asarray(all_ones))
    return all_ones - x


@operator("BitShift", limit=f"{_LIMIT} The shift must be a constant.")
def bit_shift(x: Value, places: Value, *, direction: str) -> Value:
    places = fixed(places, "shift")
    if not isinstance(x, Traced):
        return np.asarray(x << places if direction == "LEFT" else x >> places)
    if places.min() < 0 or places.max() >= min(8 * x.dtype.itemsize, _WIDTH):
        raise Unsupported("it shifts by more bits than its type or a float can hold")
    if direction == "LEFT":
        return wrap(x * 2.0**places, x.dtype)
    return floor(x * 0.5**places)
