"""What the readers of side files have in common."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...errors import BridgeError, SpecError
from ...sources.settings import Settings
from ...sources.source import Notes, Source
from ...spec.robot import Robot, Term
from ...spec.tree import shown
from ...text import counted, listed, plain
from ..robot_file import RobotFile

Names = tuple[str, ...]
ByJoint = Mapping[str, float]
JOINTS_LINE = "joints: [FIRST_JOINT, SECOND_JOINT, ...]"
NO_CLIP = (-math.inf, math.inf)


class JointTarget(NamedTuple):
    """What one action does: target = offset + scale * action, within `clip`."""

    joint: str
    scale: float
    offset: float | None  # None for the pose
    clip: tuple[float, float] = NO_CLIP


class Observed(NamedTuple):
    terms: tuple[Term, ...]
    history: int | None = None  # of the whole input
    has_steps: bool = True  # whether the file records scales and history at all


@dataclass
class Circumstances:
    """What every reader may look at. `order` and `driven` are filled in as soon as they are known."""

    source: Source
    robot: RobotFile
    stated: Robot
    agent: Settings | None = None  # params/agent.yaml
    motors: Names | None = None  # the motors of Unitree's SDK, if a file names them
    order: Names | None = None  # the simulator's joints
    driven: Names | None = None  # the joint of each action


class SideFile:
    """Each method reads one thing when it is asked for, and gives None if this file does not settle it."""

    def __init__(self, name: str, known: Circumstances) -> None:
        self.name, self.known, self.notes = name, known, Notes()

    def order(self) -> Names | None:
        return None

    def rate(self) -> float | None:
        return None

    def pose(self) -> ByJoint | None:
        return None

    def gains(self, key: str) -> ByJoint | None:
        """`key` is "stiffness" or "damping"."""
        return None

    def targets(self) -> list[JointTarget] | None:
        return None

    def observed(self) -> Observed | None:
        return None

    def assume(self, problem: str, fix: str = "") -> None:
        self.notes.note("assumed", problem, place=self.name, fix=fix)

    def renamed(self, names: Names) -> Names:
        """The file's own joints, or the spec's if it lists as many."""
        stated = self.known.stated.joints
        return stated if stated and len(stated) == len(names) else names

    def own_order(self) -> Names | None:
        """The joints as the file itself names them."""
        return None

    def check_action_type(self, section: Settings, key: str, kind: str, *, custom: bool) -> None:
        """A `custom` class may well set joint targets. If the spec gives their scale, we take its word."""
        if not custom and kind == "JointPositionAction":
            return
        if custom and self.known.stated.action_scale is not None:
            self.assume(f"The action {shown(kind)} is taken to do nothing but set the targets as the spec says.")
            return
        problem = f"is the action type {shown(kind)}, but only the trainer's own JointPositionAction can be read"
        fix = "Adapt the policy without a robot file, and apply its actions in your own code."
        if custom:
            fix = ask(
                "If the targets are pose + scale * action, give that scale.",
                "action_scale: NUMBER",
                "action_joints: [JOINT, ...]  # only if the policy moves just some of the joints",
            )
        raise section.refuse(key, problem, fix, "unknown-action-type")


def ask(why: str, *lines: str) -> str:
    """The way out for something that only the user can tell."""
    return "\n".join(
        [f"{why} Put this in a spec file, and pass it as --spec:", "  robot:", *(f"    {x}" for x in lines)]
    )


def unsettled(place: str, problem: str, why: str, *lines: str) -> SpecError:
    return SpecError(problem, "open-choice", place=place, fix=ask(why, *lines))


def ask_for_terms(place: str, problem: str, *other_lines: str) -> SpecError:
    line = "observe: [angular_velocity, gravity, command, joint_positions, joint_velocities, previous_action]"
    return unsettled(
        place, problem, "List your own terms, in the order in which training joined them.", line, *other_lines
    )


def other_joints(place: str, problem: str, robot: RobotFile) -> BridgeError:
    """`problem` is a sentence without its full stop."""
    has = f"{plain(robot.path.name)} has {counted(len(robot.names), 'joint')}: {listed(robot.names, 40)}."
    fix = "Give the file of the robot that the policy was trained on."
    return SpecError(f"{problem}. {has}", "robot-mismatch", place=place, fix=fix)


def unless_zero(names: Sequence[str], gains: Sequence[float]) -> ByJoint | None:
    """The simulator reports gains of 0 for motors that the trainer computes itself."""
    return dict(zip(names, gains, strict=True)) if any(gains) else None
