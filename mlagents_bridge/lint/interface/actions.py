"""Whether the action outputs exist, and have the right types and shapes. The Inspector checks only stated sizes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...text import counted
from ...unity import contract
from ..faults import ALL, BARRACUDA, BARRACUDA_2_0, SENTIS, SENTIS_FROM_2_1, Fault, may, will
from ..model_view.ports import Ports, at_output, shown

_SET_ACTIONS = "Set Actions in Behavior Parameters as they were in training, or use the model made for this agent."
_OUT_OF_RANGE = will("a decision throws an IndexOutOfRangeException.")
_INSPECTOR_WARNS = may("the Inspector warns, and the actions are wrong if the model is for another agent.")


class ActionOutput(NamedTuple):
    """The outputs for one kind of action. The model's constant says `stated` columns, and the agent has `wanted`."""

    kind: str
    name: str
    greedy: str
    constant: str
    stated: int | None
    wanted: int | None


def _action_outputs(ports: Ports) -> tuple[ActionOutput, ActionOutput]:
    def columns(branches: tuple[int, ...] | None) -> int | None:  # version 2 gives a score for every action
        return None if branches is None else sum(branches) if ports.is_old else len(branches)

    continuous = contract.CONTINUOUS, contract.GREEDY_CONTINUOUS, contract.CONTINUOUS_SHAPE
    discrete = contract.DISCRETE, contract.GREEDY_DISCRETE, contract.DISCRETE_SHAPE
    if ports.one_action and ports.chooses:
        discrete = contract.OLD_ACTION, "", contract.OLD_ACTION_SHAPE
    elif ports.one_action:
        continuous = contract.OLD_ACTION, "", contract.OLD_ACTION_SHAPE
    return (
        ActionOutput("continuous", *continuous, ports.number(continuous[2]), ports.agent.continuous),
        ActionOutput("discrete", *discrete, columns(ports.branches), columns(ports.agent.branches)),
    )


def presence(ports: Ports) -> Iterator[Fault]:
    if not ports.wrapped:
        what = f"no output is named {contract.CONTINUOUS} or {contract.DISCRETE}, so ML-Agents finds no actions."
        yield Fault("action-missing", ALL, will("ML-Agents throws a NullReferenceException."), what, fix="{inspect}")
        return
    for action in _action_outputs(ports):
        has_output, has_greedy = action.name in ports.outputs, action.greedy in ports.outputs
        if has_greedy and not has_output:
            what, place = "the model lacks this output, and has only its deterministic twin.", at_output(action.name)
            effect = will("the model throws an exception, or gives no actions.")
            yield Fault("action-missing", ALL - SENTIS_FROM_2_1, effect, what, place)
            effect = may("the model throws an exception unless Deterministic Inference is on.")
            yield Fault("action-missing", SENTIS_FROM_2_1, effect, what, place)
        elif not has_output and (
            action.wanted or (action.wanted is None and any(ports.numbers(action.constant) or ()))
        ):
            what = f"it is missing, but the {'agent has' if action.wanted else 'model states'} {action.kind} actions."
            effect = (will if action.wanted else may)(f"the {action.kind} actions stay 0.")
            yield Fault("action-missing", ALL, effect, what, at_output(action.name), _SET_ACTIONS)
        elif has_output and action.greedy and not has_greedy:
            effect = may("the agent gets zeros for these actions if Deterministic Inference is on.")
            rebuild = "{inspect}" if ports.is_old else "{repair}"
            fix = f"Leave Deterministic Inference off, as it is by default, or adapt the model. {rebuild}"
            what, place = "this output is missing.", at_output(action.greedy)
            yield Fault("deterministic-missing", ALL - BARRACUDA_2_0, effect, what, place, fix)


def lookalikes(ports: Ports) -> Iterator[Fault]:
    for action in _action_outputs(ports):
        if ports.one_action or action.name in ports.outputs or action.greedy in ports.outputs:
            continue
        for name in ports.outputs:
            if action.name in name:
                what = f"ML-Agents mistakes it for {action.name}, because its name contains that one."
                effect = may("the Inspector shows a false warning.")
                yield Fault("output-name", SENTIS_FROM_2_1, effect, what, at_output(name))


