"""Make fewer and smaller Gemms."""

from __future__ import annotations

import numpy as np

from ..nodes import ELEMENTWISE, Node
from .affine import is_tame_layer
from .rewriting import Sweep

_HUGE = 1e29
_REACH = 6  # elementwise nodes between a Gemm and the selection that is moved into it


def is_free_gemm(node: Node, sweep: Sweep) -> bool:
    """A Gemm that nothing else reads, so that its weights may change."""
    return node.op == "Gemm" and sweep.has_one_reader(node)


def _sole_selection(node: Node, sweep: Sweep) -> tuple[Node, np.ndarray] | None:
    """If the node only selects columns of a matrix that nothing else reads, return the matrix and the columns."""
    parts = node.operands if node.op == "Concat" else [node]
    if any(part.op not in ("Slice", "Gather") or not (part is node or sweep.has_one_reader(part)) for part in parts):
        return None
    x = parts[0].operands[0]
    if any(part.operands[0] is not x for part in parts) or len(sweep.readers(x)) > len(set(parts)):
        return None
    return x, np.concatenate([part.columns for part in parts])


def select_before_computing(node: Node, sweep: Sweep) -> Node | None:
    """A selection from a Gemm's result picks rows of its weights, through any activations and steps between."""
    if not (selection := _sole_selection(node, sweep)):
        return None
    x, columns = selection
    between: list[Node] = []
    while x.op in ELEMENTWISE and len(x.operands) == 1 and len(between) < _REACH:
        between.append(x)
        x = x.operands[0]
        if not sweep.has_one_reader(x):
            return None
    if x.op != "Gemm" or len(columns) > x.shape[1]:
        return None
    result = sweep.core.gemm(x.operands[0], x.constants[0][columns], x.constants[1][columns])
    for step in reversed(between):
        inputs = [result if isinstance(i, Node) else i if i.size == 1 else i[:, columns] for i in step.inputs]
        result = sweep.core.elementwise(step.op, inputs, **step.attrs)
    return result


def merge_stacked_layers(node: Node, sweep: Sweep) -> Node | None:
    """Gemm(Gemm(x))  ->  Gemm(x), unless the inner one is a bottleneck that saves work, or holds a large offset."""
    if node.op != "Gemm" or sweep.exact or not is_free_gemm(node.operands[0], sweep):
        return None
    (outer, outer_bias), (inner, inner_bias) = node.constants, node.operands[0].constants
    cheaper = len(outer) * inner.shape[1] <= outer.size + inner.size <= 2**22
    if not cheaper or not max(np.abs(outer).max(), np.abs(inner_bias).max()) <= 1e3:
        return None
    outer = outer.astype(np.float64)
    return sweep.core.gemm(node.operands[0].operands[0], outer @ inner, outer @ inner_bias + outer_bias)


def reduce_in_weights(node: Node, sweep: Sweep) -> Node | None:
    """A sum or mean of a Gemm's results, such as that over quantiles, is a smaller Gemm."""
    if node.op not in ("ReduceSum", "ReduceMean") or sweep.exact:
        return None
    moves: list[Node] = []
    x = node.operands[0]
    while x.op in ("Reshape", "Slice", "Gather") and sweep.has_one_reader(x):
        moves.append(x)
        x = x.operands[0]
    if not is_free_gemm(x, sweep) or x.shape[0] != 1 or not is_tame_layer(x):
        return None
    table = np.arange(x.size).reshape(x.shape)
    for each in reversed(moves):
        table = each.move([table])
    if table.size > x.size:
        return None
    reduce = np.sum if node.op == "ReduceSum" else np.mean
    weights, bias = (np.asarray(reduce(constant[table], axis=1, dtype=np.float64)) for constant in x.constants)
    return sweep.core.reshape(sweep.core.gemm(x.operands[0], weights, bias), node.shape)


def compute_before_reshaping(node: Node, sweep: Sweep) -> Node | None:
    """f(Reshape(a), Reshape(b))  ->  Reshape(f(a, b)), for single rows made columns. Reshapes may then cancel."""
    if node.op not in ELEMENTWISE or node.op in ("Greater", "Where", "Softplus") or node.shape[1:] != (1,):
        return None
    row = (1, node.size)
    if not all(x.op == "Reshape" and x.operands[0].shape == row and sweep.has_one_reader(x) for x in node.operands):
        return None
    inputs = [x.operands[0] if isinstance(x, Node) else x for x in node.inputs]
    return sweep.core.reshape(sweep.core.node(node.op, inputs, row, **node.attrs), node.shape)


def drop_idle_clip(node: Node, sweep: Sweep) -> Node | None:
    """A Clip that is only there to catch infinities has nothing to catch straight after ordinary weights."""
    if node.op != "Clip" or node.attrs["min"] > -_HUGE or node.attrs["max"] < _HUGE:
        return None
    layer = node.operands[0]
    return layer if is_tame_layer(layer) and np.abs(layer.constants[0]).max() < 1e6 else None
