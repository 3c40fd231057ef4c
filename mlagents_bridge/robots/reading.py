"""Read a robot's joints from an MJCF or URDF file, without MuJoCo and without its meshes."""

from __future__ import annotations

from pathlib import Path

from ..files.xml_text import read_xml
from ..text import plain
from .mjcf import read_mjcf
from .robot_file import ROBOT_XML, RobotFile
from .urdf import read_urdf

_READERS = {"mujoco": read_mjcf, "mujocoinclude": read_mjcf, "robot": read_urdf}


def read_robot(path: Path) -> RobotFile:
    """The root element tells the format, whatever the file is called."""
    root = read_xml(path, ROBOT_XML)
    if root.tag not in _READERS:
        problem = f"the file starts with <{plain(root.tag)}>, so it is neither MJCF (<mujoco>) nor URDF (<robot>)."
        raise root.refuse(problem, "Give the robot's MJCF or URDF file.")
    robot = _READERS[root.tag](root, path)
    if not robot.joints:
        raise root.refuse("the file has no hinge or slide joints.", "Give the file that holds the robot's links.")
    return robot
