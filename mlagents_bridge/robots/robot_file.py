"""What an MJCF or URDF file says of a robot."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..spec.steps import Numbers
from ..unity.description import Joint


@dataclass(frozen=True)
class RobotFile:
    """`joints` are in the file's order, without the floating base and fixed joints."""

    path: Path
    joints: tuple[Joint, ...]
    keyframes: Mapping[str, Numbers] = field(default_factory=dict)  # a position for each of `joints`
    included: tuple[Path, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(joint.name for joint in self.joints)
