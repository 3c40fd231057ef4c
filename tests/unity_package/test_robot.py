"""RobotAgent's plain C#: binding, drives, the sensor and timing. tests/physx has it walk."""

import math
from dataclasses import replace

import numpy as np
import pytest

from mlagents_bridge.robots.sensor import RobotSensor
from mlagents_bridge.spec.robot import Term
from mlagents_bridge.unity.description import Joint
from mlagents_bridge.unity.timing import timing_for
from tests.unity_package.robot_core import SOURCE, running

KNEE = Joint("knee", "hinge", -math.pi / 6, math.pi / 2, 30, 100, 2, math.pi / 4, "shin", (0, 1, 0), 0.5)
LIFT = Joint("lift", "slide", 0, 0.4, None, 500, 20, 0.1, "mast", (0, 0, 1))
# The bodies are as URDF-Importer makes them: a hinge about the robot's left has its anchor along Unity's right.
BASE = {"name": "base", "motion": "Fixed"}
SHIN = {"name": "shin", "joint": "knee", "motion": "Turns", "axis": [1, 0, 0]}
MAST = {"name": "mast", "joint": "lift", "motion": "Slides", "axis": [0, 1, 0]}
STILL = {
    **{"right": [1, 0, 0], "up": [0, 1, 0], "forward": [0, 0, 1], "gravity": [0, -9.81, 0]},
    **{"velocity": [0, 0, 0], "angular_velocity": [0, 0, 0], "positions": [0, 0], "velocities": [0, 0]},
    "command": {},
}
SET_UP = {"SpaceSize": 20, "StackedVectors": 1, "ContinuousActions": 2, "HasRequester": True}


@pytest.fixture(scope="module")
def process(with_core):
    with running(with_core(SOURCE)) as core:
        yield core


@pytest.fixture
def core(process):
    assert process.bind([KNEE, LIFT], [BASE, MAST, SHIN])["Problem"] is None
    return process


def observe(core, **state):
    return core.ask("observe", **STILL | state)


def drive_of(core, joint, body):
    binding = core.bind([joint], [BASE, body])
    assert binding["Problem"] is None
    return binding["Drives"][0]


def test_a_hinge_gets_degrees_but_keeps_its_gains(core):
    assert drive_of(core, KNEE, SHIN) == pytest.approx(
        {"BodyIndex": 1, "IsReversed": False, "IsLimited": True, "LowerLimit": -30, "UpperLimit": 90}
        | {"Stiffness": 100, "Damping": 2.5, "ForceLimit": 30, "StartPosition": math.pi / 4, "StartTarget": 45}
    )


def test_a_sliding_joint_stays_in_metres(core):
    drive = drive_of(core, LIFT, MAST)
    assert [drive[key] for key in ("LowerLimit", "UpperLimit", "StartTarget")] == pytest.approx([0, 0.4, 0.1])
    assert not drive["IsReversed"] and drive["ForceLimit"] > 1e30


def test_a_joint_without_limits_is_free(core):
    assert not drive_of(core, replace(KNEE, low=None, high=None), SHIN)["IsLimited"]


def test_targets_are_not_clipped_to_the_limits(core):
    assert core.ask("targets", actions=[math.pi, -2]) == pytest.approx([180, -2])


def test_gains_that_the_model_lacks_come_from_the_rig(core):
    drive = drive_of(core, replace(KNEE, stiffness=None, damping=None), SHIN | {"stiffness": 7, "damping": 3})
    assert (drive["Stiffness"], drive["Damping"]) == (7, 3)


def test_a_reversed_anchor_reverses_everything(core):
    drive = drive_of(core, KNEE, SHIN | {"axis": [-1, 0, 0]})
    keys = ("LowerLimit", "UpperLimit", "StartTarget", "StartPosition")
    assert [drive[key] for key in keys] == pytest.approx([-90, 30, -45, -math.pi / 4])
    assert core.ask("targets", actions=[math.pi / 2]) == pytest.approx([-90])
    assert observe(core, positions=[1], velocities=[2])["Values"][12:14] == [-1, -2]


def test_an_unknown_axis_is_taken_as_it_is(core):
    assert not drive_of(core, replace(KNEE, axis=()), SHIN | {"axis": [0, 0, -1]})["IsReversed"]


def test_the_importers_joint_name_wins_over_the_objects_name_and_that_over_the_links(core):
    held = SHIN | {"joint": None, "stiffness": 1}
    bodies = [BASE, held, held | {"name": "knee"}, SHIN | {"name": "renamed"}]
    assert [core.bind([KNEE], bodies[:count])["Drives"][0]["BodyIndex"] for count in (2, 3, 4)] == [1, 2, 3]


