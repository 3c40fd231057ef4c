"""`record` saves what lies inside the user's wrappers."""

import numpy as np
import pytest

from mlagents_bridge import BridgeError, adapt, record

gymnasium = pytest.importorskip("gymnasium", minversion="1.1")
from gymnasium import spaces, wrappers  # noqa: E402

from tests.playing import envs  # noqa: E402


class Counter(gymnasium.Env):
    """Observes the number of its step, and ends after `length` steps."""

    observation_space, action_space = envs.box(1), envs.box(1, bound=10)

    def __init__(self, length=3):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.count = np.ones(1, "f4")
        return self.count, {}

    def step(self, action):
        self.count += 1
        return self.count, 0.0, bool(self.count[0] > self.length), False, {}


class Twice(gymnasium.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


def wrapped(length=3):
    """The policy sees a tenth of the observation, and its action is multiplied by 10."""
    env = wrappers.TransformObservation(Counter(length), lambda x: x / 10, envs.box(1))
    return wrappers.RescaleAction(env, np.float32(-1), np.float32(1))


@pytest.fixture
def recorded(tmp_path):
    def recorded(policy, env, **options):
        record(policy, env, tmp_path / "play.npz", **{"steps": 7, **options})
        with np.load(tmp_path / "play.npz") as file:
            return dict(file)

    return recorded


def test_the_recording_is_taken_inside_the_wrappers_which_are_left_as_they_were(recorded):
    env = wrappers.NormalizeObservation(wrapped())
    env.obs_rms.var[:] = 1
    file = recorded(lambda x: -x, env)
    assert file["obs_0"].ravel().tolist() == [1, 2, 3, 1, 2, 3, 1]
    assert file["continuous"] == pytest.approx(-file["obs_0"], abs=1e-5)
    assert (file["first"] == (file["obs_0"][..., 0] == 1)).all()
    assert env.update_running_mean and not env.obs_rms.mean.any() and not {"step", "reset"} & set(vars(env.unwrapped))


def test_up_to_leaves_the_inner_wrappers_to_unity(recorded):
    file = recorded(lambda x: x, wrapped(), up_to=wrappers.TransformObservation, steps=2)
    assert (file["obs_0"].ravel(), file["continuous"].ravel()) == (pytest.approx([0.1, 0.2]), pytest.approx([1, 2]))


def test_a_repeated_action_is_one_decision(recorded):
    assert recorded(lambda x: x, Twice(Counter(4)))["obs_0"].ravel().tolist() == [1, 3, 1, 3, 1, 3, 1]


def test_sensors_stack_as_in_unity(recorded):
    assert recorded(lambda x: x, Counter(), sensors=[[2]], steps=4)["obs_0"][:, 0].tolist() == [
        [0, 1], [1, 2], [2, 3], [0, 1],
    ]  # fmt: skip


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("at_the_vector", [False, True])
def test_each_way_in_which_a_vector_resets(recorded, mode, at_the_vector):
    env = gymnasium.vector.SyncVectorEnv([lambda: Counter(2), lambda: Counter(3)], autoreset_mode=mode)
    outer = wrappers.vector.TransformAction(env, lambda x: 2 * x)
    file = recorded(lambda x: x, outer, up_to=type(env) if at_the_vector else None)
    assert file["obs_0"][..., 0].T.tolist() == [[1, 2, 1, 2, 1, 2, 1], [1, 2, 3, 1, 2, 3, 1]]
    assert (file["continuous"] == 2 * file["obs_0"]).all() and (file["first"] == (file["obs_0"][..., 0] == 1)).all()


def test_images_masks_and_choices_are_saved_as_unity_has_them(recorded):
    image = np.arange(60, dtype="u1").reshape(4, 5, 3)
    space = spaces.Dict(
        action_mask=spaces.MultiBinary(3), eye=spaces.Box(0, 255, (4, 5, 3), "u1"), n=spaces.Discrete(9)
    )
    env = envs.Recorder(space, {"action_mask": [1, 0, 1], "eye": image, "n": 4}, spaces.Discrete(3, start=-1))
    file = {key: array[0, 0] for key, array in recorded(lambda _: 1, env).items()}
    assert file["obs_0"] == pytest.approx(image.transpose(2, 0, 1) / 255)
    assert [file[key].tolist() for key in ("obs_1", "discrete", "action_masks")] == [[4], [2], [1, 0, 1]]


@pytest.mark.parametrize(
    ("policy", "env", "options", "words"),
    [
        ("model.zip", Counter(), {}, "policy is a str"),
        (abs, object(), {}, "use mlagents_bridge.Recorder"),
        (abs, Counter(), {"up_to": Twice}, "no such wrapper"),
        (abs, Counter(), {"up_to": Counter()}, "wrapper's class"),
        (abs, Counter(), {"sensors": [3]}, "list of shapes"),
        (abs, Counter(), {"sensors": [[3, 8, 8]]}, r"gives observation \[1\]"),
    ],
)
def test_bad_arguments_are_refused(tmp_path, policy, env, options, words):
    with pytest.raises(BridgeError, match=words):
        record(policy, env, tmp_path / "play.npz", **options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_other_processes_are_recorded_only_when_asked(recorded):
    env = gymnasium.make_vec("Pendulum-v1", 2, vectorization_mode="async")
    with pytest.raises(BridgeError, match="up_to=AsyncVectorEnv"):
        recorded(lambda x: x[:, :1], env)
    file = recorded(lambda x: x[:, :1], env, up_to=type(env))
    env.close()
    assert (file["continuous"] == file["obs_0"][..., :1]).all()


def stacked_and_normalised():
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

    env = VecFrameStack(VecNormalize(make_vec_env("Pendulum-v1", 2, env_kwargs={"max_episode_steps": 30})), 3)
    return PPO("MlpPolicy", env, n_steps=32, n_epochs=1, seed=0).learn(64), env


def recurrent():
    from sb3_contrib import RecurrentPPO

    env = gymnasium.make_vec("CartPole-v1", 3)  # a simulator of many agents, which resets at the next step
    return RecurrentPPO("MlpLstmPolicy", "CartPole-v1", seed=0, policy_kwargs={"lstm_hidden_size": 8}), env


def masked():
    from sb3_contrib import MaskablePPO
    from sb3_contrib.common.envs import InvalidActionEnvDiscrete

    model = MaskablePPO("MlpPolicy", InvalidActionEnvDiscrete(8, n_invalid_actions=4), seed=0)
    return model, model.get_env()


def with_camera():
    from stable_baselines3 import PPO
    from stable_baselines3.common.envs import FakeImageEnv

    model = PPO("CnnPolicy", FakeImageEnv(screen_height=36, screen_width=40, n_channels=3, discrete=False), seed=0)
    return model, model.get_env()


def with_dictionary():
    from stable_baselines3 import DQN
    from stable_baselines3.common.envs import BitFlippingEnv

    return DQN("MultiInputPolicy", BitFlippingEnv(4), buffer_size=10, seed=0), BitFlippingEnv(4)


@pytest.mark.slow
@pytest.mark.parametrize("make", [stacked_and_normalised, recurrent, masked, with_camera, with_dictionary])
def test_a_model_of_stable_baselines3_repeats_its_own_recording(tmp_path, make):
    pytest.importorskip("sb3_contrib")
    model, env = make()
    record(model, env, tmp_path / "play.npz", steps=70)
    report = adapt(model, tmp_path / "out.onnx", against=tmp_path / "play.npz")
    assert report.recording["decisions"] == 70 * getattr(env, "num_envs", 1)


@pytest.mark.slow
@pytest.mark.filterwarnings("error:.*Env.reset")
def test_actions_that_were_recorded_before_the_frameworks_own_steps_are_named(tmp_path):
    model = pytest.importorskip("stable_baselines3").SAC("MlpPolicy", "Pendulum-v1", buffer_size=10, seed=0)
    record(lambda x: model.predict(x, deterministic=True)[0] / 2, "Pendulum-v1", tmp_path / "play.npz", steps=30)
    with pytest.raises(BridgeError, match="if you recorded the network's own actions"):
        adapt(model, tmp_path / "out.onnx", against=tmp_path / "play.npz")
