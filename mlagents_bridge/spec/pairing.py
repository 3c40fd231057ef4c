"""Which sensors go to which input of the policy. Every rule for that is here, and none changes the spec.

An input that the spec feeds keeps its feed. For the others, the rules stand in the order in which they are tried:
UnityToGymWrapper's order, a checkpoint's images, ML-Agents' own names, and shapes. A torch module has no shapes until
it is exported, so its parameters are paired by position.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from ..errors import SpecError
from ..graph.model import Port
from ..report import Finding, note, warning
from ..text import counted, listed, quoted
from ..unity import contract
from ..unity.layout import Layout
from .gym_wrapper import WrapperObservation, observations
from .model import Feed, GymWrapper, Selection, Spec
from .shapes import Shape
from .steps import Simple, Step
from .writer import flow

Groups = dict[str, tuple[int, ...]]  # for each input, the sensors that are joined to feed it
Taker = TypeVar("Taker")
Option = TypeVar("Option")

SAY_WHAT_FEEDS = "If that is wrong, say under `inputs` in the spec which sensor feeds each input."


class SensorTaker(Protocol):
    @property
    def shape(self) -> Shape: ...

    def fits(self, sensor: Shape) -> bool: ...


def sensor_feed(group: Iterable[int], place: str = "the spec", then: tuple[Step, ...] = ()) -> Feed:
    return Feed(tuple(Selection(contract.sensor_name(i), place=place) for i in group), then, place=place)


def fed_sensors(feeds: Iterable[Feed]) -> set[int]:
    indices = (contract.sensor_index(part.name) for feed in feeds for part in feed.selections())
    return {index for index in indices if index is not None}


def gets_sensors(spec: Spec, name: str) -> bool:
    """False for an input that the spec feeds with something else, such as the masks."""
    return name not in spec.inputs or bool(fed_sensors([spec.inputs[name]]))


def used_sensors(spec: Spec) -> set[int]:
    """The sensors that the spec feeds to an input, or takes whole as the episode's start."""
    flag = [Feed((spec.episode_start,))] if spec.episode_start and spec.episode_start.whole else []
    return fed_sensors([*spec.inputs.values(), *flag])


def free_sensors(spec: Spec) -> dict[int, Shape]:
    used = used_sensors(spec)
    return {index: shape for index, shape in enumerate(spec.agent.sensors or ()) if index not in used}


def next_sensors(spec: Spec, names: Iterable[str]) -> dict[str, int]:
    """The sensor that each input would get, if all were observations in the policy's own order."""
    used = used_sensors(spec)
    return dict(zip(names, (index for index in itertools.count() if index not in used), strict=False))


def describe_feeds(feeds: Mapping[str, Feed]) -> str:
    return "; ".join(f"{quoted(name)} gets {' + '.join(map(str, feed.selections()))}" for name, feed in feeds.items())


def by_gym_wrapper(
    spec: Spec, wrapper: GymWrapper, ports: Sequence[Port], images: Collection[str], findings: list[Finding]
) -> dict[str, Feed]:
    """The inputs named in `images` take an image just as Unity gives it."""
    place = wrapper.place
    if fed_sensors(spec.inputs.values()):
        problem = "`inputs` says where the sensors go, so `gym_wrapper` has no effect on the observations."
        findings.append(warning("gym-wrapper-unused", problem, place=place, fix="Keep only one of the two."))
        return {}
    seen, free = observations(wrapper, spec.agent.sensors), _unwired(spec, ports)
    total = sum(math.prod(observation.shape) for observation in seen)
    if len(seen) > 1 and (whole := next((port for port in free if _size(port) == total), None)):
        feeds = {whole.name: Feed(tuple(sensor_feed(x.sensors, place, x.steps(wrapper)) for x in seen), place=place)}
    else:
        feeds = {}
        for observation, fitting in _take_in_turn(seen, free, _wrapper_fit):
            sensors = " + ".join(map(contract.sensor_name, observation.sensors))
            if not fitting:
                raise _no_input(sensors, observation, free, place)
            port = fitting[0]
            if fitting[1:] and fitting[1].shape == port.shape:
                problem = f"{sensors} fits both {quoted(port.name)} and {quoted(fitting[1].name)}, and feeds the first."
                findings.append(warning("gym-wrapper-order", problem, place=place, fix=SAY_WHAT_FEEDS))
            steps = () if port.name in images else observation.steps(_as_port_shows(wrapper, observation, port))
            feeds[port.name] = sensor_feed(observation.sensors, place, steps)
    problem = f"The sensors are paired as in UnityToGymWrapper: {describe_feeds(feeds)}."
    findings.append(note("gym-wrapper", problem, place=place))
    if dropped := sorted(set(range(len(spec.agent.sensors or ()))) - fed_sensors(feeds.values())):
        problem = f"UnityToGymWrapper dropped {', '.join(map(contract.sensor_name, dropped))}. The model does so too."
        findings.append(note("gym-wrapper-dropped", problem, place=place))
    return feeds


