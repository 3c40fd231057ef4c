"""What an adapted model says of itself in its metadata."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Slot:
    """Values that belong together. `tensor` is a sensor such as "obs_0", or "continuous" or "discrete"."""

    tensor: str
    start: int
    size: int
    name: str = ""


@dataclass(frozen=True)
class Joint:
    """A joint of a robot, in radians or metres. None means that there is no limit, or that nothing gives the gain."""

    name: str
    kind: str = "hinge"  # or "slide"
    low: float | None = None
    high: float | None = None
    effort: float | None = None  # the largest torque or force
    stiffness: float | None = None
    damping: float | None = None  # of the controller; a joint's passive damping is not part of it
    pose: float = 0.0
    body: str = ""  # the link that the joint moves
    axis: tuple[float, ...] = ()  # a unit vector in that link's frame, in the robot file's axes
    passive_damping: float = 0.0  # of the joint itself; it adds to `damping`, and `effort` does not limit it
    armature: float = 0.0  # the inertia of the motor's rotor, as the joint feels it
    friction: float = 0.0  # dry friction, as a torque or force


@dataclass(frozen=True)
class Description:
    """`joints` are in the robot file's order, and there are none unless this is a robot model."""

    slots: tuple[Slot, ...] = ()
    baked_in: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()
    rate: float | None = None  # decisions a second
    joints: tuple[Joint, ...] = ()
