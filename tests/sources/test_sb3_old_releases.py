"""Zips of Stable-Baselines3 1.x.

Each folder in fixtures/sb3_1 was saved by the release in its name: 1.0 and 1.2 with gym 0.17 and torch 1.4, and 1.5
with gym 0.21 and torch 1.11. The weights are random, and optimisers and schedules were taken out of the zips.
predict.json has what that release's own `predict` gave, and the actions for a noise of 0.5.
"""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("sb3_contrib")

import torch
from sb3_contrib import ARS
from stable_baselines3 import PPO, SAC, TD3
from stable_baselines3.common.vec_env import VecNormalize

from mlagents_bridge import BridgeError, Spec
from mlagents_bridge.graph.model import Model
from mlagents_bridge.sources.export_zip import bounds_beside
from mlagents_bridge.sources.reading import read_source
from mlagents_bridge.spec.vecnormalize import read_vecnormalize
from tests.models import parse
from tests.mutations import damaged
from tests.sources import saving
from tests.sources.environments import IMAGE, environment, make
from tests.sources.playing import adapted, assert_plays, said
from tests.sources.test_sb3_code import assert_same_policy, changed, loaded, local_extractor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FIXTURES = Path(__file__).parent / "fixtures" / "sb3_1"
SHARED = saving.members_of(FIXTURES / "1.0-shared-layers/model.zip")
VERSION = "_stable_baselines3_version"


@pytest.mark.parametrize("case", sorted(path.name for path in FIXTURES.iterdir()))
def test_the_result_acts_as_the_old_release_did(tmp_path, monkeypatch, case):
    folder = shutil.copytree(FIXTURES / case, tmp_path / case)
    expected = json.loads((folder / "predict.json").read_text())
    sensors = list(expected["observations"].values())
    spec = {
        "agent": {"sensors": [[len(rows[0])] for rows in sensors]},
        "inputs": {key: f"obs_{i}" for i, key in enumerate(expected["observations"])},
        "actions": {"sample": bool(expected["sampled"])},
    }
    monkeypatch.delattr(pickle, "loads")
    monkeypatch.delattr(torch, "load")
    out, report = adapted((folder / "model.zip").rename(folder / "model.data"), tmp_path, spec)  # no code may run
    assert report.source.startswith(f"Stable-Baselines3 {case.partition('-')[0]},")
    assert [finding.message for finding in report.findings if finding.level == "warning"] == []
    assert_plays(out, sensors, expected["greedy"])
    if expected["sampled"]:
        assert_plays(out, sensors, expected["sampled"], noise=0.5)


def test_her_says_what_its_input_holds():
    assert "desired goal" in said(read_source(FIXTURES / "1.0-her/model.zip", Spec()), "note", "assumed")


@pytest.mark.parametrize("algorithm", [PPO, SAC, TD3])
def test_a_cnn_without_hidden_layers_or_aliases(tmp_path, algorithm):
    options = {"net_arch": [], "features_extractor_kwargs": {"features_dim": 4}}
    model = make(algorithm, environment(IMAGE), "CnnPolicy", options)
    model.save(tmp_path / "a.zip")
    state = {key: x for key, x in model.policy.state_dict().items() if not key.startswith(("pi_", "vf_"))}
    torch.save(state, tmp_path / "policy.pth", _use_new_zipfile_serialization=False)
    members = saving.members_of(tmp_path / "a.zip") | {"policy.pth": (tmp_path / "policy.pth").read_bytes()}
    del options["net_arch"]
    assert_same_policy(loaded(changed(members, tmp_path / "a.zip", policy_kwargs=options))[0], model)


def test_the_statistics_of_an_early_release_show_their_steps():
    run = read_vecnormalize(FIXTURES / "1.0-shared-layers/vecnormalize.pkl").run
    assert (run.steps, run.resets) == (96, 1)


