"""Work out the sensors from the policy's inputs, where the spec does not list them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import SpecError
from ..spec.model import Feed, Selection, Spec
from ..spec.shapes import Shape, before_steps, feed_shape
from ..spec.steps import Scale, Simple, Step
from ..spec.writer import flow
from ..text import quoted
from ..unity import contract
from .bindings import UnknownSizeError, source_shape
from .readings import OpenChoiceError, Reading
from .survey import Output, Survey


@dataclass(frozen=True)
class Appetite:
    """What an input takes, as far as the graph shows. `layout` is "first" or "last" if a Conv shows the channels."""

    shape: Shape
    layout: str | None = None
    takes_bytes: bool = False

    @property
    def sensor(self) -> Shape:
        return (self.shape[2], *self.shape[:2]) if self.layout == "last" else self.shape

    def steps(self, sensor: Shape) -> tuple[Step, ...]:
        steps: list[Step] = [Scale((255.0,))] if self.takes_bytes and len(sensor) == 3 else []
        return (*steps, Simple("channels_last")) if self.layout == "last" and len(sensor) == 3 else tuple(steps)


def appetite(survey: Survey, name: str, outputs: Sequence[Output]) -> Appetite:
    binding = survey.bindings[name]
    shape = binding.shape[1:] if len(binding.shape) > 1 and binding.shape[0] == 1 else binding.shape or (1,)
    while len(shape) > 1 and len(shape) != 3 and 1 in shape:
        shape = (*shape[: shape.index(1)], *shape[shape.index(1) + 1 :])
    shape = (binding.size,) if max(shape) == binding.size else shape
    origins = survey.origins(name, outputs)
    scale, image = origins.scale(0), origins.image(0)
    takes_bytes = binding.dtype == np.uint8 or (scale is not None and 1 / 300 < scale < 1 / 100)
    if image is None or len(shape) == 1:
        return Appetite(shape, None, takes_bytes)
    shape = (1, *shape) if len(shape) == 2 else shape
    steps = np.diff(image[0], axis=1)[(image[0, :, 1:] >= 0) & (image[0, :, :-1] >= 0)]  # from pixel to pixel in a row
    step, channels = abs(int(steps[0])) if len(steps) else 0, len(image)
    is_last = len(shape) == 3 and step == shape[2] and (step > 1 or (shape[0] > 1 and channels < shape[0]))
    return Appetite(shape, "last" if is_last else "first" if step == 1 else None, takes_bytes)


def sensor_for(survey: Survey, name: str, wants: Appetite, index: int) -> Shape:
    """The one sensor that would feed the input `name` as it is."""
    port = next(port for port in survey.model.inputs if port.name == name)
    if len(wants.shape) > 3 or None in (port.shape or ())[1:][-1:] or (port.shape or ())[1:].count(None) > 1:
        declared = [size or "?" for size in port.shape or ()]
        raise SpecError(
            f"The policy's input {quoted(name)} has the shape {declared}, which does not tell its sensor. Give the "
            "sensors in the spec, as in `agent: {sensors: [[3, 84, 84], [8]]}`, or pass --agent."
        )
    if len(wants.shape) == 3 and wants.layout is None and wants.shape[2] < wants.shape[0]:
        first, sensor = Feed((Selection(contract.sensor_name(index)),)), contract.sensor_name(index)
        last = Feed(first.parts, (Simple("channels_last"),))
        raise OpenChoiceError(
            f"No Conv shows where the channels are in the image {quoted(name)}, of shape {list(wants.shape)}.",
            [
                Reading(f"channels last, so {sensor} has {wants.shape[2]}", f"inputs: {flow({name: last})}"),
                Reading(f"channels first, so {sensor} has {wants.shape[0]}", f"inputs: {flow({name: first})}"),
            ],
        )
    return wants.sensor


def solve_sensors(spec: Spec, wanted: dict[str, Shape], known: dict[int, Shape]) -> None:
    """Add to `known` the shape of each sensor that the spec's `inputs` read, by undoing their steps."""
    parts = [part for feed in spec.inputs.values() for part in feed.selections()]
    for _ in range(2):  # one input's sensor can settle another's
        for name, shape in wanted.items():
            _solve(spec, spec.inputs[name], shape, known)
    ends: dict[int, int] = {}
    for part in [*parts, *filter(None, [spec.episode_start])]:
        index, end = contract.sensor_index(part.name), 1 if part.whole and part is spec.episode_start else part.stop
        if index is not None and end is not None and end > 0:
            ends[index] = max(ends.get(index, 0), end)
    known |= {index: (end,) for index, end in ends.items() if index not in known}


def _solve(spec: Spec, feed: Feed | Selection, shape: Shape | None, known: dict[int, Shape]) -> None:
    if shape is None or min(shape) < 1:
        return
    if isinstance(feed, Selection):
        index = contract.sensor_index(feed.name)
        if index is not None and feed.stop is None and (feed.start or 0) >= 0:
            known.setdefault(index, shape if feed.whole else (math.prod(shape) + (feed.start or 0),))
        return
    inner = before_steps(shape, feed.then)
    if len(feed.parts) == 1 or inner is None:
        return _solve(spec, feed.parts[0], inner, known) if feed.parts else None
    sizes = [_size(spec, part, known) for part in feed.parts]
    if sizes.count(None) == 1:
        _solve(spec, feed.parts[sizes.index(None)], (math.prod(inner) - sum(filter(None, sizes)),), known)


def _size(spec: Spec, feed: Feed | Selection, known: dict[int, Shape]) -> int | None:
    def shape_of(part: Selection) -> Shape:
        index = contract.sensor_index(part.name)
        if index in known:
            return known[index]
        return (part.stop,) if index is not None and part.stop and part.stop > 0 else source_shape(spec, part)

    try:
        return math.prod(feed_shape(feed if isinstance(feed, Feed) else Feed((feed,)), shape_of))
    except UnknownSizeError:
        return None
