"""The sensors that the spec's `inputs` read, and the inputs that are left for the other sensors."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from ..spec import pairing
from ..spec.model import Feed, Selection, Spec
from ..spec.shapes import Shape, before_steps, feed_shape
from ..unity import contract
from .bindings import UnknownSizeError, source_shape
from .traced_policy import TracedPolicy


def solve_sensors(spec: Spec, wanted: Mapping[str, Shape]) -> dict[int, Shape]:
    """The shape of each sensor that can be told from `wanted`, the shape of each fed input."""
    known: dict[int, Shape] = {}
    for _ in range(2):  # one input's sensor can settle another's
        for name, shape in wanted.items():
            _solve(spec, spec.inputs[name], shape, known)
    return {index: (end,) for index, end in _slice_ends(spec).items()} | known


def _slice_ends(spec: Spec) -> dict[int, int]:
    """A sensor that is only read in slices ends where the last of them does."""
    parts = [part for feed in spec.inputs.values() for part in feed.selections()]
    if flag := spec.episode_start:
        parts.append(Selection(flag.name, 0, 1) if flag.whole else flag)
    ends: dict[int, int] = {}
    for part in parts:
        index = contract.sensor_index(part.name)
        if index is not None and part.stop is not None and part.stop > 0:
            ends[index] = max(ends.get(index, 0), part.stop)
    return ends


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


def with_feeds(spec: Spec, feeds: Mapping[str, Feed]) -> Spec:
    return replace(spec, inputs={**spec.inputs, **feeds})


class UnwiredInputs:
    """The needed inputs that the spec does not feed, and whether the free sensors could feed them."""

    def __init__(self, traced: TracedPolicy, spec: Spec, needed: Collection[str]) -> None:
        self.names = [name for name in traced.bindings if name in needed and name not in {*spec.inputs, *spec.memory}]
        self.names = pairing.in_unity_order(self.names) or self.names
        self._sizes = {name: traced.bindings[name].size for name in self.names}
        self._knows_sensors = spec.agent.sensors is not None
        self._free = [math.prod(shape) for shape in pairing.free_sensors(spec).values()]
        self._has_observation = bool(pairing.fed_sensors(spec.inputs.values()))
        self.next_sensors = pairing.next_sensors(spec, self.names)

    @property
    def is_ordered_by_names(self) -> bool:
        """Whether the names are ML-Agents' own, and say which sensor each input gets."""
        names = [(name.removesuffix(":0"), index) for name, index in self.next_sensors.items()]
        return all(index in (contract.sensor_index(name), contract.old_image_index(name)) for name, index in names)

    def is_spare(self, name: str) -> bool:
        """Whether `name` could be something other than an observation."""
        if not self._knows_sensors:
            return self._has_observation or len(self.names) > 1
        return self.is_left_over(name) or (len(self.names) > 1 and not self._can_take_sensors(self.names))

    def is_left_over(self, name: str) -> bool:
        """Whether the agent's sensors are known, and all find an input without `name`."""
        if not self._knows_sensors:
            return False
        if self._has_observation and not self._can_take_sensors(self.names):  # the spec leaves a sensor unread
            return self._sizes[name] not in self._free
        return self._can_take_sensors(other for other in self.names if other != name)

    def _can_take_sensors(self, names: Iterable[str]) -> bool:
        """Whether some of these inputs are together as large as the free sensors."""
        totals = 1  # bit n is set if some of the inputs add up to n values
        for name in names:
            totals |= totals << self._sizes[name]
        return bool(totals >> sum(self._free) & 1)
