"""Find the agents in a prefab or scene, and group the equal ones."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from pathlib import Path

from ...errors import AgentError, LimitError
from ...report import Finding
from ...text import plain
from ..behavior import Behavior
from .agent import BEHAVIOR_PARAMETERS, describe
from .fields import Fields
from .guids import Assets
from .hierarchy import Component, Gap, Node, children_first
from .loader import Loader
from .scripts import Scripts
from .sensors import Survey

SURVEYED_OBJECTS = 2_000_000  # below all the agents of a file that differ from one another


def read_asset_behaviors(path: Path) -> tuple[Behavior, ...]:
    """One Behavior for each kind of agent, sorted by name."""
    assets = Assets(path)
    loader = Loader(assets)
    agents = _count_agents(loader.load(path), path)
    if not agents:
        raise _no_agent(path, loader.gaps)
    scripts = Scripts(assets)
    textures: dict[Path, Fields | None] = {}
    groups: dict[Behavior, list[Behavior]] = {}
    for node, parameters, count, active in agents:
        behavior = describe(Survey(node, assets, textures), parameters, scripts)
        behavior = replace(behavior, objects=(node.name,), agents=count, active_agents=active)
        groups.setdefault(behavior, []).append(behavior)
    return tuple(sorted((_merge(group, loader.gaps) for group in groups.values()), key=lambda each: each.name))


def _count_agents(root: Node, path: Path) -> list[tuple[Node, Component, int, int]]:
    """Each distinct agent with its Behavior Parameters, how often it occurs, and how often it is active."""
    sizes: dict[Node, int] = {}
    for node in children_first(root, sizes):
        sizes[node] = 1 + len(node.components) + sum(sizes[child] for child in node.children)
    counts, active = Counter({root: 1}), Counter({root: 1})
    agents: dict[object, tuple[Node, Component, int, int]] = {}
    for node in reversed(sizes):  # every parent comes before its children
        for child in node.children:
            counts[child] += counts[node]
            active[child] += active[node] * child.active
        parameters = next((c for c in node.components if c.saved.script == BEHAVIOR_PARAMETERS), None)
        if parameters:
            # Instances that differ only in their name share everything else.
            key = (*node.components, *node.children, node.gap, node.unplaced)
            first, _, count, running = agents.get(key, (node, parameters, 0, 0))
            agents[key] = first, parameters, count + counts[node], running + active[node]
    if sum(sizes[node] for node, *_ in agents.values()) > SURVEYED_OBJECTS:
        raise LimitError(
            f"{plain(path)}: its agents hold more than the limit of {SURVEYED_OBJECTS:,} objects and scripts. "
            "Read the agent's own prefab."
        )
    return list(agents.values())


def _merge(group: list[Behavior], gaps: list[Gap]) -> Behavior:
    findings = list(dict.fromkeys(finding for each in group for finding in each.findings))
    findings += [
        Finding("note", gap.code, f"Any agents in one nested prefab are left out. {gap.message}")
        for gap in gaps
        if not any(gap.message in finding.message for finding in findings)
    ]
    return replace(
        group[0],
        findings=tuple(findings),
        objects=tuple(dict.fromkeys(name for each in group for name in each.objects)),
        agents=sum(each.agents for each in group),
        active_agents=sum(each.active_agents for each in group),
        models=tuple(dict.fromkeys(model for each in group for model in each.models)),
        teams=tuple(sorted({team for each in group for team in each.teams})),
    )


def _no_agent(path: Path, gaps: list[Gap]) -> AgentError:
    if gaps:
        causes = "\n".join(gap.message for gap in gaps[:10])
        return AgentError(f"{plain(path)} shows no agent, but not all of it could be read.\n{causes}", gaps[0].code)
    return AgentError(
        f"{plain(path)} has no agent: no object in it has a Behavior Parameters component. Give the prefab or scene "
        "that holds the agent. If code creates the agent, use mla-adapt agent --editor, or --build PATH.",
        "no-agent",
    )
