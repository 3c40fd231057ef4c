"""Matrix products, and what can be written as one."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from ..core import check_size
from ..trace import formulas as f
from ..trace import rows
from ..trace.values import Unsupported, Value, broadcast, integers, move, moveaxis
from .registry import Call, operator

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
    call: Call,
) -> Value:
    """alpha * a @ b + beta * c"""
    if b.ndim != 2 or (a.ndim != 2 and call.opset < 29):
        raise ValueError(f"it needs matrices, and has shapes {list(a.shape)} and {list(b.shape)}")
    a, b = a.swapaxes(-1, -2) if transA and a.ndim > 1 else a, b.swapaxes(0, 1) if transB else b
    if isinstance(b, np.ndarray) and isinstance(c, np.ndarray) and c.shape == b.shape[1:] and alpha == beta == 1:
        return rows.dense(a, b.T, c)
    product = f.mul(rows.matmul(a, b), alpha)
    return product if c is None else f.add(product, f.mul(c, beta))


@operator("Det", limit="up to 4 by 4")
def determinant(x: Value) -> Value:
    """The signed sum of products over all permutations."""
    size = x.shape[-1]
    if isinstance(x, np.ndarray):
        return np.asarray(np.linalg.det(x.astype(float)))
    if size > 4:
        raise Unsupported("its matrix is larger than 4 by 4")
    orders = np.array(list(itertools.permutations(range(size))))
    signs = np.linalg.det(np.eye(size)[orders])
    products = rows.reduce("ReduceProd", x[..., np.arange(size), orders], keep=False)
    return rows.dense(products, signs[None])[..., 0]


@operator("DFT", limit="not inverse and one-sided together")
def fourier_transform(
    x: Value, length: Any = None, axis: Any = None, *, inverse: int = 0, onesided: int = 0, call: Call
) -> Value:
    """A product with a table of cosines and sines. The last axis holds the real part, and perhaps the imaginary."""
    if inverse and onesided:
        raise Unsupported("it is inverse and one-sided")
    default_axis = 1 if call.opset < 20 else -2
    axis = (default_axis if axis is None else integers(axis, "axis")[0]) % x.ndim
    count = x.shape[axis] if length is None else integers(length, "length")[0]
    signal = moveaxis(x, axis, -2)[..., :count, :]
    (samples, parts), frequencies = signal.shape[-2:], count // 2 + 1 if onesided else count
    check_size((frequencies, 2, samples, 2))
    angles = np.outer(np.arange(frequencies), np.arange(samples)) * (2 if inverse else -2) * np.pi / count
    cos, sin = np.cos(angles), np.sin(angles)
    table = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 3, 1)[..., :parts] / (count if inverse else 1)
    result = rows.dense(signal.reshape(*signal.shape[:-2], -1), table.reshape(2 * frequencies, -1))
    return moveaxis(result.reshape(*signal.shape[:-2], frequencies, 2), -2, axis)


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
