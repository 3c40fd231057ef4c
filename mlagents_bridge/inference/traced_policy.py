"""Trace the policy on placeholders. Exporters write one thing in many ways; the trace shows what it computes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ..compiler.input_scaling import InputScaling
from ..compiler.interpreter import Interpreter
from ..compiler.nodes import LAYERS, MOVES, Node, in_order
from ..compiler.observations import first_row, for_every_row
from ..compiler.trace.values import Trace, Traced, Value
from ..errors import CompileError
from ..graph.model import Model
from ..graph.pruning import extract, needed_tensors
from ..report import Progress
from ..spec.model import Selection, Spec
from ..spec.plan import Binding
from ..spec.shapes import selected
from ..text import quoted
from .outputs import Output

_TRANSFORMING = LAYERS | {"Tanh", "Sigmoid"}


class TracedPolicy:
    def __init__(
        self, model: Model, spec: Spec, bindings: Mapping[str, Binding], rows: int, progress: Progress | None = None
    ) -> None:
        self.model, self.bindings, self.rows, self.trace = model, bindings, rows, Trace()
        self._progress = progress
        self.placeholders = {name: self.trace.input("Input", name, (1, b.size)) for name, b in bindings.items()}
        self._inputs = {name: self._value_for(name, spec) for name in bindings}
        self._batch_axes = {part.name: bindings[name].axis for name, part in spec.memory.items()}
        self._outputs: dict[str, Output | None] = {}

    def _value_for(self, name: str, spec: Spec) -> Value:
        """A constant that the spec feeds is traced as one, since it may decide an If or a shape."""
        feed, binding = spec.inputs.get(name), self.bindings[name]
        value: Value = self.placeholders[name]
        if feed and feed.constant and not feed.then and len(feed.constant) in (1, binding.size):
            value = np.array(feed.constant)
        return for_every_row(value.astype(binding.dtype), binding, self.rows)

    def look_at(self, names: Sequence[str]) -> list[Output]:
        """Those of `names` that can be compiled."""
        if new := [name for name in names if name not in self._outputs]:
            noisy = self._interpreter(True).run(self._inputs, new)
            greedy = self._interpreter(False).run(self._inputs, new) if self.trace.has_noise else noisy
            self._outputs |= {name: self._output(name, noisy[name], greedy[name]) for name in new}
        return [output for name in names if (output := self._outputs[name])]

    def _output(self, name: str, noisy: Value, greedy: Value) -> Output | None:
        if not all(isinstance(x, (Traced, np.ndarray)) and x.size for x in (noisy, greedy)):
            return None
        noisy, greedy = (first_row(x, self.rows, self._batch_axes.get(name)) for x in (noisy, greedy))
        return Output(self.trace, Selection(name), noisy, greedy)

    def require(self, names: Sequence[str]) -> list[Output]:
        """All of `names`, or a refusal that lists every node in their way."""
        found = self.look_at(names)
        if len(found) < len(names):
            interpreter = self._interpreter(True)
            interpreter.run(self._inputs, names)
            interpreter.refuse_if_needed()
            empty = next(name for name in names if not self._outputs[name])
            place = f"The output {quoted(empty)}"
            raise CompileError(f"{place} is empty, or is not a tensor.", place=place, fix="Name another in the spec.")
        return found

    def part(self, selection: Selection) -> Output:
        (output,) = self.require([selection.name])
        selected(selection, output.value.shape)
        return output if selection.whole else output.cut(selection.start, selection.stop)

    def value_given(self, name: str, tensors: Mapping[str, np.ndarray]) -> np.ndarray | None:
        """The greedy value of `name` when `tensors` hold these numbers. None if it depends on anything else."""
        model = extract(self.model, [name])
        for node in model.proto.graph.node:
            node.output[:] = [f"{each}/replaced" if each in tensors else each for each in node.output]
        batch = {each: np.repeat(numbers, self.rows, axis=0) for each, numbers in tensors.items()}
        value = Interpreter(self.trace, model, self.rows, False).run(self._inputs | batch, [name])[name]
        return np.asarray(first_row(value, self.rows)) if isinstance(value, np.ndarray) else None

    def node_of(self, name: str) -> Node:
        """The node that stands for an input."""
        return self.trace.nodes(self.placeholders[name])[0]

    def passes_through(self, output: Output) -> bool:
        """Whether `output` is an input, unchanged."""
        return any(output.same_as(x) for x in self.placeholders.values())

    def is_written_from(self, earlier: Output, later: Output) -> bool:
        """Whether the source reads `earlier` for `later`, if only for its shape, as in `mean * 0 + log_std`."""
        return earlier is not later and earlier.name in needed_tensors(self.model.proto.graph, [later.name])

    def scaling(self, name: str, outputs: Iterable[Output]) -> InputScaling:
        """How the input `name`, as number 0, reaches the first layers."""
        return InputScaling([self.node_of(name)], [node for output in outputs for node in output.owners])

    def carried_to(self, name: str, roots: Iterable[Node]) -> dict[Node, int]:
        """The nodes that an input reaches past no weights and no squashing, each with the fewest steps there."""
        start = self.node_of(name)
        steps: dict[Node, int] = {}
        for node in in_order(roots):
            near = [steps[x] for x in node.operands if x in steps]
            if node is start or (near and node.op not in _TRANSFORMING):
                steps[node] = min(near, default=0) + (node.op not in MOVES)
        return steps

    def last_states(self, name: str) -> list[Value]:
        """The last state of each recurrent layer that takes its first state from the input `name`."""
        return [last for first, last in self.trace.state_pairs if self._leads_to(name, first)]

    def _leads_to(self, name: str, value: Value) -> bool:
        owners = self.trace.nodes(value)
        return not self.carried_to(name, owners).keys().isdisjoint(owners)

    def _interpreter(self, noisy: bool) -> Interpreter:
        return Interpreter(self.trace, self.model, self.rows, noisy, self._report if self._progress else None)

    def _report(self, _stage: str, done: int, total: int) -> None:
        if self._progress:
            self._progress("Reading", done, total)
