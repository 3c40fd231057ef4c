"""Find out how a model wants to be told that an episode begins. Its description does not say all of that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..graph.model import Model
from ..graph.runtime import Session
from ..unity import contract
from ..unity.description import Slot

_MEMORIES = 8  # that are tried at once


class EpisodeSignal(NamedTuple):
    """A flag is 1 at an episode's first decision. A time is 0 there."""

    slot: Slot
    is_time: bool


def find_signal(model: Model, described: Slot | None, vectors: Mapping[str, int]) -> EpisodeSignal | None:
    """Run the model to see which value makes it forget. `vectors` has the size of each vector sensor."""
    probe = _MemoryProbe(model)
    if described is not None and described.size == 1 and 0 <= described.start < vectors.get(described.tensor, 0):
        place = [(described.tensor, described.start)]
        at_0, at_1 = (probe.forgets(place, value, others=1) for value in (0, 1))
        return EpisodeSignal(described, is_time=at_0) if at_0 != at_1 else None
    places = [(tensor, i) for tensor, size in vectors.items() for i in range(size)]  # early models have only flags
    while len(places) > 1:
        first, second = places[: len(places) // 2], places[len(places) // 2 :]
        places = first if probe.forgets(first, 1, others=0) else second
    if places and probe.forgets(places, 1, others=0) and not probe.forgets(places, 0, others=0):
        return EpisodeSignal(Slot(*places[0], 1, "episode_start"), is_time=False)
    return None


class _MemoryProbe:
    def __init__(self, model: Model) -> None:
        self._session = Session(model)
        self._shapes = {port.name: [size or 1 for size in (port.shape or ())[1:]] for port in model.inputs}

    def forgets(self, places: Sequence[tuple[str, int]], value: float, others: float) -> bool:
        """Whether the memory makes no difference when the sensors hold `value` in these places."""
        feeds = {
            name: np.full((_MEMORIES, *shape), 1 if contract.sensor_index(name) is None else others, np.float32)
            for name, shape in self._shapes.items()
        }
        for tensor, i in places:
            feeds[tensor][:, i] = value
        memory = np.random.default_rng(0).normal(0, 3, feeds[contract.RECURRENT_IN].shape).astype(np.float32)
        one, other = (self._session.run({**feeds, contract.RECURRENT_IN: each}) for each in (memory, -memory))
        return all(np.array_equal(one[name], other[name]) for name in one)
