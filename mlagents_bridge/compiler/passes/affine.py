"""Arithmetic with a constant: fold it into the layer before it, or into its like."""

from __future__ import annotations

import numpy as np

from ..core import NO_BOUND, Core
from ..nodes import ARITHMETIC, Node
from .rewriting import Sweep

Affine = tuple[np.ndarray, np.ndarray]  # a scale and an offset
_TAME = 1e6  # a constant past this is a mask or a rounding trick, and is left as it is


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
    """`as_affine`, flat, for constants that weights can take up."""
    affine = (np.full(1, -1.0), np.zeros(1)) if node.op == "Neg" else as_affine(node)
    if affine is None or not all(np.abs(part).max() <= _TAME for part in affine):
        return None
    return affine[0].ravel(), affine[1].ravel()


def make_affine(core: Core, x: Node, scale: np.ndarray, offset: np.ndarray) -> Node:
    if (scale == -1).all():
        return core.elementwise("Sub", [offset, x])
    x = x if (scale == 1).all() else core.elementwise("Mul", [x, scale])
    return core.elementwise("Add", [x, offset]) if offset.any() else x


def with_weights(core: Core, layer: Node, x: Node, weights: np.ndarray, bias: np.ndarray) -> Node:
    """A Gemm or Conv like `layer`."""
    if layer.op == "Gemm":
        return core.gemm(x, weights, bias)
    return core.conv(x, weights, bias, layer.attrs["strides"][0], layer.attrs["pads"])


def _scaled_layer(core: Core, layer: Node, scale: np.ndarray, offset: np.ndarray) -> Node:
    weights, bias = layer.constants
    if (scale != 1).any():
        weights = weights * scale.astype(np.float32).reshape(-1, *[1] * (weights.ndim - 1))
    return with_weights(core, layer, layer.operands[0], weights, bias * scale + offset)


def _is_free_layer(node: Node, sweep: Sweep) -> bool:
    """A Gemm or Conv that nothing else reads, with no mask or infinity among its constants."""
    return node.op in ("Gemm", "Conv") and sweep.has_one_reader(node) and np.abs(node.constants[1]).max() <= _TAME


def fold_into_previous_layer(node: Node, sweep: Sweep) -> Node | None:
    """(W x + b) * s + o  ->  (s W) x + (s b + o)"""
    affine = foldable(node)
    if affine is None or not _is_free_layer(node.operands[0], sweep) or (sweep.exact and (affine[0] % 1).any()):
        return None
    return _scaled_layer(sweep.core, node.operands[0], *affine)


def push_into_clip(node: Node, sweep: Sweep) -> Node | None:
    """Clip(W x + b) * s + o  ->  Clip((s W) x + (s b + o)), with the bounds moved too. Single numbers only."""
    affine, clip = foldable(node), next(iter(node.operands), node)
    if affine is None or sweep.exact or clip.op != "Clip" or not sweep.has_one_reader(clip):
        return None
    (scale, offset), bounds = affine, np.array([clip.attrs["min"], clip.attrs["max"]])
    if scale.size > 1 or offset.size > 1 or not _is_free_layer(clip.operands[0], sweep):
        return None
    low, high = np.sort(np.where(np.abs(bounds) < NO_BOUND / 2, bounds * scale + offset, bounds * np.sign(scale)))
    return sweep.core.elementwise("Clip", [_scaled_layer(sweep.core, clip.operands[0], *affine)], min=low, max=high)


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
    length = 2 if all(scales[:2]) or all(shifts[:2]) else 3 if len(chain) == 3 and scales[0] and scales[2] else 0
    if not length:
        return None
    scale, offset = np.ones(1), np.zeros(1)
    for (inner_scale, inner_offset), _ in chain[:length]:
        scale, offset = scale * inner_scale, scale * inner_offset + offset
    if (length == 3 and np.abs(offset).max() > 16) or (length == 2 and all(shifts[:2]) and np.ptp(scale)):
        return None
    return make_affine(sweep.core, chain[length - 1][1], scale, offset)
