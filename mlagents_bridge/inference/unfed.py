"""The inputs that the spec does not feed, beside the sensors that it does not use."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from ..spec.model import Feed, Selection, Spec
from ..unity import contract
from .traced_policy import Survey


def sensor_feed(index: int) -> Feed:
    return Feed((Selection(contract.sensor_name(index)),))


def with_feeds(spec: Spec, feeds: dict[str, Feed]) -> Spec:
    return replace(spec, inputs={**spec.inputs, **feeds})


class UnwiredInputs:
    def __init__(self, survey: Survey, spec: Spec, needed: Collection[str]) -> None:
        self.names = [name for name in survey.bindings if name in needed and name not in {*spec.inputs, *spec.memory}]
        if all(contract.sensor_index(name) is not None for name in self.names):
            self.names.sort(key=lambda name: contract.sensor_index(name) or 0)
        self._sizes = {name: survey.bindings[name].size for name in self.names}
        self._sensors = spec.agent.sensors
        parts = [part for feed in spec.inputs.values() for part in feed.selections()]
        self.used_sensors = {index for part in parts if (index := contract.sensor_index(part.name)) is not None}
        self._has_observation = bool(self.used_sensors)
        flag = spec.episode_start
        if flag and flag.whole and (index := contract.sensor_index(flag.name)) is not None:
            self.used_sensors.add(index)

    @property
    def free_sensors(self) -> list[int]:
        return [index for index in range(len(self._sensors or ())) if index not in self.used_sensors]

    def next_sensors(self) -> dict[str, int]:
        """The sensor that each would be, if all were observations in the policy's own order."""
        free = (index for index in itertools.count() if index not in self.used_sensors)
        return dict(zip(self.names, free, strict=False))

    def is_spare(self, name: str) -> bool:
        """Whether `name` could be something other than an observation."""
        if self._sensors is None:
            return self._has_observation or len(self.names) > 1
        return self.is_left_over(name) or (len(self.names) > 1 and not self._can_take_sensors(self.names))

    def is_left_over(self, name: str) -> bool:
        """Whether the agent's sensors are known, and all find an input without `name`."""
        if self._sensors is None:
            return False
        if self._has_observation and not self._can_take_sensors(self.names):  # the spec leaves a sensor unread
            return all(math.prod(self._sensors[i]) != self._sizes[name] for i in self.free_sensors)
        return self._can_take_sensors(other for other in self.names if other != name)

    def _can_take_sensors(self, names: Iterable[str]) -> bool:
        """Whether some of these inputs are together as large as the free sensors."""
        sensors: Sequence[tuple[int, ...]] = self._sensors or ()
        wanted = sum(math.prod(sensors[i]) for i in self.free_sensors)
        totals = 1  # bit n is set if some of the inputs add up to n values
        for name in names:
            totals |= totals << self._sizes[name]
        return bool(totals >> wanted & 1)
