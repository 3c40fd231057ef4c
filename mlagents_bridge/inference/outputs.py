"""One traced tensor of the policy, and what its structure shows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..compiler.nodes import ELEMENTWISE, LAYERS, MOVES, Node, in_order
from ..compiler.trace import choices
from ..compiler.trace.values import Trace, Traced, Value, are_same, explain, owner_number, place_in_owner
from ..spec.model import Selection


@dataclass(frozen=True, eq=False)
class Output:
    """One agent's part of a tensor, with noise drawn (`value`) and without (`greedy`)."""

    trace: Trace
    selection: Selection
    value: Value
    greedy: Value

    @property
    def name(self) -> str:
        return str(self.selection)

    @property
    def width(self) -> int:
        return self.value.size

    @property
    def table(self) -> tuple[int, ...]:
        """The shape without its axes of size 1."""
        return tuple(size for size in self.value.shape if size != 1)

    def cut(self, start: int | None, stop: int | None) -> Output:
        value, greedy = (x.reshape(-1)[start:stop] for x in (self.value, self.greedy))
        return Output(self.trace, Selection(self.selection.name, start, stop), value, greedy)

    @cached_property
    def owners(self) -> list[Node]:
        """The nodes that compute its elements."""
        return self.trace.nodes(self.value)

    @cached_property
    def ancestors(self) -> set[Node]:
        return set(in_order(self.owners))

    @cached_property
    def layers(self) -> set[Node]:
        """The layers between the inputs and it. The trace has others, which only shape noise."""
        observed: set[Node] = set()
        for node in in_order(self.owners):
            if node.op == "Input" or not observed.isdisjoint(node.operands):
                observed.add(node)
        return {node for node in observed if node.op in LAYERS}

    @cached_property
    def inputs(self) -> set[str]:
        """The policy's inputs that it depends on."""
        return {node.attrs["name"] for node in self.ancestors if node.op == "Input"}

    @cached_property
    def is_random(self) -> bool:
        return any(node.op == "Noise" for node in self.ancestors)

    @cached_property
    def choices(self) -> list[choices.Choice] | None:
        """The choice behind each element, if all are indices."""
        found, flat = [], self.value.reshape(-1)
        for i in range(self.width if self.trace.choices else 0):
            if (choice := choices.find_choice(self.trace, flat[i : i + 1])) is None:
                return None
            found.append(choice)
        return found or None

    @cached_property
    def branches(self) -> list[int]:
        """The branch sizes that an ArgMax or a Softmax shows; none for bare scores."""
        return [choice.scores.size for choice in self.choices or ()] or choices.is_softmax(self.greedy)

    @cached_property
    def normalised_rows(self) -> list[int]:
        """The size of each row, if the last steps normalise it row by row, as for masked log-probabilities."""
        labels = _normalisers(self.greedy, _DEPTH, {})
        if labels is None:
            return []
        sizes = np.diff([0, *(np.flatnonzero(np.diff(labels)) + 1), len(labels)])
        return sizes.tolist() if sizes.min() > 1 and len(sizes) == len(np.unique(labels)) else []

    @cached_property
    def endings(self) -> set[str]:
        """The last operators that are not mere scales and offsets, such as Tanh or Gemm."""
        ends = set()
        for node in self.trace.nodes(self.greedy):
            while (node.op in ELEMENTWISE and node.is_affine) or node.op in MOVES:
                node = node.operands[0]
            is_softplus = node.op == "Max" and node.operands[0].op == "Softplus"
            ends.add("Softplus" if is_softplus else node.op)
        return ends

    @cached_property
    def limits(self) -> tuple[float, float]:
        return limits_of(self.greedy)

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.limits).all())

    def reads(self, earlier: Output) -> bool:
        """Whether it is computed from all of `earlier`."""
        return bool(earlier.owners) and self.ancestors.issuperset(earlier.owners)

    def nodes_from(self, earlier: Output) -> set[Node]:
        """The nodes on the way from `earlier` to this output; none if it is not computed from it."""
        after = set(earlier.owners)
        for node in in_order(self.owners) if self.reads(earlier) else ():
            if after.intersection(node.operands):
                after.add(node)
        return after - set(earlier.owners)

    def weighs(self, earlier: Output) -> bool:
        """Whether a layer lies between `earlier` and this output."""
        return any(node.op in LAYERS for node in self.nodes_from(earlier))

    def shares_head_with(self, other: Output) -> bool:
        """Whether one of the two is computed from the other, with no layer between."""
        return any(
            later.reads(earlier) and not later.weighs(earlier) for earlier, later in [(self, other), (other, self)]
        )

    def same_as(self, value: Value) -> bool:
        return are_same(self.greedy, value)


