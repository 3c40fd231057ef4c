"""Checkpoints and their settings are found where people keep them."""

import re

import pytest
import yaml

from mlagents_bridge import BridgeError, Spec, limits
from mlagents_bridge.sources.reading import read_source
from tests.sources import saving, trainers
from tests.sources.playing import adapted, said
from tests.sources.test_gym_wrapper import linear_policy


def rl_games_run(folder, **options):
    weights, params, _ = trainers.rl_games(**options)
    return trainers.save_rl_games(folder, weights, {"params": params})


def test_capitals_in_names_do_not_matter(tmp_path):
    path = rl_games_run(tmp_path)
    (tmp_path / "config.yaml").rename(tmp_path / "CONFIG.YAML")
    path = path.parent.rename(tmp_path / "NN") / path.name
    assert "CONFIG.YAML" in said(read_source(path, Spec()), "note", "settings")


def test_a_missing_yaml_lists_the_folders_and_a_line_that_works(tmp_path):
    path = rl_games_run(tmp_path)
    (tmp_path / "config.yaml").unlink()
    with pytest.raises(BridgeError) as refusal:
        read_source(path, Spec())
    assert {str(tmp_path), str(tmp_path / "params"), str(path.parent)} <= set(
        map(str.strip, refusal.value.problem.splitlines())
    )
    assert adapted(path, tmp_path, yaml.safe_load(refusal.value.fix.splitlines()[-1]))[0].exists()


def test_the_settings_of_another_run_in_the_folder_above_are_not_taken(tmp_path):
    path = rl_games_run(tmp_path)
    path = path.parent.rename(tmp_path / "other_run") / path.name
    with pytest.raises(BridgeError, match="no YAML file"):
        read_source(path, Spec())


def test_a_runs_only_checkpoint_is_taken_again_and_again(tmp_path):
    path = rl_games_run(tmp_path)
    (tmp_path / "policy.onnx").write_bytes(b"an export")
    (tmp_path / "nn" / "._resource_fork.pth").write_bytes(b"")
    for _ in range(2):
        assert path.name in said(adapted(tmp_path, tmp_path)[1], "note", "only-checkpoint")


def test_an_export_in_a_folder_is_judged_by_the_settings_beside_it(tmp_path):
    saving.save_yaml(tmp_path / "run" / "params" / "agent.yaml", {"clip_actions": 0.01})
    (tmp_path / "run" / "policy.onnx").write_bytes(linear_policy({"obs": (2,)})[0].SerializeToString())
    for _ in range(2):
        report = adapted(tmp_path, tmp_path, {"agent": {"sensors": [[2]]}, "actions": {"continuous": {}}})[1]
        assert "clip_actions" in said(report, "warning", "missing-bounds")


def test_several_checkpoints_are_listed_by_their_numbers(tmp_path):
    for step in range(0, 1000, 50):
        (tmp_path / f"model_{step}.pt").touch()
    with pytest.raises(BridgeError, match="20 checkpoints") as refusal:
        read_source(tmp_path, Spec())
    steps = list(map(int, re.findall(r"model_(\d+)", refusal.value.problem)))
    assert steps == sorted(steps) and (steps[0], steps[-1], len(steps)) == (0, 950, 12)


def test_a_folder_without_a_policy_and_a_huge_one(tmp_path, monkeypatch):
    for name in ("vecnormalize.pkl", "log.csv"):
        (tmp_path / name).touch()
    with pytest.raises(BridgeError, match="no checkpoint"):
        read_source(tmp_path, Spec())
    monkeypatch.setattr(limits, "FOLDER_ENTRIES", 1)
    with pytest.raises(BridgeError, match="limit"):
        read_source(tmp_path, Spec())
