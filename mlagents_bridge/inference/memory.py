"""Find the inputs that are the policy's state, and the outputs that carry it on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..compiler.trace.values import Traced
from ..errors import SpecError
from ..graph.pruning import needed_nodes
from ..report import Finding, note, warning
from ..spec.model import Selection, Spec
from ..spec.pairing import sensor_feed
from ..text import listed, quoted
from .open_choices import Interpretation, OpenChoiceError
from .outputs import Output
from .sensors import UnwiredInputs, with_feeds
from .traced_policy import TracedPolicy


class _Pair(NamedTuple):
    """An input, and an output of the same shape that is computed from it."""

    name: str
    output: Output


def find_memory(traced: TracedPolicy, spec: Spec, outputs: Sequence[Output]) -> Iterator[tuple[Spec, str, str]]:
    """Pair inputs with outputs one by one, the surest first. Yields the spec so far, the input and the evidence."""
    while found := (search := _Search(traced, spec, outputs)).surest():
        pair, evidence = found
        spec = with_memory(spec, pair.name, pair.output)
        yield spec, pair.name, evidence
    search.refuse_open_pairs()


def with_memory(spec: Spec, name: str, output: Output) -> Spec:
    return replace(spec, memory={**spec.memory, name: output.selection})


def has_shape_of(traced: TracedPolicy, name: str, output: Output) -> bool:
    """Whether `output` could be fed to the input `name`, to any effect."""
    table = tuple(size for size in traced.bindings[name].shape if size != 1)
    return table == output.table and not output.choices and not output.same_as(traced.placeholders[name])


class _Search:
    def __init__(self, traced: TracedPolicy, spec: Spec, outputs: Sequence[Output]) -> None:
        self._traced, self._spec = traced, spec
        self._outputs = [output for output in outputs if not traced.passes_through(output)]
        self._states = [output for output in outputs if output.selection in spec.memory.values()]
        self._unwired = UnwiredInputs(traced, spec, {name for output in self._outputs for name in output.inputs})
        roots = [node for output in self._outputs for node in output.owners]
        self._carried_to = {name: traced.carried_to(name, roots) for name in self._unwired.names}
        self._pairs = [
            _Pair(name, output)
            for name in self._unwired.names
            for output in self._outputs
            if output not in self._states and name in output.inputs and has_shape_of(traced, name, output)
        ]

    def surest(self) -> tuple[_Pair, str] | None:
        for pair in filter(self._is_layer_state, self._pairs):
            return pair, "they are the first and last state of a recurrent layer"
        spare = [pair for pair in self._pairs if self._unwired.is_spare(pair.name) and len(pair.output.inputs) > 1]
        if carried := [(steps, pair) for pair in spare if (steps := self._steps_if_carried(pair))]:
            return min(carried, key=lambda each: each[0])[1], "that output keeps a part of this input"
        read = [pair for pair in spare if self._is_read(pair.output)]
        for pair in read:
            has_rival = any(other.name == pair.name or other.output is pair.output for other in read if other != pair)
            if not has_rival and (self._unwired.is_left_over(pair.name) or self._shows_state(pair.output)):
                return pair, "that output has the same shape, is computed from this input, and feeds a later layer"
        return None

    def refuse_open_pairs(self) -> None:
        """A plain recurrent cell is built just like a hidden layer that is returned beside the action."""
        pairs = [pair for pair in self._pairs if self._unwired.is_spare(pair.name) and self._is_read(pair.output)]
        if not pairs:
            return
        interpretations = [memory_interpretation(self._spec, pair.name, pair.output) for pair in pairs]
        names = list(dict.fromkeys(pair.name for pair in pairs))
        if self._spec.agent.sensors is None:
            feeds = {name: sensor_feed([self._unwired.next_sensors[name]]) for name in names}
            interpretations.append(
                Interpretation(f"the agent observes {listed(names)}", with_feeds(self._spec, feeds), "inputs")
            )
        raise OpenChoiceError(f"The graph does not show whether {listed(names)} is memory.", interpretations)

    def _is_layer_state(self, pair: _Pair) -> bool:
        value = pair.output.value
        return isinstance(value, Traced) and any(
            isinstance(last, Traced) and np.isin(last.ids, value.ids).all()
            for last in self._traced.last_states(pair.name)
        )

    def _is_read(self, output: Output) -> bool:
        return any(other.weighs(output) for other in self._outputs)

    def _shows_state(self, output: Output) -> bool:
        """Whether it is other state behind a gate, as an LSTM's h is its c."""
        return any(output.reads(state) and not output.weighs(state) for state in self._states)

    def _steps_if_carried(self, pair: _Pair) -> int | None:
        """How far the output is from the input, if it keeps some of it: through a gate, or moved along a row."""
        output = pair.output
        steps = self._carried_to[pair.name]
        ends = [steps[node] for node in output.owners if node in steps]
        if not ends or output.is_random:
            return None
        is_gated = any(node.op == "Mul" and len(set(node.operands)) == 2 for node in output.ancestors & steps.keys())
        is_shifted = self._traced.node_of(pair.name) in output.owners
        # Scores times a mask are gated too, but then no layer reads the mask or the result.
        is_weighed = self._is_read(output) or any(x in steps for layer in output.layers for x in layer.operands)
        is_the_action = all(other is output or other in self._states for other in self._outputs)
        return min(ends) if (is_gated or is_shifted) and is_weighed and not is_the_action else None


def memory_interpretation(spec: Spec, name: str, output: Output) -> Interpretation:
    meaning = f"{quoted(name)} is memory, fed by {quoted(output.name)}"
    return Interpretation(meaning, with_memory(spec, name, output), "memory")


def live_memory(traced: TracedPolicy, memory: Mapping[str, Selection], needed: set[str]) -> dict[str, Selection]:
    """The memory that the actions depend on, which leaves out a critic's. Adds what it needs to `needed`."""
    live: dict[str, Selection] = {}
    while new := {name: part for name, part in memory.items() if name in needed and name not in live}:
        traced.require([part.name for part in new.values()])
        for name, part in new.items():
            output, size = traced.part(part), traced.bindings[name].size
            if output.width != size:
                raise SpecError(
                    f"the input {quoted(name)} takes {size} values, but {quoted(part)} has {output.width}.",
                    place=part.place,
                    fix="Pair each state input with the output of the same size.",
                )
            needed |= output.inputs
        live |= new
    return {name: part for name, part in memory.items() if name in live}


def forgetful_layers(traced: TracedPolicy, used: Sequence[Output]) -> list[Finding]:
    """An export that was traced with no state bakes in zeros, and still runs."""
    steps = []
    for node in needed_nodes(traced.model.proto.graph, [output.selection.name for output in used]):
        if node.op_type in ("LSTM", "GRU", "RNN"):
            is_batch_first = any(each.name == "layout" and each.i for each in node.attribute)
            if not any(state.inputs for state in traced.look_at([name for name in node.input[5:7] if name])):
                steps += [sequence.value.shape[is_batch_first] for sequence in traced.look_at([node.input[0]])]
    if not steps:
        return []
    fix = "If it kept its state in training, export the policy with the state as inputs and outputs."
    if min(steps) > 1:
        problem = f"A recurrent layer reads a window of {min(steps)} steps, and starts afresh at every decision."
        return [note("state-not-carried", problem, fix=fix)]
    problem = "A recurrent layer reads one step, and starts afresh at every decision. So it remembers nothing."
    return [warning("state-not-carried", problem, fix=fix)]
