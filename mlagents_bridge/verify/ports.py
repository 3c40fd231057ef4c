"""The inputs, outputs and constants that a compiled model must have for its agent."""

from __future__ import annotations

from collections.abc import Iterator

from ..graph.model import Model
from ..spec.model import Agent
from ..text import listed, quoted
from ..unity import contract
from .result_graph import BrokenRule, ResultGraph, TensorType


def port_faults(model: Model, agent: Agent, graph: ResultGraph) -> Iterator[BrokenRule]:
    memory = _width(graph, contract.RECURRENT_IN)
    inputs, actions, constants = _inputs(agent, graph), _actions(agent, memory), _constants(agent, memory)
    yield from _compare_names("input", [port.name for port in model.inputs], list(inputs))
    yield from _compare_names("output", [port.name for port in model.outputs], [*actions, *constants])
    yield from _declaration_faults(model, {**inputs, **actions})
    for name in graph.outputs & actions.keys():
        if name in graph.types and graph.types[name] != actions[name]:
            yield f"Output {quoted(name)}", f"is computed as {_shown(graph.types[name])}, not {_shown(actions[name])}."
        elif name not in graph.makers or graph.made_by(name) == "Identity":
            yield f"Output {quoted(name)}", "is not computed by a node of the core."
    yield from _constant_faults(model, graph, constants)
    yield from _branch_faults(graph, agent.branches or ())


def _width(graph: ResultGraph, name: str) -> int:
    """The last size of an input whose width the compiler chooses; 0 if there is none."""
    return graph.types[name].shape[-1] if name in graph.types and graph.types[name].shape else 0


def _inputs(agent: Agent, graph: ResultGraph) -> dict[str, TensorType]:
    shapes = {contract.sensor_name(index): shape for index, shape in enumerate(agent.sensors or ())}
    shapes[contract.ACTION_MASKS] = (sum(agent.branches or ()),)
    shapes[contract.RECURRENT_IN] = (1, _width(graph, contract.RECURRENT_IN))
    shapes[contract.EPSILON] = (_width(graph, contract.EPSILON),)
    return {name: TensorType(1, tuple(shape)) for name, shape in shapes.items() if all(shape)}


def _actions(agent: Agent, memory: int) -> dict[str, TensorType]:
    continuous, discrete = TensorType(1, (agent.continuous or 0,)), TensorType(1, (len(agent.branches or ()),), "int64")
    values = {
        contract.CONTINUOUS: continuous,
        contract.GREEDY_CONTINUOUS: continuous,
        contract.DISCRETE: discrete,
        contract.GREEDY_DISCRETE: discrete,
        contract.RECURRENT_OUT: TensorType(1, (1, memory)),
    }
    return {name: value for name, value in values.items() if all(value.shape)}


def _constants(agent: Agent, memory: int) -> dict[str, list]:
    constants: dict[str, list] = {contract.VERSION_NUMBER: [contract.VERSION], contract.MEMORY_SIZE: [memory]}
    if agent.continuous:
        constants[contract.CONTINUOUS_SHAPE] = [agent.continuous]
    if agent.branches:
        constants[contract.DISCRETE_SHAPE] = [list(agent.branches)]
    return constants


def _compare_names(kind: str, found: list[str], wanted: list[str]) -> Iterator[BrokenRule]:
    if sorted(found) != sorted(wanted):
        yield f"The {kind}s", f"are {listed(found, len(found))}, but the agent needs {listed(wanted, len(wanted))}."


def _declaration_faults(model: Model, wanted: dict[str, TensorType]) -> Iterator[BrokenRule]:
    for port in (*model.inputs, *model.outputs):
        value = wanted.get(port.name)
        if value and (str(port.dtype), port.shape) != (value.dtype, (None, *value.shape)):
            yield f"Tensor {quoted(port.name)}", f"must be declared as {_shown(value)}."
    declared = [value for value in (*model.proto.graph.input, *model.proto.graph.output) if value.name in wanted]
    batch_names = {dim.dim_param for value in declared for dim in value.type.tensor_type.shape.dim[:1]}
    if len(batch_names) > 1 or "" in batch_names:
        yield "The batch axis", "must have one name on every input and output."


def _constant_faults(model: Model, graph: ResultGraph, wanted: dict[str, list]) -> Iterator[BrokenRule]:
    for port in model.outputs:
        if port.name not in wanted:
            continue
        source = graph.makers[port.name].inputs[0] if graph.made_by(port.name) == "Identity" else port.name
        array = graph.constants.get(source)
        if array is None or array.dtype != "float32" or array.tolist() != wanted[port.name]:
            yield f"Output {quoted(port.name)}", f"must be the float32 constant {wanted[port.name]}."
        elif (port.dtype, port.shape) != (array.dtype, array.shape):
            yield f"Tensor {quoted(port.name)}", f"must be declared as float32 {list(array.shape)}."


def _branch_faults(graph: ResultGraph, branches: tuple[int, ...]) -> Iterator[BrokenRule]:
    for name in (contract.DISCRETE, contract.GREEDY_DISCRETE):
        if name not in graph.makers or name not in graph.types or graph.types[name].dtype != "int64":
            continue
        choices = graph.makers[name].inputs if graph.made_by(name) == "Concat" else [name]
        sizes = [graph.types[graph.makers[choice].inputs[0]].shape[0] for choice in choices]
        if sizes != list(branches):
            yield f"Output {quoted(name)}", f"chooses among {sizes} actions, but the branches are {list(branches)}."


def _shown(value: TensorType) -> str:
    batch = "agents" if value.rows == 1 else f"agents*{value.rows}"
    return f"{value.dtype} [{', '.join(map(str, (batch, *value.shape)))}]"
