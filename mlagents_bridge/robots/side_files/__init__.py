"""Read what a robot's policy expects from the files that its trainer saved beside it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...text import plain
from ...unity import contract
from . import locating

if TYPE_CHECKING:
    from ...sources.source import Notes, Source
    from ...spec.robot import Robot
    from ..robot_file import RobotFile


def find_side_files(source: Source) -> list[str]:
    """Names for a message. Only files that describe a policy of joint targets count."""
    if any(port.name == contract.VERSION_NUMBER for port in source.model.outputs):
        return []
    names = [found.name for found in locating.files_near(source) if found.has_joint_targets]
    return names + [f"the metadata of {plain(source.name)}"] * locating.has_metadata(source)


def read_side_files(source: Source, robot: RobotFile, stated: Robot, notes: Notes) -> Robot:
    """All that the side files settle. A key that `stated` gives is not read, and stays None."""
    from .merging import merged  # a run without a robot never imports the readers

    return merged(source, robot, stated, notes)
