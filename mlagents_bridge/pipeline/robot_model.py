"""Read a policy together with its robot, if the spec has one, and look for signs that they do not belong together."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..errors import SpecError
from ..report import Finding, warning
from ..sources.reading import read_source
from ..sources.source import Notes, Source
from ..spec.model import Agent, Spec
from ..spec.pairing import SAY_WHAT_FEEDS
from ..spec.plan import Range

_GRAVITY_UP = 8  # the column of a robot's sensor


def read_policy(given: object, spec: Spec) -> Source:
    """A robot's sensor is not the policy's input, so the reader does not get to see it."""
    if spec.robot is None:
        return read_source(given, spec)
    if spec.robot.file is None:
        fix = "Pass the robot's MJCF or URDF file as --robot, or name it under `robot.file`."
        raise SpecError("the spec describes a robot, but no robot file is given.", place=spec.robot.place, fix=fix)
    size = 0 if isinstance(given, (str, os.PathLike)) else _stated_input_size(spec)
    return read_source(given, replace(spec, agent=Agent(sensors=((size,),) if size else None)))


def with_robot(source: Source, spec: Spec) -> tuple[Source, Spec]:
    """The source with what is noted about its robot, and an ordinary spec."""
    from ..robots.side_files import find_side_files

    notes = replace(source.notes, findings=list(source.findings), files=list(source.notes.files))
    if spec.robot is None or spec.robot.file is None:
        _note_side_files(find_side_files(source), notes)
        return replace(source, notes=notes), spec
    from ..robots.lowering import lowered
    from ..robots.reading import read_robot

    file = read_robot(spec.robot.file)
    notes.findings = [finding for finding in notes.findings if not _is_about_the_sensor(finding)]
    spec = lowered(replace(spec, robot=replace(spec.robot, rate=spec.robot.rate or spec.rate)), source, file, notes)
    notes.files += [file.path, *file.included]
    module = source.module and source.module._replace(sensors=spec.agent.sensors or (), feeds={})
    return replace(source, notes=notes, module=module), spec


def with_robot_hint(error: SpecError, source: Source | None) -> SpecError:
    """For a robot's policy, --robot is usually the better answer to whatever was asked."""
    hints = [x.message for x in (source.findings if source else ()) if x.code == "robot-not-applied"]
    fix = "\n".join(filter(None, [error.fix, *hints]))
    return SpecError(error.problem, error.code, place=error.place, fix=fix) if hints else error


def doubt_terms(spec: Spec, ranges: Sequence[Range]) -> Iterator[Finding]:
    """A policy's normaliser shows what each value was on average in training, and gravity mostly pointed down."""
    if spec.joints and ranges[0].known[_GRAVITY_UP] and not -1.2 < (mean := ranges[0].centre[_GRAVITY_UP]) < -0.3:
        yield warning(
            "doubtful-robot",
            f"The policy's normaliser has a mean of {mean:.2g} where it gets gravity's z, which is -1 for an upright "
            "robot. The terms may be in another order, or have other scales, than in training.",
            fix="Compare `robot.observe` with the training code, term by term.",
        )


def _stated_input_size(spec: Spec) -> int:
    """A torch module in memory must be told the size of its input."""
    from ..robots.reading import read_robot
    from ..robots.sensor import RobotSensor

    assert spec.robot and spec.robot.file
    names = read_robot(spec.robot.file).names
    sensor = RobotSensor(names, names, len(spec.robot.action_joints or names))
    return sensor.total(spec.robot.observe or ()) * (spec.robot.history or 1)


def _is_about_the_sensor(finding: Finding) -> bool:
    """A reader takes the policy's input to be the sensor, and leaves the environment's steps to the user."""
    return finding.code == "environment" or finding.fix == SAY_WHAT_FEEDS or "`agent.sensors`" in finding.fix


def _note_side_files(names: list[str], notes: Notes) -> None:
    if names:
        problem = f"The robot settings in {' and '.join(names)} are not applied, so the agent must do what they say."
        notes.note("robot-not-applied", problem, fix="To have the model do it, add --robot with an MJCF or URDF file.")
