"""Read the joints of a URDF file. A mimic joint counts as a joint of its own, as it does in the simulators' sensors."""

from __future__ import annotations

from pathlib import Path

from ..files.xml_text import Element
from ..text import plain
from ..unity.description import Joint
from .robot_file import RobotFile, check_names, finite, unit, wrong_kind

_KINDS = {"revolute": "hinge", "continuous": "hinge", "prismatic": "slide"}


def read_urdf(root: Element, path: Path) -> RobotFile:
    _refuse_xacro(root, path)
    joints = root.all("joint")
    moving = [joint for joint in joints if joint.get("type") in _KINDS]
    parents = {_part(joint, "child").get("link"): joint for joint in joints}
    for joint in joints:
        kind = joint.get("type")
        if kind not in (*_KINDS, "fixed") and (kind != "floating" or _part(joint, "parent").get("link") in parents):
            raise wrong_kind(joint, kind)
    check_names(moving)
    return RobotFile(path, tuple(map(_joint, moving)))


def _refuse_xacro(root: Element, path: Path) -> None:
    in_joints = (element for joint in root.all("joint") for element in joint.walk())
    macros = [element for element in root.walk() if element.tag.startswith("xacro:")]
    macros += [element for element in in_joints if any("${" in value for value in element.attributes.values())]
    if macros:
        fix = f'Expand it with `pip install xacro` and `xacro "{plain(path.name)}" -o expanded.urdf`, and give that.'
        raise macros[0].refuse("this is a xacro file, which is a template for a URDF file.", fix)


def _joint(joint: Element) -> Joint:
    limit, dynamics = _part(joint, "limit"), _part(joint, "dynamics")
    low, high = _number(limit, "lower"), _number(limit, "upper")
    is_limited = joint.get("type") != "continuous" and low < high
    return Joint(
        joint.get("name"),
        _KINDS[joint.get("type")],
        low=finite(low) if is_limited else None,
        high=finite(high) if is_limited else None,
        effort=finite(abs(_number(limit, "effort"))) or None,  # CAD exporters write 0 where nobody gave a limit
        body=_part(joint, "child").get("link"),
        axis=unit(_part(joint, "axis").numbers("xyz", 3, 3) or (1.0, 0.0, 0.0), joint),
        passive_damping=finite(_number(dynamics, "damping")) or 0.0,
        friction=finite(_number(dynamics, "friction")) or 0.0,
    )


def _part(joint: Element, tag: str) -> Element:
    return next(iter(joint.all(tag)), Element(tag, {}, joint.place, joint.error))


def _number(element: Element, name: str) -> float:
    return (element.numbers(name, 1, 1) or (0.0,))[0]
