"""A robot in MuJoCo that senses and moves as the Unity rig of a robot model should."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import mujoco
import numpy as np

from ..report import Finding, note
from ..unity.description import Joint
from .mujoco_loading import MjcfScene

_NUDGE = 0.002  # metres by which the robot is moved up or down in search of the ground
_MOST_NUDGES = 2500
_FALLEN_TILT = math.radians(60)
_FALLEN_HEIGHT = 0.5  # of the height at the start
_UNSTABLE = [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}")) for name in ("QPOS", "QVEL", "QACC")]


class SimulatedRobot:
    """It starts at rest in the joints' pose, just above the ground."""

    def __init__(self, path: Path, joints: Sequence[Joint], rate: float) -> None:
        self.findings: list[Finding] = []
        self._scene, self._joints = MjcfScene(path), joints
        self._scene.drive(joints)
        if not self._stand():
            self._scene.add_floor()
            self._note("has no floor under the robot, so a flat one was added.")
            if not self._stand():
                fix = "Give the file of the whole scene, which is often scene.xml, or add collision shapes to the feet."
                raise self._scene.refuse("no part of the robot can touch a floor.", fix, "bad-robot")
        if not self._floats:
            self._note("fixes the robot's base in place, so it can neither walk nor fall.")
        step = self.model.opt.timestep
        if not 1e-6 <= step < math.inf:
            raise self._scene.refuse(f"the time step is {step:g} s.", 'Set <option timestep="0.002"/>.', "bad-robot")
        self._steps = max(1, math.ceil(1 / rate / step - 1e-3))
        self.model.opt.timestep = shorter = 1 / rate / self._steps
        if not math.isclose(shorter, step, rel_tol=1e-3):
            self._note(f"has a time step of {step:g} s. It was made {shorter:.4g} s, to fit between the decisions.")
        self._update()
        self._start, self._facing = self.data.xpos[self.base].copy(), self._axes().copy()
        self._start_height = self._height()

    def sense(self, command: Sequence[float], seconds: float) -> np.ndarray:
        """The sensor of a robot model, without the values that the user's code supplies."""
        velocity = np.zeros(6)
        mujoco.mj_objectVelocity(self.model, self.data, mujoco.mjtObj.mjOBJ_XBODY, self.base, velocity, 1)
        joints = self.data.qpos[self._positions], self.data.qvel[self._speeds]
        return np.concatenate([velocity[3:], velocity[:3], -self._axes()[2], command, *joints, [seconds]])

    def act(self, targets: np.ndarray) -> None:
        """Pull the joints towards `targets` until the next decision."""
        began = self.data.time
        self.data.ctrl[-len(targets) :] = targets
        mujoco.mj_step(self.model, self.data, self._steps)
        if any(self.data.warning[kind].number for kind in _UNSTABLE):  # MuJoCo has quietly started again
            fix = "Check the model's stiffness and damping, or give the file a smaller <option timestep>."
            raise self._scene.refuse(f"the simulation became unstable after {began:.2f} s.", fix, "bad-environment")
        self._update()

    @property
    def travelled(self) -> tuple[float, float]:
        """Metres forward and to the left, as the robot faced at the start."""
        heading = math.atan2(-self._facing[0, 1], self._facing[1, 1])  # from its left, which stays level if it rears up
        x, y, _ = (self.data.xpos[self.base] - self._start).tolist()
        return x * math.cos(heading) + y * math.sin(heading), y * math.cos(heading) - x * math.sin(heading)

    @property
    def has_fallen(self) -> bool:
        """A biped tips over. A quadruped may also sink to its belly and stay level."""
        tipped = self._axes()[2] @ self._facing[2] < math.cos(_FALLEN_TILT)
        return self._floats and bool(tipped or self._height() < _FALLEN_HEIGHT * self._start_height)

    def _stand(self) -> bool:
        """Build the simulation, and put the robot on the ground. Return False if there is none."""
        self.model = model = self._scene.compiled()
        self.data = mujoco.MjData(model)
        ids = [model.joint(joint.name).id for joint in self._joints]
        self._positions, self._speeds = model.jnt_qposadr[ids], model.jnt_dofadr[ids]
        self.base = int(model.body_rootid[model.jnt_bodyid[ids[0]]])
        self.own_geoms, self._ground = model.body_rootid[model.geom_bodyid] == self.base, 0.0
        pose = [joint.pose for joint in self._joints]
        keys = (qpos for qpos in model.key_qpos if np.allclose(qpos[self._positions], pose, atol=1e-4))
        self.data.qpos[:] = next(keys, model.qpos0)  # a keyframe of this pose also says how the base is turned
        self.data.qpos[self._positions] = pose
        free = np.flatnonzero((model.jnt_bodyid == self.base) & (model.jnt_type == mujoco.mjtJoint.mjJNT_FREE))
        self._floats = bool(free.size)
        if not self._floats:
            return True
        height = model.jnt_qposadr[free[0]] + 2
        return self._move_until(True, height, -_NUDGE) and self._move_until(False, height, _NUDGE)

    def _move_until(self, touching: bool, height: int, nudge: float) -> bool:
        for _ in range(_MOST_NUDGES):
            mujoco.mj_fwdPosition(self.model, self.data)
            if self._feel_ground() == touching:
                return True
            self.data.qpos[height] += nudge
        return False

    def _feel_ground(self) -> bool:
        """Remember the lowest point at which the robot touches something else, so that slopes and stairs count."""
        contacts = self.data.contact
        own = self.own_geoms[contacts.geom] & (contacts.geom >= 0)
        heights = contacts.pos[(own[:, 0] != own[:, 1]) & (contacts.dist <= 0), 2]
        if heights.size:
            self._ground = float(heights.min())
        return bool(heights.size)

    def _update(self) -> None:
        """After a step, MuJoCo's positions and velocities of bodies are still those from before it."""
        mujoco.mj_fwdPosition(self.model, self.data)
        mujoco.mj_comVel(self.model, self.data)
        self._feel_ground()

    def _axes(self) -> np.ndarray:
        """The base's axes as columns. So the last row is the world's up, as the base sees it."""
        return self.data.xmat[self.base].reshape(3, 3)

    def _height(self) -> float:
        return float(self.data.subtree_com[self.base, 2]) - self._ground

    def _note(self, text: str) -> None:
        self.findings.append(note("simulation", f"{self._scene.name} {text}", place=self._scene.name))
