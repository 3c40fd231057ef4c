"""Play in a Gymnasium environment, as one Unity agent that decides at every step."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from ..errors import AgentError, BridgeError
from ..text import plain, quoted
from .brain import Brain
from .gym_actions import Actuators
from .gym_masks import Masks
from .gym_sensors import Sensors
from .scores import PlayReport, Tally

_AGENT = 0


@contextlib.contextmanager
def opened(env: Any) -> Iterator[gymnasium.Env]:
    """The caller's own environment, left open; or one made from an id, whose failures become refusals."""
    if isinstance(env, gymnasium.Env) and not hasattr(env, "num_envs"):
        yield env
        return
    if not isinstance(env, str):
        raise AgentError(
            f"The environment is a {plain(type(env).__name__)}. Pass a Gymnasium id, one gymnasium.Env (not a vector "
            "environment, nor one of the old gym package), or an open UnityEnvironment.",
            "bad-environment",
        )
    doing = "Gymnasium cannot make"
    try:
        with gymnasium.make(env) as made:
            doing = "There was an error inside"
            yield made
    except (BridgeError, MemoryError):
        raise
    except Exception as error:  # an id runs other people's code, which may raise anything
        reason = plain(" ".join(str(error).split()))
        raise AgentError(f"{doing} {quoted(env)}: {type(error).__name__}: {reason}", "bad-environment") from error


def step_limit(env: gymnasium.Env) -> int | None:
    return env.spec.max_episode_steps if env.spec else None


def play_in_gym(brain: Brain, env: gymnasium.Env, tally: Tally, seed: int, episode_start: str | None) -> PlayReport:
    actuators = Actuators(env.action_space, brain.policy)
    sensors = Sensors(env.observation_space, brain.policy, episode_start)
    masks = Masks(env, brain.policy.branches, actuators.joint)
    while not tally.complete:
        observation, info = env.reset(seed=seed + tally.finished)
        first, over = True, False
        while not over:
            ended = [_AGENT] if first and tally.finished else []
            actions = brain.decide([_AGENT], sensors.read(observation, first), masks.read(observation, info), ended)
            tally.decided(_AGENT)
            observation, reward, terminated, truncated, info = env.step(actuators.write(actions))
            tally.rewarded(_AGENT, float(np.asarray(reward).item()))
            first, over = False, terminated or truncated or tally.cut_if_too_long(_AGENT)
        tally.ended(_AGENT)
    return tally.report(*sensors.findings, *masks.findings, *actuators.findings, *brain.findings)
