"""The compiled graph, before it becomes ONNX: immutable nodes that point at their operands."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntFlag
from typing import Any

import numpy as np

ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div"})
COMMUTATIVE = frozenset({"Add", "Mul", "Min", "Max"})
LAYERS = frozenset({"Gemm", "Conv", "MatMul", "Lookup"})  # a Lookup is exported as Reshape, Cast and Gather
MOVES = frozenset({"Reshape", "Slice", "Gather", "Concat"})

# What each elementwise core operator computes, for when all its operands are constants.
ELEMENTWISE: dict[str, Any] = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Pow": np.float_power,
    "Min": np.minimum, "Max": np.maximum, "Neg": np.negative, "Abs": np.abs, "Sign": np.sign,
    "Floor": np.floor, "Ceil": np.ceil, "Exp": np.exp, "Log": np.log, "Sqrt": np.sqrt, "Tanh": np.tanh,
    "Sin": np.sin, "Cos": np.cos, "Tan": np.tan, "Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan,
    "Erf": np.vectorize(math.erf, otypes=[float]),
    "Reciprocal": lambda x: 1 / x,
    "Relu": lambda x: np.maximum(x, 0),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "LeakyRelu": lambda x, alpha: np.where(x > 0, x, alpha * x),
    "Elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    "Selu": lambda x, alpha, gamma: gamma * np.where(x > 0, x, alpha * np.expm1(x)),
    "Clip": lambda x, min, max: np.minimum(np.maximum(x, min), max),
    "Greater": np.greater,
    "Where": np.where,
}  # fmt: skip
_BOUNDED = ("Clip", "Sigmoid", "Tanh", "Erf", "Sign", "Greater", "Softmax")
_MAY_MAKE_NAN = ("Reciprocal", "Sqrt", "Pow", "Asin", "Acos")


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Node:
    """One float tensor. `shape` is one agent's: (rows, columns), (rows, C, H, W) or a MatMul's (rows, i, k).

    In the file, the first axis is rows times agents. A node with no inputs is a graph input ("Input"), or stands
    for columns of `epsilon` ("Noise") or of the memory ("Slot") whose place is not known yet.
    """

    op: str
    inputs: tuple[Node | np.ndarray, ...]
    shape: tuple[int, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def operands(self) -> list[Node]:
        """The inputs that are not constants."""
        return [x for x in self.inputs if isinstance(x, Node)]

    @property
    def constants(self) -> list[np.ndarray]:
        return [x for x in self.inputs if not isinstance(x, Node)]

    @property
    def columns(self) -> np.ndarray:
        """Which columns of its operand a Slice or Gather takes."""
        return self.constants[0] if self.op == "Gather" else np.arange(self.attrs["starts"][0], self.attrs["ends"][0])

    @property
    def is_affine(self) -> bool:
        """Whether an engine's optimiser treats this node as a linear layer, which it may merge with another."""
        return self.op in ("Gemm", "Conv") or (self.op in ARITHMETIC and bool(self.constants))

    def move(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Do what this node, one of MOVES, does, on an array for each operand."""
        if self.op == "Reshape":
            return arrays[0].reshape(self.shape)
        return np.concatenate(arrays, 1) if self.op == "Concat" else arrays[0][:, self.columns]


def swap_shapes(step: tuple[int, int, int]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shapes before and after the Transpose that makes one step of a Swap."""
    a, b, c = step
    return ((-1, a, b), (-1, b, a)) if c == 1 else ((-1, a, b, c), (-1, b, a, c))


def in_order(roots: Iterable[Node]) -> Iterator[Node]:
    """Every node that `roots` need, operands first. It does not recurse, as a graph may be 10,000 nodes deep."""
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((operand, False) for operand in reversed(node.operands))


def reads_noise(roots: Iterable[Node]) -> bool:
    return any(node.op == "Noise" for node in in_order(roots))


def readers_of(roots: Iterable[Node]) -> dict[Node, list[Node]]:
    """Each needed node, in order, with the nodes that read it. A root counts as read by itself."""
    roots = list(roots)
    readers: dict[Node, list[Node]] = {}
    for node in in_order(roots):
        readers[node] = []
        for operand in dict.fromkeys(node.operands):
            readers[operand].append(node)
    for root in dict.fromkeys(roots):
        readers[root].append(root)
    return readers


def listing(outputs: Mapping[str, Node]) -> str:
    """The graph as text, with a line for each node and then for each output. The shapes are one agent's."""
    names = {node: f"%{number}" for number, node in enumerate(in_order(outputs.values()))}
    lines = []
    for node, name in names.items():
        operands = [names[x] if isinstance(x, Node) else _constant_as_text(x) for x in node.inputs]
        attributes = [f"{key}={value}" for key, value in node.attrs.items()]
        lines.append(f"{name}: {list(node.shape)} = {node.op}({', '.join(operands + attributes)})")
    return "\n".join(lines + [f"{output} = {names[node]}" for output, node in outputs.items()])


def _constant_as_text(array: np.ndarray) -> str:
    return f"{array.item():g}" if array.size == 1 else f"{array.dtype}{list(array.shape)}"


class Hazard(IntFlag):
    NONE = 0
    NAN = 1
    INFINITY = 2  # put there on purpose: a mask of -inf, or the logarithm of one


class Hazards:
    """Which of a trace's nodes may hold an infinity or a NaN. Only those get the slower forms that handle them."""

    def __init__(self, owners: Sequence[Node | np.ndarray]) -> None:
        self._owners = owners
        self._by_number: list[Hazard] = []
        self._by_node: dict[Node, Hazard] = {}

    def of_owner(self, number: int) -> Hazard:
        # Owners are listed in the order they were made, so going through them in turn avoids deep recursion.
        for owner in self._owners[len(self._by_number) : number + 1]:
            self._by_number.append(self._of(owner))
        return self._by_number[number]

    def _of(self, x: Node | np.ndarray) -> Hazard:
        if not isinstance(x, Node):
            return Hazard.NONE if np.isfinite(x).all() else Hazard.NAN | Hazard.INFINITY
        if x not in self._by_node:
            self._by_node[x] = self._of_node(x)
        return self._by_node[x]

    def _of_node(self, node: Node) -> Hazard:
        if node.op in LAYERS:  # if a layer is fed an infinity or a NaN, the source has no answer either
            return self._of(node.constants[-1]) if node.constants else Hazard.NONE
        if node.op == "Log":
            return Hazard.NAN | Hazard.INFINITY
        hazard = Hazard.NONE
        for x in node.operands if node.op in MOVES else node.inputs:
            hazard |= self._of(x)
        if node.op in _MAY_MAKE_NAN or (node.op == "Div" and isinstance(node.inputs[1], Node)):
            hazard |= Hazard.NAN
        return hazard & Hazard.NAN if node.op in _BOUNDED else hazard
