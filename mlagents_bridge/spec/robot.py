"""The `robot` section of a spec. A trainer's side files are read into the same types."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .steps import Clip, Numbers, Placed

# One number for all joints, a number for each in the policy's order, or numbers by the joints' names.
PerJoint = Numbers | Mapping[str, float]

BASE_TERMS = ("linear_velocity", "angular_velocity", "gravity", "command")  # three values each
JOINT_TERMS = ("joint_positions", "absolute_joint_positions", "joint_velocities")
TERMS = (*BASE_TERMS, *JOINT_TERMS, "previous_action", "clock")


@dataclass(frozen=True)
class Term(Placed):
    """One part of the policy's input. It is clipped, then scaled, and then gets its history, oldest first.

    A term that is not one of TERMS, or that is `supplied`, comes from the user's code, in a slot of the sensor.
    """

    name: str
    size: int | None = None  # of one frame; one such slot may leave it open, and gets what is left of the input
    clip: Clip | None = None
    scale: Numbers = (1.0,)
    history: int = 1
    history_start: str = "first"  # as in the History step
    period: float | None = None  # of the clock, in seconds
    joints: tuple[str, ...] | None = None  # of a joint term, if they are not all the policy's joints in its order
    supplied: bool = False

    @property
    def is_slot(self) -> bool:
        return self.supplied or self.name not in TERMS


@dataclass(frozen=True)
class Robot(Placed):
    """None means that the key was left out. target = action_offset + action_scale * action, limited to target_clip."""

    file: Path | None = None
    settings: Path | None = None
    rate: float | None = None  # decisions a second
    joints: tuple[str, ...] | None = None  # the policy's order
    pose: PerJoint | str | None = None  # a str is the name of a keyframe
    stiffness: PerJoint | None = None
    damping: PerJoint | None = None
    action_joints: tuple[str, ...] | None = (
        None  # the order of the actions, if it is not `joints`; others hold the pose
    )
    action_scale: PerJoint | None = None  # as a list, this and the next two are in the order of the actions
    action_offset: PerJoint | None = None  # by default the pose
    target_clip: tuple[PerJoint, PerJoint] | None = None  # the lows and the highs, in radians
    action_clip: Clip | None = None  # of the network's output, before anything else and before previous_action
    observe: tuple[Term, ...] | None = None
    history: int | None = None  # frames of the whole input, oldest first, as opposed to term by term
    history_start: str | None = None  # as in the History step; by default "first"
    observation_clip: Clip | None = None  # of the whole input
