"""The name and shape of each sensor component that comes with ML-Agents, and the order of an agent's sensors.

Unity sorts sensors by name with .NET's invariant culture, which differs from Python's `sorted`.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from ...report import Finding, note, warning
from ...text import quoted
from ..behavior import Sensor
from .guids import AssetIndex
from .hierarchy import GameObject
from .unity_yaml import Fields, file_id, guid, parse_fields, read_documents

_TEXTURE_KINDS = (84, 86)  # RenderTexture, CustomRenderTexture
_RIGIDBODY = 54
_JOINTS = (59, 138, 144, 145, 153)  # hinge, fixed, character, spring, configurable
_ARTICULATION = 171741748
PHYSICS_KINDS = frozenset((_RIGIDBODY, _ARTICULATION, *_JOINTS))

_POSE_PARTS = {"Translations": 3, "Rotations": 4, "LinearVelocity": 3}
_PRISMATIC, _REVOLUTE, _SPHERICAL = 1, 2, 3

_PUNCTUATION = ' !"#$%&()*,./:;?@[\\]^_`{|}~+<=>'
_IGNORED = "'-"  # these only break ties


@dataclass
class AgentInventory:
    """What is known of one agent so far. Each of `unknowns` is a sentence on what the file cannot show."""

    agent: GameObject
    assets: AssetIndex
    textures: dict[Path, Fields | None]  # shared between the agents of a file
    sensors: list[Sensor] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unknowns: list[str] = field(default_factory=list)
    may_have_other_actions: bool = False
    resized: bool = False

    def add(self, name: str, shape: tuple[int, ...], stacks: int = 1) -> None:
        if stacks > 1:
            name, shape = f"StackingSensor_size{stacks}_{name}", (shape[0] * stacks, *shape[1:])
        self.sensors.append(Sensor(name, shape))


def _stacks(fields: Fields) -> int:
    return fields.number("m_ObservationStacks", 1, least=1)


def _vector(inventory: AgentInventory, fields: Fields, owner: GameObject) -> None:
    size = fields.number("m_ObservationSize")
    unnamed = f"VectorSensor_size{size}" + ("_GoalSignal" if fields.flag("m_ObservationType") else "")
    inventory.add(fields.text("m_SensorName", "VectorSensor") or unnamed, (size,), _stacks(fields))


def _rays(inventory: AgentInventory, fields: Fields, owner: GameObject) -> None:
    name = fields.text("m_SensorName", "RayPerceptionSensor")
    rays = 2 * fields.number("m_RaysPerDirection", 3) + 1
    inventory.add(name, (rays * (fields.length("m_DetectableTags") + 2),), _stacks(fields))
    if rays > 1 and not fields.flag("m_AlternatingRayOrder", True):
        problem = (
            "Alternating Ray Order is off, so the rays sweep from one side to the other. "
            "A policy that was trained with the centre ray first has the same size, but will not work."
        )
        fix = "Set Alternating Ray Order as it was in training."
        inventory.findings.append(note("ray-order", problem, place=f"Sensor {quoted(name)}", fix=fix))


def _camera(inventory: AgentInventory, fields: Fields, owner: GameObject) -> None:
    shape = (1 if fields.flag("m_Grayscale") else 3, fields.number("m_Height", 84), fields.number("m_Width", 84))
    inventory.add(fields.text("m_SensorName", "CameraSensor"), shape, _stacks(fields))


def _render_texture(inventory: AgentInventory, fields: Fields, owner: GameObject) -> None:
    name = fields.text("m_SensorName", "RenderTextureSensor")
    path = inventory.assets.find(guid(fields.text("m_RenderTexture")), (".rendertexture", ".asset"))
    if path and path not in inventory.textures:
        texts = [document.text for document in read_documents(path) if document.kind in _TEXTURE_KINDS]
        inventory.textures[path] = Fields(parse_fields(texts[0]), quoted(path)) if texts else None
    texture = inventory.textures[path] if path else None
    if texture is None:
        inventory.unknowns.append(f"The render texture of the sensor {quoted(name)} is missing, or code sets it.")
        return
    shape = (1 if fields.flag("m_Grayscale") else 3, texture.number("m_Height", 256), texture.number("m_Width", 256))
    inventory.add(name, shape, _stacks(fields))


def _grid(inventory: AgentInventory, fields: Fields, owner: GameObject) -> None:
    name = fields.text("m_SensorName", "GridSensor") + "-OneHot"
    x, z = fields.number("m_GridSize.x", 16), fields.number("m_GridSize.z", 16)
    inventory.add(name, (fields.length("m_DetectableTags"), x, z), _stacks(fields))
    if x != z:
        problem = f"The grid is {x} by {z}, and ML-Agents puts the cells of a grid that is not square out of place."
        fix = "Make the x and z of Grid Size equal."
        inventory.findings.append(warning("grid-not-square", problem, place=f"Sensor {quoted(name)}", fix=fix))


def _buffer(inventory: AgentInventory, fields: Fields, owner: GameObject) -> None:
    shape = (fields.number("m_MaxNumObservables"), fields.number("m_ObservableSize"))
    inventory.add(fields.text("m_SensorName", "BufferSensor"), shape)


def _match3(inventory: AgentInventory, fields: Fields, owner: GameObject) -> None:
    inventory.unknowns.append(f"The Match 3 sensor on {quoted(owner.name)} takes its size from the board's script.")


def _add_physics(inventory: AgentInventory, sensor: Sensor | None, owner: GameObject) -> None:
    if sensor:
        inventory.sensors.append(sensor)
    shown = "The size shown counts the bodies in the file." if sensor else "That sensor is left out of the list."
    inventory.unknowns.append(f"The physics sensor on {quoted(owner.name)} counts its bodies at run time. {shown}")


def _rigidbody(inventory: AgentInventory, fields: Fields, owner: GameObject) -> None:
    bodies = [node for node in owner.active_objects() if _has(node, _RIGIDBODY)]
    if not bodies or not file_id(fields.text("RootBody")):  # code must set the root body
        return _add_physics(inventory, None, owner)
    # The first pose is the frame for the others: the virtual root if there is one, or else the root body.
    observed = bodies if file_id(fields.text("VirtualRoot")) else bodies[1:]
    size = len(observed) * _pose_size(fields)
    if fields.flag("Settings.UseJointForces"):
        size += 6 * sum(_has(body, *_JOINTS) for body in observed)
    name = fields.text("m_SensorName") or f"PhysicsBodySensor:{bodies[0].name}"
    _add_physics(inventory, Sensor(name, (size,)), owner)


def _articulation(inventory: AgentInventory, fields: Fields, owner: GameObject) -> None:
    """The size is known only if the agent holds exactly one articulation, which must then be the sensor's."""
    bodies = [node for node in inventory.agent.active_objects() if _has(node, _ARTICULATION)]
    if not bodies or sum(_has(node, _ARTICULATION) for node in bodies[0].active_objects()) != len(bodies):
        return _add_physics(inventory, None, owner)
    size = len(bodies) * _pose_size(fields)
    for body in bodies[1:]:
        joint = next(c for c in body.components if c.saved.kind == _ARTICULATION).fields(body)
        kind = joint.number("m_ArticulationJointType")
        axes = sum(joint.flag(axis, True) for axis in ("m_Twist", "m_SwingY", "m_SwingZ"))
        freedom = {_PRISMATIC: 1, _REVOLUTE: 1, _SPHERICAL: axes}.get(kind, 0)
        if fields.flag("Settings.UseJointPositionsAndAngles"):
            size += freedom * (1 if kind == _PRISMATIC else 2)  # an angle is given as sine and cosine
        if fields.flag("Settings.UseJointForces"):
            size += freedom
    name = fields.text("m_SensorName") or f"ArticulationBodySensor:{bodies[0].name}"
    _add_physics(inventory, Sensor(name, (size,)), owner)


