"""The action outputs: that they exist, and their types and real shapes, which the Inspector never looks at."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...unity import contract
from ..faults import ALL, BARRACUDA, BARRACUDA_2_0, SENTIS, SENTIS_FROM_2_1, Fault, may, will
from ..model_view.graph import SEVERAL
from ..model_view.ports import Ports, at_output, shown

_SET_ACTIONS = "Set Actions in Behavior Parameters as they were in training, or use the model made for this agent."
_OUT_OF_RANGE = will("a decision throws an IndexOutOfRangeException.")
_INSPECTOR_WARNS = may("the Inspector warns. The actions are right only if the model is meant for this agent.")


class Head(NamedTuple):
    """One kind of action. `stated` and `wanted` are the columns of its output, by the constant and by the agent."""

    kind: str
    plain: str
    greedy: str
    constant: str
    stated: int | None
    wanted: int | None


def _heads(ports: Ports) -> tuple[Head, Head]:
    def columns(branches: tuple[int, ...] | None) -> int | None:  # version 2 gives a score for every action
        return None if branches is None else sum(branches) if ports.is_old else len(branches)

    continuous = contract.CONTINUOUS, contract.GREEDY_CONTINUOUS, contract.CONTINUOUS_SHAPE
    discrete = contract.DISCRETE, contract.GREEDY_DISCRETE, contract.DISCRETE_SHAPE
    if ports.one_action and ports.chooses:
        discrete = contract.OLD_ACTION, "", contract.OLD_ACTION_SHAPE
    elif ports.one_action:
        continuous = contract.OLD_ACTION, "", contract.OLD_ACTION_SHAPE
    return (
        Head("continuous", *continuous, ports.number(continuous[2]), ports.agent.continuous),
        Head("discrete", *discrete, columns(ports.branches), columns(ports.agent.branches)),
    )


def presence(ports: Ports) -> Iterator[Fault]:
    if not ports.wrapped:
        what = f"no output is named {contract.CONTINUOUS} or {contract.DISCRETE}, so it is not in ML-Agents' form."
        yield Fault("action-missing", ALL, will("a NullReferenceException is thrown."), what, fix="{inspect}")
        return
    for head in _heads(ports):
        has_plain, has_greedy = head.plain in ports.outputs, head.greedy in ports.outputs
        if has_greedy and not has_plain:
            what, place = "the model has only the deterministic_ output of this kind.", at_output(head.plain)
            yield Fault("action-missing", ALL - SENTIS_FROM_2_1, will("it throws, or gives no actions."), what, place)
            effect = may("it throws unless Deterministic Inference is on.")
            yield Fault("action-missing", SENTIS_FROM_2_1, effect, what, place)
        elif not has_plain and (head.wanted or (head.wanted is None and any(ports.numbers(head.constant) or ()))):
            what = f"the {'agent has' if head.wanted else 'constants state'} {head.kind} actions, but it is missing."
            effect = (will if head.wanted else may)(f"the {head.kind} actions stay 0.")
            yield Fault("action-missing", ALL, effect, what, at_output(head.plain), _SET_ACTIONS)
        elif has_plain and head.greedy and not has_greedy:
            effect = may(
                "with Deterministic Inference on, the agent gets zeros for these actions. It is off by default."
            )
            fix = "Leave Deterministic Inference off. Or: " + ("{inspect}" if ports.is_old else "{repair}")
            yield Fault(
                "deterministic-missing", ALL - BARRACUDA_2_0, effect, "it is missing.", at_output(head.greedy), fix
            )


def lookalikes(ports: Ports) -> Iterator[Fault]:
    for head in _heads(ports):
        if ports.one_action or head.plain in ports.outputs or head.greedy in ports.outputs:
            continue
        for name in ports.outputs:
            if head.plain in name:
                what = f"these releases take any name that contains {head.plain} for that output."
                yield Fault("output-name", SENTIS_FROM_2_1, may("the Inspector warns falsely."), what, at_output(name))


def stated_sizes(ports: Ports) -> Iterator[Fault]:
    """What the Inspector compares: the constants with Behavior Parameters."""
    continuous, discrete = _heads(ports)
    for head in (continuous, discrete):
        sizes, place = ports.numbers(head.constant), at_output(head.constant)
        if sizes is None:
            continue
        if sum(sizes) <= 0 and head.plain in ports.outputs:
            effect = (will if head.wanted else may)(f"the Inspector warns, and the agent gets no {head.kind} actions.")
            yield Fault("action-size", ALL, effect, f"it is {shown(sizes)}, so {head.plain} is never read.", place)
        elif sum(sizes) <= 0 and head is discrete and not ports.is_old:
            what = "even [0] counts as a branch. A model with no branches must leave it out."
            yield Fault("action-size", ALL, may("the Inspector warns, and the model runs."), what, place)
        elif head.wanted is not None and head.stated != head.wanted:
            has = head.wanted if head is continuous else shown(ports.agent.branches or ())
            what = f"it is {shown(sizes)}, but the agent's {head.kind} actions are {has}."
            yield Fault("action-size", ALL, _INSPECTOR_WARNS, what, place, _SET_ACTIONS)
        elif head is discrete and not ports.is_old and ports.agent.branches not in (None, sizes):
            what = f"the model's branches are {shown(sizes)}, but the agent's are {shown(ports.agent.branches or ())}."
            effect = will("the Inspector warns, and the model chooses among other actions than the agent has.")
            yield Fault("action-size", ALL, effect, what, place, _SET_ACTIONS)


def _tensors(ports: Ports) -> Iterator[tuple[Head, str, str]]:
    for head in _heads(ports):
        for name in (head.plain, head.greedy):
            if name in ports.outputs and ports.graph.shape(ports.outputs[name]) is not None:
                yield head, name, ports.outputs[name]


def types(ports: Ports) -> Iterator[Fault]:
    effect = will("the first decision throws an InvalidCastException.")
    for head, name, actual in _tensors(ports):
        indices = head.kind == "discrete" and not ports.is_old
        if indices and ports.graph.is_float(actual):
            yield Fault("action-type", SENTIS_FROM_2_1, effect, "it must hold integers, not floats.", at_output(name))
        elif not indices and not ports.graph.is_float(actual):
            yield Fault("action-type", SENTIS, effect, "it must hold floats, not integers.", at_output(name))


def layouts(ports: Ports) -> Iterator[Fault]:
    """Barracuda reads an agent's actions along the second axis, and Sentis along the last."""
    for _, name, actual in _tensors(ports):
        agents = SEVERAL if actual in ports.graph.several.tensors else 1
        shape = (ports.graph.several if agents > 1 else ports.graph.one).tensors[actual].shape
        barracuda_reads = shape[:1] == (agents,) and math.prod(shape[2:]) == 1
        sentis_reads = len(shape) > 1 and math.prod(shape[:-1]) == agents
        engines = (ALL - BARRACUDA if barracuda_reads else ALL) - (SENTIS if sentis_reads else frozenset())
        what = f"for {agents} agent{'s' * (agents > 1)} its shape is {shown(shape)}. It must be [agents, actions]."
        effect = will("the agent gets zeros, or another agent's actions, with no message.")
        yield Fault("action-shape", engines, effect, what, at_output(name))


