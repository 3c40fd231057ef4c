import base64
import json
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("sb3_contrib")

import torch
from gymnasium import spaces
from sb3_contrib import QRDQN, TQC, TRPO, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from mlagents_bridge import BridgeError, Spec
from mlagents_bridge.sources.reading import read_source
from tests.sources import saving
from tests.sources.environments import BOUNDED, IMAGE, VECTOR, environment, episode, make
from tests.sources.playing import adapted, assert_plays, joined, play, said

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FOUR, BRANCHES, SWITCHES = spaces.Discrete(4), spaces.MultiDiscrete([3, 2]), spaces.MultiBinary(3)
KEYED = spaces.Dict({"0": IMAGE, "goal": FOUR, "mean": VECTOR, "pair": BRANCHES, "switches": SWITCHES})
SQUASHED = {"use_sde": True, "policy_kwargs": {"squash_output": True, "use_expln": True, "full_std": False}}
SMALL_LSTM = {"policy": "MlpLstmPolicy", "policy_kwargs": {"lstm_hidden_size": 4, "n_lstm_layers": 2}}


class Extractor(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 4)
        self.layers = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout())

    def forward(self, observation):
        return self.layers(observation).sin()


class HalvedPolicy(ActorCriticPolicy):
    def _get_action_dist_from_latent(self, latent):
        return self.action_dist.proba_distribution(self.action_net(latent) / 2, self.log_std)


CUSTOM = {"policy_kwargs": {"features_extractor_class": Extractor, "share_features_extractor": False}}
CASES = [
    *((algorithm, VECTOR, BOUNDED, {}) for algorithm in (PPO, A2C, SAC, TD3, DDPG, TQC, TRPO)),
    *((algorithm, VECTOR, FOUR, {}) for algorithm in (PPO, A2C, DQN, QRDQN, MaskablePPO)),
    *((algorithm, VECTOR, space, {}) for algorithm in (PPO, MaskablePPO) for space in (BRANCHES, SWITCHES)),
    *((RecurrentPPO, VECTOR, space, SMALL_LSTM) for space in (BOUNDED, BRANCHES)),
    *((algorithm, VECTOR, BOUNDED, {"use_sde": True}) for algorithm in (PPO, SAC)),
    *((algorithm, VECTOR, BOUNDED, CUSTOM) for algorithm in (PPO, SAC)),
    (PPO, VECTOR, BOUNDED, SQUASHED),
    (PPO, VECTOR, BOUNDED, {"policy": HalvedPolicy}),
    (PPO, VECTOR, spaces.Box(-2, 2, (2, 2)), {}),
    (DQN, spaces.Discrete(9), FOUR, {}),
    (DQN, IMAGE, FOUR, {"policy": "CnnPolicy"}),
    (PPO, IMAGE, BOUNDED, {"policy": "CnnPolicy"}),
    (PPO, KEYED, BOUNDED, {"policy": "MultiInputPolicy"}),
    (TD3, KEYED, BOUNDED, {"policy": "MultiInputPolicy"}),
]


def saved(model, folder):
    model.save(folder / "model.zip")
    return folder / "model.zip"


@pytest.mark.parametrize(("algorithm", "observations", "actions", "options"), CASES)
def test_a_zip_plays_as_predict_does(tmp_path, algorithm, observations, actions, options):
    model = make(algorithm, environment(observations, actions), **options)
    assert_plays(adapted(saved(model, tmp_path), tmp_path)[0], *episode(model))


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [(PPO, {}), (PPO, {"use_sde": True}), (PPO, SQUASHED), (SAC, {}), (SAC, {"use_sde": True})],
)
def test_sampling_has_the_policys_own_spread(tmp_path, algorithm, options):
    model = make(algorithm, environment(VECTOR, spaces.Box(-9, 9, (2,))), **options)
    (seen,), _ = episode(model)
    model.predict(seen)
    normal = getattr(model, "actor", model.policy).action_dist.distribution
    drawn = (normal.mean - normal.stddev / 2).numpy()
    out, _ = adapted(model, tmp_path, sample=True)
    assert_plays(out, [seen], 9 * np.tanh(drawn) if model.policy.squash_output else np.clip(drawn, -9, 9), noise=-0.5)


def test_masks_choose_as_maskable_ppo_does(tmp_path):
    model, masks = make(MaskablePPO, environment(VECTOR, BRANCHES)), np.array([0, 1, 1, 1, 0])
    (seen,), _ = episode(model)
    expected, _ = model.predict(seen, deterministic=True, action_masks=np.tile(masks, (len(seen), 1)))
    assert_plays(adapted(model, tmp_path)[0], [seen], expected, masks=masks)


