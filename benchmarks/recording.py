"""What `--against` adds to `adapt`, for a recording of 10,000 decisions."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

import numpy as np
import onnxruntime

from mlagents_bridge import BridgeError, adapt

from .scaling import mlp

DECISIONS = 10_000
SIZES = (48, 512, 256, 128, 12)  # Isaac Lab's usual walking policy
FRAMES = 4
ROUNDS = 5


def _seconds(*arguments: object, **keywords: object) -> float:
    start = time.process_time()
    with contextlib.suppress(BridgeError):
        adapt(*arguments, **keywords)
    return time.process_time() - start


def measure(scratch: Path) -> list[list[str]]:
    policy, out, path = mlp(SIZES), scratch / "out.onnx", scratch / "play.npz"
    session = onnxruntime.InferenceSession(policy.SerializeToString())
    seen = np.random.default_rng(0).standard_normal((DECISIONS, SIZES[0]), np.float32)
    frames = seen[:, : SIZES[0] // FRAMES]
    padded = np.pad(frames, ((FRAMES - 1, 0), (0, 0)))
    stacks = np.concatenate([padded[i : i + DECISIONS] for i in range(FRAMES)], 1)
    plain = {"actions": {"continuous": {}}}
    history = {"x0": {"from": "obs_0", "then": [{"history": FRAMES}]}}
    stacking = {**plain, "agent": {"sensors": [[frames.shape[1]]]}, "inputs": history}

    def act(observations: np.ndarray) -> np.ndarray:
        return session.run(None, {"x0": observations})[0]

    rows = [["Recording", "CPU seconds added"]]
    for name, spec, observations, actions, matches in (
        ("It matches", plain, seen, act(seen), True),
        ("It matches, and the model has memory", stacking, frames, act(stacks), True),
        ("The spec lacks a scale and an offset", plain, seen, act(seen) / 4 + np.arange(12) / 10, False),
        ("The spec lacks a normaliser", plain, seen, act(seen / 2 - 1), False),
    ):
        np.savez_compressed(path, obs_0=observations, continuous=actions)
        out.unlink(missing_ok=True)
        _seconds(policy, out, spec, against=path)
        if out.exists() != matches:
            raise RuntimeError(f"{name}: the verdict is wrong.")
        added = [_seconds(policy, out, spec, against=path) - _seconds(policy, out, spec) for _ in range(ROUNDS)]
        rows.append([name, f"{np.median(added):.2f}"])
    return rows
