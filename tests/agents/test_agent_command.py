import contextlib
import io
import json
import math
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mlagents_bridge import Spec
from mlagents_bridge.agents.behavior import Behavior, Sensor
from mlagents_bridge.cli import main
from mlagents_bridge.spec.loader import parse_spec
from mlagents_bridge.spec.model import Agent
from tests.agents import assets as a
from tests.agents.test_decision_rate import project

DOCS = Path(__file__).parents[2] / "docs" / "unity-agent.md"


@pytest.fixture
def scene(tmp_path):
    goalie = a.agent(20, name="Goalie", size=0, continuous=0, branches=(3,))
    return str(a.save(tmp_path, "Field.unity", a.agent(name="Striker"), a.script(13, 10, a.CAMERA), goalie))


def test_the_example_in_the_docs(tmp_path, capsys):
    parts = a.agent(name="Runner", size=8, branches=(3, 2)), a.script(13, 10, a.CAMERA, "m_SensorName: eyes")
    rays = a.script(14, 10, a.RAYS, "m_DetectableTags:\n- wall\nm_ObservationStacks: 2")
    assert main(["agent", str(project(tmp_path, 5, " 0.02", rays, parts=parts))]) == 0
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


def printed_spec(*words):
    """The last block, with all that follows it."""
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        assert main(["agent", *words]) == 0
    return parse_spec(shown.getvalue()[shown.getvalue().rindex("\nagent:") :]).agent


def test_a_size_of_0_is_left_open(tmp_path):
    parts = a.agent(branches=(3, 0)), a.vector(13, 10, "Empty", 0)
    assert printed_spec(str(a.save(tmp_path, "A.prefab", *parts))) == Agent(None, 2, None)
    assert printed_spec(str(tmp_path)) == Agent(None, 2, None)


def test_actions_that_only_code_adds_are_left_open(tmp_path):
    assert printed_spec(str(a.save(tmp_path, "A.prefab", a.agent(continuous=0)))) == Agent(((4,),), None, None)


SIZES = st.sampled_from([1, 2, 3, 8, 84] * 3 + [0, -1, 2**26, 2**26 + 1])
SENSORS = st.builds(Sensor, st.text(), st.lists(SIZES, max_size=4).map(tuple))
BEHAVIORS = st.builds(
    Behavior,
    st.text() | st.sampled_from(["\nagent: 1", "a: b", "#", "---"]),
    st.lists(SENSORS, max_size=3).map(tuple),
    st.just(0) | SIZES,
    st.lists(SIZES, max_size=3).map(tuple),
    st.booleans(),
)


@given(st.lists(BEHAVIORS, min_size=1, max_size=2))
def test_what_is_printed_loads_as_a_spec_and_has_no_other_sizes(behaviors):
    with mock.patch("mlagents_bridge.agents.live.read_live_behaviors", return_value=behaviors):
        loaded, last = printed_spec("--editor"), behaviors[-1]
    has_actions = bool(last.continuous or last.branches)
    sound = last.shapes and all(1 <= len(shape) <= 3 and min(shape) > 0 for shape in last.shapes)
    assert loaded.sensors == (last.shapes if sound and sum(map(math.prod, last.shapes)) <= 2**26 else None)
    assert loaded.continuous == (last.continuous if has_actions and 0 <= last.continuous <= 2**26 else None)
    assert loaded.branches == (last.branches if has_actions and all(0 < n <= 2**26 for n in last.branches) else None)
