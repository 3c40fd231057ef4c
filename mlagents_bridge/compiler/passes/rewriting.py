"""One sweep over the graph, which builds a new one. Nodes never change, so a rule cannot spoil a shared operand."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..core import CoreBuilder
from ..nodes import Node, readers_of

_JUMPS = ("Floor", "Ceil", "Sign", "Greater")  # where the last bit of an operand can change the result wholly
_ROUNDS = ("Tanh", "Sigmoid", "Exp", "Log", "Softmax", "Elu", "Selu", "Softplus", "Sin", "Cos", "Conv")


class Sweep:
    """What a rule may use: the new graph's builder, and who read each node in the old one."""

    def __init__(self, readers: Mapping[Node, list[Node]]) -> None:
        self.core = CoreBuilder()
        self.exact = False  # whether the node in hand must keep its rounding
        self._readers: dict[Node, list[Node]] = {}
        self._old_readers = readers

    def readers(self, node: Node) -> list[Node]:
        return self._readers.get(node, [])

    def has_one_reader(self, node: Node) -> bool:
        return len(self.readers(node)) <= 1

    def replace(self, old: Node, new: Node) -> None:
        self._readers[new] = [*(r for r in self.readers(new) if r is not old), *self._old_readers[old]]


Rule = Callable[[Node, Sweep], Node | None]


def rewrite(
    outputs: Mapping[str, Node], rules: Sequence[Rule] = (), instead: Mapping[Node, Node] | None = None
) -> tuple[dict[str, Node], bool]:
    """The outputs after `rules`, with each node of `instead` replaced; and whether any rule applied."""
    readers = readers_of(outputs.values())
    sweep, exact, changed = Sweep(readers), _exact_nodes(readers), False
    new: dict[Node, Node] = {}
    for old in readers:
        node = (instead or {}).get(old) or sweep.core.rebuilt(
            old, [new[x] if isinstance(x, Node) else x for x in old.inputs]
        )
        sweep.exact = old in exact
        better = next((found for rule in rules if (found := rule(node, sweep)) and found is not node), None)
        changed |= better is not None
        new[old] = better or node
        sweep.replace(old, new[old])
    return {name: new[node] for name, node in outputs.items()}, changed


def _exact_nodes(readers: Mapping[Node, list[Node]]) -> set[Node]:
    """Nodes that may hold whole numbers on their way to a jump. There, 6 * (1 / 3) must not stand for 6 / 3."""
    exact: set[Node] = set()
    for node in reversed(list(readers)):
        if node.op in _JUMPS or (node in exact and node.op not in _ROUNDS and not _has_learnt_weights(node)):
            exact.update(node.operands)
    return exact


def _has_learnt_weights(node: Node) -> bool:
    return node.op == "Gemm" and bool(np.any(node.constants[0].flat[:64] % 1))
