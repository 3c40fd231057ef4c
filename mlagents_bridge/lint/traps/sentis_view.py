"""A graph as Sentis' optimiser meets it: constants are folded, and copies are gone unless they are outputs."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

from ..model_view.graph import Graph
from ..model_view.nodes import Node

_ARITHMETIC = ("Add", "Sub", "Mul", "Div")


class Step(NamedTuple):
    """Arithmetic between a run-time tensor and a constant."""

    op: str
    operand: str
    constant: str
    constant_first: bool
    scalar: bool


class Simplified:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = [node for node in graph.nodes if node in graph.live and not graph.is_constant(node.output)]
        self.origins: dict[str, str] = {}
        self.readers: dict[str, list[Node]] = defaultdict(list)  # once for each time that the node reads it
        for node in self.nodes:
            if self._is_copy(node):
                self.origins[node.output] = self.origin(node.input(0))
            if node.op != "Shape" and (node.output not in self.origins or node.output in graph.outputs):
                for name in node.inputs:
                    self.readers[self.origin(name)].append(node)

    def _is_copy(self, node: Node) -> bool:
        graph, source = self.graph, node.input(0)
        if node.op in ("Reshape", "Expand", "Tile"):
            same = graph.shape(source) == graph.shape(node.output) is not None
            return same and graph.several.shape(source) == graph.several.shape(node.output)
        if node.op == "Cast":
            return graph.is_float(source) == graph.is_float(node.output) is not None
        return node.op in ("Identity", "Dropout") or (node.op == "Concat" and len(node.inputs) == 1)

    def origin(self, name: str) -> str:
        return self.origins.get(name, name)

    def made_by(self, name: str, *ops: str) -> Node | None:
        return self.graph.made_by(self.origin(name), *ops)

    def only_reader(self, node: Node) -> Node | None:
        readers = self.readers[node.output]
        return readers[0] if len(readers) == 1 else None

    def step(self, node: Node | None) -> Step | None:
        if node is None or node.op not in _ARITHMETIC or len(node.inputs) != 2:
            return None
        first, second = (self.graph.is_constant(name) for name in node.inputs)
        if first == second:
            return None
        constant, operand = node.inputs if first else node.inputs[::-1]
        shape = self.graph.shape(constant)
        scalar = shape is not None and len(shape) <= 1 and math.prod(shape) == 1
        return Step(node.op, self.origin(operand), constant, first, scalar)