def by_image(spec: Spec, ports: Sequence[Port], images: Collection[str], findings: list[Finding]) -> dict[str, Feed]:
    """Each input in `images` takes the first free sensor of its shape. If no sensor is known, its position decides."""
    unwired, place = _unwired(spec, ports), spec.agent.place
    if spec.agent.sensors is None:
        positions = next_sensors(spec, (port.name for port in unwired))
        feeds = {name: sensor_feed([index], place) for name, index in positions.items() if name in images}
        doubtful = len(feeds) > 1
    else:
        feeds, doubtful, sensors = {}, False, free_sensors(spec)
        takers = [port for port in unwired if port.name in images]
        for port, fitting in _take_in_turn(takers, sensors, lambda port, i: _image_fit(port, sensors[i])):
            if not fitting:
                raise _no_image(port, [sensors[i] for i in sensors if i not in fed_sensors(feeds.values())], place)
            turn = (Simple("channels_last"),) if _image_fit(port, sensors[fitting[0]]) else ()
            feeds[port.name] = sensor_feed(fitting[:1], place, turn)
            doubtful = doubtful or any(sensors[other] == sensors[fitting[0]] for other in fitting[1:])
    if doubtful:
        problem = f"The images are paired with sensors only by their order: {describe_feeds(feeds)}."
        findings.append(warning("assumed-sensor-order", problem, fix=SAY_WHAT_FEEDS))
    return feeds


def by_name(layout: Layout, sensors: Sequence[Shape]) -> Groups:
    """As ML-Agents fills inputs. Version 2 numbers its images apart, and joins all vector sensors in one input."""
    if not layout.has_old_inputs:
        return {layout.inputs[name]: (index,) for index, name in layout.sensors.items()}
    vectors, cameras = ([i for i, shape in enumerate(sensors) if len(shape) == rank] for rank in (1, 3))
    images = {layout.old_images[n]: (index,) for n, index in enumerate(cameras) if n in layout.old_images}
    groups = {**images, contract.OLD_VECTOR: tuple(vectors)}
    return {layout.inputs[name]: group for name, group in groups.items() if group and name in layout.inputs}


def in_unity_order(names: Sequence[str]) -> list[str] | None:
    """Inputs in the order of their sensors, if all have ML-Agents' names.

    Version 2 does not record where its images and vectors stand. Unity's default names sort a camera first.
    """
    layout = Layout(names, (), lambda _: None)
    order = [name for _, name in sorted(layout.old_images.items())]
    order += [contract.OLD_VECTOR] if contract.OLD_VECTOR in layout.inputs else []
    for index, name in sorted(layout.sensors.items()):
        order.insert(index, name)
    return [layout.inputs[name] for name in order] if len(order) == len(names) else None


def by_shape(spec: Spec, inputs: Mapping[str, SensorTaker], findings: list[Finding]) -> Groups:
    """In order, or else by shapes that differ. An input is left with none only if every sensor has found a place."""
    sensors = free_sensors(spec)
    groups, rest = _in_order(sensors, inputs)
    fitting = {name: tuple(i for i in sensors if taker.fits(sensors[i])) for name, taker in inputs.items()}
    only_fit = all(len(group) == 1 for group in fitting.values()) and len(set(fitting.values())) == len(inputs)
    if only_fit and (rest or not all(groups.values())):
        return fitting
    if len(inputs) == len(sensors) == 1:  # the one obvious pair: the check of shapes will say what is wrong with it
        return dict.fromkeys(inputs, tuple(sensors))
    if rest and inputs:
        raise _no_match(sensors, inputs, spec.agent.place)
    if len({taker.shape for taker in inputs.values()}) < len(inputs):
        problem = f"Some of the inputs {listed(inputs)} have the same size, so they get the sensors in this order."
        findings.append(warning("assumed-sensor-order", problem, fix=SAY_WHAT_FEEDS))
    return groups


def by_position(spec: Spec, sensors: tuple[Shape, ...], names: Sequence[str], function: str) -> dict[str, Feed]:
    """Each parameter of `function` takes the next sensor. A lone parameter takes all the vector sensors, joined."""
    feeds = [sensor_feed([i]) for i in range(len(sensors))]
    if wrapper := spec.gym_wrapper:
        feeds = [sensor_feed(x.sensors, wrapper.place, x.steps(wrapper)) for x in observations(wrapper, sensors)]
    if len(names) == 1 and len(feeds) > 1 and all(len(shape) == 1 for shape in sensors):
        feeds = [sensor_feed(range(len(sensors)))]
    if len(names) != len(feeds):
        raise SpecError(
            f"{function} takes {listed(names)}, and the agent gives {counted(len(feeds), 'observation')}.",
            place=function,
            fix="Say under `inputs` what feeds each parameter, or each key of a dictionary. Name any recurrent state "
            "under `memory`.",
        )
    return dict(zip(names, feeds, strict=True))


