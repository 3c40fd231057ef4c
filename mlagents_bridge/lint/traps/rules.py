"""A file of this package keeps its rules in a `NodeRules`: each is a small function of one node."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ..faults import Fault
from ..model_view.graph import Graph
from ..model_view.nodes import Node

NodeRule = Callable[[Graph, Node], Iterator[Fault]]

REDUCTIONS = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")
POOLS = ("MaxPool", "AveragePool")


class NodeRules:
    def __init__(self) -> None:
        self.by_operator: dict[str, list[NodeRule]] = {}

    def on(self, *operators: str) -> Callable[[NodeRule], NodeRule]:
        def keep(rule: NodeRule) -> NodeRule:
            for operator in operators:
                self.by_operator.setdefault(operator, []).append(rule)
            return rule

        return keep


def is_padded(node: Node) -> bool:
    return any(node.get("pads", ())) or node.get("auto_pad", "").startswith("SAME")
