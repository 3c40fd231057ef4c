"""Merge a spec with the arguments that win over it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import BridgeError, SpecError
from ..report import Finding, note, warning
from ..spec.model import Spec
from ..spec.plan import Plan
from ..spec.robot import Robot
from ..unity.targets import Target, parse_target
from .agent_sizes import agent_findings, compare_sizes, possible_agents

if TYPE_CHECKING:
    from ..agents.behavior import Behavior

SpecLike = Spec | Mapping[str, Any] | str | os.PathLike[str] | None


class Options(NamedTuple):
    spec: Spec
    behavior: Behavior | None = None
    files: tuple[Path, ...] = ()  # what was read, which must not be overwritten
    findings: tuple[Finding, ...] = ()
    release: str | None = None  # the target as it was typed, which may be a version of ML-Agents

    def attempts(self) -> list[Spec]:
        """The specs to try in turn. If code may add to what the agent's file shows, the later ones leave sizes out."""
        if self.behavior is None:
            return [self.spec]
        return [replace(self.spec, agent=agent) for agent in possible_agents(self.spec.agent, self.behavior)]

    def compare(self, plan: Plan) -> list[Finding]:
        """How the plan's sizes differ from the agent's. A difference that may mix up values is refused."""
        return compare_sizes(self.spec, self.behavior, plan) if self.behavior else []


def read_options(
    given: SpecLike,
    agent: object = None,
    behavior: str | None = None,
    target: str | None = None,
    sample: bool | None = None,
    robot: str | os.PathLike[str] | None = None,
) -> Options:
    spec = Spec.load(given) if given is not None else Spec()
    spec = replace(
        spec, target=parse_target(target) if target else spec.target, sample=spec.sample if sample is None else sample
    )
    if robot is not None:
        spec = replace(spec, robot=replace(spec.robot or Robot(), file=Path(robot)))
    agent = spec.agent_file if agent is None else agent
    files = (Path(given),) if isinstance(given, (str, os.PathLike)) else ()
    if agent is None:
        if behavior is not None:
            raise SpecError(
                "--behavior chooses among the behaviors of a prefab or scene.", fix="Give that file with --agent."
            )
        return Options(spec, files=files, release=target)
    from ..agents.reading import choose_behavior, read_behaviors

    found = choose_behavior(read_behaviors(agent), behavior)  # type: ignore[arg-type]
    return Options(spec, found, files, tuple(agent_findings(spec.agent, found)), target)


def choose_target(spec: Spec, out: Path) -> tuple[Target, list[Finding]]:
    """The stated target, or that of the Unity project which `out` lies in."""
    from ..unity.project import project_target

    if spec.target == "any":
        return "any", []
    if spec.target is None:
        found = project_target(out)
        if found is None:
            return "any", []
        return found[0], [note("project-target", f"The target is {found[0]}: {found[1]}.")]
    try:
        found = project_target(out)
    except BridgeError:  # the target was stated, so a manifest that cannot be read is no obstacle
        found = None
    if found and found[0] != spec.target:
        problem = f"The target is {spec.target}, but this Unity project needs {found[0]}: {found[1]}."
        return spec.target, [warning("project-target", problem, fix="Leave the target out, and the project's is used.")]
    return spec.target, []
