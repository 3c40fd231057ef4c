"""What a spec feeds to the policy, seen through a policy that returns its input."""

import numpy as np
import pytest

from mlagents_bridge import BridgeError, adapt
from tests.models import echo, normal, parse, run


def fed(tmp_path, policy, sensors, feed, target=None, **observations):
    spec = {"agent": {"sensors": sensors}, "inputs": {"obs": feed}, "actions": {"continuous": {"from": "action"}}}
    adapt(policy, tmp_path / "out.onnx", spec, target=target)
    return run(tmp_path / "out.onnx", **observations)["continuous_actions"]


@pytest.mark.parametrize(
    ("step", "formula"),
    [
        ({"scale": [1, -2, 3]}, lambda x: x * [1, -2, 3]),
        ({"offset": 0.5}, lambda x: x + 0.5),
        ({"clip": [-0.5, 0.25]}, lambda x: x.clip(-0.5, 0.25)),
        ({"clip": [[-1, 0, -np.inf], [0, np.inf, 0.1]]}, lambda x: x.clip([-1, 0, -np.inf], [0, np.inf, 0.1])),
        ({"rescale": [[0, -2, 1], [10, 2, 2]]}, lambda x: [0, -2, 1] + (x + 1) / 2 * [10, 4, 1]),
        ("tanh", np.tanh),
        ("sigmoid", lambda x: 1 / (1 + np.exp(-x))),
        ({"normalize": {"mean": [1, 2, 3], "std": 2, "clip": 1}}, lambda x: ((x - [1, 2, 3]) / 2).clip(-1, 1)),
        ({"normalize": {"var": [1, 4, 0], "epsilon": 0.25}}, lambda x: x / np.sqrt([1.25, 4.25, 0.25])),
        ({"reorder": [2, 0, 0]}, lambda x: x[:, [2, 0, 0]]),
    ],
)
def test_a_step_follows_its_formula(tmp_path, step, formula):
    x = normal(5, 3)
    got = fed(tmp_path, echo(3), [[3]], {"from": "obs_0", "then": [step]}, obs_0=x)
    np.testing.assert_allclose(got, formula(x), atol=1e-5)


def test_an_image_is_scaled_by_channel_flipped_and_turned(tmp_path):
    x = np.abs(normal(2, 3, 4, 5))
    feed = {"from": "obs_0", "then": [{"scale": [1, 2, 3]}, "flip_vertical", "channels_last"]}
    want = (x * np.reshape([1, 2, 3], (3, 1, 1)))[:, :, ::-1].transpose(0, 2, 3, 1)
    np.testing.assert_allclose(fed(tmp_path, echo(4, 5, 3), [[3, 4, 5]], feed, obs_0=x), want.reshape(2, -1), rtol=1e-6)


def test_parts_are_joined_in_the_order_given(tmp_path):
    a, b = normal(3, 4), normal(3, 2, seed=1)
    feed = {"from": ["obs_1", {"constant": [7, 8]}, {"from": "obs_0[1:3]", "then": [{"scale": 2}]}]}
    want = np.hstack([b, np.tile([7, 8], (3, 1)), 2 * a[:, 1:3]])
    np.testing.assert_allclose(fed(tmp_path, echo(6), [[4], [2]], feed, obs_0=a, obs_1=b), want)


@pytest.mark.parametrize(("kind", "want"), [("int64", [2, 0, 0, 3]), ("bool", [1, 0, 1, 1])])
def test_a_value_is_rounded_for_an_integer_and_true_when_not_zero(tmp_path, kind, want):
    policy = parse(f"({kind}[N,4] obs) => (float[N,4] action) {{ action = Cast<to=1>(obs) }}")
    assert fed(tmp_path, policy, [[4]], "obs_0", obs_0=np.array([[1.9999, 0, -0.2, 3.2]])).tolist() == [want]


def test_a_large_mean_beside_a_tiny_std_keeps_its_precision(tmp_path):
    x, mean = np.float32([[1000.001, 1000.002]]), 1000.0000123
    feed = {"from": "obs_0", "then": [{"normalize": {"mean": mean, "std": 1e-3}}]}
    np.testing.assert_allclose(fed(tmp_path, echo(2), [[2]], feed, obs_0=x), (x.astype(float) - mean) / 1e-3, atol=1e-5)


def test_a_buffer_needs_a_target_and_is_turned_back_for_barracuda(tmp_path):
    x = normal(2, 3, 4)
    with pytest.raises(BridgeError, match=r"--target barracuda.*--target sentis"):
        fed(tmp_path, echo(3, 4), [[3, 4]], "obs_0", obs_0=x)
    assert not (tmp_path / "out.onnx").exists()
    np.testing.assert_array_equal(fed(tmp_path, echo(3, 4), [[3, 4]], "obs_0", "sentis", obs_0=x), x.reshape(2, -1))
    turned = fed(tmp_path, echo(3, 4), [[3, 4]], "obs_0", "barracuda", obs_0=x)
    np.testing.assert_array_equal(turned, x.transpose(0, 2, 1).reshape(2, -1))


@pytest.mark.parametrize("shift", ["Sub(wide, mean)", "Add(wide, minus)", "Add(minus, wide)"])
def test_a_float64_normaliser_in_the_graph_keeps_its_precision(tmp_path, shift):
    x, mean, std = np.float32([[1000.001, 1000.002]]), np.array(1000.0000123), np.array(1e-3)
    body = f"wide = Cast<to=11>(obs) centred = {shift} scaled = Div(centred, std) action = Cast<to=1>(scaled)"
    policy = parse(f"(float[N,2] obs) => (float[N,2] action) {{ {body} }}", mean=mean, minus=-mean, std=std)
    want = (x.astype(float) - mean) / std
    np.testing.assert_allclose(fed(tmp_path, policy, [[2]], "obs_0", obs_0=x), want, atol=1e-5)
