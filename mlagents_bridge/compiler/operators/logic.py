"""Comparisons and logic. True and false are the floats 1 and 0."""

from __future__ import annotations

import numpy as np

from ..trace import formulas as f
from ..trace import rows
from ..trace.choices import operand_of, switch_scores
from ..trace.hazards import Hazard
from ..trace.values import Traced, Value, broadcast, may_hold, place_in_owner, stack
from .registry import Call, operator

_LARGEST = float(np.finfo(np.float32).max)

operator("Not")(lambda x: f.negate(x))
operator("Or")(lambda a, b: f.maximum(a, b))
operator("Xor")(lambda a, b: f.negate(f.equal(a, b)))
operator("Where", typed_like=1)(lambda condition, a, b: f.where(condition, a, b))


@operator("And")
def both(a: Value, b: Value) -> Value:
    """A product with a constant folds away, so that `i < 5 and ...` is known to be false in the end."""
    return f.minimum(a, b) if isinstance(a, Traced) and isinstance(b, Traced) else f.mul(a, b)


def _false_for_nan(result: Value, *operands: Value) -> Value:
    """A NaN fails every comparison, where the arithmetic that stands in for one would pass it on."""
    for x in operands:
        if x.dtype.kind == "f" and may_hold(x, Hazard.NAN):
            result = f.unless_nan(result, x)
    return result


def _switch(result: Value, a: Value, b: Value, call: Call) -> Value:
    """Record `a > b` as a choice between off (b) and on (a). Sigmoid(z) > 0.5 has the logits [0, z]."""
    result = _false_for_nan(result, a, b)
    logit = operand_of(a, "Sigmoid") if isinstance(b, np.ndarray) and (b == 0.5).all() else None
    if logit is not None:
        return call.chose(result, lambda: switch_scores(broadcast(logit, result.shape)), "yes").astype(bool)
    return call.chose(result, lambda: stack([broadcast(x, result.shape) for x in (b, a)], -1), "no").astype(bool)


operator("Greater", typed_like=None)(lambda a, b, *, call: _switch(f.greater(a, b), a, b, call))
operator("Less", typed_like=None)(lambda a, b, *, call: _switch(f.greater(b, a), b, a, call))
operator("GreaterOrEqual", typed_like=None)(lambda a, b, *, call: _switch(f.negate(f.greater(b, a)), a, b, call))
operator("LessOrEqual", typed_like=None)(lambda a, b, *, call: _switch(f.negate(f.greater(a, b)), b, a, call))


@operator("Equal", typed_like=None)
def equal(a: Value, b: Value) -> Value:
    if a is b and a.dtype.kind == "f":  # x != x is how JAX asks for NaN
        return f.negate(is_nan(a)).astype(bool)
    for x, labels in ((a, b), (b, a)):
        if isinstance(x, Traced) and isinstance(labels, np.ndarray) and labels.size > x.size and x.dtype.kind in "iu":
            x.trace.whole_numbers.append((x, int(labels.min()), int(labels.max())))  # a one-hot, written out
    return _false_for_nan(f.equal(a, b), a, b).astype(bool)


@operator("IsInf", typed_like=None)
def is_inf(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    above, below = (_is_large(f.sub(side, _LARGEST)) for side in (x, f.neg(x)))
    return f.add(f.mul(above, float(detect_positive)), f.mul(below, float(detect_negative))).astype(bool)


def _is_large(x: Value) -> Value:
    """1 from 1 on, and 0 up to 0 or for a NaN, which fails every comparison."""
    return f.where(x, f.clip(x, 0, 1), 0.0) if isinstance(x, Traced) else f.greater(x, 0.5)


@operator("IsNaN", typed_like=None)
def is_nan(x: Value) -> Value:
    """After a Softmax, as attention is exported, no NaN need be looked at."""
    if not isinstance(x, Traced):
        return np.asarray(x != x)
    node = x.trace.only_owner(x.ids)
    if node and node.op == "Softmax":
        all_masked = f.equal(rows.extreme("ReduceMax", x.trace.value(node.operands[0]), keep=False), -np.inf)
        return all_masked[place_in_owner(x.ids) // node.shape[1]].astype(bool)
    return f.negate(_is_large(f.add(f.absolute(x), 1))).astype(bool)
