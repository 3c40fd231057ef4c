"""Trace the policy on placeholders. Exporters write one thing in many ways; the trace shows what it computes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..compiler.interpreter import Interpreter
from ..compiler.nodes import ELEMENTWISE, MOVES, Node, in_order
from ..compiler.observations import first_row, for_every_row
from ..compiler.origins import Origins
from ..compiler.trace import choices
from ..compiler.trace.values import Trace, Traced, Value
from ..errors import CompileError
from ..graph.model import Model
from ..graph.pruning import needed_tensors
from ..report import Progress
from ..spec.model import Selection, Spec
from ..spec.plan import Binding
from ..spec.shapes import selected
from ..text import quoted

LAYERS = frozenset({"Gemm", "Conv", "MatMul"})


@dataclass(frozen=True)
class Output:
    """One agent's part of a tensor, with noise drawn (`value`) and without (`greedy`)."""

    survey: Survey
    name: str
    value: Value
    greedy: Value

    @property
    def width(self) -> int:
        return self.value.size

    @cached_property
    def owners(self) -> list[Node]:
        return self.survey.trace.nodes(self.value)

    @cached_property
    def ancestors(self) -> set[Node]:
        return set(in_order(self.owners))

    @cached_property
    def inputs(self) -> set[str]:
        """The policy's inputs that it depends on."""
        return {node.attrs["name"] for node in self.ancestors if node.op == "Input"}

    @property
    def is_random(self) -> bool:
        return any(node.op == "Noise" for node in self.ancestors)

    @cached_property
    def choices(self) -> list[choices.Choice] | None:
        """The choice behind each element, if all are indices."""
        found, flat = [], self.value.reshape(-1)
        for i in range(self.width if self.survey.trace.choices else 0):
            if (choice := choices.find_choice(self.survey.trace, flat[i : i + 1])) is None:
                return None
            found.append(choice)
        return found or None

    @cached_property
    def endings(self) -> set[str]:
        """The last operators that are not mere scales and offsets, such as Tanh or Gemm."""
        ends = set()
        for node in self.survey.trace.nodes(self.greedy):
            while (node.op in ELEMENTWISE and node.is_affine) or node.op in MOVES:
                node = node.operands[0]
            is_softplus = node.op == "Max" and node.operands[0].op == "Softplus"
            ends.add("Softplus" if is_softplus else node.op)
        return ends

    def operators_from(self, earlier: Output) -> set[str]:
        """The core operators on the way from `earlier` to this output; none if it is not computed from it."""
        after = set(earlier.owners)
        for node in in_order(self.owners) if after <= self.ancestors else ():
            if after.intersection(node.operands):
                after.add(node)
        return {node.op for node in after - set(earlier.owners)}

    def weighs(self, earlier: Output) -> bool:
        """Whether a layer lies between `earlier` and this output."""
        return not LAYERS.isdisjoint(self.operators_from(earlier))

    def same_as(self, value: Value) -> bool:
        mine = self.greedy
        return (
            isinstance(mine, Traced)
            and isinstance(value, Traced)
            and np.array_equal(mine.ids.ravel(), value.ids.ravel())
        )


class Survey:
    def __init__(
        self, model: Model, spec: Spec, bindings: Mapping[str, Binding], rows: int, progress: Progress | None = None
    ) -> None:
        self.model, self.bindings, self.rows, self.trace = model, bindings, rows, Trace()
        self._progress = progress
        self.placeholders = {name: self.trace.input("Input", name, (1, b.size)) for name, b in bindings.items()}
        self._inputs: dict[str, Value] = {}
        for name, binding in bindings.items():
            feed = spec.inputs.get(name)
            is_fixed = feed is not None and not feed.then and len(feed.constant or ()) in (1, binding.size)
            value = np.array(feed.constant) if feed and is_fixed else self.placeholders[name]
            self._inputs[name] = for_every_row(value.astype(binding.dtype), binding, rows)
        self._axes = {part.name: bindings[name].axis for name, part in spec.memory.items()}
        self._outputs: dict[str, Output | None] = {}

    def look_at(self, names: Sequence[str]) -> list[Output]:
        """Those of `names` that can be compiled."""
        if new := [name for name in names if name not in self._outputs]:
            noisy = self._interpreter(True).run(self._inputs, new)
            greedy = self._interpreter(False).run(self._inputs, new) if self.trace.has_noise else noisy
            for name in new:
                both = (noisy[name], greedy[name])
                usable = all(isinstance(x, (Traced, np.ndarray)) and x.size for x in both)
                rows = [first_row(x, self.rows, self._axes.get(name)) for x in both if usable]
                self._outputs[name] = Output(self, name, *rows) if usable else None
        return [output for name in names if (output := self._outputs[name])]

    def require(self, names: Sequence[str]) -> list[Output]:
        """All of `names`, or a refusal that lists every node in their way."""
        found = self.look_at(names)
        if len(found) < len(names):
            interpreter = self._interpreter(True)
            interpreter.run(self._inputs, names)
            interpreter.refuse_if_needed()
            empty = next(name for name in names if not self._outputs[name])
            raise CompileError(f"The output {quoted(empty)} is empty, or is not a tensor. Name another in the spec.")
        return found

    def part(self, selection: Selection) -> Output:
        (output,) = self.require([selection.name])
        if selection.whole:
            return output
        selected(selection, output.value.shape)
        cut = slice(selection.start, selection.stop)
        return Output(self, str(selection), output.value.reshape(-1)[cut], output.greedy.reshape(-1)[cut])

    def is_written_from(self, earlier: Output, later: Output) -> bool:
        """Whether the source reads `earlier` for `later`, if only for its shape, as in `mean * 0 + log_std`."""
        return earlier is not later and earlier.name in needed_tensors(self.model.proto.graph, [later.name])

    def origins(self, name: str, outputs: Iterable[Output]) -> Origins:
        """How the input `name`, as number 0, reaches the first layers."""
        return Origins(self.trace.nodes(self.placeholders[name]), [node for x in outputs for node in x.owners])

    def direct_distance(self, name: str, roots: Iterable[Node]) -> int | None:
        """How many nodes lie between an input and `roots`, on the shortest path that passes no weights."""
        (start,) = self.trace.nodes(self.placeholders[name])
        distances: dict[Node, int] = {}
        roots = list(roots)
        for node in in_order(roots):
            near = [distances[x] for x in node.operands if x in distances]
            if node is start or (near and node.op not in LAYERS):
                distances[node] = min(near, default=0) + (node.op not in MOVES)
        return min((distances[node] for node in roots if node in distances), default=None)

    def _interpreter(self, noisy: bool) -> Interpreter:
        progress = self._progress
        return Interpreter(
            self.trace, self.model, self.rows, noisy, progress and (lambda _, *n: progress("Reading", *n))
        )
