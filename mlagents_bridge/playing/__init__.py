"""Play an adapted model in Gymnasium or in a running Unity scene, and report its returns."""

from __future__ import annotations

import importlib.util
import numbers
import os
from pathlib import Path
from typing import Any

from ..errors import BridgeError, MissingExtraError, ModelError
from ..report import Progress
from .in_unity import play_in_unity
from .model_runner import AgentModel, ModelRunner
from .scores import MAX_STEPS, EpisodeCounter, PlayReport


def play(
    model: str | os.PathLike[str],
    env: Any,
    *,
    episodes: int = 10,
    seed: int = 0,
    deterministic: bool = False,
    behavior: str | None = None,
    episode_start: str | None = None,
    max_steps: int | None = None,
    progress: Progress | None = None,
) -> PlayReport:
    """Play the ML-Agents model in the file `model`, and give it its inputs as Unity would.

    `env` is a Gymnasium id, a Gymnasium environment, or an open environment of mlagents-envs. An environment that you
    pass in is reset, and left open.

    `seed` seeds the model's noise, and Gymnasium's episode i gets `seed + i`. `deterministic` is Unity's Deterministic
    Inference switch. `behavior` chooses among a Unity scene's behaviors. `episode_start` is the spec's episode_start,
    if the Gymnasium environment does not supply that flag. An episode is cut off after `max_steps` decisions.
    `progress` is called with a label, the number of episodes finished and the number wanted.
    """
    _require_whole("episodes", episodes, 1)
    _require_whole("seed", seed, 0)
    _require_whole("max_steps", 1 if max_steps is None else max_steps, 1)
    if not isinstance(model, str | os.PathLike):
        raise ModelError(f"model is a {type(model).__name__}.", place="model", fix="Pass the path of an adapted model.")
    runner = ModelRunner(AgentModel(Path(model), deterministic), seed)
    if hasattr(type(env), "get_steps"):
        if episode_start is not None:
            raise _bad_option(
                "episode_start", "is for Gymnasium.", "Leave it out: a Unity agent observes the flag itself."
            )
        return play_in_unity(runner, env, EpisodeCounter(episodes, max_steps or MAX_STEPS, progress), behavior)
    if behavior is not None:
        raise _bad_option("behavior", "is for Unity.", "Leave it out: a Gymnasium environment has only one agent.")
    if importlib.util.find_spec("gymnasium") is None:
        raise MissingExtraError("Playing in a Gymnasium environment", "gymnasium", "gym")
    from . import in_gym

    with in_gym.opened(env) as ready:
        counter = EpisodeCounter(episodes, max_steps or in_gym.step_limit(ready) or MAX_STEPS, progress)
        return in_gym.play_in_gym(runner, ready, counter, int(seed), episode_start)


def _require_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise _bad_option(name, f"is {value!r}.", f"Give a whole number from {least} up.")


def _bad_option(name: str, problem: str, fix: str) -> BridgeError:
    return BridgeError(f"{name} {problem}", "bad-option", place=name, fix=fix)
