"""Rules that shorten LayerNorm and GELU, by giving a part of their arithmetic to the layer before them."""

from __future__ import annotations

import numpy as np

from ..nodes import Node
from .affine import foldable, is_tame_layer
from .rewriting import Sweep

_MILD = 16  # a factor beyond this, or below its inverse, is not moved


def centre_in_weights(node: Node, sweep: Sweep) -> Node | None:
    """g - mean(g), for g = W x + b  ->  W' x + b', where each column of W' and b' has a mean of zero."""
    if node.op != "Sub" or node.constants or sweep.exact:
        return None
    layer, mean = node.operands
    if layer.op != "Gemm" or mean.op != "ReduceMean" or mean.operands[0] is not layer or not is_tame_layer(layer):
        return None
    if len(sweep.readers(layer)) > 2 or not sweep.has_one_reader(mean):
        return None
    weights, bias = (array - array.mean(0, dtype=np.float64) for array in layer.constants)
    return sweep.core.gemm(layer.operands[0], weights, bias)


def share_scale_with_gate(node: Node, sweep: Sweep) -> Node | None:
    """x * f(s x)  ->  (s x) * f(s x) / s, as in GELU. Then s can go into the layer before, and 1 / s into the next."""
    if node.op != "Mul" or len(set(node.operands)) != 2 or sweep.exact:
        return None
    core, factors = sweep.core, [_without_scale(x, sweep) for x in node.operands]
    for (x, x_scale), (gate, gate_scale), read in zip(factors, factors[::-1], node.operands, strict=True):
        others = [reader for reader in sweep.readers(x) if reader.constants and _scale(reader) != x_scale]
        if not x.is_affine or len(sweep.readers(x)) != 2 or len(others) != 1 or not (scale := _scale(others[0])):
            continue
        scaled = core.rebuilt(others[0], [x if isinstance(i, Node) else i for i in others[0].inputs])
        if len(sweep.readers(scaled)) == 1 and scaled is not read and node.shape == x.shape:
            product = core.elementwise("Mul", [scaled, gate])
            sweep.add_reader(scaled, product)
            return core.elementwise("Mul", [product, np.array(x_scale * gate_scale / scale)])
    return None


def _scale(node: Node) -> float | None:
    """The factor, if the node multiplies by one number of moderate size."""
    affine = foldable(node)
    if affine is None or affine[0].size > 1 or affine[1].any():
        return None
    return float(affine[0].item()) if 1 / _MILD <= abs(affine[0].item()) <= _MILD else None


def _without_scale(node: Node, sweep: Sweep) -> tuple[Node, float]:
    scale = _scale(node) if sweep.has_one_reader(node) else None
    return (node.operands[0], scale) if scale else (node, 1.0)
