"""The metadata that mjlab and BeyondMimic put in an ONNX export. It names the joints, but only labels the terms."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from ...sources.settings import Settings
from ...spec.robot import Term
from ...text import counted
from . import values
from .side_file import ByJoint, Circumstances, JointTarget, Names, Observed, SideFile, ask_for_terms, unsettled

_LABELS = {
    **{label: values.FUNCTIONS[label] for label in ("base_lin_vel", "base_ang_vel", "projected_gravity")},
    **dict.fromkeys(("joint_pos", "joint_pos_rel"), "joint_positions"),
    **dict.fromkeys(("joint_vel", "joint_vel_rel"), "joint_velocities"),
    **dict.fromkeys(("actions", "last_action"), "previous_action"),
    **dict.fromkeys(("command", "velocity_commands"), "command"),
}
_VELOCITY_COMMANDS = ("twist", "base_velocity")
# What newer versions record, with an entry for each term.
_OF_EACH_TERM = {
    "observation_terms_scale": "scale",
    "observation_terms_clip": "clip",
    "observation_terms_history_length": "history_length",
    "observation_history_lengths": "history_length",
    "observation_terms_flatten_history_dim": "flatten_history_dim",
}


class ExportMetadata(SideFile):
    def __init__(self, name: str, known: Circumstances) -> None:
        super().__init__(name, known)
        lists = {key: _split(text) for key, text in known.source.model.metadata.items() if text}
        self.settings = Settings(Path(name), lists)

    def own_order(self) -> Names:
        return values.joint_names(self.settings, "joint_names")

    def order(self) -> Names:
        return self.renamed(self.own_order())

    def pose(self) -> ByJoint:
        joints = self.order()
        return dict(zip(joints, values.numbers(self.settings, "default_joint_pos", len(joints)), strict=True))

    def gains(self, key: str) -> ByJoint | None:
        """They are read from MuJoCo's actuators, so they mean something else unless those are position actuators."""
        if self.settings.get("joint_stiffness") is None or self.settings.get("joint_damping") is None:
            return None
        stiffness = values.numbers(self.settings, "joint_stiffness")
        damping = values.numbers(self.settings, "joint_damping", len(stiffness))
        if (joints := self._driven(len(stiffness))) is None:
            return None
        pairs = zip(joints, stiffness, damping, strict=True)
        real = {joint: p if key == "stiffness" else d for joint, p, d in pairs if p != d and (p, d) != (1, 0)}
        return real or None

    def _driven(self, count: int) -> Names | None:
        """Lists by actuator leave out the joints that have none, and nothing says which those are."""
        return next((names for names in (self.order(), self.known.driven or ()) if len(names) == count), None)

    def targets(self) -> list[JointTarget] | None:
        if self.settings.get("action_scale") is None:
            return None
        scales, joints = values.numbers(self.settings, "action_scale"), self.known.stated.action_joints or self.order()
        count = len(scales) if len(scales) > 1 else len(self.settings.get("joint_stiffness") or joints)
        if count != len(joints) and (len(scales) > 1 or not self.known.stated.action_joints):
            problem = f"it lists {counted(len(joints), 'joint')}, but does not say which {count} of them have actions."
            raise unsettled(
                self.name, problem, "List those, in the order of the actions.", "action_joints: [JOINT, ...]"
            )
        scales = scales if len(scales) > 1 else scales * len(joints)
        return [JointTarget(joint, scale, None) for joint, scale in zip(joints, scales, strict=True)]

    def observed(self) -> Observed:
        labels = values.words(self.settings, "observation_names")
        sections: list[dict[str, Any]] = [{} for _ in labels]
        for key, setting in _OF_EACH_TERM.items():
            if (entries := self.settings.get(key)) is not None:
                if len(entries) != len(labels):
                    raise self.settings.refuse(key, f"must have an entry for each of {counted(len(labels), 'term')}")
                for section, entry in zip(sections, entries, strict=True):
                    section[setting] = entry
        if any(section.get("flatten_history_dim") in ("False", "0.000") for section in sections):
            raise ask_for_terms(self.name, "the history is not flattened, so the order of the input is not known.")
        lacks = "" if "scale" in sections[0] else ", with no scale or clip" + ("" if sections[0] else " or history")
        fix = "To settle this, keep the run's params folder beside the policy."
        self.assume(f"The terms are taken to be what mjlab's own tasks mean by their labels{lacks}.", fix)
        return Observed(tuple(map(self._term, labels, sections)), has_steps=not lacks)

    def _term(self, label: str, section: dict[str, Any]) -> Term:
        slot = values.plain_term(Settings(Path(self.name), {label: section}, (label,)), label)
        name, commands = _LABELS.get(label), self.settings.get("command_names") or []
        if name == "command" and commands == ["motion"]:  # the position and velocity of each joint
            return replace(slot, size=slot.size or 2 * len(self.order()))
        if name == "command" and not (len(commands) == 1 and commands[0] in _VELOCITY_COMMANDS):
            return slot
        return values.recognised(replace(slot, size=slot.size or values.SLOT_SIZES.get(label)), name, self.known)


def _split(text: str) -> list[Any]:
    return [entry.split(";") if ";" in entry else entry.strip() for entry in text.split(",")]
