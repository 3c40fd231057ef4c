"""RobotAgent's plain C# walks four public robots in PhysX. `.ci/physx` runs this, and plain `pytest` does not."""

import contextlib
import functools
import json
import math
import os
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
import pytest
import sapien.core as sapien
from transforms3d.euler import euler2quat
from transforms3d.quaternions import quat2mat

from mlagents_bridge.cli import main
from mlagents_bridge.playing.in_mujoco import walk as walk_in_mujoco
from mlagents_bridge.playing.model_runner import AgentModel, ModelRunner
from mlagents_bridge.playing.mujoco_robot import SimulatedRobot
from tests.csharp import CORE, compiled
from tests.physx.rig import FORWARD, MIRROR, UP, PhysxRig, mirrored
from tests.unity_package.robot_core import SOURCE, running

ROBOTS = ["g1-isaac-lab", "g1-mjlab", "g1-legged-gym", "go1-playground"]
SECONDS, SPEED, UNITY_TIMESTEP = 20, 0.5, 0.02
COMMAND = {"forward": SPEED, "left": 0, "turnLeft": 0}
HEADING = euler2quat(0, 0, 2)  # so that the base's frame is not the world's
MISTAKES = {  # each is an edit to the C#
    "angular sign": ("state.Base.Angular(state.AngularVelocity)", "state.Base.Linear(state.AngularVelocity)"),
    "gains per degree": (
        *("m_Joint.Stiffness ?? m_Body", "m_Joint.Stiffness / DegreesPerRadian ?? m_Body"),
        *("m_Joint.PassiveDamping) ??", "m_Joint.PassiveDamping) / DegreesPerRadian ??"),
    ),
    "targets in radians": ("=> m_Sign * action * (m_Joint.Slides ? 1 : DegreesPerRadian)", "=> m_Sign * action"),
    "Controller's friction": ("JointFriction = 0", "JointFriction = 10", "BodyDamping = 0", "BodyDamping = 10"),
}


class Walk(NamedTuple):
    metres: float
    fell_at: float | None

    def is_good(self, in_mujoco):
        return self.fell_at is None and self.metres >= 0.8 * in_mujoco

    def __str__(self):
        return f"{self.metres:.2f} m" + (f", fell at {self.fell_at:.2f} s" if self.fell_at else "")


class Robot:
    def __init__(self, name, model):
        folder = Path(os.environ["MLA_SHARED"]).resolve(strict=True) / "cases" / "robots" / name
        policy, _, *options = json.loads((folder / "run.json").read_text())["run"]
        with contextlib.chdir(folder):
            assert main([policy, str(model), *options]) == 0
        self.name, self.file, self.model = name, folder / "robot.xml", AgentModel(model, deterministic=True)
        self.joints, self.rate = self.model.description.joints, self.model.description.rate
        report = walk_in_mujoco(ModelRunner(self.model, 0), self.file, (SPEED, 0, 0), SECONDS, False, lambda *_: None)
        assert report.fell_at is None and report.distance > 0.8 * SPEED * SECONDS
        self.in_mujoco = report.distance

    def built(self, core, **options):
        """As RobotAgent leaves it for the first decision, and the Decision Period."""
        timing = core.ask("timing", rate=self.rate, timestep=UNITY_TIMESTEP)
        rig = PhysxRig(self.file, timing["Timestep"], core.ask("physics"), **options)
        binding = core.bind(self.joints, rig.bodies, self.rate)
        assert binding["Problem"] is None
        rig.configure(binding["Drives"])
        return rig, timing["Period"]

    def walk(self, core, **options):
        rig, period = self.built(core, **options)
        rig.articulation.set_root_pose(start := mirrored(np.zeros(3), HEADING))
        rig.add_floor()
        runner, ahead, seconds = ModelRunner(self.model, 0), quat2mat(start.q) @ FORWARD, 0
        while seconds < SECONDS - 1e-3:
            sensor = core.ask("observe", command=COMMAND, **rig.state())["Values"]
            actions = runner.decide([0], [np.array([sensor])], np.ones((1, 0))).continuous[0]
            rig.set_targets(core.ask("targets", actions=actions))
            for _ in range(period):
                rig.scene.step()
                seconds += rig.scene.timestep
            place, tilt = rig.root.pose.p, quat2mat(rig.root.pose.q) @ UP @ UP
            if not (tilt > math.cos(math.radians(60)) and place @ UP > rig.floor / 2):
                return Walk(place @ ahead, seconds)
        return Walk(place @ ahead, None)


