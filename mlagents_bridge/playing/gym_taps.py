"""Listen in below a user's wrappers, where an environment gives what Unity would give and gets what Unity would get."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from gymnasium import spaces

from ..errors import AgentError
from .gym_actions import flat_mask
from .gym_sensors import MASK_KEYS, SensorReader, subspaces
from .options import bad_option
from .recorder import as_array


class Decision(NamedTuple):
    sensors: list[np.ndarray]
    actions: tuple[np.ndarray, ...]  # the continuous ones, the discrete ones, or both
    first: bool
    mask: np.ndarray | None


@dataclass
class Tap:
    """One agent's decisions. A wrapper may repeat an action or step on its own, so only an expected action counts."""

    reader: SensorReader
    action_space: Any
    decisions: list[Decision] = field(default_factory=list)
    first: bool = True
    mask: np.ndarray | None = None
    _observation: Any = None
    _sensors: list[np.ndarray] | None = None

    def saw(self, observation: Any) -> None:
        self._observation = copy.deepcopy(observation)  # a wrapper above may change it in place

    def expect(self, mask: Any) -> None:
        """The next action is the policy's answer to the latest observation."""
        if mask is None and isinstance(self._observation, Mapping):
            mask = next((self._observation[key] for key in MASK_KEYS if key in self._observation), None)
        self.mask = None if mask is None else flat_mask(mask) != 0
        self._sensors = self.reader.read(self._observation, self.first)

    def got(self, action: Any) -> None:
        if self._sensors is None:
            return
        continuous, discrete = [], []
        for part in subspaces(self.action_space):
            values = as_array(part.pick(action), "the action").ravel()
            if isinstance(part.space, spaces.Box):
                continuous.append(values.astype(np.float32))
            else:
                discrete.append(values.astype(np.int64) - np.ravel(getattr(part.space, "start", 0)))
        actions = tuple(np.concatenate(kind) for kind in (continuous, discrete) if kind)
        self.decisions.append(Decision(self._sensors, actions, self.first, self.mask))
        self._sensors, self.first = None, False


def is_vec_env(env: Any) -> bool:
    """Whether it is one of Stable-Baselines3, which is not imported for this."""
    return any(kind.__name__ == "VecEnv" for kind in type(env).__mro__)


def layers(env: Any) -> Iterator[Any]:
    """`env` and all that it wraps, down to the environment or to a vector of them."""
    while env is not None:
        yield env
        env = vars(env).get("venv" if is_vec_env(env) else "env") if _is_wrapper(env) else None


def _is_wrapper(env: Any) -> bool:
    return any(
        kind.__name__ in ("Wrapper", "VectorWrapper", "VectorEnvWrapper", "VecEnvWrapper") for kind in type(env).__mro__
    )


def members(env: Any) -> list[Any]:
    """The single environments in `env`, each with its own wrappers. None are found in a simulator of many agents."""
    *_, inner = layers(env)
    return list(vars(inner).get("envs", ())) if hasattr(inner, "num_envs") else [env]


def attach(env: Any, up_to: type | None, sensors: Any, undo: ExitStack) -> list[Tap]:
    """A tap for each agent. Normalisers stop learning meanwhile. Closing `undo` leaves every wrapper as it was."""
    chains = [list(layers(member)) for member in members(env)]
    outer = [layer for layer in layers(env) if hasattr(layer, "num_envs")]
    for layer in (*outer, *(layer for chain in chains for layer in chain)):
        _hold_statistics(layer, undo)
    if vector := next((layer for layer in outer if up_to and isinstance(layer, up_to)), None):
        return _tap_vector(vector, sensors, undo)
    if up_to and not (chains and all(any(isinstance(layer, up_to) for layer in chain) for chain in chains)):
        raise bad_option("up_to", f"is {up_to.__name__}, but env has no such wrapper.", "Name one that it has.")
    if chains:
        chosen = (next((x for x in chain if up_to and isinstance(x, up_to)), chain[-1]) for chain in chains)
        return [_tap_single(layer, sensors, undo) for layer in chosen]
    if "processes" in vars(outer[-1]):
        name = type(outer[-1]).__name__
        fix = (
            'Make it with DummyVecEnv, or with vectorization_mode="sync". If no wrapper in those processes changes '
            f"observations or actions, you may pass up_to={name} instead."
        )
        problem = f"{name} runs in other processes, where the wrappers around each environment cannot be seen."
        raise AgentError(problem, "bad-environment", place="env", fix=fix)
    return _tap_vector(outer[-1], sensors, undo)


def _hold_statistics(layer: Any, undo: ExitStack) -> None:
    """The normalisers of Gymnasium and Stable-Baselines3 keep them under these names."""
    for held in filter(None, map(vars(layer).get, ("obs_rms", "ret_rms", "return_rms"))):
        for statistics in held.values() if isinstance(held, Mapping) else [held]:
            undo.enter_context(patch.object(statistics, "update", lambda _: None))


def _listen(undo: ExitStack, layer: Any, method: str, got: Callable | None, saw: Callable | None) -> None:
    """`got` is called with the method's first argument, and `saw` with its result."""
    original = getattr(layer, method)

    @functools.wraps(original)  # Gymnasium's checker reads the signature
    def listening(*arguments: Any, **keywords: Any) -> Any:
        if got:
            got(*arguments, *keywords.values())
        result = original(*arguments, **keywords)
        if saw:
            saw(result)
        return result

    undo.enter_context(patch.object(layer, method, listening))


def _tap_single(layer: Any, sensors: Any, undo: ExitStack) -> Tap:
    tap = Tap(SensorReader(layer.observation_space, sensors), layer.action_space)
    _listen(undo, layer, "reset", None, lambda result: tap.saw(result[0]))
    _listen(undo, layer, "step", tap.got, lambda result: tap.saw(result[0]))
    return tap


def _tap_vector(layer: Any, sensors: Any, undo: ExitStack) -> list[Tap]:
    prefix = "" if is_vec_env(layer) else "single_"
    observed, taken = (getattr(layer, f"{prefix}{kind}_space") for kind in ("observation", "action"))
    taps = [Tap(SensorReader(observed, sensors), taken) for _ in range(layer.num_envs)]

    def saw(observations: Any) -> None:
        for agent, tap in enumerate(taps):
            tap.saw(_row(observations, agent))

    def got(actions: Any) -> None:
        for agent, tap in enumerate(taps):
            tap.got(_row(actions, agent))

    if is_vec_env(layer):
        _listen(undo, layer, "reset", None, saw)
        _listen(undo, layer, "step_async", got, None)
        _listen(undo, layer, "step_wait", None, lambda result: saw(result[0]))
    else:
        _listen(undo, layer, "reset", None, lambda result: saw(result[0]))
        _listen(undo, layer, "step", got, lambda result: saw(result[0]))
    return taps


def _row(batch: Any, agent: int) -> Any:
    if isinstance(batch, Mapping):
        return {key: _row(part, agent) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_row(part, agent) for part in batch)
    return as_array(batch[agent], "the environment's value")
