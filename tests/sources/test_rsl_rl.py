import numpy as np
import pytest

from mlagents_bridge import BridgeError, Spec
from mlagents_bridge.sources.reading import read_source
from tests.sources.playing import adapted, assert_plays, said
from tests.sources.trainers import OBSERVATIONS, RSL_RL_NAMES, rsl_rl, save_rsl_rl


@pytest.mark.parametrize("rnn", [None, "lstm", "gru"])
@pytest.mark.parametrize("version", RSL_RL_NAMES)
def test_each_version_plays_as_trained(tmp_path, version, rnn):
    content, settings, mean = rsl_rl(version, rnn)
    weights = content[RSL_RL_NAMES[version][0]]
    out, report = adapted(save_rsl_rl(tmp_path, content, settings), tmp_path, sample=True)
    assert_plays(out, [OBSERVATIONS], mean)
    assert_plays(out, [OBSERVATIONS], mean + weights.get("std", weights.get("distribution.std_param")), noise=1)
    assert "std + 0.01" in said(report, "note", "normalized")


def test_isaac_labs_clip_comes_before_the_users_steps(tmp_path):
    content, settings, mean = rsl_rl()
    unset = {"policy": {}, "empirical_normalization": {}}
    path = save_rsl_rl(tmp_path, content, settings | unset | {"clip_actions": 0.5})
    out, _ = adapted(path, tmp_path, {"actions": {"continuous": {"then": [{"scale": 4}]}}})
    assert_plays(out, [OBSERVATIONS], np.clip(mean, -0.5, 0.5) * 4)


def test_a_spread_that_depends_on_the_state(tmp_path):
    content, settings, halves = rsl_rl("3", outputs=6)
    settings["policy"] |= {"state_dependent_std": True, "noise_std_type": "log"}
    out, _ = adapted(save_rsl_rl(tmp_path, content, settings), tmp_path, sample=True)
    assert_plays(out, [OBSERVATIONS], halves[:, :3] + np.exp(halves[:, 3:]), noise=1)


def test_a_squashed_gaussian(tmp_path):
    content, settings, halves = rsl_rl(outputs=6)
    bounds = {"distribution.range_scale": np.array(2, "f4"), "distribution.range_offset": np.array([1, 0, 3], "f4")}
    content["actor_state_dict"] |= bounds
    settings["actor"]["distribution_cfg"] = {"class_name": "SquashedGaussianDistribution"}
    out, _ = adapted(save_rsl_rl(tmp_path, content, settings), tmp_path, sample=True)
    std = np.exp(-5 + 3.5 * (1 + np.tanh(halves[:, 3:])))
    assert_plays(out, [OBSERVATIONS], np.tanh(halves[:, :3] + std) * 2 + [1, 0, 3], noise=1)


@pytest.mark.parametrize("left", [{}, {"init_std": 1.0, "std_type": "scalar"}])
def test_a_fixed_std_shows_a_gaussian_that_the_yaml_does_not_name(tmp_path, left):
    content, settings, mean = rsl_rl()
    settings["actor"]["distribution_cfg"] = left
    out, report = adapted(save_rsl_rl(tmp_path, content, settings), tmp_path, sample=True)
    assert_plays(out, [OBSERVATIONS], mean + content["actor_state_dict"]["distribution.std_param"], noise=1)
    assert "a GaussianDistribution" in said(report, "note", "assumed")


@pytest.mark.parametrize("left", [{"std_type": "log"}, {"class_name": "HeteroscedasticGaussianDistribution"}])
def test_the_options_show_a_spread_in_the_last_layer(tmp_path, left):
    content, settings, halves = rsl_rl(outputs=6)
    settings["actor"]["distribution_cfg"] = left
    assert_plays(adapted(save_rsl_rl(tmp_path, content, settings), tmp_path)[0], [OBSERVATIONS], halves[:, :3])


