"""Merge a spec with the arguments that win over it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import BridgeError, SpecError
from ..report import Finding, note, warning
from ..spec.model import Agent, Spec
from ..text import plain
from ..unity.targets import Target, parse_target

if TYPE_CHECKING:
    from ..agents.behavior import Behavior

SpecLike = Spec | Mapping[str, Any] | str | os.PathLike[str] | None


class Options(NamedTuple):
    spec: Spec
    behavior: Behavior | None = None
    files: tuple[Path, ...] = ()  # what was read, which must not be overwritten
    findings: tuple[Finding, ...] = ()

    def attempts(self) -> list[Spec]:
        """The specs to try in turn. If code may add to what the agent's file shows, the later ones leave sizes out."""
        if self.behavior is None:
            return [self.spec]
        found = self.behavior
        agent = Agent(found.shapes, found.continuous, found.branches, place=f"the agent {plain(found.name)}")
        if found.complete:
            return [replace(self.spec, agent=agent)]
        agent = replace(agent, sensors=agent.sensors or None)
        if not found.continuous and not found.branches:
            agent = replace(agent, continuous=self.spec.agent.continuous, branches=self.spec.agent.branches)
        agents = (agent, replace(agent, sensors=self.spec.agent.sensors), self.spec.agent)
        return [replace(self.spec, agent=each) for each in agents]


def read_options(
    given: SpecLike,
    agent: object = None,
    behavior: str | None = None,
    target: str | None = None,
    sample: bool | None = None,
) -> Options:
    spec = Spec.load(given) if given is not None else Spec()
    spec = replace(
        spec, target=parse_target(target) if target else spec.target, sample=spec.sample if sample is None else sample
    )
    agent = spec.agent_file if agent is None else agent
    files = (Path(given),) if isinstance(given, (str, os.PathLike)) else ()
    if agent is None:
        if behavior is not None:
            raise SpecError(
                "--behavior chooses among the behaviors of a prefab or scene.", fix="Give that file with --agent."
            )
        return Options(spec, files=files)
    from ..agents.reading import choose_behavior, read_behaviors

    found = choose_behavior(read_behaviors(agent), behavior)  # type: ignore[arg-type]
    return Options(spec, found, files, (*found.findings, *_overridden(spec.agent, found)))


def _overridden(written: Agent, found: Behavior) -> list[Finding]:
    pairs = (
        (written.sensors, found.shapes),
        (written.continuous, found.continuous),
        (written.branches, found.branches),
    )
    if not found.complete or all(mine in (None, theirs) for mine, theirs in pairs):
        return []
    problem = f"the spec's sizes differ from the agent's ({found.summary()}). The agent's sizes are used."
    return [
        warning("agent-overrides-spec", problem, place=written.place, fix="Correct `agent` in the spec, or remove it.")
    ]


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
