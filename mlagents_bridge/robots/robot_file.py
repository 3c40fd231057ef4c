"""What an MJCF or URDF file says of a robot."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .. import limits
from ..errors import BridgeError
from ..files.reading import FileKind
from ..files.xml_text import Element
from ..spec.steps import Numbers
from ..text import quoted
from ..unity.description import Joint


class RobotFileError(BridgeError):
    """A robot's MJCF or URDF file cannot be read."""

    code = "bad-robot"


ROBOT_XML = FileKind(
    "a robot in MJCF or URDF", RobotFileError, limits.XML_BYTES, "Give the robot's MJCF or URDF file.", "Copy it again."
)


@dataclass(frozen=True)
class RobotFile:
    """`joints` are in the file's order, without the floating base, fixed joints and loose objects such as a ball.

    For MJCF that is MuJoCo's order: body by body as they are written, and a body's own joints before its children's.
    For URDF it is the order in which the joints are written. A joint's `pose` is its position as the file draws it.
    """

    path: Path
    joints: tuple[Joint, ...]
    keyframes: Mapping[str, Numbers] = field(default_factory=dict)  # a position for each of `joints`
    included: tuple[Path, ...] = ()
    damped_by_ratio: tuple[str, ...] = ()  # their damping is what MuJoCo 3 makes of `dampratio`; 4.2 makes it less

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(joint.name for joint in self.joints)


def check_names(joints: Iterable[Element]) -> None:
    """Joints are matched by name, so each needs its own."""
    seen: dict[str, Element] = {}
    for joint in joints:
        if not (name := joint.get("name")):
            raise joint.refuse("this joint has no name.", 'Give it one, such as name="left_knee".')
        if (first := seen.setdefault(name, joint)) is not joint:
            problem = f"the joint {quoted(name)} has the same name as the one at {first.place}."
            raise joint.refuse(problem, "Rename one of them.")


def wrong_kind(joint: Element, kind: str) -> BridgeError:
    name = f"the joint {quoted(joint.get('name'))}" if joint.get("name") else "this joint"
    problem = f"{name} is of the type {quoted(kind)}, but apart from one floating base, a joint must turn or slide."
    return joint.refuse(problem, "Remove the joint, or replace it with one joint for each axis.")


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def unit(vector: Iterable[float], element: Element) -> Numbers:
    values = tuple(vector)
    if not 0 < (length := math.hypot(*values)) < math.inf:
        raise element.refuse("an axis or a rotation here has no direction.", "Give it numbers that are not all 0.")
    return tuple(value / length for value in values)
