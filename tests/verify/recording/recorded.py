"""Recordings of small policies, computed without the product."""

import numpy as np
import pytest

from mlagents_bridge import BridgeError, adapt
from tests.models import mlp, normal, run

OBS = 2 * normal(40, 5, 4)


def network(obs=OBS, outputs=3):
    """What `mlp` gives for [steps, agents, values]."""
    rows = obs.reshape(-1, obs.shape[-1])
    return run(mlp(obs.shape[-1], outputs), obs=rows)["action"].reshape(*obs.shape[:-1], outputs)


def stacked(obs, first, frames=2, start=np.zeros_like):
    """Oldest first."""
    stacks, kept = [], np.zeros((frames, *obs.shape[1:]), "f4")
    for step, starts in zip(obs, first, strict=True):
        kept[:, starts] = start(step)[starts]
        kept = np.concatenate([kept[1:], step[None]])
        stacks.append(np.concatenate(kept, -1))
    return np.array(stacks)


def steps(*then):
    return {"actions": {"continuous": {"then": list(then)}}}


def against(folder, spec=None, policy=None, **arrays):
    np.savez(folder / "play.npz", **{"obs_0": OBS, **arrays})
    return adapt(policy or mlp(4, 3), folder / "out.onnx", spec or steps(), against=folder / "play.npz")


def refused(folder, spec=None, policy=None, code="recording-mismatch", **arrays):
    with pytest.raises(BridgeError) as caught:
        against(folder, spec, policy, **arrays)
    assert caught.value.code == code and not (folder / "out.onnx").exists()
    return str(caught.value)
