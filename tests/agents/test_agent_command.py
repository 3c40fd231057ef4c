import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from mlagents_bridge import Spec
from mlagents_bridge.agents.behavior import Behavior, Sensor
from mlagents_bridge.cli import main
from tests.agents import assets as a

DOCS = Path(__file__).parents[2] / "docs" / "unity-agent.md"


@pytest.fixture
def scene(tmp_path):
    goalie = a.agent(20, name="Goalie", size=0, continuous=0, branches=(3,))
    return str(a.save(tmp_path, "Field.unity", a.agent(name="Striker"), a.script(13, 10, a.CAMERA), goalie))


def test_the_example_in_the_docs(tmp_path, capsys):
    parts = a.agent(name="Runner", size=8, branches=(3, 2)), a.script(13, 10, a.CAMERA, "m_SensorName: eyes")
    rays = a.script(14, 10, a.RAYS, "m_DetectableTags:\n- wall\nm_ObservationStacks: 2")
    assert main(["agent", str(a.save(tmp_path, "Runner.prefab", *parts, rays))]) == 0
    shown = re.search(r"\$ mla-adapt agent Assets/Runner.prefab\n(.*?)```", DOCS.read_text("utf-8"), re.DOTALL)[1]
    assert capsys.readouterr().out == shown
    assert Spec.load(yaml.safe_load(shown[shown.index("\nagent:") :])).agent.sensors == ((3, 84, 84), (42,), (8,))


def test_json_lists_every_behavior(scene, capsys):
    assert main(["agent", scene, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    sensors = [{"name": "CameraSensor", "shape": [3, 84, 84]}, {"name": "VectorSensor_size4", "shape": [4]}]
    assert result["behaviors"] == [
        {"name": "Goalie", "sensors": [], "continuous": 0, "branches": [3], "complete": False},
        {"name": "Striker", "sensors": sensors, "continuous": 2, "branches": [], "complete": True},
    ]
    assert result["ok"]
    assert [(each["code"], each["message"][:9]) for each in result["findings"]] == [("incomplete", '"Goalie":')]


def test_one_behavior_can_be_chosen(scene, capsys):
    assert main(["agent", scene, "--behavior", "Striker"]) == 0
    assert "Goalie" not in capsys.readouterr().out
    assert main(["agent", scene, "--behavior", "Keeper", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["findings"][0]["code"] == "unknown-behavior"


def test_names_stay_plain_text(tmp_path, capsys):
    name = '"\\e[2J\\nagent: {continuous: 9}"'
    assert main(["agent", str(a.save(tmp_path, "A.prefab", a.agent(name=name), a.vector(13, 10, name, 1)))]) == 0
    shown = capsys.readouterr().out
    assert "\x1b" not in shown
    assert shown.count("\nagent:") == 1


@pytest.mark.parametrize(("words", "build"), [(["--editor"], None), (["--build", "Game"], Path("Game"))])
def test_a_running_game_is_asked(monkeypatch, capsys, words, build):
    calls = []

    def answer(*arguments):
        calls.append(arguments[:3])
        return (Behavior("Live", (Sensor("Own", (5,)),), 1, ()),)

    monkeypatch.setattr("mlagents_bridge.agents.live.read_live_behaviors", answer)
    assert main(["agent", *words, "--timeout", "3", "--port", "6000", "--json"]) == 0
    assert calls == [(build, 3.0, 6000)]
    assert json.loads(capsys.readouterr().out)["behaviors"][0]["name"] == "Live"


@pytest.mark.parametrize(
    "words", [[], ["A.prefab", "--editor"], ["A.prefab", "--timeout", "nan"], ["A.prefab", "--port", "70000"]]
)
def test_wrong_usage(words):
    with pytest.raises(SystemExit) as stop:
        main(["agent", *words])
    assert stop.value.code == 2


def test_a_prefab_is_read_without_numpy(scene):
    code = "import sys; from mlagents_bridge.cli import main; sys.exit(main(sys.argv[1:]) or 'numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, "agent", scene], capture_output=True).returncode == 0
