"""Where the bodies of an MJCF file are, and the inertia that a joint moves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..files.xml_text import Element
from ..spec.steps import Numbers
from .robot_file import finite, unit

_AXES = dict(zip("xyz", np.eye(3), strict=True))


@dataclass(frozen=True)
class Compiler:
    """The settings of <compiler> that matter here. `angle` is the file's unit of angle, in radians."""

    angle: float
    autolimits: bool
    eulerseq: str
    uses_inertials: bool  # as they are written, and not rescaled or replaced


@dataclass(eq=False)
class Body:
    """`placing` has the <frame> elements between its parent and the body, and then the body's own element."""

    placing: tuple[Element, ...]
    children: list[Body] = field(default_factory=list)
    inertial: tuple[Element, ...] = ()  # with the frames around it
    has_geoms: bool = False
    moments: np.ndarray | None = None  # kept once they are known


def placed(elements: Sequence[Element], compiler: Compiler) -> np.ndarray:
    """The 4 by 4 transform of elements that lie one inside the other."""
    transform = np.eye(4)
    for element in elements:
        step = np.eye(4)
        step[:3, :3], step[:3, 3] = _rotation(element, compiler), element.numbers("pos", 3, 3) or 0.0
        transform = transform @ step
    return transform


def inertia(body: Body, anchor: np.ndarray, axis: Numbers, slides: bool, compiler: Compiler) -> float | None:
    """Of `body` and all that it carries, as the file draws them. It is None if MuJoCo would take a mass from shapes."""
    shift = np.column_stack([np.eye(3), -anchor])
    spread = shift @ (moments := _moments(body, compiler)) @ shift.T
    total = float(moments[3, 3] if slides else np.trace(spread) - np.array(axis) @ spread @ axis)
    return finite(total) if compiler.uses_inertials else None


def _moments(body: Body, compiler: Compiler) -> np.ndarray:
    """The sum of mass * p p' over all points p = (x, y, z, 1) of `body` and its children. NaN stands for unknown."""
    if body.moments is None:
        parts = [(child.placing, _moments(child, compiler)) for child in body.children]
        if body.inertial:
            inertial, own = body.inertial[-1], np.zeros((4, 4))
            full = inertial.numbers("fullinertia", 6, 6) or (*inertial.numbers("diaginertia", 3, 3), *[0.0] * 6)
            tensor = np.array(full)[np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]])]
            own[:3, :3], own[3, 3] = np.trace(tensor) / 2 * np.eye(3) - tensor, sum(inertial.numbers("mass", 1, 1))
            parts.append((body.inertial, own))
        body.moments = np.full((4, 4), math.nan if body.has_geoms and not body.inertial else 0.0)
        for elements, moments in parts:
            transform = placed(elements, compiler)
            body.moments += transform @ moments @ transform.T
    return body.moments


def _rotation(element: Element, compiler: Compiler) -> np.ndarray:
    if values := element.numbers("quat", 4, 4):
        w, *vector = unit(values, element)
        return _turn(vector, 2 * math.atan2(math.hypot(*vector), w))
    if values := element.numbers("axisangle", 4, 4):
        return _turn(unit(values[:3], element), values[3] * compiler.angle)
    if values := element.numbers("xyaxes", 6, 6):
        x = unit(values[:3], element)
        z = unit(np.cross(x, values[3:]), element)
        return np.column_stack([x, np.cross(z, x), z])
    if values := element.numbers("zaxis", 3, 3):
        x0, y0, z0 = unit(values, element)
        return _turn((-y0, x0, 0.0) if x0 or y0 else (1.0, 0.0, 0.0), math.atan2(math.hypot(x0, y0), z0))
    rotation = np.eye(3)
    for letter, angle in zip(compiler.eulerseq, element.numbers("euler", 3, 3), strict=False):
        turn = _turn(_AXES[letter.lower()], angle * compiler.angle)
        rotation = rotation @ turn if letter.islower() else turn @ rotation  # a capital is an axis that stays fixed
    return rotation


def _turn(axis: Sequence[float] | np.ndarray, angle: float) -> np.ndarray:
    x, y, z = np.array(axis) / (math.hypot(*axis) or 1.0)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross
