"""Choose a component for each of a model's sensors, and names that Unity sorts into the model's order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..pipeline.slots import telling
from ..unity import contract
from .csharp_text import pascal_case


class SensorSetup(NamedTuple):
    """`name` is "" for the sensor that Space Size makes. `stacks` is 0 for an image that no camera can give."""

    tensor: str
    name: str
    shape: tuple[int, ...]
    stacks: int = 1

    @property
    def sorted_as(self) -> str:
        return _stacking_prefix(self.stacks) + self.name


def plan_sensors(shapes: Sequence[tuple[int, ...]], known_names: Sequence[str]) -> list[SensorSetup]:
    """Names start with the sensor's number, in digits of equal length, so no culture's rules come into play."""
    if len(shapes) == len(shapes[0]) == 1:
        return [SensorSetup(contract.sensor_name(0), "", shapes[0])]
    stacks = list(_stacks(shapes))
    last_stacked = max((i for i, count in enumerate(stacks) if count > 1), default=len(shapes))
    sensors, prefix = [], ""
    for i, shape in enumerate(shapes):
        known = known_names[i] if i < len(known_names) else ""
        name = f"Obs_{i:0{len(str(len(shapes) - 1))}}_{pascal_case(telling(known))}".rstrip("_")
        if stacks[i] > 1:  # ML-Agents puts a prefix before this name, so the later names need one too
            prefix = _stacking_prefix(stacks[i])
        else:
            name = ("Then_" if i > last_stacked else prefix) + name
        sensors.append(SensorSetup(contract.sensor_name(i), name, shape, stacks[i]))
    return sensors


def _stacks(shapes: Sequence[tuple[int, ...]]) -> Iterator[int]:
    """A camera gives 1 or 3 channels for each frame. Stacked sensors sort by their number of frames, as text."""
    latest = ""
    for shape in shapes:
        count = 1 if len(shape) < 3 else shape[0] if shape[0] % 3 else shape[0] // 3
        if count > 1 and str(count) < latest:
            count = 0
        latest = str(count) if count > 1 else latest
        yield count


def _stacking_prefix(stacks: int) -> str:
    return f"StackingSensor_size{stacks}_" if stacks > 1 else ""
