"""Four public walking policies, adapted and then played in MuJoCo."""

import json

import pytest

from mlagents_bridge.cli import main

METRES = {"g1-isaac-lab": 9.50, "g1-mjlab": 8.35, "g1-legged-gym": 9.24, "go1-playground": 9.93}  # the README's


@pytest.fixture
def walk(shared, tmp_path, monkeypatch, capsys):
    pytest.importorskip("mujoco")

    def walk(case, *options):
        monkeypatch.chdir(folder := shared / "cases" / "robots" / case)
        policy, _, *usual = json.loads((folder / "run.json").read_text())["run"]
        model = str(tmp_path / "robot.onnx")
        assert main([policy, model, *usual, *options]) == 0
        capsys.readouterr()
        request = ["--mjcf", "robot.xml", "--command", "0.5", "0", "0", "--seconds", "20", "--json"]
        assert main(["play", model, *request]) == 0
        return json.loads(capsys.readouterr().out)

    return walk


@pytest.mark.parametrize("case", METRES)
def test_a_robot_walks_as_far_as_its_source(walk, case):
    result = walk(case)
    assert (result["fell_at"], result["findings"]) == (None, [])
    assert result["distance"] == pytest.approx(METRES[case], rel=0.1)


@pytest.mark.parametrize(
    ("case", "right", "wrong"),
    [
        ("g1-isaac-lab", "rate: 50", "rate: 10"),
        ("g1-mjlab", "rate: 50", "rate: 10"),
        ("g1-legged-gym", "rate: 50", "rate: 10"),
        ("go1-playground", " gravity,", " {gravity: {scale: 9.81}},"),
    ],
)
def test_a_wrong_model_falls(walk, shared, tmp_path, case, right, wrong):
    spec = shared / "cases" / "robots" / case / "spec.yaml"
    text = spec.read_text() if spec.exists() else "robot:\n  rate: 50\n"
    (tmp_path / "wrong.yaml").write_text(text.replace(right, wrong))
    assert walk(case, "--spec", str(tmp_path / "wrong.yaml"))["fell_at"] < 6
