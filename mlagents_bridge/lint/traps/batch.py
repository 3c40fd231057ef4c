"""Graphs that work for one agent and fail for several."""

from __future__ import annotations

from collections.abc import Iterator

from ..faults import ALL, BARRACUDA, FAILS_TOGETHER, Fault
from ..model_view.graph import SEVERAL, Graph
from ..model_view.nodes import Node
from ..model_view.sizes import Sizes


def _culprit(graph: Graph, victim: Node) -> Node:
    """The node that lost the batch axis, which may be some way before the one that cannot take the result."""
    node = victim
    while graph.shape(node.output) is not None:
        lost = [
            name for name in node.inputs if name in graph.varying and graph.shape(name) == graph.several.shape(name)
        ]
        source = graph.makers.get(lost[0] if lost else node.input(0))
        if node.op == "Reshape" and (graph.numbers(node.input(1)) or [-1])[0] > 0:
            return node
        if source is None:
            break
        node = source
    return victim


def baked_batch(graph: Graph) -> Iterator[Fault]:
    broken = [node for node in graph.several.misfits if node in graph.live and node not in graph.one.misfits]
    for node in broken[:SEVERAL]:  # each search is as long as the graph
        what = "a batch of one agent is built into the graph here, so it does not fit more."
        yield Fault("batch-baked", ALL, FAILS_TOGETHER, what, str(_culprit(graph, node)))


def frozen_shapes(graph: Graph) -> Iterator[Fault]:
    """Barracuda answers every Shape node at import, for one agent. That is harmless if the result is only broadcast."""
    if not any(node.op == "Shape" for node in graph.live):
        return
    frozen = graph.sizes(SEVERAL, shapes_from=graph.one)
    for node in graph.nodes:
        if node in graph.live and _breaks(graph, frozen, node):
            what = "it depends on the number of agents as read by a Shape node, which Barracuda fixes at 1."
            yield Fault("batch-from-shape", BARRACUDA, FAILS_TOGETHER, what, str(node))
            return


def _breaks(graph: Graph, frozen: Sizes, node: Node) -> bool:
    true_shape = graph.several.shape(node.output)
    if true_shape is None:
        return False
    matters = node.output in graph.outputs or (node.op == "Reshape" and node.input(0) in graph.varying)
    return node in frozen.misfits or (matters and frozen.shape(node.output) not in (None, true_shape))


RULES = (baked_batch, frozen_shapes)
