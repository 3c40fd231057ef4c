"""`play`: run an adapted model in an environment and report its returns."""

from __future__ import annotations

import importlib.util
import numbers
import os
from pathlib import Path
from typing import Any

from ..errors import BridgeError, MissingExtraError, ModelError
from .brain import Brain
from .in_unity import play_in_unity
from .policy import Policy
from .scores import MAX_STEPS, PlayReport, ProgressCallback, Tally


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
    progress: ProgressCallback | None = None,
) -> PlayReport:
    """Play the ML-Agents model in the file `model`, fed as Unity would feed it.

    `env` is a Gymnasium id, a Gymnasium environment, or an open environment of mlagents-envs. One that is passed in
    is reset, and left open.

    `seed` seeds the model's `epsilon` noise, and Gymnasium's episode i with `seed + i`. `deterministic` is Unity's
    Deterministic Inference switch. `behavior` chooses among a Unity scene's behaviors. `episode_start`, written as in
    the spec, names a flag that a Gymnasium environment does not supply. An episode counts up to `max_steps` decisions.
    `progress` is called with a label, the episodes finished and the episodes wanted.
    """
    _require_whole("episodes", episodes, 1)
    _require_whole("seed", seed, 0)
    _require_whole("max_steps", 1 if max_steps is None else max_steps, 1)
    if not isinstance(model, str | os.PathLike):
        raise ModelError(f"The model is a {type(model).__name__}. Pass the path of the file that adapt() wrote.")
    brain = Brain(Policy(Path(model), deterministic), seed)
    if hasattr(type(env), "get_steps"):
        if episode_start is not None:
            raise BridgeError("episode_start is for Gymnasium. A Unity agent observes the flag itself.", "bad-option")
        return play_in_unity(brain, env, Tally(episodes, max_steps or MAX_STEPS, progress), behavior)
    if behavior is not None:
        raise BridgeError("behavior is for Unity. A Gymnasium environment has one agent.", "bad-option")
    if importlib.util.find_spec("gymnasium") is None:
        raise MissingExtraError("Playing in a Gymnasium environment", "gymnasium", "gym")
    from . import in_gym

    with in_gym.opened(env) as ready:
        tally = Tally(episodes, max_steps or in_gym.step_limit(ready) or MAX_STEPS, progress)
        return in_gym.play_in_gym(brain, ready, tally, int(seed), episode_start)


def _require_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise BridgeError(f"{name} is {value!r}, and must be a whole number from {least} up.", "bad-option")
