"""Redo in the model what UnityToGymWrapper did between Unity and the policy during training."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ..errors import SpecError
from ..graph.model import Port
from ..report import Finding
from ..spec.model import Discrete, Feed, GymWrapper, Selection, Spec
from ..spec.steps import Scale, Simple, Step
from ..text import quoted


@dataclass(frozen=True)
class Observation:
    """One array that the wrapper hands out: an image, or the vector sensors joined. `shape` is in Unity's order."""

    sensors: tuple[str, ...]
    shape: tuple[int, ...]

    def shape_in(self, wrapper: GymWrapper) -> tuple[int, ...]:
        return (*self.shape[1:], self.shape[0]) if wrapper.channels_last else self.shape


def wire_actions(spec: Spec) -> Spec:
    """The spec with `flatten_branched` turned into `discrete.flattened`."""
    wrapper, agent = spec.gym_wrapper, spec.agent
    if wrapper is None:
        return spec
    if agent.continuous and agent.branches:
        raise SpecError(
            f"{wrapper.place}: UnityToGymWrapper refuses an agent with both continuous and discrete actions, so this "
            'policy was trained some other way. Remove "gym_wrapper" and describe it under "inputs".'
        )
    if wrapper.flatten_branched and agent.branches is None and not agent.continuous:
        raise SpecError(f"{wrapper.place}: flatten_branched needs the agent's branches. Add agent.branches or --agent.")
    if not wrapper.flatten_branched or len(agent.branches or ()) < 2:
        return spec
    return replace(spec, discrete=replace(spec.discrete or Discrete(place=wrapper.place), flattened=True))


def observations(spec: Spec, wrapper: GymWrapper) -> list[Observation]:
    """What the policy saw, in the wrapper's order."""
    if spec.agent.sensors is None:
        raise SpecError(f'{wrapper.place}: "gym_wrapper" needs the agent\'s sensors. Add agent.sensors or --agent.')
    sensors = {f"obs_{i}": shape for i, shape in enumerate(spec.agent.sensors)}
    seen = [Observation((name,), shape) for name, shape in sensors.items() if len(shape) == 3]
    if vectors := {name: shape[0] for name, shape in sensors.items() if len(shape) == 1}:
        seen.append(Observation(tuple(vectors), (sum(vectors.values()),)))
    if not seen:
        raise SpecError(f"{wrapper.place}: UnityToGymWrapper passes on only images and vectors; the agent has neither.")
    return seen if wrapper.allow_multiple_obs else seen[:1]


def wire_inputs(spec: Spec, ports: Sequence[Port], ready: Collection[str] = ()) -> tuple[Spec, tuple[Finding, ...]]:
    """The spec with the wrapper's observations under `inputs`. Inputs in `ready` take an image as Unity gives it."""
    wrapper = spec.gym_wrapper
    if wrapper is None:
        return spec, ()
    if any(part.name.startswith("obs_") for feed in spec.inputs.values() for part in feed.selections()):
        message = f'{wrapper.place}: "inputs" says where the sensors go, so the wrapper\'s observations are not used.'
        return spec, (Finding("warning", "gym-wrapper-unused", message),)
    seen = observations(spec, wrapper)
    free = [port for port in ports if port.name not in spec.inputs and port.name not in spec.memory]
    feeds, findings = _match(seen, free, wrapper, ready)
    wired = "; ".join(f"{quoted(name)} gets {' + '.join(map(str, feed.selections()))}" for name, feed in feeds.items())
    findings.append(Finding("note", "gym-wrapper", f"As UnityToGymWrapper did it: {wired}."))
    used = {name for observation in seen for name in observation.sensors}
    if dropped := [f"obs_{i}" for i in range(len(spec.agent.sensors or ())) if f"obs_{i}" not in used]:
        message = f"UnityToGymWrapper dropped {', '.join(dropped)}, so the policy never saw that and ignores it here."
        findings.append(Finding("note", "gym-wrapper-dropped", message))
    return replace(spec, inputs={**spec.inputs, **feeds}), tuple(findings)


def _match(
    seen: list[Observation], free: list[Port], wrapper: GymWrapper, ready: Collection[str]
) -> tuple[dict[str, Feed], list[Finding]]:
    """Each observation goes to the first input of its size. One input may also take them all, flattened."""
    total = sum(math.prod(observation.shape) for observation in seen)
    if len(seen) > 1 and (whole := next((port for port in free if _size(port) == total), None)):
        parts = tuple(feed_of(observation, wrapper) for observation in seen)
        return {whole.name: Feed(parts, place=wrapper.place)}, []
    feeds: dict[str, Feed] = {}
    findings = []
    for observation in seen:
        fits = [p for p in free if p.name not in feeds and _size(p) in (None, math.prod(observation.shape))]
        fits.sort(key=lambda port: (_size(port) is None, _is_image(port) != (len(observation.shape) == 3)))
        if not fits:
            raise _no_fit(observation, free, wrapper)
        port, sensors = fits[0], " + ".join(observation.sensors)
        if len(fits) > 1 and fits[1].shape == port.shape:
            message = f"{sensors} fits both {quoted(port.name)} and {quoted(fits[1].name)}, and feeds the first."
            findings.append(Finding("warning", "gym-wrapper-order", f'{message} "inputs" changes that.'))
        options = GymWrapper(place=wrapper.place) if port.name in ready else _for_port(wrapper, observation, port)
        feeds[port.name] = feed_of(observation, options)
    return feeds, findings


def feed_of(observation: Observation, wrapper: GymWrapper) -> Feed:
    place = wrapper.place
    steps: list[Step] = []
    if len(observation.shape) == 3:
        if wrapper.uint8_visual:
            steps.append(Scale((255.0,), place=place))
        if wrapper.channels_last:
            steps.append(Simple("channels_last", place=place))
    return Feed(tuple(Selection(name, place=place) for name in observation.sensors), tuple(steps), place=place)


def _for_port(wrapper: GymWrapper, observation: Observation, port: Port) -> GymWrapper:
    """Trainers often turn channels-last images back, which the input's shape then shows."""
    shape = (port.shape or ())[-3:]
    last = observation.shape_in(GymWrapper(channels_last=True))
    if len(observation.shape) != 3 or last == observation.shape:
        return wrapper
    if shape == last and not wrapper.channels_last:
        raise SpecError(
            f"{wrapper.place}: the input {quoted(port.name)} takes {list(last)}, with the channels last, as "
            "mlagents-envs gave images before 1.0. Add channels_last: true to gym_wrapper."
        )
    return replace(wrapper, channels_last=False) if shape == observation.shape else wrapper


def _is_image(port: Port) -> bool:
    return len(port.shape or ()) >= 3


def _size(port: Port) -> int | None:
    """Values for one agent. Vectors of rank 1 and images of rank 3 have no batch axis."""
    if port.shape is None:
        return None
    sizes = port.shape if len(port.shape) in (1, 3) and port.shape[0] else port.shape[1:]
    return None if None in sizes else math.prod(size or 1 for size in sizes)


def _no_fit(observation: Observation, free: list[Port], wrapper: GymWrapper) -> SpecError:
    inputs = ", ".join(f"{quoted(port.name)} takes {_size(port) or 'any number'}" for port in free) or "it has none"
    return SpecError(
        f"{wrapper.place}: UnityToGymWrapper makes {math.prod(observation.shape)} values of "
        f"{' + '.join(observation.sensors)}, but no input of the policy is left for them ({inputs}). Check "
        'allow_multiple_obs and the agent\'s sensors, or describe the wiring under "inputs".'
    )
