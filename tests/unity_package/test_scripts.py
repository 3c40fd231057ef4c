"""The scripts of `mla-adapt script` compile as C# 7.3 without a warning, and run against stand-ins for ML-Agents."""

import json
import random
import re
import shutil
from pathlib import Path

import pytest

from mlagents_bridge.unity.description import Description, Slot
from tests.csharp import CORE, dotnet
from tests.scripting.models import PIECES, WORDS, named, named_robot, remembering, script_of, shell

pytestmark = pytest.mark.slow

HERE = Path(__file__).parents[1] / "scripting"
SHAPES = [[2], [3, 4, 6], [4, 5, 7], [2], [4, 5, 7], [3, 2], *[[1]] * 6]
RANDOM = random.Random(0)
TEXTS = [*WORDS, *PIECES, *WORDS[-9:], *("".join(RANDOM.choices(PIECES + WORDS[-9:], k=4)) for _ in range(200))]
CAR = Description(
    slots=(Slot("obs_0", 0, 3, "position"), Slot("obs_0", 3, 1, "fuel"), Slot("continuous", 0, 1, "steer left"),
           Slot("continuous", 1, 2, "wheel"), Slot("discrete", 1, 1, "gear")),
    rate=25,
)  # fmt: skip


def filled(code, *values):
    rest = iter(values)
    return re.sub(r"(?<=, )Unfilled\w*(?=\);)|(?<=return )Unfilled", lambda _: next(rest), code)


@pytest.fixture(scope="module")
def play(tmp_path_factory, with_core):
    folder = tmp_path_factory.mktemp("scripts")
    car = shell(folder / "car.onnx", [[4]], 3, [2, 5], CAR)
    many = shell(folder / "many.onnx", SHAPES, 100)
    sample = Path(shutil.copy(HERE.parents[1] / "unity_sample/Models/CartPole.onnx", folder))
    joint = {"kind": "slide", "low": -1e-7, "high": 1e300, "stiffness": 40, "pose": -0.3, "axis": (0, 1, 0)}
    position = "new Vector3 { x = 1, y = 2, z = 3 }"
    models = {
        "Bare": (car,),
        "Car": (car, position, "4"),
        "Short": (car, "1, 2", "true"),
        "BareMany": (many,),
        "Many": (many, "1, 2", "3, 4", "new List<float[]> { new[] { 5f, 6f } }", *map(str, range(7, 13))),
        "Images": (shell(folder / "images.onnx", [[4, 2, 2], [2, 2, 2]], 1),),
        "Released": (sample, "7, 8"),
        "Flag": (remembering(folder / "flag.onnx", "obs_0[2:3]"), "7, 8"),
        "Clock": (remembering(folder / "time.onnx", {"time": "obs_0[2:3]"}), "7, 8"),
        "Leaky": (remembering(folder / "leaky.onnx"), "7, 8, 9"),
        "Names": (named(folder / "names.onnx", TEXTS),),
        "NamesRobot": (named_robot(folder / "robot.onnx", TEXTS),),
        "Slider": (named_robot(folder / "slider.onnx", ["lift"], **joint), "new[] { 5f }"),
    }
    for name, (model, *values) in models.items():
        code = script_of(model, name)
        if name == "Car":
            code = code.replace("// Use the actions", "RunScripts.Received = new[] { steerLeft, wheel1, gear }; //")
            code = code.replace("// actionMask", "actionMask")
        (folder / f"{name}.cs").write_text(filled(code, *values) if values else code, encoding="utf-8")
    program = with_core(*folder.glob("*.cs"), *HERE.glob("*.cs"))
    return lambda name, mistake="none": json.loads(dotnet(program, feed=f"{name} {mistake}\n")[0])


def test_a_filled_script_sets_itself_up_and_passes_values_on_without_an_error(play):
    ran = play("Car")
    assert (ran["Errors"], ran["DecisionPeriod"], ran["shapes"], ran["Requests"]) == ([], 2, [[4]], 0)
    assert (ran["seen"], ran["Received"]) == ([[1, 2, 3, 4]] * 4, [10, 12, 4])


def test_several_sensors_come_in_the_models_order(play):
    ran = play("Many")
    assert (ran["Errors"], ran["shapes"], ran["seen"][0]) == ([], SHAPES, list(range(1, 13)))


@pytest.mark.parametrize(
    ("name", "mistake", "words", "plays_on"),
    [
        ("Bare", "none", 'ready. "position" is still unfilled', True),
        ("BareMany", "none", 'Obs_05" is still unfilled', True),
        ("Short", "none", '"position" has size 3, but CollectObservations gives it 2', True),
        ("Car", "period", "needs 25 decisions a second, but the agent makes 10. Set Fixed Timestep to 0.02", True),
        ("Car", "timestep", "makes 50", True),
        ("Car", "size", "needs Space Size 4. The agent's sensors, sorted by name, are: VectorSensor_size5 [5]", False),
        ("Car", "stacks", "StackingSensor_size2_VectorSensor_size4 [8]", False),
        ("Car", "continuous", "but Behavior Parameters has 4 Continuous Actions", False),
        ("Car", "branches", "sizes [2, 5], but Behavior Parameters has 3 Continuous Actions and", False),
        ("Car", "model", "It has no model", False),
        ("Many", "size", "VectorSensor_size1", False),
        ("Many", "swap", "sorted by name, are:", False),
        ("Many", "camera", "has no camera", False),
        ("Images", "none", "Then_Obs_1 (an image of width 2, height 2 and 2 channels)", False),
    ],
)
def test_a_mistake_gets_one_error(play, name, mistake, words, plays_on):
    ran = play(name, mistake)
    (error,) = ran["Errors"]
    assert words in error and ran["enabled"] == plays_on


@pytest.mark.parametrize(
    ("name", "values", "requests"),
    [("Flag", [1, 0, 1, 0], 0), ("Released", [1, 0, 1, 0], 0), ("Clock", [0, 0.1, 0, 0.1], 0), ("Leaky", [9] * 4, 2)],
)
def test_memory_starts_afresh_in_each_episode(play, name, values, requests):
    ran = play(name)
    assert ([seen[2] for seen in ran["seen"]], ran["Requests"], ran["Errors"]) == (pytest.approx(values), requests, [])


def test_names_arrive_as_the_same_text(play):
    texts = [text.replace("\ud800", "\ufffd") for text in TEXTS]  # as .NET's JSON writes half a character
    (error,) = play("Names")["Errors"]
    assert [text for text in texts if f'"{text}" is still unfilled' not in error] == []
    model = play("NamesRobot")["Model"]
    assert [(joint["Name"], joint["Body"]) for joint in model["Joints"]] == [(text, text) for text in texts]
    assert len({term["Name"] for term in model["Supplied"]}) == len(texts)


def test_a_robots_script_holds_its_description(play):
    ran = play("Slider")
    (joint,) = ran["Model"]["Joints"]
    assert (ran["Model"]["Rate"], ran["Model"]["ObservationSize"], ran["Values"]) == (50, 16, [[5]])
    assert (joint["Slides"], joint["Axis"]["Y"], joint["Effort"], joint["High"] > 1e38) == (True, 1, None, True)
    assert (joint["Low"], joint["Stiffness"], joint["Pose"]) == (-1e-7, 40, -0.3)


def test_the_stand_in_for_robot_agent_has_the_real_members():
    members = re.findall(r"protected .*", (HERE / "StandIns.cs").read_text().partition("class RobotAgent")[2])
    real = (CORE.parent / "RobotAgent.cs").read_text(encoding="utf-8")
    assert [member in real for member in members] == [True, True]
