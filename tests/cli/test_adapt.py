"""The main command, as a process and through `main`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mlagents_bridge.cli import console, main
from tests.models import mlp

EXAMPLE = Path(__file__).parents[2] / "examples" / "ppo.onnx"


def imported_by(*words):
    command = [sys.executable, "-X", "importtime", "-m", "mlagents_bridge", *map(str, words)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


@pytest.mark.parametrize("command", [[], ["inspect"], ["check"], ["agent"], ["play"]], ids=str)
def test_help_imports_no_numpy(command):
    modules = imported_by(*command, "--help")
    assert "argparse" in modules
    assert "numpy" not in modules


def test_the_main_job_imports_no_torch(tmp_path):
    modules = imported_by(EXAMPLE, tmp_path / "out.onnx", "--spec", "continuous.yaml")
    assert "onnx_graphsurgeon" in modules
    assert not modules & {"torch", "stable_baselines3", "gymnasium", "tqdm"}


def test_two_processes_write_the_same_bytes(tmp_path):
    spec = Path(__file__).parents[1] / "pipeline" / "fixtures" / "format_1.yaml"
    for seed in "12":
        command = [sys.executable, "-m", "mlagents_bridge", spec.with_name("source.onnx"), tmp_path / f"{seed}.onnx"]
        subprocess.run([*command, "--spec", spec], check=True, env={**os.environ, "PYTHONHASHSEED": seed})
    assert (tmp_path / "1.onnx").read_bytes() == (tmp_path / "2.onnx").read_bytes()


def test_json_is_one_object_for_a_result_and_for_a_refusal(tmp_path, capsys):
    assert main([str(EXAMPLE), str(tmp_path / "out.onnx"), "--spec", "continuous", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["ok"], report["continuous"], report["sensors"]) == (True, 1, [{"name": None, "shape": [2]}])
    assert main([str(tmp_path / "none.onnx"), str(tmp_path / "out.onnx"), "--json"]) == 1
    refusal = json.loads(capsys.readouterr().out)
    assert (refusal["ok"], [finding["level"] for finding in refusal["findings"]]) == (False, ["error"])


def test_the_report_says_what_to_enter_for_each_sensor_and_branch(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("in.onnx").write_bytes(mlp(4, 5).SerializeToString())
    Path("spec.yaml").write_text(
        "agent: {sensors: [[3, 10, 20], [4]], branches: [3, 2]}\n"
        "inputs: {obs: obs_1}\nactions: {discrete: {kind: logits}}"
    )
    assert main(["in.onnx", "out.onnx", "--spec", "spec.yaml", "--sample"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    for part in (
        "obs_0 image, width 20, height 10, 3 channels",
        "obs_1 vector of 4",
        "2, of sizes 3, 2",
        "off samples",
    ):
        assert part in said


@pytest.mark.parametrize("words", [[], ["in.onnx"], ["in.onnx", "out.onnx", "--smaple"]], ids=str)
def test_wrong_usage_is_exit_2(words):
    with pytest.raises(SystemExit) as stop:
        main(words)
    assert stop.value.code == 2


@pytest.mark.parametrize(("quiet_for", "shown"), [(0, True), (3600, False)])
def test_only_a_long_run_shows_progress(tmp_path, monkeypatch, capsys, quiet_for, shown):
    real = console.ProgressBar
    monkeypatch.setattr(console, "ProgressBar", lambda: real(quiet_for))
    assert main([str(EXAMPLE), str(tmp_path / "out.onnx"), "--spec", "continuous", "--json"]) == 0
    out, err = capsys.readouterr()
    assert (json.loads(out)["ok"], "[" in err) == (True, shown)


@pytest.mark.parametrize("out", ["Models/", f"Models{os.sep}", "Models/."])
def test_an_out_that_ends_in_a_slash_is_a_folder(tmp_path, monkeypatch, capsys, out):
    monkeypatch.chdir(tmp_path)
    assert main([str(EXAMPLE), out]) == 1
    assert "it is a folder" in capsys.readouterr().err and not os.listdir()


def test_a_fault_of_our_own_is_named_without_a_traceback():
    script = "from mlagents_bridge import __main__ as m; m.main = lambda: 1 / 0; m.run()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "[internal-error]" in done.stderr and "ZeroDivisionError" in done.stderr
    assert "Send the command and all that it prints" in done.stderr


def test_exit_handlers_still_run_and_are_heard():
    script = "import atexit; from mlagents_bridge import __main__ as m\n"
    script += "m.main = lambda: atexit.register(print, 'closed') and 3; m.run()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (3, "closed")


def test_a_closed_pipe_gives_no_traceback(tmp_path):
    command = [sys.executable, "-m", "mlagents_bridge", EXAMPLE, tmp_path / "out.onnx", "--spec", "continuous"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert (tmp_path / "out.onnx").exists()
