"""Judge whether a user's script may add sensors or actions. The script's C# source is read where it can be found."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Literal, NamedTuple

from ...errors import AgentError
from ...files.reading import read_file
from ...text import decode
from ..behavior import AGENT_FILE
from .guids import AssetIndex
from .hierarchy import SerializedComponent

# At run time, a "builder" adds or removes such components, and a "setter" changes them or Behavior Parameters.
Role = Literal["sensor", "actuator", "builder", "setter", "harmless", "unread"]


class JudgedScript(NamedTuple):
    role: Role
    name: str = ""
    sets_pace: bool = False  # whether it changes Fixed Timestep or a Decision Period


DECISION_REQUESTER = "3a5c9d521e5ef4759a8246a07d52221e"
_BUILT_IN = {
    "5d1c4e0b1822b495aa52bc52839ecb30": JudgedScript("harmless", "BehaviorParameters"),
    "88b6042bc9a5d4aa58d931eae49442e5": JudgedScript("harmless", "Agent"),
    DECISION_REQUESTER: JudgedScript("harmless", "DecisionRequester"),
    "f2902496c0120472b90269f94a0aec7e": JudgedScript("harmless", "DemonstrationRecorder"),
    "08e4b0da54cb4d56bfcbae22dd49ab8d": JudgedScript("actuator", "Match3ActuatorComponent"),
    "33005b124d7f841a191249baf2bacb2a": JudgedScript("actuator", "InputActuatorComponent"),
    "": JudgedScript("harmless"),  # a body or joint, or a script that Unity has lost
}
_SOURCE_BYTES = 1024**2
_GENERATIONS = 16
_NOT_CODE = re.compile(r'//.*|/\*[\s\S]*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"?')
_CLASS = re.compile(r"\bclass\s+(\w+)\s*(?:<[^<>{]*>)?\s*(?::\s*(?:global::)?([\w.]+))?")
_ADDS = re.compile(r"AddComponent\s*(?:<|\(\s*typeof\s*\()\s*[\w.]*(?:Sensor|Actuator)Component")
_REMOVES = re.compile(r"\bDestroy(?:Immediate)?\s*\([\w.\s]*GetComponent\w*\s*<[\w.\s]*(?:Sensor|Actuator)Component")
# The properties that decide a size or the order. Everyday names count only in a script that names their class.
_PROPERTIES = {
    "": "VectorObservationSize|NumStackedVectorObservations|VectorActionSize|BrainParameters\\.ActionSpec"
    "|ObservableAttributeHandling|UseChildSensors|UseChildActuators|ObservationStacks|RaysPerDirection|DetectableTags"
    "|SensorName|ObservationSize|ObservableSize|MaxNumObservables",
    "BrainParameters": "ActionSpec|BranchSizes",
    "CameraSensorComponent": "Width|Height|Grayscale",
    "RenderTextureSensorComponent": "RenderTexture|RenderTexture\\.(?:width|height)|Grayscale",
    "GridSensorComponent": "GridSize",
}
_CHANGE = r"(?:\[[^\[\]]*\]\s*)?(?:(?:[-+*/%|&^]|<<|>>|\?\?)?=[^=]|\+\+|--)|\.(?:Add|Insert|Remove|Clear)\w*\s*\("
_SETS = {owner: re.compile(rf"\.\s*(?:{names})\s*(?:{_CHANGE})") for owner, names in _PROPERTIES.items()}
_SETS_PACE = re.compile(rf"\b(?:Time\s*\.\s*fixedDeltaTime|(?<=\.)DecisionPeriod)\s*(?:{_CHANGE})")
# Without its source, a script's fields or class name (which Unity 6 writes) may still give it away.
_LOOKS_LIKE: dict[Role, re.Pattern[str]] = {
    "sensor": re.compile(r"^  (?:(?:m_)?sensorName:|m_EditorClassIdentifier:.*SensorComponent)", re.I | re.M),
    "actuator": re.compile(r"^  (?:(?:m_)?actuatorName:|m_EditorClassIdentifier:.*ActuatorComponent)", re.I | re.M),
}


class ScriptJudge:
    def __init__(self, assets: AssetIndex) -> None:
        self._assets = assets
        self._known = dict(_BUILT_IN)

    def judge(self, component: SerializedComponent) -> JudgedScript:
        if component.script not in self._known:
            path = self._assets.find(component.script, (".cs",))
            script = JudgedScript(self._role(path), path.stem) if path else JudgedScript("unread")
            if script.role == "unread":
                likely = (role for role, pattern in _LOOKS_LIKE.items() if pattern.search(component.text))
                script = JudgedScript(next(likely, "unread"), script.name)
            self._known[component.script] = script._replace(
                sets_pace=bool(path and _SETS_PACE.search(_read_code(path)))
            )
        return self._known[component.script]

    def pace_setters(self) -> tuple[str, ...]:
        """Of the scripts that were judged so far."""
        return tuple(script.name for script in self._known.values() if script.sets_pace)

    def _role(self, path: Path) -> Role:
        """Follow the base classes. Unity keeps each component's class in a file of the same name."""
        name, code = path.stem, _read_code(path)
        files = [code]
        for _ in range(_GENERATIONS):
            bases = {found: base.rpartition(".")[2] for found, base in _CLASS.findall(code) if base}
            name = bases.get(name) or (next(iter(bases.values())) if len(bases) == 1 else "")
            if re.search(r"SensorComponent(?:Base|2D|3D)?$", name):
                return "sensor"
            if name.endswith("ActuatorComponent"):
                return "actuator"
            if name in ("Agent", "MonoBehaviour"):
                return _what_it_changes("\n".join(files)) or "harmless"
            if name not in bases:
                code = "\n".join(_read_code(file) for file in self._assets.scripts_named(name))
                files.append(code)
        return _what_it_changes("\n".join(files)) or "unread"


def _what_it_changes(code: str) -> Role | None:
    if _ADDS.search(code) or _REMOVES.search(code):
        return "builder"
    return "setter" if any(owner in code and sets.search(code) for owner, sets in _SETS.items()) else None


def _read_code(path: Path) -> str:
    """The source without comments and strings."""
    try:
        return _NOT_CODE.sub(" ", decode(read_file(path, AGENT_FILE, start=_SOURCE_BYTES)))
    except AgentError:
        return ""
