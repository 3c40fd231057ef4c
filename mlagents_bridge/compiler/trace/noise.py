"""Random numbers, all made from ML-Agents' `epsilon` input.

Depending on the version, the engines' own random operators are frozen, shared between agents, biased or unseeded.
"""

from __future__ import annotations

import numpy as np

from .formulas import clip, exp, log
from .rows import dense
from .values import Trace, Value

_DENSE = 64  # up to here one Gemm adds pairs more cheaply than two Slices and an Add


def normal(trace: Trace, name: str, count: int) -> Value:
    return trace.input("Noise", name, (1, count)).reshape(-1)


def _squared_radius(trace: Trace, name: str, count: int) -> Value:
    """a * a + b * b for two standard normals: twice an exponential variable. It is never zero."""
    drawn = normal(trace, name, 2 * count)
    squares = drawn * drawn
    if count <= _DENSE:
        return dense(squares, np.tile(np.eye(count), 2), np.full(count, 1e-20))
    return squares[:count] + squares[count:] + 1e-20


def uniform(trace: Trace, name: str, count: int) -> Value:
    """Strictly between 0 and 1, so that logarithms of it stay finite."""
    return clip(exp(-0.5 * _squared_radius(trace, name, count)), 1e-30, 1 - 2.0**-24)


def negative_gumbel(trace: Trace, name: str, count: int) -> Value:
    """Subtracting this noise from logits makes their ArgMax a draw from their softmax."""
    return log(_squared_radius(trace, name, count))
