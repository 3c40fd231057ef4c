"""Arithmetic with a constant: fold it into the layer before it, or into its like."""

from __future__ import annotations

import numpy as np

from ..core import Core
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


def scaled_layer(core: Core, layer: Node, scale: np.ndarray, offset: np.ndarray) -> Node:
    weights, bias = layer.constants
    if (scale != 1).any():
        weights = weights * scale.astype(np.float32).reshape(-1, *[1] * (weights.ndim - 1))
    return with_weights(core, layer, layer.operands[0], weights, bias * scale + offset)


def is_tame_layer(node: Node) -> bool:
    """A Gemm or Conv with no mask or infinity in its bias."""
    return node.op in ("Gemm", "Conv") and np.abs(node.constants[1]).max() <= _TAME


def fold_into_previous_layer(node: Node, sweep: Sweep) -> Node | None:
    """(W x + b) * s + o  ->  (s W) x + (s b + o)"""
    affine = foldable(node)
    if affine is None or (sweep.exact and (affine[0] % 1).any()):
        return None
    layer = node.operands[0]
    return scaled_layer(sweep.core, layer, *affine) if is_tame_layer(layer) and sweep.has_one_reader(layer) else None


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