def _unwired(spec: Spec, ports: Sequence[Port]) -> list[Port]:
    return [port for port in ports if port.name not in spec.inputs and port.name not in spec.memory]


def _take_in_turn(
    takers: Iterable[Taker], options: Iterable[Option], misfit: Callable[[Taker, Option], int | None]
) -> Iterator[tuple[Taker, list[Option]]]:
    """Each taker with the options that are left and fit it, the least `misfit` first. That first one is then taken."""
    left = list(options)
    for taker in takers:
        ranks = {option: rank for option in left if (rank := misfit(taker, option)) is not None}
        fitting = sorted(ranks, key=ranks.__getitem__)
        yield taker, fitting
        left.remove(fitting[0])


def _in_order(sensors: Mapping[int, Shape], inputs: Mapping[str, SensorTaker]) -> tuple[Groups, list[int]]:
    """Each input takes the next sensor, or the next vectors if they add up to it. Returns the sensors left over too."""
    groups, rest = {}, list(sensors)
    for name, taker in inputs.items():
        vectors = itertools.takewhile(lambda i: len(sensors[i]) == 1, rest)
        totals, size = list(itertools.accumulate(sensors[i][0] for i in vectors)), math.prod(taker.shape)
        count = 1 if rest and taker.fits(sensors[rest[0]]) else totals.index(size) + 1 if size in totals else 0
        groups[name], rest = tuple(rest[:count]), rest[count:]
    return groups, rest


def _image_fit(port: Port, sensor: Shape) -> int | None:
    """1 for a small grid with many channels, which the policy took for channels first."""
    shapes: list[object] = [(1, *sensor), (1, *sensor[1:], sensor[0])]
    return shapes.index(port.shape) if port.shape in shapes else None


def _wrapper_fit(observation: WrapperObservation, port: Port) -> int | None:
    """An input that declares its size comes first, and then one that is an image if the observation is."""
    if _size(port) not in (None, math.prod(observation.shape)):
        return None
    return 2 * (_size(port) is None) + ((len(port.shape or ()) >= 3) != (len(observation.shape) == 3))


def _size(port: Port) -> int | None:
    """Values for one agent. Vectors of rank 1 and images of rank 3 have no batch axis."""
    if port.shape is None:
        return None
    sizes = port.shape if len(port.shape) in (1, 3) and port.shape[0] else port.shape[1:]
    return None if None in sizes else math.prod(size or 1 for size in sizes)


def _as_port_shows(wrapper: GymWrapper, observation: WrapperObservation, port: Port) -> GymWrapper:
    """Trainers often turn channels-last images back, which the input's shape then shows."""
    shape, last = (port.shape or ())[-3:], (*observation.shape[1:], observation.shape[0])
    if len(observation.shape) != 3 or last == observation.shape:
        return wrapper
    if shape == last and not wrapper.channels_last:
        problem = f"the input {quoted(port.name)} takes {list(last)}, with the channels last, as in mlagents-envs 0.x."
        raise SpecError(problem, place=wrapper.place, fix="Add `channels_last: true` to `gym_wrapper`.")
    return replace(wrapper, channels_last=False) if shape == observation.shape else wrapper


def _no_input(sensors: str, observation: WrapperObservation, free: list[Port], place: str) -> SpecError:
    inputs = ", ".join(f"{quoted(port.name)} takes {_size(port) or 'any number'}" for port in free) or "it has none"
    return SpecError(
        f"UnityToGymWrapper makes {math.prod(observation.shape)} values of {sensors}, but no input of the policy is "
        f"left for them ({inputs}).",
        place=place,
        fix="Check allow_multiple_obs and the agent's sensors, or say under `inputs` what feeds the policy.",
    )


def _no_image(port: Port, left: list[Shape], place: str) -> SpecError:
    return SpecError(
        f"the policy's image {quoted(port.name)} is {list((port.shape or ())[1:])} (channels, height, width), but the "
        f"sensors left for it are {[list(shape) for shape in left]}.",
        "sensor-size",
        place=place,
        fix="Correct the sensor. If training stacked frames, give the input a step such as {history: 4}.",
    )


def _no_match(sensors: Mapping[int, Shape], inputs: Mapping[str, SensorTaker], place: str) -> SpecError:
    given = ", ".join(f"{contract.sensor_name(i)} {list(shape)}" for i, shape in sensors.items())
    wanted = ", ".join(f"{quoted(name)} {list(taker.shape)}" for name, taker in inputs.items())
    example = flow({next(iter(inputs)): sensor_feed(list(sensors)[:2])})
    return SpecError(
        f"the sensors ({given}) do not pair up with the policy's inputs ({wanted}).",
        "sensor-size",
        place=place,
        fix=f"Say what feeds each input, as in `inputs: {example}`, or use the policy that was trained on this agent.",
    )
