"""Join what the side files say into one Robot."""

from __future__ import annotations

from ...sources.settings import Settings
from ...sources.source import Notes, Source
from ...spec.robot import Robot
from ..robot_file import RobotFile
from . import locating
from .deploy import DeployFile
from .side_file import NO_CLIP, Circumstances


def merged(source: Source, robot: RobotFile, stated: Robot, notes: Notes) -> Robot:
    near = [one.path for one in locating.files_near(source) if one.kind == "deploy"]
    if (path := stated.settings or next(iter(near), None)) is None:
        return Robot()
    known = Circumstances(source, robot, stated)
    file = DeployFile(path.name, known, Settings.load(path))
    known.order = stated.joints or file.order()
    targets = file.targets()
    known.driven = tuple(target.joint for target in targets)
    observed = None if stated.observe else file.observed()
    clip = ({one.joint: one.clip[0] for one in targets}, {one.joint: one.clip[1] for one in targets})
    notes.files.append(path)
    notes.note("settings", f"The robot's settings were read from {file.name}.", place=file.name)
    notes.findings += file.notes.findings
    return Robot(
        rate=file.rate(),
        joints=known.order,
        pose=file.pose(),
        stiffness=file.gains("stiffness"),
        damping=file.gains("damping"),
        action_joints=None if known.driven == known.order else known.driven,
        action_scale={one.joint: one.scale for one in targets},
        action_offset={one.joint: one.offset or 0.0 for one in targets},
        target_clip=clip if any(one.clip != NO_CLIP for one in targets) else None,
        observe=observed.terms if observed else None,
        history=observed.history if observed else None,
        place=file.name,
    )