def _pose_size(fields: Fields) -> int:
    return sum(
        size * fields.flag(f"Settings.Use{space}Space{part}", space == "Model" and part != "LinearVelocity")
        for space in ("Model", "Local")
        for part, size in _POSE_PARTS.items()
    )


def _has(node: GameObject, *kinds: int) -> bool:
    return any(component.saved.kind in kinds for component in node.components)


# By the GUID of each component's script, which is the same in every release.
SENSORS: dict[str, Callable[[AgentInventory, Fields, GameObject], None]] = {
    "38b7cc1f5819445aa85e9a9b054552dc": _vector,
    "6bb6b867a41448888c1cd4f99643ad71": _rays,  # 3D
    "f67c7e722ba14acd9153bb4488bff6e4": _rays,  # 2D
    "282f342c2ab144bf38be65d4d0c4e07d": _camera,
    "132e1194facb64429b007ea1edf562d0": _render_texture,
    "2a501962d056745d1a30e99146ee39fe": _grid,
    "dd8012d5925524537b27131fef517017": _buffer,
    "530d2f105aa145bd8a00e021bdd925fd": _match3,
    "df0f8be9a37d6486498061e2cbc4cd94": _rigidbody,
    "e57a788acd5e049c6aa9642b450ca318": _articulation,
}


