"""What Stable-Baselines3 itself would play, for the proof. It shares no arithmetic with the traced actor."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecNormalize

from ...errors import ProofError
from ...text import reason
from ..pytorch.isolation import undisturbed
from .stages import Elementwise, KeptFrames, Observation, Reshaped, Stacked, Standardized, Transposed


@dataclass(frozen=True)
class OwnPredict:
    """Turns the graph's inputs into the observation of training, and calls `predict` on it."""

    predict: Any
    observations: list[Observation]
    action_wrappers: list[Callable[[np.ndarray], np.ndarray]]
    state_names: list[str]

    def __call__(self, feeds: Mapping[str, np.ndarray]) -> np.ndarray:
        observation: dict[Any, np.ndarray] = {seen.key: _as_trained(seen, feeds) for seen in self.observations}
        state = tuple(np.array(feeds[name]) for name in self.state_names) or None
        try:
            with undisturbed():
                action, _ = self.predict(observation.get(None, observation), state=state, deterministic=True)
        except Exception as error:
            problem = f"The model's own predict fails, so the result cannot be compared with it: {reason(error)}."
            raise ProofError(problem, fix="Check that predict works in Python.") from None
        for wrapper in self.action_wrappers:
            action = np.asarray(wrapper(action[0]))[None]
        return np.ravel(action)


def _as_trained(seen: Observation, feeds: Mapping[str, np.ndarray]) -> np.ndarray:
    x = np.array(feeds[seen.name], np.float32).ravel() * np.float32(255 if seen.pixels else 1)
    sensors = np.split(x, np.cumsum(seen.sent[:-1], dtype=int) * seen.sent_frames)
    by_frame = zip(*(np.split(sensor, seen.sent_frames) for sensor in sensors), strict=True)
    frames = [np.concatenate(parts).reshape(seen.frame) for parts in by_frame]
    for stage, names in seen.with_memory():
        if isinstance(stage, Stacked):
            frames = [np.concatenate([*_older(stage, names, frames[0], feeds), *frames], stage.axis)]
        else:
            frames = [_through(stage, frame) for frame in frames]
    (x,) = frames
    if seen.counts is not None:
        x = np.clip(np.floor(x.ravel() + np.float32(0.5)), 0, seen.counts - 1).astype(np.int64)
    return x.reshape(1, *seen.space.shape)


def _older(stack: Stacked, names: KeptFrames | None, newest: np.ndarray, feeds: Mapping[str, np.ndarray]) -> list:
    if names is None:
        return []
    frames = np.split(np.reshape(feeds[names.older], stack.shape_of(stack.frames - 1)), stack.frames - 1, stack.axis)
    is_first = 1 - np.ravel(feeds[names.started])[0] if names.started else 0
    return [frame + is_first * (newest if stack.padding is None else stack.padding) for frame in frames]


def _through(stage: Elementwise | Standardized | Transposed | Reshaped, x: np.ndarray) -> np.ndarray:
    if isinstance(stage, Transposed):
        return x.transpose(stage.axes)
    if isinstance(stage, Reshaped):
        return x.reshape(stage.shape)
    if isinstance(stage, Elementwise):
        return np.asarray(stage.function(x), np.float32)
    running = RunningMeanStd(shape=x.shape)
    running.mean, running.var = stage.mean, stage.var
    wrapper = object.__new__(VecNormalize)  # with no environment, like one that was just unpickled
    vars(wrapper).update(norm_obs=True, obs_rms=running, epsilon=stage.epsilon, clip_obs=stage.clip)
    return wrapper.normalize_obs(x)
