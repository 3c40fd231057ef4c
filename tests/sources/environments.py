"""Untrained Stable-Baselines3 models on any spaces. Import this after `pytest.importorskip("sb3_contrib")`."""

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv

VECTOR = spaces.Box(-3, 5, (3,))
BOUNDED = spaces.Box(np.float32([-0.5, 0]), np.float32([0.25, 3]))
IMAGE = spaces.Box(0, 255, (36, 40, 3), np.uint8)


class Noise(gymnasium.Env):
    """Shows random observations, and remembers those of this episode."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space, self.shown = observation_space, action_space, []
        observation_space.seed(0)

    def reset(self, seed=None, options=None):
        self.shown = [self.observation_space.sample()]
        return self.shown[-1], {}

    def step(self, action):
        self.shown.append(self.observation_space.sample())
        return self.shown[-1], 1.0, False, len(self.shown) > 20, {}


def environment(observation_space=VECTOR, action_space=BOUNDED):
    return DummyVecEnv([lambda: Noise(observation_space, action_space)])


def make(algorithm, env, policy="MlpPolicy", policy_kwargs=None, **options):
    """Fresh heads give nearly the same action for every observation, so the weights are drawn again."""
    options |= {"buffer_size": 10} if issubclass(algorithm, OffPolicyAlgorithm) else {"n_steps": 8}
    policy_kwargs = {"net_arch": [8]} | (policy_kwargs or {})
    model = algorithm(policy, env, policy_kwargs=policy_kwargs, seed=0, device="cpu", **options)
    with torch.no_grad():
        for weight in model.policy.parameters():
            weight.normal_(std=weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.3)
    return model


def episode(model, env=None):
    """What Unity's sensors would give over a few steps, and what the model does through its wrappers."""
    env = env or model.get_env()
    observation, state, actions = env.reset(), None, []
    for _ in range(8):
        action, state = model.predict(observation, state, deterministic=True)
        observation = env.step(action)[0]
        actions.append(np.ravel(action))
    shown = env.get_attr("shown")[0][:-1]
    columns = [[step[key] for step in shown] for key in shown[0]] if isinstance(shown[0], dict) else [shown]
    arrays = [np.array(column) for column in columns]
    return [np.moveaxis(a, 3, 1) / 255 if a.ndim == 4 and a.dtype == np.uint8 else a for a in arrays], np.array(actions)
