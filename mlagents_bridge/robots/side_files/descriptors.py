"""Isaac Lab's IO descriptors. They name the joints in order, but leave out any term that cannot describe itself."""

from __future__ import annotations

import math
from dataclasses import replace

from ...sources.settings import Settings
from ...spec.robot import JOINT_TERMS, Term
from ...text import listed
from . import values
from .side_file import ByJoint, Circumstances, JointTarget, Names, Observed, SideFile, ask_for_terms, unless_zero


class DescriptorFile(SideFile):
    def __init__(self, name: str, known: Circumstances, settings: Settings) -> None:
        super().__init__(name, known)
        self.settings = settings

    @property
    def _robot(self) -> Settings:
        articulations = self.settings.section("articulations")
        names = articulations.names()
        return articulations.child(names[0] if len(names) == 1 else "robot")

    def own_order(self) -> Names:
        return values.joint_names(self._robot, "joint_names")

    def order(self) -> Names:
        return self.renamed(self.own_order())

    def _joints(self, section: Settings) -> Names | None:
        """None if they are not the robot's."""
        names = dict(zip(self.own_order(), self.order(), strict=True))
        own = values.joint_names(section, "joint_names")
        return tuple(names[name] for name in own) if names.keys() >= set(own) else None

    def rate(self) -> float | None:
        scene = self.settings.section("scene")
        return 1 / values.positive(scene, "dt") if scene.names() else None

    def pose(self) -> ByJoint:
        joints = self.order()
        return dict(zip(joints, values.numbers(self._robot, "default_joint_pos", len(joints)), strict=True))

    def gains(self, key: str) -> ByJoint | None:
        joints = self.order()
        return unless_zero(joints, values.numbers(self._robot, f"default_joint_{key}", len(joints), 0.0))

    def targets(self) -> list[JointTarget] | None:
        targets: list[JointTarget] = []
        for action in self.settings.listed_sections("actions"):
            kind, is_own = values.python_name(action, "full_path")
            self.check_action_type(action, "full_path", kind, custom=not is_own)
            if (joints := self._joints(action)) is None:
                raise action.refuse("joint_names", "has joints that are not the robot's")
            scales, offsets = (values.numbers(action, key, len(joints)) for key in ("scale", "offset"))
            targets += map(JointTarget, joints, scales, offsets, values.bounds_of_each(action, "clip", len(joints)))
        return targets or None

    def observed(self) -> Observed:
        sections = self.settings.section("observations").listed_sections("policy")
        terms = [self._term(section) for section in sections]
        if not terms:
            raise ask_for_terms(self.name, "the file lists no observations for the policy, and may be cut short.")
        self._check_complete(terms)
        if any(term.name == "command" and not term.is_slot for term in terms):
            self.assume("The command has three values, and is taken to be the forward, left and turning speed.")
        flat = [section.child("overloads").switch("flatten_history_dim", True) for section in sections]
        return values.with_history(terms, flat)

    def _term(self, section: Settings) -> Term:
        function, is_own = values.python_name(section, "full_path")
        slot = values.plain_term(section.child("overloads"), section.text("name", function))
        size = math.prod(values.whole_numbers(section, "shape")[:4])
        if slot.size not in (None, size) or not size:
            raise section.refuse("shape", "does not fit the term's scale")
        slot = replace(slot, size=size, place=values.place_of(section))
        name = values.FUNCTIONS.get(function) if is_own and not section.child("extras").get("modifiers") else None
        joints = self._joints(section) if name in JOINT_TERMS else None
        return slot if name in JOINT_TERMS and not joints else values.recognised(slot, name, self.known, joints)

    def _check_complete(self, terms: list[Term]) -> None:
        inputs = self.known.source.model.inputs
        width = inputs[0].shape[-1] if inputs and inputs[0].shape else None
        total = sum((term.size or 0) * term.history for term in terms)
        if len(inputs) == 1 and width and width > total:
            problem = (
                f"the terms {listed(term.name for term in terms)} have {total} values, but the policy takes {width}. "
                "Isaac Lab leaves terms such as height_scan out of this file, but lists them in params/env.yaml."
            )
            raise ask_for_terms(self.name, problem + " Keep that file beside the policy, if you have it.")
