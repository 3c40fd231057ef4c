"""A zip is read as data. Its code runs only if the policy needs it and the name ends in .zip."""

import base64
import collections
import enum
import functools
import io
import json
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("sb3_contrib")

import torch
from gymnasium import spaces
from sb3_contrib import ARS, CrossQ
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize

from mlagents_bridge import BridgeError, Spec
from mlagents_bridge.cli import main
from mlagents_bridge.files.archive import Archive
from mlagents_bridge.sources.reading import read_source
from mlagents_bridge.sources.sb3.entries import read_entry
from mlagents_bridge.sources.sb3.loading import load_policy
from mlagents_bridge.sources.source import Notes
from tests.sources import saving
from tests.sources.environments import BOUNDED, IMAGE, VECTOR, environment, make
from tests.sources.playing import said
from tests.sources.test_sb3_policies import CUSTOM, HalvedPolicy, pickled

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NEEDED = ["policy_class", "policy_kwargs", "observation_space", "action_space"]


def loaded(path):
    notes = Notes()
    with Archive(path) as archive:
        policy, attributes = load_policy(archive.read("data"), archive.read("policy.pth"), archive, notes)
    return policy, attributes, said(notes, "note", "ran-code")


def assert_same_policy(policy, model):
    seen = np.stack([model.observation_space.sample() for _ in range(20)])
    assert np.array_equal(policy.predict(seen, deterministic=True)[0], model.predict(seen, deterministic=True)[0])


def serialized(data):
    return {":serialized:": base64.b64encode(data).decode()}


@pytest.fixture(scope="module")
def members():
    file = io.BytesIO()
    make(PPO, environment(), policy_kwargs={"activation_fn": torch.nn.ELU}).save(file)
    return saving.members_of(file)


def changed(members, path, **changes):
    return saving.save_zip(path, members | {"data": json.dumps(json.loads(members["data"]) | changes)})


def marking(folder):
    """Instructions that make the folder "ran" and leave no trace in what is loaded."""
    path = pickletools.optimize(pickle.dumps(str(folder / "ran"), 3))[2:-1]  # unnumbered, so later numbers stay right
    return saving.called("os.mkdir", saving.Raw(path)).code + b"0"


def local_optimizer():
    class Own(torch.optim.SGD):
        def step(self):
            return super().step()

    return {"optimizer_class": Own, "optimizer_kwargs": {"momentum": np.float32(0.5)}}


@pytest.mark.parametrize(
    "build",
    [
        lambda: make(PPO, environment(), learning_rate=lambda left: left / 100, clip_range=lambda _: 0.2),
        lambda: make(A2C, environment(), policy_kwargs={"activation_fn": torch.nn.Mish, "net_arch": {"pi": [3]}}),
        lambda: make(PPO, environment(), policy_kwargs=local_optimizer() | {"log_std_init": np.float64(-1)}),
        lambda: make(PPO, environment(), policy_kwargs={"features_extractor_class": FlattenExtractor}),
        lambda: make(CrossQ, environment()),
        lambda: ARS("MlpPolicy", environment()),
    ],
)
def test_an_ordinary_zip_is_data_under_any_name(tmp_path, monkeypatch, build):
    model = build()
    model.save(tmp_path / "model.pth")
    monkeypatch.delattr(pickle, "loads")
    monkeypatch.delattr(torch, "load")
    policy, _, note = loaded(tmp_path / "model.pth")
    assert_same_policy(policy, model)
    assert not note


@pytest.mark.parametrize(
    "space",
    [
        *(VECTOR, BOUNDED, IMAGE, spaces.Box(-np.inf, np.inf, (2, 3), np.float64), spaces.Box(0, 1, ())),
        *(spaces.Box(0, 1, (2,), bool), spaces.Box(-np.inf, np.inf, (2,), np.int32), spaces.Discrete(3, start=-1)),
        *(spaces.MultiDiscrete([[2, 3]]), spaces.MultiBinary(3), spaces.MultiBinary([2, 2])),
        spaces.Dict(collections.OrderedDict(z=VECTOR, a=spaces.Discrete(2))),
    ],
)
def test_a_space_is_made_again_as_it_was(space):
    space.seed(0)
    entry = read_entry(serialized(pickle.dumps(space)), "observation_space", "a.zip")
    assert (entry.value, repr(entry.value), entry.needs_code, entry.strange) == (space, repr(space), [], [])


