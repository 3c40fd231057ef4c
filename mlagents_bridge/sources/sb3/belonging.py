"""Whether saved statistics are those that a model had when it was saved."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from ...spec.vecnormalize import VecNormalize
from .last_step import LastStep, parts_of

# How far the statistics may miss the model's last observation. That is normalised, so 1 is a standard deviation.
_EXACT, _CLOSE, _NEAR, _FAR = 1e-4, 0.01, 0.1, 0.5
_MORE_STEPS = 1.1  # a tenth more steps can move a mean by only a tenth of the way to that of the new observations


class Belonging(NamedTuple):
    """`why` goes on from "the statistics may not belong to the model:". Of plausible ones it says what is amiss."""

    level: Literal["proven", "plausible", "doubtful", "foreign"]
    why: str = ""


def judge(statistics: VecNormalize, last: LastStep, space: Any, is_named_for_it: bool) -> Belonging:
    """`is_named_for_it` is for the two files of one call of CheckpointCallback."""
    if not statistics.normalizes:
        return Belonging("plausible")
    if last.normalized is False:
        return Belonging("foreign", "the model records that it was trained without VecNormalize")
    miss = _miss(statistics, last)
    if miss is not None and miss < _EXACT:
        return Belonging("proven")
    if miss is not None and not last.on_policy and miss > _NEAR:
        why = (
            f"these statistics miss the model's last observation by {miss:.2g} standard deviations. They are from "
            f"another time or another run{'' if last.normalized else ', or the model had no normaliser'}"
        )
        return Belonging("foreign" if miss > _FAR else "doubtful", why)
    if frames_in(space, statistics) is None:
        return Belonging("doubtful", "their environment has another observation space")
    normalized = [last.seen[key] for key, moments in statistics.statistics.items() if moments and key in last.seen]
    if (largest := max((np.abs(x).max() for x in normalized), default=0)) > statistics.clip * 1.001:
        why = f"the model last saw the value {largest:.3g}, and these statistics clip at {statistics.clip:g}"
        return Belonging("doubtful", why)
    return Belonging("plausible") if is_named_for_it or not last.steps else _by_steps(statistics, last, miss)


def frames_in(space: Any, statistics: VecNormalize) -> int | None:
    """How many observations of the statistics' environment are stacked in `space`. None if their bounds differ."""
    counts = set()
    for key, part in parts_of(space).items():
        if key in statistics.run.bounds and hasattr(part, "low") and statistics.statistics.get(key):
            low, high = statistics.run.bounds[key]
            counts.add(frames := part.low.size // low.size)
            if not (frames and is_stack_of(part.low, low, frames) and is_stack_of(part.high, high, frames)):
                return None
    return None if len(counts) > 1 else min(counts, default=1)


def is_stack_of(stack: np.ndarray, frame: np.ndarray, frames: int) -> bool:
    """VecFrameStack repeats each bound in place, and not frame by frame. So the order shows nothing."""
    return np.array_equal(np.sort(stack, axis=None), np.repeat(np.sort(frame, axis=None), frames))


def _by_steps(statistics: VecNormalize, last: LastStep, miss: float | None) -> Belonging:
    """Evaluation and earlier runs add steps too. Each of those begins with a reset, which the statistics count."""
    run = statistics.run
    if run.steps is None:
        return Belonging("plausible")
    own, counts = last.steps + last.uncounted, f"the statistics were gathered over {run.steps:,} steps"
    counts += f", and the model was saved after {last.steps:,.0f}"
    is_one_run = run.resets == 1 and run.training
    is_resumed = bool(last.start or last.uncounted)
    if run.steps * _MORE_STEPS < last.steps - last.start and (run.training or not is_resumed or not run.steps):
        return Belonging("doubtful", counts)
    if run.steps > (last.steps if is_one_run else own) * _MORE_STEPS:
        past_the_end = run.steps - last.uncounted - last.planned
        is_from_the_end = past_the_end >= 0 and (not is_resumed or past_the_end <= last.rollout)
        is_later = is_one_run or (miss is not None and last.on_policy) or (is_from_the_end and bool(last.seen))
        return Belonging("doubtful" if is_later else "plausible", counts)
    if miss is not None and miss > _CLOSE and run.training:
        if run.steps in (last.steps, own):
            why = "they end on another observation than the model does, as those of another run would"
            return Belonging("doubtful", why)
        if run.steps <= last.start:  # the run was resumed, and only the model was saved again
            return Belonging("doubtful", counts)
    return Belonging("plausible", "" if run.steps == last.steps or is_resumed else counts)


def _miss(statistics: VecNormalize, last: LastStep) -> float | None:
    """By how much the statistics fail to give the model's last observation. None if its original is not known."""
    if not last.on_policy:
        misses = [_largest_miss(statistics, last.original, last, undo) for undo in (False, True)]
        return min((miss for miss in misses if miss is not None), default=None)
    miss = _largest_miss(statistics, statistics.run.last, last, undo=False)
    return None if miss is None or (last.is_mid_rollout and miss >= _EXACT) else miss


def _largest_miss(statistics: VecNormalize, originals: dict, last: LastStep, undo: bool) -> float | None:
    """With `undo`, by the statistics of one step earlier, since a callback runs before the model stores that step."""
    misses = []
    for key, moments in statistics.statistics.items():
        if moments is None:
            continue
        original, seen, newest = originals.get(key), last.seen.get(key), statistics.run.last.get(key)
        if original is None or seen is None or original.ndim != seen.ndim or original[0].size != moments[0].size:
            return None
        frame = seen[tuple(slice(-size, None) for size in original.shape)]  # the newest frame of a stack is its last
        if frame.shape != original.shape or (undo and (newest is None or newest[0].size != moments[0].size)):
            return None
        with np.errstate(all="ignore"):
            mean, var = _without(moments, statistics.run.count, newest) if undo and newest is not None else moments
            made = (original.reshape(len(original), -1) - mean) / np.sqrt(var + statistics.epsilon)
            made = np.clip(made, -statistics.clip, statistics.clip).reshape(frame.shape)
            misses.append(np.max(np.abs(made - frame)))
    return float(max(misses)) if np.isfinite(misses).all() else None


def _without(moments: tuple[np.ndarray, np.ndarray], count: float, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance before `batch` was added to them."""
    (mean, var), rows = moments, batch.reshape(len(batch), -1).astype(np.float64)
    before = np.float64(count - len(rows))
    old_mean = (count * mean - rows.sum(axis=0)) / before
    squares = count * var - ((rows - mean) ** 2).sum(axis=0)
    return old_mean, np.maximum(squares / before - (old_mean - mean) ** 2, 0)
