"""Run the model under check as ML-Agents would feed it, if it is small and plain enough to run safely."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from onnx import helper

from ... import limits
from ...graph.model import Model
from ...unity import contract
from ...unity.engines import ENGINES
from .graph import SEVERAL, Graph
from .nodes import Node
from .ports import Ports
from .sizes import Sizes

_WORK = 2**31  # multiplications for one agent; about 200 times the usual CNN policy
_IMPORTED = frozenset().union(*(engine.operators for engine in ENGINES))  # none of them loops
_QUADRATIC = ("Einsum", "DFT", "STFT", "LRN", "RoiAlign", "NonMaxSuppression")


class NotRun(Exception):
    """The message says why the model was not run, or stopped."""


class Trial:
    """`rows` is the number of agents in each decision: several, unless the graph takes only one."""

    def __init__(self, ports: Ports) -> None:
        graph = ports.graph
        self._ports, self._random = ports, np.random.default_rng(0)
        needed = graph.needed_by(ports.outputs[name] for name in ports.played)
        nodes = [node for node in graph.nodes if node in needed]
        self.rows = SEVERAL if needed.isdisjoint(graph.several.misfits) else 1
        self._sizes = graph.several if self.rows > 1 else graph.one
        _refuse_unsafe(graph, nodes, self._sizes, self.rows)
        from ...graph import runtime  # onnxruntime loads only now

        self._failure = runtime.RunError
        try:
            self._session = runtime.Session(_runnable(ports, nodes))
        except runtime.RunError as error:
            raise NotRun(f"onnxruntime cannot load it ({error})") from None

    def feeds(self) -> dict[str, np.ndarray]:
        """Fresh observations and memory within 0..1, which suits pixels, logarithms and indices. Nothing is masked."""
        feeds = {}
        for name, actual in self._ports.inputs.items():
            shape = self._sizes.tensors[actual].shape
            feeds[name] = np.ones(shape) if name == contract.ACTION_MASKS else self._random.uniform(0.1, 0.9, shape)
        return feeds

    def run(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        ports = self._ports
        typed = {actual: feeds[name].astype(ports.graph.inputs[actual].dtype) for name, actual in ports.inputs.items()}
        try:
            results = self._session.run(typed)
        except self._failure as error:
            raise NotRun(f"it stops in onnxruntime ({error})") from None
        return {name: np.asarray(results[ports.outputs[name]]) for name in ports.played}


def _refuse_unsafe(graph: Graph, nodes: list[Node], sizes: Sizes, rows: int) -> None:
    for node in nodes:
        if node.op not in _IMPORTED or not all(name in sizes.tensors for name in node.outputs if name):
            raise NotRun(f"the size of the result of {node} is not known beforehand")
        divides = node.op in ("Div", "Mod") and not graph.is_float(node.output)
        if divides and {0, -1} & set(graph.numbers(node.input(1)) or [0]):  # either can stop the processor
            raise NotRun(f"{node} may divide an integer by zero")
    if any(name not in sizes.tensors or port.dtype.kind not in "biuf" for name, port in graph.inputs.items()):  # type: ignore[union-attr]
        raise NotRun("an input has no shape, or does not hold numbers")
    computed = [*graph.inputs, *(name for node in nodes if node.op != "Constant" for name in node.outputs if name)]
    elements = sum(_size(sizes, name) for name in computed)
    if elements > rows * limits.TENSOR_ELEMENTS or sum(_work(node, sizes) for node in nodes) > rows * _WORK:
        raise NotRun("it is too large")


def _size(sizes: Sizes, name: str) -> int:
    """Empty axes count as 1, since a kernel may still loop over the others."""
    return math.prod(max(size, 1) for size in sizes.shape(name) or ())


def _work(node: Node, sizes: Sizes) -> int:
    """No fewer multiplications than the node needs."""
    first, second, result = (_size(sizes, name) for name in (node.input(0), node.input(1), node.output))
    shape, weight = sizes.shape(node.input(0)) or (1,), sizes.shape(node.input(1)) or (1,)
    if node.op in ("Gemm", "MatMul"):
        return result * (shape[0] if node.get("transA") else shape[-1])
    if node.op in ("Conv", "ConvTranspose"):
        return (result if node.op == "Conv" else first) * math.prod(weight[1:])
    if node.op == "LSTM":
        return math.prod(shape[:2]) * (second + _size(sizes, node.input(2)))
    if node.op in _QUADRATIC:
        return (
            first * math.prod(_size(sizes, name) for name in node.inputs[1:3]) * max(len(node.inputs) - 2, 1) * result
        )
    return result * math.prod(node.get("kernel_shape", ())) + sum(_size(sizes, name) for name in node.inputs)


def _runnable(ports: Ports, nodes: list[Node]) -> Model:
    """The needed nodes alone, with no declared shapes for onnxruntime to hold the batch to."""
    graph = ports.graph
    outputs = [ports.outputs[name] for name in ports.played]
    read = {name for node in nodes for name in node.inputs}.union(outputs)
    bare = helper.make_graph(
        [node.proto for node in nodes],
        "trial",
        [helper.make_tensor_value_info(name, graph.one.tensors[name].dtype, None) for name in graph.inputs],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [tensor for tensor in graph.proto.graph.initializer if tensor.name in read],
    )
    if any(tensor.external_data for name, tensor in graph.stored.items() if name in read):
        raise NotRun("its weights are in a file that could not be read")
    return Model.of(helper.make_model(bare, opset_imports=[helper.make_opsetid("", graph.opset)], ir_version=8))
