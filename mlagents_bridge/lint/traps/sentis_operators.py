"""Single nodes that Sentis and the Inference Engine reject or misread."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from ...graph.nodes import OnnxNode
from ..faults import (
    INFERENCE_2_2,
    INFERENCE_2_4,
    MAY_BE_WRONG,
    MAY_FAIL,
    MAY_NOT_IMPORT,
    MAY_THROW,
    NO_IMPORT,
    OPTIMISER_FAILS,
    SENTIS,
    SENTIS_1_2,
    SENTIS_2_1,
    SENTIS_TO_2_2,
    THROWS,
    WRONG,
    WRONG_OR_FAILS,
    Fault,
    NodeRules,
)
from ..model_view.graph import Graph

rules = NodeRules()

_ALONE = {"Sum": SENTIS, "Mean": SENTIS_TO_2_2, "Min": SENTIS_1_2, "Max": SENTIS_1_2}
_FOLLOWED = 16  # elements of a tensor whose values the importer follows one by one
FAR_FROM_ZERO = "it normalises raw observations, and loses precision if they are large but vary little."


@rules.on(*_ALONE)
def one_operand(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if len(node.inputs) == 1:
        yield Fault("node-form", _ALONE[node.op], WRONG_OR_FAILS, "the engine needs it to have two operands or more.")


@rules.on("Clip")
def clip(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if graph.is_float(node.output) is False and node.output in graph.varying:
        yield Fault("node-form", SENTIS_1_2, THROWS, "the engine cannot clip integers.")
    elif node.input(2) and not node.input(1):
        yield Fault("node-form", SENTIS_1_2, WRONG, "the engine misreads an upper bound that has no lower bound.")


@rules.on("Gemm")
def gemm_bias(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if node.inputs[2:] == [""]:
        yield Fault("node-form", SENTIS_1_2, NO_IMPORT, "the engine rejects a bias with an empty name.")
    reads = sum(1 + (reader.input(0) == reader.input(1)) for reader in graph.readers[node.output])
    if graph.shape(node.input(2)) == (1,) and (graph.shape(node.output) or (1,))[-1] > 1 and reads > 1:
        yield Fault("node-form", INFERENCE_2_2, MAY_NOT_IMPORT, "its bias is one number, and its result is read twice.")


@rules.on("LayerNormalization")
def layer_norm(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if not node.input(2):
        yield Fault("node-form", SENTIS, NO_IMPORT, "the engine needs it to have a bias.")
    if node.input(0) in graph.inputs:
        yield Fault("precision", SENTIS, MAY_BE_WRONG, FAR_FROM_ZERO)


@rules.on("Softmax", "LogSoftmax", "Hardmax")
def old_softmax(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    shape = graph.shape(node.input(0))
    if graph.opset >= 13 or not shape:
        return
    meant = shape[node.get("axis", 1) :]
    if math.prod(meant) != (meant[:1] if "axis" in node.attributes else shape[-1:] or (1,))[0]:
        yield Fault("axis", SENTIS, WRONG, "it spans several axes in this opset, but the engine uses only one.")


@rules.on("LSTM")
def lstm_outputs(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if len(node.outputs) < 3:
        what = "the engine needs all three of its outputs to be named."
        yield Fault("node-form", SENTIS_2_1 | INFERENCE_2_2, OPTIMISER_FAILS, what)


@rules.on("Transpose")
def two_transposes(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    before = graph.made_by(node.input(0), "Transpose")
    if before and node.output in graph.varying and None in (before.get("perm"), node.get("perm")):
        yield Fault("fusion", SENTIS, OPTIMISER_FAILS, "it follows another Transpose, and one of them has no perm.")


@rules.on("Pad")
def pad_axes(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if node.input(3):
        yield Fault("node-form", SENTIS_1_2, WRONG_OR_FAILS, "the engine does not know its axes input.")


@rules.on("Pad")
def vertical_pad(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    pads = graph.setting(node, "pads", 1) or []
    if node.get("mode") in ("edge", "reflect") and len(pads) == 8 and any(pads) and not (pads[3] or pads[7]):
        what = "it has no left or right pad, which the engine needs in the modes edge and reflect."
        yield Fault("node-form", SENTIS_1_2, MAY_FAIL, what)


@rules.on("Einsum")
def einsum(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    equation = node.get("equation", "").replace(" ", "")
    if len(node.inputs) == 2 and not re.fullmatch(r"(\w{0,6})(\w)(\w),\1\3(\w)->\1\2\4", equation):
        yield Fault("node-form", SENTIS_1_2, MAY_THROW, "the engine fails on an equation that needs a transpose.")


@rules.on("GatherElements")
def gather_elements(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if graph.shape(node.input(0)) != graph.shape(node.input(1)):
        what = "its indices are narrower than its data, so the engine gets only the first agent right."
        yield Fault("index", SENTIS_1_2, MAY_BE_WRONG, what)


@rules.on("Split")
def split_constant(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if graph.is_constant(node.input(0)):
        yield Fault("node-form", SENTIS_1_2, OPTIMISER_FAILS, "the engine cannot split a constant.")


@rules.on("Min")
def partly_constant(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    joins = [join for name in node.inputs if (join := graph.made_by(name, "Concat")) and name in graph.varying]
    small = graph.is_float(node.output) and math.prod(graph.shape(node.output) or ()) <= _FOLLOWED
    if small and any(graph.is_constant(part) for join in joins for part in join.inputs):
        yield Fault("fusion", INFERENCE_2_2, MAY_BE_WRONG, "the importer works out its constant elements wrongly.")


@rules.on("Identity")
def reshaped_output(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    both = node.output in graph.outputs and node.input(0) in graph.outputs
    if both and graph.made_by(node.input(0), "Reshape"):
        yield Fault("outputs-equal", INFERENCE_2_4, MAY_FAIL, "it makes an output by copying a Reshape's output.")
