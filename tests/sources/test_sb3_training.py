"""VecNormalize and VecFrameStack: on a live model, beside a zip, and in RL Zoo's folders."""

from collections import OrderedDict

import numpy as np
import pytest

pytest.importorskip("sb3_contrib")

from gymnasium import spaces
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize, VecTransposeImage

from mlagents_bridge import BridgeError, Spec
from mlagents_bridge.sources.reading import read_source
from tests.sources import saving
from tests.sources.environments import IMAGE, VECTOR, environment, episode, make
from tests.sources.playing import adapted, assert_plays, play, said

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
HISTORY = {"inputs": {"obs": {"from": "obs_0", "then": [{"history": 3}]}}}


def normalized(env, **options):
    env = VecNormalize(env, clip_obs=1.25, epsilon=0.1, **options)
    env.reset()
    for _ in range(9):
        env.step(np.zeros((1, 2)))
    env.training = False
    return env


def pair():
    return spaces.Dict({"a": VECTOR, "b": spaces.Box(0, 9, (2,))})


def small_image():
    return spaces.Box(0, 255, (5, 6, 2), np.uint8)


STACKS = {
    "normalised": lambda: normalized(environment()),
    "rewards only": lambda: normalized(environment(), norm_obs=False),
    "one key": lambda: normalized(environment(pair()), norm_obs_keys=["b"]),
    "normalised image": lambda: normalized(environment(small_image())),
    "stacked": lambda: VecFrameStack(environment(), 3),
    "stacked image": lambda: VecFrameStack(environment(small_image()), 2),
    "stacked grid, which passes for channels first": lambda: VecFrameStack(environment(small_image()), 4),
    "transposed, then stacked": lambda: VecFrameStack(VecTransposeImage(environment(small_image())), 4),
    "stacked, then normalised": lambda: normalized(VecFrameStack(environment(), 3)),
    "normalised, then stacked": lambda: VecFrameStack(normalized(environment()), 3),
    "keys normalised, then stacked": lambda: VecFrameStack(normalized(environment(pair())), 2),
}


@pytest.mark.parametrize("name", STACKS)
def test_a_live_model_brings_its_wrappers(tmp_path, name):
    model = make(PPO, STACKS[name](), "MultiInputPolicy" if "key" in name else "MlpPolicy")
    assert_plays(adapted(model, tmp_path)[0], *episode(model))


def save(model, folder, zip_name="model.zip", statistics="vecnormalize.pkl"):
    model.save(folder / zip_name)
    (folder / statistics).parent.mkdir(parents=True, exist_ok=True)
    model.get_vec_normalize_env().save(folder / statistics)
    return folder / zip_name


@pytest.mark.parametrize(
    ("zip_name", "statistics"),
    [
        ("model.zip", "vec_normalize.pkl"),
        ("best.zip", "best_vecnormalize.pkl"),
        ("rl_model_800_steps.zip", "rl_model_vecnormalize_800_steps.pkl"),
        ("Ant-v4_1/Ant-v4.zip", "Ant-v4_1/Ant-v4/vecnormalize.pkl"),
        ("Ant-v4_1/best_model.zip", "Ant-v4_1/Ant-v4/vecnormalize.pkl"),
    ],
)
def test_statistics_are_found_where_they_are_saved(tmp_path, zip_name, statistics):
    model = make(SAC, STACKS["normalised"]())
    out, report = adapted(save(model, tmp_path, zip_name, statistics), tmp_path)
    assert_plays(out, *episode(model))
    assert statistics.rpartition("/")[2] in said(report, "note", "normalized")


def test_rl_zoos_config_gives_the_frames_and_names_other_wrappers(tmp_path):
    model = make(PPO, STACKS["normalised, then stacked"]())
    path = save(model, tmp_path, "Ant.zip", "Ant/vecnormalize.pkl")
    wrappers = [{"rl_zoo3.wrappers.HistoryWrapper": {"horizon": 2}}]
    settings = OrderedDict(env_wrapper=wrappers, frame_stack=3, n_timesteps=1e6, normalize=True, policy="MlpPolicy")
    saving.save_yaml(tmp_path / "Ant" / "config.yml", settings)
    out, report = adapted(path, tmp_path)
    assert_plays(out, *episode(model))
    assert "HistoryWrapper" in said(report, "warning", "unknown-wrapper")
    (tmp_path / "Ant" / "vecnormalize.pkl").unlink()
    with pytest.raises(BridgeError, match="statistics were not found"):
        read_source(path, Spec())


@pytest.mark.parametrize("name", ["stacked, then normalised", "normalised, then stacked"])
def test_a_history_step_is_exact_in_either_order(tmp_path, name):
    model = make(PPO, STACKS[name]())
    assert_plays(adapted(save(model, tmp_path), tmp_path, HISTORY)[0], *episode(model))


def test_frames_that_unity_stacks_differ_only_at_first_and_get_a_warning(tmp_path):
    model = make(PPO, STACKS["normalised, then stacked"]())
    out, report = adapted(model, tmp_path, {"agent": {"sensors": [[9]]}})
    (frames,), actions = episode(model)
    np.testing.assert_allclose(play(out, np.hstack([frames[:-2], frames[1:-1], frames[2:]])), actions[2:], atol=1e-4)
    assert "first 2 decisions" in said(report, "warning", "stacked-after-normalizing")


def test_a_model_trained_under_vecnormalize_is_refused_without_it(tmp_path):
    model = make(PPO, STACKS["normalised"](), batch_size=8, n_epochs=1).learn(8)
    path = save(model, tmp_path, statistics="elsewhere/s.pkl")
    for source in (path, PPO.load(path), PPO.load(path, environment())):
        with pytest.raises(BridgeError, match=r"checkpoint\.normalize"):
            read_source(source, Spec())
    assert said(read_source(path, Spec.load({"checkpoint": {"normalize": False}})), "note", "not-normalized")
    out, _ = adapted(path, tmp_path, {"checkpoint": {"normalize": tmp_path / "elsewhere" / "s.pkl"}})
    assert_plays(out, *episode(model))


def test_another_models_statistics_are_not_used(tmp_path):
    model = make(PPO, environment(), batch_size=8, n_epochs=1).learn(8)
    model.save(tmp_path / "model.zip")
    STACKS["normalised"]().save(tmp_path / "vecnormalize.pkl")
    out, report = adapted(tmp_path / "model.zip", tmp_path)
    assert_plays(out, *episode(model))
    assert "trained without it" in said(report, "note", "not-normalized")


@pytest.mark.parametrize("space", [spaces.Box(0, 1, (6,)), pair(), IMAGE])
def test_statistics_of_another_shape_are_refused(tmp_path, space):
    make(SAC, environment(space), "MultiInputPolicy" if space.shape is None else "MlpPolicy").save(tmp_path / "m.zip")
    STACKS["normalised"]().save(tmp_path / "vecnormalize.pkl")
    with pytest.raises(BridgeError, match="does not belong to this model"):
        read_source(tmp_path / "m.zip", Spec())
