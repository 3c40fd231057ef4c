"""A Gymnasium environment that shows one observation and records the actions that it gets."""

import gymnasium
import numpy as np
from gymnasium import spaces


def box(*shape, bound=np.inf):
    return spaces.Box(-bound, bound, shape, np.float32)


class Recorder(gymnasium.Env):
    """Each step earns 1. An episode lasts `length` steps, or for ever."""

    def __init__(self, observation_space, observation, action_space, length=1, info=None):
        self.observation_space, self.action_space = observation_space, action_space
        self.observation, self.length, self.info = observation, length, info or {}
        self.actions, self.seeds, self.closed = [], [], False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seeds.append(seed)
        self.steps = 0
        return self.observation, self.info

    def step(self, action):
        self.actions.append(action)
        self.steps += 1
        return self.observation, 1.0, self.steps == self.length, False, self.info

    def close(self):
        self.closed = True


def scalar_env(value=0.0, length=1, bound=np.inf):
    return Recorder(box(1), np.array([value], np.float32), box(1, bound=bound), length)
