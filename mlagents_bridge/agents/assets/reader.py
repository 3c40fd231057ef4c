"""Find the agents in a prefab or scene, work out what each one senses and does, and group the equal ones.

The rules are those of Agent.InitializeSensors and Agent.InitializeActuators in ML-Agents.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from ... import limits
from ...errors import AgentError, BridgeError, LimitError
from ...report import note, warning
from ...text import plain, quoted
from ...unity.project import project_release
from ...unity.timing import joined_pace
from ..behavior import ASK_THE_GAME, READ_PREFAB, RESTORE, Behavior
from .guids import AssetIndex
from .hierarchy import Component, GameObject, HiddenPart, children_first
from .loader import PrefabLoader
from .pace import decision_period, project_pace
from .scripts import JudgedScript, ScriptJudge
from .sensors import SENSORS, AgentInventory, sort_sensors
from .unity_yaml import Fields, guid

BEHAVIOR_PARAMETERS = "5d1c4e0b1822b495aa52bc52839ecb30"
SENSOR_COUNT = 1000  # of one agent
AGENT_OBJECTS = 2_000_000  # below all the agents of a file that differ from one another

# The first two codes make a behavior incomplete. A model that has the same sizes settles the last two.
INCOMPLETE = "incomplete"
HIDDEN_PART = "hidden-part"
UNREAD_SCRIPTS = "unread-scripts"

_BRAIN = "m_BrainParameters."
_LISTED = 10


def read_asset_behaviors(path: Path, assets: AssetIndex) -> tuple[Behavior, ...]:
    """One Behavior for each kind of agent, sorted by name."""
    loader = PrefabLoader(assets)
    root = loader.load(path)
    agents = _count_agents(root, path)
    if not agents:
        raise _no_agent(plain(path), loader.hidden_parts)
    scripts = ScriptJudge(assets)
    outside = _outside_scripts(root, scripts)
    textures: dict[Path, Fields | None] = {}
    groups: dict[Behavior, list[Behavior]] = {}
    project = project_pace(path)
    for node, parameters, count, active in agents:
        inventory = AgentInventory(node, assets, textures)
        for script, owner in outside.items():
            _count_script(inventory, script, owner)
        behavior = _describe(inventory, parameters, scripts, plain(path.name))
        pace = project._replace(periods=(decision_period(node),), scripts=scripts.pace_setters())
        behavior = replace(behavior, objects=(node.name,), agents=count, active_agents=active, pace=pace)
        groups.setdefault(behavior, []).append(behavior)
    merged = [_merge(group, loader.hidden_parts, plain(path.name)) for group in groups.values()]
    release = _release(path) if any(any(each.devices) for each in merged) else None
    return tuple(sorted((replace(each, release=release) for each in merged), key=lambda each: each.name))


def _release(asset: Path) -> str | None:
    try:
        return project_release(asset)
    except BridgeError:  # an agent can be read without it
        return None


def _outside_scripts(root: GameObject, scripts: ScriptJudge) -> dict[JudgedScript, GameObject]:
    """Each script outside the agents that changes them, as a training area's script may, with its first object."""
    found: dict[JudgedScript, GameObject] = {}
    pending, seen = [root], {root}
    while pending:
        node = pending.pop()
        if any(component.saved.script == BEHAVIOR_PARAMETERS for component in node.components):
            continue
        for script in (scripts.judge(component.saved) for component in node.components):
            if script.role in ("builder", "setter"):
                found.setdefault(script, node)
        pending += [child for child in node.children if child not in seen]
        seen.update(node.children)
    return found


def _count_agents(root: GameObject, path: Path) -> list[tuple[GameObject, Component, int, int]]:
    """Each distinct agent with its Behavior Parameters, how often it occurs, and how often it is active."""
    kinds = _distinct_subtrees(root)
    counts, active = Counter({kinds[-1]: 1}), Counter({kinds[-1]: 1})
    for kind in reversed(kinds):  # every parent comes before its children
        for child in kind.with_agents:
            counts[child] += counts[kind]
            active[child] += active[kind] * child.node.active
    agents = [kind for kind in kinds if kind.parameters]
    if sum(kind.size for kind in agents) > AGENT_OBJECTS:
        problem = f"The agents hold more than the limit of {AGENT_OBJECTS:,} objects and scripts."
        raise LimitError(problem, place=plain(path), fix=READ_PREFAB)
    return [(kind.node, kind.parameters, counts[kind], active[kind]) for kind in agents if kind.parameters]


@dataclass(frozen=True, eq=False)
class _Subtree:
    """Stands for all the subtrees that differ from the one at `node` only in the names of objects."""

    node: GameObject
    size: int
    parameters: Component | None
    with_agents: list[_Subtree]


