"""State, history and the previous action, over several decisions."""

import numpy as np
import pytest

from mlagents_bridge import adapt
from tests.models import echo, mlp, parse, play, width

COUNTER = """(float[N,1] obs, float[N,1] before) => (float[N,1] action, float[N,1] after) {
    after = Add(obs, before)  action = Identity(after) }"""


def actions(tmp_path, policy, spec, observations, output="continuous_actions"):
    """One agent's actions for a list of observations."""
    spec = {"agent": {"sensors": [np.shape(observations[0])]}, "actions": {"continuous": {"from": "action"}}, **spec}
    adapt(policy, tmp_path / "out.onnx", spec)
    return [step[output][0].tolist() for step in play(tmp_path / "out.onnx", [{"obs_0": [x]} for x in observations])]


def test_state_starts_as_zeros_and_is_carried(tmp_path):
    spec = {"memory": {"before": "after"}}
    assert actions(tmp_path, parse(COUNTER), spec, [[1], [2], [4]]) == [[1], [3], [7]]


def test_agents_keep_their_own_state(tmp_path):
    adapt(parse(COUNTER), tmp_path / "out.onnx", {"memory": {"before": "after"}, "actions": {"continuous": None}})
    steps = play(tmp_path / "out.onnx", [{"obs_0": [[1], [10]]}] * 3)
    assert steps[-1]["continuous_actions"].tolist() == [[3], [30]]
    assert steps[-1]["memory_size"].tolist() == [1]


def test_episode_start_clears_state_before_it_is_read(tmp_path):
    spec = {"inputs": {"obs": "obs_0[0:1]"}, "memory": {"before": "after"}, "episode_start": "obs_0[1:2]"}
    assert actions(tmp_path, parse(COUNTER), spec, [[1, 1], [2, 0], [4, 1], [8, 0]]) == [[1], [3], [4], [12]]


@pytest.mark.parametrize(
    ("start", "want"),
    [
        ("zeros", [[0, 0, 1], [0, 1, 2], [1, 2, 3], [0, 0, 4], [0, 4, 5]]),
        ("first", [[1, 1, 1], [1, 1, 2], [1, 2, 3], [4, 4, 4], [4, 4, 5]]),
    ],
)
def test_history_is_oldest_first_and_starts_again_with_an_episode(tmp_path, start, want):
    feed = {"from": "obs_0[0:1]", "then": [{"history": {"frames": 3, "start": start}}]}
    spec = {"inputs": {"obs": feed}, "episode_start": "obs_0[1:2]"}
    assert actions(tmp_path, echo(3), spec, [[1, 1], [2, 0], [3, 0], [4, 1], [5, 0]]) == want


@pytest.mark.parametrize(
    ("then", "shape", "want"),
    [
        ([{"history": 2}], (2, 1, 2), [1, 2, 3, 4]),
        (["channels_last", {"history": 2}], (1, 2, 2), [1, 3, 2, 4]),
    ],
)
def test_images_stack_on_their_channels(tmp_path, then, shape, want):
    spec = {"inputs": {"obs": {"from": "obs_0", "then": then}}}
    assert actions(tmp_path, echo(*shape), spec, [[[[1, 2]]], [[[3, 4]]]])[1] == want


def test_the_previous_action_is_taken_before_the_steps(tmp_path):
    spec = {
        "inputs": {"obs": "obs_0", "before": "previous_action"},
        "actions": {"continuous": {"from": "action", "then": [{"scale": 10}]}},
    }
    assert actions(tmp_path, parse(COUNTER), spec, [[1], [2], [4]]) == [[10], [30], [70]]


def test_the_previous_action_includes_its_noise(tmp_path):
    spec = {
        "inputs": {"obs": "obs_0", "before": "previous_action"},
        "actions": {"sample": True, "continuous": {"from": "action", "std": 1}},
    }
    sampled = actions(tmp_path, parse(COUNTER), spec, [[0], [0]])
    assert sampled[0] != [0]
    assert actions(tmp_path, parse(COUNTER), spec, [[0], [0]], "deterministic_continuous_actions") == [[0], sampled[0]]


def test_state_that_no_action_needs_takes_no_memory(tmp_path):
    policy = parse(COUNTER.replace("Identity(after)", "Neg(obs)"))
    assert actions(tmp_path, policy, {"memory": {"before": "after"}}, [[1], [2]]) == [[-1], [-2]]
    assert width(tmp_path / "out.onnx", "recurrent_in") == 0


def test_a_previous_action_that_a_later_step_leaves_out_takes_no_memory(tmp_path):
    feed = {"from": ["obs_0", "previous_action"], "then": [{"scale": [2, 3, 4]}, {"reorder": [0]}]}
    assert len(actions(tmp_path, mlp(1, 2), {"inputs": {"obs": feed}}, [[1], [2]])) == 2
    assert width(tmp_path / "out.onnx", "recurrent_in") == 0
