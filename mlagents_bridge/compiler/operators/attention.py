"""The fused operators of a transformer."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..trace import formulas as f
from ..trace import rows
from ..trace.values import Traced, Value, fixed, join, move, pad, stack
from .indexing import gather
from .registry import operator


def _split_heads(x: Value, heads: int) -> Value:
    """[batch, steps, heads * size] as [batch, heads, steps, size]."""
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2) if x.ndim == 3 else x


def _like(x: Value, original: Value) -> Value:
    return x.swapaxes(1, 2).reshape(*original.shape[:2], -1) if original.ndim == 3 else x


@operator("Attention", limit="`nonpad_kv_seqlen` is a constant; not its output of scores")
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
    scores = rows.matmul(f.mul(queries, scale or queries.shape[-1] ** -0.5), keys.swapaxes(2, 3))
    if softcap:
        scores = f.mul(f.tanh(f.div(scores, softcap)), softcap)
    bias = _bias(mask, lengths, scores.shape[2], scores.shape[3], past if is_causal else None)
    weights = rows.softmax(f.add(scores, bias))
    if isinstance(bias, Traced) or bias.max(-1).min() <= -1e30:
        weights = f.mul(weights, f.greater(rows.reduce("ReduceMax", bias), -1e30))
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
    added = f.mul(f.negate(mask), -1e31) if mask.dtype.kind == "b" else f.clip(mask.astype(float), -1e31)
    return f.add(pad(added, [*[(0, 0)] * (mask.ndim - 1), (0, keys - mask.shape[-1])], -1e31), bias)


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
    pair = [f.sub(f.mul(a, cos), f.mul(b, sin)), f.add(f.mul(a, sin), f.mul(b, cos))]
    turned = stack(pair, -1 if interleaved else -2).reshape(*heads.shape[:-1], size)
    return _like(join([turned, heads[..., size:]]), x)
