"""The arithmetic that exporters do on shapes, in numpy. The result's type and shape are known beforehand."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from .nodes import Node

_Operands = Sequence[Any]  # arrays, and None for an input that is left out


def _slice(node: Node, x: _Operands, shape: tuple[int, ...]) -> Any:
    given: _Operands = (
        [*x[1:], None, None] if len(x) > 1 else [node.get("starts"), node.get("ends"), node.get("axes"), None]
    )
    starts, ends, axes, steps = given[:4]
    index = [slice(None)] * x[0].ndim
    for i, axis in enumerate(range(len(starts)) if axes is None else axes):
        index[axis] = slice(int(starts[i]), int(ends[i]), 1 if steps is None else int(steps[i]))
    return x[0][tuple(index)]


def _filled(node: Node, x: _Operands, shape: tuple[int, ...]) -> Any:
    return np.full(shape, numpy_helper.to_array(node.get("value")).item() if node.get("value") else 0)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Cast": np.asarray,
    "Ceil": np.ceil,
    "Div": np.divide,  # the cast to the result's type cuts off the fraction
    "Equal": np.equal,
    "Floor": np.floor,
    "Greater": np.greater,
    "Less": np.less,
    "Max": lambda *x: functools.reduce(np.maximum, x),
    "Min": lambda *x: functools.reduce(np.minimum, x),
    "Mod": np.mod,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Sub": np.subtract,
    "Where": np.where,
}
_ARRANGING: dict[str, Callable[[Node, _Operands, tuple[int, ...]], Any]] = {
    **dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze", "Flatten"), lambda node, x, shape: x[0].reshape(shape)),
    "Concat": lambda node, x, shape: np.concatenate(x, node.get("axis")),
    "ConstantOfShape": _filled,
    "Expand": lambda node, x, shape: np.broadcast_to(x[0], shape),
    "Gather": lambda node, x, shape: np.take(x[0], x[1], node.get("axis", 0)),
    "Range": lambda node, x, shape: x[0] + x[2] * np.arange(shape[0]),
    "ReduceProd": lambda node, x, shape: np.prod(x[0]).reshape(shape),
    "Slice": _slice,
    "Tile": lambda node, x, shape: np.tile(x[0], x[1]),
    "Transpose": lambda node, x, shape: np.transpose(x[0], node.get("perm")),
}


def fold(node: Node, operands: _Operands, dtype: int, shape: tuple[int, ...]) -> np.ndarray | None:
    """None for another operator, or for operands that it cannot take."""
    try:
        with np.errstate(all="ignore"):
            if node.op in _ELEMENTWISE:
                result = _ELEMENTWISE[node.op](*operands)
            else:
                result = _ARRANGING[node.op](node, operands, shape)
            array = np.asarray(result).astype(helper.tensor_dtype_to_np_dtype(dtype))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return None
    return array if array.shape == shape and array.dtype.kind in "biuf" else None
