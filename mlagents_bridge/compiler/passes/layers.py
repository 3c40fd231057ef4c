"""Make fewer and smaller Gemms."""

from __future__ import annotations

import itertools

import numpy as np

from ..nodes import ELEMENTWISE, Node
from .rewriting import Sweep

_REACH = 6  # elementwise nodes between a Gemm and the selection that is moved into it


def _is_free_gemm(node: Node, sweep: Sweep) -> bool:
    return node.op == "Gemm" and sweep.has_one_reader(node)


def select_before_computing(node: Node, sweep: Sweep) -> Node | None:
    """A Slice or Gather of a Gemm's result picks rows of its weights, through any activations and steps between."""
    if node.op not in ("Slice", "Gather"):
        return None
    between: list[Node] = []
    x, columns = node.operands[0], node.columns
    while x.op in ELEMENTWISE and len(x.operands) == 1 and sweep.has_one_reader(x) and len(between) < _REACH:
        between.append(x)
        x = x.operands[0]
    if not _is_free_gemm(x, sweep) or len(columns) > x.shape[1]:
        return None
    result = sweep.core.gemm(x.operands[0], x.constants[0][columns], x.constants[1][columns])
    for step in reversed(between):
        inputs = [result if isinstance(i, Node) else i if i.size == 1 else i[:, columns] for i in step.inputs]
        result = sweep.core.elementwise(step.op, inputs, **step.attrs)
    return result


def merge_sibling_layers(node: Node, sweep: Sweep) -> Node | None:
    """Concat(Gemm(x), Gemm(x))  ->  Gemm(x). Siblings that are not joined stay apart: Slices would part them again."""
    if node.op != "Concat":
        return None
    parts = []
    for shared, group in itertools.groupby(node.operands, lambda p: _is_free_gemm(p, sweep) and p.operands[0]):
        siblings = list(group)
        if isinstance(shared, Node) and len(set(siblings)) == len(siblings) > 1:
            weights, bias = (np.concatenate([gemm.constants[i] for gemm in siblings]) for i in range(2))
            siblings = [sweep.core.gemm(shared, weights, bias)]
        parts += siblings
    return sweep.core.concat(parts)


def merge_stacked_layers(node: Node, sweep: Sweep) -> Node | None:
    """Gemm(Gemm(x))  ->  Gemm(x), unless the inner one is a bottleneck that saves work, or holds a large offset."""
    if node.op != "Gemm" or sweep.exact or not _is_free_gemm(node.operands[0], sweep):
        return None
    (outer, outer_bias), (inner, inner_bias) = node.constants, node.operands[0].constants
    cheaper = len(outer) * inner.shape[1] <= outer.size + inner.size <= 2**22
    if not cheaper or not max(np.abs(outer).max(), np.abs(inner_bias).max()) <= 1e3:
        return None
    outer = outer.astype(np.float64)
    return sweep.core.gemm(node.operands[0].operands[0], outer @ inner, outer @ inner_bias + outer_bias)
