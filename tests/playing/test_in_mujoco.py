"""`play --mjcf`, on a small table with four telescopic legs and a flap."""

import json
import math
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest

from mlagents_bridge.cli import main
from mlagents_bridge.playing.model_runner import ModelRunner
from mlagents_bridge.unity.description import Description, Joint, Slot, description_metadata
from tests.playing import models

LEGS = "".join(
    f'<body pos="{x} {y} 0"><joint name="leg{leg}" type="slide" range="0 0.3"/>'
    '<geom size="0.02" pos="0 0 -0.3"/></body>'
    for leg, (x, y) in enumerate([(0.3, 0.2), (0.3, -0.2), (-0.3, 0.2), (-0.3, -0.2)])
)
FLOOR = '<geom type="plane" size="0 0 1"/>'
TABLE = f"""<mujoco><option timestep="0.002"/><default/><worldbody>{FLOOR}
  <body name="top" pos="0 0 2" euler="0 0 90">
    <freejoint/><geom type="box" size="0.2 0.1 0.02" contype="0" conaffinity="0"/>{LEGS}
    <body><joint name="flap" actuatorfrcrange="-0.001 0.001"/><geom size="0.05" pos="0 0 0.1"/></body>
  </body>
</worldbody></mujoco>"""
JOINTS = (  # not in the file's order
    Joint("flap", stiffness=2.0, damping=0.1, pose=0.25),
    *(Joint(f"leg{leg}", "slide", stiffness=1000.0, damping=50.0, pose=0.05) for leg in range(4)),
)
POSE = [joint.pose for joint in JOINTS]
SIZE = 13 + 2 * len(JOINTS)


@pytest.fixture
def play(tmp_path, monkeypatch, capsys):
    """Play a model whose targets never change. The result also has the sensor of each decision, as `seen`."""
    monkeypatch.chdir(tmp_path)
    decide = ModelRunner.decide

    def play(*options, xml=TABLE, targets=POSE, size=SIZE, encoding="utf-8", as_json=True, **described):
        weights = f"Constant<value=float[{size},5] {{{','.join(['0'] * size * 5)}}}>()"
        body = f"w = {weights} b = Constant<value_floats={[float(t) for t in targets]}>() "
        body += "continuous_actions = Gemm(obs_0, w, b)"
        model = onnx.load(models.save("table.onnx", {"obs_0": [size]}, ["continuous_actions"], body, continuous=5))
        description = Description(**{"rate": 50.0, "joints": JOINTS, **described})
        onnx.helper.set_model_props(model, description_metadata(description))
        onnx.save(model, "table.onnx")
        (tmp_path / "table.mjcf").write_text(xml, encoding)
        seen = []
        monkeypatch.setattr(ModelRunner, "decide", lambda *args: seen.append(args[2][0][0]) or decide(*args))
        status = main(["play", "table.onnx", "--mjcf", "table.mjcf", "--seconds", "1", *options, *["--json"] * as_json])
        assert sorted(path.name for path in tmp_path.iterdir()) == ["table.mjcf", "table.onnx"]
        if not as_json:
            return capsys.readouterr().out
        result = json.loads(capsys.readouterr().out)
        assert status == (not result["ok"])
        said = " ".join(f"{finding['code']}: {finding['message']}" for finding in result["findings"])
        return {**result, "seen": np.array(seen), "said": said}

    return play


@pytest.fixture
def mujoco():
    return pytest.importorskip("mujoco")


def test_the_robot_starts_on_the_floor_in_its_pose_and_follows_the_targets(mujoco, play):
    result = play("--command", "0.3", "-0.2", "0.1", targets=[1.0, *POSE[1:]])
    assert (result["fell_at"], result["seconds"], result["said"]) == (None, 1, "")
    assert result["seen"][0] == pytest.approx([*[0] * 8, -1, 0.3, -0.2, 0.1, *POSE, *[0] * 5, 0], abs=1e-6)
    assert result["seen"][:, -1] == pytest.approx(np.arange(50) / 50)
    assert abs(result["seen"][:, 2]).max() < 0.5  # it does not drop from the height of 2 m that the file gives
    weight = 9.81 * 1000 * (0.4 * 0.2 * 0.04 + 4 / 3 * math.pi * 0.05**3)
    assert result["seen"][-1, 12:17] == pytest.approx([1.0, *[0.05 + weight / 4 / 1000] * 4], abs=1e-4)


def test_the_sensor_and_the_distance_are_in_the_robots_own_axes(mujoco, play):
    """Gravity pulls the table over ice, towards the world's y. The table faces that way."""
    ice = '<option gravity="-0.5 1 -9.81"/><default><geom condim="1"/></default>'
    result = play(xml=TABLE.replace("<default/>", ice))
    assert (result["distance"], result["sideways"]) == pytest.approx((0.5, 0.25), abs=0.01)
    assert result["seen"][-1, :2] == pytest.approx([0.98, 0.49], abs=0.01)
    assert play(xml=TABLE.replace("<default/>", ice), as_json=False) == (
        "The robot went 0.50 m forward and 0.25 m to the left in 1 s, and did not fall.\n"
    )


