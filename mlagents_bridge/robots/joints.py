"""Match the policy's joints with those of the robot file, and give each its numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..errors import SpecError
from ..sources.source import Notes
from ..spec.robot import PerJoint, Robot
from ..spec.tree import shown
from ..text import counted, listed, plain
from ..unity.description import Joint
from .robot_file import RobotFile

_PAST_A_LIMIT = 0.05  # radians; a pose may lie on a limit, and rounded numbers a little past it
_MOST_NAMES = 40


def policy_joints(robot: Robot, file: RobotFile, notes: Notes) -> tuple[str, ...]:
    if robot.joints is None:
        notes.note(
            "assumed-joint-order",
            f"The policy has its joints in the order of {plain(file.path.name)}.",
            fix="If it has another order, as an Isaac Lab policy has, list them under `robot.joints` in a spec.",
        )
        return file.names
    require_joints(robot.joints, file.names, "the policy", plain(file.path.name), robot.place)
    return robot.joints


def require_joints(names: Sequence[str], wanted: Sequence[str], what: str, owner: str, place: str) -> None:
    """`names` must be the joints that `owner` has, in any order."""
    lacking, extra = _without(wanted, names), _without(names, wanted)
    lines = [f"{owner} lacks {listed(extra, _MOST_NAMES)}."] if extra else []
    lines += [f"{what} lacks {listed(lacking, _MOST_NAMES)}."] if lacking else []
    if lines:
        fix = "Use the robot file that the policy was trained with, or correct the names."
        problem = "\n".join([f"{what} and {owner} have different joints.", *(f"- {line}" for line in lines)])
        raise SpecError(problem, "robot-mismatch", place=place, fix=fix)


def _without(names: Sequence[str], others: Sequence[str]) -> list[str]:
    known = set(others)
    return [name[:80] for name in names if name not in known]


def by_name(values: PerJoint, order: Sequence[str], key: str, robot: Robot, file: RobotFile) -> dict[str, float]:
    """A number for each joint of `order`."""
    if isinstance(values, Mapping):
        needed = {*order, *(name for name in values if name in file.names)}
        require_joints(list(values), [x for x in file.names if x in needed], key, plain(file.path.name), robot.place)
        return {name: values[name] for name in order}
    if len(values) not in (1, len(order)):
        problem = f"{key} has {len(values)} numbers, but there are {counted(len(order), 'joint')}: "
        fix = "Give one number, or one for each joint. Check that this is the robot that the policy was trained with."
        raise SpecError(f"{problem}{listed(order, _MOST_NAMES)}.", "robot-mismatch", place=robot.place, fix=fix)
    return dict(zip(order, values * (len(order) // len(values)), strict=True))


def pose_of(robot: Robot, order: Sequence[str], file: RobotFile) -> dict[str, float]:
    if not isinstance(robot.pose, str):
        return by_name(robot.pose or (0.0,), order, "pose", robot, file)
    if robot.pose not in file.keyframes:
        problem = (
            f"{plain(file.path.name)} has no keyframe {shown(robot.pose)}. Its keyframes: {listed(file.keyframes)}."
        )
        fix = "Name one of those, give the scene file that holds the keyframe, or write the pose as numbers."
        raise SpecError(problem, place=robot.place, fix=fix)
    return dict(zip(file.names, file.keyframes[robot.pose], strict=True))


def described_joints(robot: Robot, order: Sequence[str], file: RobotFile, notes: Notes) -> tuple[Joint, ...]:
    """The robot file's joints, with the pose and the gains of training."""
    columns = {"pose": pose_of(robot, order, file)}
    for key in ("stiffness", "damping"):
        if (values := getattr(robot, key)) is not None:
            columns[key] = by_name(values, order, key, robot, file)
            if min(columns[key].values()) < 0:
                raise SpecError(f"{key} cannot be below zero.", place=robot.place, fix="Correct its sign.")
    joints = tuple(replace(x, **{key: column[x.name] for key, column in columns.items()}) for x in file.joints)  # type: ignore[arg-type]
    if file.damped_by_ratio and robot.damping is None:
        problem = f"The damping of {listed(file.damped_by_ratio, 3)} is what MuJoCo 3 makes of `dampratio`."
        notes.note(
            "assumed", problem, fix="Later versions make less of it. To be exact, give `robot.damping` in a spec."
        )
    if outside := [joint.name for joint in joints if not _can_reach_pose(joint)]:
        problem = f"The pose lies outside the limits of {listed(outside)} in {plain(file.path.name)}."
        fix = "Check that the pose is in radians, and that `robot.joints` gives the policy's order of joints."
        notes.warn("doubtful-robot", problem, fix=fix)
    return joints


def _can_reach_pose(joint: Joint) -> bool:
    is_below = joint.low is not None and joint.pose < joint.low - _PAST_A_LIMIT
    return not is_below and (joint.high is None or joint.pose <= joint.high + _PAST_A_LIMIT)