@pytest.mark.parametrize(
    ("version", "change"),
    [
        ("6", {"distribution_cfg": {}}),
        ("6", {"distribution_cfg": {"action_range": [-1, 1]}}),
        ("6", {"distribution_cfg": None}),
        ("6 student", {"distribution_cfg": {}}),
        ("3", {}),
    ],
)
def test_a_spread_is_never_played_as_actions(tmp_path, version, change):
    content, settings, _ = rsl_rl(version, outputs=6)
    settings[RSL_RL_NAMES[version][1]] |= change
    with pytest.raises(BridgeError, match="distribution"):
        read_source(save_rsl_rl(tmp_path, content, settings), Spec())


@pytest.mark.parametrize("change", [{"distribution_cfg": None}, {"stochastic": False, "state_dependent_std": True}])
def test_a_student_may_have_no_distribution(tmp_path, change):
    content, settings, actions = rsl_rl("6 student", outputs=6)
    settings["student"] |= change
    assert_plays(adapted(save_rsl_rl(tmp_path, content, settings), tmp_path)[0], [OBSERVATIONS], actions)


def test_without_a_yaml_the_activation_is_asked_for(tmp_path):
    content, _, mean = rsl_rl("2")
    path = save_rsl_rl(tmp_path, content, None)
    with pytest.raises(BridgeError, match="activation: elu"):
        read_source(path, Spec())
    with pytest.raises(BridgeError, match='Did you mean "elu"'):
        read_source(path, Spec.load({"checkpoint": {"activation": "ellu"}}))
    assert_plays(adapted(path, tmp_path, {"checkpoint": {"activation": "ELU"}})[0], [OBSERVATIONS], mean)


def test_a_spec_that_overrides_the_yaml_gets_a_warning(tmp_path):
    path = save_rsl_rl(tmp_path, *rsl_rl()[:2])
    source = read_source(path, Spec.load({"checkpoint": {"activation": "tanh", "normalize": False}}))
    assert "actor.activation" in said(source, "warning", "settings-overridden")
    assert said(source, "warning", "not-normalized")
    assert {node.op_type for node in source.model.proto.graph.node} == {"Gemm", "Tanh", "Identity"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"class_name": "CNNModel"}, "CNNModel"),
        ({"class_name": "RNNModel"}, "no RNN"),
        ({"network_cfg": {"class_name": "ResidualMLP"}}, "network_cfg"),
        ({"distribution_cfg": {"class_name": "BetaDistribution"}}, "BetaDistribution"),
        ({"distribution_cfg": {"class_name": "SquashedGaussianDistribution"}}, "another run"),
        ({"distribution_cfg": {"init_std": 1, "action_range": [-2, 2]}}, "action_range"),
        ({"hidden_dims": [8]}, "hidden_dims"),
        ({"obs_normalization": False}, "obs_normalization"),
        ({"activation": None}, "activation is missing"),
    ],
)
def test_unknown_or_foreign_settings_are_refused_by_name(tmp_path, change, cause):
    content, settings, _ = rsl_rl()
    settings["actor"] |= change
    with pytest.raises(BridgeError, match=cause):
        read_source(save_rsl_rl(tmp_path, content, settings), Spec())


def test_the_yaml_of_another_version_is_refused(tmp_path):
    with pytest.raises(BridgeError, match="actor is missing"):
        read_source(save_rsl_rl(tmp_path, rsl_rl("6")[0], rsl_rl("2")[1]), Spec())


def test_weights_left_over_are_refused(tmp_path):
    content, settings, mean = rsl_rl("2")
    content["model_state_dict"].linear("estimator.0", mean, 2)
    with pytest.raises(BridgeError, match=r"left over.*estimator"):
        read_source(save_rsl_rl(tmp_path, content, settings), Spec())


def test_a_yaml_that_is_cut_short_is_named(tmp_path):
    with pytest.raises(BridgeError, match=r"agent\.yaml is cut short"):
        read_source(save_rsl_rl(tmp_path, rsl_rl()[0], {"seed": 42}), Spec())