_TRIED = np.array([-1e30, -30, -5, -1, 0, 1, 5, 30, 1e30])[:, None]
_ENDLESS = 1e9
_DEPTH = 12  # elementwise steps; squashing and rescaling take fewer

# The free tensor that the steps start from (None for a constant), and their result for each number tried in its place.
_Curve = tuple[bytes | None, np.ndarray]


def limits_of(value: Value) -> tuple[float, float]:
    """The lowest and highest that any element can be. Infinite where the last steps set no limit."""
    with np.errstate(all="ignore"):
        results = np.concatenate([_curve(part, _DEPTH, {})[1].ravel() for part in by_owner(value)])
    results = results[~np.isnan(results)]
    low, high = (float(results.min()), float(results.max())) if results.size else (-np.inf, np.inf)
    return -np.inf if low < -_ENDLESS else low, np.inf if high > _ENDLESS else high


def by_owner(value: Value) -> list[Value]:
    """The flattened value, cut wherever another node takes over."""
    flat = value.reshape(-1)
    if not isinstance(flat, Traced):
        return [flat]
    cuts = np.flatnonzero(np.diff(owner_number(flat.ids))) + 1
    return [flat.trace.settled(ids, flat.dtype) for ids in np.split(flat.ids, cuts)]


def _normalisers(x: Value, depth: int, known: dict[bytes, np.ndarray | None]) -> np.ndarray | None:
    """A number for each element, which is the same for those that share a Softmax, a divisor or a subtracted total."""
    if not isinstance(x, Traced) or not depth:
        return None
    key = x.ids.tobytes()
    if key not in known:
        parts = [labels for part in by_owner(x) if (labels := _normaliser(part, depth, known)) is not None]
        known[key] = np.concatenate(parts) if sum(map(len, parts)) == x.size else None
    return known[key]


def _normaliser(x: Value, depth: int, known: dict[bytes, np.ndarray | None]) -> np.ndarray | None:
    node, operands = explain(x) or (None, [])
    if node is None or not isinstance(x, Traced):
        return None
    if node.op == "Softmax":
        return x.ids - place_in_owner(x.ids) % node.shape[1]
    if node.op in ("Div", "Sub") and isinstance(total := operands[1], Traced) and len(np.unique(total.ids)) < x.size:
        return total.ids
    return next((labels for each in operands if (labels := _normalisers(each, depth - 1, known)) is not None), None)


def _curve(x: Value, depth: int, known: dict[bytes, _Curve]) -> _Curve:
    if not isinstance(x, Traced):
        return None, np.asarray(x, float).reshape(1, -1)
    key = x.ids.tobytes()
    if key not in known:
        known[key] = (key, _TRIED)
        node, operands = (explain(x) if depth else None) or (None, [])
        if node and node.op in ELEMENTWISE:
            curves = [_curve(operand, depth - 1, known) for operand in operands]
            starts = {start for start, _ in curves if start is not None}
            if len(starts) == 1:  # with two free tensors, their combination is the free one
                results = ELEMENTWISE[node.op](*(results for _, results in curves), **node.attrs)
                known[key] = (starts.pop(), np.asarray(results, float))
    return known[key]
