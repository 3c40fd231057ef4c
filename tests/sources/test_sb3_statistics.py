"""Whether statistics belong to a model, on the files of real training runs."""

import shutil

import pytest

pytest.importorskip("sb3_contrib")

from gymnasium import spaces
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.vec_env import VecNormalize

from mlagents_bridge import BridgeError, Spec
from mlagents_bridge.files.archive import Archive
from mlagents_bridge.sources.reading import read_source
from mlagents_bridge.sources.sb3.loading import load_policy
from mlagents_bridge.sources.sb3.training import beside_zip
from mlagents_bridge.sources.source import Notes
from tests.links import symlink
from tests.sources import saving
from tests.sources.environments import environment, make
from tests.sources.playing import said
from tests.sources.runs import Run, true_pairs

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.slow]


def looked_up(path, normalize=None):
    """The name of the statistics that are used, and the findings."""
    spec, notes = Spec.load({} if normalize is None else {"checkpoint": {"normalize": normalize}}), Notes()
    with Archive(path) as archive:
        policy, attributes = load_policy(archive.read("data"), archive.read("policy.pth"), archive, notes)
    statistics = beside_zip(path, attributes, policy.observation_space, spec, notes).statistics
    return statistics and statistics.name, notes


@pytest.fixture(scope="module", params=[PPO, SAC], ids=["on-policy", "off-policy"])
def files(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    Run(folder, request.param).save("untrained").learn("first").learn("later", reset_num_timesteps=False)
    Run(folder, request.param, seed=5).learn().save("other")
    Run(folder, request.param, normalize=False).learn().save("plain", statistics=False)
    return folder


def copied(files, folder, model, **statistics):
    folder = folder / "run"
    for name, place in {
        f"{model}.zip": "model.zip",
        **{f"{k}_vecnormalize.pkl": v for k, v in statistics.items()},
    }.items():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(files / name, folder / place)
    return folder / "model.zip"


@pytest.mark.parametrize(("algorithm", "envs", "frames"), [(PPO, 1, 1), (A2C, 2, 3), (SAC, 1, 1), (DQN, 2, 1)])
def test_true_pairs_are_never_doubted(tmp_path, algorithm, envs, frames):
    zips = true_pairs(tmp_path, algorithm, envs, frames)
    assert len(zips) == 56
    for path in zips:
        name, notes = looked_up(path)
        assert name and not notes.findings, path.name


@pytest.mark.parametrize(
    ("model", "statistics"),
    [
        ("first", "later"),
        ("first-evaluated-96", "first"),
        ("later", "first"),
        ("first", "untrained"),
        ("first", "other"),
    ],
)
def test_statistics_of_another_time_or_run_are_doubted(files, tmp_path, model, statistics):
    path = copied(files, tmp_path, model, **{statistics: "vecnormalize.pkl"})
    name, notes = looked_up(path, normalize=True)
    assert name == "vecnormalize.pkl" and said(notes, "warning", "doubtful-statistics")


@pytest.mark.parametrize("place", ["stats/env_norm.pkl", "../vec_normalize.pkl", "run_vecnormalize.pkl"])
def test_the_file_that_the_model_proves_wins_over_the_usual_name(files, tmp_path, place):
    name, notes = looked_up(copied(files, tmp_path, "first", first=place, other="vecnormalize.pkl"))
    assert name == place and not notes.findings


def test_statistics_are_found_beside_a_links_target(files, tmp_path):
    target, link = (
        copied(files, tmp_path, "first-evaluated-96", **{"first-evaluated-96": "vecnormalize.pkl"}),
        tmp_path / "x/y/best.zip",
    )
    link.parent.mkdir(parents=True)
    symlink(target, link)
    assert looked_up(link)[0] == "vecnormalize.pkl"


@pytest.mark.parametrize("zoo", [False, True])
def test_a_model_that_had_no_normaliser_never_gets_one(files, tmp_path, zoo):
    path = copied(files, tmp_path, "plain", first="Ant/vecnormalize.pkl" if zoo else "vecnormalize.pkl")
    if zoo:
        (path.parent / "Ant" / "args.yml").touch()
        saving.save_yaml(
            path.parent / "Ant" / "config.yml", {"normalize": True, "n_timesteps": 1, "policy": "MlpPolicy"}
        )
    try:
        assert looked_up(path)[0] is None
    except BridgeError as error:
        assert "the model had no normaliser" in str(error) and "false" in error.fix
        assert looked_up(path, normalize=False)[0] is None


@pytest.mark.parametrize("normalized", [False, True])
def test_an_observation_outside_the_space_shows_a_forgotten_normaliser(tmp_path, normalized):
    env = environment(spaces.Box(20, 60, (4,)))
    make(SAC, VecNormalize(env) if normalized else env).learn(5).save(tmp_path / "model.zip")
    warning = said(read_source(tmp_path / "model.zip", Spec()), "warning", "not-normalized")
    assert ("outside its observation space" in warning) == normalized
