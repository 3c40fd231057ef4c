"""Barracuda keeps images channels last, and guesses from the nodes around a Conv how the file keeps them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise

from ...graph.nodes import OnnxNode
from ..faults import BARRACUDA, BARRACUDA_2_0, MAY_BE_WRONG, MAY_FAIL, WRONG, Effect, Fault
from ..model_view.graph import Graph

_CONVOLUTIONS = ("Conv", "ConvTranspose", "DepthToSpace", "SpaceToDepth")
_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze")
_FLATTEN_AGAIN = ("Gemm", "MatMul", "Flatten", "Shape")
_ELEMENTWISE = (
    *("Identity", "Cast", "Dropout", "Clip", "Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Neg", "Abs", "Sqrt"),
    *("Relu", "LeakyRelu", "Elu", "Selu", "Tanh", "Sigmoid", "Softplus", "Exp", "Log"),
)
_TO_LAST, _TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
_SWITCHES = "it makes Barracuda assume that the images around it have their channels last"


def _is_transpose(node: OnnxNode, perm: list[int]) -> bool:
    return node.op == "Transpose" and node.get("perm") == perm


def channels_last(graph: Graph) -> Iterator[tuple[OnnxNode, Fault]]:
    """A switch to channels last leaves matrices unharmed. It breaks tensors with three axes, such as the memory."""
    convolutions = [node for node in graph.nodes if node.op in _CONVOLUTIONS and node in graph.live]
    after = graph.spread((node.output for node in convolutions), lambda node: not _is_transpose(node, _TO_LAST))
    before = graph.needed_by(node.input(0) for node in convolutions)
    switches = [
        node
        for node in graph.nodes
        if (node in before and _is_transpose(node, _TO_FIRST))
        or (node.input(0) in after and (_is_transpose(node, _TO_LAST) or _squeezes_image(graph, node)))
    ]
    switched = graph.spread(node.output for node in switches)
    if any(name in switched and graph.rank(name) == 3 for name in graph.outputs):
        effect = Effect("error", "the memory is not carried from one decision to the next.", "actions")
    else:
        effect = Effect(
            "warning", 'the import may warn "model detected as NCHW", and values may be misplaced.', "outputs"
        )
    for node in switches:
        yield node, Fault("channels-last", BARRACUDA, effect, f"{_SWITCHES}.")
    for node in graph.nodes:
        shape = graph.shape(node.input(0)) or ()
        is_switch = node.op == "Flatten" and (graph.readers[node.output] or switches)
        if is_switch and node.input(0) in after and len(shape) == 4:
            permuted = shape[1] > 1 and shape[2] * shape[3] > 1
            what = "after a Conv, the engine flattens the image with its channels last instead of first."
            yield node, Fault("channels-last", BARRACUDA_2_0, WRONG if permuted else effect, what)


def reshaped_like_a_transpose(graph: Graph) -> Iterator[tuple[OnnxNode, Fault]]:
    """The importer judges a Reshape by its sizes alone, and drops one that seems to move the channels."""
    convolutions = [node for node in graph.nodes if node.op in _CONVOLUTIONS and node in graph.live]
    after = graph.spread(node.output for node in convolutions)
    before = graph.needed_by(node.input(0) for node in convolutions)
    for node in graph.nodes:
        old, new = graph.shape(node.input(0)) or (), tuple(graph.shape(node.output) or ())
        if node.op != "Reshape" or node.output not in graph.varying or len(old) not in (3, 4) or tuple(old) == new:
            continue
        a, b, c = (*old[1:], 1)[:3]
        if (node in before and new[1:] == (c, a, b)) or (node.input(0) in after and new[1:] == (b, c, a)):
            what = "its sizes suggest that it only moves an image's channels, so Barracuda may drop it."
            yield node, Fault("channels-last", BARRACUDA, MAY_FAIL, what)


def dropped_flatten(graph: Graph) -> Iterator[tuple[OnnxNode, Fault]]:
    """Barracuda 2.0 removes Flatten and leaves the columns on another axis, trusting a Gemm to flatten them again."""

    def is_blind(node: OnnxNode) -> bool:  # to the axis that the columns lie on
        others = [name for name in node.inputs if name not in graph.varying]
        numbers_only = all(math.prod(graph.shape(name) or ()) == 1 for name in others)
        is_copy = node.op == "Concat" and len(node.inputs) == 1
        return is_copy or (node.op in _ELEMENTWISE and len(set(node.inputs) - set(others)) == 1 and numbers_only)

    flattens = [node for node in graph.nodes if node.op == "Flatten" and node.output in graph.varying]
    askew = graph.spread((node.output for node in flattens if graph.shape(node.output) != (1, 1)), is_blind)
    for node in graph.nodes:
        if not askew.isdisjoint(node.inputs) and node.output not in askew and node.op not in _FLATTEN_AGAIN:
            what = "it reads the result of a Flatten, but the engine drops a Flatten that no Gemm follows."
            yield node, Fault("flatten-dropped", BARRACUDA_2_0, MAY_FAIL, what)


def _squeezes_image(graph: Graph, node: OnnxNode) -> bool:
    return node.op == "Squeeze" and graph.rank(node.input(0)) == 4 and graph.rank(node.output) in (1, 2)


def reshaped_twice(graph: Graph) -> Iterator[tuple[OnnxNode, Fault]]:
    """The optimiser merges the hidden Transposes of two neighbours, and overlooks their other readers."""
    layers = [node for node in graph.nodes if node in graph.live and node.output in graph.varying]
    for pair in pairwise(layers):
        if all(node.op in _RESHAPES for node in pair) and pair[1].input(0) == pair[0].output:
            for node in pair:
                if len(graph.readers[node.output]) > 1:
                    what = "the engine merges it with a neighbouring reshape, although other nodes need its result."
                    yield node, Fault("fusion", BARRACUDA_2_0, MAY_FAIL, what)


def shared_transpose(graph: Graph) -> Iterator[tuple[OnnxNode, Fault]]:
    """The same merge, where one of the two is a Transpose. Other readers, such as an LSTM's two Slices, are safe."""
    what = "several nodes read its result, but Barracuda before 3.0 (ML-Agents 2.0 to 2.2) merges it with one of them."
    for node in graph.nodes:
        readers = [reader.op for reader in graph.readers[node.output]]
        if len(readers) < 2 or node.output not in graph.varying:
            continue
        if node.op == "Transpose" and any(op in (*_RESHAPES, "Transpose") for op in readers):
            shape = graph.shape(node.output) or ()
            is_buffer = node.input(0) in graph.inputs and len(shape) == 3 and 1 not in shape[1:]
            yield node, Fault("fusion", BARRACUDA_2_0, WRONG if is_buffer else MAY_BE_WRONG, what)
        elif node.op in _RESHAPES and "Transpose" in readers:
            yield node, Fault("fusion", BARRACUDA_2_0, MAY_BE_WRONG, what)


PATTERN_RULES = (channels_last, reshaped_like_a_transpose, dropped_flatten, reshaped_twice, shared_transpose)
