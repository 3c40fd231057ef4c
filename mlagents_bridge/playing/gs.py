"""A Gymnasium observation, as Unity's sensors would give it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import AgentError, SpecError
from ..report import Finding
from ..text import quoted
from ..unity.contract import sensor_index, sensor_name
from .gym_masks import MASK_KEYS
from .policy import Policy, Shape, describe_shapes
from .spaces import Leaf, leaves

Convert = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class _Reading:
    """How one sensor is filled. `read` takes the whole observation."""

    label: str
    read: Callable[[Any], np.ndarray]
    as_it_is: bool = False


class Sensors:
    """`episode_start` names one value of a vector sensor that the environment lacks: 1 at a first decision, else 0."""

    def __init__(self, space: Any, policy: Policy, episode_start: str | None) -> None:
        self._shapes = policy.sensors
        self._flag = None if episode_start is None else _parse_flag(episode_start, policy)
        wanted = dict(enumerate(policy.sensors))
        if self._flag:
            size = wanted.pop(self._flag[0])[0] - 1
            wanted = dict(sorted({**wanted, self._flag[0]: (size,)}.items())) if size else wanted
        parts = list(leaves(space))
        unmasked = [leaf for leaf in parts if not (policy.branches and leaf.path[:1] in [(k,) for k in MASK_KEYS])]
        readings = _match(unmasked, wanted) or _match(parts, wanted)
        if readings is None:
            raise _mismatch(parts, policy)
        self._readings = readings

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Nothing records which part belongs to which sensor, so any choice that was made is shown."""
        if all(reading.as_it_is for reading in self._readings.values()):
            return ()
        lines = [f"{sensor_name(index)} = {reading.label}" for index, reading in sorted(self._readings.items())]
        return (Finding("note", "sensor-mapping", "The sensors were filled like this:\n" + "\n".join(lines)),)

    def read(self, observation: Any, first: bool) -> list[np.ndarray]:
        """One array [1, *shape] for each sensor."""
        try:
            values = {index: reading.read(observation) for index, reading in self._readings.items()}
            if self._flag:
                sensor, column = self._flag
                values[sensor] = np.insert(values.get(sensor, np.zeros(0)), column, first)
            return [values[index].astype(np.float32).reshape(1, *shape) for index, shape in enumerate(self._shapes)]
        except (LookupError, TypeError, ValueError) as error:
            raise AgentError(
                f"The environment gave an observation that does not fit its own observation_space ({error}).",
                "bad-environment",
            ) from error


def _match(parts: Sequence[Leaf], wanted: dict[int, Shape]) -> dict[int, _Reading] | None:
    """Each sensor takes the first free part that fits it. Failing that, vectors are joined or split."""
    vectors: dict[int, Shape] = {index: shape for index, shape in wanted.items() if len(shape) == 1}
    free = list(parts)
    readings = {index: _take(free, shape) for index, shape in wanted.items() if index not in vectors}
    left = list(free)
    singly = {index: _take(left, shape) for index, shape in vectors.items()}
    readings |= singly if all(singly.values()) and not left else _join_or_split(free, vectors)
    found = {index: reading for index, reading in readings.items() if reading}
    return found if len(found) == len(wanted) and (vectors or not free) else None


def _take(free: list[Leaf], shape: Shape) -> _Reading | None:
    for position, leaf in enumerate(free):
        for fits, how, convert in _forms(leaf.space):
            if fits == shape:
                del free[position]
                return _Reading(leaf.name + how, _reader(leaf, convert), as_it_is=not how and not leaf.path)
    return None


def _reader(leaf: Leaf, convert: Convert) -> Callable[[Any], np.ndarray]:
    return lambda observation: convert(np.asarray(leaf.pick(observation), np.float32).reshape(leaf.space.shape))


def _forms(space: Any) -> list[tuple[Shape, str, Convert]]:
    """The sensor shapes that a space can fill, the likeliest first."""
    shape = tuple(space.shape)
    forms: list[tuple[Shape, str, Convert]] = [((math.prod(shape),), "", np.ravel)]
    if isinstance(space, spaces.Discrete):
        forms.append(((int(space.n),), ", one-hot", lambda value: np.arange(space.n) + space.start == value))
    is_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8 and np.all(space.high == 255)
    top, scaled = (np.float32(255), " / 255") if is_bytes else (np.float32(1), "")
    if len(shape) == 2:
        forms += [(shape, "", np.asarray), ((1, *shape), scaled, lambda value: value / top)]
    if len(shape) == 3:
        turned = (shape[2], *shape[:2])
        images: list[tuple[Shape, str, Convert]] = [
            (shape, scaled, lambda value: value / top),
            (turned, f"{scaled}, channels moved first", lambda value: value.transpose(2, 0, 1) / top),
        ]
        forms += reversed(images) if is_bytes else images  # Gymnasium's own pictures have their channels last
    return forms


def _join_or_split(parts: Sequence[Leaf], vectors: dict[int, Shape]) -> dict[int, _Reading]:
    """Several parts into one sensor, or one part into several sensors, as Unity's Gym wrapper joins them."""
    total = sum(math.prod(leaf.space.shape) for leaf in parts)
    if min(len(parts), len(vectors)) != 1 or total != sum(size for (size,) in vectors.values()):
        return {}
    readers = [_reader(leaf, np.ravel) for leaf in parts]

    def stretch(start: int, stop: int) -> _Reading:
        label = ", then ".join(leaf.name for leaf in parts) + (f"[{start}:{stop}]" if len(vectors) > 1 else "")
        return _Reading(label, lambda value: np.concatenate([read(value) for read in readers])[start:stop])

    ends = np.cumsum([0, *(size for (size,) in vectors.values())]).tolist()
    return {index: stretch(ends[place], ends[place + 1]) for place, index in enumerate(vectors)}


def _parse_flag(text: str, policy: Policy) -> tuple[int, int]:
    """The sensor and the column of `obs_1` or `obs_1[7:8]`."""
    match = re.fullmatch(r"(\w+)(?:\[(-?\d{1,9})?:(-?\d{1,9})?\])?", str(text).replace(" ", ""))
    index = sensor_index(match[1]) if match else None
    if match and index is not None and index < len(policy.sensors) and len(shape := policy.sensors[index]) == 1:
        start, stop = (None if end is None else int(end) for end in (match[2], match[3]))
        columns = range(shape[0])[start:stop]
        if len(columns) == 1:
            return index, columns[0]
    raise SpecError(
        f"The episode start {quoted(text)} is not one value of a vector sensor. {policy.name} has "
        f"{describe_shapes(policy.sensors)}. Write it as in the spec, such as obs_0[4:5]."
    )


def _mismatch(parts: Sequence[Leaf], policy: Policy) -> AgentError:
    given = ", ".join(f"{leaf.name} {list(leaf.space.shape) or [1]}" for leaf in parts)
    spare = sum(map(math.prod, policy.sensors)) - sum(math.prod(leaf.space.shape) for leaf in parts)
    advice = (
        "If the one extra value is the spec's episode_start, pass the same text as --episode-start."
        if spare == 1 and policy.memory_size
        else "If Unity's agent senses something else, such as stacked frames, wrap the environment to give the same."
    )
    return AgentError(
        f"{policy.name} has the sensors {describe_shapes(policy.sensors)}, but the environment gives {given}. "
        f"Check that it is the one the policy was trained in. {advice}",
        "environment-mismatch",
    )
