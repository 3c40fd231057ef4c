"""Play in a Gymnasium environment, as one Unity agent that decides at every step."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from ..errors import AgentError, BridgeError
from ..text import plain, quoted
from .gym_actions import GymActionMasks, GymActuators
from .gym_sensors import GymSensors
from .model_runner import ModelRunner
from .scores import EpisodeCounter, PlayReport

_AGENT = 0


@contextlib.contextmanager
def opened(env: Any) -> Iterator[gymnasium.Env]:
    """Leave the caller's own environment open. If it is made from an id, close it and turn its errors into refusals."""
    if isinstance(env, gymnasium.Env) and not hasattr(env, "num_envs"):
        yield env
        return
    if not isinstance(env, str):
        fix = "Pass a Gymnasium id, a UnityEnvironment or one gymnasium.Env (not a vector environment or an old one)."
        raise AgentError(f"env is a {plain(type(env).__name__)}.", "bad-environment", place="env", fix=fix)
    failure, fix = "Gymnasium cannot make", "Check the id, and that the environment's package is installed."
    try:
        with gymnasium.make(env) as made:
            failure, fix = "There was an error inside", "Call mlagents_bridge.play in Python to see the traceback."
            yield made
    except (BridgeError, MemoryError):
        raise
    except Exception as error:  # an id runs other people's code, which may raise anything
        cause = plain(" ".join(str(error).split())).rstrip(".?")
        problem = f"{failure} {quoted(env)}: {type(error).__name__}: {cause}."
        raise AgentError(problem, "bad-environment", fix=fix) from error


def step_limit(env: gymnasium.Env) -> int | None:
    return env.spec.max_episode_steps if env.spec else None


def play_in_gym(
    runner: ModelRunner, env: gymnasium.Env, counter: EpisodeCounter, seed: int, episode_start: str | None
) -> PlayReport:
    actuators = GymActuators(env.action_space, runner.model)
    sensors = GymSensors(env.observation_space, runner.model, episode_start)
    masks = GymActionMasks(env, runner.model.branches, actuators.joint)
    while not counter.complete:
        observation, info = env.reset(seed=seed + counter.finished)
        first, over = True, False
        while not over:
            ended = [_AGENT] if first and counter.finished else []
            actions = runner.decide([_AGENT], sensors.read(observation, first), masks.read(observation, info), ended)
            counter.decided(_AGENT)
            observation, reward, terminated, truncated, info = env.step(actuators.write(actions))
            counter.rewarded(_AGENT, float(np.asarray(reward).item()))
            first, over = False, terminated or truncated or counter.cut_if_too_long(_AGENT)
        counter.ended(_AGENT)
    return counter.report(*sensors.findings, *masks.findings, *actuators.findings, *runner.findings)
