"""Matrix products"""

from __future__ import annotations

import math

import numpy as np

from ..core import check_size
from ..trace import formulas as f
from ..trace import rows
from ..trace.values import Value, broadcast, move
from .registry import operator

operator("MatMul")(rows.matmul)


@operator("Gemm")
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    """alpha * a @ b + beta * c"""
    if (a.ndim, b.ndim) != (2, 2):
        raise ValueError(f"it needs matrices, and has shapes {list(a.shape)} and {list(b.shape)}")
    a, b = a.swapaxes(0, 1) if transA else a, b.swapaxes(0, 1) if transB else b
    if isinstance(b, np.ndarray) and isinstance(c, np.ndarray) and c.shape == b.shape[1:] and alpha == beta == 1:
        return rows.dense(a, b.T, c)
    product = f.mul(rows.matmul(a, b), alpha)
    return product if c is None else f.add(product, f.mul(c, beta))


@operator("Einsum")
def einsum(*operands: Value, equation: str) -> Value:
    """Pair by pair, each as a batch of matrix products."""
    terms, result = _subscripts(equation, [x.ndim for x in operands])
    labelled = [_without_repeats(x, term) for x, term in zip(operands, terms, strict=True)]
    x, labels = labelled[0]
    for i, other in enumerate(labelled[1:], 2):
        x, labels = _contract((x, labels), other, keep=result + "".join(term for _, term in labelled[i:]))
    x, labels = _summed(x, labels, keep=result)
    return x.transpose([labels.index(label) for label in result])


def _subscripts(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with digits in place of an ellipsis."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    hidden = [rank - len(term) + 3 if "..." in term else 0 for term, rank in zip(terms, ranks, strict=True)]
    digits = "0123456789"[: max(hidden)]
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    terms = [term.replace("...", digits[len(digits) - n :]) for term, n in zip(terms, hidden, strict=True)]
    return terms, right.replace("...", digits)


def _without_repeats(x: Value, labels: str) -> tuple[Value, str]:
    """A repeated label takes the diagonal."""
    unique = "".join(dict.fromkeys(labels))
    axes = [unique.index(label) for label in labels]
    return move(x, lambda array: np.einsum(array, axes, list(range(len(unique))))), unique


def _summed(x: Value, labels: str, keep: str) -> tuple[Value, str]:
    gone = [axis for axis, label in enumerate(labels) if label not in keep]
    return rows.reduce("ReduceSum", x, gone, keep=False), "".join(label for label in labels if label in keep)


def _contract(first: tuple[Value, str], second: tuple[Value, str], keep: str) -> tuple[Value, str]:
    (a, of_a), (b, of_b) = _summed(*first, keep + second[1]), _summed(*second, keep + first[1])
    sizes = dict(zip(of_a, a.shape, strict=True))
    sizes |= {label: max(size, sizes.get(label, 1)) for label, size in zip(of_b, b.shape, strict=True)}
    batch = "".join(c for c in of_a if c in of_b and c in keep)
    inner = "".join(c for c in of_a if c in of_b and c not in keep)
    left, right = "".join(c for c in of_a if c not in of_b), "".join(c for c in of_b if c not in of_a)

    def grouped(x: Value, labels: str, groups: list[str]) -> Value:
        x = broadcast(x, [sizes[c] for c in labels]).transpose([labels.index(c) for c in "".join(groups)])
        return x.reshape([math.prod(sizes[c] for c in group) for group in groups])

    shape = [sizes[c] for c in batch + left + right]
    check_size(shape)
    a, b = grouped(a, of_a, [batch, left, inner]), grouped(b, of_b, [batch, inner, right])
    return (rows.matmul(a, b) if inner else f.mul(a, b)).reshape(shape), batch + left + right
