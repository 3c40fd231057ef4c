"""Walk the source graph for one agent, calling an operator's function for each node."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from .. import limits
from ..errors import CompileError, LimitError
from ..graph.model import Model, all_nodes, subgraphs
from ..graph.pruning import evaluate, needed_nodes, reads
from ..report import Progress
from ..text import plain, quoted
from .operators.registry import OPERATORS, Call, find
from .trace.values import Trace, Traced, Unsupported, Value

_SHOWN = 5  # nodes named for each reason
_MISFITS = (ValueError, IndexError, TypeError, KeyError, AttributeError, ArithmeticError)  # numpy, on a broken graph


@dataclass(frozen=True)
class Refused:
    """Stands for the result of a node that cannot be compiled, so that the walk can go on and find the others."""


class _AlreadyRefusedError(Exception):
    """A subgraph's node was refused, and has been listed."""


class Interpreter:
    """With `noisy`, random operators draw from `epsilon`; without it, they give their greedy value."""

    def __init__(self, trace: Trace, model: Model, rows: int, noisy: bool, progress: Progress | None = None) -> None:
        self.refusals: dict[tuple[str, str], dict[str, None]] = {}  # operator and reason: the nodes
        self._model, self._progress, self._steps = model, progress, 0
        self._call = partial(Call, trace, opset=model.opset, rows=rows, noisy=noisy)
        self._opset = model.opset

    def run(self, inputs: Mapping[str, Value], outputs: Sequence[str]) -> dict[str, Any]:
        """The value of each of `outputs`, or Refused. Only the nodes that they need are looked at."""
        nodes = needed_nodes(self._model.proto.graph, outputs)
        scope: dict[str, Any] = {**self._model.constants(), **inputs}
        last_read = {name: i for i, node in enumerate(nodes) for name in reads(node)}
        with np.errstate(all="ignore"):
            for i, node in enumerate(nodes):
                self._step(node, scope, inner=False)
                for name in node.input:  # an image's ids are large, so let go of them
                    if last_read.get(name) == i and name not in outputs:
                        scope.pop(name, None)
                if self._progress:
                    self._progress("Compiling", i + 1, len(nodes))
        return {name: scope.get(name, Refused()) for name in outputs}

    def refuse_if_needed(self) -> None:
        if not self.refusals:
            return
        lines = []
        for (op, reason), nodes in self.refusals.items():
            more = f" and {len(nodes) - _SHOWN} more" if len(nodes) > _SHOWN else ""
            lines.append(f"- {plain(op)}, node {', '.join(map(quoted, list(nodes)[:_SHOWN]))}{more}: {plain(reason)}.")
        raise CompileError(
            "The policy has operators that cannot be compiled for Unity:\n" + "\n".join(lines) + "\n"
            "Replace them in the policy and export it again (docs/operators.md lists what is supported). If they "
            "only follow the action, export the tensor before them and name it under `actions` in the spec."
        )

    def _step(self, node: onnx.NodeProto, scope: MutableMapping[str, Any], inner: bool) -> None:
        self._steps += 1
        if self._steps > limits.NODES:
            raise LimitError(f"With its loops written out, the policy is past the limit of {limits.NODES:,} nodes.")
        results: Sequence[Any] = []
        try:
            results = self._results(node, scope, inner)
            if any(node.output[len(results) :]) and any(self._is_read(name) for name in node.output[len(results) :]):
                raise Unsupported(f"only its first {len(results)} of {len(node.output)} outputs can be computed")
        except Unsupported as reason:
            self._refuse(node, str(reason))
        except _MISFITS as error:
            self._refuse(node, f"its inputs do not fit it ({error}). Check the sensor sizes")
        except LimitError as error:
            raise (
                error if inner else LimitError(f"{plain(node.op_type)}, node {quoted(_label(node))}: {error}")
            ) from None
        except _AlreadyRefusedError:
            for each in [node, *(n for graph in subgraphs(node) for n in all_nodes(graph))]:
                if not _is_known(each):
                    self._refuse(each, _unknown(each))
        for i, name in enumerate(node.output):
            scope[name] = results[i] if i < len(results) else Refused()

    def _is_read(self, name: str) -> bool:
        graph = self._model.proto.graph
        return bool(name) and (any(name in n.input for n in all_nodes(graph)) or name in [v.name for v in graph.output])

    def _refuse(self, node: onnx.NodeProto, reason: str) -> None:
        self.refusals.setdefault((node.op_type, reason), {})[_label(node)] = None

    def _results(self, node: onnx.NodeProto, scope: MutableMapping[str, Any], inner: bool) -> Sequence[Any]:
        if any(isinstance(scope.get(name), Refused) for name in reads(node)):
            raise _AlreadyRefusedError
        inputs = [scope[name] if name else None for name in node.input]
        operator = find(node.op_type, self._opset) if _is_known(node) else None
        if operator is None:
            if inputs and all(x is None or isinstance(x, np.ndarray) for x in inputs) and _is_standard(node):
                folded = evaluate(node, inputs, self._opset)
                if folded is not None:
                    return folded
            raise Unsupported(_unknown(node))
        settings = {attribute.name: _setting(attribute) for attribute in node.attribute}
        takes_any = operator.function.__code__.co_flags & 0x08  # it has **settings
        if not takes_any and (unknown := [name for name in settings if name not in operator.parameters]):
            raise Unsupported(f"it has the attribute {', '.join(unknown)}")
        if "call" in operator.parameters:
            name = None if inner else node.output[0]
            settings["call"] = self._call(name, list(node.output), run=partial(self._run_subgraph, scope))
        while inputs and inputs[-1] is None and node.op_type != "Loop":
            inputs.pop()
        results = operator.function(*inputs, **settings)
        results = results if isinstance(results, tuple) else (results,)
        if operator.typed_like is None:
            return [x if isinstance(x, (Traced, list)) else np.asarray(x) for x in results]
        dtype = inputs[operator.typed_like].dtype  # type: ignore[union-attr]
        return [x.astype(dtype) if isinstance(x, Traced) else np.asarray(x).astype(dtype, copy=False) for x in results]

    def _run_subgraph(
        self, outer: MutableMapping[str, Any], graph: onnx.GraphProto, inputs: Sequence[Any]
    ) -> list[Any]:
        own = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        scope = ChainMap({**own, **{value.name: x for value, x in zip(graph.input, inputs, strict=False)}}, outer)
        for node in needed_nodes(graph, [value.name for value in graph.output]):
            self._step(node, scope, inner=True)
        results = [scope[value.name] for value in graph.output]
        if any(isinstance(x, Refused) for x in results):
            raise _AlreadyRefusedError
        return results


def _is_standard(node: onnx.NodeProto) -> bool:
    return node.domain in ("", "ai.onnx")


def _is_known(node: onnx.NodeProto) -> bool:
    return _is_standard(node) and node.op_type in OPERATORS


def _unknown(node: onnx.NodeProto) -> str:
    if _is_standard(node):
        return "it has no form that Unity's engines all compute correctly"
    return f"it belongs to the domain {quoted(node.domain)}, which Unity does not have"


def _label(node: onnx.NodeProto) -> str:
    return node.name or next(filter(None, node.output), "")


def _setting(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return [item.decode() if isinstance(item, bytes) else item for item in value]
    return value.decode() if isinstance(value, bytes) else value
