"""Barracuda keeps images channels last, and guesses from the nodes around a Conv how the file keeps them."""

from __future__ import annotations

from collections.abc import Iterator

from ..faults import BARRACUDA, BARRACUDA_2_0, MAY_BE_WRONG, WRONG, Effect, Fault
from ..subject.graph import Graph
from ..subject.nodes import Node

_CONVOLUTIONS = ("Conv", "ConvTranspose", "DepthToSpace", "SpaceToDepth")
_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze")
_TO_LAST, _TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
_SWITCHES = "it makes the importer treat the tensors around it as channels last"


def _is_transpose(node: Node, perm: list[int]) -> bool:
    return node.op == "Transpose" and node.get("perm") == perm


def channels_last(graph: Graph) -> Iterator[tuple[Node, Fault]]:
    """Matrices come through the switch unharmed. A tensor with three axes, as the memory is, does not."""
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
            what = "after a Conv, the engine flattens by height, width, channel, and not by channel first."
            yield node, Fault("channels-last", BARRACUDA_2_0, WRONG if permuted else effect, what)


def _squeezes_image(graph: Graph, node: Node) -> bool:
    return node.op == "Squeeze" and graph.rank(node.input(0)) == 4 and graph.rank(node.output) in (1, 2)


def reshaped_twice(graph: Graph) -> Iterator[tuple[Node, Fault]]:
    """The optimiser merges the hidden Transposes of two neighbours, and overlooks the first one's other readers."""
    layers = [node for node in graph.nodes if node in graph.live and node.output in graph.varying]
    for node, following in zip(layers, layers[1:], strict=False):
        chained = node.op in _RESHAPES and following.op in _RESHAPES and following.input(0) == node.output
        if chained and len(graph.readers[node.output]) > 1:
            what = "the next node reshapes its result again, which reorders it for its other readers."
            yield node, Fault("fusion", BARRACUDA_2_0, MAY_BE_WRONG, what)


SWEEPS = (channels_last, reshaped_twice)
