"""Barracuda's operators that pick, move or reduce along an axis, and a few that are wrong for some values."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ...graph.nodes import REDUCTIONS, OnnxNode
from ..faults import (
    BARRACUDA,
    BARRACUDA_2_0,
    BARRACUDA_3_0,
    MAY_BE_WRONG,
    MAY_FAIL,
    MAY_THROW,
    NO_IMPORT,
    THROWS,
    WRONG,
    WRONG_OR_FAILS,
    Fault,
    NodeRules,
)
from ..model_view.graph import Graph
from .barracuda_weights import is_hidden

rules = NodeRules()

_SOFTPLUS_SAFE = 85
_INDEX_AXES = Fault("index", BARRACUDA_2_0, MAY_FAIL, "its indices have several axes, which the engine mixes up.")


@rules.on(*REDUCTIONS)
def reduced_axes(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    axes, shape = graph.setting(node, "axes", 1), graph.shape(node.input(0))
    if node.input(1):
        if not (axes and shape and [axis % len(shape) for axis in axes] == [0]):
            what = "the engine ignores its axes input, and reduces across the agents."
            yield Fault("axis", BARRACUDA_2_0, WRONG_OR_FAILS, what)
        if is_hidden(graph, node.input(1)):
            yield Fault("constant-hidden", BARRACUDA_3_0, NO_IMPORT, "its axes come from another node.")
    elif not axes and (shape is None or len(shape) > 1):
        yield Fault("axis", BARRACUDA, WRONG_OR_FAILS, "it names no axes, so Barracuda reduces only the first.")
    if axes and len(axes) > 1 and not node.get("keepdims", 1) and not (len(axes) == 2 and 0 <= axes[0] < axes[1]):
        what = "with keepdims=0, Barracuda can reduce only two axes. They must be positive and in rising order."
        yield Fault("axis", BARRACUDA, WRONG_OR_FAILS, what)


@rules.on("Softmax", "LogSoftmax")
def softmax_axis(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    """Barracuda takes one axis, 1 unless told otherwise. Before opset 13, ONNX takes all axes from that one on."""
    shape = graph.shape(node.input(0))
    if not shape or len(shape) < 3:
        return
    axis = node.get("axis", -1 if graph.opset >= 13 else 1) % len(shape)
    meant = {axis} if graph.opset >= 13 else set(range(axis, len(shape)))
    wide = {index for index, size in enumerate(shape) if size > 1}
    right = meant & wide == {node.get("axis", 1) % len(shape)} & wide
    what = "Barracuda normalises along other axes than the file means."
    if node.op == "Softmax":
        yield Fault("axis", frozenset() if right else BARRACUDA, WRONG, what)
        return
    yield Fault("axis", frozenset() if right else BARRACUDA_3_0, WRONG, what)
    if meant & wide != wide - {0}:  # 2.0 takes all that an agent has
        yield Fault("axis", BARRACUDA_2_0, WRONG, what)


@rules.on("Squeeze", "Unsqueeze")
def squeezed_axes(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if node.input(1):
        yield Fault("node-form", BARRACUDA_2_0, NO_IMPORT, "the engine cannot take its axes as an input.")
    elif "axes" not in node.attributes:
        yield Fault("node-form", BARRACUDA, NO_IMPORT, "Barracuda needs it to name its axes.")


@rules.on("Reshape")
def lost_height(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    """Only a Conv after it is known to go wrong. A node that treats all elements alike may not notice."""
    shape = graph.shape(node.output) or ()
    if node.output in graph.varying and len(shape) == 4 and shape[1] == shape[3] == 1 < shape[2]:
        convolved = any(reader.op == "Conv" for reader in graph.readers[node.output])
        what = "it makes an image with one channel and one column, whose height Barracuda loses."
        yield Fault("height-lost", BARRACUDA, WRONG_OR_FAILS if convolved else MAY_FAIL, what)


@rules.on("Split")
def split(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if "split" not in node.attributes:
        yield Fault("node-form", BARRACUDA, NO_IMPORT, 'Barracuda needs its sizes in the attribute "split".')
    readers = [reader.op for name in node.outputs[1:] for reader in graph.readers[name]]
    if "split" in node.attributes and {"ArgMax", "ArgMin", "MatMul", *REDUCTIONS}.intersection(readers):
        what = "Barracuda can pass only its first output straight to an ArgMax, a MatMul or a reduction."
        yield Fault("node-form", BARRACUDA, NO_IMPORT, what)


@rules.on("Slice")
def slices(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if len(node.inputs) == 4 and any(is_hidden(graph, name) for name in node.inputs[1:3]):
        yield Fault("node-form", BARRACUDA, THROWS, "its bounds are computed, so Barracuda needs its steps too.")
    steps, shape = graph.numbers(node.input(4)) or [1], graph.shape(node.input(0))
    if min(steps) < 0:
        yield Fault("index", BARRACUDA, WRONG_OR_FAILS, "Barracuda cannot step backwards.")
    elif 0 in (graph.shape(node.output) or ()):
        yield Fault("index", BARRACUDA, MAY_FAIL, "its result is empty, and Barracuda takes the whole axis.")
    elif max(steps) > 1 and shape:
        starts, ends, axes = (graph.numbers(node.input(index)) or () for index in (1, 2, 3))
        cuts = zip(starts, ends, axes or range(len(steps)), steps, strict=False)
        if any(len(range(shape[axis])[start:end]) % step for start, end, axis, step in cuts):
            what = "its step does not divide its range, so the engine can lose the last value."
            yield Fault("index", BARRACUDA_3_0, MAY_FAIL, what)


@rules.on("Gather")
def gathered(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    indices = node.input(1)
    if node.input(0) in graph.varying and min(graph.numbers(indices) or [0]) < 0:
        yield Fault("index", BARRACUDA, WRONG, "Barracuda does not count a negative index from the end.")
    is_table = graph.is_constant(node.input(0)) and graph.rank(node.input(0)) == 2 and not node.get("axis", 0)
    is_reshaped = {reader.op for reader in graph.readers[node.output]} == {"Reshape"}
    if indices in graph.varying and (graph.rank(indices) or 0) > (2 if is_table and is_reshaped else 1):
        yield _INDEX_AXES


@rules.on("OneHot")
def one_hot(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if any(value % 1 for value in graph.numbers(node.input(2)) or ()):
        yield Fault("node-form", BARRACUDA, WRONG, "Barracuda cuts its on and off values to whole numbers.")
    if (graph.rank(node.input(0)) or 0) > 1:
        yield _INDEX_AXES


@rules.on("Where")
def narrow_condition(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    condition, result = (graph.several.shape(name) for name in (node.input(0), node.output))
    if condition is not None and result and condition != result and node.output in graph.varying:
        engines = BARRACUDA_2_0 if node.input(0) not in graph.varying else BARRACUDA
        yield Fault("broadcast", engines, MAY_FAIL, "its condition is smaller than its result.")


@rules.on("Add", "Sub", "Mul", "Div")
def plane_constant(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    planes = [name for name in node.inputs if graph.is_constant(name) and graph.rank(name) == 2]
    if graph.rank(node.output) == 4 and any(math.prod(graph.shape(name) or ()) > 1 for name in planes):
        yield Fault("broadcast", BARRACUDA_2_0, MAY_THROW, "it applies a constant with two axes to an image.")


@rules.on("Pad")
def pad(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    pads, rank = graph.setting(node, "pads", 1) or [], graph.rank(node.input(0))
    if node.input(3):
        yield Fault("node-form", BARRACUDA, NO_IMPORT, "Barracuda does not know its axes input.")
    elif rank not in (4, None):
        yield Fault("node-form", BARRACUDA, WRONG_OR_FAILS if rank == 2 else MAY_FAIL, "Barracuda pads only images.")
    elif any(pads[:2] + pads[4:6]):
        yield Fault("node-form", BARRACUDA_2_0, WRONG_OR_FAILS, "the engine pads only height and width.")
    if node.input(2) and not graph.is_all(node.input(2), 0):
        yield Fault("node-form", BARRACUDA_2_0, WRONG, "the engine pads with 0 when the value is an input.")


@rules.on("Transpose")
def unsaid_order(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if "perm" not in node.attributes and node.input(0) not in graph.stored:
        yield Fault("node-form", BARRACUDA, WRONG_OR_FAILS, "it has no perm, so Barracuda leaves the axes as they are.")


@rules.on("Shape")
def shape_of_constant(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if node.input(0) in graph.stored:
        yield Fault("node-form", BARRACUDA, THROWS, "Barracuda loses the shape of a constant.")


@rules.on("TopK")
def top_k(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if "k" in node.attributes:
        yield Fault("node-form", BARRACUDA, THROWS, "Barracuda needs k as an input.")


@rules.on("ScatterND")
def scatter(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    yield Fault("node-form", BARRACUDA_3_0, MAY_THROW, "this operator failed in its only test on this engine.")


@rules.on("Resize", "Upsample")
def resize(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    before, after = graph.shape(node.input(0)) or (), graph.shape(node.output) or ()
    if not node.input(3) and any(new % max(old, 1) for old, new in zip(before, after, strict=False)):
        yield Fault("node-form", BARRACUDA, MAY_FAIL, "Barracuda scales only by whole factors.")
    elif node.op == "Upsample" and node.get("mode") in ("linear", "bilinear"):
        yield Fault("node-form", BARRACUDA, MAY_BE_WRONG, "Barracuda blends its pixels differently from ONNX.")


def _upper_bound(graph: Graph, name: str) -> float:
    if clip := graph.made_by(name, "Clip"):
        return max(graph.numbers(clip.input(2)) or [clip.get("max", math.inf)])
    if least := graph.made_by(name, "Min"):
        return min(max(graph.numbers(operand) or [math.inf]) for operand in least.inputs)
    return 1 if graph.made_by(name, "Tanh", "Sigmoid") else math.inf


@rules.on("Softplus")
def overflow(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    squashed = {reader.op for reader in graph.readers[node.output]} == {"Tanh"}  # as in Mish: infinity gives 1
    if not squashed and _upper_bound(graph, node.input(0)) > _SOFTPLUS_SAFE:
        what = f"Barracuda gives infinity for values above {_SOFTPLUS_SAFE}."
        yield Fault("precision", BARRACUDA, MAY_BE_WRONG, what)


@rules.on("LeakyRelu")
def steep_leak(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if node.get("alpha", 0) > 1:
        yield Fault("node-form", BARRACUDA, MAY_THROW, "with Inference Device set to CPU, alpha must not be above 1.")
