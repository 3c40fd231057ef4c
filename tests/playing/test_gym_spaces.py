import numpy as np
import pytest

from mlagents_bridge import BridgeError, play
from tests.playing import models

gymnasium = pytest.importorskip("gymnasium")
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple  # noqa: E402

from tests.playing.envs import Recorder, box  # noqa: E402

PIXELS = np.arange(24, dtype=np.uint8).reshape(2, 4, 3) * 10
PLANES = [PIXELS[row, column, channel] / 255 for channel in range(3) for row in range(2) for column in range(4)]
CUBE = np.arange(8).reshape(2, 2, 2)


def picture(*shape):
    return Box(0, 255, shape, np.uint8)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


SENSORS = {
    "a vector": (box(2), [1, 2], [[2]], [1, 2]),
    "bytes, channels last": (picture(2, 4, 3), PIXELS, [[3, 2, 4]], PLANES),
    "bytes, channels first": (picture(3, 2, 4), PIXELS.transpose(2, 0, 1), [[3, 2, 4]], PLANES),
    "bytes that fit either way": (picture(2, 2, 2), CUBE, [[2, 2, 2]], np.divide([0, 2, 4, 6, 1, 3, 5, 7], 255)),
    "floats that fit either way": (box(2, 2, 2), CUBE, [[2, 2, 2]], range(8)),
    "grey bytes": (picture(1, 2), [[51, 255]], [[1, 1, 2]], [0.2, 1]),
    "a vector of bytes is no picture": (picture(2), [51, 255], [[2]], [51, 255]),
    "stacked frames": (box(2, 2), [[1, 2], [3, 4]], [[4]], [1, 2, 3, 4]),
    "an index": (Discrete(5), 3, [[1]], [3]),
    "one-hot": (Discrete(3, start=1), 3, [[3]], [0, 0, 1]),
    "a tuple, joined": (Tuple([MultiDiscrete([4, 4]), MultiBinary(1)]), ([3, 2], [1]), [[3]], [3, 2, 1]),
    "a vector, split": (box(3), [1, 2, 3], [[1], [2]], [1, 2, 3]),
    "equal sizes, in order": (Dict(a=box(1), b=box(1)), {"b": [2], "a": [1]}, [[1], [1]], [1, 2]),
    "other sizes, by size": (Dict(a=box(1), b=box(2)), {"a": [1], "b": [2, 3]}, [[2], [1]], [2, 3, 1]),
    "an image between vectors": (
        Tuple([picture(2, 4, 3), box(3)]),
        (PIXELS, [1, 2, 3]),
        [[1], [3, 2, 4], [2]],
        [1, *PLANES, 2, 3],
    ),
}


@pytest.mark.parametrize("case", SENSORS)
def test_observations_become_sensors(path, case):
    space, observation, sensors, seen = SENSORS[case]
    env = Recorder(space, observation, box(len(seen)))
    play(models.echo(path, *sensors), env, episodes=1)
    assert env.actions[0].tolist() == pytest.approx(list(seen))


def test_the_choice_of_sensors_is_shown(path):
    env = Recorder(Dict(a=box(1), b=picture(2, 4, 3)), {"a": [1], "b": PIXELS}, box(25))
    (note,) = play(models.echo(path, [3, 2, 4], [1]), env, episodes=1).findings
    assert note.message.splitlines()[1:] == [
        'obs_0 = observation["b"] / 255, channels moved first',
        'obs_1 = observation["a"]',
    ]


@pytest.mark.parametrize(
    ("sensors", "flag", "first"),
    [([[3]], "obs_0[1:2]", [7, 1, 8]), ([[3]], "obs_0[2:]", [7, 8, 1]), ([[1], [2]], "obs_0", [1, 7, 8])],
)
def test_the_episode_start_flag_is_supplied(path, sensors, flag, first):
    env = Recorder(box(2), [7, 8], box(3), length=2)
    play(models.echo(path, *sensors), env, episodes=2, episode_start=flag)
    later = [0 if value == 1 else value for value in first]
    assert [action.tolist() for action in env.actions] == [first, later, first, later]


@pytest.mark.parametrize("flag", ["obs_0", "obs_1", "obs_0[3:4]", "start"])
def test_a_flag_must_be_one_value(path, flag):
    with pytest.raises(BridgeError, match="not one value of a vector sensor"):
        play(models.echo(path, [3]), Recorder(box(2), [7, 8], box(3)), episode_start=flag)


