"""Join what the side files say into one Robot. The most trusted file that settles a key gives it."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from ...errors import BridgeError, ModelError
from ...sources.settings import Settings
from ...sources.source import Notes, Source
from ...spec.robot import Robot
from ...spec.steps import Clip
from ...text import listed
from ..robot_file import RobotFile
from . import agreement
from .deploy import DeployFile
from .env import EnvFile
from .opening import open_side_files
from .side_file import NO_CLIP, ByJoint, Circumstances, Names, Observed, SideFile

_Value = TypeVar("_Value")


def merged(source: Source, robot: RobotFile, stated: Robot, notes: Notes) -> Robot:
    known = Circumstances(source, robot, stated)
    files = open_side_files(known, notes)
    found = _Merger(files, known, notes).robot() if files else Robot()
    for file in files:
        notes.note("settings", f"The robot's settings were read from {file.name}.")
        notes.findings += dict.fromkeys(file.notes.findings)
    if known.agent and source.actions is None and stated.action_clip is None:
        found = replace(found, action_clip=_action_clip(known.agent, notes))
    return found


def _action_clip(agent: Settings, notes: Notes) -> Clip | None:
    """rsl_rl's wrapper clips the actions outside the network, so no export has the clip."""
    if (limit := agent.number("clip_actions") or math.inf) == math.inf:
        return None
    notes.note("settings", f"The actions are clipped to -{limit:g}..{limit:g}, as clip_actions in agent.yaml says.")
    return Clip((-limit,), (limit,), place=agent.place("clip_actions"))


class _Merger:
    def __init__(self, files: list[SideFile], known: Circumstances, notes: Notes) -> None:
        self._files, self._known, self._notes = files, known, notes

    def robot(self) -> Robot:
        known, stated = self._known, self._known.stated
        known.order = stated.joints or self._order()
        self._check_stated_order()
        actions = self._actions()
        observed = None if stated.observe else self._observed()
        if known.order is None and known.driven is None:
            for file in self._files:
                if isinstance(file, EnvFile):
                    file.picker.need_order()
        joints = known.order or tuple(dict.fromkeys((known.driven or ()) + known.robot.names))
        return replace(
            actions,
            rate=None if stated.rate else self._first("rate", lambda file: file.rate(), agreement.of_rates),
            joints=joints,
            pose=None if stated.pose else self._pose(),
            stiffness=None if stated.stiffness else self._gains("stiffness"),
            damping=None if stated.damping else self._gains("damping"),
            action_joints=None if known.driven == joints else known.driven,
            observe=observed.terms if observed else None,
            history=observed.history if observed else None,
            place=" and ".join(file.name for file in self._files),
        )

    def _check_stated_order(self) -> None:
        stated = self._known.stated.joints or ()
        for file in self._files if stated else ():
            with contextlib.suppress(BridgeError):
                if (own := file.own_order()) and own != stated and set(own) == set(stated):
                    problem = f"robot.joints is used, but {file.name} gives another order: {listed(own, 40)}."
                    self._notes.warn("settings-overridden", problem, fix="Remove robot.joints, unless that is wrong.")

    def _order(self) -> Names | None:
        """Files that name the joints come before those that need an assumption."""
        for file in self._files:
            if isinstance(file, EnvFile):
                self._known.motors = file.motors()
        files = sorted(self._files, key=lambda file: (isinstance(file, EnvFile), isinstance(file, DeployFile)))
        return next((order for file in files if (order := file.order())), None)

    def _answers(
        self, what: str, read: Callable[[SideFile], _Value | None], differ: Callable[[_Value, _Value], str]
    ) -> list[_Value]:
        """The first answer is the one to use. The others only check it, so their refusals and notes are dropped."""
        answers: list[tuple[SideFile, _Value]] = []
        for file in self._files:
            noted = len(file.notes.findings)
            with contextlib.suppress(*([BridgeError] if answers else [])):
                if (answer := read(file)) is not None:
                    answers.append((file, answer))
            if answers and answers[0][0] is not file:
                del file.notes.findings[noted:]
        for file, answer in answers[1:]:
            if difference := differ(answers[0][1], answer):
                problem = f"{answers[0][0].name} and {file.name} differ in the {what}: {difference}. The first is used."
                fix = "If it is not the file of this policy, remove it or set robot.settings in a spec."
                self._notes.warn("side-files-differ", problem, fix=fix)
        return [answer for _, answer in answers]

    def _first(
        self, what: str, read: Callable[[SideFile], _Value | None], differ: Callable[[_Value, _Value], str]
    ) -> _Value | None:
        return next(iter(self._answers(what, read, differ)), None)

    def _pose(self) -> ByJoint | None:
        return self._first("pose", lambda file: file.pose(), agreement.of_joints)

    def _gains(self, key: str) -> ByJoint | None:
        """The robot file fills in the joints that the side files leave out. One without an action may have no motor."""
        known, answers = self._known, self._answers(key, lambda file: file.gains(key), agreement.of_joints)
        gains = {name: 0.0 for name in known.robot.names if known.driven and name not in known.driven}
        gains |= {joint.name: gain for joint in known.robot.joints if (gain := getattr(joint, key)) is not None}
        for answer in reversed(answers):
            gains |= answer
        return gains if answers and gains.keys() >= set(known.robot.names) else None

    def _actions(self) -> Robot:
        differ = agreement.of_targets if self._known.stated.action_scale is None else lambda *_: ""
        targets = self._first("actions", lambda file: file.targets(), differ) or []
        driven = tuple(target.joint for target in targets)
        if twice := [name for name, count in Counter(driven).items() if count > 1]:
            fix = "Adapt the policy without a robot file, and apply its actions in your own code."
            raise ModelError(
                f"two actions move {listed(twice)}.", "unknown-action-type", place=self._files[0].name, fix=fix
            )
        self._known.driven = self._known.stated.action_joints or driven or None
        if not targets:
            return Robot()
        scales = {target.joint: target.scale for target in targets}
        offsets = {target.joint: target.offset for target in targets if target.offset is not None}
        pose = next((pose for file in self._files if (pose := file.pose())), {}) if offsets else {}
        offsets = {name: offsets.get(name, pose.get(name, 0.0)) for name in driven}
        lows, highs = ({target.joint: target.clip[end] for target in targets} for end in (0, 1))
        return Robot(
            action_scale=scales if len(set(scales.values())) > 1 else (targets[0].scale,),
            action_offset=None if all(offsets[name] == pose.get(name, 0.0) for name in driven) else offsets,
            target_clip=(lows, highs) if any(target.clip != NO_CLIP for target in targets) else None,
        )

    def _observed(self) -> Observed | None:
        """Another file may know the size of a slot."""
        answers = self._answers("observations", lambda file: file.observed(), agreement.of_terms)
        if not answers:
            return None
        terms = answers[0].terms
        for other in answers[1:]:
            if not agreement.of_terms(answers[0], other):
                pairs = zip(terms, other.terms, strict=True)
                terms = tuple(replace(term, size=term.size or twin.size) for term, twin in pairs)
        return answers[0]._replace(terms=terms)
