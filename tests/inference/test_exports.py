"""Fresh exports of Stable-Baselines3, written as its documentation shows, with the shipped specs unedited."""

import warnings

import numpy as np
import pytest

from mlagents_bridge import adapt
from tests.models import normal, run

torch = pytest.importorskip("torch")
sb3 = pytest.importorskip("stable_baselines3")
gym = pytest.importorskip("gymnasium")


def box(size):
    return gym.spaces.Box(-1, 1, (size,), np.float32)


class Env(gym.Env):
    def __init__(self, actions):
        self.observation_space, self.action_space = box(6), actions


class Onnxable(torch.nn.Module):
    def __init__(self, policy):
        super().__init__()
        self.policy = policy

    def forward(self, observation):
        return self.policy(observation, deterministic=True)


@pytest.mark.parametrize("dynamo", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("algorithm", "actions", "shipped"),
    [
        ("PPO", box(1), "continuous.yaml"),
        ("PPO", gym.spaces.MultiDiscrete([3, 3, 2]), "discrete.yaml"),
        ("PPO", gym.spaces.MultiBinary(2), "discrete.yaml"),
        ("SAC", box(1), "continuous.yaml"),
        ("DQN", gym.spaces.Discrete(4), "discrete.yaml"),
    ],
)
def test_a_usual_export_acts_as_predict_does(algorithm, actions, shipped, dynamo, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", False)  # the new exporter cannot trace it
    small = {} if algorithm == "PPO" else {"buffer_size": 10}
    model = getattr(sb3, algorithm)("MlpPolicy", Env(actions), seed=0, device="cpu", **small)
    source, out, obs = tmp_path / "in.onnx", tmp_path / "out.onnx", normal(20, 6)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module = Onnxable(model.policy.actor if algorithm == "SAC" else model.policy).eval()
        torch.onnx.export(module, (torch.zeros(1, 6),), str(source), dynamo=dynamo, verbose=False)
    expected = model.predict(obs, deterministic=True)[0].reshape(20, -1)
    for spec in (None, shipped):
        report = adapt(source, out, spec)
        got = run(out, obs_0=obs, action_masks=np.ones((20, sum(report.branches))))
        np.testing.assert_allclose(got[shipped.replace(".yaml", "_actions")], expected, atol=1e-5)
