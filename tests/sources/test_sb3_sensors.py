"""Stacked frames and grids, as Unity's sensors give them."""

import numpy as np
import pytest

pytest.importorskip("sb3_contrib")

from gymnasium import spaces
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import VecFrameStack

from mlagents_bridge import BridgeError, Spec
from mlagents_bridge.sources.reading import read_source
from tests.sources import saving
from tests.sources.environments import environment, episode, make
from tests.sources.playing import adapted, assert_plays, play, said
from tests.sources.test_sb3_training import normalized, save

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.slow]
FIVE = spaces.Box(-2, 2, (5,))


def as_unity_stacks(frames, count=2):
    padded = np.concatenate([np.zeros((count - 1, *frames.shape[1:])), frames])
    return np.concatenate([padded[start : start + len(frames)] for start in range(count)], axis=1)


def in_zoo(model, folder, frames):
    saving.save_yaml(folder / "config.yml", {"frame_stack": frames, "n_timesteps": 1, "policy": "MlpPolicy"})
    model.save(folder / "model.zip")
    return folder / "model.zip"


def history(sensor):
    return {"from": sensor, "then": [{"history": 2}]}


BY_HAND = ["obs_0[0:3]", "obs_1[0:2]", "obs_0[3:6]", "obs_1[2:4]"]


@pytest.mark.parametrize(
    ("sensors", "more"),
    [
        ([[6], [4]], {}),
        ([[6], [4]], {"gym_wrapper": {"uint8_visual": False}}),
        ([[4], [6]], {"inputs": {"obs": ["obs_1", "obs_0"]}}),
        ([[6], [4]], {"inputs": {"obs": BY_HAND}}),
        ([[3], [2]], {}),
        ([[3], [2]], {"inputs": {"obs": history(["obs_0", "obs_1"])}}),
        ([[3], [2]], {"inputs": {"obs": [history("obs_0"), history("obs_1")]}}),
    ],
)
def test_frames_of_several_sensors_reach_the_policy_as_in_training(tmp_path, sensors, more):
    model = make(PPO, VecFrameStack(environment(FIVE), 2))
    (frames,), actions = episode(model)
    given = {3: frames[:, :3], 2: frames[:, 3:]}
    given |= {2 * size: as_unity_stacks(part) for size, part in given.items()}
    out, report = adapted(in_zoo(model, tmp_path, 2), tmp_path, {"agent": {"sensors": sensors}} | more)
    assert_plays(out, [given[size] for (size,) in sensors], actions)
    assert not said(report, "warning", "stacked-after-normalizing")


def test_an_off_policy_zip_shows_that_its_frames_were_stacked_whole(tmp_path):
    model = make(SAC, VecFrameStack(environment(FIVE), 2)).learn(5)
    model.save(tmp_path / "model.zip")
    (frames,), actions = episode(model)
    out, _ = adapted(tmp_path / "model.zip", tmp_path, {"agent": {"sensors": [[6], [4]]}})
    assert_plays(out, [as_unity_stacks(frames[:, :3]), as_unity_stacks(frames[:, 3:])], actions)


def test_sensors_that_cannot_each_hold_the_frames_are_refused():
    with pytest.raises(BridgeError, match="every sensor or in none"):
        read_source(make(PPO, VecFrameStack(environment(FIVE), 2)), Spec.load({"agent": {"sensors": [[7], [3]]}}))


def test_a_frame_count_that_the_bounds_rule_out_is_refused(tmp_path):
    model = make(PPO, environment(spaces.Box(0, np.float32([1, 2, 3, 4]))))
    with pytest.raises(BridgeError, match="2 stacked frames do not fit"):
        read_source(in_zoo(model, tmp_path, 2), Spec())


def test_the_statistics_of_one_frame_show_how_many_were_stacked(tmp_path):
    model = make(PPO, VecFrameStack(normalized(environment(FIVE)), 2))
    path, ((frames,), actions) = save(model, tmp_path), episode(model)
    assert_plays(adapted(path, tmp_path)[0], [frames], actions)
    out, report = adapted(path, tmp_path, {"agent": {"sensors": [[6], [4]]}})
    played = play(out, as_unity_stacks(frames[:, :3]), as_unity_stacks(frames[:, 3:]))
    np.testing.assert_allclose(played[1:], actions[1:], atol=1e-4)
    assert said(report, "warning", "stacked-after-normalizing")


@pytest.mark.parametrize("frames", [1, 2])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("sensor", [(8, 5, 5), (8, 6, 5), (2, 5, 6), (3, 6, 6), (5, 5, 5)])
def test_a_grid_keeps_its_cells_whatever_vectransposeimage_did(tmp_path, sensor, channels_last, frames):
    env = environment(spaces.Box(0, 255, (*sensor[1:], sensor[0]) if channels_last else sensor, np.uint8))
    model = make(PPO, VecFrameStack(env, frames) if frames > 1 else env)
    _, actions = episode(model)
    shown = np.array(env.get_attr("shown")[0][:-1]) / 255
    shown = np.moveaxis(shown, 3, 1) if channels_last else shown
    for count in {1, frames}:
        spec = {"agent": {"sensors": [[count * sensor[0], *sensor[1:]]]}}
        spec["gym_wrapper"] = {"uint8_visual": True, "channels_last": channels_last}
        for source in (model, in_zoo(model, tmp_path, frames)):
            assert_plays(adapted(source, tmp_path, spec)[0], [as_unity_stacks(shown, count)], actions)


def test_a_grid_that_may_have_been_transposed_gets_a_warning_without_a_sensor():
    model = make(PPO, environment(spaces.Box(0, 255, (8, 5, 5), np.uint8)))
    assert "[[8, 5, 5]]" in said(read_source(model, Spec()), "warning", "maybe-image")


def test_a_cube_gets_a_warning_whose_advice_works(tmp_path):
    model = make(PPO, environment(spaces.Box(0, 255, (5, 5, 5), np.uint8)))
    assert "then: [channels_last]" in said(read_source(model, Spec()), "warning", "maybe-image")
    out, report = adapted(model, tmp_path, {"inputs": {"obs": {"from": "obs_0", "then": ["channels_last"]}}})
    assert_plays(out, *episode(model))
    assert not said(report, "warning", "maybe-image")


def test_floats_within_the_normalisers_clip_are_no_pixels(tmp_path):
    model = make(PPO, normalized(environment(spaces.Box(-1.25, 1.25, (2, 4, 4)))))
    for source in (model, save(model, tmp_path)):
        out, report = adapted(source, tmp_path)
        assert_plays(out, *episode(model))
        assert "warning" not in {finding.level for finding in report.findings}


def test_a_grid_of_floats_is_stacked_on_its_last_axis(tmp_path):
    model = make(PPO, VecFrameStack(environment(spaces.Box(0, 1, (2, 4, 4))), 2))
    (frames,), actions = episode(model)
    assert_plays(adapted(model, tmp_path, {"agent": {"sensors": [[4, 4, 4]]}})[0], [as_unity_stacks(frames)], actions)
