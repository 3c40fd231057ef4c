"""The zip beside a Stable-Baselines3 export shows the action bounds of training."""

import numpy as np
import pytest

pytest.importorskip("stable_baselines3")

from gymnasium import spaces
from stable_baselines3 import PPO, SAC, TD3

from tests.models import parse, run
from tests.pipeline.test_bounds import advised_spec, steps, warnings
from tests.sources.environments import environment

OBSERVATIONS = np.array([[0.1, -0.2], [900, -700], [-800, 600]], "f4")
WIDE, UNEVEN, UNIT = (-2, 2), ([-0.4, 0], [0.4, 3]), (-1, 1)


def saved_run(folder, algorithm, bounds, seed=0, name="model.zip", stretch=1):
    """A policy of one layer, as a zip and as an export."""
    actions = spaces.Box(*(np.broadcast_to(np.float32(bound), 2) for bound in bounds))
    options = {} if algorithm is PPO else {"buffer_size": 1}
    env = environment(spaces.Box(-1000, 1000, (2,)), actions)
    model = algorithm("MlpPolicy", env, policy_kwargs={"net_arch": []}, seed=seed, **options)
    model.save(folder / name)
    head = model.policy.action_net if algorithm is PPO else model.actor.mu
    weight, bias = (value.detach().numpy() for value in head.parameters())
    ending = "Identity" if algorithm is PPO else "Tanh"
    body = f"x = Gemm<transB=1>(obs, w, b)  y = {ending}(x)  action = Mul(y, k)"
    export = parse(f"(float[N,2] obs) => (float[N,2] action) {{ {body} }}", w=weight, b=bias, k=np.float32(stretch))
    (folder / "policy.onnx").write_bytes(export.SerializeToString())
    return model, folder / "policy.onnx"


@pytest.mark.parametrize("spec", ["continuous", steps([])])
@pytest.mark.parametrize("bounds", [WIDE, UNEVEN])
@pytest.mark.parametrize("algorithm", [PPO, SAC, TD3])
def test_the_advice_gives_what_predict_gives(tmp_path, algorithm, bounds, spec):
    (model, policy), out = saved_run(tmp_path, algorithm, bounds), tmp_path / "out.onnx"
    (finding,) = warnings(policy, out, spec)
    assert finding.place == "model.zip"
    assert warnings(policy, out, advised_spec(finding)) == []
    expected = model.predict(OBSERVATIONS, deterministic=True)[0]
    np.testing.assert_allclose(run(out, obs_0=OBSERVATIONS)["continuous_actions"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("algorithm", "bounds", "stretch", "spec"),
    [
        (PPO, UNIT, 1, "continuous"),
        (SAC, UNIT, 1, "continuous"),
        (SAC, UNIT, 1, steps([])),
        (SAC, WIDE, 1, steps([{"scale": 2}])),
        (SAC, WIDE, 2, steps([])),
    ],
)
def test_a_right_spec_draws_no_warning(tmp_path, algorithm, bounds, stretch, spec):
    _, policy = saved_run(tmp_path, algorithm, bounds, stretch=stretch)
    assert warnings(policy, tmp_path / "out.onnx", spec) == []


def test_a_clip_does_not_stand_for_the_stretching(tmp_path):
    _, policy = saved_run(tmp_path, SAC, WIDE)
    assert [one.code for one in warnings(policy, tmp_path / "out.onnx", steps([{"clip": [-2, 2]}]))] == [
        "missing-bounds"
    ]


def test_the_zips_of_other_policies_show_nothing(tmp_path):
    saved_run(tmp_path, SAC, WIDE, seed=1, name="policy.zip")
    _, policy = saved_run(tmp_path, SAC, UNIT, seed=2)
    (tmp_path / "model.zip").write_bytes((tmp_path / "model.zip").read_bytes()[:-100])
    assert warnings(policy, tmp_path / "out.onnx", "continuous") == []
