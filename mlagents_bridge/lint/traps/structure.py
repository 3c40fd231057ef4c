"""Faults of the graph as a whole: operators that an engine lacks, broken wiring, and declarations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ...text import plain, quoted
from ...unity.engines import ENGINES
from ..faults import (
    ALL,
    BARRACUDA,
    BARRACUDA_3_0,
    MAY_FAIL,
    NO_IMPORT,
    SENTIS,
    SENTIS_1_2,
    SENTIS_FROM_2_1,
    WRONG,
    Fault,
    may,
    will,
)
from ..model_view.graph import Graph
from ..model_view.ports import at_input, at_output

_EXPORT_AGAIN = "Export the policy again."
# Attributes that became inputs before opset 15.
_MOVED = {
    "Clip": ("min", "max"),
    "ReduceSum": ("axes",),
    "Squeeze": ("axes",),
    "Unsqueeze": ("axes",),
    "Split": ("split",),
    "Slice": ("starts",),
    "Pad": ("pads",),
}


def missing_operators(graph: Graph) -> Iterator[Fault]:
    """The engines go by the operator's name alone, and stop at an unknown one even if nothing needs it."""
    local = {(function.domain, function.name) for function in graph.proto.functions}
    for node in graph.all_nodes:
        lacking = frozenset(engine for engine in ENGINES if node.op not in engine.operators)
        yield Fault("operator-missing", lacking, NO_IMPORT, f"these engines have no {plain(node.op)}.", str(node))
        if (node.proto.domain, node.op) in local:
            what = "it calls a function of the file, but the engine runs its own operator of that name."
            yield Fault("function-shadowed", ALL - lacking, WRONG, what, str(node))


def wiring(graph: Graph) -> Iterator[Fault]:
    inner = {name for node in graph.stranded for name in node.outputs}
    roots = [node for node in graph.stranded if any(n and not graph.has(n) and n not in inner for n in node.inputs)]
    for node in roots or graph.stranded:
        what = "it reads a tensor that nothing makes, or that depends on its own result."
        yield Fault("graph-invalid", ALL, NO_IMPORT, what, str(node), _EXPORT_AGAIN)
    made = Counter(name for node in graph.all_nodes for name in node.outputs if name)
    made.update([*graph.inputs, *(str(tensor.name) for tensor in graph.proto.graph.initializer)])
    for name, count in made.items():
        if count > 1:
            place = f"Tensor {quoted(name)}"
            yield Fault("graph-invalid", ALL, NO_IMPORT, "it is defined more than once.", place, _EXPORT_AGAIN)
    for name in graph.outputs:
        if name in graph.inputs:
            yield Fault("output-is-input", SENTIS, NO_IMPORT, "it is also an input.", at_output(name))


def misfits(graph: Graph) -> Iterator[Fault]:
    """With an open size, the 1 that stands for it is the likelier cause, and that has its own finding."""
    if all(None not in (port.shape or ())[1:] for port in graph.inputs.values()):
        for node, reason in graph.one.misfits.items():
            if node in graph.live:
                effect = may("the model may not load, or may throw.")
                what = f"it is not valid ONNX for one agent: {plain(reason)}."
                yield Fault("graph-invalid", ALL, effect, what, str(node), "{inspect}")


def declarations(graph: Graph) -> Iterator[Fault]:
    together = will("it throws once two rows decide together. Even a lone agent gives two when its episode ends.")
    for name, port in graph.inputs.items():
        if port.shape is None:
            yield Fault("input-shape", ALL, NO_IMPORT, "it has no declared shape.", at_input(name), "{inspect}")
        elif len(port.shape) > 1 and port.shape[0] is not None:
            what = f"its first axis, which counts the agents, is fixed at {port.shape[0]}."
            yield Fault("batch-fixed", SENTIS_FROM_2_1, together, what, at_input(name))
        elif port.shape and port.shape[0] is None and not graph.declared[name].type.tensor_type.shape.dim[0].dim_param:
            effect = will("an exception is thrown, as it is in the Inspector.")
            yield Fault("batch-unnamed", SENTIS_1_2, effect, "its first axis has no name.", at_input(name))


def opset_domain(graph: Graph) -> Iterator[Fault]:
    if graph.opset >= 13 or "" in {entry.domain for entry in graph.proto.opset_import}:
        return
    for node in graph.nodes:
        if node in graph.live and not node.attributes.keys().isdisjoint(_MOVED.get(node.op, ())):
            what = 'the opset is declared only under "ai.onnx", so it is read as 15, where this attribute is gone.'
            effect = WRONG if node.op in ("Clip", "ReduceSum") else MAY_FAIL
            yield Fault("opset-domain", SENTIS_FROM_2_1, effect, what, str(node))


def metadata(graph: Graph) -> Iterator[Fault]:
    for key, count in Counter(entry.key for entry in graph.proto.metadata_props).items():
        if count > 1:
            yield Fault("metadata-repeated", BARRACUDA_3_0, NO_IMPORT, "it is repeated.", f"Metadata key {quoted(key)}")


def taken_names(graph: Graph) -> Iterator[Fault]:
    for node in graph.nodes:
        has_constant = node.op == "Add" and any(name in graph.stored for name in node.inputs)
        if has_constant and node in graph.live and graph.has(f"c{node.output}"):
            what = f"Barracuda names a tensor of its own {quoted('c' + node.output)}, and the file has one too."
            yield Fault("name-clash", BARRACUDA, NO_IMPORT, what, str(node))


RULES = (missing_operators, wiring, misfits, declarations, opset_domain, metadata, taken_names)
