"""Matrix products, and the operators that are built from them, such as Einsum and Attention."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from ..core import check_size
from ..trace import rows
from ..trace.formulas import clip, greater, logical_not, tanh
from ..trace.values import Traced, Unsupported, Value, broadcast, fixed, integers, join, move, moveaxis, pad, stack
from .indexing import gather
from .registry import SourceNode, operator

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
    node: SourceNode,
) -> Value:
    """alpha * a @ b + beta * c"""
    if b.ndim != 2 or (a.ndim != 2 and node.opset < 29):
        raise ValueError(f"it needs matrices, and has shapes {list(a.shape)} and {list(b.shape)}")
    a, b = a.swapaxes(-1, -2) if transA and a.ndim > 1 else a, b.swapaxes(0, 1) if transB else b
    if isinstance(b, np.ndarray) and isinstance(c, np.ndarray) and c.shape == b.shape[1:] and alpha == beta == 1:
        return rows.dense(a, b.T, c)
    product = alpha * rows.matmul(a, b)
    return product if c is None else product + beta * c


@operator("Det", limit="The matrix may be at most 4 by 4.")
def determinant(x: Value) -> Value:
    """The signed sum of products over all permutations."""
    size = x.shape[-1]
    if isinstance(x, np.ndarray):
        return np.asarray(np.linalg.det(x.astype(float)))
    if size > 4:
        raise Unsupported("its matrix is larger than 4 by 4, which is the largest supported size")
    orders = np.array(list(itertools.permutations(range(size))))
    signs = np.linalg.det(np.eye(size)[orders])
    products = rows.reduce("ReduceProd", x[..., np.arange(size), orders], keep=False)
    return rows.dense(products, signs[None])[..., 0]


@operator("DFT", limit="It cannot be both inverse and one-sided.")
def fourier_transform(
    x: Value, length: Any = None, axis: Any = None, *, inverse: int = 0, onesided: int = 0, node: SourceNode
) -> Value:
    """A product with a table of cosines and sines. The last axis holds the real part, and perhaps the imaginary."""
    if inverse and onesided:
        raise Unsupported("it is both inverse and one-sided, which is not supported")
    default_axis = 1 if node.opset < 20 else -2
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
    """The operands are contracted in pairs, each as a batch of matrix products."""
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
    return (rows.matmul(a, b) if inner else a * b).reshape(shape), batch + left + right


def _split_heads(x: Value, heads: int) -> Value:
    """[batch, steps, heads * size] as [batch, heads, steps, size]."""
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2) if x.ndim == 3 else x


def _like(x: Value, original: Value) -> Value:
    return x.swapaxes(1, 2).reshape(*original.shape[:2], -1) if original.ndim == 3 else x


@operator("Attention", limit="`nonpad_kv_seqlen` must be a constant. Its output of scores cannot be used.")
def attention(
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None = None,
    past_k: Value | None = None,
    past_v: Value | None = None,
    lengths: Value | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 1,
) -> tuple[Value, Value, Value]:
    """softmax(q k' * scale + mask) v. A query that may see no key gives zeros."""
    queries, k, v = _split_heads(q, q_num_heads), _split_heads(k, kv_num_heads), _split_heads(v, kv_num_heads)
    past = 0 if past_k is None else past_k.shape[2]
    if past_k is not None and past_v is not None:
        k, v = join([past_k, k], 2), join([past_v, v], 2)
    sharing = queries.shape[1] // k.shape[1]  # heads of queries for each head of keys
    keys, values = (move(x, lambda array: np.repeat(array, sharing, 1)) for x in (k, v))
    scores = rows.matmul(queries * (scale or queries.shape[-1] ** -0.5), keys.swapaxes(2, 3))
    if softcap:
        scores = softcap * tanh(scores / softcap)
    bias = _bias(mask, lengths, scores.shape[2], scores.shape[3], past if is_causal else None)
    weights = rows.softmax(scores + bias)
    if isinstance(bias, Traced) or bias.max(-1).min() <= -1e30:
        weights = weights * greater(rows.reduce("ReduceMax", bias), -1e30)
    return _like(rows.matmul(weights, values), q), k, v


def _bias(mask: Value | None, lengths: Value | None, queries: int, keys: int, causal_from: Any) -> Value:
    """What is added to the scores. It stays finite, so that no NaN is ever made."""
    seen = np.ones((queries, keys), bool)
    if lengths is not None:
        counts = fixed(lengths, "number of keys").reshape(-1, 1, 1, 1)
        seen = seen & (np.arange(keys) < counts)
        causal_from = None if causal_from is None else counts - queries
    if causal_from is not None:
        seen = seen & (np.arange(keys) <= np.arange(queries)[:, None] + causal_from)
    bias = np.where(seen, 0, -1e31)
    if mask is None:
        return bias
    added = -1e31 * logical_not(mask) if mask.dtype.kind == "b" else clip(mask.astype(float), -1e31)
    return pad(added, [*[(0, 0)] * (mask.ndim - 1), (0, keys - mask.shape[-1])], -1e31) + bias


@operator("RotaryEmbedding")
def rotary_embedding(
    x: Value,
    cos: Value,
    sin: Value,
    positions: Value | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Value:
    """Pairs of values, each turned by the angle of its position."""
    heads = _split_heads(x, num_heads)
    size = rotary_embedding_dim or heads.shape[-1]
    if positions is not None:
        cos, sin = gather(cos, positions), gather(sin, positions)
    cos, sin = cos[:, None, :, : size // 2], sin[:, None, :, : size // 2]
    halves = (slice(0, size, 2), slice(1, size, 2)) if interleaved else (slice(size // 2), slice(size // 2, size))
    a, b = (heads[..., half] for half in halves)
    pair = [a * cos - b * sin, a * sin + b * cos]
    turned = stack(pair, -1 if interleaved else -2).reshape(*heads.shape[:-1], size)
    return _like(join([turned, heads[..., size:]]), x)
