"""A live model's Gymnasium wrappers. The result must do what reaches the environment inside them."""

import numpy as np
import pytest

pytest.importorskip("sb3_contrib")
pytest.importorskip("gymnasium", "1.0")

import gymnasium
from gymnasium import spaces
from gymnasium import wrappers as w
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize

from mlagents_bridge import Spec
from mlagents_bridge.sources.reading import read_source
from mlagents_bridge.sources.sb3.elementwise import recognize
from tests.sources.environments import BOUNDED, VECTOR, Noise, episode, make
from tests.sources.playing import adapted, assert_plays, play, said

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PAIR = spaces.Dict({"a": VECTOR, "b": spaces.Box(1, 9, (2,))})


class Receiver(Noise):
    def step(self, action):
        self.received = [*getattr(self, "received", []), np.ravel(action)][-8:]
        return super().step(action)


class Doubled(gymnasium.ActionWrapper):
    def action(self, action):
        return 2 * action


def normalize(env):
    env = w.NormalizeObservation(env)
    for _ in range(9):
        env.reset()
    env.update_running_mean = False
    return env


def clip(env):
    return w.TransformObservation(env, lambda x: np.clip(x, -1, 0.5), env.observation_space)


def rescale(env):
    return w.RescaleAction(env, np.float32(-1), np.float32(1))


def clip_action(env):
    """Stable-Baselines3 refuses the infinite bounds that ClipAction has."""
    env = gymnasium.Wrapper(w.ClipAction(env))
    env.action_space = spaces.Box(-5, 5, (2,))
    return env


def stack(env, **options):
    return w.FrameStackObservation(env, 3, **options)


def vec_normalize(env):
    env = VecNormalize(env)
    for _ in range(9):
        env.reset()
    env.training = False
    return env


def model_in(wrap, space=VECTOR, outer=lambda env: env, algorithm=PPO):
    env = outer(DummyVecEnv([lambda: wrap(Receiver(space, BOUNDED))]))
    return make(algorithm, env, "MultiInputPolicy" if env.observation_space.shape is None else "MlpPolicy")


def lived(model):
    return episode(model)[0], np.array(model.get_env().get_attr("received")[0])


def image(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


QUICK = {"all four": (lambda env: clip_action(rescale(stack(clip(normalize(env))))),)}
SLOW = {
    "normalised": (normalize,),
    "stacked, then normalised": (lambda env: normalize(stack(env)),),
    "padded with zeros": (lambda env: stack(normalize(env), padding_type="zero"),),
    "padded with the lower bound": (lambda env: stack(env, padding_type="zero"), spaces.Box(2, 5, (3,))),
    "padded with a value": (lambda env: stack(env, padding_type=np.float32([1, 2, 3])),),
    "one frame": (lambda env: w.FrameStackObservation(env, 1),),
    "stacked and flattened": (lambda env: normalize(w.FlattenObservation(stack(env))),),
    "keys stacked": (stack, PAIR),
    "indices stacked": (stack, spaces.Discrete(4)),
    "observation rescaled": (lambda env: w.RescaleObservation(env, np.float32(-1), np.float32(1)),),
    "action clipped": (clip_action,),
    "action clipped inside the rescaling": (lambda env: rescale(w.TransformAction(env, lambda x: x.clip(0, 1), None)),),
    "squashed action rescaled": (rescale, VECTOR, lambda env: env, SAC),
    "images stacked": (stack, image(5, 6, 2)),
    "image as floats": (
        lambda env: w.TransformObservation(env, lambda x: x / 255, spaces.Box(0, 1, (5, 6, 2))),
        image(5, 6, 2),
    ),
    "image flattened": (w.FlattenObservation, image(5, 6, 2)),
    "inside vector wrappers": (
        lambda env: rescale(normalize(env)),
        VECTOR,
        lambda env: VecFrameStack(vec_normalize(env), 2),
    ),
    "stacked twice": (stack, VECTOR, lambda env: VecFrameStack(env, 2)),
}


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)])
def test_the_wrappers_are_baked_in(tmp_path, name):
    model = model_in(*(QUICK | SLOW)[name])
    out, report = adapted(model, tmp_path)
    assert_plays(out, *lived(model))
    warnings = {finding.code for finding in report.findings if finding.level == "warning"}
    assert warnings <= {"memory-leak", "assumed-sensor-order"}
    assert said(report, "note", "wrappers")


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(36, 40), (4, 2)])
def test_grey_frames_come_from_a_camera_of_one_channel(tmp_path, shape):
    env = DummyVecEnv([lambda: stack(Receiver(image(*shape), BOUNDED))])
    model = make(PPO, env, "CnnPolicy" if shape[0] > 4 else "MlpPolicy")
    (frames,), actions = lived(model)
    assert_plays(adapted(model, tmp_path)[0], [frames[:, None] / 255], actions)


