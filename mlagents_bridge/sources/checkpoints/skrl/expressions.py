"""Build the `input` and `output` expressions of skrl's model instantiators. They are parsed, and never run."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping

import numpy as np

from ....errors import ModelError
from ....spec.tree import shown
from ...settings import Settings
from .. import layers
from ..layers import Activation
from ..network import Vector
from .files import IN_PYTHON

ACTIVATIONS: dict[str, Activation] = {
    **{name: layers.TORCH[name] for name in ("elu", "leaky_relu", "relu", "selu", "sigmoid", "softplus", "tanh")},
    "softmax": lambda x: x.op("Softmax", axis=1),
    "softsign": layers.JAX["soft_sign"],
}
_OPERATORS = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Div: "Div"}
_READABLE = re.compile(r"[\w .,()\[\]*/+-]{1,200}", re.ASCII)  # short enough for Python's parser
_NUMBER_INTO_WORD = re.compile(r"\b[0-9][0-9_.]*(?:e[0-9]+)?(?!e[0-9+-])[a-z]", re.IGNORECASE)  # the parser would warn


def unsupported(section: Settings, key: str, problem: str) -> ModelError:
    return section.refuse(key, problem, IN_PYTHON, "unknown-architecture")


def evaluate(text: str, values: Mapping[str, Vector], section: Settings, key: str) -> Vector:
    """`text` may hold the names in `values`, numbers, arithmetic, activations and `concatenate`."""
    try:
        if _READABLE.fullmatch(text) and not _NUMBER_INTO_WORD.search(text):
            return _vector(ast.parse(text, mode="eval").body, values)
    except (SyntaxError, ValueError):
        pass
    raise unsupported(section, key, f"is {shown(text)}, which is an expression that cannot be rebuilt")


def _vector(node: ast.expr, values: Mapping[str, Vector]) -> Vector:
    if not isinstance(value := _value(node, values), Vector):
        raise ValueError
    return value


def _value(node: ast.expr, values: Mapping[str, Vector]) -> Vector | float:
    match node:
        case ast.Name(name) if name in values:
            return values[name]
        case ast.Constant(int(number) | float(number)) if number < 1e30:
            return float(number)
        case ast.UnaryOp(ast.USub(), operand):
            return _value(operand, values) * -1.0
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _arithmetic(_OPERATORS[type(operator)], _value(left, values), _value(right, values))
        case ast.Call(ast.Name("concatenate"), [ast.List([first, *rest]) | ast.Tuple([first, *rest])], []):
            return _vector(first, values).join(*(_vector(part, values) for part in rest))
        case ast.Call(ast.Name(name), [argument], []) if name.lower() in ACTIVATIONS:
            return ACTIVATIONS[name.lower()](_vector(argument, values))
    raise ValueError


def _arithmetic(kind: str, left: Vector | float, right: Vector | float) -> Vector:
    if isinstance(left, Vector) and (not isinstance(right, Vector) or right.size == left.size):
        return left.op(kind, right)
    if isinstance(right, Vector) and not isinstance(left, Vector):
        return Vector(right.net, right.net.node(kind, (np.array(left, np.float32), right), {}), right.size)
    raise ValueError
