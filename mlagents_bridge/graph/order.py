"""Put nodes in an order in which they can run. ONNX asks for that, but graph editors do not all keep it."""

from __future__ import annotations

import contextlib
import heapq
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

import onnx

from .. import limits
from ..errors import ModelError
from ..text import plain, quoted
from . import wire
from .model import subgraphs

_AGAIN = "The file is damaged, or was edited by hand: export it again."


def sort_nodes(graph: onnx.GraphProto, name: str) -> None:
    """Sort the graph and its subgraphs in place. A sound order is kept as it is."""
    for tensor, user in _sort(graph, name, 0).items():
        raise ModelError(f"{name}: {user} needs the tensor {quoted(tensor)}, which nothing provides. {_AGAIN}")


def check_distinct(values: Iterable[onnx.TensorProto | onnx.ValueInfoProto], name: str) -> None:
    seen: set[str] = set()
    for value in values:
        if value.name in seen:
            raise _twice(value.name, name)
        seen.add(value.name)


def _sort(graph: onnx.GraphProto, name: str, depth: int) -> dict[str, str]:
    """Returns the tensors that the graph takes from outside, each with a description of one user."""
    if depth > limits.NESTING:
        raise wire.too_deep(name)
    nodes = list(graph.node)
    makers = _makers(graph, name)
    outside = {value.name: "an output" for value in graph.output if value.name not in makers}
    needs: list[set[int]] = []
    for node in nodes:
        used = [tensor for tensor in node.input if tensor]
        for inner in subgraphs(node):
            used += _sort(inner, name, depth + 1)
        outside.update({tensor: _describe(node) for tensor in used if tensor not in makers})
        needs.append({makers.get(tensor, -1) for tensor in used} - {-1})
    if any(max(needed, default=-1) >= index for index, needed in enumerate(needs)):
        try:
            TopologicalSorter(dict(enumerate(needs))).prepare()
        except CycleError as error:
            stuck = _describe(nodes[min(error.args[1])])
            raise ModelError(f"{name}: {stuck} depends on its own result, so the graph has a cycle. {_AGAIN}") from None
        del graph.node[:]
        graph.node.extend(nodes[index] for index in run_order(needs))
    return outside


def _makers(graph: onnx.GraphProto, name: str) -> dict[str, int]:
    """The index of the node that makes each tensor, or -1 for an input or an initializer."""
    check_distinct(graph.input, name)
    check_distinct(graph.initializer, name)  # apart, since one name may be both
    makers = {value.name: -1 for value in (*graph.input, *graph.initializer)}
    for index, node in enumerate(graph.node):
        for tensor in filter(None, node.output):
            if tensor in makers:
                raise _twice(tensor, name)
            makers[tensor] = index
    return makers


def run_order(needs: list[set[int]]) -> list[int]:
    """The indices of the nodes that can run, earliest first. One that needs a cycle or the index -1 is left out."""
    sorter = TopologicalSorter(dict(enumerate(needs)))
    with contextlib.suppress(CycleError):  # the nodes that do not wait on the cycle are still handed out
        sorter.prepare()
    ready, order = sorted(index for index in sorter.get_ready() if index >= 0), []
    while ready:
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
    return order


def _twice(tensor: str, name: str) -> ModelError:
    return ModelError(f"{name} defines the tensor {quoted(tensor)} twice. {_AGAIN}")


def _describe(node: onnx.NodeProto) -> str:
    return f"the {plain(node.op_type[:80])} node {quoted((node.name or next(iter(node.output), ''))[:200])}"
