"""What the agent's sensors offer to the policy's inputs, as far as the spec shows before any graph exists."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping

from ...errors import BridgeError, SpecError
from ...spec.model import Feed, Selection, Spec
from ...spec.pairing import free_sensors
from ...spec.shapes import Shape, feed_shape
from ...spec.steps import History, Reorder
from ...text import quoted
from ...unity import contract


def offered_shapes(feed: Feed | None, spec: Spec) -> list[Shape]:
    """What `feed` gives, or without one, each sensor that is still free."""
    if feed is None:
        return list(free_sensors(spec).values())
    sensors = {contract.sensor_name(i): shape for i, shape in enumerate(spec.agent.sensors or ())}
    try:
        return [feed_shape(feed, lambda part: sensors[part.name])]
    except (KeyError, BridgeError):  # inference finds the missing sizes, or explains what is wrong
        return []


def joined_sizes(spec: Spec, wanted: Mapping[str, int]) -> dict[str, tuple[int, ...]]:
    """For each input that takes several whole vector sensors, their sizes. `wanted` has the size of each input."""
    found, rest = {}, [shape[0] for shape in free_sensors(spec).values() if len(shape) == 1]
    for name, size in wanted.items():
        if feed := spec.inputs.get(name):
            sizes = _sizes_of_parts(feed, spec)
        else:
            totals = list(itertools.accumulate(rest))
            count = totals.index(size) + 1 if size in totals else 0
            sizes, rest = rest[:count], rest[count:]
        if len(sizes) > 1 and sum(sizes) == size:
            found[name] = tuple(sizes)
    return found


def frame_sizes(joined: tuple[int, ...], frames: int, name: str, spec: Spec) -> tuple[int, ...]:
    """The size of one frame of each sensor. Empty if the spec itself puts the frames together."""
    if not any(size % frames for size in joined):
        return tuple(size // frames for size in joined)
    if name in spec.inputs:
        return ()
    raise SpecError(
        f"training stacked {frames} frames, but sensors of the sizes {list(joined)} cannot each hold {frames} frames.",
        "sensor-size",
        place=spec.agent.place,
        fix=f"Stack {frames} frames in every sensor or in none. Or say under `inputs` what feeds {quoted(name)}.",
    )


def _sizes_of_parts(feed: Feed, spec: Spec) -> list[int]:
    """Empty if the feed slices, reorders or stacks what it joins, since its author has then arranged the frames."""
    is_arranged = any(isinstance(step, (History, Reorder)) for step in feed.then)
    if is_arranged or not all(part.whole for part in feed.parts if isinstance(part, Selection)):
        return []
    shapes = [offered_shapes(part if isinstance(part, Feed) else Feed((part,)), spec) for part in feed.parts]
    return [math.prod(shape[0]) for shape in shapes] if all(shapes) else []
