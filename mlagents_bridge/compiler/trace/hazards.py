"""Which values may be infinite or NaN. Engines treat those differently, and only those pay for the careful forms."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntFlag

import numpy as np

from ..nodes import LAYERS, MOVES, Node

_BOUNDED = ("Clip", "Sigmoid", "Tanh", "Sign", "Greater", "Softmax")
_PARTIAL = ("Reciprocal", "Sqrt", "Pow", "Asin", "Acos")


class Hazard(IntFlag):
    NONE = 0
    NAN = 1
    INFINITY = 2  # put there on purpose: a mask of -inf, or the logarithm of one


class Hazards:
    """Follows a trace's list of owners, which is in the order that they were made."""

    def __init__(self, owners: Sequence[Node | np.ndarray]) -> None:
        self._owners = owners
        self._by_number: list[Hazard] = []
        self._by_node: dict[Node, Hazard] = {}

    def of_owner(self, number: int) -> Hazard:
        for owner in self._owners[len(self._by_number) : number + 1]:
            self._by_number.append(self._of(owner))
        return self._by_number[number]

    def _of(self, x: Node | np.ndarray) -> Hazard:
        if not isinstance(x, Node):
            return Hazard.NONE if np.isfinite(x).all() else Hazard.NAN | Hazard.INFINITY
        if x not in self._by_node:
            self._by_node[x] = self._of_node(x)
        return self._by_node[x]

    def _of_node(self, node: Node) -> Hazard:
        if node.op in LAYERS:  # a policy that feeds one an infinity or a NaN has no answer itself
            return self._of(node.constants[1]) if node.constants else Hazard.NONE
        if node.op == "Log":
            return Hazard.NAN | Hazard.INFINITY
        hazard = Hazard.NONE
        for x in node.operands if node.op in MOVES else node.inputs:
            hazard |= self._of(x)
        if node.op in _PARTIAL or (node.op == "Div" and isinstance(node.inputs[1], Node)):
            hazard |= Hazard.NAN
        return hazard & Hazard.NAN if node.op in _BOUNDED else hazard
