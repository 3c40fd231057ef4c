"""What an input takes, as far as the graph shows: its shape, and for an image the layout and the range of pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..compiler.nodes import Node, in_order
from ..compiler.passes.affine import as_affine
from ..report import Finding, note, warning
from ..spec.model import Feed, Spec
from ..spec.pairing import sensor_feed
from ..spec.shapes import Shape, fits
from ..spec.steps import Scale, Simple, Step
from ..text import counted, quoted
from .open_choices import Interpretation, OpenChoiceError
from .outputs import Output
from .sensors import with_feeds
from .traced_policy import TracedPolicy

Channels = Literal["first", "last"]  # the axis that holds an image's channels

_FEW_CHANNELS = 4
_BYTE_SCALES = (1 / 300, 1 / 40)  # from a division by 255, to one by the spread of bytes in a photograph


class InputLayout(NamedTuple):
    """`takes_bytes` is whether its pixels run from 0 to 255."""

    name: str
    shape: Shape
    plane: np.ndarray | None = None  # the elements that the first Conv sees as one channel
    takes_bytes: bool = False

    def layouts(self, sensor: Shape) -> list[Channels]:
        """The ways in which `sensor` can feed this input. A Conv that shows the layout leaves at most one."""
        if len(sensor) != 3 or sensor[0] == 1:
            return ["first"] if fits(sensor, self.shape) else []
        shapes: dict[Channels, Shape] = {"first": sensor, "last": (*sensor[1:], sensor[0])}
        fitting = [layout for layout, shape in shapes.items() if fits(shape, self.shape)]
        if len(self.shape) == 1:
            return [layout for layout in fitting if self._shown_in(shapes[layout]) == layout][:1] or fitting[:1]
        return [layout for layout in fitting if self._shown_in(self.shape) in (None, layout)]

    def fits(self, sensor: Shape) -> bool:
        return bool(self.layouts(sensor))

    def sensors(self) -> list[Shape]:
        """The sensors that would feed this input, where the agent's are not known."""
        if len(self.shape) != 3:
            return [self.shape]
        first, last = self.shape, (self.shape[2], *self.shape[:2])
        if layout := self._shown_in(self.shape):
            return [first if layout == "first" else last]
        if first[0] == 1 or first[0] <= _FEW_CHANNELS < last[0]:
            return [first]
        return [last] if last[0] == 1 else [last, first]

    def feed(self, index: int, layout: Channels) -> Feed:
        steps: list[Step] = [Scale((255.0,))] if self.takes_bytes else []
        return sensor_feed([index], then=(*steps, Simple("channels_last")) if layout == "last" else tuple(steps))

    def finding(self, index: int, sensor: Shape, layout: Channels) -> Finding:
        name, is_shown = quoted(self.name), self.plane is not None or sensor[0] == 1
        pixels = "0..255, as the graph shows" if self.takes_bytes else "0..1, since the graph shows no division by 255"
        why = "" if sensor[0] == 1 else ", as its Conv shows" if is_shown else ", though no Conv confirms that"
        problem = f"{name} gets obs_{index} with pixels in {pixels}. It gets the channels {layout}{why}."
        fix = "If that is wrong, give this input its steps under `inputs`."
        is_toss_up = not is_shown and len(self.shape) == 1  # a flat input fits either layout
        return (warning if is_toss_up else note)("inferred-image", problem, place=name, fix=fix)

    def open_layout(self, spec: Spec, index: int) -> OpenChoiceError:
        channels: dict[Channels, int] = {"last": self.shape[2], "first": self.shape[0]}
        interpretations = [
            Interpretation(
                f"the channels are {layout}, so obs_{index} has {counted(count, 'channel')}",
                with_feeds(spec, {self.name: self.feed(index, layout)}),
                "inputs",
            )
            for layout, count in channels.items()
        ]
        question = (
            f"No Conv shows where the channels are in the image {quoted(self.name)}, of shape {list(self.shape)}."
        )
        return OpenChoiceError(question, interpretations)

    def _shown_in(self, shape: Shape) -> Channels | None:
        """The channels are the axis on which all pixels of one channel agree."""
        if self.plane is None or len(shape) != 3:
            return None
        first, _, last = (len(np.unique(places)) == 1 for places in np.unravel_index(self.plane, shape))
        return "first" if first else "last" if last else None


def input_layout(traced: TracedPolicy, name: str, outputs: Sequence[Output]) -> InputLayout:
    binding, scaling = traced.bindings[name], traced.scaling(name, outputs)
    shape, image, scale = _sensor_like(binding.shape), scaling.image(0), scaling.scale(0)
    is_scaled_down = scale is not None and _BYTE_SCALES[0] < scale < _BYTE_SCALES[1]
    takes_bytes = binding.dtype == np.uint8 or is_scaled_down or _divides_by_255(traced.node_of(name), outputs)
    plane = None if image is None else next((each[each >= 0] for each in image if (each >= 0).any()), None)
    return InputLayout(name, (1, *shape) if plane is not None and len(shape) == 2 else shape, plane, takes_bytes)


def _sensor_like(shape: Shape) -> Shape:
    """Without the batch axis and others of size 1, except a grey image's one channel."""
    sizes = list(shape[1:] if len(shape) > 1 and shape[0] == 1 else shape) or [1]
    while len(sizes) not in (1, 3) and 1 in sizes:
        sizes.remove(1)
    return (max(sizes),) if sum(size > 1 for size in sizes) <= 1 else tuple(sizes)


def _divides_by_255(start: Node, outputs: Sequence[Output]) -> bool:
    """Finds the division after a resize or a mix of colours too. A wrapper that multiplies by 255 undoes it."""
    reached, factors = {start}, []
    for node in in_order(owner for output in outputs for owner in output.owners):
        if not reached.isdisjoint(node.operands):
            reached.add(node)
            factors += [affine[0]] if node.op in ("Mul", "Div") and (affine := as_affine(node)) else []

    def has(factor: float) -> bool:
        return any(np.allclose(each, factor, rtol=1e-4, atol=0) for each in factors)

    return has(1 / 255) and not has(255)
