"""Seeded random arrays. Importing numpy.random would take a tenth as long as adapting a typical policy."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

import numpy as np


class Draws:
    def __init__(self, seed: int) -> None:
        self._source = random.Random(seed)

    def uniform(self, low: float, high: float, shape: Sequence[int]) -> np.ndarray:
        """Never `low` or `high` themselves."""
        bits = np.frombuffer(self._source.randbytes(4 * math.prod(shape)), "<u4").reshape(shape)
        return low + (high - low) * (bits + 0.5) / 2**32

    def whole(self, end: int, shape: Sequence[int]) -> np.ndarray:
        """0 to `end` - 1."""
        return self.uniform(0, end, shape).astype(int)

    def normal(self, shape: Sequence[int]) -> np.ndarray:
        """By the Box-Muller transform."""
        return np.sqrt(-2 * np.log(self.uniform(0, 1, shape))) * np.cos(self.uniform(0, 2 * math.pi, shape))

    def pixels(self, shape: Sequence[int]) -> np.ndarray:
        """Float32 in 0..1, in 256 levels, as a camera gives them."""
        images = [np.frombuffer(self._source.randbytes(math.prod(shape[1:])), np.uint8) for _ in range(shape[0])]
        return np.reshape(images, shape) / np.float32(255)
