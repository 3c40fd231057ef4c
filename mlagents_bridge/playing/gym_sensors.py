"""Turn a Gymnasium observation into the values that Unity's sensors would give."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import AgentError, SpecError
from ..report import Finding, note
from ..text import plain, quoted
from ..unity.contract import sensor_index, sensor_name
from .model_runner import AgentModel, Shape, describe_shapes
from .options import bad_option

Convert = Callable[[np.ndarray], np.ndarray]
MASK_KEYS = ("action_mask", "action_masks")
_MOST_STACKED = 50  # the largest Stacked Vectors in Behavior Parameters
_SIMPLE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


@dataclass(frozen=True)
class Subspace:
    """A simple space inside a Dict or a Tuple. `path` holds the keys and positions that lead to it."""

    path: tuple[str | int, ...]
    space: Any

    def pick(self, value: Any) -> Any:
        for key in self.path:
            value = value[key]
        return value

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{quoted(key) if isinstance(key, str) else key}]" for key in self.path)


def subspaces(space: Any, path: tuple[str | int, ...] = ()) -> Iterator[Subspace]:
    """The simple spaces that `space` is made of, in its own order."""
    if isinstance(space, spaces.Dict):
        for key, inner in space.spaces.items():
            yield from subspaces(inner, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, inner in enumerate(space.spaces):
            yield from subspaces(inner, (*path, index))
    elif isinstance(space, _SIMPLE):
        yield Subspace(path, space)
    else:
        raise AgentError(
            f"The environment has a {plain(type(space).__name__)} space, which ML-Agents cannot represent.",
            "environment-mismatch",
            fix="Wrap the environment so that it uses only Box, Discrete, MultiDiscrete, MultiBinary, Dict and Tuple.",
        )


@dataclass(frozen=True)
class _SensorFeed:
    """How one sensor is filled. `read` takes the whole observation."""

    label: str
    read: Callable[[Any], np.ndarray]
    unchanged: bool = False


class GymSensors:
    """`episode_start` names a sensor value that the environment lacks. It is set to 1 at a first decision, else 0."""

    def __init__(self, space: Any, model: AgentModel, episode_start: str | None) -> None:
        self._shapes = model.sensors
        self._flag = None if episode_start is None else _parse_flag(episode_start, model)
        wanted = dict(enumerate(model.sensors))
        if self._flag:
            size = wanted.pop(self._flag[0])[0] - 1
            wanted = dict(sorted({**wanted, self._flag[0]: (size,)}.items())) if size else wanted
        parts = list(subspaces(space))
        feeds = _match(_without_masks(parts) if model.branches else parts, wanted) or _match(parts, wanted)
        if feeds is None:
            raise _mismatch(parts, model)
        self._feeds = feeds

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Nothing records which part belongs to which sensor, so any choice that was made is shown."""
        if all(feed.unchanged for feed in self._feeds.values()):
            return ()
        lines = [f"{sensor_name(index)} = {feed.label}" for index, feed in sorted(self._feeds.items())]
        return (note("sensor-mapping", "The sensors were filled like this:\n" + "\n".join(lines)),)

    def read(self, observation: Any, first: bool) -> list[np.ndarray]:
        """One array [1, *shape] for each sensor."""
        try:
            values = {index: feed.read(observation) for index, feed in self._feeds.items()}
            if self._flag:
                sensor, column = self._flag
                values[sensor] = np.insert(values.get(sensor, np.zeros(0)), column, first)
            return [values[index].astype(np.float32).reshape(1, *shape) for index, shape in enumerate(self._shapes)]
        except (LookupError, TypeError, ValueError) as error:
            problem = f"The environment gave an observation that does not fit its own observation_space ({error})."
            raise AgentError(problem, "bad-environment", fix="Correct the observation or the space.") from error


class SensorReader:
    """Reads one agent's sensors for a recording. A sensor that is several times too large stacks, as in Unity."""

    def __init__(self, space: Any, shapes: Sequence[Sequence[int]] | None) -> None:
        parts = list(subspaces(space))
        self._shapes = [_usual_shape(part.space) for part in _without_masks(parts)] if shapes is None else _read(shapes)
        self._stacks: list[np.ndarray] = []
        for frames in _frame_shapes(self._shapes):
            if feeds := _match(_without_masks(parts), frames) or _match(parts, frames):
                self._feeds, self._frames = feeds, frames
                return
        problem = f"is {describe_shapes(self._shapes)}, but the environment gives {_describe_parts(parts)}."
        raise bad_option("sensors", problem, "If Unity also does the work of a wrapper, pass its class as up_to.")

    def read(self, observation: Any, first: bool) -> list[np.ndarray]:
        older = [np.zeros(shape, np.float32) for shape in self._shapes] if first else self._stacks
        frames = [self._feeds[i].read(observation).reshape(shape) for i, shape in self._frames.items()]
        self._stacks = [np.concatenate([x[len(new) :], new], dtype="f4") for x, new in zip(older, frames, strict=True)]
        return self._stacks


def _read(shapes: Any) -> list[Shape]:
    try:
        read = [tuple(map(operator.index, shape)) for shape in shapes]
    except TypeError:
        read = []
    if not read or not all(shape and min(shape) > 0 for shape in read):
        raise bad_option("sensors", f"is {shapes!r}.", "Give a list of shapes, such as [[3, 84, 84], [8]].")
    return read


