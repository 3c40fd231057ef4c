import pytest

pytest.importorskip("sb3_contrib")

import torch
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
    export = UnityExportCallback(tmp_path / "a.onnx", {"agent": {"continuous": 5}}, save_freq=10)
    assert train(export).num_timesteps == 24
    assert [record.levelname for record in caplog.records] == ["WARNING"] * 3
    assert "a.onnx was not written" in caplog.text and "5 continuous actions" in caplog.text
    assert export.last_path is None and not list(tmp_path.iterdir())


def test_a_bad_spec_is_refused_before_training():
    with pytest.raises(mlagents_bridge.BridgeError, match="agnet"):
        UnityExportCallback("a.onnx", {"agnet": {}})


def test_a_folder_is_refused_before_training():
    with pytest.raises(mlagents_bridge.BridgeError, match="it is a folder"):
        UnityExportCallback("Models-{steps}/")
