import json
import sys

import numpy as np
import pytest

from mlagents_bridge import BridgeError, Spec, limits
from mlagents_bridge.sources.reading import read_source
from tests.sources import saving
from tests.sources.playing import adapted, assert_plays, said
from tests.sources.trainers import OBSERVATIONS, brax, brax_config, elu, save_brax, sigmoid, swish

ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "elu": elu,
    "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * elu(x)),
    "leaky_relu": lambda x: np.maximum(x, x / 100),
    "sigmoid": sigmoid,
    "softplus": lambda x: np.logaddexp(x, 0),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "gelu": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "relu6": lambda x: np.clip(x, 0, 6),
    "soft_sign": lambda x: x / (1 + abs(x)),
    "silu": swish,
}


def test_a_pickle_plays_as_trained_and_its_assumptions_are_warnings(tmp_path):
    statistics, policy, halves = brax()
    out, report = adapted(save_brax(tmp_path / "params", statistics, policy, {}), tmp_path, sample=True)
    assert_plays(out, [OBSERVATIONS], np.tanh(halves[:, :3]))
    assert_plays(out, [OBSERVATIONS], np.tanh(halves[:, :3] + np.logaddexp(halves[:, 3:], 0) + 0.001), noise=1)
    assumed = said(report, "warning", "assumed")
    assert "checkpoint.activation" in assumed and "checkpoint.normalize" in assumed


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_what_the_spec_states_is_not_assumed(tmp_path, name):
    statistics, policy, halves = brax(ACTIVATIONS[name], normalize=False)
    spec = {"checkpoint": {"activation": name, "normalize": False}}
    out, report = adapted(save_brax(tmp_path / "p.pkl", statistics, policy), tmp_path, spec)
    assert_plays(out, [OBSERVATIONS], np.tanh(halves[:, :3]))
    assert not said(report, "warning", "assumed")


def test_a_pickle_without_a_value_network_may_be_sac_or_ppo(tmp_path):
    with pytest.raises(BridgeError, match=r"relu.*swish"):
        read_source(save_brax(tmp_path / "p.pkl", *brax()[:2]), Spec())


def test_older_containers(tmp_path):
    statistics, policy, halves = brax()
    frozen = saving.called("flax.core.frozen_dict.FrozenDict", policy)
    both = saving.instance("brax.training.agents.ppo.losses.PPONetworkParams", policy=frozen, value={})
    out, _ = adapted(save_brax(tmp_path / "p.pkl", statistics, both), tmp_path)
    assert_plays(out, [OBSERVATIONS], np.tanh(halves[:, :3]))


def test_the_observation_key_names_the_input_and_picks_the_statistics(tmp_path):
    statistics, policy, halves = brax(keys=("proprio", "state"))
    path = save_brax(tmp_path / "p.pkl", statistics, policy, {})
    assert "observation_key" in said(read_source(path, Spec()), "warning", "assumed")
    with pytest.raises(BridgeError, match='"proprio", "state"'):
        read_source(path, Spec.load({"checkpoint": {"observation_key": "pixels"}}))
    out, _ = adapted(path, tmp_path, {"checkpoint": {"observation_key": "proprio"}, "inputs": {"proprio": "obs_0"}})
    assert_plays(out, [OBSERVATIONS], np.tanh(halves[:, :3]))


def test_the_normal_distribution_with_a_stated_config(tmp_path):
    statistics, policy, mean = brax(normal=True)
    (tmp_path / "c.json").write_text(json.dumps(brax_config(distribution_type="normal", mean_clip_scale=2)))
    path, spec = save_brax(tmp_path / "p.pkl", statistics, policy, {}), {"checkpoint": {"config": tmp_path / "c.json"}}
    out, _ = adapted(path, tmp_path, spec, sample=True)
    assert_plays(out, [OBSERVATIONS], 2 * mean / (1 + abs(mean)) + 0.5, noise=1)


