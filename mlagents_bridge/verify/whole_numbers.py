"""Find whole numbers that the source computes exactly, and that are too large for the result's float32."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import onnx

from ..graph.nodes import node_place
from ..graph.runtime import RunError
from ..report import Finding, warning
from .decisions import Decisions
from .reference import ReferencePolicy, SourceRun
from .source import attribute

EXACT = 2**24
_REACHES = (10, 100, 1000)  # how large a cell, a count or an id in an observation may well be
# For these, an operand's last digit matters. A large number that only becomes a float is rounded in the source too.
_NEED_EVERY_DIGIT = ("Mod", "Div", "Sub", "Equal", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Cast")
_NOT_EXACT = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16, onnx.TensorProto.BOOL)
_NARROW = (onnx.TensorProto.INT8, onnx.TensorProto.UINT8, onnx.TensorProto.INT16, onnx.TensorProto.UINT16)


def large_whole_numbers(reference: ReferencePolicy, run: SourceRun) -> Iterator[Finding]:
    """The evidence is a run of the source in which such a number occurs."""
    readers = _readers_of_whole_numbers(reference)
    if not readers:
        return
    graph = reference.graph.showing(list(readers))
    for when, decisions in _trials(reference, run):
        with suppress(RunError):  # an index may leave its table
            inputs = [want.inputs for agents in reference.play(decisions) for want in agents]
            sizes = [(_largest(found[name]), name) for found in graph.run(inputs, None) for name in readers]
            size, name = max(sizes)
            if size > EXACT:
                node = readers[name]
                yield warning(
                    "whole-numbers-too-large",
                    f"this node reads whole numbers as large as {size:,.0f} {when}. Unity computes in float32, which "
                    f"is exact only up to {EXACT:,} (2^24), so the agent can then act wrongly.",
                    place=node_place(node),
                    fix="Compute that hash or index in the agent's C# code and observe it. Or keep the numbers small: "
                    "take a remainder after each product, or clip the observation in the spec to its real range.",
                )
                return


def _trials(reference: ReferencePolicy, run: SourceRun) -> Iterator[tuple[str, Decisions]]:
    yield "for the test observations", run.decisions
    for reach in _REACHES:
        yield f"when observations reach {reach}", run.decisions.reaching(reference.hints.ranges, reach)


def _largest(x: np.ndarray) -> float:
    is_whole = x.dtype.kind in "iu" or (x.dtype == np.float64 and bool((x % 1 == 0).all()))
    return float(np.abs(x.astype(float)).max(initial=0)) if is_whole else 0.0


def _readers_of_whole_numbers(reference: ReferencePolicy) -> dict[str, onnx.NodeProto]:
    """The tensors that may hold whole numbers made from the observations, each with a node that needs them exact."""
    bindings = reference.plan.bindings
    observed = set(bindings)
    readers: dict[str, onnx.NodeProto] = {}
    exact = {name for name, binding in bindings.items() if binding.dtype.kind in "iu" or binding.dtype == np.float64}
    for node in reference.graph.makers.values():
        op, to = node.op_type, attribute(node, "to", None)
        if observed.isdisjoint(node.input) or op in ("Shape", "Size"):
            continue
        observed.update(node.output)
        if to in _NOT_EXACT:
            continue
        operands = [name for name in node.input if name in exact]
        if op in _NEED_EVERY_DIGIT and to in (None, *_NARROW):  # a Cast to a narrow type takes a remainder
            readers |= dict.fromkeys(operands, node)
        if operands or op in ("Cast", "ArgMax", "ArgMin"):
            exact.update(node.output)
    return readers
