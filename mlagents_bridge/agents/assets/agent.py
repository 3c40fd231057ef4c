"""What one agent senses and does, by the rules of ML-Agents' Agent.InitializeSensors and InitializeActuators."""

from __future__ import annotations

import math

from ... import limits
from ...errors import AgentError, LimitError
from ...report import Finding
from ...text import quoted
from ..behavior import Behavior
from ..sort_order import sort_sensors
from .documents import guid
from .fields import Fields
from .hierarchy import Component, Node
from .scripts import Scripts
from .sensors import SENSORS, Survey

BEHAVIOR_PARAMETERS = "5d1c4e0b1822b495aa52bc52839ecb30"
SENSOR_COUNT = 1000  # of one agent

# The codes of the two findings that make a behavior incomplete. A model that matches settles the second.
INCOMPLETE = "incomplete"
HIDDEN_PART = "hidden-part"
UNREAD_SCRIPTS = "unread-scripts"

_BRAIN = "m_BrainParameters."
_WHO_KNOWS = (
    "These do know: the running game (mla-adapt agent --editor, or --build PATH), a .demo recording of the agent, "
    "or a model that works on it."
)


def describe(survey: Survey, parameters: Component, scripts: Scripts) -> Behavior:
    fields = parameters.fields(survey.agent)
    if not any(path.startswith(_BRAIN) for path in fields.values):
        raise AgentError(
            f"{fields.place}: Behavior Parameters has no sizes, so the file is damaged or cut short. Restore it, or "
            "save it again in Unity.",
            "damaged-asset",
        )
    if "m_BehaviorName" not in fields.values:  # Unity writes it after the sizes
        survey.unknowns.append("its Behavior Parameters end early, as in a file that is cut short")
    _survey_components(survey, fields, scripts)
    if size := fields.number(_BRAIN + "VectorObservationSize", 1):
        survey.add(f"VectorSensor_size{size}", (size,), fields.number(_BRAIN + "NumStackedVectorObservations", 1))
    continuous, branches = _actions(fields)
    _check_sizes(survey, fields, continuous, branches)
    if fields.flag("m_ObservableAttributeHandling"):
        survey.unknowns.append("[Observable] members of the agent's script are sensors too")
    if not survey.unknowns and not (survey.sensors and (continuous or branches)):
        survey.unknowns.append(f"it shows no {'actions' if survey.sensors else 'sensors'}, so code must add them")
    if survey.unknowns:
        reasons = "; ".join(dict.fromkeys(survey.unknowns))
        message = f"The file cannot show all of this agent, so sizes and order may differ: {reasons}.\n{_WHO_KNOWS}"
        survey.findings.append(Finding("warning", INCOMPLETE, message))
    sensors, doubts = sort_sensors(survey.sensors)
    model = survey.assets.find(guid(fields.text("m_Model")), (".onnx",))
    return Behavior(
        fields.text("m_BehaviorName", "My Behavior"),
        sensors,
        continuous,
        branches,
        complete=not any(finding.code in (INCOMPLETE, HIDDEN_PART) for finding in survey.findings),
        findings=tuple(dict.fromkeys([*doubts, *survey.findings])),
        models=(model,) if model else (),
        teams=(fields.number("TeamId", least=-(2**31)),),
    )


def _survey_components(survey: Survey, fields: Fields, scripts: Scripts) -> None:
    child_sensors = fields.flag("m_UseChildSensors", True)
    child_actuators = fields.flag("m_UseChildActuators", True)
    unread = False
    for node in survey.agent.active_nodes():
        own = node is survey.agent
        if node.gap and (own or child_sensors):
            message = f"A part of the agent cannot be seen, and may hold sensors. {node.gap.message} {node.gap.remedy}"
            survey.findings.append(Finding("warning", HIDDEN_PART, message.rstrip()))
        if node.may_be_off and child_sensors and not own and _holds_sensor(node):
            survey.unknowns.append("a sensor hangs inside an imported model, and may be below a part that is off")
        for component in node.components:  # an unticked component counts too
            if component.saved.script in SENSORS:
                if own or child_sensors:
                    SENSORS[component.saved.script](survey, component.fields(node), node)
                if len(survey.sensors) + len(survey.unknowns) > SENSOR_COUNT:
                    raise LimitError(f"{fields.place}: the agent has more than the limit of {SENSOR_COUNT} sensors.")
                continue
            role, name = scripts.judge(component.saved)
            unread = unread or role == "unread"
            if {"sensor": own or child_sensors, "actuator": own or child_actuators, "builder": True}.get(role):
                survey.unknowns.append(_script_reason(role, name, node))
    if survey.agent.unplaced and child_sensors:
        survey.unknowns.append("it sits inside an imported model, where the file does not show which objects are below")
    if unread:
        message = "Some scripts on the agent were not found. They are taken to add no sensors or actions."
        survey.findings.append(Finding("note", UNREAD_SCRIPTS, message))


def _holds_sensor(top: Node) -> bool:
    return any(component.saved.script in SENSORS for node in top.active_nodes() for component in node.components)


def _script_reason(role: str, name: str, owner: Node) -> str:
    script = f"the script {quoted(name)}" if name else "a script"
    does = {"sensor": "is a custom sensor", "actuator": "adds actions", "builder": "sets up sensors or actions"}[role]
    return f"{script} on {quoted(owner.name)} {does}"


def _actions(fields: Fields) -> tuple[int, tuple[int, ...]]:
    continuous = fields.number(_BRAIN + "m_ActionSpec.m_NumContinuousActions")
    branches = fields.numbers(_BRAIN + "m_ActionSpec.BranchSizes")
    if continuous or branches or fields.flag(_BRAIN + "hasUpgradedBrainParametersWithActionSpec"):
        return continuous, branches
    sizes = fields.numbers(_BRAIN + "VectorActionSize")
    return (sum(sizes[:1]), ()) if fields.flag(_BRAIN + "VectorActionSpaceType") else (0, sizes)


def _check_sizes(survey: Survey, fields: Fields, continuous: int, branches: tuple[int, ...]) -> None:
    sizes = [(f"sensor {quoted(sensor.name)}", math.prod(sensor.shape)) for sensor in survey.sensors]
    sizes += [(f"discrete branch {index}", size) for index, size in enumerate(branches)]
    for what, size in [*sizes, ("the continuous action", continuous or 1)]:
        if size > limits.TENSOR_ELEMENTS:
            raise LimitError(f"{fields.place}: {what} has {size:,} values; the limit is {limits.TENSOR_ELEMENTS:,}.")
        if size == 0:
            survey.unknowns.append(f"{what} has size 0, so code must set it")
