"""torch's layers in evaluation mode, built from their saved weights."""

from __future__ import annotations

import numpy as np

from ...errors import ModelError
from .network import Network, Vector
from .weights import Weights

_EPSILON = 1e-5  # of torch's LayerNorm and BatchNorm


def linear(net: Network, weights: Weights, prefix: str, x: Vector) -> Vector:
    weight = weights.take(f"{prefix}.weight", None, x.size)
    return net.dense(x, weight, weights.take(f"{prefix}.bias", len(weight)))


def norm(net: Network, weights: Weights, prefix: str, x: Vector) -> Vector:
    """BatchNorm1d if there are running statistics, and otherwise LayerNorm."""
    scale, bias = weights.take(f"{prefix}.weight", x.size), weights.take(f"{prefix}.bias", x.size)
    if f"{prefix}.running_mean" not in weights:
        return net.op("LayerNormalization", x, scale, bias, axis=-1, epsilon=_EPSILON)
    x = running_norm(net, weights, prefix, x)
    weights.discard(f"{prefix}.num_batches_tracked")
    return net.op("Add", net.op("Mul", x, scale), bias)


def running_norm(net: Network, weights: Weights, prefix: str, x: Vector) -> Vector:
    """(x - running_mean) / sqrt(running_var + 1e-5)"""
    mean, var = weights.take(f"{prefix}.running_mean", x.size), weights.take(f"{prefix}.running_var", x.size)
    return net.standardize(x, mean, np.sqrt(positive(var + np.float32(_EPSILON), weights)))


def positive(spread: np.ndarray, weights: Weights) -> np.ndarray:
    if spread.min() <= 0:
        raise ModelError(f"{weights.name} holds a normaliser whose spread is not above zero. Use another checkpoint.")
    return spread


def recurrent_kind(weights: Weights, prefix: str) -> tuple[str, int, int]:
    """Whether it is an "lstm" or a "gru", its size, and its layers."""
    rows, size = weights.shape(f"{prefix}.weight_hh_l0", 2)
    if rows not in (3 * size, 4 * size):
        raise weights.unknown(f"{prefix} is neither an LSTM nor a GRU")
    return "lstm" if rows == 4 * size else "gru", size, len(weights.under(f"{prefix}.weight_hh_l"))


def recurrent(net: Network, weights: Weights, prefix: str, x: Vector) -> Vector:
    """One step of torch's LSTM or GRU, with each layer's state as memory."""
    kind, size, layers = recurrent_kind(weights, prefix)
    rows = size * (4 if kind == "lstm" else 3)
    for layer in range(layers):
        h = net.input(f"h{layer}", size)
        from_x, from_h = (
            net.dense(
                part,
                weights.take(f"{prefix}.weight_{side}_l{layer}", rows, part.size),
                weights.take(f"{prefix}.bias_{side}_l{layer}", rows),
            )
            for side, part in (("ih", x), ("hh", h))
        )
        x = _lstm(net, net.op("Add", from_x, from_h), layer) if kind == "lstm" else _gru(net, from_x, from_h, h)
        net.remember(h, x)
    return x


def _lstm(net: Network, gates: Vector, layer: int) -> Vector:
    admit, forget, candidate, emit = net.split(gates, 4)
    c = net.input(f"c{layer}", admit.size)
    kept = net.op("Mul", net.op("Sigmoid", forget), c)
    cell = net.op("Add", kept, net.op("Mul", net.op("Sigmoid", admit), net.op("Tanh", candidate)))
    net.remember(c, cell)
    return net.op("Mul", net.op("Sigmoid", emit), net.op("Tanh", cell))


def _gru(net: Network, from_x: Vector, from_h: Vector, h: Vector) -> Vector:
    (reset_x, update_x, new_x), (reset_h, update_h, new_h) = net.split(from_x, 3), net.split(from_h, 3)
    reset = net.op("Sigmoid", net.op("Add", reset_x, reset_h))
    update = net.op("Sigmoid", net.op("Add", update_x, update_h))
    new = net.op("Tanh", net.op("Add", new_x, net.op("Mul", reset, new_h)))
    return net.op("Add", new, net.op("Mul", update, net.op("Sub", h, new)))
