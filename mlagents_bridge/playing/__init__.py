"""Play an adapted model in Gymnasium or in a running Unity scene, and record a policy where it was trained."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import MissingExtraError, ModelError
from ..report import Progress
from .in_unity import play_in_unity
from .model_runner import AgentModel, ModelRunner
from .options import bad_option, require_whole
from .recorder import Recorder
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
    require_whole("episodes", episodes, 1)
    require_whole("seed", seed, 0)
    require_whole("max_steps", 1 if max_steps is None else max_steps, 1)
    if not isinstance(model, str | os.PathLike):
        raise ModelError(f"model is a {type(model).__name__}.", place="model", fix="Pass the path of an adapted model.")
    runner = ModelRunner(AgentModel(Path(model), deterministic), seed)
    if hasattr(type(env), "get_steps"):
        if episode_start is not None:
            raise bad_option(
                "episode_start", "is for Gymnasium.", "Leave it out: a Unity agent observes the flag itself."
            )
        return play_in_unity(runner, env, EpisodeCounter(episodes, max_steps or MAX_STEPS, progress), behavior)
    if behavior is not None:
        raise bad_option("behavior", "is for Unity.", "Leave it out: a Gymnasium environment has only one agent.")
    if importlib.util.find_spec("gymnasium") is None:
        raise MissingExtraError("Playing in a Gymnasium environment", "gymnasium", "gym")
    from . import in_gym

    with in_gym.opened(env) as ready:
        counter = EpisodeCounter(episodes, max_steps or in_gym.step_limit(ready) or MAX_STEPS, progress)
        return in_gym.play_in_gym(runner, ready, counter, int(seed), episode_start)


def record(
    policy: Any,
    env: Any,
    out: str | os.PathLike[str],
    *,
    steps: int = 500,
    seed: int = 0,
    sensors: Sequence[Sequence[int]] | None = None,
    up_to: type | None = None,
) -> None:
    """Play `policy` in `env` for `steps` steps, and write what Unity would see and do to the .npz file `out`.

    `policy` is a Stable-Baselines3 model, or a function from an observation to the greedy action. `env` is a Gymnasium
    id, environment or vector environment, or a VecEnv, with the wrappers of training. It is reset, and left open.

    The recording is taken inside all the wrappers. If Unity does the work of the inner ones, give the class of the
    outermost of those as `up_to`. `sensors` has the shapes of Unity's sensors, if they differ from the environment's.
    """
    require_whole("seed", seed, 0)
    if up_to is not None and not isinstance(up_to, type):
        raise bad_option("up_to", f"is a {type(up_to).__name__} object.", "Pass the wrapper's class.")
    recorder = Recorder(out, steps=steps)
    if importlib.util.find_spec("gymnasium") is None:
        raise MissingExtraError("Recording in a Gymnasium environment", "gymnasium", "gym")
    from .gym_loop import record_in_gym

    record_in_gym(policy, env, recorder, steps, int(seed), up_to, sensors)
