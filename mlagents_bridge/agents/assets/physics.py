"""The sizes of the Rigidbody and Articulation Body sensors, which follow from the bodies in the hierarchy."""

from __future__ import annotations

from ..behavior import Sensor
from .documents import file_id
from .fields import Fields
from .hierarchy import Node

_RIGIDBODY = 54
_JOINTS = (59, 138, 144, 145, 153)  # hinge, fixed, character, spring, configurable
_ARTICULATION = 171741748
KINDS = frozenset((_RIGIDBODY, _ARTICULATION, *_JOINTS))

_POSE_PARTS = {"Translations": 3, "Rotations": 4, "LinearVelocity": 3}
_PRISMATIC, _REVOLUTE, _SPHERICAL = 1, 2, 3


def rigidbody_sensor(fields: Fields, owner: Node) -> Sensor | None:
    """None if the root body is left for code to set."""
    bodies = [node for node in owner.active_nodes() if _has(node, _RIGIDBODY)]
    if not bodies or not file_id(fields.text("RootBody")):
        return None
    # The first pose is the frame for the others: the virtual root if there is one, or else the root body.
    observed = bodies if file_id(fields.text("VirtualRoot")) else bodies[1:]
    size = len(observed) * _pose_size(fields)
    if fields.flag("Settings.UseJointForces"):
        size += 6 * sum(_has(body, *_JOINTS) for body in observed)
    return Sensor(fields.text("m_SensorName") or f"PhysicsBodySensor:{bodies[0].name}", (size,))


def articulation_sensor(fields: Fields, agent: Node) -> Sensor | None:
    """None unless the agent holds exactly one articulation, which is then taken to be the sensor's."""
    bodies = [node for node in agent.active_nodes() if _has(node, _ARTICULATION)]
    if not bodies or sum(_has(node, _ARTICULATION) for node in bodies[0].active_nodes()) != len(bodies):
        return None
    size = len(bodies) * _pose_size(fields)
    for body in bodies[1:]:
        joint = next(c for c in body.components if c.saved.kind == _ARTICULATION).fields(body)
        kind = joint.number("m_ArticulationJointType")
        axes = sum(joint.flag(axis, True) for axis in ("m_Twist", "m_SwingY", "m_SwingZ"))
        freedom = {_PRISMATIC: 1, _REVOLUTE: 1, _SPHERICAL: axes}.get(kind, 0)
        if fields.flag("Settings.UseJointPositionsAndAngles"):
            size += freedom * (1 if kind == _PRISMATIC else 2)  # an angle is given as sine and cosine
        if fields.flag("Settings.UseJointForces"):
            size += freedom
    return Sensor(fields.text("m_SensorName") or f"ArticulationBodySensor:{bodies[0].name}", (size,))


def _pose_size(fields: Fields) -> int:
    return sum(
        size * fields.flag(f"Settings.Use{space}Space{part}", space == "Model" and part != "LinearVelocity")
        for space in ("Model", "Local")
        for part, size in _POSE_PARTS.items()
    )


def _has(node: Node, *kinds: int) -> bool:
    return any(component.saved.kind in kinds for component in node.components)
