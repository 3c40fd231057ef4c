"""Pair the agent's sensors with the policy's inputs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

from ..errors import SpecError
from ..report import Finding
from ..spec.model import Feed, Selection, Spec
from ..spec.shapes import Shape
from ..spec.writer import flow
from ..text import listed, quoted
from ..unity import contract
from .images import InputLayout

Groups = dict[str, tuple[int, ...]]  # for each input, the sensors that are joined to feed it


def pair_sensors(spec: Spec, wants: Mapping[str, InputLayout], free: list[int], findings: list[Finding]) -> Groups:
    """In order, or else by shapes that differ. An input is left with none only if every sensor has found a place."""
    sensors = spec.agent.sensors or ()
    groups, rest = _in_order(sensors, wants, free)
    by_shape = {name: tuple(i for i in free if want.layouts(sensors[i])) for name, want in wants.items()}
    only_fit = all(len(group) == 1 for group in by_shape.values()) and len(set(by_shape.values())) == len(wants)
    if only_fit and (rest or not all(groups.values())):
        return by_shape
    if len(wants) == len(free) == 1:  # the one obvious pair: the check of shapes will say what is wrong with it
        return dict.fromkeys(wants, tuple(free))
    if rest and wants:
        raise _no_match(spec, wants, free)
    if len({want.shape for want in wants.values()}) < len(wants):
        message = f"Some of {listed(wants)} have the same size, so only their order pairs them with sensors. Check it."
        findings.append(Finding("warning", "assumed-sensor-order", message))
    return groups


def _in_order(sensors: Sequence[Shape], wants: Mapping[str, InputLayout], free: list[int]) -> tuple[Groups, list[int]]:
    """Each input takes the next sensor, or the next vectors if they add up to it. Returns the sensors left over too."""
    groups, rest = {}, list(free)
    for name, want in wants.items():
        vectors = itertools.takewhile(lambda i: len(sensors[i]) == 1, rest)
        totals, size = list(itertools.accumulate(sensors[i][0] for i in vectors)), math.prod(want.shape)
        count = 1 if rest and want.layouts(sensors[rest[0]]) else totals.index(size) + 1 if size in totals else 0
        groups[name], rest = tuple(rest[:count]), rest[count:]
    return groups, rest


def joined_feed(spec: Spec, group: Sequence[int]) -> Feed:
    return Feed(tuple(Selection(contract.sensor_name(i)) for i in group), place=spec.agent.place)


def _no_match(spec: Spec, wants: Mapping[str, InputLayout], free: list[int]) -> SpecError:
    sensors = ", ".join(f"obs_{i} {list((spec.agent.sensors or ())[i])}" for i in free)
    inputs = ", ".join(f"{quoted(name)} {list(want.shape)}" for name, want in wants.items())
    example = flow({next(iter(wants)): joined_feed(spec, free[:2])})
    return SpecError(
        f"{spec.agent.place}: the sensors ({sensors}) do not pair up with the policy's inputs ({inputs}). Say what "
        f"feeds each input, as in `inputs: {example}`, or export the policy that was trained on this agent.",
        "sensor-size",
    )
