"""A spec's steps in plain numpy, for one agent."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..spec.model import EpisodeTime, Feed, Selection
from ..spec.steps import Clip, History, Normalize, Numbers, Offset, Reorder, Rescale, Scale, Simple, Step

Frames = dict[tuple[object, ...], list[np.ndarray]]  # each history step's frames so far


def cut(array: np.ndarray, part: Selection) -> np.ndarray:
    return array if part.whole else array.ravel()[part.start : part.stop]


def is_first(flag: Selection, values: np.ndarray) -> np.ndarray:
    """Whether each value of `episode_start` marks the first decision of an episode."""
    return values <= 0 if isinstance(flag, EpisodeTime) else values > 0.5


def run_feed(feed: Feed, source: Callable[[str], np.ndarray], frames: Frames, key: tuple[object, ...]) -> np.ndarray:
    parts = [
        run_feed(part, source, frames, (*key, i)) if isinstance(part, Feed) else cut(source(part.name), part)
        for i, part in enumerate(feed.parts)
    ]
    parts = parts or [np.array(feed.constant)]
    x = parts[0] if len(parts) == 1 else np.concatenate([part.ravel() for part in parts])
    return run_steps(x, feed.then, frames, key)


def run_steps(x: np.ndarray, steps: Sequence[Step], frames: Frames, key: tuple[object, ...] = ()) -> np.ndarray:
    x, channels_first = np.asarray(x, np.float64), x.ndim == 3
    for position, step in enumerate(steps):
        if isinstance(step, History):
            first = x if step.start == "first" else np.zeros_like(x)
            kept = [*frames.get((*key, "step", position), [first] * step.frames)[1:], x]
            frames[(*key, "step", position)] = kept
            x = np.concatenate(kept, 0 if channels_first or x.ndim == 2 else -1)
        elif isinstance(step, Simple) and step.name == "channels_last":
            x, channels_first = np.moveaxis(x, 0, -1), False
        else:
            x = _run_step(x, step, channels_first)
    return x


def _run_step(x: np.ndarray, step: Step, channels_first: bool) -> np.ndarray:
    def spread(numbers: Numbers) -> np.ndarray:
        array = np.array(numbers)
        return array.reshape(x.shape) if array.size == x.size else array[:, None, None] if channels_first else array

    if isinstance(step, Scale):
        return x * spread(step.factor)
    if isinstance(step, Offset):
        return x + spread(step.amount)
    if isinstance(step, Clip):
        return np.clip(x, spread(step.low), spread(step.high))
    if isinstance(step, Rescale):
        return spread(step.low) + (x + 1) / 2 * (spread(step.high) - spread(step.low))
    if isinstance(step, Normalize):
        x = (x - spread(step.mean)) / spread(step.std)
        return x if step.clip is None else np.clip(x, -step.clip, step.clip)
    if isinstance(step, Reorder):
        return x[list(step.order)] if channels_first else x[..., list(step.order)]
    assert isinstance(step, Simple)
    if step.name == "flip_vertical":
        return x[:, ::-1] if channels_first else x[::-1]
    if step.name == "barracuda_buffer":
        return as_barracuda_delivers(x)
    if step.name == "sin":
        return np.sin(x)
    return np.tanh(x) if step.name == "tanh" else 1 / (1 + np.exp(-x))


def as_barracuda_delivers(buffer: np.ndarray) -> np.ndarray:
    """Barracuda fills the last two axes of a buffer sensor column by column."""
    *batch, rows, size = buffer.shape
    return buffer.reshape(*batch, size, rows).swapaxes(-1, -2)
