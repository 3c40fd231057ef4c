"""The sensors that a network was trained on: what the checkpoint shows of them, and whether the agent's fit that."""

from __future__ import annotations

import re
from typing import NamedTuple

from ....errors import SpecError
from ....spec.model import Agent
from ....spec.shapes import Shape
from ....text import counted
from ....unity import contract
from ...source import Notes
from ..submodules import module_names
from ..weights import Weights
from .images import VisualEncoder, find_encoder

ENCODER = "network_body.observation_encoder"
PROCESSORS = f"{ENCODER}.processors"
SELF_LAYER = f"{ENCODER}.x_self_encoder.seq_layers.0"
ENTITY_LAYER = "self_ent_encoder.seq_layers.0"

_PROCESSOR = re.compile(re.escape(PROCESSORS) + r"\.([0-9]{1,3})(\..*)?")
_MOST_SHOWN = 20
_OTHER_AGENT = (
    "Use the sensors of training, in Unity's order, or the checkpoint that was trained on this agent. In a spec, an "
    "image is [channels, height, width]."
)


class TrainedSensor(NamedTuple):
    """An image, a buffer with `entity` values in a row, or a vector. Only a normaliser shows a vector's `size`."""

    image: VisualEncoder | None = None
    entity: int | None = None
    size: int | None = None

    @property
    def is_vector(self) -> bool:
        return self.image is None and self.entity is None

    def fits(self, shape: Shape) -> bool:
        if self.image:
            return self.image.fits(shape)
        if self.entity is not None:
            return shape[1:] == (self.entity,) and shape[0] > 0
        return len(shape) == 1 and self.size in (None, shape[0]) and shape[0] > 0

    def describe(self) -> str:
        if self.image:
            return self.image.describe()
        if self.entity is not None:
            return f"a buffer sensor with an Observable Size of {self.entity}"
        return f"a vector of {counted(self.size, 'value')}" if self.size else "a vector"

    def template(self) -> str:
        """Its shape in a spec, with words for what is not known."""
        if self.image:
            return f"[{self.image.channels or 'CHANNELS'}, HEIGHT, WIDTH]"
        return f"[{self.size or 'SIZE'}]" if self.is_vector else f"[MAX_NUM_OBSERVABLES, {self.entity}]"


def recorded_count(policy: object) -> int:
    """The number of sensors, or 0. A state dict lists its modules beside the weights, even those that have none."""
    found = map(_PROCESSOR.fullmatch, module_names(policy))
    return len({match[1] for match in found if match and not match[2]})


class TrainedSensors:
    """The images and vectors come to `joined` values once they are encoded. `count` is as in `recorded_count`."""

    def __init__(self, weights: Weights, joined: int, count: int, agent: Agent, notes: Notes) -> None:
        self._name, self._agent = weights.name, agent
        matches = map(_PROCESSOR.fullmatch, weights.under(PROCESSORS))
        shown = {i: _sensor(weights, i) for i in {int(match[1]) for match in matches if match}}
        # What is left for the vectors without a normaliser.
        self._rest = joined - sum(one.image.size if one.image else one.size or 0 for one in shown.values())
        least = max(max(shown, default=-1) + 1, len(shown) + (self._rest > 0))
        likely = count or (len(agent.sensors or ()) if self._rest else 0)
        self.each = [shown.get(i, TrainedSensor()) for i in range(max(likely, least))]
        self._open = [i for i in range(len(self.each)) if i not in shown]
        if self._rest < len(self._open) or 0 < count < least:
            raise weights.unknown("its first layer does not fit its sensors")
        if len(self._open) == 1:
            self.each[self._open.pop()] = TrainedSensor(size=self._rest)
            if not count and agent.sensors is None:
                problem = f"{self._name} does not record its sensors. They are taken to be {self._described()}."
                notes.note("assumed", problem, fix="If the agent has others, give its prefab with --agent.")

    def shapes(self, notes: Notes) -> tuple[Shape, ...]:
        """The agent's shapes if they fit, or the checkpoint's own if it shows them all."""
        stated = self._agent.sensors
        if stated is None:
            if not all(one.size for one in self.each):
                raise self._ask()
            return tuple((one.size or 0,) for one in self.each)
        if len(stated) != len(self.each):
            raise self._misfit(f"the agent has {counted(len(stated), 'sensor')}", self._described())
        for i, (one, shape) in enumerate(zip(self.each, stated, strict=True)):
            if not one.fits(shape):
                raise self._misfit(f"the sensor {contract.sensor_name(i)} is {list(shape)}", one.describe())
        if self._open and (total := sum(stated[i][0] for i in self._open)) != self._rest:
            raise self._misfit(f"the vector sensors have {total} values in all", str(self._rest))
        if unknown := self._unknown():
            problem = f"{self._name} does not record {unknown}. The agent's sensors are taken to be those of training."
            notes.note("assumed", problem)
        return stated

    def _unknown(self) -> str:
        parts = {
            "the exact size of an image": any(one.image for one in self.each),
            "the number of rows in a buffer sensor": any(one.entity for one in self.each),
            "the size of each vector sensor": bool(self._open),
        }
        return " or ".join(part for part, is_unknown in parts.items() if is_unknown)

    def _described(self) -> str:
        text = ", then ".join(one.describe() for one in self.each[:_MOST_SHOWN])
        return text + (f", and {len(self.each) - _MOST_SHOWN} more" if self.each[_MOST_SHOWN:] else "")

    def _ask(self) -> SpecError:
        total = f" The vectors have {self._rest} values in all." if self._open else ""
        templates = ", ".join(one.template() for one in self.each[:_MOST_SHOWN])
        return SpecError(
            f"{self._name} does not record {self._unknown()}. It was trained on {self._described()}.{total}",
            place=self._name,
            fix="Give the agent's prefab with --agent. Or give a spec with --spec, and fill in this line there: "
            f"agent: {{sensors: [{templates}]}}",
        )

    def _misfit(self, found: str, trained: str) -> SpecError:
        problem = f"{found}, but {self._name} was trained on {trained}."
        return SpecError(problem, "sensor-size", place=self._agent.place, fix=_OTHER_AGENT)


def _sensor(weights: Weights, index: int) -> TrainedSensor:
    prefix = f"{PROCESSORS}.{index}"
    if image := find_encoder(weights, prefix):
        return TrainedSensor(image=image)
    if (key := f"{prefix}.{ENTITY_LAYER}.weight") in weights:
        own = weights.shape(f"{SELF_LAYER}.weight", 2)[0] if f"{SELF_LAYER}.weight" in weights else 0
        if (entity := weights.shape(key, 2)[1] - own) > 0:
            return TrainedSensor(entity=entity)
    if (key := f"{prefix}.normalizer.running_mean") in weights:
        return TrainedSensor(size=weights.shape(key, 1)[0])
    raise weights.unknown(f"the encoder of {contract.sensor_name(index)} is not one of ML-Agents' own")