def test_a_nod_shows_in_gravity_and_in_the_angular_velocity(mujoco, play):
    seen = play(targets=[0.25, 0.15, 0.15, 0.05, 0.05])["seen"]
    pitch = math.atan(0.1 / 0.6)
    assert seen[-1, 6:9] == pytest.approx([math.sin(pitch), 0, -math.cos(pitch)], abs=0.005)
    assert seen[:, 3:6].sum(axis=0) / 50 == pytest.approx([0, pitch, 0], abs=0.02)


@pytest.mark.parametrize(
    "actuators",
    [
        '<actuator><position joint="flap" kp="50"/></actuator><keyframe><key name="k" ctrl="1"/></keyframe>',
        '<actuator><motor joint="flap" ctrlrange="1 2"/></actuator>',
        '<default><position kp="9" gear="4" ctrlrange="0 0.01" forcerange="0 0.01" timeconst="1" group="1"/></default>',
    ],
)
def test_the_files_own_actuators_change_nothing(mujoco, play, actuators):
    assert play(xml=TABLE.replace("<default/>", actuators))["seen"] == pytest.approx(play()["seen"])


def test_a_missing_floor_is_added_and_the_time_step_is_made_to_fit(mujoco, play):
    result = play(xml=TABLE.replace(FLOOR, "").replace("0.002", "0.0021"), encoding="utf-16")
    assert "has no floor" in result["said"] and "It was made 0.002 s" in result["said"]
    assert result["seen"] == pytest.approx(play()["seen"])


def test_a_keyframe_of_the_pose_turns_the_base(mujoco, play):
    key = '<keyframe><key qpos="0 0 1 0.995 0.0998 0 0 0.05 0.05 0.05 0.05 0.25"/></keyframe>'
    assert play(xml=TABLE.replace("<default/>", key))["seen"][0, 7] == pytest.approx(-math.sin(0.2), abs=1e-3)


def test_other_objects_in_the_scene_do_not_count(mujoco, play):
    things = '<body pos="5 0 1"><freejoint/><geom size="0.1"/></body><body pos="9 0 2"><joint/><geom size="1"/></body>'
    assert play(xml=TABLE.replace(FLOOR, FLOOR + things))["seen"] == pytest.approx(play()["seen"], abs=1e-4)


def test_sinking_level_is_a_fall_and_ends_the_walk(mujoco, play):
    result = play(joints=tuple(replace(joint, effort=1.0) for joint in JOINTS))
    assert 0.1 < result["fell_at"] == result["seconds"] < 0.3
    assert result["seen"][-1, 8] == pytest.approx(-1)


def test_tipping_over_is_a_fall(mujoco, play):
    result = play(xml=TABLE.replace("<default/>", '<option gravity="9 0 -3"/><default><geom friction="9"/></default>'))
    assert result["fell_at"] < 1
    assert result["seen"][-1, 8] == pytest.approx(-0.5, abs=0.1)


def test_a_fixed_base_is_noted(mujoco, play):
    result = play(xml=TABLE.replace("<freejoint/>", ""))
    assert (result["distance"], result["fell_at"]) == (0, None)
    assert "fixes the robot's base" in result["said"]


def test_supplied_slots_are_zeros_with_a_warning(mujoco, play):
    result = play(size=SIZE + 3, slots=(Slot("obs_0", 0, SIZE, "robot"), Slot("obs_0", SIZE, 3, "height_scan")))
    assert 'zeros-supplied: The model got zeros for 3 values that your own code must supply: "height' in result["said"]
    assert not result["seen"][:, SIZE:].any()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"flap"', '"lid"', 'The file lacks "flap". The model lacks "lid".'),
        ('"flap"', '"flap" type="slide"', 'These turn in one and slide in the other: "flap".'),
        ("<default/>", '<asset><mesh file="top.stl"/></asset>', "Playing needs the meshes"),
        ("<default/>", "<legs/>", "bad-robot: table.mjcf: MuJoCo cannot load it"),
        ("<default/>", '<default><geom contype="0" conaffinity="0"/></default>', "no part of the robot can touch"),
        ('"flap"', '"flap" stiffness="1e7"', "the simulation became unstable after 0.00 s"),
        ("mujoco>", "robot>", "this is URDF, and --mjcf takes only MJCF"),
    ],
)
def test_a_file_that_cannot_be_played_is_refused(mujoco, play, old, new, message):
    result = play(xml=TABLE.replace(old, new))
    assert not result["ok"]
    assert message in result["said"]


@pytest.mark.parametrize(
    ("described", "message"),
    [
        ({"joints": ()}, "is not a robot model, so it does not say which joints it drives. Adapt the original policy"),
        ({"joints": JOINTS[1:]}, "does not have the sensor and the actions for its 4 joints"),
        ({"rate": None}, "does not say how often it decides. Add `rate`"),
        ({"joints": (Joint("flap"), *JOINTS[1:])}, 'gives no stiffness for "flap". Add `stiffness`'),
    ],
)
def test_a_model_that_says_too_little_is_refused(play, described, message):
    assert f"cannot-play: table.onnx {message}" in play(**described)["said"]


def test_without_mujoco_the_extra_is_named(play, monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    assert 'pip install ".[mujoco]"' in play()["said"]


@pytest.mark.parametrize(
    ("options", "message"),
    [("--mjcf a.xml --episodes 2", "--episodes needs --gym"), ("--gym A-v0 --seconds 2", "--seconds needs --mjcf")],
)
def test_an_option_of_another_mode_is_wrong_usage(options, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["play", "table.onnx", *options.split()])
    assert message in capsys.readouterr().err
