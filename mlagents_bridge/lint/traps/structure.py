"""Faults of the graph as a whole: missing operators, broken wiring, declarations, and a fixed number of agents."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ...graph.nodes import OnnxNode
from ...graph.sizes import InferredShapes
from ...text import plain, quoted
from ...unity.engines import ENGINES
from ..faults import (
    ALL,
    BARRACUDA,
    BARRACUDA_3_0,
    EXPORT_AGAIN,
    FAILS_TOGETHER,
    LONE_AGENT,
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
from ..model_view.graph import SEVERAL, Graph
from ..model_view.ports import at_input, at_output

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
            what = "it calls a function that the file defines, but the engine runs its own operator of that name."
            yield Fault("function-shadowed", ALL - lacking, WRONG, what, str(node))


def wiring(graph: Graph) -> Iterator[Fault]:
    inner = {name for node in graph.stranded for name in node.outputs}
    roots = [node for node in graph.stranded if any(n and not graph.has(n) and n not in inner for n in node.inputs)]
    for node in roots or graph.stranded:
        what = "it reads a tensor that nothing makes, or that depends on its own result."
        yield Fault("graph-invalid", ALL, NO_IMPORT, what, str(node), EXPORT_AGAIN)
    made = Counter(name for node in graph.all_nodes for name in node.outputs if name)
    made.update([*graph.inputs, *(str(tensor.name) for tensor in graph.proto.graph.initializer)])
    for name, count in made.items():
        if count > 1:
            place = f"Tensor {quoted(name)}"
            yield Fault("graph-invalid", ALL, NO_IMPORT, "it is defined more than once.", place, EXPORT_AGAIN)
    for name in graph.outputs:
        if name in graph.inputs:
            yield Fault("output-is-input", SENTIS, NO_IMPORT, "it is also an input.", at_output(name))


def misfits(graph: Graph) -> Iterator[Fault]:
    """An input with an open size is the likelier cause of a mismatch, and has a finding of its own."""
    if all(None not in (port.shape or ())[1:] for port in graph.inputs.values()):
        for node, reason in graph.one.misfits.items():
            if node in graph.live:
                effect = may("the model may not load, or may throw an exception.")
                what = f"it is not valid ONNX for one agent: {plain(reason)}."
                yield Fault("graph-invalid", ALL, effect, what, str(node), "{inspect}")


def declarations(graph: Graph) -> Iterator[Fault]:
    together = will(f"the model throws an exception when two agents decide together. {LONE_AGENT}")
    for name, port in graph.inputs.items():
        if port.shape is None:
            yield Fault("input-shape", ALL, NO_IMPORT, "it has no declared shape.", at_input(name), "{inspect}")
        elif len(port.shape) > 1 and port.shape[0] is not None:
            what = f"its first axis, which counts the agents, is fixed at {port.shape[0]}."
            yield Fault("batch-fixed", SENTIS_FROM_2_1, together, what, at_input(name))
        elif port.shape and port.shape[0] is None and not graph.declared[name].type.tensor_type.shape.dim[0].dim_param:
            effect = will("ML-Agents throws an exception. So does the Inspector.")
            yield Fault("batch-unnamed", SENTIS_1_2, effect, "its first axis has no name.", at_input(name))


def opset_domain(graph: Graph) -> Iterator[Fault]:
    if graph.opset >= 13 or "" in {entry.domain for entry in graph.proto.opset_import}:
        return
    for node in graph.nodes:
        if node in graph.live and not node.attributes.keys().isdisjoint(_MOVED.get(node.op, ())):
            what = 'the engine ignores an opset declared under "ai.onnx" and assumes 15, which drops an attribute.'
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


def _culprit(graph: Graph, victim: OnnxNode) -> OnnxNode:
    """The node that lost the batch axis, which may be some way before the one that cannot take the result."""
    node = victim
    while graph.shape(node.output) is not None:
        lost = [
            name for name in node.inputs if name in graph.varying and graph.shape(name) == graph.several.shape(name)
        ]
        source = graph.makers.get(lost[0] if lost else node.input(0))
        if node.op == "Reshape" and (graph.numbers(node.input(1)) or [-1])[0] > 0:
            return node
        if source is None:
            break
        node = source
    return victim


def baked_batch(graph: Graph) -> Iterator[Fault]:
    broken = [node for node in graph.several.misfits if node in graph.live and node not in graph.one.misfits]
    for node in broken[:SEVERAL]:  # each search is as long as the graph
        what = "it fixes the number of agents at one."
        yield Fault("batch-baked", ALL, FAILS_TOGETHER, what, str(_culprit(graph, node)))


def frozen_shapes(graph: Graph) -> Iterator[Fault]:
    """Barracuda answers every Shape node at import, for one agent. That is harmless if the result is only broadcast."""
    if not any(node.op == "Shape" for node in graph.live):
        return
    frozen = graph.sizes(SEVERAL, shapes_from=graph.one)
    for node in graph.nodes:
        if node in graph.live and _breaks(graph, frozen, node):
            what = "it gets the number of agents from a Shape node, and Barracuda fixes that number at 1."
            yield Fault("batch-from-shape", BARRACUDA, FAILS_TOGETHER, what, str(node))
            return


def _breaks(graph: Graph, frozen: InferredShapes, node: OnnxNode) -> bool:
    true_shape = graph.several.shape(node.output)
    if true_shape is None:
        return False
    matters = node.output in graph.outputs or (node.op == "Reshape" and node.input(0) in graph.varying)
    return node in frozen.misfits or (matters and frozen.shape(node.output) not in (None, true_shape))


RULES = (missing_operators, wiring, misfits, declarations, opset_domain, metadata, taken_names)
BATCH_RULES = (baked_batch, frozen_shapes)
