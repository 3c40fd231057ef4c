"""Carry a single scale and offset backwards, through other nodes, to weights that can take it up."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from ...unity import contract
from ..core import NO_BOUND, Core
from ..nodes import LAYERS, Node, in_order
from .affine import foldable, is_tame_layer, scaled_layer
from .rewriting import Sweep, rewrite

_REACH = 8  # nodes between the arithmetic and the weights
_SMALLEST = 1e-6  # a smaller scale could underflow in the weights


def carry_scale_back(node: Node, sweep: Sweep) -> Node | None:
    """Clip(W x + b) * s + o  ->  Clip(W' x + b'), and (Q K) * s  ->  Q' K, as in attention."""
    return None if sweep.exact else _Carrier(sweep.core, sweep.has_one_reader).without(node)


def share_action_scale(outputs: Mapping[str, Node]) -> dict[str, Node]:
    """The sampled and the greedy action read one Gemm, which can take up a scale only if both give theirs up."""
    both = (contract.CONTINUOUS, contract.GREEDY_CONTINUOUS)
    carrier = _Carrier(Core(), lambda _: True)
    carried = {name: carrier.without(outputs[name]) for name in both if name in outputs}
    if not any(carried.values()):
        return dict(outputs)
    merged, _ = rewrite({name: carried.get(name) or node for name, node in outputs.items()})
    return min(dict(outputs), merged, key=_cost)


def _cost(outputs: Mapping[str, Node]) -> tuple[int, int]:
    nodes = list(in_order(outputs.values()))
    return sum(node.op in LAYERS for node in nodes), len(nodes)


class _Carrier:
    def __init__(self, core: Core, may_change: Callable[[Node], bool]) -> None:
        self._core, self._may_change = core, may_change

    def without(self, node: Node) -> Node | None:
        """`node`, if it ends in arithmetic with single numbers that can all go into weights."""
        scale, offset, x = 1.0, 0.0, node
        for _ in range(2):
            affine = foldable(x) if x is node or self._may_change(x) else None
            if affine is None or affine[0].size > 1 or affine[1].size > 1:
                break
            scale, offset, x = scale * affine[0].item(), scale * affine[1].item() + offset, x.operands[0]
        return None if x is node or abs(scale) < _SMALLEST else self._scaled(x, scale, offset, _REACH)

    def _scaled(self, x: Node, scale: float, offset: float, reach: int) -> Node | None:
        """x * scale + offset, with no more nodes than x has."""
        if reach == 0 or not self._may_change(x) or len(set(x.operands)) < len(x.operands):
            return None
        if is_tame_layer(x):
            return scaled_layer(self._core, x, np.full(1, scale), np.full(1, offset))
        if x.op == "Mul" and not offset and (affine := foldable(x)):
            return self._core.elementwise("Mul", [x.operands[0], affine[0] * scale])
        for offsets in _ways(x, offset):
            carried = {i: self._scaled(x.operands[i], scale, each, reach - 1) for i, each in offsets.items()}
            if all(carried.values()):
                return self._rebuilt(x, [carried.get(i) or old for i, old in enumerate(x.operands)], scale, offset)
        return None

    def _rebuilt(self, x: Node, operands: list[Node], scale: float, offset: float) -> Node:
        if x.op != "Clip":
            return self._core.rebuilt(x, [*operands, *x.constants])
        bounds = np.array([x.attrs["min"], x.attrs["max"]])
        low, high = np.sort(np.where(np.abs(bounds) < NO_BOUND / 2, bounds * scale + offset, bounds * np.sign(scale)))
        return self._core.elementwise("Clip", operands, min=low, max=high)


def _ways(x: Node, offset: float) -> list[dict[int, float]]:
    """Each set of operands that can take the scale in the node's place, with the offset that each must take too."""
    if x.op in ("Reshape", "Slice", "Gather") or (x.op == "Clip" and x.attrs["min"] <= x.attrs["max"]):
        return [{0: offset}]
    if len(x.operands) != 2:
        return []
    if x.op == "Add":
        return [{0: offset, 1: 0.0}, {0: 0.0, 1: offset}]
    return [{0: 0.0}, {1: 0.0}] if x.op in ("Mul", "MatMul") and not offset else []
