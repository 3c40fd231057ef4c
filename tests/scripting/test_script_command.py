"""`mla-adapt script`. tests/unity_package/test_scripts.py compiles and runs what it writes."""

import json
import os
import re
import shlex
from pathlib import Path

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlagents_bridge import BridgeError
from mlagents_bridge.agents.assets.sensors import sort_key
from mlagents_bridge.cli import main
from mlagents_bridge.scripting.csharp_text import KEYWORDS, literal, words_of
from mlagents_bridge.scripting.sensor_setup import plan_sensors
from mlagents_bridge.unity.description import Description, Joint
from tests.models import mlp
from tests.mutations import damaged
from tests.robots.test_robot_models import PLAIN, policy, run
from tests.scripting.models import named, named_robot, names, remembering, script_of, shell

PAGE = (Path(__file__).parents[2] / "docs/script.md").read_text(encoding="utf-8")


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return named(Path("Car.onnx"), ["vélo", "位置"])


def refused(capsys, *words):
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    assert main(["script", *map(str, words)]) == 1
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before
    return capsys.readouterr().err


def test_the_commands_of_the_page_run(clone, capsys):
    for command in re.search(r"```sh\n(.*?)```", PAGE, re.S)[1].splitlines():
        assert main(shlex.split(command)[1:]) == 0
    assert "replace Unfilled with your values in 1 line" in capsys.readouterr().out
    code = Path("CarAgent.cs").read_text()
    assert 'Observe(sensor, "obs_0[0:2]", 2, Unfilled);' in code and "class CarAgent : Agent" in code
    assert "clip to -1..1" in code and "MLAgentsBridge" not in code


def test_json_has_the_keys_of_the_page(model, capsys):
    assert main(["script", str(model), "Car.cs", "--json"]) == 0
    said = json.loads(capsys.readouterr().out)
    assert (said["class"], said["robot"], said["unfilled"]) == ("Car", False, 3)
    assert all(f"`{key}`" in PAGE for key in said)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_an_unedited_script_is_replaced(model, capsys, encoding, newline):
    code, other = script_of(model, "Car"), shell(Path("Other.onnx"), [[7]], 1)
    for edited in (code.replace("Unfilled);", "1f);", 1), code + "// mine\n", "// mine\n" + code, code[:-2]):
        Path("Car.cs").write_text(edited, encoding, newline=newline)
        assert "it has been edited" in refused(capsys, other, "Car.cs")
    Path("Car.cs").write_text(code, encoding, newline=newline)
    assert "Space Size 7" in script_of(other, "Car")


def test_a_script_of_the_users_own_is_kept_but_an_empty_file_is_not(model, capsys):
    Path("Car.cs").write_text("class Car {}")
    assert "mla-adapt did not write it" in refused(capsys, model, "Car.cs")
    Path("Car.cs").write_text("")
    assert "class Car " in script_of(model, "Car")


def test_a_failed_write_leaves_the_old_script(model, capsys, monkeypatch):
    script_of(model, "Car")
    other = shell(Path("Other.onnx"), [[7]], 1)
    monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    assert "Nothing was changed" in refused(capsys, other, "Car.cs")


@pytest.mark.parametrize(
    "name", ["my car.cs", "3DBall.cs", "a.b.cs", "class.cs", "Agent.cs", "Reset.cs", "😀.cs", ".cs", "Car", "."]
)
def test_a_name_that_no_class_can_have_gets_one_that_works(model, capsys, name):
    (better,) = re.findall(r'Give a name such as "(.*)"', refused(capsys, model, name))
    assert main(["script", str(model), better]) == 0


def test_a_plain_export_gets_a_way_out(model, capsys):
    onnx.save(mlp(ending="Tanh"), "my policy.onnx")
    command = re.search(r"\[not-adapted\].*`mla-adapt (.*)`", refused(capsys, "my policy.onnx", "Car.cs"))[1]
    assert main(shlex.split(command)) == main(["script", "Adapted.onnx", "Car.cs"]) == 0


