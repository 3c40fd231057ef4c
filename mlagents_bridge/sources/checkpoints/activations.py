"""Activation functions, by the names that the trainers and the spec use."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

from ...errors import SpecError
from ...spec.model import Checkpoint
from ...spec.tree import shown, suggest
from ..policy import Notes
from ..settings import Settings
from .network import Network, Vector

Activation = Callable[[Network, Vector], Vector]


def _plain(kind: str, **attributes: float) -> Activation:
    return lambda net, x: net.op(kind, x, **attributes)  # type: ignore[arg-type]


def _swish(net: Network, x: Vector) -> Vector:
    return net.op("Mul", x, net.op("Sigmoid", x))


def _gelu(net: Network, x: Vector) -> Vector:
    """x (1 + erf(x / sqrt 2)) / 2"""
    return net.op("Mul", net.op("Mul", x, net.op("Add", net.op("Erf", net.op("Div", x, math.sqrt(2))), 1.0)), 0.5)


def _gelu_by_tanh(net: Network, x: Vector) -> Vector:
    """x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2"""
    cubic = net.op("Add", x, net.op("Mul", net.op("Mul", net.op("Mul", x, x), x), 0.044715))
    gate = net.op("Add", net.op("Tanh", net.op("Mul", cubic, math.sqrt(2 / math.pi))), 1.0)
    return net.op("Mul", net.op("Mul", x, gate), 0.5)


TORCH: dict[str, Activation] = {
    "relu": _plain("Relu"),
    "elu": _plain("Elu"),
    "selu": _plain("Selu"),
    "tanh": _plain("Tanh"),
    "sigmoid": _plain("Sigmoid"),
    "softplus": _plain("Softplus"),
    "swish": _swish,
    "silu": _swish,
    "gelu": _gelu,
    "mish": lambda net, x: net.op("Mul", x, net.op("Tanh", net.op("Softplus", x))),
    **dict.fromkeys(("leaky_relu", "lrelu"), _plain("LeakyRelu", alpha=0.01)),
    **dict.fromkeys(("celu", "crelu"), _plain("Elu")),  # rsl_rl's crelu is CELU, which is ELU when alpha is 1
    **dict.fromkeys(("identity", "linear", "none"), lambda net, x: x),
}
JAX: dict[str, Activation] = {
    **TORCH,
    "gelu": _gelu_by_tanh,
    "relu6": lambda net, x: net.clip(x, 0.0, 6.0),
    "hard_tanh": lambda net, x: net.clip(x, -1.0, 1.0),
    "soft_sign": lambda net, x: net.op("Div", x, net.op("Add", net.op("Abs", x), 1.0)),
}


def recorded(section: Settings, key: str, known: Mapping[str, Activation], default: str | None = None) -> Activation:
    word = section.text(key, default)
    if word.lower() not in known:
        raise section.unsupported(key, f"is {shown(word)}; this reader knows {', '.join(known)}")
    return known[word.lower()]


def choose(stated: Checkpoint, section: Settings | None, known: Mapping[str, Activation], notes: Notes) -> Activation:
    """The spec's activation, or else the one in the settings. The caller sees to it that there is one."""
    if stated.activation is None:
        assert section is not None
        return recorded(section, "activation", known)
    word = stated.activation.lower()
    if word not in known:
        raise SpecError(f"{stated.place}: checkpoint.activation cannot be {shown(word)}. {suggest(word, known)}")
    saved = section.get("activation") if section else None
    if section and isinstance(saved, str) and known.get(saved.lower()) is not known[word]:
        message = f"{section.place('activation')} is {shown(saved)}, but checkpoint.activation's {word} is used."
        notes.warn("settings-overridden", message)
    return known[word]
