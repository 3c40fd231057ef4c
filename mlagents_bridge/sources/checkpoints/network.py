"""Write a network as an ONNX graph, one operator at a time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ... import limits
from ...errors import LimitError

_OPSET, _IR_VERSION = 17, 8


@dataclass(frozen=True)
class Vector:
    """A tensor of shape [agents, size]."""

    name: str
    size: int


class Network:
    def __init__(self) -> None:
        self._graph = helper.make_graph([], "policy", [], [])
        self.memory: dict[str, str] = {}

    def input(self, name: str, size: int) -> Vector:
        self._graph.input.append(_declaration(name, size))
        return Vector(name, size)

    def output(self, name: str, x: Vector) -> str:
        """Returns the name, changed if an input has it."""
        while any(value.name == name for value in self._graph.input):
            name += "_"
        self._graph.node.append(helper.make_node("Identity", [x.name], [name]))
        self._graph.output.append(_declaration(name, x.size))
        return name

    def remember(self, state: Vector, x: Vector) -> None:
        """`x` feeds the input `state` at the next decision."""
        self.memory[state.name] = self.output(f"{state.name}_next", x)

    def op(self, kind: str, x: Vector, *others: Vector | np.ndarray | float, size: int = 0, **at: object) -> Vector:
        """One node. The result has the size of `x` unless `size` is given."""
        if len(self._graph.node) >= limits.NODES:
            raise LimitError(f"The network has more than {limits.NODES:,} operations, which is the limit.")
        names = [other.name if isinstance(other, Vector) else self._constant(other) for other in others]
        result = Vector(f"/{kind}_{len(self._graph.node)}", size or x.size)
        self._graph.node.append(helper.make_node(kind, [x.name, *names], [result.name], **at))  # type: ignore[arg-type]
        return result

    def dense(self, x: Vector, weight: np.ndarray, bias: np.ndarray) -> Vector:
        """`weight` is [out, in], as torch keeps it."""
        return self.op("Gemm", x, weight, bias, size=len(bias), transB=1)

    def clip(self, x: Vector, low: float, high: float) -> Vector:
        return self.op("Clip", x, low, high)

    def standardize(self, x: Vector, mean: np.ndarray, std: np.ndarray) -> Vector:
        return self.op("Div", self.op("Sub", x, mean), std)

    def join(self, *parts: Vector) -> Vector:
        return self.op("Concat", *parts, size=sum(part.size for part in parts), axis=1)

    def split(self, x: Vector, count: int) -> list[Vector]:
        size = x.size // count
        ends = [np.array([i * size], np.int64) for i in range(count + 1)]
        return [self.op("Slice", x, ends[i], ends[i + 1], np.array([1], np.int64), size=size) for i in range(count)]

    def finish(self) -> onnx.ModelProto:
        return helper.make_model(self._graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)

    def _constant(self, value: np.ndarray | float) -> str:
        name = f"/constant_{len(self._graph.initializer)}"
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float32)
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name


def _declaration(name: str, size: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", size])