def _frame_shapes(shapes: Sequence[Shape]) -> Iterator[dict[int, Shape]]:
    """The shapes of one frame, if no sensor stacks, if all do, or if one does."""
    for count in range(1, _MOST_STACKED + 1):
        for stacking in (range(len(shapes)), *([i] for i in range(len(shapes)))):
            if all(shapes[i][0] % count == 0 for i in stacking):
                yield {i: (x[0] // count, *x[1:]) if i in stacking else x for i, x in enumerate(shapes)}


def _usual_shape(space: Any) -> Shape:
    shape = tuple(space.shape) or (1,)
    if len(shape) == 3 and shape[2] < shape[0]:
        return (shape[2], *shape[:2])
    if len(shape) == 2 and _is_bytes(space):
        return (1, *shape)
    return shape if len(shape) <= 3 else (math.prod(shape),)


def _is_bytes(space: Any) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and bool(np.all(space.high == 255))


def _without_masks(parts: Sequence[Subspace]) -> list[Subspace]:
    return [part for part in parts if part.path[:1] not in [(key,) for key in MASK_KEYS]]


def _describe_parts(parts: Sequence[Subspace]) -> str:
    return ", ".join(f"{part.name} {list(part.space.shape) or [1]}" for part in parts)


def _match(parts: Sequence[Subspace], wanted: dict[int, Shape]) -> dict[int, _SensorFeed] | None:
    """Give each sensor the first free part that fits it. If that fails, join or split the vectors."""
    vectors: dict[int, Shape] = {index: shape for index, shape in wanted.items() if len(shape) == 1}
    free = list(parts)
    feeds = {index: _take(free, shape) for index, shape in wanted.items() if index not in vectors}
    left = list(free)
    singly = {index: _take(left, shape) for index, shape in vectors.items()}
    feeds |= singly if all(singly.values()) and not left else _join_or_split(free, vectors)
    found = {index: feed for index, feed in feeds.items() if feed}
    return found if len(found) == len(wanted) and (vectors or not free) else None


def _take(free: list[Subspace], shape: Shape) -> _SensorFeed | None:
    for position, part in enumerate(free):
        for fits, how, convert in _forms(part.space):
            if fits == shape:
                del free[position]
                return _SensorFeed(part.name + how, _reader(part, convert), unchanged=not how and not part.path)
    return None


def _reader(part: Subspace, convert: Convert) -> Callable[[Any], np.ndarray]:
    return lambda observation: convert(np.asarray(part.pick(observation), np.float32).reshape(part.space.shape))


def _forms(space: Any) -> list[tuple[Shape, str, Convert]]:
    """The sensor shapes that a space can fill, the likeliest first."""
    shape = tuple(space.shape)
    forms: list[tuple[Shape, str, Convert]] = [((math.prod(shape),), "", np.ravel)]
    if isinstance(space, spaces.Discrete):
        forms.append(((int(space.n),), ", one-hot", lambda value: np.arange(space.n) + space.start == value))
    is_bytes = _is_bytes(space)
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


def _join_or_split(parts: Sequence[Subspace], vectors: dict[int, Shape]) -> dict[int, _SensorFeed]:
    """Join several parts into one sensor, or split a part that Unity's Gym wrapper joined from several sensors."""
    total = sum(math.prod(part.space.shape) for part in parts)
    if min(len(parts), len(vectors)) != 1 or total != sum(size for (size,) in vectors.values()):
        return {}
    readers = [_reader(part, np.ravel) for part in parts]

    def stretch(start: int, stop: int) -> _SensorFeed:
        label = ", then ".join(part.name for part in parts) + (f"[{start}:{stop}]" if len(vectors) > 1 else "")
        return _SensorFeed(label, lambda value: np.concatenate([read(value) for read in readers])[start:stop])

    ends = np.cumsum([0, *(size for (size,) in vectors.values())]).tolist()
    return {index: stretch(ends[place], ends[place + 1]) for place, index in enumerate(vectors)}


def _parse_flag(text: str, model: AgentModel) -> tuple[int, int]:
    """The sensor and the column of `obs_1` or `obs_1[7:8]`."""
    match = re.fullmatch(r"(\w+)(?:\[(-?\d{1,9})?:(-?\d{1,9})?\])?", str(text).replace(" ", ""))
    index = sensor_index(match[1]) if match else None
    if match and index is not None and index < len(model.sensors) and len(shape := model.sensors[index]) == 1:
        start, stop = (None if end is None else int(end) for end in (match[2], match[3]))
        columns = range(shape[0])[start:stop]
        if len(columns) == 1:
            return index, columns[0]
    problem = f"{quoted(text)} is not one value of a vector sensor. {model.name} has {describe_shapes(model.sensors)}."
    raise SpecError(problem, place="episode_start", fix="Write the flag as in the spec, such as obs_0[4:5].")


def _mismatch(parts: Sequence[Subspace], model: AgentModel) -> AgentError:
    given = _describe_parts(parts)
    spare = sum(map(math.prod, model.sensors)) - sum(math.prod(part.space.shape) for part in parts)
    advice = (
        "If the one extra value is the spec's episode_start, pass the same text as --episode-start."
        if spare == 1 and model.memory_size
        else "If Unity's agent senses something else, such as stacked frames, wrap the environment to give the same."
    )
    problem = f"{model.name} has the sensors {describe_shapes(model.sensors)}, but the environment gives {given}."
    fix = f"Check that the policy was trained in this environment. {advice}"
    return AgentError(problem, "environment-mismatch", place=model.name, fix=fix)
