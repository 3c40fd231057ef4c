"""What the proof says about a policy that gives NaN, is constant, or computes with large whole numbers."""

import numpy as np
import pytest

from mlagents_bridge import BridgeError, adapt
from tests.models import mlp, parse

CONTINUOUS = {"actions": {"continuous": {"from": "action"}}}
LOGITS = {"actions": {"discrete": {"from": "action", "kind": "logits"}}}
SYMPTOMS = ("actions-nan", "actions-constant", "observations-in-range", "whole-numbers-too-large")


def policy(body, **weights):
    """`body` computes `x`, which one layer reads."""
    text = f"(float[N,3] obs) => (float[N,2] action) {{ {body}  action = Gemm<transB=1>(x, w, b) }}"
    return parse(text, opset=13, w=(2, 3), b=(2,), **weights)


def symptoms(report):
    return {finding.code: finding for finding in report.findings if finding.code in SYMPTOMS}


def test_nan_after_a_layer_is_a_warning_that_names_the_node(tmp_path):
    report = adapt(mlp(4, 1, "Sqrt"), tmp_path / "out.onnx", CONTINUOUS)
    [finding] = symptoms(report).values()
    assert (finding.code, finding.level) == ("actions-nan", "warning")
    assert 'Sqrt, node "action"' in finding.message
    missing = report.left_out["the policy's actions are NaN or infinite there"]
    assert missing > 0 and report.decisions_compared + missing == 32
    assert f"not compared in {missing} more, because the policy's actions are NaN" in " ".join(str(report).split())


def test_the_root_of_an_observation_is_only_an_assumption(tmp_path):
    report = adapt(policy("x = Sqrt(obs)"), tmp_path / "out.onnx", CONTINUOUS)
    assert [(one.code, one.level) for one in symptoms(report).values()] == [("observations-in-range", "note")]
    assert report.decisions_compared == sum(report.left_out.values()) == 32


def test_a_mask_that_rules_out_everything_is_only_an_assumption(tmp_path):
    body = "a = MatMul(obs, v)  on = Greater(obs, half)  m = Where(on, a, never)  x = Softmax(m)"
    masked = policy(body, v=(3, 3), half=np.float32(0.5), never=np.float32(-np.inf))
    [finding] = symptoms(adapt(masked, tmp_path / "out.onnx", CONTINUOUS)).values()
    assert finding.level == "note" and "a mask that rules out everything" in finding.message


@pytest.mark.parametrize("spec", [CONTINUOUS, LOGITS], ids=["actions", "scores"])
def test_a_normaliser_in_training_mode_makes_a_constant_policy(tmp_path, spec):
    report = adapt(policy("mean = ReduceMean<axes=[0]>(obs)  x = Sub(obs, mean)"), tmp_path / "out.onnx", spec)
    assert "model.eval()" in symptoms(report)["actions-constant"].fix


def test_a_clip_that_leaves_one_action_is_named(tmp_path):
    spec = {"actions": {"continuous": {"from": "action", "then": [{"clip": [50, 60]}]}}}
    assert "spec's steps" in symptoms(adapt(mlp(), tmp_path / "out.onnx", spec))["actions-constant"].message


def test_a_policy_that_reacts_only_to_large_observations_is_not_constant(tmp_path):
    calm = policy("a = Abs(obs)  c = Sub(a, far)  x = Relu(c)", far=np.float32(50))
    report = adapt(calm, tmp_path / "out.onnx", CONTINUOUS)
    assert symptoms(report) == report.left_out == {}


def hashing(factor):
    body = "i = Cast<to=7>(obs)  p = Mul(i, k)  r = Mod(p, n)  x = Cast<to=1>(r)"
    return policy(body, k=np.int64(factor), n=np.int64(7))


def test_a_hash_that_can_pass_2_to_the_24_is_a_warning_until_a_clip_bounds_it(tmp_path):
    finding = symptoms(adapt(hashing(100_003), tmp_path / "out.onnx", CONTINUOUS))["whole-numbers-too-large"]
    assert finding.place == 'Mod, node "r"' and "when observations reach 1000" in finding.message
    clipped = {"inputs": {"obs": {"from": "obs_0", "then": [{"clip": [0, 20]}]}}, **CONTINUOUS}
    assert symptoms(adapt(hashing(100_003), tmp_path / "out.onnx", clipped)) == {}


def test_small_whole_numbers_are_no_warning(tmp_path):
    assert symptoms(adapt(hashing(1000), tmp_path / "out.onnx", CONTINUOUS)) == {}


def test_a_hash_that_is_already_wrong_is_named_in_the_refusal(tmp_path):
    with pytest.raises(BridgeError, match=r"likely cause:\nMod.*2\^24"):
        adapt(hashing(10_000_019), tmp_path / "out.onnx", CONTINUOUS)
