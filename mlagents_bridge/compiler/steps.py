"""A spec's steps on traced values."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..spec.steps import Clip, History, Normalize, Numbers, Offset, Reorder, Rescale, Scale, Simple, Step
from .trace.elementwise import apply
from .trace.formulas import clip, sigmoid, tanh
from .trace.values import Value, move

# Takes a step's position, the step, the newest frame and the axis to join on, and returns the frames so far.
Remember = Callable[[int, History, Value, int], Value]


def apply_steps(x: Value, steps: Sequence[Step], remember: Remember | None = None) -> Value:
    columns = 0 if x.ndim == 3 else x.ndim - 1  # the axis of an image's channels, or of columns
    for position, step in enumerate(steps):
        if isinstance(step, History):
            assert remember is not None
            x = remember(position, step, x, 0 if x.ndim == 2 else columns)
        elif step == Simple("channels_last"):
            x, columns = x.transpose(1, 2, 0), 2
        else:
            x = _apply(x, step, columns)
    return x


def _apply(x: Value, step: Step, columns: int) -> Value:
    def shaped(numbers: Numbers) -> np.ndarray:
        per_column = [-1 if axis == columns else 1 for axis in range(x.ndim)]
        return np.reshape(numbers, x.shape if len(numbers) == x.size else per_column)

    match step:
        case Scale(factor):
            return x * shaped(factor)
        case Offset(amount):
            return x + shaped(amount)
        case Clip(low, high):
            return clip(x, shaped(low), shaped(high))
        case Rescale(low, high):
            return (shaped(high) - shaped(low)) / 2 * x + (shaped(high) + shaped(low)) / 2
        case Normalize(mean, std, bound):
            x = _normalized(x, shaped(mean), shaped(std))
            return x if bound is None else clip(x, -bound, bound)
        case Reorder(order):
            return move(x, lambda array: np.take(array, order, columns))
        case Simple("flip_vertical"):
            return move(x, lambda array: np.flip(array, 1 if columns == 0 else 0))
        case Simple("sin"):
            return apply("Sin", x)
        case Simple("barracuda_buffer"):
            return x.reshape(x.shape[::-1]).transpose()
    assert isinstance(step, Simple)
    return {"tanh": tanh, "sigmoid": sigmoid}[step.name](x)


def _normalized(x: Value, mean: np.ndarray, std: np.ndarray) -> Value:
    """Rounding the mean to float32 matters when the std is tiny, so the rounding error is subtracted afterwards."""
    rounded = mean.astype(np.float32)
    lost = (mean - rounded) / std
    return (x - rounded) / std - (lost if np.abs(lost).max() > 2e-6 else 0)
