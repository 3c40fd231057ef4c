"""Hold a freshly compiled model against its agent, ML-Agents' contract, the operator whitelist and the core forms.

This runs on every `adapt`, so it only reads the graph, once, and imports nothing of the `check` command.
A finding here is a fault of the compiler, never of the user's files.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import islice

from ..graph.model import Model
from ..report import Finding
from ..spec.model import Agent
from ..text import quoted
from ..unity import contract
from ..unity.engines import whitelist
from ..unity.targets import Target
from .forms import follow_forms
from .ports import port_faults
from .result_graph import ResultGraph, ResultNode

_SHOWN = 5  # faults of one kind; a slip in the compiler repeats in every layer


def check_result(model: Model, agent: Agent, target: Target) -> list[Finding]:
    """An empty list means that the model keeps every rule. `agent` must be complete."""
    graph = ResultGraph(model)
    faults = {
        "result-file": file_faults(model),
        "result-operator": _foreign_operators(graph, target),
        "result-wiring": wiring_faults(model, graph),
        "result-form": list(follow_forms(graph)),  # run now: the rules below need the shapes that it finds
        "result-guard": missing_guards(graph),
        "result-ending": ending_faults(graph),
        "result-buffer": buffer_faults(graph, target),
        "result-contract": port_faults(model, agent, graph),
    }
    return [Finding("error", code, message) for code, found in faults.items() for message in islice(found, _SHOWN)]


def _foreign_operators(graph: ResultGraph, target: Target) -> Iterator[str]:
    allowed = whitelist(target)
    for node in graph.nodes:
        if node.op not in allowed:
            yield f"{node} is not imported by every engine of the target {target}."


_OPSET, _IR_VERSION = 9, 4
_AFFINE = ("Gemm", "Conv", "Add", "Sub", "Mul", "Div")


def file_faults(model: Model) -> Iterator[str]:
    proto = model.proto
    if [(entry.domain, entry.version) for entry in proto.opset_import] != [("", _OPSET)]:
        yield f'The file must declare opset {_OPSET} under the domain "", and no other.'
    if proto.ir_version != _IR_VERSION:
        yield f"The IR version is {proto.ir_version}, not {_IR_VERSION}."
    if proto.producer_name != contract.PRODUCER:
        yield f"The producer name is {quoted(proto.producer_name)}, not {quoted(contract.PRODUCER)}."
    if len(model.metadata) != len(proto.metadata_props):
        yield "A metadata key is repeated."
    for tensor in proto.graph.initializer:
        if not tensor.raw_data:
            yield f"Initializer {quoted(tensor.name)} is not stored as raw_data."
    for name in {value.name for value in proto.graph.input} & {tensor.name for tensor in proto.graph.initializer}:
        yield f"Initializer {quoted(name)} is also declared as an input."
    for node in proto.graph.node:
        if node.doc_string or getattr(node, "metadata_props", None) or node.domain or len(node.output) != 1:
            yield f"{ResultNode(node)} must have one output, no domain and no metadata."


def wiring_faults(model: Model, graph: ResultGraph) -> Iterator[str]:
    known = {port.name for port in model.inputs} | set(graph.constants)
    for node in graph.nodes:
        for name in node.inputs:
            if name not in known:
                yield f"{node} reads {quoted(name)}, which nothing before it makes."
            if name in graph.outputs:
                yield f"{node} reads the output {quoted(name)}."
        if node.output in known:
            yield f"{node} reuses a name."
        if node.output not in graph.outputs and not graph.readers[node.output]:
            yield f"{node} is dead: nothing reads it."
        known.add(node.output)
    for node in graph.nodes:
        if f"c{node.output}" in known:
            yield f"{node} clashes with {quoted('c' + node.output)}, a name that Barracuda may make from it."


def missing_guards(graph: ResultGraph) -> Iterator[str]:
    for reader in graph.nodes:
        for name in dict.fromkeys(reader.inputs):
            if name in graph.makers and _fuses_wrongly(graph, graph.makers[name], reader):
                yield f"{reader} reads {graph.makers[name]} with no Max(t, t) between, so an engine may fuse them."


def _fuses_wrongly(graph: ResultGraph, maker: ResultNode, reader: ResultNode) -> bool:
    if maker.op == "Sigmoid" and reader.op == "Mul":
        is_swish = sorted(reader.inputs) == sorted([*maker.inputs, maker.output])
        return not is_swish or len(graph.readers[maker.output]) > 1
    if maker.op == reader.op == "Reshape":
        return True
    return all(node.op in _AFFINE and any(name in graph.constants for name in node.inputs) for node in (maker, reader))


def ending_faults(graph: ResultGraph) -> Iterator[str]:
    for name in (contract.CONTINUOUS, contract.GREEDY_CONTINUOUS):
        last = graph.makers.get(name)
        if last and (last.op not in ("Max", "Min") or len(set(last.inputs)) != 1):
            yield f"Output {quoted(name)} must end in Max(t, t) or Min(t, t)."
    numbers = _number_equal_nodes(graph)
    counts = Counter(numbers.get(name, name) for name in graph.outputs)
    twins = sorted(name for name in graph.outputs if counts[numbers.get(name, name)] > 1)
    if twins:
        yield f"Outputs {', '.join(map(quoted, twins))} reduce to one node, which Sentis 2.1 cannot import."


def _number_equal_nodes(graph: ResultGraph) -> dict[str, Hashable]:
    """Give two results one number if an optimiser that merges equal nodes would make them one."""
    numbers: dict[str, Hashable] = {}
    seen: dict[Hashable, int] = {}
    for node in graph.nodes:
        key = (node.op, str(sorted(node.attributes.items())), *(numbers.get(name, name) for name in node.inputs))
        numbers[node.output] = seen.setdefault(key, len(seen))
    return numbers


def buffer_faults(graph: ResultGraph, target: Target) -> Iterator[str]:
    """Barracuda alone delivers a buffer sensor transposed. With one row or one column, that changes nothing."""
    for name, value in graph.types.items():
        if len(value.shape) != 2 or contract.sensor_index(name) is None or 1 in value.shape:
            continue
        for reader in graph.readers[name]:
            if target == "any":
                yield f"{reader} reads the buffer sensor {name}, which no one file can do on both engine families."
            elif (reader.op == "Transpose") != (target == "barracuda"):
                yield f"{reader} reads the buffer sensor {name}; Barracuda needs a Transpose there, and Sentis none."