def test_a_space_of_the_older_gym_is_data_too():
    saved = pickle.dumps(BOUNDED, 3).replace(b"cgymnasium.", b"cgym.")
    entry = read_entry(serialized(saved), "action_space", "a.zip")
    assert (entry.value, entry.needs_code, entry.strange) == (BOUNDED, [], [])


def local_extractor():
    class Mode(enum.Enum):
        HALF = 0.5

    class Halving(FlattenExtractor):
        def forward(self, observation):
            return observation * Mode.HALF.value

    return {"policy_kwargs": {"features_extractor_class": Halving}}


class OwnBox(spaces.Box):
    pass


@pytest.mark.parametrize(
    ("options", "space", "need"),
    [
        (CUSTOM, VECTOR, 'features_extractor_class "Extractor"'),
        (local_extractor(), VECTOR, 'features_extractor_class "Halving"'),
        ({"policy": HalvedPolicy}, VECTOR, 'policy_class "HalvedPolicy"'),
        ({"policy_kwargs": {"activation_fn": lambda: torch.nn.ELU(2)}}, VECTOR, 'activation_fn "<lambda>"'),
        ({"policy_kwargs": {"activation_fn": functools.partial(torch.nn.ELU, 2)}}, VECTOR, "activation_fn"),
        ({}, OwnBox(-1, 1, (3,)), "observation_space"),
    ],
)
def test_needed_code_runs_only_from_a_zip_and_is_named(tmp_path, options, space, need):
    model = make(PPO, environment(space), **options)
    model.save(tmp_path / "model.pt")
    with pytest.raises(BridgeError, match=rf'needs code for its {need.split()[0]}\..*rename it to "model.zip"'):
        loaded(tmp_path / "model.pt")
    policy, _, note = loaded((tmp_path / "model.pt").rename(tmp_path / "model.zip"))
    assert_same_policy(policy, model)
    assert note.endswith(f"needs its own {need}.")


def test_the_users_policy_class_is_not_given_the_options_of_an_optimizer_that_was_left_out(tmp_path):
    class Own(A2C.policy_aliases["MlpPolicy"]):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)

    model = make(A2C, environment(), Own)  # A2C saves RMSprop and its options
    model.save(tmp_path / "a.zip")
    assert_same_policy(loaded(tmp_path / "a.zip")[0], model)


@pytest.mark.parametrize("name", ["a.pth", "a.pt", "a.pkl", "a.onnx", "a"])
def test_no_command_runs_code_from_another_name(members, tmp_path, name):
    path = str(changed(members, tmp_path / name, policy_class=serialized(marking(tmp_path)[:-1] + b".")))
    out = str(tmp_path / "out.onnx")
    for words in (
        [path, out],
        ["inspect", path],
        ["check", path],
        ["agent", path],
        ["play", path, "--gym", "Pendulum-v1"],
    ):
        assert main(words) == 1
    assert not (tmp_path / "ran").exists()
    main([str(Path(path).rename(tmp_path / "a.zip")), out])
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("key", NEEDED)
def test_a_call_that_the_policy_does_not_need_never_runs(members, tmp_path, key):
    whole = base64.b64decode(json.loads(members["data"])[key][":serialized:"])
    change = {key: serialized(marking(tmp_path) + whole)}
    with pytest.raises(BridgeError, match=f'{key} uses "os.mkdir"') as refusal:
        read_source(changed(members, tmp_path / "a.onnx", **change), Spec())
    assert refusal.value.code == "untrusted-code"
    assert not loaded(changed(members, tmp_path / "a.zip", **change))[2]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["a.zip", "a.pkl"])
