"""Right results that differ from their source in ways that the proof must accept."""

import numpy as np
import pytest

from mlagents_bridge import BridgeError, adapt
from mlagents_bridge.compiler.core import CoreBuilder
from tests.models import mlp, normal, parse

CONTINUOUS = {"actions": {"continuous": {"from": "action"}}}


def test_large_actions_keep_the_usual_tolerance(tmp_path):
    spec = {
        "inputs": {"obs": {"from": "obs_0", "then": [{"normalize": {"mean": 1.7, "std": 0.3}}]}},
        "actions": {"continuous": {"from": "action", "then": [{"scale": 1e5}]}},
    }
    report = adapt(mlp(4, 40), tmp_path / "out.onnx", spec)
    assert (report.decisions_compared, report.tolerance) == (32, 1e-4)


def test_a_float64_normaliser_keeps_the_usual_tolerance(tmp_path):
    policy = parse(
        """(float[N,4] obs) => (float[N,2] action) {
            d = Cast<to=11>(obs)  s = Sub(d, mean)  q = Div(s, std)  x = Cast<to=1>(q)
            action = Gemm<transB=1>(x, w, b) }""",
        mean=np.full(4, 1000.123), std=np.full(4, 0.001), w=(2, 4), b=(2,),
    )  # fmt: skip
    report = adapt(policy, tmp_path / "out.onnx", CONTINUOUS)
    assert (report.decisions_compared, report.tolerance) == (32, 1e-4)


def test_steps_that_magnify_rounding_get_a_looser_tolerance_that_still_shows_a_fault(tmp_path, monkeypatch):
    spec = {"inputs": {"obs": {"from": "obs_0", "then": [{"offset": -1000.123}, {"scale": 10}]}}, **CONTINUOUS}
    assert 1e-4 < adapt(mlp(), tmp_path / "out.onnx", spec).tolerance < 1e-2
    real = CoreBuilder.gemm
    monkeypatch.setattr(CoreBuilder, "gemm", lambda core, x, w, b: real(core, x, w * 1.02, b))
    with pytest.raises(BridgeError, match="does not act like the source"):
        adapt(mlp(), tmp_path / "out.onnx", spec)


@pytest.mark.parametrize(
    ("kind", "ending"), [("probabilities", "action = Identity(p)"), ("logits", "q = Add(p, tiny)  action = Log(q)")]
)
def test_probabilities_that_the_source_rounds_away_are_not_compared(tmp_path, kind, ending):
    text = f"(float[N,4] obs) => (float[N,5] action) {{ y = MatMul(obs, w)  p = Softmax(y)  {ending} }}"
    policy = parse(text, w=300 * normal(4, 5), tiny=np.float32(1e-6))
    spec = {"actions": {"sample": True, "discrete": {"from": "action", "kind": kind}}}
    assert adapt(policy, tmp_path / "out.onnx", spec).decisions_compared == 32


@pytest.mark.parametrize("branches", [[2, 3], [6]])
def test_flattened_scores_may_be_computed_in_another_order(tmp_path, branches):
    policy = parse(
        "(float[N,4] obs) => (float[N,6] action) { y = MatMul(obs, w)  z = Tanh(y)  action = Gather<axis=1>(z, i) }",
        w=(4, 6), i=np.array([3, 1, 5, 0, 2, 4]),
    )  # fmt: skip
    spec = {
        "agent": {"branches": branches},
        "actions": {"discrete": {"from": "action", "kind": "logits", "flattened": True}},
    }
    assert adapt(policy, tmp_path / "out.onnx", spec).decisions_compared == 32
    assert adapt(tmp_path / "out.onnx", tmp_path / "again.onnx").decisions_compared == 32


def test_decisions_at_a_threshold_are_left_out_and_counted(tmp_path):
    """The proof scales in float64 and the result in float32, so a value can fall on the other side of a step."""
    policy = parse("(float[N,64] obs) => (float[N,64] action) { c = Floor(obs)  action = Sin(c) }")
    spec = {"inputs": {"obs": {"from": "obs_0", "then": [{"scale": 3000.1}]}}, **CONTINUOUS}
    report = adapt(policy, tmp_path / "out.onnx", spec)
    [(why, count)] = report.left_out.items()
    assert "rounding error" in why and report.decisions_compared == 32 - count and report.tolerance == 1e-4
