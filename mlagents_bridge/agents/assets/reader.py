"""Find the agents in a prefab or scene, and group the equal ones."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from ...errors import AgentError, LimitError
from ...report import Finding
from ...text import plain
from ..behavior import Behavior
from .agent import BEHAVIOR_PARAMETERS, INCOMPLETE, describe
from .fields import Fields
from .guids import Assets
from .hierarchy import Component, Gap, Node, children_first
from .loader import Loader
from .scripts import Scripts
from .sensors import Survey

SURVEYED_OBJECTS = 2_000_000  # below all the agents of a file that differ from one another
_LISTED = 10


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
    kinds = _distinct_subtrees(root)
    counts, active = Counter({kinds[-1]: 1}), Counter({kinds[-1]: 1})
    for kind in reversed(kinds):  # every parent comes before its children
        for child in kind.with_agents:
            counts[child] += counts[kind]
            active[child] += active[kind] * child.node.active
    agents = [kind for kind in kinds if kind.parameters]
    if sum(kind.size for kind in agents) > SURVEYED_OBJECTS:
        raise LimitError(
            f"{plain(path)}: its agents hold more than the limit of {SURVEYED_OBJECTS:,} objects and scripts. "
            "Read the agent's own prefab."
        )
    return [(kind.node, kind.parameters, counts[kind], active[kind]) for kind in agents if kind.parameters]


@dataclass(frozen=True, eq=False)
class _Subtree:
    """Stands for all the subtrees that differ from the one at `node` only in the names of objects."""

    node: Node
    size: int
    parameters: Component | None
    with_agents: list[_Subtree]


def _distinct_subtrees(root: Node) -> list[_Subtree]:
    """Children first, so the root's is the last."""
    by_node: dict[Node, _Subtree] = {}
    by_content: dict[object, _Subtree] = {}
    for node in children_first(root, by_node):
        children = tuple(map(by_node.__getitem__, node.children))
        content = (tuple(node.components), children, node.active, node.gap, node.unplaced, node.may_be_off)
        if (subtree := by_content.get(content)) is None:
            size = 1 + len(node.components) + sum(child.size for child in children)
            parameters = next((c for c in node.components if c.saved.script == BEHAVIOR_PARAMETERS), None)
            with_agents = [child for child in children if child.parameters or child.with_agents]
            subtree = by_content[content] = _Subtree(node, size, parameters, with_agents)
        by_node[node] = subtree
    return list(by_content.values())


def _merge(group: list[Behavior], gaps: list[Gap]) -> Behavior:
    # Copies of an agent are incomplete for the same reason, under different object names.
    distinct = {f.code if f.code == INCOMPLETE else f: f for each in reversed(group) for f in each.findings}
    findings = list(distinct.values())
    if others := [gap for gap in gaps if not any(gap.message in finding.message for finding in findings)]:
        message = f"Not every nested prefab could be read, so any agents in these are left out.\n{_causes(others)}"
        findings.append(Finding("note", others[0].code, message))
    return replace(
        group[0],
        findings=tuple(findings),
        objects=tuple(dict.fromkeys(name for each in group for name in each.objects)),
        agents=sum(each.agents for each in group),
        active_agents=sum(each.active_agents for each in group),
        models=tuple(dict.fromkeys(model for each in group for model in each.models)),
        teams=tuple(sorted({team for each in group for team in each.teams})),
    )


def _causes(gaps: list[Gap]) -> str:
    lines = [gap.message for gap in gaps[:_LISTED]]
    if len(gaps) > _LISTED:
        lines.append(f"There are {len(gaps) - _LISTED} more.")
    return "\n".join([*lines, *dict.fromkeys(gap.remedy for gap in gaps if gap.remedy)])


def _no_agent(path: Path, gaps: list[Gap]) -> AgentError:
    if gaps:
        message = f"{plain(path)} shows no agent, but not all of it could be read.\n{_causes(gaps)}"
        return AgentError(message, gaps[0].code)
    return AgentError(
        f"{plain(path)} has no agent: no object in it has a Behavior Parameters component. Give the prefab or scene "
        "that holds the agent. If code creates the agent, use mla-adapt agent --editor, or --build PATH.",
        "no-agent",
    )
