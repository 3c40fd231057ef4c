"""The compiled model as the result check reads it: its nodes, its wiring and the type of each tensor."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

from onnx import NodeProto, helper

from ..graph.model import Model
from ..text import plain, quoted
from ..unity.targets import Target

LIST, MATRIX, STACK, IMAGE = 1, 2, 3, 4  # ranks
BrokenRule = tuple[object, str]  # the place, and the rest of a sentence that starts with it


class OutsideCoreError(Exception):
    """A node is not in a core form. The message says what the form is."""


def need(holds: object, form: str) -> None:
    if not holds:
        raise OutsideCoreError(form)


class TensorType(NamedTuple):
    """A run-time tensor `[agents * rows, *shape]`."""

    rows: int
    shape: tuple[int, ...]
    dtype: str = "float32"


class ResultNode:
    """A plain copy of a node, since reading protobuf fields is slow."""

    __slots__ = ("attributes", "inputs", "op", "output")

    def __init__(self, proto: NodeProto) -> None:
        self.op: str = proto.op_type
        self.inputs: list[str] = list(proto.input)
        self.output: str = proto.output[0] if proto.output else ""
        self.attributes: dict[str, Any] = {entry.name: helper.get_attribute_value(entry) for entry in proto.attribute}

    def __str__(self) -> str:
        return f"{plain(self.op)} node {quoted(self.output)}"


class ResultGraph:
    """A graph's wiring. `types` starts with the inputs, and gains each node's result once its form has passed."""

    def __init__(self, model: Model, target: Target) -> None:
        self.target = target
        self.constants = model.constants()
        self.nodes = [ResultNode(proto) for proto in model.proto.graph.node]
        self.outputs = {value.name for value in model.proto.graph.output}
        self.makers = {node.output: node for node in self.nodes}
        self.readers: dict[str, list[ResultNode]] = defaultdict(list)
        for node in self.nodes:
            for name in set(node.inputs):
                self.readers[name].append(node)
        self.types = {
            port.name: TensorType(1, tuple(size for size in port.shape[1:] if size))
            for port in model.inputs
            if port.shape and all(port.shape[1:])
        }

    def need_sentis(self, form: str) -> None:
        need(self.target == "sentis", f"only the target sentis may have {form}")

    def made_by(self, name: str) -> str:
        """The operator that computes a tensor; "" for an input or a constant."""
        return self.makers[name].op if name in self.makers else ""

    def tensor(self, name: str, *ranks: int) -> TensorType:
        """A run-time float operand of one of these ranks, the batch axis included."""
        need(name in self.types, f"{quoted(name)} must be computed at run time")
        value = self.types[name]
        need(value.dtype == "float32", f"{quoted(name)} must be float32")
        need(len(value.shape) + 1 in ranks, f"{quoted(name)} must have rank {' or '.join(map(str, ranks))}")
        return value

    def constant(self, name: str, dtype: str = "float32") -> Any:
        need(name in self.constants, f"{quoted(name)} must be an initializer")
        need(self.constants[name].dtype == dtype, f"{quoted(name)} must be {dtype}")
        return self.constants[name]
