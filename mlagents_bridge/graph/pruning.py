"""Find the part of a graph that some tensors need. The nodes must be in order, as `loading.prepare` leaves them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .model import Model, subgraphs
from .runtime import RunError, Session


def reads(node: onnx.NodeProto) -> list[str]:
    """The tensors that a node reads, those that its subgraphs take from outside included."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        used = [*(name for inner in graph.node for name in reads(inner)), *(value.name for value in graph.output)]
        names += [name for name in used if name not in own]
    return names


def _walk_back(graph: onnx.GraphProto, tensors: Iterable[str]) -> tuple[list[onnx.NodeProto], set[str]]:
    names, nodes = set(tensors), []
    for node in reversed(graph.node):
        if not names.isdisjoint(node.output):
            nodes.append(node)
            names.update(reads(node))
    return nodes[::-1], names


def needed_nodes(graph: onnx.GraphProto, tensors: Iterable[str]) -> list[onnx.NodeProto]:
    return _walk_back(graph, tensors)[0]


def needed_tensors(graph: onnx.GraphProto, tensors: Iterable[str]) -> set[str]:
    """`tensors`, and all that they are computed from."""
    return _walk_back(graph, tensors)[1]


def extract(model: Model, outputs: Sequence[str]) -> Model:
    """A copy that computes only `outputs`, which may be any tensors. No node is changed."""
    graph = model.proto.graph
    nodes, names = _walk_back(graph, outputs)
    part = helper.make_graph(
        nodes,
        "part",
        [value for value in graph.input if value.name in names],
        [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(outputs)],
        [tensor for tensor in graph.initializer if tensor.name in names],
    )
    weights = {name: array for name, array in model.weights.items() if name in names}
    return Model(_as_model(part, model.opset), weights)


def evaluate(node: onnx.NodeProto, inputs: Sequence[np.ndarray | None], opset: int) -> list[np.ndarray] | None:
    """Run one node on constants in onnxruntime. Returns None if onnxruntime cannot run the node."""
    constants = {name: x for name, x in zip(node.input, inputs, strict=True) if x is not None}
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    tensors = [numpy_helper.from_array(x, name) for name, x in constants.items()]
    try:
        results = Session(Model(_as_model(helper.make_graph([node], "one", [], outputs, tensors), opset), {})).run({})
    except RunError:
        return None
    return [results.get(name, np.zeros(0)) for name in node.output]


def _as_model(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    """IR version 9 is one that every supported onnxruntime opens, whatever the source declared."""
    return onnx.ModelProto(ir_version=9, graph=graph, opset_import=[helper.make_opsetid("", opset)])