def test_ars_shows_that_it_had_a_normaliser(tmp_path):
    env = VecNormalize(environment())
    ARS("LinearPolicy", env, n_delta=2).learn(50).save(tmp_path / "model.zip")
    with pytest.raises(BridgeError, match="statistics were not found"):
        read_source(tmp_path / "model.zip", Spec())
    env.save(tmp_path / "vecnormalize.pkl")
    assert [each.code for each in read_source(tmp_path / "model.zip", Spec()).findings if each.level != "note"] == []


@pytest.mark.parametrize(("policy", "is_squashed"), [("MlpPolicy", True), ("LinearPolicy", False)])
def test_an_export_gets_the_bounds_of_an_ars_zip_in_the_old_format(tmp_path, policy, is_squashed):
    model = ARS(policy, environment(), zero_policy=False)
    model.save(tmp_path / "a.zip")
    torch.save(model.policy.state_dict(), tmp_path / "policy.pth", _use_new_zipfile_serialization=False)
    members = saving.members_of(tmp_path / "a.zip") | {"policy.pth": (tmp_path / "policy.pth").read_bytes()}
    saving.save_zip(tmp_path / "a.zip", members)
    weight = [x.detach().numpy() for x in model.policy.parameters() if x.ndim == 2][-1]
    export = Model.of(parse("(float[N,K] obs) => (float[N,2] y) { y = Gemm<transB=1>(obs, w) }", w=weight))
    found = bounds_beside(tmp_path / "policy.pth", export, 2)
    assert (found.high.tolist(), found.is_squashed) == ([0.25, 3], is_squashed)


def test_a_zip_without_a_version_is_not_given_ours(tmp_path):
    members = saving.members_of(FIXTURES / "1.0-noise-layers/model.zip")
    del members[VERSION]
    assert "unknown version" in read_source(saving.save_zip(tmp_path / "a.zip", members), Spec()).description


@pytest.mark.parametrize(
    ("system", "python"), [({}, "an older Python"), ({"system_info.txt": "Python: 3.7.9"}, "Python 3.7")]
)
def test_code_from_an_old_python_is_not_run(tmp_path, system, python):
    make(PPO, environment(), **local_extractor()).save(tmp_path / "a.zip")
    members = saving.members_of(tmp_path / "a.zip") | {VERSION: "1.0"}
    del members["system_info.txt"]
    with pytest.raises(BridgeError, match=f"compiled by {python}.*Export the policy"):
        loaded(saving.save_zip(tmp_path / "a.zip", members | system))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"net_arch": [5, 5, {"pi": [5], "vf": [3]}], "dropout": 0.1}, "'dropout'"),
        ({"net_arch": [5, {"pi": [5], "vf": [3]}]}, "weights do not fit"),
        ({"sde_net_arch": [50_000, 50_000]}, "far larger network"),
    ],
)
def test_settings_that_do_not_fit_are_refused(tmp_path, options, cause):
    with pytest.raises(BridgeError, match=cause):
        loaded(changed(SHARED, tmp_path / "a.zip", policy_kwargs=options, use_sde="sde_net_arch" in options))


def test_cut_weights_are_called_cut(tmp_path):
    for size in range(0, len(SHARED["policy.pth"]), 97):
        with pytest.raises(BridgeError, match=r"a\.zip is damaged or cut short"):
            loaded(saving.save_zip(tmp_path / "a.zip", SHARED | {"policy.pth": SHARED["policy.pth"][:size]}))


@given(data=st.data())
def test_a_damaged_member_gives_a_policy_or_a_refusal(tmp_path_factory, data):
    members = saving.members_of(data.draw(st.sampled_from(sorted(FIXTURES.glob("*/model.zip")))))
    name = data.draw(st.sampled_from(sorted(members)))
    path = tmp_path_factory.getbasetemp() / "damaged.data"
    saving.save_zip(path, members | {name: data.draw(damaged(members[name]))})
    try:
        policy = loaded(path)[0]
    except BridgeError as error:
        assert error.fix
    else:
        assert np.prod(policy.action_space.shape) == 2
