"""Inputs that no layer reads, because they switch other values: an action mask, or a flag that resets memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..compiler.nodes import ELEMENTWISE, LAYERS, MOVES, Node, in_order
from ..report import Finding, note
from ..spec.model import Feed, Selection, Spec
from ..spec.steps import Offset, Scale
from ..text import quoted
from ..unity import contract
from .outputs import Output
from .traced_policy import TracedPolicy

_OTHER = 0.37  # stands for whatever the switch acts on; unlike 1, no sum with a switch makes it 0
_RULED_OUT = -1e3  # a score this low was pushed there


class Switch(NamedTuple):
    """What an input is first combined with, and the result of that when the input is 0 and when it is 1."""

    acts_on: set[Node]
    results: tuple[float, float]

    @property
    def passes_at(self) -> int | None:
        """The setting that lets the other value through, if the other setting wipes it out."""
        low, high = sorted(self.results)
        is_wiped = low <= _RULED_OUT < high or (abs(low) < 1e-5 and high > 0.1)
        return self.results.index(high) if is_wiped else None


def as_switch(traced: TracedPolicy, name: str, outputs: Sequence[Output]) -> Switch | None:
    """None for an input that reaches a layer by itself, as an observation does."""
    start, nodes = traced.node_of(name), list(in_order(node for output in outputs for node in output.owners))
    alone, met = {start}, set()
    for node in nodes:
        if alone.isdisjoint(node.operands):
            continue
        others = [_unmoved(x) for x in node.operands if x not in alone]
        if node.op in LAYERS or (node.op == "Concat" and others):
            return None
        met.update(others)
        alone |= set() if others else {node}
    return Switch(met, _results(start, nodes, alone)) if met else None


def _unmoved(node: Node) -> Node:
    while node.op in MOVES and len(node.operands) == 1:
        node = node.operands[0]
    return node


def _results(start: Node, nodes: Sequence[Node], alone: set[Node]) -> tuple[float, float]:
    """Follow both settings through the elementwise nodes, up to the first node of another sort that gets a mixture."""
    values, last = {start: np.array([0.0, 1.0])}, start
    for node in nodes:
        reached = [x for x in node.operands if x in values]
        if reached and node.op in MOVES:
            values[node], last = values[reached[0]], node
        elif reached and node.op in ELEMENTWISE:
            operands = [values.get(x, _OTHER) if isinstance(x, Node) else float(x.flat[0]) for x in node.inputs]
            with np.errstate(all="ignore"):
                values[node], last = np.asarray(ELEMENTWISE[node.op](*operands, **node.attrs), float), node
        elif reached and reached[0] not in alone:
            last = reached[0]
            break
    return float(values[last][0]), float(values[last][1])


def mask_feed(allowed: int, start: int | None = None, stop: int | None = None) -> Feed:
    """Unity's masks, for a policy in which `allowed` marks an allowed action."""
    return Feed((Selection(contract.ACTION_MASKS, start, stop),), () if allowed else (Scale((-1.0,)), Offset((1.0,))))


def switch_feeds(
    spec: Spec, traced: TracedPolicy, switches: dict[str, Switch], findings: list[Finding]
) -> dict[str, Feed]:
    """Feeds for those of `switches` that can only be a reset flag or the action masks."""
    states = {traced.node_of(name) for name in spec.memory}
    feeds, masks = {}, {}
    for name, switch in switches.items():
        if switch.passes_at is None:
            continue
        if switch.acts_on <= states and traced.bindings[name].size == 1:
            problem = (
                f"{quoted(name)} only resets the memory. ML-Agents does that itself, so it gets {switch.passes_at}."
            )
            findings.append(note("inferred-reset-flag", problem, place=quoted(name)))
            feeds[name] = Feed(constant=(float(switch.passes_at),))
        elif all(any(node.op in LAYERS for node in in_order([x])) for x in switch.acts_on):
            masks[name] = switch.passes_at
    return feeds | _mask_feeds(spec, traced, masks, findings)


def _mask_feeds(spec: Spec, traced: TracedPolicy, masks: dict[str, int], findings: list[Finding]) -> dict[str, Feed]:
    """One input for all the branches, or one for each where their sizes tell them apart."""
    branches, sizes = list(spec.agent.branches or ()), [traced.bindings[name].size for name in masks]
    if not branches:
        return {}
    if sizes == [sum(branches)]:
        feeds = {name: mask_feed(allowed) for name, allowed in masks.items()}
    elif sorted(sizes) == sorted(set(branches)) == sorted(branches):
        starts = [sum(branches[: branches.index(size)]) for size in sizes]
        places = zip(masks.items(), starts, sizes, strict=True)
        feeds = {name: mask_feed(allowed, start, start + size) for (name, allowed), start, size in places}
    else:
        return {}
    for name, allowed in masks.items():
        problem = (
            f"{quoted(name)} gets Unity's action masks, since the graph forbids an action where it is {1 - allowed}."
        )
        findings.append(note("inferred-masks", problem, place=quoted(name)))
    return feeds
