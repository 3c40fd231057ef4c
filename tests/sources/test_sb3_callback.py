import pytest

pytest.importorskip("sb3_contrib")

import torch
from sb3_contrib import ARS
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.vec_env import VecNormalize

import mlagents_bridge
from mlagents_bridge.sb3 import UnityExportCallback
from tests.sources.environments import environment, episode, make
from tests.sources.playing import assert_plays

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def train(callback, env=None):
    return make(PPO, env or environment(), batch_size=8, n_epochs=1, learning_rate=0.05).learn(24, callback)


def test_each_checkpoint_gets_a_file_that_plays_like_it(tmp_path):
    export = UnityExportCallback(tmp_path / "unity" / "Ball-{steps}.onnx", save_freq=10)
    model = train([CheckpointCallback(10, tmp_path, save_vecnormalize=True), export], VecNormalize(environment()))
    assert sorted(file.name for file in (tmp_path / "unity").iterdir()) == [f"Ball-{n}.onnx" for n in (10, 20, 24)]
    for steps in (10, 20):
        env = VecNormalize.load(tmp_path / f"rl_model_vecnormalize_{steps}_steps.pkl", environment())
        env.training = False
        checkpoint = PPO.load(tmp_path / f"rl_model_{steps}_steps.zip")
        assert_plays(tmp_path / "unity" / f"Ball-{steps}.onnx", *episode(checkpoint, env))
    model.get_env().training = False
    assert_plays(export.last_path, *episode(model))
    assert mlagents_bridge.check(export.last_path).ok


def test_the_new_best_model_is_written_and_no_later_one(tmp_path):
    export = UnityExportCallback(tmp_path / "best.onnx")
    options = {"eval_freq": 10, "n_eval_episodes": 1, "best_model_save_path": tmp_path, "verbose": 0}
    train(EvalCallback(environment(), callback_on_new_best=export, **options))
    assert_plays(tmp_path / "best.onnx", *episode(PPO.load(tmp_path / "best_model.zip"), environment()))


def test_exporting_does_not_change_the_training(tmp_path):
    plain, exported = train(None), train(UnityExportCallback(tmp_path / "a.onnx", save_freq=10))
    assert all(map(torch.equal, plain.policy.parameters(), exported.policy.parameters()))


def test_a_failed_export_is_a_warning_and_training_goes_on(tmp_path, caplog):
    export = UnityExportCallback(tmp_path / "{steps}" / "a.onnx", save_freq=10)
    (tmp_path / "10").write_text("in the way")
    assert train(export).num_timesteps == 24
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert "a.onnx was not written" in caplog.text
    assert sorted(file.name for file in tmp_path.iterdir()) == ["10", "20", "24"]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.onnx", {"spec": {"agent": {"continuous": 5}}}, "5 continuous actions"),
        ("a.onnx", {"spec": {"inputs": {"lidar": "obs_0"}}}, "lidar"),
        ("a.onnx", {"agent": "Missing.prefab"}, "does not exist"),
        ("a.onnx", {"target": "barakuda"}, "barakuda"),
        ("notes.txt", {}, "something other than a model"),
        ("notes.txt/{steps}/a.onnx", {}, "cannot be written"),
    ],
)
@pytest.mark.parametrize("nested", [False, True])
def test_what_can_never_be_exported_stops_training_at_its_start(tmp_path, name, options, cause, nested):
    (tmp_path / "notes.txt").write_text("mine")
    export, model = UnityExportCallback(tmp_path / name, **options), make(PPO, environment())
    with pytest.raises(mlagents_bridge.BridgeError, match=cause):
        model.learn(24, EvalCallback(environment(), callback_on_new_best=export) if nested else export)
    assert model.num_timesteps == 0
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_a_policy_that_starts_at_zero_may_train(tmp_path, caplog):
    export = UnityExportCallback(tmp_path / "a.onnx")
    ARS("LinearPolicy", environment(), n_delta=2, seed=0).learn(1, export)
    assert export.last_path.exists() and "trial" not in caplog.text


@pytest.mark.parametrize("name", ["a-{step}.onnx", "{steps:06d}.onnx", "{{steps}}.onnx", "{steps.onnx", "{}/a.onnx"])
def test_a_misspelt_placeholder_is_refused_before_training(name):
    with pytest.raises(mlagents_bridge.BridgeError, match=r"placeholder.*Write \{steps\}"):
        UnityExportCallback(name)


def test_a_folder_that_exists_may_have_braces(tmp_path):
    (tmp_path / "{3F9A}").mkdir()
    export = UnityExportCallback(tmp_path / "{3F9A}" / "{steps}.onnx")
    train(export)
    assert export.last_path == tmp_path / "{3F9A}" / "24.onnx"


def test_a_bad_spec_is_refused_before_training():
    with pytest.raises(mlagents_bridge.BridgeError, match="agnet"):
        UnityExportCallback("a.onnx", {"agnet": {}})


def test_a_folder_is_refused_before_training():
    with pytest.raises(mlagents_bridge.BridgeError, match="it is a folder"):
        UnityExportCallback("Models-{steps}/")
