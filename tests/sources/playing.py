"""Adapt a source and play the written file, one agent's episode at a time."""

import numpy as np
import onnxruntime

import mlagents_bridge
from mlagents_bridge.inference.resolve import Resolver
from mlagents_bridge.sources.reading import read_source


def play(path, *sensors, noise=None, masks=None):
    """The actions for each step of `sensors`: greedy, or with `noise` as every value of epsilon."""
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    feeds = {port.name: np.zeros((1, *port.shape[1:]), "f4") for port in session.get_inputs()}
    names = [port.name for port in session.get_outputs()]
    action = "continuous_actions" if "continuous_actions" in names else "discrete_actions"
    fixed = {"action_masks": 1 if masks is None else masks, "epsilon": noise or 0}
    feeds |= {name: feeds[name] + np.float32(value) for name, value in fixed.items() if name in feeds}
    actions = []
    for seen in zip(*sensors, strict=True):
        feeds |= {f"obs_{i}": np.atleast_1d(np.asarray(value)).astype("f4")[None] for i, value in enumerate(seen)}
        out = dict(zip(names, session.run(None, feeds), strict=True))
        actions.append(out[action if noise else f"deterministic_{action}"][0])
        if "recurrent_in" in feeds:
            feeds["recurrent_in"] = out["recurrent_out"]
    return np.array(actions)


def adapted(source, folder, spec=None, **options):
    """The written file and the report."""
    return folder / "out.onnx", mlagents_bridge.adapt(source, folder / "out.onnx", spec, **options)


def joined(source, spec):
    """Inference as it stands once the source has been joined with the spec."""
    return Resolver(read_source(source, spec), spec)


def assert_plays(path, sensors, expected, **options):
    np.testing.assert_allclose(play(path, *sensors, **options), expected, atol=1e-4, rtol=1e-4)


def said(result, level, code):
    """The messages of one kind in a report or a source, joined."""
    return " ".join(finding.message for finding in result.findings if (finding.level, finding.code) == (level, code))