@pytest.mark.parametrize(
    ("space", "observation", "sensors", "message"),
    [
        (box(4), [0] * 4, [[3]], r"sensors obs_0 \[3\], but the environment gives observation \[4\]"),
        (Dict(a=box(3), b=box(1)), None, [[3]], r'observation\["a"\] \[3\], observation\["b"\] \[1\]'),
        (Tuple([box(1, 1, 3), box(1)]), None, [[1, 1, 3]], "but the environment gives"),
        (Tuple([box(1), box(1), box(1)]), None, [[2], [1]], "but the environment gives"),
        (Text(3), "abc", [[3]], "Text space"),
        (box(3), [1, 2], [[3]], "does not fit its own observation_space"),
    ],
)
def test_observations_that_do_not_fit_are_refused(path, space, observation, sensors, message):
    with pytest.raises(BridgeError, match=message):
        play(models.echo(path, *sensors), Recorder(space, observation, box(3)))


def scored(scores, action_space, info=None):
    return Recorder(box(len(scores)), np.array(scores, np.float32), action_space, info=info)


@pytest.mark.parametrize(
    ("space", "branches", "scores", "action"),
    [
        (Discrete(3, start=-1), [3], [1, 2, 3], 1),
        (MultiDiscrete([3, 2]), [3, 2], [1, 3, 2, 2, 1], [1, 0]),
        (MultiBinary(2), [2, 2], [1, 2, 2, 1], [1, 0]),
        (Discrete(6), [3, 2], [1, 2, 3, 2, 1], 4),
        (Tuple([Discrete(2), Discrete(3)]), [2, 3], [1, 2, 1, 2, 3], [1, 2]),
    ],
)
def test_branches_become_actions(path, space, branches, scores, action):
    env = scored(scores, space)
    play(models.chooser(path, branches), env, episodes=1)
    assert space.contains(env.actions[0]) and np.array_equal(env.actions[0], action)


def test_hybrid_actions_fill_a_dict(path):
    body = "continuous_actions = Identity(obs_0) discrete_actions = ArgMax<axis=1>(obs_0)"
    models.save(path, {"obs_0": [3]}, ["continuous_actions", "discrete_actions"], body, continuous=3, branches=[3])
    env = scored([1, 3, 2], Dict(aim=box(2, 1), fire=Discrete(3), move=box(1)))
    play(path, env, episodes=1)
    assert {key: np.array(value).tolist() for key, value in env.actions[0].items()} == {
        "aim": [[1], [3]],
        "fire": 1,
        "move": [2],
    }


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (Discrete(4), r"are branches \[3\], but the environment takes branches \[4\]"),
        (box(3), "takes 3 continuous"),
        (Box(0, 3, (1,), np.int32), "Box of whole numbers"),
    ],
)
def test_actions_that_do_not_fit_are_refused(path, space, message):
    with pytest.raises(BridgeError, match=message):
        play(models.chooser(path, [3]), scored([1, 2, 3], space))


@pytest.mark.parametrize("place", ["info", "method", "observation"])
def test_a_mask_is_found_where_environments_keep_it(path, place):
    mask, env = np.array([True, True, False]), scored([1, 2, 3], Discrete(3))
    if place == "info":
        env.info = {"action_mask": mask}
    elif place == "method":
        env.action_masks = lambda: mask.tolist()
    else:
        env.observation_space = Dict(action_mask=MultiBinary(3), scores=box(3))
        env.observation = {"action_mask": mask, "scores": env.observation}
    report = play(models.chooser(path, [3]), gymnasium.Wrapper(env), episodes=1)
    assert env.actions == [1]
    assert "action-masks" in [finding.code for finding in report.findings]


@pytest.mark.parametrize(
    ("space", "mask", "action"),
    [(MultiDiscrete([3, 2]), (np.array([1, 1, 0]), np.array([1, 0])), [1, 0]), (Discrete(6), [1, 0, 1, 0, 0, 0], 2)],
)
def test_masks_cover_several_branches(path, space, mask, action):
    env = scored([1, 2, 3, 1, 2], space, {"action_masks": mask})
    play(models.chooser(path, [3, 2]), env, episodes=1)
    assert np.array_equal(env.actions[0], action)


@pytest.mark.parametrize(
    ("mask", "message"), [([1, 1], "has 2 entries"), ([0] * 4, "forbids every action"), ([1, 1, 1, 0], "combination")]
)
def test_a_mask_that_unity_cannot_express_is_refused(path, mask, message):
    with pytest.raises(BridgeError, match=message):
        play(models.chooser(path, [2, 2]), scored([1, 2, 1, 2], Discrete(4), {"action_mask": mask}))
