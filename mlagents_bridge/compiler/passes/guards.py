"""Keep the engines' optimisers from merging the pairs of nodes that they merge wrongly."""

from __future__ import annotations

from ..nodes import Node
from .rewriting import Sweep


def add_guard(node: Node, sweep: Sweep) -> Node | None:
    """A guard goes between two linear nodes, and between a Sigmoid and a Mul."""
    inputs = [sweep.core.guard(x) if isinstance(x, Node) and _would_merge(x, node, sweep) else x for x in node.inputs]
    return sweep.core.node(node.op, inputs, node.shape, **node.attrs)


def _would_merge(maker: Node, reader: Node, sweep: Sweep) -> bool:
    if (maker.op, reader.op) == ("Sigmoid", "Mul"):  # Sentis takes any such pair for x * Sigmoid(x)
        is_swish = set(reader.operands) == {maker, maker.operands[0]}
        return not (is_swish and sweep.has_one_reader(maker))
    return maker.is_affine and reader.is_affine