def _distinct_subtrees(root: GameObject) -> list[_Subtree]:
    """The distinct subtrees. Children come before their parents, so the whole tree comes last."""
    by_node: dict[GameObject, _Subtree] = {}
    by_content: dict[object, _Subtree] = {}
    for node in children_first(root, by_node):
        children = tuple(map(by_node.__getitem__, node.children))
        content = (tuple(node.components), children, node.active, node.hidden, node.unplaced, node.may_be_off)
        if (subtree := by_content.get(content)) is None:
            size = 1 + len(node.components) + sum(child.size for child in children)
            parameters = next((c for c in node.components if c.saved.script == BEHAVIOR_PARAMETERS), None)
            with_agents = [child for child in children if child.parameters or child.with_agents]
            subtree = by_content[content] = _Subtree(node, size, parameters, with_agents)
        by_node[node] = subtree
    return list(by_content.values())


def _merge(group: list[Behavior], hidden_parts: list[HiddenPart], place: str) -> Behavior:
    # Copies of an agent are incomplete for the same reason, under different object names.
    distinct = {f.code if f.code == INCOMPLETE else f: f for each in reversed(group) for f in each.findings}
    findings = list(distinct.values())
    if others := [part for part in hidden_parts if not any(part.problem in each.message for each in findings)]:
        causes, fix = _causes(others)
        problem = f"{place} uses prefabs that could not be read, so any agents in them are left out.\n{causes}"
        findings.append(note(others[0].code, problem, place=place, fix=fix))
    playing = [each for each in group if each.active_agents] or group
    return replace(
        group[0],
        findings=tuple(findings),
        objects=tuple(dict.fromkeys(name for each in group for name in each.objects)),
        agents=sum(each.agents for each in group),
        active_agents=sum(each.active_agents for each in group),
        shows_all_actions=all(each.shows_all_actions for each in group),
        resized=any(each.resized for each in group),
        models=tuple(dict.fromkeys(model for each in group for model in each.models)),
        pace=joined_pace(each.pace for each in playing),
        devices=tuple(sorted({device for each in playing for device in each.devices})),
        teams=tuple(sorted({team for each in group for team in each.teams})),
    )


def _causes(parts: list[HiddenPart]) -> tuple[str, str]:
    """The problems and the distinct fixes, each on a line of its own."""
    more = [f"There are {len(parts) - _LISTED} more."] if len(parts) > _LISTED else []
    problems = [part.problem for part in parts[:_LISTED]]
    return "\n".join(problems + more), "\n".join(dict.fromkeys(part.fix for part in parts))


def _no_agent(place: str, hidden_parts: list[HiddenPart]) -> AgentError:
    if hidden_parts:
        causes, fix = _causes(hidden_parts)
        problem = f"{place} shows no agent, but parts of it could not be read.\n{causes}"
        return AgentError(problem, hidden_parts[0].code, place=place, fix=fix)
    problem = f"{place} has no agent, because none of its objects has a Behavior Parameters component."
    fix = f"Give the prefab or scene that holds the agent. If code creates the agent, no file shows it. {ASK_THE_GAME}"
    return AgentError(problem, "no-agent", place=place, fix=fix)


def _describe(inventory: AgentInventory, parameters: Component, scripts: ScriptJudge, place: str) -> Behavior:
    fields = parameters.fields(inventory.agent)
    if not any(key.startswith(_BRAIN) for key in fields.values):
        problem = "Behavior Parameters has no sizes, so the file is damaged or cut short."
        raise AgentError(problem, "damaged-asset", place=fields.place, fix=RESTORE)
    if "m_BehaviorName" not in fields.values:  # Unity writes it after the sizes
        inventory.unknowns.append("Behavior Parameters lacks its last fields, so the file may be cut short.")
    _list_components(inventory, fields, scripts)
    if size := fields.number(_BRAIN + "VectorObservationSize", 1):
        inventory.add(f"VectorSensor_size{size}", (size,), fields.number(_BRAIN + "NumStackedVectorObservations", 1))
    continuous, branches = _actions(fields)
    _check_sizes(inventory, fields, continuous, branches)
    if fields.flag("m_ObservableAttributeHandling"):
        inventory.unknowns.append("Each [Observable] member of the agent's script is a sensor too.")
    if not inventory.unknowns and not (inventory.sensors and (continuous or branches)):
        lacking = "actions" if inventory.sensors else "sensors"
        inventory.unknowns.append(f"The file shows no {lacking}, so code must add them.")
    if inventory.unknowns:
        reasons = "\n".join(dict.fromkeys(inventory.unknowns))
        problem = f"{place} does not show all of this agent, so the real sizes and order may differ.\n{reasons}"
        fix = f"{ASK_THE_GAME} You can also read the agent from a .demo recording, or from a model that works on it."
        inventory.findings.append(warning(INCOMPLETE, problem, place=place, fix=fix))
    sensors, doubts = sort_sensors(inventory.sensors)
    shows_actions = bool(continuous or branches) and all(branches) and "m_BehaviorName" in fields.values
    model = inventory.assets.find(guid(fields.text("m_Model")), (".onnx",))
    return Behavior(
        fields.text("m_BehaviorName", "My Behavior"),
        sensors,
        continuous,
        branches,
        complete=not any(finding.code in (INCOMPLETE, HIDDEN_PART) for finding in inventory.findings),
        findings=tuple(dict.fromkeys([*doubts, *inventory.findings])),
        models=(model,) if model else (),
        teams=(fields.number("TeamId", least=-(2**31)),),
        devices=(fields.number("m_InferenceDevice"),),
        shows_all_actions=shows_actions and not inventory.may_have_other_actions,
        resized=inventory.resized,
    )


