"""Name the joints of a deploy.yaml, which gives only the numbers of their motors in Unitree's SDK."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from ..robot_file import RobotFile
from .side_file import Names

_SIDES = ("left", "right")
_LEGS = ("FR", "FL", "RR", "RL")
_ARM = ("shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow", "wrist_roll", "wrist_pitch", "wrist_yaw")
_SHIN = ("knee", "ankle_pitch", "ankle_roll")
_LEFT = re.compile(r"^left(?=_)|^l(?=_)|(?<=^[fr])l(?=_)")


def _limbs(parts: Sequence[str], sides: Sequence[str] = _SIDES) -> list[str]:
    return [f"{side}_{part}".lower() for side in sides for part in parts]


_QUADRUPED = _limbs(("hip", "thigh", "calf"), _LEGS)
_G1_LEGS = _limbs(("hip_pitch", "hip_roll", "hip_yaw", *_SHIN))
_H1_LEGS = [*_limbs(("hip_roll", "hip_pitch", "knee"), _SIDES[::-1]), "torso", *_limbs(["hip_yaw"])]
# By motor number, with "" for a number that has no motor. The first whose joints are all in the robot's file is used.
_MOTORS = {
    "Go2-W and B2-W": [*_QUADRUPED, *_limbs(["foot"], _LEGS)],
    "Go2 and other quadrupeds": _QUADRUPED,
    "G1": [*_G1_LEGS, "waist_yaw", "waist_roll", "waist_pitch", *_limbs(_ARM)],
    "G1 with 23 joints": [
        *_G1_LEGS,
        "waist_yaw",
        "",
        "",
        *_limbs(_ARM[:5], ["left"]),
        "",
        "",
        *_limbs(_ARM[:5], ["right"]),
    ],
    "H1-2": [*_limbs(("hip_yaw", "hip_pitch", "hip_roll", *_SHIN)), "torso", *_limbs(_ARM)],
    "H1": [*_H1_LEGS, "", *_limbs(["ankle"]), *_limbs(_ARM[:4], _SIDES[::-1])],
}


def likely_orders(numbers: Sequence[int], robot: RobotFile) -> Iterator[tuple[Names, str]]:
    """The joint of each motor number, and whose order of motors that is. The likelier comes first."""
    names = {name.lower().removesuffix("_joint"): name for name in robot.names}
    for model, motors in _MOTORS.items():
        if all(motor in names for motor in motors if motor):
            if order := joints_of(numbers, [names.get(motor, "") for motor in motors]):
                yield order, f"Unitree's SDK for the {model}"
            break
    if len(numbers) == len(robot.names) and (order := joints_of(numbers, robot.names)):
        yield order, robot.path.name


def joints_of(numbers: Sequence[int], motors: Sequence[str]) -> Names | None:
    """Some files count the numbers that have no motor, and some do not. If every motor is used, only rank matters."""
    present = [motor for motor in motors if motor]
    if len(present) == len(numbers):
        by_number = dict(zip(sorted(numbers), present, strict=True))
    else:
        by_number = {number: motor for number, motor in enumerate(motors) if motor}
    return tuple(by_number[number] for number in numbers) if by_number.keys() >= set(numbers) else None


def outside_limits(pose: Mapping[str, float], robot: RobotFile) -> list[str]:
    slack = 0.05  # trainers randomise the pose a little, and files of one robot differ a little
    return [
        joint.name
        for joint in robot.joints
        if joint.name in pose
        and not (joint.low is None or joint.high is None or joint.low - slack <= pose[joint.name] <= joint.high + slack)
    ]


def lopsided(pose: Mapping[str, float]) -> list[str]:
    """The left joints that are not bent as far as their right twins."""
    bent = {name.lower(): abs(angle) for name, angle in pose.items()}
    twins = {name: _LEFT.sub(lambda left: "right" if left[0] == "left" else "r", name.lower()) for name in pose}
    return [name for name, twin in twins.items() if twin in bent and abs(bent[twin] - abs(pose[name])) > 0.05]
