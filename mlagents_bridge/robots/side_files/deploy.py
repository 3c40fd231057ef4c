"""The deploy.yaml of unitree_rl_lab and unitree_rl_mjlab. It names no joints, and its terms go by their labels."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

from ...sources.settings import Settings
from ...spec.robot import Term
from ...spec.steps import Clip
from ...text import counted, listed, plain
from . import unitree_motors, values
from .side_file import (
    JOINTS_LINE,
    ByJoint,
    Circumstances,
    JointTarget,
    Names,
    Observed,
    SideFile,
    ask,
    ask_for_terms,
    other_joints,
    unless_zero,
    unsettled,
)

_LABELS = values.FUNCTIONS | {
    "generated_commands": None,
    "velocity_commands": "command",
    "keyboard_velocity_commands": "command",
    "actions": "previous_action",
    "gait_phase": "clock",
}
_SWITCHES = ("scale_first", "use_gym_history")
_STATE_ORDER = "List the joints in the order of default_joint_pos."


class DeployFile(SideFile):
    def __init__(self, name: str, known: Circumstances, settings: Settings) -> None:
        super().__init__(name, known)
        self.settings = settings

    @cached_property
    def _motors(self) -> list[int]:
        """The motor of each of the policy's joints."""
        numbers = values.whole_numbers(self.settings, "joint_ids_map")
        values.distinct(self.settings, "joint_ids_map", [str(number) for number in numbers])
        return numbers

    @property
    def _joints(self) -> Names:
        order = self.known.order or ()
        if len(order) != len(self._motors):
            problem = f"has {counted(len(self._motors), 'joint')}, but the policy's order has {len(order)}"
            fix = "List all of them under robot.joints, or set robot.settings to the file of this run."
            raise self.settings.refuse("joint_ids_map", problem, fix, "mismatched-settings")
        return order

    def order(self) -> Names:
        robot, place = self.known.robot, self.settings.place("joint_ids_map")
        if self.known.motors and (named := unitree_motors.joints_of(self._motors, self.known.motors)):
            return named
        angles = values.numbers(self.settings, "default_joint_pos", len(self._motors))
        choices = [
            (dict(zip(order, angles, strict=True)), whose)
            for order, whose in unitree_motors.likely_orders(self._motors, robot)
        ]
        if not choices:
            raise other_joints(place, f"the policy has {counted(len(self._motors), 'joint')}", robot)
        pose, whose = min(
            choices,
            key=lambda one: (bool(unitree_motors.outside_limits(one[0], robot)), bool(unitree_motors.lopsided(one[0]))),
        )
        taken = f"{self.name} names no joints, so its motors were taken in the order of {plain(whose)}."
        if outside := unitree_motors.outside_limits(pose, robot):
            problem = f"{taken} But then its pose is outside the limits of {listed(outside)}."
            raise unsettled(self.name, problem, f"Check that this is the right robot. {_STATE_ORDER}", JOINTS_LINE)
        if uneven := unitree_motors.lopsided(pose):
            problem = f"{taken} But then its pose differs between left and right at {listed(uneven)}."
            self.notes.warn("doubtful-joint-order", problem, place=self.name, fix=ask(_STATE_ORDER, JOINTS_LINE))
        else:
            self.assume(taken, "If they have another order, list the policy's joints under robot.joints in a spec.")
        return tuple(pose)

    def rate(self) -> float:
        return 1 / values.positive(self.settings, "step_dt")

    def pose(self) -> ByJoint:
        angles = values.numbers(self.settings, "default_joint_pos", len(self._joints))
        return dict(zip(self._joints, angles, strict=True))

    def gains(self, key: str) -> ByJoint | None:
        """They are listed by motor. A file that was written by hand may leave out the numbers that have no motor."""
        if self.settings.get(key) is None:
            return None
        gains = values.numbers(self.settings, key)
        if len(gains) > max(self._motors):
            return unless_zero(self._joints, [gains[motor] for motor in self._motors])
        by_motor = dict(zip(sorted(self._motors), values.numbers(self.settings, key, len(self._motors)), strict=True))
        return unless_zero(self._joints, [by_motor[motor] for motor in self._motors])

    def targets(self) -> list[JointTarget] | None:
        actions = self.settings.section("actions")
        targets: list[JointTarget] = []
        if not actions.names():
            raise self.settings.refuse("actions", "is missing, so the file may be cut short")
        for label in actions.names():
            self.check_action_type(actions, label, label, custom=not label.startswith("Joint"))
            action = actions.child(label)
            if label != "JointPositionAction" and action.get("offset") is None:
                continue  # a user's own class, which the spec describes
            joints = values.by_index(action, "joint_ids", self._joints) or self._joints
            scales = values.numbers(action, "scale", len(joints), 1.0)
            offsets = values.numbers(action, "offset", len(joints), 0.0)
            targets += map(JointTarget, joints, scales, offsets, values.bounds_of_each(action, "clip", len(joints)))
        return targets or None

    def observed(self) -> Observed:
        group, terms, scale_first = self._group(), [], False
        if "joint_pos" in group.names() and {"joint_vel", "actions"} & set(group.names()):
            problem = "may or may not have the pose subtracted, since the file gives only this label"
            fix = (
                "Put the run's env.yaml beside this file. Or, if training used joint_pos_rel, rename the term to that."
            )
            raise group.refuse("joint_pos", problem, fix, "open-choice")
        for label in group.names():
            if label == "scale_first":  # it holds for the terms below it
                scale_first = group.switch(label)
            elif label not in _SWITCHES:
                term = self._term(group, label)
                terms.append(_clipped_first(term) if scale_first else term)
        if not terms:
            raise self.settings.refuse("observations", "is missing, so the file may be cut short")
        if not group.switch("use_gym_history"):
            return Observed(tuple(terms))
        return Observed(tuple(replace(term, history=1) for term in terms), terms[0].history)

    def _group(self) -> Settings:
        """The terms stand directly under `observations`, or in a group for each input of the policy."""
        top = self.settings.section("observations")
        labels = [label for label in top.names() if label not in _SWITCHES]
        if not labels or {"params", "scale", "history_length"} & set(top.child(labels[0]).names()):
            return top
        inputs = {port.name for port in self.known.source.model.inputs}
        used = [label for label in labels if label in inputs] or labels
        if len(used) > 1:
            problem = f"the terms are in the groups {listed(used)}, but a robot's policy must have one input for them."
            raise ask_for_terms(self.settings.place("observations"), problem)
        return top.child(used[0])

    def _term(self, group: Settings, label: str) -> Term:
        section, name = group.child(label), _LABELS.get(label)
        if not section.names():
            raise group.refuse(label, "has no settings, so the file may be cut short")
        slot, params = values.plain_term(section, label), section.child("params")
        if isinstance(section.get("scale"), list):
            slot = replace(slot, size=len(section.get("scale")))
        given = {key for key in params.names() if params.get(key) is not None}
        if name == "clock" and given == {"period"}:
            self._doubt_clock()
            term = values.recognised(slot, name, self.known)
            return term if term.is_slot else replace(term, period=values.positive(params, "period"))
        asset = params.child("asset_cfg")
        if name == "clock" or given - {"asset_cfg", "command_name"} or asset.text("name", "robot") != "robot":
            return slot
        joints = values.by_index(asset, "joint_ids", self._joints)
        if joints is None and asset.get("joint_names") not in (None, ".*", [".*"]):
            problem = "the term picks joints by name, but does not give their numbers."
            raise ask_for_terms(slot.place, problem)
        return values.recognised(slot, name, self.known, joints)

    def _doubt_clock(self) -> None:
        """unitree_rl_mjlab's `phase` is 0 while the robot should stand. Its deploy.yaml still calls it gait_phase."""
        if "phase" in self.known.source.model.metadata.get("observation_names", "").split(","):
            problem = (
                "gait_phase was probably 0 in training for commands below 0.1, but the model's clock keeps running."
            )
            fix = "The robot may step on the spot when it should stand. If so, supply that term from your own code."
            self.notes.warn("doubtful-robot", problem, place=self.name, fix=fix)
        else:
            problem = "gait_phase kept running in training while the command was zero, as it does in unitree_rl_lab."
            fix = "unitree_rl_mjlab may set it to 0 then. If yours did, supply that term from your own code."
            self.notes.note("assumed", problem, place=self.name, fix=fix)


def _clipped_first(term: Term) -> Term:
    """Scaling and then clipping is the same as clipping to limits that are divided by the scale, and then scaling."""
    if term.clip is None:
        return term
    (low,), (high,) = term.clip.low, term.clip.high
    ends = [sorted((low / scale, high / scale)) if scale else (-math.inf, math.inf) for scale in term.scale]
    return replace(term, clip=Clip(tuple(end[0] for end in ends), tuple(end[1] for end in ends)))