def test_the_gym_wrapper_does_not_scale_pixels_twice(tmp_path):
    model = make(PPO, environment(IMAGE, spaces.Discrete(6)), "CnnPolicy")
    options = {"uint8_visual": True, "channels_last": True, "flatten_branched": True}
    spec = {"agent": {"sensors": [[2], [3, 36, 40]], "branches": [3, 2]}, "gym_wrapper": options}
    (images,), joint = episode(model)
    assert_plays(adapted(model, tmp_path, spec)[0], [np.ones((8, 2)), images], np.hstack([joint // 2, joint % 2]))


class DividesAgain(BaseFeaturesExtractor):
    """A common slip, since the policy has divided by 255 already. It is part of what was trained."""

    def __init__(self, space):
        super().__init__(space, 2 * 4 * 4)
        self.conv = torch.nn.Conv2d(3, 2, 9, 9)

    def forward(self, image):
        return self.conv(image / 255).flatten(1) * 50


@pytest.mark.parametrize("spec", [None, {"agent": {"sensors": [[3, 36, 40]]}}])
def test_no_second_pixel_scale_is_inferred(tmp_path, spec):
    model = make(PPO, environment(IMAGE), "CnnPolicy", {"features_extractor_class": DividesAgain})
    out, report = adapted(model, tmp_path, spec)
    assert_plays(out, *episode(model))
    assert not said(report, "warning", "inferred-image")


def test_images_find_their_sensors_by_shape_or_else_by_order():
    model = make(PPO, environment(spaces.Dict({"left": IMAGE, "right": IMAGE, "speed": VECTOR})), "MultiInputPolicy")
    source = joined(model, Spec.load({"agent": {"sensors": [[3], [3, 36, 40], [3, 36, 40]]}}))
    assert '"left" gets obs_1; "right" gets obs_2' in said(source, "warning", "assumed-sensor-order")
    with pytest.raises(BridgeError, match=r'"right" is \[3, 36, 40\]'):
        joined(model, Spec.load({"agent": {"sensors": [[3], [3, 36, 40], [1, 36, 40]]}}))


def test_a_grid_with_many_channels_is_questioned_until_its_sensor_is_known(tmp_path):
    model = make(PPO, environment(spaces.Box(0, 255, (5, 5, 8), np.uint8)))
    assert "[[8, 5, 5]]" in said(read_source(model, Spec()), "warning", "maybe-image")
    out, report = adapted(model, tmp_path, {"agent": {"sensors": [[8, 5, 5]]}})
    assert_plays(out, *episode(model))
    assert not said(report, "warning", "maybe-image")


def test_doubtful_pixels_get_a_warning():
    twice = Spec.load({"inputs": {"obs": {"from": "obs_0", "then": [{"scale": 255}]}}})
    assert said(joined(make(PPO, environment(IMAGE)), twice), "warning", "repeated-step")
    floats = make(PPO, environment(spaces.Box(0, 255, (6, 5, 3))))
    assert "[{scale: 255}, channels_last]" in said(read_source(floats, Spec()), "warning", "maybe-image")


def test_the_proof_notices_a_predict_of_the_users_own(tmp_path):
    class Mirrored(PPO):
        def predict(self, *args, **kwargs):
            action, state = super().predict(*args, **kwargs)
            return -action, state

    with pytest.raises(BridgeError) as refusal:
        adapted(make(Mirrored, environment()), tmp_path)
    assert refusal.value.code == "proof-failed"


def test_a_live_model_is_left_as_it_was_and_gives_the_zips_graph(tmp_path, capfd):
    model = make(PPO, environment(), use_sde=True, batch_size=8, n_epochs=1, **CUSTOM).learn(8)
    before = {key: value.clone() for key, value in model.policy.state_dict().items()}
    states = torch.get_rng_state(), np.random.get_state()[1].copy()
    adapted(model, tmp_path)
    assert all(part.training for part in model.policy.modules())
    assert all(torch.equal(value, before[key]) for key, value in model.policy.state_dict().items())
    assert read_source(model, Spec()).model.proto == read_source(saved(model, tmp_path), Spec()).model.proto
    assert torch.equal(torch.get_rng_state(), states[0]) and np.array_equal(np.random.get_state()[1], states[1])
    assert capfd.readouterr() == ("", "")


def test_a_bare_policy_is_read(tmp_path):
    model = make(SAC, environment())
    sensors, actions = episode(model)
    np.testing.assert_allclose(play(adapted(model.policy, tmp_path)[0], *sensors), actions, atol=1e-4)


@pytest.fixture(scope="module")
def sound_zip(tmp_path_factory):
    return saved(make(PPO, environment()), tmp_path_factory.mktemp("zip"))


def rewritten(path, folder, **changes):
    members = saving.members_of(path)
    members["data"] = json.dumps(json.loads(members["data"]) | changes).encode()
    members["system_info.txt"] = b"- Python: 3.8.10"
    return saving.save_zip(folder / "model.zip", members)


def pickled(value):
    return {":serialized:": base64.b64encode(b"\x80\x03" + saving.instructions(value) + b".").decode()}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"policy_class": pickled(saving.named("my_project.Policy"))}, r'"my_project".*PYTHONPATH'),
        (
            {"policy_kwargs": pickled(saving.called("a.b", "CodeType"))},
            f"Python 3.8, and this is Python 3.{sys.version_info.minor}",
        ),
        ({"policy_kwargs": {"net_arch": [9]}}, "model.zip: the weights do not fit"),
        ({"policy_kwargs": {"colour": 1}}, "cannot be rebuilt.*colour"),
    ],
)
def test_a_zip_that_cannot_be_loaded_here_gives_its_cause(sound_zip, tmp_path, changes, cause):
    with pytest.raises(BridgeError, match=cause):
        read_source(rewritten(sound_zip, tmp_path, **changes), Spec())


def test_pickles_that_the_policy_does_not_need_stay_shut(sound_zip, tmp_path):
    path = rewritten(sound_zip, tmp_path, lr_schedule=pickled(saving.named("my_project.schedule")))
    assert read_source(path, Spec()).model.proto == read_source(sound_zip, Spec()).model.proto


@given(st.data())
def test_a_damaged_container_gives_the_same_graph_or_a_refusal(sound_zip, data):
    """A changed pickle never runs: its checksum fails first."""
    whole, damaged = bytearray(sound_zip.read_bytes()), sound_zip.with_name("damaged.zip")
    at = data.draw(st.integers(0, len(whole) - 1) | st.integers(len(whole) - 500, len(whole) - 1))
    whole[at : at + data.draw(st.sampled_from([1, len(whole)]))] = data.draw(st.binary(max_size=1))
    damaged.write_bytes(whole)
    try:
        source = read_source(damaged, Spec())
    except BridgeError:
        return
    assert source.model.proto == read_source(sound_zip, Spec()).model.proto
