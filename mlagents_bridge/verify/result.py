"""Check a freshly compiled model against its agent, ML-Agents' contract, the operator whitelist and the core forms.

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
from ..text import listed, quoted
from ..unity import contract
from ..unity.engines import whitelist
from ..unity.targets import Target
from .forms import follow_forms
from .ports import port_faults
from .result_graph import BrokenRule, ResultGraph, ResultNode

_SHOWN = 5  # faults of each kind, since a slip in the compiler repeats in every layer
_OPSET, _IR_VERSION = 9, 4
_AFFINE = ("Gemm", "Conv", "Add", "Sub", "Mul", "Div")


def check_result(model: Model, agent: Agent, target: Target) -> list[Finding]:
    """An empty list means that the model keeps every rule. `agent` must be complete."""
    graph = ResultGraph(model, target)
    faults = {
        "result-file": _file_faults(model),
        "result-operator": _foreign_operators(graph, target),
        "result-wiring": _wiring_faults(model, graph),
        "result-form": list(follow_forms(graph)),  # run now: the rules below need the shapes that it finds
        "result-guard": _missing_guards(graph),
        "result-ending": _ending_faults(graph),
        "result-buffer": _buffer_faults(graph, target),
        "result-contract": port_faults(model, agent, graph),
    }
    return [
        Finding("error", code, f"{place} {problem}", str(place))
        for code, found in faults.items()
        for place, problem in islice(found, _SHOWN)
    ]


def _foreign_operators(graph: ResultGraph, target: Target) -> Iterator[BrokenRule]:
    allowed = whitelist(target)
    for node in graph.nodes:
        if node.op not in allowed:
            yield node, f"is not imported by every engine of the target {target}."


def _file_faults(model: Model) -> Iterator[BrokenRule]:
    proto = model.proto
    if [(entry.domain, entry.version) for entry in proto.opset_import] != [("", _OPSET)]:
        yield "The file", f'must declare opset {_OPSET} under the domain "", and no other.'
    if proto.ir_version != _IR_VERSION:
        yield "The file", f"has IR version {proto.ir_version}, not {_IR_VERSION}."
    if proto.producer_name != contract.PRODUCER:
        yield "The file", f"has the producer name {quoted(proto.producer_name)}, not {quoted(contract.PRODUCER)}."
    if len(model.metadata) != len(proto.metadata_props):
        yield "The file", "has a repeated metadata key."
    for tensor in proto.graph.initializer:
        if not tensor.raw_data:
            yield f"Initializer {quoted(tensor.name)}", "is not stored as raw_data."
    for name in {value.name for value in proto.graph.input} & {tensor.name for tensor in proto.graph.initializer}:
        yield f"Initializer {quoted(name)}", "is also declared as an input."
    for node in proto.graph.node:
        if node.doc_string or getattr(node, "metadata_props", None) or node.domain or len(node.output) != 1:
            yield ResultNode(node), "must have one output, no domain and no metadata."


def _wiring_faults(model: Model, graph: ResultGraph) -> Iterator[BrokenRule]:
    known = {port.name for port in model.inputs} | set(graph.constants)
    for node in graph.nodes:
        for name in node.inputs:
            if name not in known:
                yield node, f"reads {quoted(name)}, which nothing before it makes."
            if name in graph.outputs:
                yield node, f"reads the output {quoted(name)}."
        if node.output in known:
            yield node, "reuses a name."
        if node.output not in graph.outputs and not graph.readers[node.output]:
            yield node, "is dead: nothing reads it."
        known.add(node.output)
    for node in graph.nodes:
        if f"c{node.output}" in known:
            yield node, f"clashes with {quoted('c' + node.output)}, a name that Barracuda may make from it."


def _missing_guards(graph: ResultGraph) -> Iterator[BrokenRule]:
    for reader in graph.nodes:
        for name in dict.fromkeys(reader.inputs):
            if name in graph.makers and _fuses_wrongly(graph, graph.makers[name], reader):
                yield reader, f"reads {graph.makers[name]} with no Max(t, t) between, so an engine may fuse them."


def _fuses_wrongly(graph: ResultGraph, maker: ResultNode, reader: ResultNode) -> bool:
    if maker.op == "Sigmoid" and reader.op == "Mul":
        is_swish = sorted(reader.inputs) == sorted([*maker.inputs, maker.output])
        return not is_swish or len(graph.readers[maker.output]) > 1
    if maker.op == "Div" and reader.op == "Erf":  # the start of the pattern that Sentis replaces by its Gelu
        return maker.inputs[1] in graph.constants
    if maker.op == "Transpose":  # a guard counts as a second reader too, so it must be the only one
        return len(graph.readers[maker.output]) > 1
    if maker.op == reader.op == "Reshape":
        return True
    return all(node.op in _AFFINE and any(name in graph.constants for name in node.inputs) for node in (maker, reader))


def _ending_faults(graph: ResultGraph) -> Iterator[BrokenRule]:
    for name in (contract.CONTINUOUS, contract.GREEDY_CONTINUOUS):
        last = graph.makers.get(name)
        if last and (last.op not in ("Max", "Min") or len(set(last.inputs)) != 1):
            yield f"Output {quoted(name)}", "must end in Max(t, t) or Min(t, t)."
    numbers = _number_equal_nodes(graph)
    counts = Counter(numbers.get(name, name) for name in graph.outputs)
    twins = sorted(name for name in graph.outputs if counts[numbers.get(name, name)] > 1)
    if twins:
        yield f"Outputs {listed(twins)}", "reduce to one node, which Sentis 2.1 cannot import."


def _number_equal_nodes(graph: ResultGraph) -> dict[str, Hashable]:
    """Number the tensors, so that two have the same number if an engine's optimiser would merge their nodes."""
    numbers: dict[str, Hashable] = {}
    seen: dict[Hashable, int] = {}
    for node in graph.nodes:
        key = (node.op, str(sorted(node.attributes.items())), *(numbers.get(name, name) for name in node.inputs))
        numbers[node.output] = seen.setdefault(key, len(seen))
    return numbers


def _buffer_faults(graph: ResultGraph, target: Target) -> Iterator[BrokenRule]:
    """Barracuda alone delivers a buffer sensor transposed. With one row or one column, that changes nothing."""
    for name, value in graph.types.items():
        if len(value.shape) != 2 or contract.sensor_index(name) is None or 1 in value.shape:
            continue
        for reader in graph.readers[name]:
            if target == "any":
                yield reader, f"reads the buffer sensor {name}, but Barracuda and Sentis lay it out differently."
            elif (reader.op == "Transpose") != (target == "barracuda"):
                yield reader, f"reads the buffer sensor {name}, which needs a Transpose on Barracuda only."
