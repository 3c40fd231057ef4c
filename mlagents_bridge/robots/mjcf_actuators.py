"""What MJCF's actuators do to a joint. Every kind of actuator is a short way to write a <general> one."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ..files.xml_text import Element
from ..spec.steps import Numbers

KINDS = ("general", "motor", "position", "pid", "velocity", "intvelocity", "damper", "cylinder", "muscle", "adhesion")


@dataclass(frozen=True)
class RangeSetting:
    """An attribute such as `forcerange`, and its switch, such as `forcelimited`."""

    bounds: Numbers = (0.0, 0.0)
    limited: str = "auto"

    def after(self, element: Element, prefix: str) -> RangeSetting:
        bounds = element.numbers(f"{prefix}range", 2, 2)
        limited = element.choice(f"{prefix}limited", "true", "false", "auto")
        return RangeSetting(bounds or self.bounds, limited or self.limited)

    def limits(self, autolimits: bool) -> Numbers:
        applies = self.limited == "true" or (self.limited == "auto" and autolimits)
        return self.bounds if applies and self.bounds[0] < self.bounds[1] else (-math.inf, math.inf)

    def largest(self, autolimits: bool) -> float:
        return max(map(abs, self.limits(autolimits)))


@dataclass(frozen=True)
class Actuator:
    """force = gain * control + bias[0] + bias[1] * length + bias[2] * speed. A positive bias[2] is a damping ratio."""

    gain: float = 1.0
    bias: Numbers = (0.0, 0.0, 0.0)
    gaintype: str = "fixed"
    biastype: str = "none"
    dyntype: str = "none"
    gear: float = 1.0
    control: RangeSetting = RangeSetting()
    force: RangeSetting = RangeSetting()
    damping: float = 0.0  # this and the armature are passive, and add to the joint's
    armature: float = 0.0

    def after(self, element: Element) -> Actuator:
        """These defaults, with what `element` says."""
        given = {name: value[0] for name in ("gear", "damping", "armature") if (value := element.numbers(name))}
        ranges = {"control": self.control.after(element, "ctrl"), "force": self.force.after(element, "force")}
        return replace(self, **given, **ranges, **self._law(element))  # type: ignore[arg-type]

    def _law(self, element: Element) -> dict[str, object]:
        if element.tag == "general":
            bias = element.numbers("biasprm")[:3]
            types = {name: element.get(name, getattr(self, name)) for name in ("gaintype", "biastype", "dyntype")}
            return {"gain": (*element.numbers("gainprm"), self.gain)[0], "bias": bias + self.bias[len(bias) :], **types}
        if element.tag == "motor":
            return {"gain": 1.0, "gaintype": "fixed", "biastype": "none", "dyntype": "none"}
        servo = {"gaintype": "fixed", "biastype": "affine", "dyntype": "none"}
        kv = element.numbers("kv", 1, 1)
        if element.tag == "velocity":
            gain = (*kv, self.gain)[0]
            return {**servo, "gain": gain, "bias": (0.0, 0.0, -gain)}
        if element.tag in ("position", "pid"):
            gain = (*element.numbers("kp", 1, 1), self.gain)[0]
            third = -kv[0] if kv else (*element.numbers("dampratio", 1, 1), self.bias[2])[0]
            return {**servo, "gain": gain, "bias": (self.bias[0], -gain, third)}
        return {"gaintype": element.tag}

    @property
    def is_servo(self) -> bool:
        """Whether it pulls the joint towards a target position or speed, in proportion to the error."""
        return self.gaintype == "fixed" and self.biastype == "affine" and self.dyntype != "integrator"

    @property
    def has_ratio(self) -> bool:
        return self.is_servo and self.bias[2] > 0 and self.gain == -self.bias[1]

    @property
    def stiffness(self) -> float:
        return -self.bias[1] * self.gear * self.gear + 0.0

    def servo_damping(self, inertia: float | None) -> float | None:
        """A damping ratio needs the inertia that the joint moves. This is the rule of MuJoCo 3."""
        if not self.has_ratio:
            return -self.bias[2] * self.gear * self.gear + 0.0
        return None if inertia is None else 2 * self.bias[2] * math.sqrt(abs(self.stiffness * inertia))

    def effort(self, autolimits: bool) -> float:
        force = self.force.largest(autolimits)
        if (self.gaintype, self.biastype) == ("fixed", "none") and self.dyntype != "integrator":
            force = min(force, abs(self.gain) * self.control.largest(autolimits))
        return force * abs(self.gear)
