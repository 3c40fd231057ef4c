"""Random operators. Each has a greedy value too, for the deterministic outputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core import check_size
from ..trace import noise, rows
from ..trace.choices import switch_scores
from ..trace.formulas import greater
from ..trace.values import Constant, Trace, Unsupported, Value, broadcast, fixed, stack
from .registry import SourceNode, numpy_type, operator

_LIMIT = "It cannot stand inside If, Loop or Scan."


def _draw(node: SourceNode, shape: Sequence[int], source: Callable[[Trace, str, int], Value], greedy: float) -> Value:
    """Fresh noise for one agent, or `greedy` while the greedy action is traced."""
    check_size(shape)
    if node.name is None:
        raise Unsupported("it draws random numbers inside an If or a Loop. Draw them before the If or the Loop")
    node.trace.has_noise = True
    if not node.noisy:
        return Constant.of(np.full(shape, greedy, np.float32))
    own = [1, *shape[1:]] if shape and shape[0] == node.rows else list(shape)
    return broadcast(source(node.trace, f"node {node.name}", math.prod(own)).reshape(own), shape)


@operator("RandomNormal", typed_like=None, limit=_LIMIT)
def normal(
    *, shape: Sequence[int], dtype: int = 1, mean: float = 0.0, scale: float = 1.0, seed: float = 0.0, node: SourceNode
) -> Value:
    return (mean + scale * _draw(node, shape, noise.normal, 0)).astype(numpy_type(dtype))


@operator("RandomUniform", typed_like=None, limit=_LIMIT)
def uniform(
    *, shape: Sequence[int], dtype: int = 1, high: float = 1.0, low: float = 0.0, seed: float = 0.0, node: SourceNode
) -> Value:
    """The greedy value is the middle of the range, so Gumbel sampling then picks the best score."""
    return (low + (high - low) * _draw(node, shape, noise.uniform, 0.5)).astype(numpy_type(dtype))


def _like(name: str, function: Callable[..., Value]) -> None:
    @operator(name, typed_like=None, limit=_LIMIT)
    def like(x: Value, *, node: SourceNode, **settings: Any) -> Value:
        drawn = function(shape=x.shape, node=node, **settings)
        return drawn if "dtype" in settings else drawn.astype(x.dtype)


_like("RandomNormalLike", normal)
_like("RandomUniformLike", uniform)


@operator("Multinomial", typed_like=None, limit=_LIMIT + " It may draw only one sample.")
def multinomial(x: Value, *, dtype: int = 6, sample_size: int = 1, seed: float = 0.0, node: SourceNode) -> Value:
    """The ArgMax of logits plus Gumbel noise."""
    if sample_size != 1:
        raise Unsupported(f"it draws {sample_size} samples at once, and only one is supported")
    drawn = _draw(node, x.shape, noise.negative_gumbel, 0)
    index = node.chose(rows.argmax(x - drawn), lambda: x, "yes", drawn if node.noisy else None)
    return index[:, None].astype(numpy_type(dtype))


@operator("Bernoulli", typed_like=None, limit=_LIMIT)
def bernoulli(p: Value, *, dtype: int = 0, seed: float = 0.0, node: SourceNode) -> Value:
    """1 where p is above a uniform draw."""
    drawn = _draw(node, p.shape, noise.uniform, 0.5)
    on = greater(p, drawn)
    scores = (lambda: stack([drawn, p], -1)) if node.noisy else (lambda: switch_scores(p - 0.5))
    return node.chose(on, scores, "no").astype(numpy_type(dtype) if dtype else p.dtype)


@operator("Dropout", typed_like=None, limit="Training mode is refused.")
def dropout(x: Value, ratio: Any = 0.5, training_mode: Any = None, *, seed: int = 0) -> tuple[Value, Value]:
    if training_mode is not None and fixed(training_mode, "mode") and (ratio is None or fixed(ratio, "ratio")):
        raise Unsupported("it is in training mode, where it drops values at random. Call eval() before exporting")
    return x, np.ones(x.shape, bool)
