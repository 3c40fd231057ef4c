"""Every rule of the `check` command, run over one model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from ..graph.nodes import OnnxNode
from .faults import ALL, EXPORT_AGAIN, Fault, may
from .interface import actions, constants, inputs, memory, trial_run
from .model_view.graph import Graph
from .model_view.ports import Ports
from .traps import (
    attributes,
    barracuda_axes,
    barracuda_layout,
    barracuda_weights,
    numbers,
    sentis_operators,
    sentis_optimiser,
    storage,
    structure,
)

T = TypeVar("T")

_OF_PORTS = (*constants.RULES, *inputs.RULES, *actions.RULES, *memory.RULES, *trial_run.RULES)
_OF_GRAPH = (*structure.RULES, *storage.RULES, *structure.BATCH_RULES)
_OF_NEIGHBOURS = (*numbers.PATTERN_RULES, *barracuda_layout.PATTERN_RULES, *sentis_optimiser.PATTERN_RULES)
_OF_ONE_NODE = (
    storage.rules,
    attributes.rules,
    numbers.rules,
    barracuda_weights.rules,
    barracuda_axes.rules,
    sentis_operators.rules,
)


def interface_faults(ports: Ports) -> list[Fault]:
    """Where the model's inputs and outputs do not fit ML-Agents or the agent."""
    faults: list[Fault] = []
    for rule in _OF_PORTS:
        faults += _guarded(faults, "", rule, ports)
    return faults


def engine_faults(ports: Ports) -> list[Fault]:
    """What the engines get wrong in the graph. A node counts only if its effect can reach what ML-Agents reads."""
    graph = ports.graph
    acting = graph.needed_by(ports.outputs[name] for name in ports.played) if ports.wrapped else graph.live
    faults: list[Fault] = []
    for rule in _OF_GRAPH:
        faults += _guarded(faults, "", rule, graph)
    for node, fault in list(_node_faults(graph, faults)):
        if fault.effect.reach == "file" or node in (acting if fault.effect.reach == "actions" else graph.live):
            faults.append(fault._replace(place=str(node)))
    return faults


def _node_faults(graph: Graph, failures: list[Fault]) -> Iterator[tuple[OnnxNode, Fault]]:
    for node in graph.nodes:
        for rules in _OF_ONE_NODE:
            for rule in rules.by_operator.get(node.op, ()):
                yield from ((node, fault) for fault in _guarded(failures, str(node), rule, graph, node))
    for sweep in _OF_NEIGHBOURS:
        yield from _guarded(failures, "", sweep, graph)


def _guarded(failures: list[Fault], place: str, rule: Callable[..., Iterable[T]], *arguments: Any) -> list[T]:
    """Run a rule. Rules expect valid ONNX, so one that fails on this file adds a fault to `failures`."""
    found: list[T] = []
    try:
        found.extend(rule(*arguments))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        what = f"it is not valid ONNX, so the rule {rule.__name__.replace('_', ' ')!r} could not check it."
        failures.append(Fault("not-checked", ALL, may("the model may not load."), what, place, EXPORT_AGAIN))
    return found
