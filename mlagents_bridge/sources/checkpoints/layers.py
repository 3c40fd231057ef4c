"""torch's layers in evaluation mode, built from their saved weights, and activations by the trainers' names."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from operator import methodcaller

import numpy as np

from ...errors import ModelError, SpecError
from ...spec.model import Checkpoint
from ...spec.tree import shown, suggest
from ..settings import Settings
from ..source import Notes
from .network import Vector
from .weights import Weights

Activation = Callable[[Vector], Vector]

_EPSILON = 1e-5  # of torch's LayerNorm and BatchNorm

tanh, sigmoid, softplus, erf = (methodcaller("op", kind) for kind in ("Tanh", "Sigmoid", "Softplus", "Erf"))

TORCH: dict[str, Activation] = {
    "relu": lambda x: x.op("Relu"),
    "elu": lambda x: x.op("Elu"),
    "selu": lambda x: x.op("Selu"),
    "tanh": tanh,
    "sigmoid": sigmoid,
    "softplus": softplus,
    **dict.fromkeys(("swish", "silu"), lambda x: x * sigmoid(x)),
    "gelu": lambda x: x * (erf(x / math.sqrt(2)) + 1) * 0.5,
    "mish": lambda x: x * tanh(softplus(x)),
    **dict.fromkeys(("leaky_relu", "lrelu"), lambda x: x.op("LeakyRelu", alpha=0.01)),
    **dict.fromkeys(("celu", "crelu"), lambda x: x.op("Elu")),  # rsl_rl's crelu is CELU, which is ELU when alpha is 1
    **dict.fromkeys(("identity", "linear", "none"), lambda x: x),
}
JAX: dict[str, Activation] = {
    **TORCH,
    "gelu": lambda x: x * (tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1) * 0.5,
    "relu6": lambda x: x.clip(0, 6),
    "hard_tanh": lambda x: x.clip(-1, 1),
    "soft_sign": lambda x: x / (x.op("Abs") + 1),
}


def saved_activation(
    section: Settings, key: str, known: Mapping[str, Activation], default: str | None = None
) -> Activation:
    word = section.text(key, default)
    if word.lower() not in known:
        raise section.unsupported(key, f"is {shown(word)}, which is not one of {', '.join(known)}")
    return known[word.lower()]


def activation(
    stated: Checkpoint, section: Settings, known: Mapping[str, Activation], notes: Notes, default: str | None = None
) -> Activation:
    """The spec's activation, or else the one in the settings. `default` is what they mean by leaving it out."""
    if stated.activation is None:
        return saved_activation(section, "activation", known, default)
    word, saved = stated.activation.lower(), section.get("activation") or default
    wanted = stated_activation(stated, known)
    if isinstance(saved, str) and known.get(saved.lower()) is not wanted:
        place, fix = section.place("activation"), "To use the trainer's setting, remove checkpoint.activation."
        found = shown(saved) if section.get("activation") else f"left at its default, {saved}"
        problem = f"{place} is {found}, but {word} is used, as the spec says."
        notes.warn("settings-overridden", problem, place=place, fix=fix)
    return wanted


def stated_activation(stated: Checkpoint, known: Mapping[str, Activation]) -> Activation:
    if (word := str(stated.activation).lower()) not in known:
        raise SpecError(f"checkpoint.activation cannot be {shown(word)}.", place=stated.place, fix=suggest(word, known))
    return known[word]


def linear(weights: Weights, prefix: str, x: Vector) -> Vector:
    weight = weights.take(f"{prefix}.weight", None, x.size)
    return x.dense(weight, weights.take(f"{prefix}.bias", len(weight)))


def norm(weights: Weights, prefix: str, x: Vector) -> Vector:
    """BatchNorm1d if there are running statistics, and otherwise LayerNorm."""
    scale, bias = weights.take(f"{prefix}.weight", x.size), weights.take(f"{prefix}.bias", x.size)
    if f"{prefix}.running_mean" not in weights:
        return x.op("LayerNormalization", scale, bias, axis=-1, epsilon=_EPSILON)
    weights.discard(f"{prefix}.num_batches_tracked")
    return running_norm(weights, prefix, x) * scale + bias


def running_norm(weights: Weights, prefix: str, x: Vector) -> Vector:
    mean, var = weights.take(f"{prefix}.running_mean", x.size), weights.take(f"{prefix}.running_var", x.size)
    return (x - mean) / np.sqrt(positive(var + np.float32(_EPSILON), weights))


def positive(spread: np.ndarray, weights: Weights) -> np.ndarray:
    if spread.min() <= 0:
        problem = f"{weights.name} holds a normaliser whose spread is not above zero."
        raise ModelError(problem, place=weights.name, fix="Use another checkpoint.")
    return spread


def mean_and_spread(weights: Weights, x: Vector) -> list[Vector]:
    if x.size % 2:
        raise weights.unknown("its last layer cannot be halved into a mean and a spread")
    return x.split(2)


def recurrent_kind(weights: Weights, prefix: str) -> tuple[str, int, int]:
    """Whether it is an "lstm" or a "gru", its size, and its layers."""
    rows, size = weights.shape(f"{prefix}.weight_hh_l0", 2)
    if rows not in (3 * size, 4 * size):
        raise weights.unknown(f"{prefix} is neither an LSTM nor a GRU")
    return "lstm" if rows == 4 * size else "gru", size, len(weights.under(f"{prefix}.weight_hh_l"))


def recurrent(weights: Weights, prefix: str, x: Vector) -> Vector:
    """One step of torch's LSTM or GRU, with each layer's state as memory."""
    kind, size, layers = recurrent_kind(weights, prefix)
    rows = size * (4 if kind == "lstm" else 3)
    for layer in range(layers):
        h = x.net.input(f"h{layer}", size)
        from_x, from_h = (
            part.dense(
                weights.take(f"{prefix}.weight_{side}_l{layer}", rows, part.size),
                weights.take(f"{prefix}.bias_{side}_l{layer}", rows),
            )
            for side, part in (("ih", x), ("hh", h))
        )
        x = _lstm(from_x + from_h, layer) if kind == "lstm" else _gru(from_x, from_h, h)
        x.net.remember(h, x)
    return x


def _lstm(gates: Vector, layer: int) -> Vector:
    admit, forget, candidate, emit = gates.split(4)
    c = gates.net.input(f"c{layer}", admit.size)
    cell = sigmoid(forget) * c + sigmoid(admit) * tanh(candidate)
    gates.net.remember(c, cell)
    return sigmoid(emit) * tanh(cell)


def _gru(from_x: Vector, from_h: Vector, h: Vector) -> Vector:
    (reset_x, update_x, new_x), (reset_h, update_h, new_h) = from_x.split(3), from_h.split(3)
    reset, update = sigmoid(reset_x + reset_h), sigmoid(update_x + update_h)
    new = tanh(new_x + reset * new_h)
    return new + update * (h - new)
