"""Let a policy play greedily in a Gymnasium environment, a vector of them, or a VecEnv of Stable-Baselines3."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import gymnasium
import numpy as np

from ..errors import AgentError, ModelError
from ..text import plain
from .gym_actions import flat_mask, mask_method
from .gym_taps import Decision, Tap, attach, is_vec_env, members
from .recorder import MOST_AGENTS, Recorder

_PATIENCE = 1000  # steps in which some agent gets no action


def record_in_gym(policy: Any, env: Any, recorder: Recorder, steps: int, seed: int, up_to: Any, sensors: Any) -> None:
    actor = _Actor(policy)
    with ExitStack() as undo:
        env = undo.enter_context(gymnasium.make(env)) if isinstance(env, str) else env
        _check_kind(env)
        playing = _play(actor, env, attach(env, up_to, sensors, undo), seed)
        for _, decisions in zip(range(steps), playing, strict=False):
            recorder.add(
                [np.stack(sensor) for sensor in zip(*(one.sensors for one in decisions), strict=True)],
                [np.stack(kind) for kind in zip(*(one.actions for one in decisions), strict=True)],
                first=[one.first for one in decisions],
                action_masks=None if decisions[0].mask is None else [one.mask for one in decisions],
            )


def _check_kind(env: Any) -> None:
    if is_vec_env(env) or isinstance(env, gymnasium.vector.VectorEnv):
        return
    if not isinstance(env, gymnasium.Env) or hasattr(env.unwrapped, "num_envs"):
        fix = (
            "Pass a Gymnasium id, environment or vector environment, or a VecEnv of Stable-Baselines3. "
            "For anything else, such as Isaac Lab, use mlagents_bridge.Recorder in your own loop."
        )
        raise AgentError(f"env is a {plain(type(env).__name__)}.", "bad-environment", place="env", fix=fix)


class _Actor:
    """A function of the observation, or a model with the `predict` of Stable-Baselines3."""

    def __init__(self, policy: Any) -> None:
        self._policy, self._state = policy, None
        self._takes = set(inspect.signature(policy.predict).parameters) if hasattr(policy, "predict") else set()
        self._is_model = {"state", "episode_start", "deterministic"} <= self._takes
        if not self._is_model and not callable(policy):
            fix = "Pass a loaded Stable-Baselines3 model, or a function from an observation to the greedy action."
            raise ModelError(f"policy is a {plain(type(policy).__name__)}.", place="policy", fix=fix)
        self.can_mask = not self._is_model or "action_masks" in self._takes

    def act(self, observation: Any, first: list[bool], masks: list[Any]) -> Any:
        if not self._is_model:
            return self._policy(observation)
        more = {} if masks[0] is None else {"action_masks": np.array([flat_mask(mask) for mask in masks])}
        action, self._state = self._policy.predict(
            observation, state=self._state, episode_start=np.array(first), deterministic=True, **more
        )
        return action


def _play(actor: _Actor, env: Any, taps: list[Tap], seed: int) -> Iterator[list[Decision]]:
    """The next decision of each agent, for ever."""
    stepper, kept, idle = _Stepper(env, seed), taps[:MOST_AGENTS], 0
    while idle < _PATIENCE:
        masks = _masks(env, len(taps)) if actor.can_mask else [None] * len(taps)
        for tap, mask, is_resetting in zip(kept, masks, stepper.resetting, strict=False):
            if not is_resetting:
                tap.expect(mask)
        ended = stepper.step(actor.act(stepper.observation, stepper.first.tolist(), masks))
        for tap, has_ended in zip(kept, ended, strict=False):
            tap.first |= bool(has_ended)
        idle += 1
        if all(tap.decisions for tap in kept):
            yield [tap.decisions.pop(0) for tap in kept]
            idle = 0
    problem = "the actions do not reach the environment inside the wrappers."
    fix = "Pass the wrapper that takes the place of the environment as up_to."
    raise AgentError(problem, "bad-environment", place="env", fix=fix)


def _masks(env: Any, agents: int) -> list[Any]:
    """From the method that sb3-contrib uses."""
    if singles := members(env):
        return [method() if method else None for method in map(mask_method, singles)]
    has_method = is_vec_env(env) and hasattr(env, "has_attr") and env.has_attr("action_masks")
    return env.env_method("action_masks") if has_method else [None] * agents


class _Stepper:
    """Starts a new episode whenever one ends, in the way of each kind of environment."""

    def __init__(self, env: Any, seed: int) -> None:
        self._env, self._is_vector = env, hasattr(env, "num_envs")
        if is_vec_env(env):
            env.seed(seed)
            self.observation, self._mode = env.reset(), "SameStep"
        else:
            self.observation, _ = env.reset(seed=seed)
            usual = "SameStep" if gymnasium.__version__.startswith("0.") else "NextStep"
            self._mode = getattr(env.metadata.get("autoreset_mode"), "value", usual) if self._is_vector else "Disabled"
        self.first = np.ones(env.num_envs if self._is_vector else 1, bool)
        self.resetting = ~self.first  # the agents whose next step only resets them, and ignores its action

    def step(self, action: Any) -> np.ndarray:
        """Returns whether each agent's episode ended."""
        self.observation, _, *flags, _ = self._env.step(action)
        ended = np.any(flags, 0).reshape(-1)
        self.first, self.resetting = ended | self.resetting, ended & (self._mode == "NextStep")
        if ended.any() and self._mode == "Disabled":
            self.observation, _ = self._env.reset(options={"reset_mask": ended} if self._is_vector else None)
        return ended
