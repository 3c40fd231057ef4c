import numpy as np
import pytest

from mlagents_bridge import BridgeError, Spec
from mlagents_bridge.sources.reading import read_source
from tests.sources import saving
from tests.sources.playing import adapted, assert_plays, said
from tests.sources.trainers import OBSERVATIONS, rl_games, save_rl_games

LSTM, GRU = {"name": "lstm", "units": 5, "layers": 2}, {"name": "gru", "units": 5, "layers": 1}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"d2rl": True},
        {"rnn": LSTM | {"concat_input": True, "layer_norm": True}},
        {"rnn": LSTM | {"before_mlp": True, "layer_norm": True}, "separate": True},
        {"rnn": GRU | {"before_mlp": True, "concat_output": True}},
        {"rnn": GRU | {"concat_output": True}, "separate": True},
    ],
)
def test_networks_play_as_trained(tmp_path, options):
    weights, params, mean = rl_games(**options)
    out, report = adapted(save_rl_games(tmp_path, weights, {"params": params}), tmp_path, sample=True)
    assert_plays(out, [OBSERVATIONS], np.clip(mean, -1, 1))
    assert_plays(out, [OBSERVATIONS], np.clip(mean - np.exp(weights["a2c_network.sigma"]), -1, 1), noise=-1)
    assert "rescale" in said(report, "warning", "assumed")


def test_bounds_from_the_spec_follow_the_players_clip(tmp_path):
    weights, params, mean = rl_games()
    spec = {"actions": {"continuous": {"then": [{"rescale": [0, 4]}]}}}
    out, report = adapted(save_rl_games(tmp_path, weights, {"params": params}), tmp_path, spec)
    assert_plays(out, [OBSERVATIONS], np.clip(mean, -1, 1) * 2 + 2)
    assert not said(report, "warning", "assumed")


@pytest.mark.parametrize("branches", [(4,), (3, 2, 4)])
def test_discrete_actions(tmp_path, branches):
    weights, params, chosen = rl_games(branches=branches)
    out, _ = adapted(save_rl_games(tmp_path, weights, {"params": params}), tmp_path)
    assert_plays(out, [OBSERVATIONS], chosen)


@pytest.mark.parametrize("player_clips", [True, False])
def test_isaac_lab_layout_and_clips(tmp_path, player_clips):
    weights, params, mean = rl_games(clip=3)
    params["env"] = {"clip_observations": 3.0, "clip_actions": 0.5}
    params["config"]["clip_actions"] = player_clips
    saving.save_yaml(tmp_path / "params" / "agent.yaml", {"params": params})
    saving.save_yaml(tmp_path / "params" / "env.yaml", {"joints": slice(None), "gravity": (0, 0, -9.81)})
    path = saving.save_torch(tmp_path / "nn" / "a.pth", {"model": {f"_orig_mod.{k}": v for k, v in weights.items()}})
    out, _ = adapted(path, tmp_path)
    assert_plays(out, [OBSERVATIONS], np.clip(mean, -1, 1) * 0.5 if player_clips else np.clip(mean, -0.5, 0.5))


def test_isaac_gym_layout_with_references_and_the_amp_network(tmp_path):
    weights, params, mean = rl_games(clip=2)
    weights.linear("a2c_network._disc_mlp.0", mean, 4)
    params |= {"model": {"name": "continuous_amp"}, "seed": "${if:${...checkpoint},True,False}"}
    params["network"] |= {"name": "amp", "disc": {"units": [4]}}
    settings = {"task": {"env": {"clipObservations": "${...limit}"}}, "limit": 2, "train": {"params": params}}
    out, report = adapted(save_rl_games(tmp_path, weights, settings), tmp_path)
    assert_plays(out, [OBSERVATIONS], np.clip(mean, -1, 1))
    assert "task.env.clipObservations" in said(report, "note", "observations-clipped")
    assert not said(report, "warning", "assumed")


