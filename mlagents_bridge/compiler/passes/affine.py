"""Rules that move arithmetic with a constant into the weights of an earlier layer, or merge it into fewer nodes."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from ...unity import contract
from ..core import NO_BOUND, CoreBuilder
from ..nodes import ARITHMETIC, LAYERS, Node, in_order
from .rewriting import Sweep, rewrite

Affine = tuple[np.ndarray, np.ndarray]  # a scale and an offset
_TAME = 1e6  # a constant past this is a mask or a rounding trick, and is left as it is
_REACH = 8  # nodes between the arithmetic and the weights
_WIDENING = 8  # how much coarser a fold may make the 255 steps to which Unity can round a layer's weights
_SMALLEST = 1e-6  # a smaller scale could underflow in the weights


def as_affine(node: Node) -> Affine | None:
    """Scale and offset, as doubles, if the node is `x * scale + offset`."""
    if node.op not in ARITHMETIC or not node.constants:
        return None
    c, constant_first = node.constants[0].astype(np.float64), not isinstance(node.inputs[0], Node)
    one, zero = np.ones(1), np.zeros(1)
    if node.op == "Div":
        return None if constant_first or not c.all() else (1 / c, zero)
    if node.op == "Sub":
        return (-one, c) if constant_first else (one, -c)
    return (c, zero) if node.op == "Mul" else (one, c)


def foldable(node: Node) -> Affine | None:
    """The scale and the offset as flat arrays, if they are small enough to go into weights."""
    affine = (np.full(1, -1.0), np.zeros(1)) if node.op == "Neg" else as_affine(node)
    if affine is None or not all(np.abs(part).max() <= _TAME for part in affine):
        return None
    return affine[0].ravel(), affine[1].ravel()


def make_affine(core: CoreBuilder, x: Node, scale: np.ndarray, offset: np.ndarray) -> Node:
    if (scale == -1).all():
        return core.elementwise("Sub", [offset, x])
    x = x if (scale == 1).all() else core.elementwise("Mul", [x, scale])
    return core.elementwise("Add", [x, offset]) if offset.any() else x


def with_weights(core: CoreBuilder, layer: Node, x: Node, weights: np.ndarray, bias: np.ndarray) -> Node:
    """A Gemm or Conv like `layer`."""
    if layer.op == "Gemm":
        return core.gemm(x, weights, bias)
    return core.conv(x, weights, bias, **layer.attrs)


def scaled_layer(core: CoreBuilder, layer: Node, scale: np.ndarray, offset: np.ndarray) -> Node:
    weights, bias = layer.constants
    if (scale != 1).any():
        weights = weights * scale.astype(np.float32).reshape(-1, *[1] * (weights.ndim - 1))
    return with_weights(core, layer, layer.operands[0], weights, bias * scale + offset)


def is_tame_layer(node: Node) -> bool:
    """A Gemm or Conv with no mask or infinity in its bias."""
    return node.op in ("Gemm", "Conv") and np.abs(node.constants[1]).max() <= _TAME


def keeps_range(weights: np.ndarray, scale: np.ndarray, axis: int) -> bool:
    """Whether scaling the outputs (axis 0) or the inputs (axis 1) leaves weights that Unity can still quantise.

    Its steps follow the largest weight of the layer. A normaliser whose std is tiny for one value would make them
    too coarse for all other weights. Each input counts, but a few outputs may be faint, as after a BatchNorm.
    """
    size = np.abs(scale)
    if np.ptp(size) == 0:
        return True
    others = tuple(i for i in range(weights.ndim) if i != axis)
    largest = np.maximum(weights.max(others), -weights.min(others))
    usual = np.min(size[size > 0]) if axis else np.median(size[size > 0])
    return bool((largest * size).max() <= _WIDENING * largest.max() * usual)


def fold_into_previous_layer(node: Node, sweep: Sweep) -> Node | None:
    """(W x + b) * s + o  ->  (s W) x + (s b + o)"""
    affine = foldable(node)
    if affine is None or (sweep.exact and (affine[0] % 1).any()):
        return None
    layer = node.operands[0]
    if not is_tame_layer(layer) or not sweep.has_one_reader(layer) or not keeps_range(layer.constants[0], affine[0], 0):
        return None
    return scaled_layer(sweep.core, layer, *affine)


def merge_arithmetic(node: Node, sweep: Sweep) -> Node | None:
    """Two scales become one, and two offsets. A scale, an offset and a scale become a scale and an offset.

    An offset followed by a scale is left alone: (x - mean) / std loses its precision in any other order.
    """
    chain: list[tuple[Affine, Node]] = []
    x = node
    while len(chain) < 3 and (x is node or sweep.has_one_reader(x)) and (affine := foldable(x)):
        chain.append((affine, x.operands[0]))
        x = x.operands[0]
    if sweep.exact or len(chain) < 2:
        return None
    scales = [not offset.any() for (_, offset), _ in chain]
    shifts = [bool((np.abs(scale) == 1).all()) for (scale, _), _ in chain]
    later, earlier = (np.abs(offset) for (_, offset), _ in chain[:2])
    if all(shifts[:2]) and later.any() and (later <= 2.0**-23 * earlier).all():  # it would be rounded away
        return None
    length = 2 if all(scales[:2]) or all(shifts[:2]) else 3 if len(chain) == 3 and scales[0] and scales[2] else 0
    if not length:
        return None
    scale, offset = np.ones(1), np.zeros(1)
    for (inner_scale, inner_offset), _ in chain[:length]:
        scale, offset = scale * inner_scale, scale * inner_offset + offset
    if (length == 3 and np.abs(offset).max() > 16) or (length == 2 and all(shifts[:2]) and np.ptp(scale)):
        return None
    return make_affine(sweep.core, chain[length - 1][1], scale, offset)


def carry_scale_back(node: Node, sweep: Sweep) -> Node | None:
    """Clip(W x + b) * s + o  ->  Clip(W' x + b'), and (Q K) * s  ->  Q' K, as in attention."""
    return None if sweep.exact else _ScaleCarrier(sweep.core, sweep.has_one_reader).without(node)


