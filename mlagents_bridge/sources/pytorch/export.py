"""Export a torch module to an ONNX graph, with the input and output names that the caller chooses."""

from __future__ import annotations

import importlib.util
import inspect
import io
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import torch

from ...errors import ModelError
from ...graph.model import all_nodes, subgraphs
from ...text import reason

_OPSET = 17  # the first with LayerNormalization


def export(module: Any, examples: Mapping[str, Any], outputs: Sequence[str], name: str) -> onnx.ModelProto:
    """`module(*examples.values())` returns one tensor for each of `outputs`. Call this inside `undisturbed`."""
    # The exporters refuse or change some names, numbers among them, so they get neutral ones.
    inputs = {f"mla_input_{i}": key for i, key in enumerate(examples)}
    results = {f"mla_output_{i}": key for i, key in enumerate(outputs)}
    names = {"input_names": list(inputs), "output_names": list(results)}
    exporters = [_by_tracing, _by_script_tracing] + ([_by_dynamo] if importlib.util.find_spec("onnxscript") else [])
    causes = []
    for exporter in exporters:
        try:
            proto = exporter(module, tuple(example.clone() for example in examples.values()), names)
        except Exception as error:
            causes.append(reason(error))
            continue
        _declare_inputs(proto.graph, dict(zip(inputs, examples.values(), strict=True)))
        _rename(proto.graph, {**inputs, **results})
        _strip_paths(proto)
        return proto
    problem = f"{name} cannot be exported to ONNX by torch: {causes[0]}."
    fix = "Write that part of the module with other torch operations."
    if _by_dynamo not in exporters:
        fix = 'Run "pip install onnxscript" and try again, so that torch\'s newer exporter is tried too.'
    raise ModelError(problem, "cannot-export", place=name, fix=fix)


def _by_tracing(module: Any, args: tuple, names: dict[str, list[str]]) -> onnx.ModelProto:
    file = io.BytesIO()
    choice = {"dynamo": False} if "dynamo" in inspect.signature(torch.onnx.export).parameters else {}
    torch.onnx.export(module, args, file, opset_version=_OPSET, **names, **choice)
    return onnx.load_from_string(file.getvalue())


def _by_script_tracing(module: Any, args: tuple, names: dict[str, list[str]]) -> onnx.ModelProto:
    """Trace first, because the exporter's own tracer does not enter a module's TorchScript parts."""
    return _by_tracing(torch.jit.trace(module, args, check_trace=False), args, names)


def _by_dynamo(module: Any, args: tuple, names: dict[str, list[str]]) -> onnx.ModelProto:
    return torch.onnx.export(module, args, dynamo=True, verbose=False, **names).model_proto


def _declare_inputs(graph: onnx.GraphProto, examples: Mapping[str, Any]) -> None:
    """The exporter leaves out inputs that no output needs, but the agent still has those sensors."""
    del graph.input[:]
    for name, example in examples.items():
        graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, list(example.shape)))


def _rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    """If another tensor already has one of the new names, that tensor is renamed too."""
    names = {**{new: f"mla_inner_{i}" for i, new in enumerate(names.values())}, **names}
    for inner in _graphs(graph):
        for value in (*inner.input, *inner.output, *inner.value_info, *inner.initializer):
            value.name = names.get(value.name, value.name)
        for node in inner.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]


def _strip_paths(proto: onnx.ModelProto) -> None:
    """torch records stack traces, with the paths of the user's files."""
    parts: list[Any] = [node for function in proto.functions for node in all_nodes(function)]
    for graph in _graphs(proto.graph):
        parts += [graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for part in parts:
        part.ClearField("doc_string")
        if hasattr(part, "metadata_props"):
            part.ClearField("metadata_props")


def _graphs(graph: onnx.GraphProto) -> list[onnx.GraphProto]:
    return [graph, *(inner for node in all_nodes(graph) for inner in subgraphs(node))]
