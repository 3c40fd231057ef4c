"""The observation terms of an env.yaml. A term is known by its function and parameters, since its label is free."""

from __future__ import annotations

import math
from dataclasses import replace

from ...sources.settings import Settings
from ...spec.robot import JOINT_TERMS, Term
from ...text import listed, quoted
from . import values
from .env_joints import JointPicker
from .side_file import Observed, SideFile, ask_for_terms

# The parameters that we follow. `biased` adds a random error of the encoder, which is noise.
_PARAMETERS = {
    "command": {"command_name"},
    "previous_action": {"action_name"},
    "joint_positions": {"asset_cfg", "biased"},
}
_IMU = {"imu_ang_vel": "angular_velocity", "imu_lin_vel": "linear_velocity"}
_VELOCITIES = {"lin_vel_x", "lin_vel_y", "ang_vel_z"}


class EnvTerms:
    def __init__(self, file: SideFile, settings: Settings, picker: JointPicker, asset: str) -> None:
        self._file, self._settings, self._picker, self._asset = file, settings, picker, asset

    def observed(self) -> Observed:
        terms, flat, groups = [], [], self._groups()
        for group in groups:
            if not group.switch("concatenate_terms", True):
                raise ask_for_terms(group.place("concatenate_terms"), "training did not join the terms into one input.")
            listing = group.child("terms") if group.is_mapping("terms") else group
            for label in filter(listing.is_mapping, listing.names()):
                section = listing.child(label)
                history = section if group.get("history_length") is None else group
                terms.append(replace(self._term(section, label), history=values.frames(history)))
                flat.append(history.switch("flatten_history_dim", True))
        if not terms:
            raise ask_for_terms(self._file.name, "the file lists no terms for the policy.")
        observed = values.with_history(terms, flat)
        if observed.history and (len(groups) > 1 or groups[0].text("concatenate_dim", "-1") != "-1"):
            raise ask_for_terms(
                self._file.name, "the history is not flattened, so the order of the input is not known."
            )
        return observed

    def _groups(self) -> list[Settings]:
        """The trainer joins the groups that agent.yaml names for the actor."""
        observations, agent = self._settings.section("observations"), self._file.known.agent
        names = [name for name in ("policy", "actor") if observations.is_mapping(name)][:1]
        for section in (agent.section("obs_groups"), agent.section("params.env.obs_groups")) if agent else ():
            for key in [key for key in ("student", "actor", "policy", "obs") if section.get(key)][:1]:
                names = list(values.words(section, key))
        if not names or not all(map(observations.is_mapping, names)):
            problem = f"the policy's terms were not found among the groups {listed(observations.names())}."
            raise ask_for_terms(self._settings.place("observations"), problem)
        return [observations.child(name) for name in dict.fromkeys(names)]

    def _term(self, section: Settings, label: str) -> Term:
        slot, params = values.plain_term(section, label), section.child("params")
        function, is_own = values.python_name(section, "func")
        given = {key for key in params.names() if params.get(key) is not None}
        slot = replace(slot, size=slot.size or self._size(function, params))
        if section.get("modifiers"):
            return self._left_to_user(slot, "has modifiers")
        if function == "gait_phase" and section.text("func").startswith("unitree_rl_lab.") and given == {"period"}:
            return replace(values.recognised(slot, "clock", self._file.known), period=values.positive(params, "period"))
        if not is_own:
            return (
                self._left_to_user(slot, "is not the trainer's own function") if function in values.FUNCTIONS else slot
            )
        if function == "builtin_sensor" and (name := _IMU.get(params.text("sensor_name", "").rpartition("/")[2])):
            self._file.assume(f"The sensor of {quoted(label)} is taken to sit at the robot's base, with the same axes.")
            return values.recognised(slot, name, self._file.known)
        if (name := values.FUNCTIONS.get(function)) is None:
            return slot
        if reason := self._difference(name, params, given):
            return self._left_to_user(slot, reason)
        joints = self._picker.observed(params.child("asset_cfg")) if name in JOINT_TERMS else None
        return values.recognised(slot, name, self._file.known, joints)

    def _difference(self, name: str, params: Settings, given: set[str]) -> str:
        """Why the term is not quite `name`, if it is not."""
        if unknown := given - _PARAMETERS.get(name, {"asset_cfg"}):
            return f"has the parameters {listed(sorted(unknown))}"
        if params.child("asset_cfg").text("name", self._asset) != self._asset:
            return "observes something other than the robot"
        actions = self._settings.section("actions")
        if "action_name" in given and len(list(filter(actions.is_mapping, actions.names()))) > 1:
            return "holds only some of the actions"
        if name == "command":
            commands = self._settings.section("commands")
            if not commands.is_mapping(command := params.text("command_name")):
                raise commands.refuse(command, "is missing, so the file may be cut short")
            if not _is_velocity(commands.child(command)):
                return "is another command than the three velocities"
        return ""

    def _left_to_user(self, slot: Term, reason: str) -> Term:
        problem = f"The term {quoted(slot.name)} {reason}, so the model does not compute it."
        self._file.notes.note("settings", problem, place=self._file.name)
        return slot

    def _size(self, function: str, params: Settings) -> int | None:
        """Of the usual slots, since only one slot of a policy may leave its size open."""
        if function == "height_scan":
            return self._rays(params.child("sensor_cfg").text("name", ""))
        if function == "generated_commands":
            command = self._settings.section("commands").child(params.text("command_name", ""))
            if {"motion_file", "anchor_body_name"} <= set(command.names()):  # each joint's position and velocity
                return 2 * len(self._picker.names)
        return values.SLOT_SIZES.get(function)

    def _rays(self, sensor: str) -> int | None:
        """Isaac Lab's grid has a ray at both ends of each side."""
        grid = self._settings.section("scene").child(sensor).child("pattern_cfg")
        if not grid.text("func", "").endswith(".patterns:grid_pattern"):
            return None
        step = values.positive(grid, "resolution")
        return math.prod(max(math.ceil((side + 1e-9) / step), 1) for side in values.numbers(grid, "size", 2))


def _is_velocity(command: Settings) -> bool:
    """Tasks often change how the velocities are drawn, in a class of their own. More ranges mean more values."""
    ranges = command.child("ranges")
    drawn = {key for key in ranges.names() if ranges.get(key) is not None} - {"heading"}
    return drawn == _VELOCITIES or command.text("class_type", "").endswith(".velocity_command:NormalVelocityCommand")
