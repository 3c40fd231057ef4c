"""What Stable-Baselines3 itself would play, for the proof. It shares no arithmetic with the traced actor."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecNormalize as Wrapper

from ...errors import ProofError
from ...spec.vecnormalize import VecNormalize
from ...text import reason
from ..pytorch.isolation import undisturbed
from .observations import Observation


@dataclass(frozen=True)
class OwnPredict:
    """Turns the graph's inputs into the observation of training, and calls `predict` on it."""

    predict: Any
    observations: list[Observation]
    statistics: VecNormalize | None
    state_names: list[str]

    def __call__(self, feeds: Mapping[str, np.ndarray]) -> np.ndarray:
        observation: dict[Any, np.ndarray] = {seen.key: self._as_trained(seen, feeds) for seen in self.observations}
        state = tuple(np.array(feeds[name]) for name in self.state_names) or None
        try:
            with undisturbed():
                action, _ = self.predict(observation.get(None, observation), state=state, deterministic=True)
        except Exception as error:
            problem = f"The model's own predict fails, so the result cannot be compared with it: {reason(error)}."
            raise ProofError(problem, fix="Check that predict works in Python.") from None
        return np.ravel(action)

    def _as_trained(self, seen: Observation, feeds: Mapping[str, np.ndarray]) -> np.ndarray:
        x = np.array(feeds[seen.name], np.float32).reshape(seen.input_shape)
        if seen.pixels:
            x = (np.moveaxis(x, 0, 2) if seen.turned else x) * np.float32(255)
        if seen.normalized_first:
            x = self._normalize(x, seen)
        if seen.frames > 1:
            x = np.concatenate([np.reshape(feeds[seen.memory], seen.older_shape()), x], seen.axis)
        if seen.moments is not None and not seen.normalized_first:
            x = self._normalize(x, seen)
        if seen.counts is not None:
            x = np.clip(np.floor(x + np.float32(0.5)), 0, seen.counts - 1).astype(np.int64)
        return x.reshape(1, *seen.space.shape)

    def _normalize(self, x: np.ndarray, seen: Observation) -> np.ndarray:
        """With VecNormalize's own code, on a wrapper that has no environment, like one that was just unpickled."""
        assert seen.moments is not None and self.statistics is not None
        running = RunningMeanStd(shape=x.shape)
        running.mean, running.var = seen.moments
        wrapper = object.__new__(Wrapper)
        vars(wrapper).update(
            norm_obs=True, obs_rms=running, epsilon=self.statistics.epsilon, clip_obs=self.statistics.clip
        )
        return wrapper.normalize_obs(x)