@pytest.mark.parametrize(
    ("name", "options", "activation"),
    [
        ("sac_network_config.json", {"hidden_layer_sizes": [8, 6]}, "relu"),
        ("renamed.json", {"hidden_layer_sizes": [8, 6]}, "relu"),
        ("ppo_network_config.json", {"policy_hidden_layer_sizes": [8, 6]}, "silu"),
        ("sac_network_config.json", {}, "relu"),
    ],
)
def test_a_config_without_an_activation_means_its_trainers_default(tmp_path, name, options, activation):
    statistics, policy, halves = brax(ACTIVATIONS[activation])
    (tmp_path / name).write_text(json.dumps(brax_config() | {"network_factory_kwargs": options}))
    path, stated = save_brax(tmp_path / "p.pkl", statistics, policy, {}), {"config": tmp_path / name}
    out, report = adapted(path, tmp_path, {"checkpoint": stated})
    assert_plays(out, [OBSERVATIONS], np.tanh(halves[:, :3]))
    assert bool(said(report, "warning", "assumed")) == (not options)
    other = read_source(path, Spec.load({"checkpoint": stated | {"activation": "elu"}}))
    assert ("left at its default" in said(other, "warning", "settings-overridden")) == bool(options)


def test_weights_left_over_are_refused(tmp_path):
    statistics, policy, _ = brax()
    policy["params"]["encoder"] = {"kernel": np.ones((2, 2), "f4")}
    with pytest.raises(BridgeError, match=r"left over.*encoder"):
        read_source(save_brax(tmp_path / "p.pkl", statistics, policy, {}), Spec())


def test_a_folder_without_tensorstore_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorstore", None)
    (tmp_path / "_METADATA").write_text("{}")
    with pytest.raises(BridgeError, match=r'pip install "\.\[orbax\]"'):
        read_source(tmp_path, Spec())


class TestOrbax:
    @pytest.fixture(autouse=True)
    def needs_the_extra(self):
        pytest.importorskip("tensorstore")

    def test_the_latest_step_is_read_with_its_config(self, tmp_path):
        statistics, policy, halves = brax(np.tanh, normalize=False, keys=("joints", "state"))
        config = brax_config(False, activation="tanh", policy_obs_key="joints")
        saving.save_orbax(tmp_path / "run #1" / "900", brax()[:2], brax_config())
        saving.save_orbax(tmp_path / "run #1" / "1000", (statistics, policy), config, "sac_network_config.json")
        out, report = adapted(tmp_path / "run #1", tmp_path)
        assert_plays(out, [OBSERVATIONS], np.tanh(halves[:, :3]))
        assert "1,000" in said(report, "note", "latest-step")
        assert not said(report, "warning", "assumed")

    @pytest.mark.parametrize(
        ("config", "cause"),
        [
            (brax_config(activation="glu"), "glu"),
            (brax_config(dropout=0.1), "dropout"),
            (brax_config(distribution_type="normal"), "distribution_type"),
            (brax_config(policy_hidden_layer_sizes=[32]), "policy_hidden_layer_sizes"),
            (brax_config() | {"action_size": 4}, "action_size"),
        ],
    )
    def test_unknown_or_foreign_settings_are_refused_by_name(self, tmp_path, config, cause):
        with pytest.raises(BridgeError, match=cause):
            read_source(saving.save_orbax(tmp_path / "1", brax()[:2], config), Spec())

    def test_arrays_past_the_limit_are_not_unpacked(self, tmp_path, monkeypatch):
        statistics, _, _ = brax()
        folder = saving.save_orbax(tmp_path / "1", (statistics, {"kernel": np.ones(50_000, "f4")}))
        monkeypatch.setattr(limits, "MODEL_BYTES", 100_000)
        with pytest.raises(BridgeError, match="unpacked"):
            read_source(folder, Spec())

    def test_a_lost_or_truncated_file_never_changes_the_policy(self, tmp_path):
        folder = saving.save_orbax(tmp_path / "1", brax()[:2], brax_config())
        whole, refusals = read_source(folder, Spec()).model.proto, 0
        for file in [file for file in folder.rglob("*") if file.is_file()]:
            data = file.read_bytes()
            for damage in (lambda: file.write_bytes(data[: len(data) // 2]), file.unlink):  # noqa: B023
                damage()
                try:
                    assert read_source(folder, Spec()).model.proto == whole
                except BridgeError:
                    refusals += 1
            file.write_bytes(data)
        assert refusals >= 6