@pytest.mark.parametrize(
    ("joints", "bodies", "words"),
    [
        ([KNEE, LIFT], [], "lacks these joints: knee, lift."),
        ([KNEE], [SHIN, SHIN], "exactly one object each: knee."),
        ([KNEE, replace(KNEE, name="twist")], [SHIN], "exactly one object each: knee, twist."),
        ([KNEE], [SHIN | {"motion": "Ball"}], "wrong Articulation Joint Type: knee."),
        ([LIFT], [MAST | {"motion": "Turns"}], "wrong Articulation Joint Type: lift."),
        ([KNEE], [SHIN | {"axis": [0.8, 0.6, 0]}], "another axis in the rig than in the model: knee."),
        ([replace(KNEE, stiffness=None)], [SHIN], "gives a stiffness for these joints: knee."),
        ([KNEE], [SHIN, MAST], "would hang limp: mast."),
        ([replace(KNEE, name="{0}", body="")], [], "lacks these joints: {0}."),
    ],
)
def test_a_rig_that_does_not_fit_is_refused_by_name(core, joints, bodies, words):
    (line,) = core.bind(joints, [BASE, *bodies])["Problem"].splitlines()
    assert words in line


def test_all_of_a_rigs_faults_are_told_at_once(core):
    missing, limp = core.bind([KNEE], [BASE, MAST])["Problem"].splitlines()
    assert "knee" in missing and "mast" in limp


def test_each_value_is_in_the_slot_that_the_model_reads(core):
    core.bind([KNEE, LIFT], [BASE, MAST, SHIN], supplied={"scan": 2, "height": 1})
    terms = [Term("scan", size=2), Term("height", size=1)]
    own, supplied = RobotSensor(["knee", "lift"], ["knee", "lift"], 2).slots(terms)
    values = observe(
        core,
        **{"velocity": [1, 2, 3], "angular_velocity": [4, 5, 6], "positions": [7, 8], "velocities": [9, 10]},
        command={"forward": 11, "left": 12, "turnLeft": 13},
        supply={"scan": [14, 15], "height": [16]},
    )["Values"]
    assert {slot.name: values[slot.start : slot.start + slot.size] for slot in [*own.values(), *supplied]} == {
        **{"linear_velocity": [3, -1, 2], "angular_velocity": [-6, 4, -5], "gravity": [0, 0, -1]},
        **{"command": [11, 12, 13], "joint_positions": [7, 8], "joint_velocities": [9, 10], "episode_time": [0]},
        **{"scan": [14, 15], "height": [16]},
    }
    assert len(values) == 20


def test_vectors_are_in_the_frame_of_the_base(core):
    """It lies on its face with its head along z. It drops, and spins clockwise as seen from above."""
    prone = {"forward": [0, -1, 0], "up": [0, 0, 1], "velocity": [0, -2, 0], "angular_velocity": [0, 3, 0]}
    assert observe(core, **prone)["Values"][:9] == [2, 0, 0, 3, 0, 0, 1, 0, 0]


def test_without_gravity_down_is_still_down(core):
    assert observe(core, gravity=[0, 0, 0])["Values"][6:9] == [0, 0, -1]


def test_each_episode_counts_its_time_from_zero(core):
    for _ in range(2):
        seen = [observe(core) for _ in range(3)]
        np.testing.assert_allclose([each["Values"][-1] for each in seen], [0, 0.02, 0.04], rtol=1e-6)
        assert not seen[0]["IsAtStart"] and core.ask("restart")


@pytest.mark.parametrize(("supply", "found"), [({}, "null"), ({"scan": [1, 2]}, "an array of size 2")])
def test_a_supplied_term_must_be_filled_in(core, supply, found):
    core.bind([KNEE], [BASE, SHIN], supplied={"scan": 3})
    assert f'"scan" of size 3, but Supply returned {found}.' in observe(core, supply=supply)["Problem"]


@pytest.mark.parametrize("rate", [5, 10, 30, 50, 60, 100, 200, 500])
@pytest.mark.parametrize("timestep", [0.02, 1 / 60, 0.005, 0.004, 0.003, 0.002, 0.0005])
def test_the_timing_is_the_one_that_mla_adapt_recommends(core, rate, timestep):
    timing = core.ask("timing", rate=rate, timestep=timestep)
    assert (timing["Timestep"], timing["Period"]) == pytest.approx(timing_for(rate, timestep, is_robot=True))
    assert core.ask("check_timing", rate=rate, timestep=timing["Timestep"], period=timing["Period"]) is None


def test_a_wrong_rate_is_told_with_the_right_settings(core):
    assert core.ask("check_timing", rate=50, timestep=0.02, period=5) == (
        "The model must decide 50 times a second, but Fixed Timestep 0.02 and Decision Period 5 give 10. "
        "Use Fixed Timestep 0.005 and Decision Period 4."
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"SpaceSize": 17}, "Space Size is 17 in Behavior Parameters, but the model needs 20."),
        ({"StackedVectors": 2}, "Stacked Vectors is 2"),
        ({"ContinuousActions": 0}, "Continuous Actions is 0"),
        ({"DiscreteBranches": 1}, "Discrete Branches is 1"),
        ({"HasRequester": False}, "no Decision Requester"),
        ({"OtherComponents": 1}, "sensor or actuator component"),
    ],
)
def test_a_wrong_setting_in_the_inspector_is_named(core, change, words):
    core.bind([KNEE, LIFT], [BASE, MAST, SHIN], supplied={"scan": 3})
    assert core.ask("check_behavior", **SET_UP) is None
    assert words in core.ask("check_behavior", **SET_UP | change)
