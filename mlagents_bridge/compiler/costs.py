"""Compare what the result costs with what its source does, and name the layer that makes the difference."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx

from ..graph.model import Model
from ..graph.nodes import node_place
from ..graph.work import Work
from ..report import Finding, Progress, note
from .budget import work_of
from .core import CoreBuilder, SentisForm
from .interpreter import Interpreter, Scope
from .nodes import Node, in_order
from .passes.gathers import without_gather
from .trace.values import Trace

_FEW_BYTES, _FEW_OPERATIONS = 100_000, 250_000  # a result that grows by less gets no note, whatever the ratio
_VALUE_COST = 16  # writing one value takes onnxruntime about as long as this many multiplications in a Gemm
_MUCH = 1 / 3  # of the result's time or size
_UNCOUNTED = ("Einsum", "Attention", "DFT", "QLinearConv")  # `node_work` does not see their multiplications
_AROUND = "The spec's steps and the choice of actions"
_ON_SENTIS: dict[SentisForm, str] = {
    "Erf": "Erf, which GELU uses",
    "grouped Conv": "a Conv with groups",
    "unequal strides": "a Conv with unequal strides",
    "linear Upsample": "linear resizing",
}


class Cost(NamedTuple):
    size: int = 0  # in bytes
    work: Work = Work()

    @property
    def operations(self) -> int:
        return self.work.values + self.work.multiplications

    @property
    def time(self) -> int:
        return _VALUE_COST * self.work.values + self.work.multiplications


class LayerCost(NamedTuple):
    """One node of the source in one walk: its own cost, the core nodes made for it, and the forms it was denied."""

    node: onnx.NodeProto
    cost: Cost
    made: slice
    missed: Sequence[SentisForm]


class MeteredInterpreter(Interpreter):
    """An interpreter that keeps an entry for each node of the main graph."""

    def __init__(self, trace: Trace, model: Model, rows: int, noisy: bool, progress: Progress | None = None) -> None:
        super().__init__(trace, model, rows, noisy, progress)
        self.entries: list[LayerCost] = []

    def _outer_step(self, node: onnx.NodeProto, scope: Scope, outputs: Sequence[str]) -> None:
        core = self._trace.core
        before, made, missed = self.work, len(core.made), len(core.missed)
        super()._outer_step(node, scope, outputs)
        work = self.work.plus(before, -1)
        size = sum(x.nbytes for name in node.input if isinstance(x := scope.get(name), np.ndarray))
        self.entries.append(LayerCost(node, Cost(size, work), slice(made, len(core.made)), core.missed[missed:]))


def _cost_of(nodes: Iterable[Node]) -> Cost:
    """A Reshape is free. A Gather that the last pass will replace has no indices to store."""
    counted = [node for node in nodes if node.inputs and node.op != "Reshape"]
    storing = [node for node in counted if node.op != "Gather" or not without_gather(CoreBuilder(), node)]
    size = sum({id(x): x.nbytes for node in storing for x in node.constants}.values())
    return Cost(size, work_of(counted))


def _file_size(model: Model) -> int:
    return int(model.proto.ByteSize()) + sum(array.nbytes for array in model.weights.values())


class Ledger:
    """`walks` holds the entries of the greedy walk, and those of the noisy one if there was one."""

    def __init__(self, core: CoreBuilder, walks: Sequence[Sequence[LayerCost]], traced: Iterable[Node]) -> None:
        self._core, self._walks, self._live = core, walks, set(in_order(traced))

    def notes(self, source: Model, result: Model, outputs: Iterable[Node]) -> Iterator[Finding]:
        mine = _cost_of(in_order(outputs))._replace(size=_file_size(result))
        size, operations = _file_size(source), self._source_operations()
        if mine.size > max(2 * size, size + _FEW_BYTES):
            growth = f"is {mine.size / size:.1f} times as large as the policy (about {mine.size / 1000:,.0f} kB)"
            yield self._costly(growth, lambda cost: cost.size, mine.size - size)
        if mine.operations > max(2 * operations, operations + _FEW_OPERATIONS):
            growth = f"does {mine.operations / max(operations, 1):.1f} times as much arithmetic as the policy"
            yield self._costly(growth, lambda cost: cost.operations, mine.operations - operations)
        if self._core.target == "any" and self._core.missed:
            yield from self._cheaper_on_sentis(mine)

    def _made(self, entry: LayerCost) -> Cost:
        return _cost_of(node for node in self._core.made[entry.made] if node in self._live)

    def _source_operations(self) -> int:
        uncounted = [entry for entry in self._walks[0] if entry.node.op_type in _UNCOUNTED]
        own = sum(entry.cost.operations for entry in self._walks[-1])
        return own + sum(self._made(entry).operations for entry in uncounted)

    def _costly(self, growth: str, measure: Callable[[Cost], int], excess: int) -> Finding:
        """If no layer adds much, the growth is spread evenly, as for 8-bit weights. Then the largest one is named."""
        made: Counter[str] = Counter()
        own, around = {}, set(self._live)
        for entry in (entry for walk in self._walks for entry in walk):
            place, cost = node_place(entry.node), self._made(entry)
            made[place] += measure(cost)
            own[place] = measure(cost if entry.node.op_type in _UNCOUNTED else entry.cost)
            around.difference_update(self._core.made[entry.made])
        made[_AROUND] = measure(_cost_of(around))
        added = made - Counter(own)
        place = (added if added.total() > excess / 4 else made).most_common(1)[0][0]
        fix = "The actions are right. If the cost matters, see which forms are cheap in docs/operators.md."
        return note("result-costly", f"the result {growth}, and this part costs the most.", place=place, fix=fix)

    def _cheaper_on_sentis(self, whole: Cost) -> Iterator[Finding]:
        """The estimate is that Sentis would compute each of these nodes at the source's own cost."""
        time: dict[SentisForm, int] = defaultdict(int)
        size = 0
        for entry in (entry for walk in self._walks for entry in walk if entry.missed):
            made = self._made(entry)
            time[entry.missed[0]] += max(made.time - entry.cost.time, 0)
            size += max(made.size - entry.cost.size, 0)
        is_faster, is_smaller = sum(time.values()) > _MUCH * whole.time, size > max(_MUCH * whole.size, _FEW_BYTES)
        if is_faster or is_smaller:
            gain = " and ".join(["faster"] * is_faster + ["smaller"] * is_smaller)
            form = _ON_SENTIS[max(time, key=time.__getitem__)]
            problem = f"A model for Sentis alone would probably be much {gain}, because Barracuda lacks {form}."
            yield note("cheaper-on-sentis", problem, fix="With ML-Agents 3.0 or later, use --target sentis.")