def widths(ports: Ports) -> Iterator[Fault]:
    for head, name, actual in _tensors(ports):
        width, place = math.prod(ports.graph.shape(actual) or ()), at_output(name)
        expected = head.stated if head.wanted is None else head.wanted
        if expected is None or width == expected or not any(ports.numbers(head.constant) or (1,)):
            continue
        is_scores = head.kind == "discrete" and ports.graph.is_float(actual) and not ports.is_old
        if is_scores and width == sum(ports.agent.branches or ports.branches or ()):
            what = "it holds a score for every action, and must hold the chosen index of each branch."
            yield Fault("action-width", ALL, _OUT_OF_RANGE, what, place)
            continue
        what = f"it has {width} values for each agent, but "
        if head.wanted is None:
            effect = may("a surplus throws an IndexOutOfRangeException, and missing actions stay 0.")
            yield Fault(
                "action-width", ALL, effect, f"{what}{head.constant} makes that {expected}.", place, "{inspect}"
            )
        else:
            effect = _OUT_OF_RANGE if width > expected else will("the other actions stay 0, or a decision throws.")
            if not expected:
                effect = will('the first decision throws "Unknown tensorProxy expected as output".')
            yield Fault("action-width", ALL, effect, f"{what}the agent takes {expected}.", place, _SET_ACTIONS)


RULES = (presence, lookalikes, stated_sizes, types, layouts, widths)