def test_an_old_model_is_refused_only_if_it_may_hide_branches(model, capsys):
    assert "Space Size 8" in script_of(shell(Path("Ball.onnx"), [[8]], 2, version=2))
    assert "ML-Agents 1.x" in refused(capsys, shell(Path("Wall.onnx"), [[8]], 0, [9], version=2), "Wall.cs")


def test_a_flag_that_cannot_be_found_is_a_warning(model, capsys):
    proto = onnx.load(remembering(Path("Leaky.onnx")))
    proto.metadata_props.add(key="mlagents_bridge.episode_start", value="1")
    onnx.save(proto, model)
    assert main(["script", str(model), "Car.cs"]) == 0
    assert "warning [description-lost]" in capsys.readouterr().out


def test_a_robots_script_is_a_thin_subclass(tmp_path):
    run(tmp_path, policy(11), PLAIN | {"observe": [*PLAIN["observe"], {"height_scan": {"size": 2}}]})
    (model,) = (path for path in tmp_path.glob("*.onnx") if onnx.load(path).producer_name == "mlagents_bridge")
    code = script_of(model)
    assert "class Walker : RobotAgent" in code and len(code.splitlines()) < 30
    assert re.findall(r'Name = "(\w+)".*Stiffness = (\d+)f.*Pose = (\S+)f', code) == [
        ("hip", "30", "0.1"), ("knee", "20", "-0.8"), ("ankle", "10", "0.3")
    ]  # fmt: skip
    assert re.findall(r"new SuppliedTerm\((.*?)\)", code) == ['"height_scan", 2']


def test_a_robots_description_must_fit_its_model(model, capsys):
    shell(model, [[14]], 1, description=Description(rate=50, joints=(Joint("hip"),)))
    assert "does not fit" in refused(capsys, model, "Car.cs")


@given(st.lists(st.sampled_from([(2,), (3, 2), *((c, 4, 4) for c in (1, 2, 3, 4, 6, 10, 12, 40))]), min_size=2), names)
def test_sensor_names_sort_into_the_models_order(shapes, name):
    order = [sensor.sorted_as for sensor in plan_sensors(shapes, [name, "zebra", "Ant"])]
    assert sorted(set(order), key=sort_key) == order


@given(st.text() | names)
def test_a_string_is_one_line_that_reads_back_as_its_text(text):
    assert literal(text).isprintable() and words_of(literal(text)) == set()
    assert eval(literal(text)) == text  # these escapes mean the same in Python


def skeleton(code):
    """The code without comments, and with blanks for strings and for the variables that hold actions."""
    code = re.sub(r'"(?:\\.|[^"\\\n])*"|//.*', "", code)
    return re.sub(r"\w+(?= = actions\.)", "", code).split()


@settings(max_examples=settings.default.max_examples // 3)
@given(st.lists(names.filter(bool), min_size=3, max_size=3))
def test_names_change_only_strings_comments_and_variables(tmp_path_factory, texts):
    folder = tmp_path_factory.mktemp("names")
    for make in (named_robot, named):
        harmless, code = (script_of(make(folder / "m.onnx", each)) for each in (["a", "b", "c"], texts))
        assert code.replace("\n", "").isprintable()
        assert skeleton(code) == skeleton(harmless)
        assert script_of(folder / "m.onnx") == code  # it knows its own script again
    variables = re.findall(r"^ +(?:float|int) (\S+) = actions\.", code, re.M)
    assert len(set(variables) - KEYWORDS - {"actions"}) == 6
    assert all(re.fullmatch("[a-z][A-Za-z0-9_]*", variable) for variable in variables)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return remembering(tmp_path_factory.mktemp("saved") / "m.onnx", "obs_0[2:3]").read_bytes()


@given(data=st.data())
def test_a_damaged_model_gets_a_script_or_a_refusal(saved, tmp_path_factory, data):
    path = tmp_path_factory.mktemp("damaged") / "m.onnx"
    path.write_bytes(data.draw(damaged(saved)))
    try:
        assert "class Walker" in script_of(path)
    except BridgeError:
        assert list(path.parent.iterdir()) == [path]
