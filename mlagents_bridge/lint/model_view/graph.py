"""Any ONNX graph, indexed for the questions that the rules ask. Every index is built in one pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from ...graph.model import Port
from ...graph.nodes import OnnxNode, in_order
from ...graph.sizes import InferredShapes, Shape, TensorInfo, stored_info

SEVERAL = 3  # agents, for what shows only with more than one
FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
RANDOM = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli")


class Graph:
    """Shapes are for one agent, unless they come from `several`. None stands for anything unknown."""

    def __init__(self, proto: onnx.ModelProto) -> None:
        self.proto = proto
        self.stored = {str(tensor.name): tensor for tensor in proto.graph.initializer}
        self.declared = {str(value.name): value for value in proto.graph.input if str(value.name) not in self.stored}
        self.inputs = {name: Port.of(value) for name, value in self.declared.items()}
        self.outputs = dict.fromkeys(str(value.name) for value in proto.graph.output)
        self.all_nodes = [OnnxNode(node) for node in proto.graph.node]
        self.nodes, self.stranded = in_order(self.all_nodes, self.stored.keys() | self.inputs.keys())
        self.makers: dict[str, OnnxNode] = {}
        for node in self.nodes:
            for name in node.outputs:
                if name and not self.has(name):  # a name that is made twice must not close a loop
                    self.makers[name] = node
        self.stored.update((node.output, tensor) for node in self.nodes if (tensor := _constant_of(node)) is not None)
        self.live = self.needed_by(self.outputs)
        self.readers: dict[str, list[OnnxNode]] = defaultdict(list)
        for node in self.nodes:
            if node in self.live:
                for name in dict.fromkeys(node.inputs):
                    self.readers[name].append(node)
        self.opset = max((entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx")), default=13)
        self.one = self.sizes(1)

    def sizes(self, agents: int, shapes_from: InferredShapes | None = None) -> InferredShapes:
        """Inputs are shaped as ML-Agents shapes them: agents on the first axis, and 1 for any other open size."""
        given = {name: stored_info(tensor) for name, tensor in self.stored.items()}
        for name, port in self.inputs.items():
            if port.shape is not None and port.dtype is not None:
                shape = tuple(size or 1 for size in port.shape)
                batched = len(shape) > 1 or port.shape == (None,)
                dtype = self.declared[name].type.tensor_type.elem_type
                given[name] = TensorInfo(dtype, (agents, *shape[1:]) if batched else shape)
        return InferredShapes(self.nodes, given, self.opset, shapes_from)

    @cached_property
    def several(self) -> InferredShapes:
        return self.sizes(SEVERAL)

    def has(self, name: str) -> bool:
        return name in self.makers or name in self.stored or name in self.inputs

    def shape(self, name: str) -> Shape | None:
        return self.one.shape(name)

    def batched_shape(self, name: str) -> tuple[int, Shape | None]:
        """A number of agents, and the tensor's shape for that many. The number is 1 only if the graph takes no more."""
        return (SEVERAL, self.several.shape(name)) if name in self.several.tensors else (1, self.shape(name))

    def rank(self, name: str) -> int | None:
        shape = self.shape(name)
        return None if shape is None else len(shape)

    def is_float(self, name: str) -> bool | None:
        return self.one.tensors[name].dtype in FLOATS if name in self.one.tensors else None

    def dtype(self, name: str) -> int | None:
        return self.one.tensors[name].dtype if name in self.one.tensors else None

    def numbers(self, name: str) -> list | None:
        """A small constant, flattened."""
        value = self.one.value(name)
        return None if value is None else value.ravel().tolist()

    def is_all(self, name: str, number: float) -> bool:
        """Whether a tensor is a small constant that holds nothing but this number."""
        return set(self.numbers(name) or ()) == {number}

    def setting(self, node: OnnxNode, attribute: str, index: int) -> list | None:
        """A list that older opsets give as an attribute, and newer ones as an input."""
        return node.get(attribute) if attribute in node.attributes else self.numbers(node.input(index))

    def made_by(self, name: str, *ops: str) -> OnnxNode | None:
        maker = self.makers.get(name)
        return maker if maker and maker.op in ops else None

    def needed_by(self, names: Iterable[str]) -> set[OnnxNode]:
        needed: set[OnnxNode] = set()
        pending = list(names)
        while pending:
            maker = self.makers.get(pending.pop())
            if maker and maker not in needed:
                needed.add(maker)
                pending += maker.inputs
        return needed

    def spread(self, seeds: Iterable[str], passes: Callable[[OnnxNode], object] = bool) -> set[str]:
        """The seeds, and whatever is computed from them by nodes for which `passes` is true."""
        reached = set(seeds)
        for node in self.nodes:
            if not reached.isdisjoint(node.inputs) and passes(node):
                reached.update(filter(None, node.outputs))
        return reached

    def from_values(self, seeds: Iterable[str]) -> set[str]:
        """What depends on the values in the seeds, and not just on their shapes."""
        return self.spread(seeds, lambda node: node.op not in ("Shape", "Size"))

    @cached_property
    def random(self) -> set[str]:
        return self.from_values(node.output for node in self.nodes if node.op in RANDOM)

    @cached_property
    def varying(self) -> set[str]:
        """What can change between two decisions of the same agents."""
        return self.from_values(self.inputs) | self.random

    @cached_property
    def _dynamic(self) -> set[str]:
        return self.spread(self.inputs) | self.random

    def is_constant(self, name: str) -> bool:
        """Whether a tensor follows from the file alone."""
        return self.has(name) and name not in self._dynamic


def _constant_of(node: OnnxNode) -> TensorProto | None:
    if node.op != "Constant" or not node.output:
        return None
    for name, value in node.attributes.items():
        if isinstance(value, TensorProto):
            return value
        if name in ("value_float", "value_floats", "value_int", "value_ints") and np.asarray(value).dtype.kind in "if":
            return numpy_helper.from_array(np.asarray(value, np.float32 if "float" in name else np.int64))
    return None
