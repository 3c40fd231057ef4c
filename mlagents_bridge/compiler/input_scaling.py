"""Follow each observed value up to the first layer, to see how the policy scales it and what range suits it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..spec.plan import Range
from .nodes import MOVES, Node, in_order
from .passes.affine import as_affine
from .trace.values import Trace, Traced, owner_number, owner_numbers, place_in_owner

_KEEPS_SCALE = ("Floor", "Clip", "Abs", "Sign", "Min", "Max", "Relu")  # rounding, limits, and the parts of a Cast
_DEPTH = 24  # nodes from an input; preprocessing is shorter than this


@dataclass(frozen=True)
class ElementOrigin:
    """Each element of a node is about `scale * x + offset`, for element `index` of the inputs (-1: none of them)."""

    index: np.ndarray
    scale: np.ndarray
    offset: np.ndarray
    depth: int = 0


class InputScaling:
    def __init__(self, inputs: Sequence[Node], roots: Iterable[Node]) -> None:
        self._starts = np.cumsum([0] + [node.size for node in inputs])
        self._origins: dict[Node, ElementOrigin] = {}
        for node, start in zip(inputs, self._starts, strict=False):
            index = np.arange(start, start + node.size).reshape(node.shape)
            ones, zeros = np.broadcast_to(1.0, node.shape), np.broadcast_to(0.0, node.shape)
            self._origins[node] = ElementOrigin(index, ones, zeros)
        self.layers: list[tuple[Node, ElementOrigin]] = []  # each first Gemm or Conv, with its operand's origin
        self._pools: list[tuple[Node, ElementOrigin]] = []
        for node in in_order(roots):
            known = [self._origins[x] for x in node.operands if x in self._origins]
            if known and node.op in ("Gemm", "Conv"):
                self.layers.append((node, known[0]))
            elif known and node.op in ("MaxPool", "AveragePool"):
                self._pools.append((node, known[0]))
            elif known and node not in self._origins and (origin := _follow(node, self._origins, known[0].depth + 1)):
                self._origins[node] = origin

    def _of_input(self, origin: ElementOrigin, number: int) -> np.ndarray:
        return (origin.index >= self._starts[number]) & (origin.index < self._starts[number + 1])

    def scale(self, number: int) -> float | None:
        """The factor between input `number` and the first layer that reads it."""
        for _, origin in self.layers:
            if (here := self._of_input(origin, number)).any():
                return float(np.median(np.abs(origin.scale[here])))
        return None

    def is_normalised(self, number: int) -> bool:
        """Whether the elements of input `number` are shifted, each by its own amount, before the first layer."""
        return any(len(np.unique(origin.offset[self._of_input(origin, number)])) > 1 for _, origin in self.layers)

    def image(self, number: int) -> np.ndarray | None:
        """Which of the input's elements the first two-dimensional Conv or pool sees, as [channels, height, width]."""
        for node, origin in (*self.layers, *self._pools):
            if node.op != "Gemm" and node.operands[0].shape[2] > 1 and self._of_input(origin, number).any():
                return np.where(self._of_input(origin, number), origin.index - self._starts[number], -1)[0]
        return None

    def ranges(self, trace: Trace) -> tuple[Range, ...]:
        """Test values for each input. They reach the first layer near 0 with a spread of 1, or are valid indices."""
        centre, spread = np.zeros(self._starts[-1]), np.ones(self._starts[-1])
        whole = np.zeros(self._starts[-1], bool)

        def aim(origin: ElementOrigin, places: np.ndarray, middle: float, width: float) -> np.ndarray:
            index, scale, offset = (a.ravel()[places] for a in (origin.index, origin.scale, origin.offset))
            usable = (index >= 0) & (np.abs(scale) > 1e-9) & (np.abs(scale) < 1e7) & np.isfinite(offset)
            centre[index[usable]] = (middle - offset[usable]) / scale[usable]
            spread[index[usable]] = width / np.abs(scale[usable])
            return index[usable & (np.abs(scale - 1) < 1e-6)]

        for _, origin in reversed(self.layers):
            aim(origin, np.arange(origin.index.size), 0, 1)
        known = centre != 0
        for value, low, high in trace.whole_numbers:
            for node, places in _by_owner(value):
                if node in self._origins:
                    index = aim(self._origins[node], places, (low + high) / 2, (high - low) / 2)
                    # An integer input gets 0..3 for want of anything better. It is noted before it has its type.
                    whole[index], known[index] = True, (low, high) != (0, 3) or value.dtype.kind in "iu"
        parts = (np.split(array, self._starts[1:-1]) for array in (centre, spread, whole, known))
        return tuple(Range(*each) for each in zip(*parts, strict=True))


def _by_owner(value: Traced) -> list[tuple[Node, np.ndarray]]:
    owners = {number: value.trace.owners[number] for number in owner_numbers(value.ids)}
    places = {number: place_in_owner(value.ids[owner_number(value.ids) == number]) for number in owners}
    return [(owner, places[number]) for number, owner in owners.items() if isinstance(owner, Node)]


def _enlarged(node: Node, image: np.ndarray) -> np.ndarray:
    if node.op == "Upsample":
        return image.repeat(node.shape[2] // image.shape[2], 2).repeat(node.shape[3] // image.shape[3], 3)
    return np.asarray(np.pad(image, np.reshape(node.attrs["pads"], (2, -1)).T, node.attrs["mode"]))


def _follow(node: Node, origins: Mapping[Node, ElementOrigin], depth: int) -> ElementOrigin | None:
    if depth > _DEPTH:
        return None
    parts = [
        origins.get(x) or ElementOrigin(np.full(x.shape, -1), np.zeros(x.shape), np.zeros(x.shape))
        for x in node.operands
    ]
    if node.op in MOVES:
        index, scale, offset = (node.move([getattr(x, key) for x in parts]) for key in ("index", "scale", "offset"))
        return ElementOrigin(index, scale, offset, depth)
    first = parts[0]
    if node.op in ("Upsample", "Pad"):
        index = _enlarged(node, first.index + 1) - 1
        return ElementOrigin(index, _enlarged(node, first.scale), _enlarged(node, first.offset), depth)
    if affine := as_affine(node):
        scale, offset = affine
        return ElementOrigin(first.index, first.scale * scale, first.offset * scale + offset, depth)
    one_source = all(np.array_equal(part.index, first.index) for part in parts[1:])
    is_cast = node.op == "Mul" and any(x.op == "Sign" for x in node.operands)
    if one_source and (node.op in _KEEPS_SCALE or is_cast):
        rounds = node.op == "Floor" and node.operands[0].op == "Add"  # Floor(x + 0.5) is about x
        return ElementOrigin(first.index, first.scale, first.offset - 0.5 * rounds, depth)
    return None
