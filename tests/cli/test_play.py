import json
import sys

import pytest

from mlagents_bridge.cli import main
from tests.playing import models

NOISY_MODULE = """
import gymnasium
from tests.playing.envs import scalar_env

def make(fails):
    print("hello from the environment")
    env = scalar_env(length=3)
    if fails:
        env.step = lambda action: 1 / 0
    return env

gymnasium.register("Talks-v0", make, kwargs={"fails": False}, disable_env_checker=True)
gymnasium.register("Fails-v0", make, kwargs={"fails": True}, disable_env_checker=True)
"""


@pytest.fixture
def model(tmp_path, monkeypatch):
    """In the working directory, beside a module of the user's own."""
    pytest.importorskip("gymnasium")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "own_tasks.py").write_text(NOISY_MODULE)
    return str(models.echo(tmp_path / "model.onnx", [1]))


def test_the_summary_gives_the_mean_and_the_spread(model, capsys):
    assert main(["play", model, "--gym", "own_tasks:Talks-v0", "--episodes", "2"]) == 0
    assert capsys.readouterr().out == "Return over 2 episodes: 3 +- 0 (lowest 3, highest 3; 3 decisions on average)\n"


def test_json_is_alone_on_standard_output(model, capsys):
    assert main(["play", model, "--gym", "own_tasks:Talks-v0", "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["returns"] == [3] * 10 and "hello" in err


def test_the_import_path_is_put_back(model):
    before = list(sys.path)
    assert main(["play", model, "--gym", "own_tasks:Talks-v0", "--episodes", "1"]) == 0
    assert sys.path == before


def test_a_failing_environment_is_a_refusal(model, capsys):
    assert main(["play", model, "--gym", "own_tasks:Fails-v0", "--json"]) == 1
    (finding,) = json.loads(capsys.readouterr().out)["findings"]
    assert finding["code"] == "bad-environment" and "ZeroDivisionError" in finding["message"]


def test_a_policy_that_is_not_adapted_is_refused_before_unity_starts(request, tmp_path, capsys):
    policy = request.config.rootpath / "examples" / "ppo.onnx"
    assert main(["play", str(policy), "--build", str(tmp_path / "absent")]) == 1
    assert "Adapt it first" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "one of the arguments --gym --mjcf --build --editor is required"),
        ("--gym A --editor", "not allowed with"),
        ("--gym A --episodes 0", "not a whole number from 1 up"),
        ("--editor --timeout nan", "not a number from 0.1 up"),
        ("--editor --port 70000", "from 1 to 65535"),
        ("--gym A --behavior B", "--behavior needs --build or --editor"),
        ("--editor --no-graphics", "--no-graphics needs --build"),
        ("--editor --episode-start obs_1", "--episode-start needs --gym"),
    ],
)
def test_wrong_usage(words, message, capsys):
    with pytest.raises(SystemExit) as stop:
        main(["play", "absent.onnx", *words.split()])
    assert stop.value.code == 2 and message in capsys.readouterr().err
