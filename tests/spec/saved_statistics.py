"""A vecnormalize.pkl with the layout that Stable-Baselines3 gives it."""

import pickle
from argparse import Namespace

import numpy as np


def moments(mean, var):
    return Namespace(mean=np.array(mean, float), var=np.array(var, float), count=10.0)


def statistics(obs_rms=None, keys=None, **changes):
    space = Namespace(spaces=dict.fromkeys(keys, Namespace())) if keys else Namespace()
    fields = {"epsilon": 1.0, "clip_obs": 10.0, "norm_obs": True, "norm_obs_keys": None, "observation_space": space}
    fields["obs_rms"] = obs_rms or moments([1, 2], [3, 8])
    return pickle.dumps(Namespace(**{**fields, **changes}))


JOINTS = statistics({"joints": moments([1, 2], [3, 8])}, keys=["joints", "camera"], norm_obs_keys=["joints"])
