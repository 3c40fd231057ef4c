import json
import shlex
from pathlib import Path

import onnx
import pytest

from mlagents_bridge.cli import main
from tests.agents import assets
from tests.lint.models import policy
from tests.models import mlp


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(policy(), "good.onnx")
    onnx.save(policy("Tanh(sums)", "Softsign(sums)", producer="pytorch"), "softsign.onnx")


def test_a_good_model_passes(capsys):
    assert main(["check", "good.onnx", "--target", "barracuda"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "good.onnx: no errors, no warnings. Checked for Barracuda 2.0, Barracuda 3.0.",
        "mla-adapt was tested outside Unity on ML-Agents 2.0.1 and 2.1 to 2.3, but not on 2.0.2.",
    ]


@pytest.mark.parametrize(
    ("flags", "status", "summary"),
    [([], 0, "no errors, 1 warning."), (["--target", "any"], 1, "1 error, no warnings.")],
)
def test_only_an_error_fails_the_command(flags, status, summary, capsys):
    assert main(["check", "softsign.onnx", *flags]) == status
    assert summary in capsys.readouterr().out


def test_json_is_one_object_and_the_spec_gives_the_agent(capsys):
    Path("spec.yaml").write_text("agent: {sensors: [[5]]}\ntarget: sentis\n")
    assert main(["check", "good.onnx", "--spec", "spec.yaml", "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["ok"], report["target"]) == (False, "sentis")
    assert [(finding["level"], finding["code"]) for finding in report["findings"]] == [("error", "sensor-shape")]


def test_a_working_model_can_stand_for_the_agent(capsys):
    onnx.save(policy("[n,4] obs_0", "[n,5] obs_0", "w3x7", "w3x8"), "wider.onnx")
    assert main(["check", "wider.onnx", "--agent", "good.onnx"]) == 1
    assert "it takes [5] for each agent, but the sensor gives [4]" in capsys.readouterr().out


def test_a_missing_file_is_refused_in_json_too(capsys):
    assert main(["check", "nowhere.onnx", "--json"]) == 1
    assert "nowhere.onnx" in json.loads(capsys.readouterr().out)["findings"][0]["message"]


@pytest.mark.parametrize("words", [["check", "*.onnx"], ["goo?.onnx", "out.onnx"], ["agent", "*.prefab"]], ids=str)
def test_a_pattern_that_the_shell_did_not_expand_is_named(words, capsys):
    assert main(words) == 1
    assert "a pattern with * or ? is not expanded" in capsys.readouterr().err


def test_the_fix_that_is_printed_works(capsys):
    main(["check", "softsign.onnx", "--target", "barracuda"])
    fix = capsys.readouterr().out.split("`")[1].split()
    assert main(fix[1:]) == 0
    capsys.readouterr()
    assert main(["check", "fixed.onnx", "--json"]) == 0
    assert {finding["code"] for finding in json.loads(capsys.readouterr().out)["findings"]} <= {"memory-leak"}


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("my policy.onnx", ["--agent", "My Ball.prefab"]),
        ("fixed.onnx", ["--spec", "continuous.yaml", "--target", "2.0.1"]),
    ],
)
def test_a_plain_export_is_told_once_how_to_adapt_it(name, flags, capsys):
    onnx.save(mlp(batch=1), name)  # its outputs could be actions of either kind, so the command needs the flags
    assets.save(Path(), "My Ball.prefab", assets.agent(size=4, continuous=2))
    assert main(["check", name, *flags]) == 1
    said = capsys.readouterr().out
    assert said.startswith("error [not-adapted]") and said.count("mla-adapt") == 1 and "1 error, no warnings" in said
    command = shlex.split(said.split("`")[1])
    assert main(command[1:]) == 0
    assert main(["check", command[2], *flags]) == 0


def test_a_fault_of_a_plain_export_that_adapting_cannot_mend_is_shown(capsys):
    onnx.save(mlp(), "split.onnx", save_as_external_data=True, location="split.data", size_threshold=0)
    Path("split.data").unlink()
    assert main(["check", "split.onnx"]) == 1
    assert "[weights-external]" in capsys.readouterr().out


@pytest.mark.parametrize(("size", "continuous", "fits"), [(4, 2, True), (0, 1, True), (9, 2, False), (4, 3, False)])
def test_a_model_must_have_what_an_incomplete_agent_shows(size, continuous, fits, capsys):
    custom = assets.script(13, 10, assets.INPUT_ACTUATOR)
    prefab = assets.save(Path(), "A.prefab", assets.agent(size=size, continuous=continuous), custom)
    assert main(["check", "good.onnx", "--agent", str(prefab), "--json"]) == 0
    codes = [finding["code"] for finding in json.loads(capsys.readouterr().out)["findings"]]
    assert "incomplete" in codes and ("agent-misfit" not in codes) == fits


@pytest.mark.parametrize(
    ("packages", "engines"),
    [({}, ["Barracuda 2.0"]), ({"com.unity.barracuda": "3.0.0"}, ["Barracuda 2.0", "Barracuda 3.0"])],
)
def test_the_projects_version_tells_the_engine(packages, engines, capsys):
    Path("Packages").mkdir()
    Path("Packages/manifest.json").write_text(json.dumps({"dependencies": {"com.unity.ml-agents": "2.0.1"} | packages}))
    assert main(["check", "good.onnx", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["engines"] == engines