@pytest.mark.parametrize(
    ("network", "env"),
    [({"inputs": {"pose": {}, "goal": {}}}, {}), ({"lstm": {"units": 8}}, {"obs_groups": {"obs": ["pose", "goal"]}})],
)
def test_settings_that_the_network_does_not_read_change_nothing(tmp_path, network, env):
    weights, params, mean = rl_games()
    params |= {"network": params["network"] | network, "env": env}
    out, report = adapted(save_rl_games(tmp_path, weights, {"params": params}), tmp_path)
    assert_plays(out, [OBSERVATIONS], np.clip(mean, -1, 1))
    assert '"pose", "goal"' in said(report, "note", "observation-groups")


def test_without_a_yaml_the_activation_is_asked_for(tmp_path):
    weights, _, mean = rl_games()
    apart = {key: weights.pop(f"running_mean_std.{key}") for key in ("running_mean", "running_var")}
    path = saving.save_torch(tmp_path / "a.pth", {"model": weights, "running_mean_std": apart})
    with pytest.raises(BridgeError, match="activation: elu"):
        read_source(path, Spec())
    out, report = adapted(path, tmp_path, {"checkpoint": {"activation": "elu"}})
    assert_plays(out, [OBSERVATIONS], np.clip(mean, -1, 1))
    assert "checkpoint.config" in said(report, "warning", "assumed")


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("network.name", "resnet_actor_critic", "resnet_actor_critic"),
        ("model.name", "continuous_a2c_tanh", "continuous_a2c_tanh"),
        ("network.cnn", {"type": "conv2d"}, "network.cnn is a setting"),
        ("network.mlp.activation", "snake", "snake"),
        ("network.mlp.activation", "${oc.env:ACTIVATION}", "only the trainer can work out"),
        ("network.mlp.dropout", 0.1, "dropout"),
        ("network.mlp.units", [8, 7], r"\[8, 7\], but the checkpoint's layers are \[8, 6\]"),
        ("network.mlp.d2rl", True, "d2rl"),
        ("network.rnn", None, "rnn is missing"),
        ("network.rnn.name", "gru", "gru, but the checkpoint has lstm"),
        ("network.rnn.layer_norm", False, "left over.*layer_norm"),
        ("network.rnn.concat_input", True, "weight_ih_l0"),
        ("network.space", {"discrete": None}, "not continuous"),
        ("network.space", {"continuous": {"min_sigma": 0.1}}, "min_sigma"),
        ("config.normalize_input", False, "normalize_input"),
        ("config", None, "cut short"),
        ("env", {"clip_observations": "five"}, "must be a number"),
    ],
)
def test_unknown_or_foreign_settings_are_refused_by_name(tmp_path, key, value, cause):
    weights, params, _ = rl_games(rnn=LSTM | {"layer_norm": True})
    *path, last = key.split(".")
    section = params
    for name in path:
        section = section[name]
    section[last] = value
    with pytest.raises(BridgeError, match=cause):
        read_source(save_rl_games(tmp_path, weights, {"params": params}), Spec())


@pytest.mark.parametrize(
    ("key", "array", "cause"),
    [
        ("a2c_network.encoder.weight", np.ones((2, 2), "f4"), "left over.*encoder"),
        ("a2c_network.actor_cnn.0.weight", np.ones((2, 2, 2, 2), "f4"), "cnn"),
        ("a2c_network.mu.bias", np.full(3, np.nan, "f4"), "diverged"),
        ("running_mean_std.running_var", -np.ones(7), "not above zero"),
    ],
)
def test_unusable_weights_are_refused(tmp_path, key, array, cause):
    weights, params, _ = rl_games()
    with pytest.raises(BridgeError, match=cause):
        read_source(save_rl_games(tmp_path, weights | {key: array}, {"params": params}), Spec())


def test_an_rnn_with_no_mlp_gets_the_observation_twice(tmp_path):
    weights, params, mean = rl_games(GRU | {"concat_input": True}, has_mlp=False)
    out, _ = adapted(save_rl_games(tmp_path, weights, {"params": params}), tmp_path)
    assert_plays(out, [OBSERVATIONS], np.clip(mean, -1, 1))
