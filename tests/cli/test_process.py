"""`mla-adapt` as a process: its exit, its signals, and standard streams that cannot be written."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.playing import models

EXAMPLE = Path(__file__).parents[2] / "examples" / "ppo.onnx"
COMMAND = [sys.executable, "-m", "mlagents_bridge"]
COMMANDS = {
    "help": ["--help"],
    "adapt": [EXAMPLE, "out.onnx", "--spec", "continuous"],
    "inspect": ["inspect", EXAMPLE],
    "check": ["check", "model.onnx"],
    "agent": ["agent", "model.onnx", "--json"],
    "play": ["play", "model.onnx", "--gym", "logged:Logged-v0", "--episodes", "3"],
}
ENVIRONMENT = """
import gymnasium, numpy

class Logged(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))
    log = open("steps.log", "w")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        print("a new episode", flush=True)
        return numpy.zeros(1, "f4"), {}

    def step(self, action):
        self.log.write("step\\n")
        return numpy.zeros(1, "f4"), 1.0, True, False, {}

gymnasium.register("Logged-v0", Logged, disable_env_checker=True)
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX processes")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLE.parents[1]), prepend=os.pathsep)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    monkeypatch.chdir(tmp_path)
    models.echo("model.onnx", [1])
    Path("logged.py").write_text(ENVIRONMENT)


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def run(words, **options):
    """The exit status, and what was printed apart from the environment's own lines."""
    done = subprocess.run([*COMMAND, *words], **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options})
    lines = ((done.stdout or b"") + (done.stderr or b"")).decode().splitlines()
    return done.returncode, [line for line in lines if line != "a new episode" and not line.endswith("]")]


def test_a_file_that_the_environment_left_open_is_complete():
    assert run(COMMANDS["play"])[0] == 0
    assert Path("steps.log").read_text() == "step\n" * 3


@pytest.mark.parametrize("name", COMMANDS)
def test_a_closed_pipe_fails_without_a_word(name, closed_pipe):
    assert run(COMMANDS[name], stdout=closed_pipe) == (1, [])


@posix_only
@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.slow
def test_a_closed_descriptor_discards_the_report(name):
    assert run(COMMANDS[name], preexec_fn=lambda: os.close(1)) == (0, [])


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.slow
def test_a_full_disk_is_named(name):
    with open("/dev/full", "w") as full:
        status, (line,) = run(COMMANDS[name], stdout=full)
    assert status == 1 and "[cannot-write]: standard output" in line and "No space left" in line


@pytest.mark.parametrize("how", ["pipe", pytest.param("descriptor", marks=posix_only)])
@pytest.mark.parametrize(("words", "status", "lines"), [(COMMANDS["play"], 0, 1), (["agent", "no"], 1, 0), ([], 2, 0)])
def test_a_closed_stderr_changes_neither_the_status_nor_stdout(how, words, status, lines, closed_pipe):
    got, printed = run(words, **({"stderr": closed_pipe} if how == "pipe" else {"preexec_fn": lambda: os.close(2)}))
    assert (got, len(printed)) == (status, lines)


def test_sigterm_while_writing_leaves_the_folder_as_it_was():
    script = "import os, signal; from mlagents_bridge.__main__ import run\n"
    script += "os.fsync = lambda _: signal.raise_signal(signal.SIGTERM); run()"
    Path("out.onnx").write_bytes(b"old")
    before = sorted(os.listdir())
    done = subprocess.run([sys.executable, "-c", script, *COMMANDS["adapt"]], capture_output=True)
    assert (sorted(os.listdir()), Path("out.onnx").read_bytes()) == (before, b"old")
    assert done.returncode == 128 + signal.SIGTERM and b"Traceback" not in done.stderr
