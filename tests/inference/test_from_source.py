import numpy as np
import pytest

from mlagents_bridge import BridgeError, Spec
from mlagents_bridge.agents.behavior import Behavior, Sensor
from mlagents_bridge.pipeline import robot_model
from mlagents_bridge.sources.reading import read_source
from tests.sources import trainers
from tests.sources.playing import adapted, assert_plays, joined, play, said
from tests.sources.test_gym_wrapper import linear_policy


@pytest.fixture
def continuous(tmp_path):
    return trainers.save_brax(tmp_path / "p.pkl", *trainers.brax()[:2], {})


@pytest.fixture
def six_choices(tmp_path):
    weights, params, _ = trainers.rl_games(branches=(6,))
    return trainers.save_rl_games(tmp_path, weights, {"params": params})


@pytest.mark.parametrize(
    ("checkpoint", "spec", "cause"),
    [
        ("continuous", {"agent": {"continuous": 2}}, "agent has 2 continuous actions, but p.pkl has 3"),
        ("continuous", {"agent": {"branches": [2]}}, r"branches \[2\]"),
        ("continuous", {"actions": {"discrete": {"kind": "logits"}}}, "no discrete actions"),
        ("continuous", {"actions": {"continuous": {"from": "mu"}}}, "Remove"),
        ("continuous", {"memory": {"h": "h_out"}}, "memory comes from"),
        ("six_choices", {"agent": {"branches": [3, 2]}}, "flattened: true"),
        ("six_choices", {"agent": {"branches": [3, 3]}, "actions": {"discrete": {"flattened": True}}}, "product"),
        ("six_choices", {"actions": {"discrete": {"kind": "q_values"}}}, "as logits"),
        ("six_choices", {"actions": {"continuous": {"then": ["tanh"]}}}, "no continuous actions"),
        ("six_choices", {"checkpoint": {"observation_key": "state"}}, "no meaning"),
    ],
)
def test_a_spec_that_contradicts_the_checkpoint_is_refused(request, checkpoint, spec, cause):
    with pytest.raises(BridgeError, match=cause):
        joined(request.getfixturevalue(checkpoint), Spec.load(spec))


def test_repeating_a_baked_step_gets_a_warning(continuous):
    feed = {"from": "obs_0", "then": [{"normalize": {"mean": 0, "std": 2}}]}
    source = joined(continuous, Spec.load({"inputs": {"obs": feed}, "actions": {"continuous": {"then": ["tanh"]}}}))
    repeated = said(source, "warning", "repeated-step")
    assert "normalised" in repeated and "tanh" in repeated
    assert (len(read_source(continuous, Spec()).own_steps), len(source.spec.continuous.then)) == (1, 2)


def test_a_reorder_step_may_drop_a_checkpoints_actions(continuous, tmp_path):
    seen = np.ones((1, *read_source(continuous, Spec()).model.inputs[0].shape[1:]))
    whole = play(adapted(continuous, tmp_path)[0], seen)
    out, _ = adapted(continuous, tmp_path, {"actions": {"continuous": {"then": [{"reorder": [2, 0]}]}}})
    assert_plays(out, [seen], whole[:, [2, 0]])


def test_every_file_that_was_read_is_listed(six_choices):
    assert {file.name for file in read_source(six_choices, Spec()).notes.files} == {"Ant.pth", "config.yaml"}


def test_checkpoint_settings_are_not_ignored_for_an_onnx_model():
    with pytest.raises(BridgeError, match="no effect"):
        read_source(linear_policy({"obs": (2,)})[0], Spec.load({"checkpoint": {"normalize": True}}))


def test_of_the_clips_inside_a_policys_bounds_only_the_usual_one_is_doubted(tmp_path):
    content, settings, _ = trainers.rsl_rl()
    path = trainers.save_rsl_rl(tmp_path, content, settings | {"clip_actions": 2})
    assert said(adapted(path, tmp_path, "continuous")[1], "warning", "narrower-clip").count("from -2 to 2") == 1
    own = {"actions": {"continuous": {"then": [{"clip": [-1.5, 0.5]}]}}}
    assert not said(adapted(path, tmp_path, own)[1], "warning", "narrower-clip")


@pytest.mark.parametrize(("low", "fed"), [(-2, "previous_action"), (-2, "previous_action[1:]"), (0, "previous_action")])
def test_the_previous_action_is_what_the_framework_gave_the_environment(tmp_path, low, fed):
    content, settings, _ = trainers.rsl_rl(outputs=6)
    bounds = {"range_scale": np.array((2 - low) / 2, "f4"), "range_offset": np.array((2 + low) / 2, "f4")}
    content["actor_state_dict"] |= {f"distribution.{key}": value for key, value in bounds.items()}
    settings["actor"]["distribution_cfg"] = {"class_name": "SquashedGaussianDistribution"}
    path, count = trainers.save_rsl_rl(tmp_path, content, settings), 3 if fed.endswith("n") else 2
    seen = trainers.OBSERVATIONS[:, count:]
    spec = {"inputs": {"obs": {"from": ["obs_0", fed]}}, "actions": {"continuous": {"then": [{"scale": 10}]}}}
    out, report = adapted(path, tmp_path, spec)
    actions = play(out, seen) / 10
    before = np.vstack([np.full(3, (2 + low) / 2), actions[:-1]])
    assert_plays(adapted(path, tmp_path)[0], [np.hstack([seen, before[:, -count:]])], actions)
    assert bool(said(report, "warning", "first-previous-action")) == (low == 0)


def test_a_checkpoint_is_read_once_though_several_sizes_are_tried(continuous, tmp_path, monkeypatch):
    reads = []
    monkeypatch.setattr(robot_model, "read_source", lambda *given: reads.append(given) or read_source(*given))
    partly_known = Behavior("Ball", (Sensor("vector", (1,)),), 3, (), complete=False)
    assert said(adapted(continuous, tmp_path, agent=partly_known)[1], "warning", "agent-incomplete")
    assert len(reads) == 1
