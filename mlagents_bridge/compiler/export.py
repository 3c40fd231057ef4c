"""Write the compiled graph as an ONNX model in ML-Agents' form."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx

from ..graph.builder import GraphBuilder
from ..graph.model import Model
from ..spec.plan import Plan
from ..unity import contract
from ..unity.description import Description, description_metadata
from ..unity.targets import Target
from ..version import __version__
from .core import CoreBuilder
from .nodes import Node, in_order, swap_shapes

_OPSET, _IR_VERSION = 9, 4  # the forms that Barracuda reads best
_BATCH = "batch"


def export(outputs: Mapping[str, Node], declared: Sequence[Node], plan: Plan) -> Model:
    """All inner names are generated, so nothing of the source's names or paths is carried over."""
    ends = {name: _ending(name, node) for name, node in outputs.items()}
    nodes = list(in_order(ends.values()))
    inputs = {node.attrs["name"]: node for node in (*declared, *nodes) if node.op == "Input"}
    graph, names = GraphBuilder(), {node: name for name, node in ends.items()}
    constants: dict[object, tuple[str, np.ndarray]] = {}
    for name, node in inputs.items():
        graph.input(name, [_BATCH, *node.shape[1:]])

    def name_of(x: Node | np.ndarray) -> str:
        if isinstance(x, Node):
            return str(x.attrs["name"]) if x.op == "Input" else names.setdefault(x, f"t{len(names)}")
        key = x.tobytes() if x.ndim == 1 and x.dtype.kind == "i" else id(x)
        if key not in constants:
            constants[key] = (f"k{len(constants)}", x)
            graph.constant(*constants[key])
        return constants[key][0]

    for node in nodes:
        if node.op != "Input":
            _write(graph, node, name_of)
    for name, node in ends.items():
        dtype = np.int64 if name in (contract.DISCRETE, contract.GREEDY_DISCRETE) else np.float32
        graph.output(name, dtype, [_BATCH, *node.shape[1:]])
    memory = ends[contract.RECURRENT_OUT].size if contract.RECURRENT_OUT in ends else 0
    for name, value in _constants(plan, memory).items():
        graph.node("Identity", [name_of(value)], name, {})
        graph.output(name, np.float32, value.shape)
    return graph.model(_OPSET, _IR_VERSION)


def _write(graph: GraphBuilder, node: Node, name_of: Callable[[Node | np.ndarray], str]) -> None:
    """A Lookup and a Swap become several nodes of the file."""
    inputs, name = [name_of(x) for x in node.inputs], name_of(node)

    def reshape(source: str, shape: Sequence[int], result: str) -> None:
        graph.node("Reshape", [source, name_of(np.array([-1, *shape[1:]], np.int64))], result, {})

    if node.op == "Lookup":
        reshape(inputs[0], [-1], f"{name}a")
        graph.node("Cast", [f"{name}a"], f"{name}b", {"to": onnx.TensorProto.INT64})
        graph.node("Gather", [inputs[1], f"{name}b"], name, {"axis": 0})
    elif node.op in ("Reshape", "Swap"):
        source = inputs[0]
        for i, step in enumerate(node.attrs.get("steps", ())):
            blocks = swap_shapes(step)[0]
            reshape(source, blocks, f"{name}a{i}")
            graph.node("Transpose", [f"{name}a{i}"], source := f"{name}b{i}", {"perm": (0, 2, 1, 3)[: len(blocks)]})
        reshape(source, node.shape, name)
    else:
        graph.node(node.op, inputs, name, _attributes(node))


def labelled(model: Model, target: Target, episode_start: bool, description: Description | None = None) -> Model:
    """`model` with a record of who made it and for what."""
    proto = onnx.ModelProto()
    proto.CopyFrom(model.proto)
    proto.producer_name, proto.producer_version = contract.PRODUCER, __version__
    labels = {contract.FORMAT_KEY: str(contract.FORMAT), contract.TARGET_KEY: target}
    labels |= description_metadata(description) if description else {}
    onnx.helper.set_model_props(proto, labels | ({contract.EPISODE_START_KEY: "1"} if episode_start else {}))
    return Model(proto, model.weights)


def _ending(name: str, node: Node) -> Node:
    """Give an output a last node that nothing reads. Sentis 2.1 cannot import two outputs that are the same node."""
    core = CoreBuilder()
    if name == contract.RECURRENT_OUT:
        last = core.guard(node) if node.op in ("Reshape", "Swap") else node
        return core.node("Reshape", [last], (1, 1, node.size))
    if name in (contract.CONTINUOUS, contract.GREEDY_CONTINUOUS):
        return core.guard(node, "Max" if name == contract.CONTINUOUS else "Min")
    return core.node(node.op, node.inputs, node.shape, **node.attrs)


def _attributes(node: Node) -> dict[str, object]:
    """An attribute's ONNX type follows its Python type."""
    floats = ("alpha", "gamma", "min", "max")
    return {key: float(value) if key in floats else value for key, value in node.attrs.items()}


def _constants(plan: Plan, memory: int) -> dict[str, np.ndarray]:
    constants: dict[str, object] = {contract.VERSION_NUMBER: [contract.VERSION], contract.MEMORY_SIZE: [memory]}
    if plan.continuous:
        constants[contract.CONTINUOUS_SHAPE] = [plan.continuous]
    if plan.branches:
        constants[contract.DISCRETE_SHAPE] = [plan.branches]
    return {name: np.array(value, np.float32) for name, value in constants.items()}