@pytest.fixture(scope="module", params=ROBOTS)
def robot(request, tmp_path_factory):
    return Robot(request.param, tmp_path_factory.mktemp("model") / "robot.onnx")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    @functools.cache
    def program(*edits):
        folder, texts = tmp_path_factory.mktemp("cs"), {path.name: path.read_text() for path in CORE.glob("*.cs")}
        for right, wrong in zip(edits[::2], edits[1::2], strict=True):
            (name,) = [name for name, text in texts.items() if right in text]
            texts[name] = texts[name].replace(right, wrong)
        for name, text in texts.items():
            (folder / name).write_text(text)
        return compiled(folder, SOURCE, *folder.glob("*.cs"))

    return program


@pytest.fixture
def walks_well(robot, program, capsys):
    def walks_well(label, edits=(), **options):
        with running(program(*edits)) as core:
            walk = robot.walk(core, **options)
        with capsys.disabled():
            print(f"\n{robot.name}, {label}: {walk} (MuJoCo: {robot.in_mujoco:.2f} m)", end=" ")
        return walk.is_good(robot.in_mujoco)

    return walks_well


def test_the_robot_stays_up_and_goes_nearly_as_far_as_in_mujoco(walks_well):
    assert walks_well("as it is")


def test_so_does_a_rig_with_every_other_anchor_reversed(robot, walks_well):
    assert walks_well("reversed anchors", reversed_joints=[joint.name for joint in robot.joints[::2]])


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_in_the_csharp_fails_the_walk(walks_well, mistake):
    assert not walks_well(mistake, MISTAKES[mistake])


def test_the_sensor_is_mujocos_for_the_same_motion(robot, program):
    assert sensor_error(robot, program()) < 0.02
    assert sensor_error(robot, program(*MISTAKES["angular sign"])) > 1


def sensor_error(robot, program):
    """Only the links' places go from PhysX to MuJoCo, which works out the velocities from two of them."""
    random, twin = np.random.default_rng(0), SimulatedRobot(robot.file, robot.joints, robot.rate)
    with running(program) as core:
        rig, _ = robot.built(core, reversed_joints=[joint.name for joint in robot.joints[::3]])
        rig.scene.set_timestep(step := 0.001)
        rig.articulation.set_root_pose(sapien.Pose(q=euler2quat(0.5, -0.7, 2)))
        rig.articulation.set_root_velocity([0.5, -1, 1.5])
        rig.articulation.set_root_angular_velocity([1, 2, -1.5])
        rig.articulation.set_qvel(random.uniform(-1, 1, len(robot.joints)))
        for _ in range(5):
            before = places_for(twin.model, rig)
            rig.scene.step()
        sensor = core.ask("observe", command=COMMAND, **rig.state())["Values"]
    twin.data.qpos[:] = places_for(twin.model, rig)
    mujoco.mj_differentiatePos(twin.model, twin.data.qvel, step, before, twin.data.qpos)
    mujoco.mj_forward(twin.model, twin.data)
    return np.abs(sensor - twin.sense((SPEED, 0, 0), 0)).max()


def places_for(model, rig):
    """MuJoCo's qpos, from how each link of the rig is turned against its parent."""
    turns = {link.name: MIRROR.T @ quat2mat(link.pose.q) @ MIRROR for link in rig.links}
    qpos, quaternion = np.zeros(model.nq), np.zeros(4)
    qpos[:3] = MIRROR.T @ rig.root.pose.p
    mujoco.mju_mat2Quat(qpos[3:7], turns[rig.root.name].ravel())
    for joint in map(model.joint, range(1, model.njnt)):
        body = model.body(joint.bodyid[0])
        at_zero = turns[model.body(body.parentid[0]).name] @ quat2mat(body.quat)
        mujoco.mju_mat2Quat(quaternion, (at_zero.T @ turns[body.name]).ravel())
        qpos[joint.qposadr] = 2 * math.atan(quaternion[1:] @ joint.axis / quaternion[0])
    return qpos
