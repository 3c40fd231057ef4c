"""The params/env.yaml of Isaac Lab and mjlab. It is what training used, but gives joints as regular expressions."""

from __future__ import annotations

from functools import cached_property

from ...sources.settings import Settings
from ...text import listed
from . import values
from .env_joints import JointPicker
from .env_terms import EnvTerms
from .side_file import (
    JOINTS_LINE,
    NO_CLIP,
    ByJoint,
    Circumstances,
    JointTarget,
    Names,
    Observed,
    SideFile,
    ask,
    ask_for_terms,
)

_ACTION_KEYS = {
    *("class_type", "asset_name", "entity_name", "debug_vis", "transmission_type", "joint_names", "actuator_names"),
    *("scale", "offset", "clip", "preserve_order", "use_default_offset"),
}
_NO_EFFECT = (None, "false", "False")


class EnvFile(SideFile):
    def __init__(self, name: str, known: Circumstances, settings: Settings) -> None:
        super().__init__(name, known)
        self.settings, self.picker = settings, JointPicker(name, known)
        self._is_mjlab = settings.section("sim").is_mapping("mujoco")

    @cached_property
    def _actions(self) -> list[Settings]:
        actions = self.settings.section("actions")
        return [actions.child(label) for label in actions.names() if actions.is_mapping(label)]

    @cached_property
    def _asset(self) -> str:
        names = [action.text("asset_name", "") or action.text("entity_name", "robot") for action in self._actions]
        if len(set(names)) > 1:
            problem = f"move {listed(dict.fromkeys(names))}, but a model is for one robot"
            raise self.settings.refuse("actions", problem, "Adapt it without a robot file.", "unknown-action-type")
        return names[0] if names else "robot"

    @cached_property
    def _robot(self) -> Settings:
        """A direct environment keeps its robot at the top of the file."""
        homes = [self.settings.section(home).child(self._asset) for home in ("scene", "scene.entities")]
        homes += [self.settings.child(name) for name in ("robot", "robot_cfg")]
        return next((home for home in homes if home.is_mapping("init_state")), homes[0])

    def motors(self) -> Names | None:
        return values.words(self._robot, "joint_sdk_names") if self._robot.get("joint_sdk_names") else None

    def order(self) -> Names | None:
        if not self._is_mjlab:
            return None
        self.assume("mjlab keeps the joints in the order of its MJCF file, which is taken to be the robot file's.")
        return self.known.robot.names

    def rate(self) -> float:
        sim = self.settings.section("sim")
        step = values.positive(sim.child("mujoco"), "timestep") if self._is_mjlab else values.positive(sim, "dt")
        return 1 / (step * values.positive(self.settings, "decimation"))

    def pose(self) -> ByJoint | None:
        """mjlab matches only the start of a name, and allows a pattern that matches nothing."""
        start, joints = self._robot.child("init_state"), self.picker.names
        if not start.is_mapping("joint_pos"):
            return None
        pose: dict[str, float] = {}
        for pattern in start.child("joint_pos").names():
            (angle,) = values.numbers(start.child("joint_pos"), pattern, 1)
            among = tuple(dict.fromkeys(joints + self.known.robot.names))
            names = self.picker.matching(start, "joint_pos", pattern, among, whole=not self._is_mjlab)
            if angle and not names and not (self._is_mjlab and any(pose.values())):
                raise self.picker.unmatched(start, "joint_pos", pattern)
            pose = dict.fromkeys(names, angle) | pose
        return {name: pose.get(name, 0.0) for name in joints}

    def gains(self, key: str) -> ByJoint | None:
        """A gain of null is kept in the simulator's own robot file, or the motor is a network."""
        listing = self._robot.child("actuators")
        actuators = [listing.child(name) for name in listing.names()]
        gains: dict[str, float] = {}
        for actuator in actuators or self._robot.child("articulation").listed_sections("actuators"):
            if actuator.get(key) is not None and actuator.get("network_file") is None:
                gains |= {joint: self._gain(actuator, key, joint) for joint in self._joints_of(actuator)}
        return gains or None

    def _joints_of(self, actuator: Settings) -> list[str]:
        key, among = "target_names_expr" if actuator.get("target_names_expr") else "joint_names_expr", self.picker.names
        return [name for one in values.words(actuator, key) for name in self.picker.matching(actuator, key, one, among)]

    def _gain(self, actuator: Settings, key: str, joint: str) -> float:
        if not actuator.is_mapping(key):
            return values.numbers(actuator, key, 1)[0]
        fitting = (one for one in actuator.child(key).names() if self.picker.matching(actuator, key, one, (joint,)))
        return next((values.numbers(actuator.child(key), pattern, 1)[0] for pattern in fitting), 0.0)

    def targets(self) -> list[JointTarget] | None:
        if self.settings.is_mapping("observations") and not self._actions:
            raise self.settings.refuse("actions", "is missing, so the file may be cut short")
        targets: list[JointTarget] = []
        for action in self._actions:
            self._check_type(action)
        for action in self._actions:
            if self.known.stated.action_scale is not None and "use_default_offset" not in action.names():
                continue  # a user's own class, which the spec describes
            joints = self._driven(action)
            is_stated = self.known.stated.action_scale is not None
            scales = [1.0] * len(joints) if is_stated else self.picker.numbers(action, "scale", joints, 1.0)
            on_pose = values.needed_switch(action, "use_default_offset")
            offsets = [None] * len(joints) if on_pose else self.picker.numbers(action, "offset", joints, 0.0)
            if action.get("clip") is not None and not action.is_mapping("clip"):
                raise action.refuse("clip", "must give limits by joint")
            keys = self.picker.keys_of(action, "clip", joints)
            clips = [values.bounds(action.child("clip"), keys[name]) if name in keys else NO_CLIP for name in joints]
            targets += map(JointTarget, joints, scales, offsets, clips)
        return targets or None

    def _check_type(self, action: Settings) -> None:
        """mjlab writes no class, and its velocity action has the same settings. So there the label must tell."""
        label = action.keys[-1]
        if action.get("class_type") is not None:
            kind, is_own = values.python_name(action, "class_type")
            self.check_action_type(action, "class_type", kind, custom=not is_own)
        else:
            kind, is_own = label, "pos" in label and "use_default_offset" in action.names()
            custom = not is_own and not any(word in label for word in ("vel", "effort", "torque"))
            actions = self.settings.section("actions")
            self.check_action_type(actions, label, "JointPositionAction" if is_own else kind, custom=custom)
        for key in action.names() if is_own and self.known.stated.action_scale is None else ():
            value = action.get(key)
            if key not in _ACTION_KEYS and value not in _NO_EFFECT and (key, value) != ("chunk_length", "1"):
                fix = ask("If the targets are still offset + scale * action, give that scale.", "action_scale: NUMBER")
                raise action.refuse(key, "is a setting that mlagents_bridge does not know", fix, "unknown-action-type")

    def _driven(self, action: Settings) -> Names:
        """mjlab picks among the joints that have an actuator. Since 1.0 it keeps their order, whatever is set."""
        if not self._is_mjlab:
            return self.picker.in_order(action, "joint_names", preserve=action.switch("preserve_order"))
        actuators = self._robot.child("articulation").listed_sections("actuators")
        actuated = {name for actuator in actuators for name in self._joints_of(actuator)}
        among = tuple(name for name in self.picker.names if name in actuated)
        preserve = action.switch("preserve_order") and action.get("class_type") is not None
        return self.picker.in_order(action, "actuator_names", preserve=preserve, among=among)

    def observed(self) -> Observed:
        if not self.settings.is_mapping("observations"):
            if not {"observation_space", "num_observations"} & set(self.settings.names()):
                raise self.settings.refuse("observations", "is missing, so the file may be cut short")
            problem = "this is a direct environment, which keeps its terms and actions in its Python code."
            lines = [JOINTS_LINE] * (not self.known.order) + ["action_scale: NUMBER"] * (
                not self.known.stated.action_scale
            )
            raise ask_for_terms(self.name, problem, *lines)
        return EnvTerms(self, self.settings, self.picker, self._asset).observed()
