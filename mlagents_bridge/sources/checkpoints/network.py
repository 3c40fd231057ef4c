"""Write a network as an ONNX graph, one operator at a time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ... import limits
from ...errors import LimitError
from ...graph.builder import GraphBuilder
from ...graph.model import Model

_OPSET, _IR_VERSION = 17, 8


@dataclass(frozen=True)
class Vector:
    """A tensor of shape [agents, size], or an image of `size` channels. Arithmetic on it adds nodes to its network."""

    net: Network
    name: str
    size: int

    def op(self, kind: str, *others: Operand, size: int = 0, **attributes: object) -> Vector:
        """One node, with this as its first input. The result has the same size unless `size` is given."""
        return Vector(self.net, self.net.node(kind, (self, *others), attributes), size or self.size)

    def __add__(self, other: Operand) -> Vector:
        return self.op("Add", other)

    def __sub__(self, other: Operand) -> Vector:
        return self.op("Sub", other)

    def __mul__(self, other: Operand) -> Vector:
        return self.op("Mul", other)

    def __truediv__(self, other: Operand) -> Vector:
        return self.op("Div", other)

    def dense(self, weight: np.ndarray, bias: np.ndarray) -> Vector:
        """`weight` is [out, in], as torch keeps it."""
        return self.op("Gemm", weight, bias, size=len(bias), transB=1)

    def clip(self, low: float, high: float) -> Vector:
        return self.op("Clip", low, high)

    def join(self, *others: Vector) -> Vector:
        return self.op("Concat", *others, size=sum(part.size for part in (self, *others)), axis=1)

    def rows_of(self, *shape: int) -> Vector:
        """The same values in the shape [as many as it takes, *shape]."""
        return self.op("Reshape", np.array([-1, *shape], np.int64), size=shape[0])

    def split(self, count: int) -> list[Vector]:
        size = self.size // count
        ends = [np.array([i * size], np.int64) for i in range(count + 1)]
        return [self.op("Slice", ends[i], ends[i + 1], np.array([1], np.int64), size=size) for i in range(count)]

    def output(self, name: str) -> str:
        """Make this an output of the network. Returns the name, changed if an input has it."""
        while name in self.net.inputs:
            name += "_"
        self.net.graph.node("Identity", [self.name], name, {})
        self.net.graph.output(name, np.float32, ["batch", self.size])
        return name


Operand = Vector | np.ndarray | float


class Network:
    def __init__(self) -> None:
        self.graph = GraphBuilder()
        self.inputs: set[str] = set()
        self.memory: dict[str, str] = {}
        self._nodes = 0

    def input(self, name: str, size: int, *more_axes: int) -> Vector:
        self.graph.input(name, ["batch", size, *more_axes])
        self.inputs.add(name)
        return Vector(self, name, size)

    def remember(self, state: Vector, x: Vector) -> None:
        """`x` feeds the input `state` at the next decision."""
        self.memory[state.name] = x.output(f"{state.name}_next")

    def node(self, kind: str, operands: tuple[Operand, ...], attributes: dict[str, object]) -> str:
        self._nodes += 1
        if self._nodes > limits.NODES:
            problem = f"The network has more than {limits.NODES:,} operations, which is the limit."
            raise LimitError(problem, fix="Check that this file is a policy's checkpoint.")
        result = f"/{kind}_{self._nodes}"
        names = [x.name if isinstance(x, Vector) else f"{result}/{i}" for i, x in enumerate(operands)]
        for name, x in zip(names, operands, strict=True):
            if not isinstance(x, Vector):
                self.graph.constant(name, x if isinstance(x, np.ndarray) else np.array(x, np.float32))
        self.graph.node(kind, names, result, attributes)
        return result

    def finish(self) -> Model:
        return self.graph.model(_OPSET, _IR_VERSION)