@pytest.mark.slow
def test_frames_from_unity_differ_only_until_the_stack_is_full(tmp_path):
    model = model_in(lambda env: stack(normalize(env)))
    out, report = adapted(model, tmp_path, {"agent": {"sensors": [[9]]}})
    (frames,), actions = lived(model)
    np.testing.assert_allclose(play(out, np.hstack([frames[:-2], frames[1:-1], frames[2:]])), actions[2:], atol=1e-4)
    assert "copies of the first" in said(report, "warning", "stacked-after-normalizing")


@pytest.mark.slow
def test_what_the_spec_does_itself_is_not_done_twice(tmp_path):
    model = model_in(lambda env: rescale(stack(normalize(env))))
    running = model.get_env().get_attr("obs_rms")[0]
    steps = [{"normalize": {"mean": running.mean.tolist(), "var": running.var.tolist()}}]
    steps += [{"history": {"frames": 3, "start": "first"}}]
    bounds = [BOUNDED.low.tolist(), BOUNDED.high.tolist()]
    spec = {
        "inputs": {"obs": {"from": "obs_0", "then": steps}},
        "actions": {"continuous": {"then": [{"rescale": bounds}]}},
    }
    assert_plays(adapted(model, tmp_path, spec)[0], *lived(model))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrap", "named", "baked"),
    [
        (
            lambda env: w.TransformObservation(normalize(env), np.tanh, None),
            "TransformObservation",
            "NormalizeObservation",
        ),
        (lambda env: w.TimeAwareObservation(w.TimeLimit(normalize(env), 9)), "NormalizeObservation", ""),
        (lambda env: Doubled(rescale(env)), "RescaleAction", ""),
        (lambda env: rescale(Doubled(env)), "Doubled", "RescaleAction"),
    ],
)
def test_a_wrapper_that_is_left_out_is_named(wrap, named, baked):
    source = read_source(model_in(wrap), Spec())
    assert named in said(source, "warning", "unknown-wrapper")
    assert baked in said(source, "note", "wrappers") and bool(baked) == bool(said(source, "note", "wrappers"))


@pytest.mark.slow
def test_wrappers_that_change_nothing_for_the_agent_get_no_warning():
    model = model_in(lambda env: w.NormalizeReward(w.FlattenObservation(w.FilterObservation(env, ["b"]))), PAIR)
    assert not said(read_source(model, Spec()), "warning", "unknown-wrapper")


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [w.NormalizeObservation, w.NormalizeReward])
def test_wrappers_in_other_processes_get_a_warning(wrap):
    env = SubprocVecEnv([lambda: wrap(gymnasium.make("Pendulum-v1"))])
    try:
        source = read_source(make(PPO, env), Spec())
    finally:
        env.close()
    assert ("SubprocVecEnv" in said(source, "warning", "unknown-wrapper")) == (wrap is w.NormalizeObservation)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.clip(x, [20, -np.inf], [21, 0.001]),
        lambda x: np.float32(x / 255 - [0.5, 0]),
        lambda x: np.clip(-3 * x + 1, -2, 5),
        lambda x: x * [0, 1],
    ],
)
def test_a_scale_shift_and_clip_is_recognised(function):
    found, x = recognize(function, (2,), -np.inf, np.inf), np.linspace([-40, -9], [40, 9], 500)
    np.testing.assert_allclose(np.clip(x * found.scale + found.offset, found.low, found.high), function(x), atol=1e-5)


@pytest.mark.parametrize(
    "function",
    [np.tanh, np.abs, np.round, np.flip, np.sum, lambda x: x + np.random.normal(size=2) / 100, lambda x: x[5]],
)
def test_any_other_function_is_not(function):
    assert recognize(function, (2,), -np.inf, np.inf) is None
