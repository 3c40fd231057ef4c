import importlib.util

import numpy as np
import pytest

from mlagents_bridge import BridgeError, play
from tests.playing import models

gymnasium = pytest.importorskip("gymnasium")
from tests.playing.envs import Recorder, box, scalar_env  # noqa: E402


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def codes(report):
    return [finding.code for finding in report.findings]


def test_returns_equal_those_of_a_plain_gymnasium_loop(path):
    """The model pushes the way the pole leans, which fails after a number of steps that depends on the seed."""
    body = """
        lean = Constant<value = float[4, 2] {0, 0, 0, 0, 0, 1, 0, 0}>()
        scores = MatMul(obs_0, lean)
        discrete_actions = ArgMax<axis=1>(scores)
    """
    models.save(path, {"obs_0": [4]}, ["discrete_actions"], body, branches=[2])
    env, expected = gymnasium.make("CartPole-v1"), []
    for seed in range(7, 12):
        (state, _), total, fallen = env.reset(seed=seed), 0, False
        while not fallen:
            state, reward, fallen, _, _ = env.step(int(state[2] > 0))
            total += reward
        expected.append(total)

    report = play(path, "CartPole-v1", episodes=5, seed=7)

    assert len(set(expected)) > 1
    assert list(report.returns) == list(report.lengths) == expected
    assert (report.mean, report.std) == pytest.approx((np.mean(expected), np.std(expected)))
    assert report.ok and not report.findings


def test_an_environment_that_is_passed_in_stays_open_and_nothing_is_printed(path, capsys):
    env, calls = scalar_env(length=2), []
    play(str(models.echo(path, [1])), env, episodes=3, seed=5, progress=lambda *call: calls.append(call))
    assert env.seeds == [5, 6, 7] and not env.closed
    assert calls[0] == ("Episodes", 0, 3) and calls[-1] == ("Episodes", 3, 3)
    assert capsys.readouterr() == ("", "")


def test_memory_is_carried_through_an_episode_and_cleared_at_its_end(path):
    env = scalar_env(length=3)
    report = play(models.counter(path), env, episodes=2)
    assert np.ravel(env.actions).tolist() == [1, 2, 3, 1, 2, 3]
    assert not report.findings


def test_noise_is_standard_normal_and_follows_the_seed(path):
    def actions(**options):
        env = scalar_env(5.0, length=1000)
        play(models.noisy(path), env, episodes=1, **options)
        return np.ravel(env.actions)

    first = actions(seed=1)
    assert (first.mean(), first.std()) == pytest.approx((5, 1), abs=0.1)
    assert np.array_equal(first, actions(seed=1)) and not np.array_equal(first, actions(seed=2))
    assert set(actions(deterministic=True)) == {5.0}


@pytest.mark.parametrize(
    ("target", "seen"), [("barracuda", [0, 2, 4, 1, 3, 5]), ("sentis", [0, 1, 2, 3, 4, 5]), (None, [0, 1, 2, 3, 4, 5])]
)
def test_a_buffer_sensor_arrives_as_the_target_engine_delivers_it(path, target, seen):
    env = Recorder(box(2, 3), np.arange(6).reshape(2, 3), box(6))
    play(models.echo(path, [2, 3], target=target), env, episodes=1)
    assert env.actions[0].tolist() == seen


def test_an_endless_episode_is_cut_with_a_warning(path):
    report = play(models.echo(path, [1]), scalar_env(length=None), episodes=2, max_steps=4)
    assert report.returns == (4, 4) and codes(report) == ["episode-cut"]


def test_an_episode_that_ends_at_the_limit_is_not_called_cut(path):
    assert not play(models.echo(path, [1]), scalar_env(length=4), max_steps=4).findings


def test_an_action_out_of_bounds_is_passed_on_with_a_warning(path):
    env = scalar_env(1.5, bound=1)
    report = play(models.echo(path, [1]), env, episodes=1)
    assert env.actions[0].tolist() == [1.5] and codes(report) == ["action-out-of-bounds"]
    assert "1.5, where the environment takes -1 to 1" in report.findings[0].message


def test_a_nan_action_is_refused_with_its_cause(path):
    with pytest.raises(BridgeError, match="observation already held"):
        play(models.echo(path, [1]), scalar_env(np.nan))


COPY = "continuous_actions = Identity(obs_0)"
FAULTS = {
    "fails on a batch of 2": {"batch": 1},
    "does not have 3 as its version_number": {"version": 2},
    'an input "state"': {"inputs": {"obs_0": [1], "state": [1]}},
    "format of ML-Agents 1.x": {"inputs": {"obs_0": [1], "vector_observation": [1]}},
    "has no input obs_1": {"inputs": {"obs_0": [1], "obs_2": [1]}},
    "fixed sizes": {"inputs": {"obs_0": ["K"]}},
    "declares no actions": {"continuous": 0},
    "has no output recurrent_out": {"inputs": {"obs_0": [1], "recurrent_in": [1, 2]}, "memory": 2},
    r"shape \[1\], where ML-Agents reads \[1, 1\]": {
        "body": "continuous_actions = ReduceMax<axes=[1], keepdims=0>(obs_0)"
    },
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_model_that_unity_could_not_play_is_refused(path, message):
    sound = {"inputs": {"obs_0": [1]}, "outputs": ["continuous_actions"], "body": COPY, "continuous": 1}
    with pytest.raises(BridgeError, match=message):
        play(models.save(path, **sound | FAULTS[message]), scalar_env())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"episodes": 0}, "episodes is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"max_steps": 2.5}, "max_steps is 2.5"),
        ({"behavior": "Ball"}, "behavior is for Unity"),
        ({"deterministic": True}, "no output deterministic_continuous_actions"),
        ({"env": "CartPol-v1"}, 'cannot make "CartPol-v1".*CartPole'),
        ({"env": "no_such_module:Task-v0"}, "cannot make.*no_such_module"),
        ({"env": 3}, "Pass a Gymnasium id"),
        ({"model": b"bytes"}, "Pass the path"),
    ],
)
def test_a_bad_argument_is_refused(path, options, message):
    with pytest.raises(BridgeError, match=message):
        play(**{"model": models.echo(path, [1]), "env": scalar_env()} | options)


def test_a_vector_environment_is_refused(path):
    with pytest.raises(BridgeError, match="not a vector environment"):
        play(models.echo(path, [1]), gymnasium.vector.SyncVectorEnv([scalar_env]))


def test_without_gymnasium_the_extra_is_named(path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(BridgeError, match=r'pip install ".\[gym\]"'):
        play(models.echo(path, [1]), "CartPole-v1")
