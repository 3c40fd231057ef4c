"""Load an MJCF file into MuJoCo, and fit it with the drives that a model describes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import mujoco

from ..errors import BridgeError
from ..files.reading import read_file
from ..files.xml_text import read_xml
from ..robots.mjcf_includes import expand_includes
from ..robots.robot_file import ROBOT_XML, RobotFileError
from ..text import decode, listed, plain
from ..unity.description import Joint

_EVERY_BIT = 2**31 - 1


class MjcfScene:
    """An MJCF file that can be changed in memory."""

    def __init__(self, path: Path) -> None:
        self.name, root = plain(path.name), read_xml(path, ROBOT_XML)
        if root.tag != "mujoco":
            found = "URDF" if root.tag == "robot" else f"XML that starts with <{plain(root.tag)}>"
            fix = "Give the robot's MJCF file, which starts with <mujoco>. MuJoCo Menagerie has one for many robots."
            raise root.refuse(f"this is {found}, and --mjcf takes only MJCF.", fix)
        main = str(path.with_suffix(".xml"))  # MuJoCo takes only this suffix, and only UTF-8
        files = {main: path} | {str(file): file for file in expand_includes(root, path)}
        texts = {name: decode(read_file(file, ROBOT_XML)).encode() for name, file in files.items()}
        try:
            self._spec = mujoco.MjSpec.from_file(main, include=texts)
        except (ValueError, mujoco.FatalError) as error:
            raise self._not_loaded(error) from None

    def compiled(self) -> mujoco.MjModel:
        try:
            return self._spec.compile()
        except (ValueError, mujoco.FatalError) as error:
            raise self._not_loaded(error) from None

    def drive(self, joints: Sequence[Joint]) -> None:
        """Switch the file's actuators off, and add one for each of `joints`. These take the last controls."""
        self._check_joints(joints)
        for actuator in self._spec.actuators:
            actuator.group = 1
        self._spec.option.disableactuator = 1 << 1
        for key in self._spec.keys:
            key.ctrl = []
        blank = mujoco.MjSpec().add_actuator()  # a new actuator starts from the file's defaults, which must not count
        for joint in joints:
            self._spec.joint(joint.name).actfrclimited = False
            drive = self._spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            for name in ("group", "gear", "gaintype", "dyntype", "actdim", "actrange", "actlimited", "inheritrange"):
                setattr(drive, name, getattr(blank, name))
            drive.biastype, drive.ctrllimited = mujoco.mjtBias.mjBIAS_AFFINE, False
            drive.gainprm[0] = stiffness = joint.stiffness or 0.0
            drive.biasprm[:3] = (0.0, -stiffness, -(joint.damping or 0.0))
            drive.forcelimited, drive.forcerange = bool(joint.effort), (-(joint.effort or 0.0), joint.effort or 0.0)
        if self._spec.option.integrator == mujoco.mjtIntegrator.mjINT_EULER and any(j.damping for j in joints):
            self._spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST  # or damping shakes light links

    def add_floor(self) -> None:
        self._spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), contype=_EVERY_BIT, conaffinity=_EVERY_BIT, group=0
        )

    def refuse(self, problem: str, fix: str, code: str = "environment-mismatch") -> BridgeError:
        return RobotFileError(problem, code, place=self.name, fix=fix)

    def _check_joints(self, joints: Sequence[Joint]) -> None:
        """Joints of other objects in the scene, such as a door, do not count as extra."""
        model = self.compiled()
        kinds = {int(mujoco.mjtJoint.mjJNT_HINGE): "hinge", int(mujoco.mjtJoint.mjJNT_SLIDE): "slide"}
        found = {model.joint(at).name: at for at in range(model.njnt) if model.jnt_type[at] in kinds}
        wanted, roots = {joint.name: joint.kind for joint in joints}, model.body_rootid[model.jnt_bodyid]
        robot = {roots[at] for name, at in found.items() if name in wanted} or set(roots)
        faults = {
            "The file lacks": [name for name in wanted if name not in found],
            "The model lacks": [name for name, at in found.items() if name not in wanted and roots[at] in robot],
            "These turn in one and slide in the other:": [
                name for name, kind in wanted.items() if name in found and kinds[model.jnt_type[found[name]]] != kind
            ],
        }
        if details := "".join(f" {words} {listed(names)}." for words, names in faults.items() if names):
            problem = f"this robot does not have the same joints as the model.{details}"
            raise self.refuse(problem, "Give the MJCF file of the robot that the model was adapted for.")

    def _not_loaded(self, error: Exception) -> BridgeError:
        cause = plain(" ".join(str(error).replace("Error: ", "").split())[:400]).rstrip(".")
        fix = "Correct that. If this file is only one part of a scene, give the scene's file."
        if "opening file" in cause or "not found via provider" in cause:
            fix = "Playing needs the meshes and textures, so copy the robot's whole folder, with its subfolders."
        return self.refuse(f"MuJoCo cannot load it: {cause}.", fix, "bad-robot")
