"""Work out which joints the regular expressions in an env.yaml pick, and in which order."""

from __future__ import annotations

from ...errors import BridgeError
from ...sources.settings import Settings
from ...spec.tree import shown
from . import values
from .patterns import PatternMatcher
from .side_file import JOINTS_LINE, Circumstances, Names, other_joints, unsettled

_HOW = (
    'To see the order, add print(env.unwrapped.scene["robot"].joint_names) to Isaac Lab\'s play.py, after it makes '
    "the environment."
)


class JointPicker:
    def __init__(self, name: str, known: Circumstances) -> None:
        self._name, self._known, self._matcher = name, known, PatternMatcher()

    @property
    def names(self) -> Names:
        return self._known.order or self._known.robot.names

    def matching(self, section: Settings, key: str, pattern: str, among: Names, *, whole: bool = True) -> Names:
        try:
            return tuple(name for name in among if self._matcher.matches(pattern, name, whole=whole))
        except ValueError as error:
            raise section.refuse(
                key, f"has {shown(pattern)}, which {error}", "Write the joints' names there."
            ) from None

    def in_order(self, section: Settings, key: str, *, preserve: bool, among: Names | None = None) -> Names:
        """In the simulator's order. With `preserve`, the order of the patterns comes before that."""
        among, picked = among or self.names, []
        for pattern in values.words(section, key):
            picked.append(self.matching(section, key, pattern, among))
            if not picked[-1]:
                raise self.unmatched(section, key, pattern)
        joints = values.distinct(section, key, [name for names in picked for name in names])
        if len(joints) > (len(picked) if preserve else 1):
            self.need_order()
        return joints if preserve else tuple(filter(set(joints).__contains__, among))

    def observed(self, asset: Settings) -> Names:
        """The joints of a term's `asset_cfg`."""
        if asset.get("joint_names") is not None:
            return self.in_order(asset, "joint_names", preserve=asset.switch("preserve_order"))
        order = self.need_order()
        return values.by_index(asset, "joint_ids", order) or order

    def keys_of(self, section: Settings, key: str, joints: Names) -> dict[str, str]:
        """For each joint, the first key of a mapping that matches it. The trainers demand a joint for every key."""
        found: dict[str, str] = {}
        for pattern in section.child(key).names():
            if not (names := self.matching(section, key, pattern, joints)):
                raise self.unmatched(section, key, pattern)
            found = dict.fromkeys(names, pattern) | found
        return found

    def numbers(self, section: Settings, key: str, joints: Names, default: float) -> list[float]:
        """From one number, or from numbers by pattern. `default` is for a joint that no pattern matches."""
        if not section.is_mapping(key):
            return list(values.numbers(section, key, len(joints)))
        keys = self.keys_of(section, key, joints)
        return [values.numbers(section.child(key), keys[name], 1)[0] if name in keys else default for name in joints]

    def need_order(self) -> Names:
        if self._known.order is None:
            problem = (
                "the file does not give the order of the joints, which in Isaac Lab differs from the robot file's."
            )
            raise unsettled(self._name, problem, _HOW, JOINTS_LINE)
        return self._known.order

    def unmatched(self, section: Settings, key: str, pattern: str) -> BridgeError:
        if self._known.stated.joints and self.matching(section, key, pattern, self._known.robot.names):
            fix = "List all the simulator's joints there, also those that the policy does not move."
            return section.refuse(key, f"has {shown(pattern)}, which matches none of robot.joints", fix, "bad-spec")
        return other_joints(section.place(key), f"{shown(pattern)} matches no joint", self._known.robot)
