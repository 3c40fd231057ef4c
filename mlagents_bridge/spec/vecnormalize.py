"""Read the observation statistics that Stable-Baselines3 saved, without running any code from the file."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import limits
from ..errors import LimitError, ModelError
from ..files.pickles import StandIn, read_pickle
from ..files.reading import FileKind, read_file
from ..text import listed, plain, quoted
from .steps import Normalize

Batches = dict[str | None, np.ndarray]  # for each key of the observation, one row for each environment


@dataclass(frozen=True)
class SavedRun:
    """What the wrapper had been through when it was saved, as far as its file shows."""

    count: float = 0  # of the observations in the statistics
    steps: int | None = None  # summed over the environments
    resets: float | None = None  # calls of `reset`, of which `learn` and each evaluation make one
    training: bool = True
    last: Batches = field(default_factory=dict)  # the newest observation, before it was normalised
    bounds: dict[str | None, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)


@dataclass(frozen=True)
class VecNormalize:
    """`statistics` maps each key of the observation to its mean and variance, or to None if it was not normalised.

    An observation that is not a dictionary has the one key None.
    """

    name: str
    statistics: dict[str | None, tuple[np.ndarray, np.ndarray] | None]
    epsilon: float
    clip: float
    run: SavedRun = field(default_factory=SavedRun)

    @property
    def normalizes(self) -> bool:
        """Whether observations were normalised, and not only rewards."""
        return any(self.statistics.values())

    def named(self, name: str) -> VecNormalize:
        return replace(self, name=name)

    def step(self, key: str | None, place: str) -> Normalize | None:
        """What training did to the observation `key`, or None if training left that observation alone."""
        if key is None and len(self.statistics) == 1:
            key = next(iter(self.statistics))
        if key not in self.statistics:
            raise self._wrong_key(key)
        if (found := self.statistics[key]) is None:
            return None
        mean, var = found
        if not (np.all(np.abs(mean) < 1e38) and np.all((var >= 0) & (var < 1e76))):
            raise self._refuse("holds NaN or impossible statistics, so training diverged", "Use an earlier save.")
        std = np.sqrt(var + self.epsilon)
        if not np.all(std > 1e-37):
            raise self._refuse("has a variance of zero and no epsilon", "Add epsilon: 1e-8 to the normalize step.")
        clip = self.clip if self.clip < 1e38 else None
        return Normalize(tuple(mean.tolist()), tuple(std.tolist()), clip, place=place)

    def _wrong_key(self, key: str | None) -> ModelError:
        if None in self.statistics:
            return self._refuse("is for an observation that is not a dictionary", "Remove key from the normalize step.")
        found = "is for a dictionary of observations" if key is None else f"has no observation {quoted(key)}"
        return self._refuse(found, f"Set key to one of: {listed(self.statistics, 20)}.")

    def _refuse(self, problem: str, fix: str) -> ModelError:
        return ModelError(f"{self.name} {problem}.", place=self.name, fix=fix)


def read_vecnormalize(path: Path) -> VecNormalize:
    name = plain(path.name)
    fields = _fields(read_pickle(read_file(path, FileKind("saved statistics")), name))
    epsilon, clip = _number(fields.get("epsilon")), _number(fields.get("clip_obs"))
    if not (0 <= epsilon < 1e38 and clip > 0):
        raise _not_statistics(name)
    saved, spaces = fields.get("obs_rms"), _fields(fields.get("observation_space")).get("spaces")
    used, keys = fields.get("norm_obs", True), fields.get("norm_obs_keys")
    if not isinstance(used, (int, np.bool_)):
        raise _not_statistics(name)
    if not isinstance(spaces, dict) and not isinstance(saved, dict):
        return VecNormalize(name, {None: _moments(saved, name) if used else None}, epsilon, clip, _run(fields))
    saved = saved if isinstance(saved, dict) else {}
    every = _names(spaces if isinstance(spaces, dict) else saved, name)
    chosen = set(_names(keys, name) if keys is not None else every) if used else set()
    if sum(saved[key].fields["mean"].size for key in chosen if _has_moments(saved.get(key))) > limits.SPEC_VALUES:
        raise _too_large(name)
    statistics = {key: _moments(saved.get(key), name) if key in chosen else None for key in every}
    return VecNormalize(name, {str(key): value for key, value in statistics.items()}, epsilon, clip, _run(fields))


def batches(observation: Any) -> Batches:
    """The arrays of a vector environment's observation. Anything else gives none."""
    parts = observation if isinstance(observation, dict) else {None: observation}
    return {key: part for key, part in parts.items() if _is_numbers(part) and part.ndim}


def _run(fields: dict[Any, Any]) -> SavedRun:
    """The returns are counted at each step, and the observations also at each reset."""
    running, space = fields.get("obs_rms"), fields.get("observation_space")
    first = next(iter(running.values()), None) if isinstance(running, dict) else running
    count, steps = (_number(_fields(one).get("count")) for one in (first, fields.get("ret_rms")))
    parts = _fields(space).get("spaces")
    ends = {
        key: (_fields(part).get("low"), _fields(part).get("high"))
        for key, part in (parts if isinstance(parts, dict) else {None: space}).items()
    }
    bounds: Any = {key: pair for key, pair in ends.items() if all(map(_is_numbers, pair))}
    run = SavedRun(training=fields.get("training") is not False, last=batches(fields.get("old_obs")), bounds=bounds)
    with_resets = count
    if count < steps and "norm_obs_keys" not in fields:  # early 1.x counted a reset in the returns instead
        with_resets, steps = steps, count
    if not (0 <= steps <= with_resets < 1e30 and (envs := _number(fields.get("num_envs"))) >= 1):
        return run
    return replace(run, count=count, steps=round(steps), resets=round(with_resets - steps) / envs)


def _is_numbers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and value.size > 0


def _fields(value: Any) -> dict[Any, Any]:
    return value.fields if isinstance(value, StandIn) else {}


def _number(value: Any) -> float:
    sound = isinstance(value, (float, np.number)) or (isinstance(value, int) and value.bit_length() < 1000)
    return float(value) if sound else float("nan")


def _names(keys: Any, name: str) -> list[str | int]:
    if not isinstance(keys, (list, tuple, dict, set)) or not all(isinstance(key, (str, int)) for key in keys):
        raise _not_statistics(name)
    return list(keys)


def _has_moments(running: Any) -> bool:
    mean, var = (_fields(running).get(key) for key in ("mean", "var"))
    if not (isinstance(mean, (np.ndarray, np.number)) and isinstance(var, (np.ndarray, np.number))):
        return False
    return mean.shape == var.shape and mean.size > 0


def _moments(running: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    if not _has_moments(running):
        raise _not_statistics(name)
    mean, var = running.fields["mean"], running.fields["var"]
    if mean.size > limits.SPEC_VALUES:
        raise _too_large(name)
    return np.ravel(mean).astype(np.float64), np.ravel(var).astype(np.float64)


def _not_statistics(name: str) -> ModelError:
    fix = "Give the file that VecNormalize.save wrote, or write the numbers: {normalize: {mean: [...], var: [...]}}."
    return ModelError(f"{name} does not hold the statistics of a Stable-Baselines3 VecNormalize.", place=name, fix=fix)


def _too_large(name: str) -> LimitError:
    problem = f"{name} has statistics for more than {limits.SPEC_VALUES:,} values, which is the limit."
    return LimitError(problem, place=name, fix="Export the policy with the normalisation inside it.")