def test_the_other_pickles_never_run(members, tmp_path, name):
    call = marking(tmp_path)[:-1] + b"."
    inner = saving.save_zip(tmp_path / "inner", {"archive/data.pkl": call}).read_bytes()
    others = dict.fromkeys(json.loads(members["data"]).keys() - {*NEEDED, "use_sde"}, serialized(call))
    files = members | {"pytorch_variables.pth": inner, "policy.optimizer.pth": inner}
    assert not loaded(changed(files, tmp_path / name, **others))[2]
    with pytest.raises(BridgeError, match=r'policy\.pth uses "os\.mkdir"'):
        loaded(changed(members | {"policy.pth": inner}, tmp_path / name))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "changes",
    [
        {"policy_class": saving.named("stable_baselines3.common.policies.th")},
        {"policy_class": saving.Raw(b"cstable_baselines3.common.policies\nBasePolicy.load\n")},
        {"policy_kwargs": {"activation_fn": saving.named("torch.nn.modules.activation.warnings")}},
        {"policy_kwargs": {"features_extractor_class": saving.named("torch.nn.modules.activation.ReLU")}},
        {"policy_kwargs": {"features_extractor_kwargs": {"a": (saving.named("torch.nn.modules.activation.ReLU"),)}}},
    ],
)
def test_a_class_is_known_only_in_its_own_role(members, tmp_path, changes):
    with pytest.raises(BridgeError, match="needs code"):
        loaded(changed(members, tmp_path / "a.pt", **{key: pickled(value) for key, value in changes.items()}))


@pytest.mark.parametrize("layers", [[20_000, 20_000], [1] * 5000])
def test_options_cannot_ask_for_more_memory_than_the_weights_fill(members, tmp_path, layers):
    with pytest.raises(BridgeError, match="far larger network"):
        loaded(changed(members, tmp_path / "a.pt", policy_kwargs={"net_arch": layers}))
    assert torch.nn.Linear(2000, 2000).weight.requires_grad  # the bound is lifted again


def test_the_name_that_was_given_decides(tmp_path):
    make(PPO, environment(), **CUSTOM).save(tmp_path / "MODEL.ZIP")
    assert loaded(tmp_path / "MODEL.ZIP")[2]
    try:
        (tmp_path / "model.zip.pth").symlink_to(tmp_path / "MODEL.ZIP")
    except OSError:
        pytest.skip("links cannot be made here")
    with pytest.raises(BridgeError, match="Nothing was run"):
        read_source(tmp_path / "model.zip.pth", Spec())
    (tmp_path / "cached.zip").symlink_to((tmp_path / "MODEL.ZIP").rename(tmp_path / "3f9a"))  # as Hugging Face's cache
    assert loaded(tmp_path / "cached.zip")[2]


def test_the_last_observations_are_opened(tmp_path):
    env = VecNormalize(environment(spaces.Dict({"a": VECTOR})))
    model = make(PPO, env, "MultiInputPolicy", batch_size=8, n_epochs=1).learn(8)
    model.save(tmp_path / "a.zip")
    attributes = loaded(tmp_path / "a.zip")[1]
    for key in ("_last_obs", "_last_original_obs", "num_timesteps", "_total_timesteps", "n_envs", "start_time"):
        np.testing.assert_equal(attributes[key], getattr(model, key))


def test_a_cut_anywhere_is_called_a_cut(members, tmp_path):
    """Wherever it is cut, the end of one of the zips inside it may be taken for its own."""
    whole = saving.save_zip(tmp_path / "a.zip", members).read_bytes()
    for size in range(4, len(whole), 101):
        (tmp_path / "a.zip").write_bytes(whole[:size])
        with pytest.raises(BridgeError, match=r"a\.zip is damaged or cut short"):
            read_source(tmp_path / "a.zip", Spec())


@pytest.mark.parametrize("member", ["data", "policy.pth"])
def test_a_cut_member_is_called_a_cut(members, tmp_path, member):
    path = saving.save_zip(tmp_path / "a.zip", members | {member: members[member][:-200]})
    with pytest.raises(BridgeError, match=r"a\.zip is damaged or cut short"):
        read_source(path, Spec())
