"""Read ONNX files. Later code can rely on the names, the tensors and the order of the nodes that come out."""

from __future__ import annotations

import contextlib
import heapq
import os
import re
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from .. import limits
from ..errors import BridgeError, ModelError
from ..files.reading import FileKind, check_size, read_file
from ..text import plain, quoted
from .model import Model, Port, all_nodes, subgraphs
from .parsing import check_text, damaged, parse, side_locations, too_deep, too_many_nodes
from .tensors import all_graphs, all_tensors, check_tensor, find_side_file, load_side_data, make_dense

_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16)
_COPIES = ("Identity", "Cast", "CastLike", "Reshape", "Expand", "Squeeze", "Unsqueeze")
_PLAYED = re.compile(r"(actions?|logits|(\b|_)mu|means?|q_values|recurrent_out)(:0)?$", re.IGNORECASE)


def read_proto(path: Path, side_files: bool = True) -> onnx.ModelProto:
    """The file as it is. With `side_files`, weights kept beside it are loaded into the result."""
    data = read_file(path, FileKind("an ONNX model"))
    proto, size = parse(data, path), len(data)
    del data  # before the side files add to the memory in use
    if side_files:
        load_side_data(proto, path, size)
    return proto


def prepare(proto: onnx.ModelProto, name: str) -> Model:
    """Make a self-contained model ready to compile or run. `proto` is left as it was.

    The result is within the limits, and has no local functions, no sparse tensors and no domain "ai.onnx".
    Every tensor is defined once, before it is used, and holds the data that its shape calls for.
    """
    check_text(proto, plain(name), repair=False)
    if sum(len(graph.node) for graph in all_graphs(proto)) > limits.NODES:
        raise too_many_nodes(plain(name))
    return _prepare(proto, plain(name))


def read_model(path: Path) -> Model:
    """The model in a file, made ready as by `prepare`."""
    return _prepare(read_proto(path), plain(path.name))


def side_files(path: Path) -> tuple[Path, ...]:
    """The files that the model at `path` takes weights from. This never raises: `read_model` reports any fault."""
    found = []
    with contextlib.suppress(OSError, ValueError, BridgeError):
        if os.path.isfile(path) and os.path.getsize(path) <= limits.MODEL_BYTES:
            for location in dict.fromkeys(side_locations(path)):
                found.append(find_side_file(location, path))
    return tuple(dict.fromkeys(found))


def nan_weights(model: Model) -> list[str]:
    """The names of the stored tensors that hold a NaN.

    A lone scalar does not count. Nor does a fallback of Where, since JAX writes `Where(count > 0, variance, NaN)`.
    """
    names = [name for name, array in model.weights.items() if np.isnan(array.min())]
    for name, tensor in all_tensors(model.proto):
        if tensor.data_type in _FLOATS and tensor.dims and np.isnan(numpy_helper.to_array(tensor)).any():
            names.append(name)
    return [name for name in names if not _is_fallback(model.proto, name)]


def _is_fallback(proto: onnx.ModelProto, name: str) -> bool:
    copies, chosen = {name}, False
    for graph in all_graphs(proto):
        for node in (node for node in graph.node if not copies.isdisjoint(node.input)):
            if node.op_type in _COPIES:
                copies.update(node.output)
            elif node.op_type == "Where" and node.input[0] not in copies:
                chosen = True
            else:
                return False
    return chosen


def _prepare(whole: onnx.ModelProto, name: str) -> Model:
    if not whole.graph.output:
        raise ModelError(
            f"{name} has no outputs.", place=name, fix="Export the policy again, so that it returns actions."
        )
    if not whole.opset_import:  # written after the graph, so it is the first thing that a file loses
        problem = f"{name} names no opset, so it is probably cut short (truncated)."
        raise ModelError(problem, place=name, fix="Copy or export it again.")
    check_size(sum(check_tensor(tensor, label, name) for label, tensor in all_tensors(whole)), name)
    _check_distinct(whole.graph.initializer, name)  # among the weights, one would silently replace the other
    model = Model.of(whole)  # a copy, which the rest may change
    _name_default_domain(model.proto)
    had_sparse = make_dense(model.proto, name)
    if model.proto.functions:
        from .functions import inline_functions

        inline_functions(model.proto, name)
    _drop_idle_outputs(model.proto.graph, name)
    for tensor, user in _sort_nodes(model.proto.graph, name, 0).items():
        raise damaged(name, f"{user} needs the tensor {quoted(tensor)}, which nothing provides")
    if not had_sparse:
        return model
    _check_distinct((*whole.graph.initializer, *(sparse.values for sparse in whole.graph.sparse_initializer)), name)
    dense = Model.of(model.proto)
    return Model(dense.proto, {**model.weights, **dense.weights})