def stated_sizes(ports: Ports) -> Iterator[Fault]:
    """What the Inspector compares: the constants with Behavior Parameters."""
    continuous, discrete = _action_outputs(ports)
    for action in (continuous, discrete):
        sizes, place = ports.numbers(action.constant), at_output(action.constant)
        if sizes is None:
            continue
        if sum(sizes) <= 0 and action.name in ports.outputs:
            effect = (will if action.wanted else may)(
                f"the Inspector warns, and the agent gets no {action.kind} actions."
            )
            yield Fault("action-size", ALL, effect, f"it is {shown(sizes)}, so {action.name} is never read.", place)
        elif sum(sizes) <= 0 and action is discrete and not ports.is_old:
            what = "even [0] counts as a branch, so a model with no branches must not have this output."
            yield Fault("action-size", ALL, may("the Inspector warns, and the model runs."), what, place)
        elif action.wanted is not None and action.stated != action.wanted:
            has = action.wanted if action is continuous else shown(ports.agent.branches or ())
            what = f"it is {shown(sizes)}, but the agent's {action.kind} actions are {has}."
            yield Fault("action-size", ALL, _INSPECTOR_WARNS, what, place, _SET_ACTIONS)
        elif action is discrete and not ports.is_old and ports.agent.branches not in (None, sizes):
            what = f"the model's branches are {shown(sizes)}, but the agent's are {shown(ports.agent.branches or ())}."
            effect = will("the Inspector warns, and the model chooses among other actions than the agent has.")
            yield Fault("action-size", ALL, effect, what, place, _SET_ACTIONS)


def _tensors(ports: Ports) -> Iterator[tuple[ActionOutput, str, str]]:
    for action in _action_outputs(ports):
        for name in (action.name, action.greedy):
            if name in ports.outputs and ports.graph.shape(ports.outputs[name]) is not None:
                yield action, name, ports.outputs[name]


def types(ports: Ports) -> Iterator[Fault]:
    effect = will("the first decision throws an InvalidCastException.")
    for action, name, actual in _tensors(ports):
        indices = action.kind == "discrete" and not ports.is_old
        if indices and ports.graph.is_float(actual):
            yield Fault("action-type", SENTIS_FROM_2_1, effect, "it must hold integers, not floats.", at_output(name))
        elif not indices and not ports.graph.is_float(actual):
            yield Fault("action-type", SENTIS, effect, "it must hold floats, not integers.", at_output(name))


def layouts(ports: Ports) -> Iterator[Fault]:
    """Barracuda reads an agent's actions along the second axis, and Sentis along the last."""
    for _, name, actual in _tensors(ports):
        agents, shape = ports.graph.batched_shape(actual)
        shape = shape or ()
        barracuda_reads = shape[:1] == (agents,) and math.prod(shape[2:]) == 1
        sentis_reads = len(shape) > 1 and math.prod(shape[:-1]) == agents
        engines = (ALL - BARRACUDA if barracuda_reads else ALL) - (SENTIS if sentis_reads else frozenset())
        what = f"for {counted(agents, 'agent')} its shape is {shown(shape)}. It must be [agents, actions]."
        effect = will("the agent gets zeros, or another agent's actions, with no message.")
        yield Fault("action-shape", engines, effect, what, at_output(name))


def widths(ports: Ports) -> Iterator[Fault]:
    for action, name, actual in _tensors(ports):
        width, place = math.prod(ports.graph.shape(actual) or ()), at_output(name)
        expected = action.stated if action.wanted is None else action.wanted
        if expected is None or width == expected or not any(ports.numbers(action.constant) or (1,)):
            continue
        is_scores = action.kind == "discrete" and ports.graph.is_float(actual) and not ports.is_old
        if is_scores and width == sum(ports.agent.branches or ports.branches or ()):
            what = "it holds a score for every action, but must hold the chosen index of each branch."
            yield Fault("action-width", ALL, _OUT_OF_RANGE, what, place)
            continue
        what = f"it has {width} values for each agent, but "
        if action.wanted is None:
            effect = may("extra values cause an IndexOutOfRangeException, and missing actions stay 0.")
            what += f"{action.constant} calls for {expected}."
            yield Fault("action-width", ALL, effect, what, place, "{inspect}")
        else:
            effect = _OUT_OF_RANGE if width > expected else will("the other actions stay 0, or a decision fails.")
            if not expected:
                effect = will('the first decision throws "Unknown tensorProxy expected as output".')
            yield Fault("action-width", ALL, effect, f"{what}the agent takes {expected}.", place, _SET_ACTIONS)


RULES = (presence, lookalikes, stated_sizes, types, layouts, widths)