def _list_components(inventory: AgentInventory, fields: Fields, scripts: ScriptJudge) -> None:
    child_sensors = fields.flag("m_UseChildSensors", True)
    child_actuators = fields.flag("m_UseChildActuators", True)
    unread = False
    for node in inventory.agent.active_objects():
        own = node is inventory.agent
        inventory.may_have_other_actions |= bool(node.hidden or node.unplaced)
        if (part := node.hidden) and (own or child_sensors):
            problem = f"{part.problem} That part of the agent may hold sensors."
            inventory.findings.append(warning(HIDDEN_PART, problem, place=part.place, fix=part.fix))
        if node.may_be_off and child_sensors and not own and _holds_sensor(node):
            inventory.unknowns.append("A sensor is inside an imported model, and may be below an inactive object.")
        for component in node.components:  # an unticked component counts too
            if component.saved.script in SENSORS:
                if own or child_sensors:
                    SENSORS[component.saved.script](inventory, component.fields(node), node)
                if len(inventory.sensors) + len(inventory.unknowns) > SENSOR_COUNT:
                    problem = f"The agent has more than the limit of {SENSOR_COUNT} sensors."
                    raise LimitError(problem, place=fields.place, fix="Remove or combine some sensors.")
                continue
            script = scripts.judge(component.saved)
            unread = unread or script.role == "unread"
            counts = {"sensor": own or child_sensors, "actuator": own or child_actuators}
            if counts.get(script.role, script.role in ("builder", "setter")):
                _count_script(inventory, script, node)
    if inventory.agent.unplaced and child_sensors:
        inventory.unknowns.append("The agent is inside an imported model, so its child objects are not known.")
    if unread:
        problem = "Some of the agent's scripts were not found. They are assumed to add no sensors or actions."
        fix = "To have them checked, read the file from inside its Unity project."
        inventory.findings.append(note(UNREAD_SCRIPTS, problem, fix=fix))


def _holds_sensor(top: GameObject) -> bool:
    return any(component.saved.script in SENSORS for node in top.active_objects() for component in node.components)


def _count_script(inventory: AgentInventory, judged: JudgedScript, owner: GameObject) -> None:
    role, name = judged.role, judged.name
    script = f"The script {quoted(name)}" if name else "A script"
    does = {"sensor": "is a custom sensor", "actuator": "adds actions"}.get(role, "sets up sensors or actions")
    inventory.unknowns.append(f"{script} on {quoted(owner.name)} {does}.")
    inventory.may_have_other_actions |= role != "sensor"
    inventory.resized |= role == "setter"


def _actions(fields: Fields) -> tuple[int, tuple[int, ...]]:
    continuous = fields.number(_BRAIN + "m_ActionSpec.m_NumContinuousActions")
    branches = fields.numbers(_BRAIN + "m_ActionSpec.BranchSizes")
    if continuous or branches or fields.flag(_BRAIN + "hasUpgradedBrainParametersWithActionSpec"):
        return continuous, branches
    sizes = fields.numbers(_BRAIN + "VectorActionSize")
    return (sum(sizes[:1]), ()) if fields.flag(_BRAIN + "VectorActionSpaceType") else (0, sizes)


def _check_sizes(inventory: AgentInventory, fields: Fields, continuous: int, branches: tuple[int, ...]) -> None:
    sizes = [(f"The sensor {quoted(sensor.name)}", math.prod(sensor.shape)) for sensor in inventory.sensors]
    sizes += [(f"Discrete branch {index}", size) for index, size in enumerate(branches)]
    for what, size in [*sizes, ("The continuous action", continuous or 1)]:
        if size > limits.TENSOR_ELEMENTS:
            problem = f"{what} has {size:,} values, and the limit is {limits.TENSOR_ELEMENTS:,}."
            raise LimitError(problem, place=fields.place, fix="Reduce the size in the Inspector.")
        if size == 0:
            inventory.unknowns.append(f"{what} has size 0, so code must set the size.")