def sort_sensors(sensors: Iterable[Sensor]) -> tuple[tuple[Sensor, ...], list[Finding]]:
    """The sensors as `obs_0`, `obs_1`, ..., and a warning for each pair that Unity may put the other way round."""
    ordered = tuple(sorted(sensors, key=lambda sensor: sort_key(sensor.name)))
    findings = []
    for index, (first, second) in enumerate(pairwise(sensor.name for sensor in ordered)):
        slots = f"obs_{index} and obs_{index + 1}"
        if first == second:
            problem = f"{slots} are both named {quoted(first)}, so Unity may put them in either order."
            fix = "Give each sensor its own Sensor Name."
            findings.append(warning("duplicate-sensor-name", problem, place=slots, fix=fix))
        elif doubt := _doubt(first, second):
            problem = (
                f"{slots} are named {quoted(first)} and {quoted(second)}. Their order depends on {doubt}, "
                "which Unity's runtimes may sort differently."
            )
            fix = "Use only letters and digits in sensor names, or confirm the order with `mla-adapt agent --editor`."
            findings.append(warning("uncertain-order", problem, place=slots, fix=fix))
    return ordered, findings


@lru_cache(maxsize=1024)  # the agents of a scene repeat a few names
def sort_key(name: str) -> tuple[object, ...]:
    """Letters decide, then accents, then hyphens and apostrophes, then case (lower first)."""
    kept = [unicodedata.normalize("NFD", c) for c in name if c not in _IGNORED]
    ignored = [(-place, _IGNORED.index(c)) for place, c in enumerate(name) if c in _IGNORED]
    return [_weight(c[0]) for c in kept], [c[1:] for c in kept], ignored, [c[0].isupper() for c in kept]


def _weight(character: str) -> tuple[int, int]:
    if character in _PUNCTUATION:
        return 0, _PUNCTUATION.index(character)
    return 1, ord(character.lower()[0])


def _doubt(first: str, second: str) -> str | None:
    """What decides the order of two neighbouring names, if .NET's runtimes disagree about it."""
    pairs = zip(first.lower(), second.lower(), strict=False)
    a, b = next(((a, b) for a, b in pairs if a != b), ("", ""))
    if not (a + b).isascii() or not (a + b).isprintable():
        return "text that is not ASCII"
    if a and not a.isalnum() and not b.isalnum():
        return "two punctuation marks"
    # Other runtimes count a hyphen as punctuation, which comes before digits and letters.
    marks = str.maketrans(_IGNORED, "__")
    tied = first.lower() != second.lower() and sort_key(first)[:2] == sort_key(second)[:2]
    if tied or sort_key(first.translate(marks)) >= sort_key(second.translate(marks)):
        return "a hyphen or apostrophe"
    return None