def _name_default_domain(proto: onnx.ModelProto) -> None:
    """The standard operators have two spellings of their domain. Keep the empty one."""
    nodes = (node for graph in all_graphs(proto) for node in graph.node)
    imports = (entry for owner in (proto, *proto.functions) for entry in owner.opset_import)
    for part in (*nodes, *imports, *proto.functions):
        if part.domain == "ai.onnx":
            part.domain = ""


def _drop_idle_outputs(graph: onnx.GraphProto, name: str) -> None:
    """Leave out the outputs that nothing makes, as in some of ML-Agents' own exports."""
    made = _makers(graph, name)
    kept = [value for value in graph.output if value.name in made]
    unmade = [Port.of(value) for value in graph.output if value.name not in made]
    if kept and unmade and not _may_need(graph, unmade):
        del graph.output[:]
        graph.output.extend(kept)


def _may_need(graph: onnx.GraphProto, unmade: list[Port]) -> bool:
    """Whether one may be the action, or the memory. Without it, the critic could be played, or the agent forget."""
    shapes = [Port.of(value).shape for value in graph.input]
    memories = [shape for shape in shapes if len(shapes) > 1 and len(shape or ()) > 1]
    used = {value.name for value in graph.output}.union(*(node.input for node in all_nodes(graph)))
    was_renamed = any(node.input and used.isdisjoint(node.output) for node in graph.node)  # a result leads nowhere
    return was_renamed or any(_PLAYED.search(port.name) or port.shape in memories for port in unmade)


def _sort_nodes(graph: onnx.GraphProto, name: str, depth: int) -> dict[str, str]:
    """Sort a graph and its subgraphs in place, since some graph editors leave them unsorted. A sound order is kept.

    Returns the tensors that the graph takes from outside, each with a description of one node that uses it.
    """
    if depth > limits.NESTING:
        raise too_deep(name)
    nodes = list(graph.node)
    makers = _makers(graph, name)
    outside = {value.name: "an output" for value in graph.output if value.name not in makers}
    needs: list[set[int]] = []
    for node in nodes:
        used = [tensor for tensor in node.input if tensor]
        for inner in subgraphs(node):
            used += _sort_nodes(inner, name, depth + 1)
        outside.update({tensor: _describe(node) for tensor in used if tensor not in makers})
        needs.append({makers.get(tensor, -1) for tensor in used} - {-1})
    if any(max(needed, default=-1) >= index for index, needed in enumerate(needs)):
        try:
            TopologicalSorter(dict(enumerate(needs))).prepare()
        except CycleError as error:
            stuck = _describe(nodes[min(error.args[1])])
            raise damaged(name, f"{stuck} depends on its own result (a cycle)") from None
        del graph.node[:]
        graph.node.extend(nodes[index] for index in run_order(needs))
    return outside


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


def _makers(graph: onnx.GraphProto, name: str) -> dict[str, int]:
    """The index of the node that makes each tensor, or -1 for an input or an initializer."""
    _check_distinct(graph.input, name)
    _check_distinct(graph.initializer, name)  # apart, since one name may be both
    makers = {value.name: -1 for value in (*graph.input, *graph.initializer)}
    for index, node in enumerate(graph.node):
        for tensor in filter(None, node.output):
            if tensor in makers:
                raise damaged(name, f"the graph defines the tensor {quoted(tensor)} twice")
            makers[tensor] = index
    return makers


def _check_distinct(values: Iterable[onnx.TensorProto | onnx.ValueInfoProto], name: str) -> None:
    seen: set[str] = set()
    for value in values:
        if value.name in seen:
            raise damaged(name, f"the graph defines the tensor {quoted(value.name)} twice")
        seen.add(value.name)


def _describe(node: onnx.NodeProto) -> str:
    return f"the {plain(node.op_type[:80])} node {quoted((node.name or next(iter(node.output), ''))[:200])}"
