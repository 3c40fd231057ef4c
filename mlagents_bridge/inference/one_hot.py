"""An action that the policy returns as a one-hot vector. Unity needs the choice behind it, to apply its masks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx

from ..compiler.nodes import in_order
from ..graph.pruning import reads
from ..report import Finding, note
from ..spec.model import Spec
from ..text import listed
from .outputs import Output, by_owner
from .traced_policy import TracedPolicy

_CHOOSING = ("ArgMax", "Multinomial", "TopK", "Hardmax", "ReduceMax")
_MOST_TRIED = 64  # actions of one branch


def past_one_hots(spec: Spec, traced: TracedPolicy, findings: list[Finding]) -> Spec:
    """`spec` with the discrete action taken from what its one-hot outputs were made of."""
    head = spec.discrete
    found = [behind_one_hot(traced, traced.part(part)) for part in head.outputs] if head else []
    if not head or not all(found):
        return spec
    parts = tuple(each.selection for outputs in found for each in outputs)
    problem = f"The action in {listed(head.outputs)} is one-hot. Unity gets the index of the 1, from {listed(parts)}."
    findings.append(note("one-hot-action", problem, place=listed(head.outputs)))
    return replace(spec, discrete=replace(head, outputs=parts, kind=None))


def behind_one_hot(traced: TracedPolicy, output: Output) -> list[Output]:
    """The indices that `output` marks, or else the scores of each branch. Empty if it is not one-hot."""
    is_compared = any(node.op in ("Sign", "ArgMax") for node in output.ancestors)
    if not is_compared or output.choices or not output.selection.whole:
        return []
    choosers = _last_choosers(traced.model.proto.graph, output.name)
    parts = [set(in_order(traced.trace.nodes(part))) for part in by_owner(output.value)]
    scores = sorted(traced.look_at(list(choosers)), key=lambda each: [x.isdisjoint(each.owners) for x in parts])
    if sum(each.width for each in scores) != output.width or not _marks_the_best(traced, output, scores):
        return []
    indices = traced.look_at([choosers[each.name] for each in scores])
    if len(indices) == len(scores) and all(each.choices for each in indices):
        return indices
    return [row for each in scores for row in _rows(each)]


def _last_choosers(graph: onnx.GraphProto, name: str) -> dict[str, str]:
    """The operand and the result of each choice that is the last on its way to `name`, in the graph's order."""
    wanted, found = {name}, dict[str, str]()
    for node in reversed(graph.node):
        if node.op_type == "Shape" or not any(each in wanted and each not in found for each in node.output):
            continue
        if node.op_type in _CHOOSING:
            found.setdefault(node.input[0], node.output[-1])
        else:
            wanted.update(reads(node))
    return dict(reversed(found.items()))


def _marks_the_best(traced: TracedPolicy, output: Output, scores: list[Output]) -> bool:
    """Exporters write a one-hot in many ways, so let each action win in turn, and see what comes out."""
    if not all(each.value.ndim and each.inputs for each in scores):
        return False
    most = max(each.value.shape[-1] for each in scores)
    for turn in np.unique(np.linspace(0, most - 1, _MOST_TRIED).round().astype(int)):
        marks = {each.name: _marks(each.value.shape, turn) for each in scores}
        result = traced.value_given(output.name, {name: 0.125 + 0.5 * each for name, each in marks.items()})
        expected = np.concatenate([each.ravel() for each in marks.values()])
        if result is None or result.size != expected.size or not np.allclose(result.ravel(), expected, atol=1e-6):
            return False
    return True


def _marks(shape: tuple[int, ...], turn: int) -> np.ndarray:
    """One-hot rows, each marked one place further on than the row before."""
    rows, columns = np.indices((int(np.prod(shape[:-1])), shape[-1]))
    return (columns == (turn + rows) % shape[-1]).astype(np.float32).reshape(shape)


def _rows(scores: Output) -> Iterator[Output]:
    size = scores.value.shape[-1]
    for start in range(0, scores.width, size):
        yield scores if size == scores.width else scores.cut(start, start + size)
