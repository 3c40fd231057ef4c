"""What has been released keeps working: names, arguments, flags, exit statuses, JSON keys and finding codes.

Add to these lists at a release, and never take from them.
"""

import dataclasses
import inspect
import json
import re
from pathlib import Path

import pytest

import mlagents_bridge
from mlagents_bridge import AdaptReport, BridgeError, Finding, PlayReport, Report, Spec, adapt, check, play
from mlagents_bridge.cli import main
from mlagents_bridge.codes import CODES

EXAMPLE = Path(__file__).parents[1] / "examples" / "ppo.onnx"
GAME = "MountainCarContinuous-v0"

NAMES = "AdaptReport BridgeError Finding PlayReport Report Spec __version__ adapt check play"
SIGNATURES = {
    adapt: lambda source, out, spec=None, *, agent=None, behavior=None, target=None, sample=None: None,
    check: lambda model, spec=None, *, agent=None, behavior=None, target=None: None,
    play: lambda model, env, *, episodes=10, seed=0, deterministic=False, behavior=None, episode_start=None,
    max_steps=None, progress=None: None,
    Spec.load: lambda given: None,
    BridgeError.__init__: lambda self, message, code=None: None,
    Finding: lambda level, code, message: None,
    Report: lambda findings=(): None,
    PlayReport: lambda findings=(), returns=(), lengths=(): None,
}  # fmt: skip
FLAGS = {
    "": "--spec --agent --behavior --target --sample --no-sample --json --version",
    "inspect": "--spec --agent --behavior --version",
    "check": "--spec --agent --behavior --target --json --version",
    "agent": "--build --editor --behavior --timeout --port --json --version",
    "play": "--gym --build --editor --episodes --seed --deterministic --max-steps --json --episode-start --behavior "
    "--timeout --port --time-scale --no-graphics --version",
}
REPORT = {"ok": bool, "findings": list}
FINDING = {"level": str, "code": str, "message": str}
ADAPT = {
    "out": str, "source": str, "target": str, "sensors": list, "continuous": int, "branches": list, "memory_size": int,
    "samples": bool, "inputs": dict, "actions": dict, "dropped_inputs": list, "dropped_outputs": dict,
    "decisions_compared": int, "compared_with": str, "largest_error": float, "tolerance": float,
}  # fmt: skip
PLAY = {"returns": list, "lengths": list, "mean": float, "std": float}
BEHAVIOR = {"name": str, "sensors": list, "continuous": int, "branches": list, "complete": bool}


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    return adapt(EXAMPLE, tmp_path_factory.mktemp("release") / "Car.onnx")


@pytest.fixture
def printed(capsys):
    def run(*words, status=0):
        assert main([*map(str, words), "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return run


def assert_has(data, keys):
    assert {key: type(data.get(key)) for key in keys} == keys


def assert_takes_the_same_calls(function, released):
    now, then = (inspect.signature(each).parameters for each in (function, released))
    for position, (name, parameter) in enumerate(then.items()):
        assert name in now
        if parameter.default is not parameter.empty:
            assert now[name].default == parameter.default, name
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            assert (list(now).index(name), now[name].kind) == (position, parameter.kind), name
    assert [name for name in now if name not in then and now[name].default is inspect.Parameter.empty] == []


@pytest.mark.parametrize("name", NAMES.split())
def test_a_public_name_is_exported(name):
    assert name in mlagents_bridge.__all__
    assert name in dir(mlagents_bridge)
    assert getattr(mlagents_bridge, name)


@pytest.mark.parametrize("function", SIGNATURES, ids=lambda function: function.__qualname__)
def test_a_function_takes_the_released_arguments(function):
    assert_takes_the_same_calls(function, SIGNATURES[function])


def test_the_training_callback_takes_the_released_arguments():
    pytest.importorskip("stable_baselines3")
    from mlagents_bridge.sb3 import UnityExportCallback

    assert_takes_the_same_calls(
        UnityExportCallback,
        lambda path, spec=None, *, save_freq=None, agent=None, behavior=None, target=None, sample=None: None,
    )
    assert UnityExportCallback("Agent.onnx").last_path is None


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_has_the_released_flags(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    usage = capsys.readouterr().out.partition("\n\n")[0]
    assert set(FLAGS[command].split()) <= set(re.findall(r"--[a-z-]+", usage))


def test_wrong_usage_exits_with_2():
    with pytest.raises(SystemExit, match="2"):
        main([])


def test_ctrl_c_exits_with_130(printed, monkeypatch, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("os.replace", interrupt)
    assert printed(EXAMPLE, tmp_path / "out.onnx", status=130)["findings"][0]["code"] == "interrupted"


def test_adapt_reports_the_released_fields(adapted, printed, tmp_path):
    assert isinstance(adapted, AdaptReport) and isinstance(adapted, Report) and adapted.ok
    assert AdaptReport(findings=adapted.findings, **{name: getattr(adapted, name) for name in ADAPT}).out == adapted.out
    for data in (adapted.to_dict(), printed(EXAMPLE, tmp_path / "out.onnx")):
        assert_has(data, REPORT | ADAPT)
        assert_has(data["findings"][0], FINDING)
        assert data["sensors"][0].items() >= {"name": None, "shape": [2]}.items()


def test_check_reports_the_released_fields(printed):
    report = check(EXAMPLE)
    assert isinstance(report, Report) and not report.ok
    assert_has(dataclasses.asdict(report.findings[0]), FINDING)
    for data in (report.to_dict(), printed("check", EXAMPLE, status=1)):
        assert_has(data, REPORT | {"target": str, "engines": list})
        assert_has(data["findings"][0], FINDING)


def test_play_reports_the_released_fields(adapted, printed):
    report = play(adapted.out, GAME, episodes=2, max_steps=3)
    assert isinstance(report, PlayReport) and isinstance(report, Report)
    assert (report.lengths, report.mean) == ((3, 3), pytest.approx(sum(report.returns) / 2))
    assert report.std == pytest.approx(abs(report.returns[0] - report.returns[1]) / 2)
    for data in (report.to_dict(), printed("play", adapted.out, "--gym", GAME, "--max-steps", 3)):
        assert_has(data, REPORT | PLAY)


def test_agent_reports_the_released_fields(adapted, printed):
    data = printed("agent", adapted.out)
    assert_has(data, REPORT | {"behaviors": list})
    assert_has(data["behaviors"][0], BEHAVIOR)
    assert_has(data["behaviors"][0]["sensors"][0], {"name": str, "shape": list})


@pytest.mark.parametrize(
    ("argument", "code"), [("source", "bad-model"), ("spec", "bad-spec"), ("agent", "missing-file")]
)
def test_a_missing_file_has_the_released_code_of_its_argument(argument, code, tmp_path):
    with pytest.raises(BridgeError) as refusal:
        adapt(**{"source": EXAMPLE, "out": tmp_path / "out.onnx", argument: tmp_path / "missing"})
    assert refusal.value.code == code


def test_a_refusal_is_printed_as_a_report(printed, tmp_path):
    data = printed(tmp_path / "missing.onnx", tmp_path / "out.onnx", status=1)
    assert_has(data, REPORT)
    assert_has(data["findings"][0], FINDING)
    assert (data["ok"], data["findings"][0]["level"]) == (False, "error")


def test_every_released_code_is_in_the_table():
    released = Path(__file__).with_name("released_codes.txt").read_text(encoding="utf-8").split()
    assert [code for code in released if not any(code in group for group in CODES.values())] == []
