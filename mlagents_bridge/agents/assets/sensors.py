"""The name and shape of each sensor component that comes with ML-Agents."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ...report import Finding
from ...text import quoted
from ..behavior import Sensor
from . import physics
from .documents import guid, read_documents
from .fields import Fields, parse_fields
from .guids import Assets
from .hierarchy import Node

_TEXTURE_KINDS = (84, 86)  # RenderTexture, CustomRenderTexture


@dataclass
class Survey:
    """What is known of one agent so far. Each of `unknowns` is a reason why the file cannot show it all."""

    agent: Node
    assets: Assets
    textures: dict[Path, Fields | None]  # shared between the agents of a file
    sensors: list[Sensor] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unknowns: list[str] = field(default_factory=list)

    def add(self, name: str, shape: tuple[int, ...], stacks: int = 1) -> None:
        if stacks > 1:
            name, shape = f"StackingSensor_size{stacks}_{name}", (shape[0] * stacks, *shape[1:])
        self.sensors.append(Sensor(name, shape))


def _stacks(fields: Fields) -> int:
    return fields.number("m_ObservationStacks", 1, least=1)


def _vector(survey: Survey, fields: Fields, owner: Node) -> None:
    size = fields.number("m_ObservationSize")
    unnamed = f"VectorSensor_size{size}" + ("_GoalSignal" if fields.flag("m_ObservationType") else "")
    survey.add(fields.text("m_SensorName", "VectorSensor") or unnamed, (size,), _stacks(fields))


def _rays(survey: Survey, fields: Fields, owner: Node) -> None:
    name = fields.text("m_SensorName", "RayPerceptionSensor")
    rays = 2 * fields.number("m_RaysPerDirection", 3) + 1
    survey.add(name, (rays * (fields.length("m_DetectableTags") + 2),), _stacks(fields))
    if rays > 1 and not fields.flag("m_AlternatingRayOrder", True):
        message = (
            f"The rays of {quoted(name)} sweep from one side to the other, as Alternating Ray Order is off. "
            "A policy trained with the centre ray first has the same size, and will not work."
        )
        survey.findings.append(Finding("note", "ray-order", message))


def _camera(survey: Survey, fields: Fields, owner: Node) -> None:
    shape = (1 if fields.flag("m_Grayscale") else 3, fields.number("m_Height", 84), fields.number("m_Width", 84))
    survey.add(fields.text("m_SensorName", "CameraSensor"), shape, _stacks(fields))


def _render_texture(survey: Survey, fields: Fields, owner: Node) -> None:
    name = fields.text("m_SensorName", "RenderTextureSensor")
    path = survey.assets.find(guid(fields.text("m_RenderTexture")), (".rendertexture", ".asset"))
    if path and path not in survey.textures:
        texts = [document.text for document in read_documents(path) if document.kind in _TEXTURE_KINDS]
        survey.textures[path] = Fields(parse_fields(texts[0]), quoted(path)) if texts else None
    texture = survey.textures[path] if path else None
    if texture is None:
        survey.unknowns.append(f"the render texture of sensor {quoted(name)} is missing or set from code")
        return
    shape = (1 if fields.flag("m_Grayscale") else 3, texture.number("m_Height", 256), texture.number("m_Width", 256))
    survey.add(name, shape, _stacks(fields))


def _grid(survey: Survey, fields: Fields, owner: Node) -> None:
    name = fields.text("m_SensorName", "GridSensor") + "-OneHot"
    x, z = fields.number("m_GridSize.x", 16), fields.number("m_GridSize.z", 16)
    survey.add(name, (fields.length("m_DetectableTags"), x, z), _stacks(fields))
    if x != z:
        message = (
            f"The grid of {quoted(name)} is {x} by {z}. ML-Agents declares x as the height but writes z along it, "
            "so the cells of a grid that is not square arrive out of place. Make Grid Size x and z equal."
        )
        survey.findings.append(Finding("warning", "grid-not-square", message))


def _buffer(survey: Survey, fields: Fields, owner: Node) -> None:
    shape = (fields.number("m_MaxNumObservables"), fields.number("m_ObservableSize"))
    survey.add(fields.text("m_SensorName", "BufferSensor"), shape)


def _match3(survey: Survey, fields: Fields, owner: Node) -> None:
    survey.unknowns.append(f"the Match 3 sensor on {quoted(owner.name)} takes its size from the board's script")


def _rigidbody(survey: Survey, fields: Fields, owner: Node) -> None:
    _add_physics(survey, physics.rigidbody_sensor(fields, owner), owner)


def _articulation(survey: Survey, fields: Fields, owner: Node) -> None:
    _add_physics(survey, physics.articulation_sensor(fields, survey.agent), owner)


def _add_physics(survey: Survey, sensor: Sensor | None, owner: Node) -> None:
    if sensor:
        survey.sensors.append(sensor)
    shown = "the size shown counts those in the file" if sensor else "it is not listed"
    survey.unknowns.append(f"the physics sensor on {quoted(owner.name)} counts its bodies when play starts ({shown})")


# By the GUID of each component's script, which is the same in every release.
SENSORS: dict[str, Callable[[Survey, Fields, Node], None]] = {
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
