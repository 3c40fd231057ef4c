"""The `epsilon` that ML-Agents gives a model, which depends only on `Academy.InferenceSeed`."""

from __future__ import annotations

import math
from collections.abc import Iterator

_MODULUS = 2**31 - 1


def unity_noise(seed: int) -> Iterator[float]:
    """Standard normal values, by Marsaglia's polar method. They fill each batch row by row."""
    uniform = _system_random(seed)
    while True:
        x, y = 2 * next(uniform) - 1, 2 * next(uniform) - 1
        if 0 < (square := x * x + y * y) < 1:
            scale = math.sqrt(-2 * math.log(square) / square)
            yield from (y * scale, x * scale)


def _system_random(seed: int) -> Iterator[float]:
    """`new System.Random(seed).NextDouble()` in C#, for a small seed. It is Knuth's subtractive generator."""
    table = [0] * 55
    table[54], before, value = 161803398 - seed, 161803398 - seed, 1
    for i in range(1, 55):
        table[21 * i % 55 - 1] = value
        before, value = value, (before - value) % _MODULUS
    for i in [*range(55)] * 4:
        table[i] = (table[i] - table[(i + 31) % 55]) % _MODULUS
    while True:
        for i in range(55):
            table[i] = (table[i] - table[(i + 21) % 55]) % _MODULUS
            yield table[i] / _MODULUS
