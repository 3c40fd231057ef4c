"""One sweep over the graph, which builds a new one. Nodes never change, so a rule cannot spoil a shared operand."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..core import CoreBuilder
from ..nodes import Node, readers_of

_JUMPS = ("Floor", "Ceil", "Sign", "Greater", "Lookup")  # where the last bit of an operand can change the result wholly
_ROUNDS = ("Tanh", "Erf", "Sigmoid", "Exp", "Log", "Softmax", "Elu", "Selu", "Softplus", "Sin", "Cos", "Conv")


class Sweep:
    """What a rule may use: the builder of the new graph, and the readers that each node had in the old graph."""

    def __init__(self, readers: Mapping[Node, list[Node]]) -> None:
        self.core = CoreBuilder()
        self.exact = False  # whether the node in hand must keep its rounding
        self._readers: dict[Node, list[Node]] = {}
        self._old_readers = readers

    def readers(self, node: Node) -> list[Node]:
        return self._readers.get(node, [])

    def has_one_reader(self, node: Node) -> bool:
        return len(self.readers(node)) <= 1

    def add_reader(self, node: Node, reader: Node) -> None:
        self._readers[node] = [*self.readers(node), reader]

    def replace(self, old: Node, new: Node) -> None:
        self._readers[new] = [*(r for r in self.readers(new) if r is not old), *self._old_readers[old]]


Rule = Callable[[Node, Sweep], Node | None]


def rewrite(
    outputs: Mapping[str, Node], rules: Sequence[Rule] = (), instead: Mapping[Node, Node] | None = None
) -> tuple[dict[str, Node], list[str]]:
    """Replace the nodes of `instead`, and apply `rules`. Return the new outputs and the rules that applied."""
    readers = readers_of(outputs.values())
    sweep, exact, applied = Sweep(readers), _exact_nodes(readers), []
    new: dict[Node, Node] = {}
    for old in readers:
        inputs = [new[x] if isinstance(x, Node) else x for x in old.inputs]
        new[old] = node = (instead or {}).get(old) or sweep.core.rebuilt(old, inputs)
        sweep.exact = old in exact
        for rule in rules:
            if (better := rule(node, sweep)) and better is not node:
                new[old] = better
                applied.append(rule.__name__)
                break
        sweep.replace(old, new[old])
    return {name: new[node] for name, node in outputs.items()}, applied


def _exact_nodes(readers: Mapping[Node, list[Node]]) -> set[Node]:
    """Nodes that may carry whole numbers to one of _JUMPS. For those, 6 * (1 / 3) must not replace 6 / 3."""
    exact: set[Node] = set()
    for node in reversed(list(readers)):
        if node.op in _JUMPS or (node in exact and node.op not in _ROUNDS and not _has_learnt_weights(node)):
            exact.update(node.operands)
    return exact


def _has_learnt_weights(node: Node) -> bool:
    return node.op == "Gemm" and bool(np.any(node.constants[0].flat[:64] % 1))
