"""What is refused as a recording, what counts as a match, and what shows too little."""

import numpy as np
import pytest

from mlagents_bridge import BridgeError, adapt
from mlagents_bridge.verify.recording.reading import read_recording
from tests.models import echo, mlp, normal, run
from tests.verify.recording.recorded import OBS, against, network, refused, steps

WITH_NAN = np.where(np.arange(40)[:, None, None] == 7, np.nan, OBS)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"obs_0": WITH_NAN}, "obs_0 holds NaN, first at step 7"),
        ({"continuous": network() * np.inf}, "continuous holds a value that is infinite"),
        ({"obs_0": OBS[:0], "continuous": network()[:0]}, "is empty"),
        ({"obs_2": OBS}, "has no obs_1"),
        ({"first": np.arange(40)}, "more than 0 and 1"),
        ({"obs_0": OBS[..., :3]}, "has obs_0 [40, 5, 3], and the model takes obs_0 [steps, agents, 4]"),
        ({"obs_0": OBS[..., :2]}, "{history: 2}"),
        ({"continuous": network()[1:]}, "one entry for each observation"),
        ({"continuous": OBS[..., :2]}, "holds 2 continuous actions, and the model has 3"),
        ({"continuous": np.zeros(0), "discrete": np.zeros((40, 5))}, "has discrete actions, but the model's are cont"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_recording_gets_a_message_that_says_so(tmp_path, arrays, words):
    assert words in refused(tmp_path, code="bad-recording", **{"continuous": network(), **arrays})


def test_no_pickle_is_loaded(tmp_path):
    trap = np.array([Touches(tmp_path / "ran")])
    assert "Python objects" in refused(tmp_path, code="bad-recording", continuous=trap)
    assert against(tmp_path, continuous=network(), infos=trap).ok
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("keep", "words"), [(0, "empty"), (1, "not an .npz file"), (900, "damaged or cut short")])
def test_a_damaged_file(tmp_path, keep, words):
    path = tmp_path / "play.npz"
    np.savez(path, obs_0=OBS, continuous=network())
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(BridgeError, match=words):
        read_recording(path)


def test_the_recording_is_not_overwritten(tmp_path):
    np.savez(path := tmp_path / "play.npz", obs_0=OBS, continuous=network())
    with pytest.raises(BridgeError, match="same file"):
        adapt(mlp(4, 3), path, steps(), against=path)


def test_one_wrong_decision_is_enough(tmp_path):
    recorded = network()
    recorded[31, 2, 1] += 0.001
    said = refused(tmp_path, continuous=recorded)
    assert "in 1 of 200" in said and "At step 31 of agent 2, continuous action 1" in said


def test_the_rounding_of_a_gpu_is_allowed(tmp_path):
    """TF32 keeps as many bits of each factor as float16 does."""
    policy = mlp(4, 3)
    for weights in policy.graph.initializer:
        weights.raw_data = np.frombuffer(weights.raw_data, "f4").astype("f2").astype("f4").tobytes()
    recorded = run(policy, obs=OBS.reshape(-1, 4).astype("f2"))["action"].reshape(40, 5, 3)
    assert against(tmp_path, continuous=recorded).recording["largest_error"] > 1e-4


@pytest.mark.parametrize(
    ("obs", "spec", "words"),
    [
        (OBS[:, 0], steps(), None),
        (OBS[:3, 0], steps(), "only 3 decisions"),
        (OBS[:1].repeat(9, 0)[:, :1].repeat(2, 1), steps(), "hardly any change in continuous action 0"),
        (OBS, steps({"clip": [-50, 50]}), "no recorded action reaches the bounds"),
    ],
    ids=["enough", "short", "constant", "idle clip"],
)
def test_a_recording_that_shows_little_is_called_weak(tmp_path, obs, spec, words):
    findings = against(tmp_path, spec, obs_0=obs, continuous=network(obs)).findings
    assert [words in one.message for one in findings if one.code == "weak-recording"] == [True] * bool(words)


def test_pixels_that_unity_cannot_give_confirm_nothing(tmp_path):
    images = np.abs(60 * normal(20, 1, 2, 3)).clip(0, 255).round()
    spec = {"agent": {"sensors": [[1, 2, 3]]}, "inputs": {"obs": "obs_0"}, **steps()}
    report = against(tmp_path, spec, echo(1, 2, 3), obs_0=images, continuous=images.reshape(20, 6))
    assert any(one.code == "weak-recording" and "pixels in 0..1" in one.message for one in report.findings)
