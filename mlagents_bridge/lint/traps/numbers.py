"""Casts and random operators, on which both Barracuda and Sentis depart from ONNX."""

from __future__ import annotations

from collections.abc import Iterator

from onnx import TensorProto

from ...graph.nodes import OnnxNode
from ...unity import contract
from ..faults import (
    ALL,
    BARRACUDA,
    BARRACUDA_3_0,
    MAY_BE_WRONG,
    MAY_FAIL,
    SENTIS,
    SENTIS_1_2,
    SENTIS_FROM_2_1,
    Effect,
    Fault,
    NodeRules,
)
from ..model_view.graph import FLOATS, RANDOM, Graph

rules = NodeRules()

_RESHAPES = ("Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "Cast")
_MOVES = frozenset((*_RESHAPES, "Slice", "Split", "Gather", "Concat", "Tile", "Expand"))
_NARROW = (TensorProto.UINT8, TensorProto.INT8, TensorProto.UINT16, TensorProto.INT16)


def _made_of(graph: Graph, seeds: set[str], keeps: frozenset[str]) -> set[str]:
    """The seeds, and every tensor that the operators in `keeps` compute from seeds alone."""
    for node in graph.nodes:
        operands = node.inputs if node.op == "Concat" or node.op not in _MOVES else node.inputs[:1]
        if node.op in keeps and seeds.issuperset(operands):
            seeds.update(node.outputs)
    return seeds


def _known_values(graph: Graph) -> tuple[set[str], set[str]]:
    """The tensors that hold only 0 and 1, and those that hold only whole numbers."""
    flags = {name for name in graph.inputs if name.removesuffix(":0") == contract.ACTION_MASKS}
    whole = set()
    for name, tensor in graph.one.tensors.items():
        numbers, is_cast = graph.numbers(name), graph.made_by(name, "Cast")
        if (tensor.dtype == TensorProto.BOOL and not is_cast) or (numbers and set(numbers) <= {0, 1}):
            flags.add(name)
        elif (tensor.dtype not in FLOATS and not is_cast) or (numbers and all(number % 1 == 0 for number in numbers)):
            whole.add(name)
    whole.update(node.output for node in graph.nodes if node.op in ("Floor", "Ceil", "Round", "Sign", "Shape"))
    flags = _made_of(graph, flags, _MOVES | {"Mul", "Min", "Max"})
    return flags, _made_of(graph, whole | flags, _MOVES | {"Add", "Sub", "Mul", "Min", "Max", "Neg", "Abs"})


def _only_indexes_a_table(graph: Graph, node: OnnxNode) -> bool:
    """Barracuda's Gather cuts off the fraction itself."""
    is_read = [reader.op == "Gather" and graph.is_constant(reader.input(0)) for reader in graph.readers[node.output]]
    return all(is_read) and node.output not in graph.outputs


def casts(graph: Graph) -> Iterator[tuple[OnnxNode, Fault]]:
    """Barracuda's Cast does nothing. Sentis knows only float32 and int32, and treats bool as int32."""
    found = [node for node in graph.nodes if node.op == "Cast"]
    flags, whole = _known_values(graph) if found else (set(), set())
    for node in found:
        to, source = node.get("to"), node.input(0)
        if source in flags or to == graph.dtype(source):
            continue
        if to == TensorProto.BOOL:
            yield node, Fault("cast", ALL, MAY_BE_WRONG, "the engine does not turn nonzero values into 1.")
        elif to not in FLOATS and source not in whole and not _only_indexes_a_table(graph, node):
            yield node, Fault("cast", BARRACUDA, MAY_BE_WRONG, "Barracuda does not cut off the fraction.")
        if to in (*_NARROW, TensorProto.FLOAT16, TensorProto.BFLOAT16):
            yield node, Fault("cast", ALL, MAY_BE_WRONG, "the engine ignores a cast to fewer than 32 bits.")


def dropped_casts(graph: Graph) -> Iterator[tuple[OnnxNode, Fault]]:
    chosen = graph.spread(
        (node.output for node in graph.nodes if node.op in ("ArgMax", "ArgMin")),
        lambda node: node.op in _MOVES and not graph.is_float(node.output),
    )
    for node in graph.nodes:
        if node.op == "Cast" and node.get("to") in FLOATS and node.input(0) in chosen:
            yield node, Fault("cast", SENTIS_1_2, MAY_FAIL, "the engine drops a Cast to float that follows ArgMax.")


@rules.on("Div")
def integer_division(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if graph.is_float(node.output) is False and node.output in graph.varying:
        yield Fault("cast", BARRACUDA, MAY_BE_WRONG, "Barracuda divides integers as floats, and keeps the fraction.")


@rules.on("RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike")
def noise(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    frozen = node.op.endswith("Like") and node.input(0) not in graph.varying
    if frozen:
        effect = Effect("error", "every agent gets the same noise at every decision.", "actions")
        yield Fault("noise-frozen", BARRACUDA, effect, "Barracuda draws this noise only once, at import.")
    else:
        effect = Effect(
            "warning", "the first agent's sampled actions are biased. Deterministic ones are right.", "actions"
        )
        yield Fault("noise-biased", BARRACUDA_3_0, effect, "the first values of each draw are not evenly random.")
    if not node.op.endswith("Like") or graph.is_constant(node.input(0)):
        effect = Effect("warning", "all agents get the same noise.", "actions")
        yield Fault("noise-shared", SENTIS if frozen else ALL, effect, "it draws one sample for all the agents.")


@rules.on("Multinomial")
def sampled_probabilities(graph: Graph, node: OnnxNode) -> Iterator[Fault]:
    if graph.made_by(node.input(0), "Softmax"):
        effect = Effect("warning", "unlikely actions are drawn far too often.", "actions")
        yield Fault("noise-biased", ALL, effect, "it needs logits, but gets probabilities.", fix="{inspect}")


def merged_draws(graph: Graph) -> Iterator[tuple[OnnxNode, Fault]]:
    """Sentis merges equal nodes. From 2.1 on, it spares random ones that have no seed."""
    seen = set()
    for node in graph.nodes:
        if node.op in RANDOM and node in graph.live:
            key = node.op, tuple(node.inputs), str(sorted(node.attributes.items()))
            if key in seen:
                engines = SENTIS_1_2 | (SENTIS_FROM_2_1 if "seed" in node.attributes else frozenset())
                effect = Effect("warning", "two values that should be independent are equal.", "actions")
                yield node, Fault("noise-shared", engines, effect, "the engine merges it with an equal random node.")
            seen.add(key)


PATTERN_RULES = (casts, dropped_casts, merged_draws)
