"""The script for a robot model: a subclass of the Unity package's RobotAgent that holds the model's description."""

from __future__ import annotations

import numpy as np

from ..errors import ModelError
from ..pipeline.slots import cover
from ..unity import contract
from ..unity.description import Joint, Slot
from .csharp_text import comment, literal
from .needs import Needs, slot_label
from .templates import fill

_BASE_VALUES = 13  # two velocities, gravity, the command and the time
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def robot_script(needs: Needs, name: str) -> str:
    behavior, joints, rate = needs.behavior, needs.description.joints, needs.description.rate
    own = Slot(contract.sensor_name(0), 0, _BASE_VALUES + 2 * len(joints), "own")
    size = behavior.shapes[0][0] if [len(shape) for shape in behavior.shapes] == [1] else 0
    if rate is None or size < own.size or (behavior.continuous, behavior.branches) != (len(joints), ()):
        problem = "The robot's description in the model does not fit the model's sensor and actions."
        raise ModelError(problem, fix="Adapt the original policy again.")
    terms: dict[str, int] = {}
    for slot in cover({own.tensor: size}, [own, *needs.description.slots])[1:]:
        label = slot_label(slot)
        while label in terms:  # RobotAgent asks for a term by its name
            label += f"_{slot.start}"
        terms[label] = slot.size
    values = {
        "name": name,
        "rate": _number(rate),
        "joints": [_joint(joint) for joint in joints],
        "supplies": [f"if (term == {literal(x)}) return Unfilled; {comment(f'size {n}')}" for x, n in terms.items()],
        "terms": "".join(f",\n        new SuppliedTerm({literal(term)}, {count})" for term, count in terms.items()),
    }
    return fill("robot.cs.in", values)


def _joint(joint: Joint) -> str:
    numbers = {
        "Low": joint.low,
        "High": joint.high,
        "Effort": joint.effort,
        "Stiffness": joint.stiffness,
        "Damping": joint.damping,
        "PassiveDamping": joint.passive_damping or None,
        "Pose": joint.pose,
    }
    fields = [f"Name = {literal(joint.name)}", f"Body = {literal(joint.body)}"]
    fields += ["Slides = true"] * (joint.kind == "slide")
    fields += [f"Axis = new Triple({', '.join(map(_number, joint.axis))})"] * (len(joint.axis) == 3)
    fields += [f"{key} = {_number(value)}" for key, value in numbers.items() if value is not None]
    return f"new RobotJoint {{ {', '.join(fields)} }},"


def _number(value: float) -> str:
    """The fewest digits that give the same float in C#."""
    return str(np.float32(np.clip(value, -_LARGEST_FLOAT, _LARGEST_FLOAT))).removesuffix(".0") + "f"
