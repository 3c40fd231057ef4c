"""`Recorder` in a plain loop."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from mlagents_bridge import BridgeError, Recorder
from tests.models import normal


def saved(path):
    with np.load(path) as file:
        return dict(file)


def test_values_are_copied_and_the_file_is_written_at_the_last_step(tmp_path):
    recorder, buffer = Recorder(path := tmp_path / "play.npz", steps=3), np.zeros((100, 2), "f4")
    for step in range(5):
        assert path.exists() == (step >= 3)
        buffer += 1
        recorder.add(buffer, buffer[:, 0].astype(int), first=True if step == 0 else np.arange(100) == step)
    file = saved(path)
    assert {key: x.shape for key, x in file.items()} == {"obs_0": (3, 32, 2), "discrete": (3, 32), "first": (3, 32)}
    assert file["obs_0"][:, 0, 0].tolist() == [1, 2, 3] and file["first"].sum(1).tolist() == [32, 1, 1]


def test_one_agent_with_several_sensors_and_both_kinds_of_action(tmp_path):
    recorder = Recorder(tmp_path / "play.npz")
    recorder.add([normal(3, 4, 4), normal(40)], (normal(40), np.array([2, 0])), action_masks=[1, 0, 1, 1])
    recorder.save()
    shapes = {key: array.shape[1:] for key, array in saved(tmp_path / "play.npz").items()}
    assert shapes == {"obs_0": (3, 4, 4), "obs_1": (40,), "continuous": (40,), "discrete": (2,), "action_masks": (4,)}


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda recorder: recorder.save(), "no step to save"),
        (lambda recorder: recorder.add([1.0], None), "actions is a NoneType"),
        (lambda recorder: recorder.add([[1.0], []], 0), "observations is a list"),
        (lambda recorder: recorder.add([1.0], (normal(2), normal(2))), "not one of each kind"),
        (lambda recorder: [recorder.add(normal(size), 0) for size in (2, 3)], r"step 1 has obs_0 \[3\]"),
        (lambda recorder: recorder.add(np.zeros(10**6), 0), "fewer steps"),
    ],
)
def test_bad_steps_are_refused(tmp_path, use, words):
    with pytest.raises(BridgeError, match=words):
        use(Recorder(tmp_path / "play.npz"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("name", "steps"), [("model.zip", 1), ("missing/play.npz", 1), ("play.npz", 0)])
def test_a_recording_that_could_not_be_written_is_refused_at_the_start(tmp_path, name, steps):
    with pytest.raises(BridgeError):
        Recorder(tmp_path / name, steps=steps)


@pytest.mark.slow
def test_the_loop_of_the_manual_records_torch_tensors(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    from mlagents_bridge import adapt

    class Simulator:
        episode_length_buf, obs = torch.zeros(64, dtype=torch.long), {"policy": torch.randn(64, 5)}

        def step(self, actions):
            self.episode_length_buf = (self.episode_length_buf + 1) % 70
            self.obs["policy"].normal_()
            return self.obs, None, self.episode_length_buf == 0, {}

    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "recording.md").read_text(encoding="utf-8")
    env, net, running = Simulator(), torch.nn.Sequential(torch.nn.Linear(5, 2)), iter(range(210, -1, -1))
    names = {"env": env, "obs": env.obs, "policy": lambda obs: net(obs["policy"])}
    names["simulation_app"] = SimpleNamespace(is_running=running.__next__)
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    spec = {"agent": {"sensors": [[5]]}, "actions": {"continuous": {}}}
    assert adapt(net, "out.onnx", spec, against="play.npz").recording["decisions"] == 200 * 32
    assert np.flatnonzero(saved("play.npz")["first"][:, 0]).tolist() == [0, 70, 140]
