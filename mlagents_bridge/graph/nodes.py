"""Plain copies of a file's nodes, in an order in which they can run."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from onnx import AttributeProto, NodeProto, helper

from ..text import plain, quoted
from .loading import run_order

REDUCTIONS = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")
POOLS = ("MaxPool", "AveragePool")


class OnnxNode:
    """An input or output that is left out has the name "". `attributes` holds plain Python values."""

    def __init__(self, proto: NodeProto) -> None:
        self.proto = proto
        self.op = str(proto.op_type)
        self.inputs = [str(name) for name in proto.input]
        self.outputs = [str(name) for name in proto.output]
        self.output = self.outputs[0] if self.outputs else ""
        self.attributes: dict[str, Any] = {entry.name: _value(entry) for entry in proto.attribute}

    def input(self, index: int) -> str:
        return self.inputs[index] if index < len(self.inputs) else ""

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attributes.get(attribute, default)

    def is_padded(self) -> bool:
        return any(self.get("pads", ())) or self.get("auto_pad", "").startswith("SAME")

    def __str__(self) -> str:
        return f"{plain(self.op)} node {quoted(self.proto.name or self.output)}"


def node_label(node: NodeProto) -> str:
    return str(node.name or next(filter(None, node.output), ""))


def node_place(node: NodeProto) -> str:
    """A source's node, as the place of a finding."""
    return f"{plain(node.op_type)}, node {quoted(node_label(node))}"


def _value(attribute: AttributeProto) -> Any:
    try:
        value = helper.get_attribute_value(attribute)
    except ValueError:  # no type, or a reference that only a function may hold
        return None
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def in_order(nodes: Sequence[OnnxNode], given: Collection[str]) -> tuple[list[OnnxNode], list[OnnxNode]]:
    """The nodes that can run, in the file's order where that is valid, and the nodes that must wait for ever."""
    makers = {name: index for index, node in reversed(list(enumerate(nodes))) for name in node.outputs}
    waiting = [{makers.get(name, -1) for name in node.inputs if name and name not in given} for node in nodes]
    ordered = {index: nodes[index] for index in run_order(waiting)}
    return list(ordered.values()), [node for index, node in enumerate(nodes) if index not in ordered]