def share_action_scale(outputs: Mapping[str, Node]) -> dict[str, Node]:
    """The sampled and the greedy action read one Gemm, so their scale goes into its weights for both or for neither."""
    both = (contract.CONTINUOUS, contract.GREEDY_CONTINUOUS)
    carrier = _ScaleCarrier(CoreBuilder(), lambda _: True)
    carried = {name: carrier.without(outputs[name]) for name in both if name in outputs}
    if not any(carried.values()):
        return dict(outputs)
    merged, _ = rewrite({name: carried.get(name) or node for name, node in outputs.items()})
    return min(dict(outputs), merged, key=_cost)


def _cost(outputs: Mapping[str, Node]) -> tuple[int, int]:
    nodes = list(in_order(outputs.values()))
    return sum(node.op in LAYERS for node in nodes), len(nodes)


class _ScaleCarrier:
    def __init__(self, core: CoreBuilder, may_change: Callable[[Node], bool]) -> None:
        self._core, self._may_change = core, may_change

    def without(self, node: Node) -> Node | None:
        """`node` without its last scale and offset, if these are single numbers that can go into earlier weights."""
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
    """The ways to pass a scale on from x. Each names the operands to scale, with the offset that each one takes."""
    if x.op in ("Reshape", "Slice", "Gather") or (x.op == "Clip" and x.attrs["min"] <= x.attrs["max"]):
        return [{0: offset}]
    if len(x.operands) != 2:
        return []
    if x.op == "Add":
        return [{0: offset, 1: 0.0}, {0: 0.0, 1: offset}]
    return [{0: 0.0}, {1: 0.0}] if x.op in ("Mul", "MatMul") and not offset else []
