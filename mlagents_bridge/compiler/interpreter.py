"""Walk the source graph for one agent, calling an operator's function for each node."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from .. import limits
from ..errors import CompileError, LimitError
from ..graph.model import Model, all_nodes, subgraphs
from ..graph.nodes import node_label
from ..graph.pruning import evaluate, needed_nodes, reads
from ..graph.work import Work, at_node
from ..report import Progress
from ..text import listed, plain, quoted
from .budget import Budget
from .core import too_many_nodes
from .operators import boolean_masks
from .operators.registry import Operator, SourceNode, find
from .trace.values import Trace, Unsupported, Value

Scope = MutableMapping[str, Any]
_SHOWN = 5  # nodes named for each reason
_MISFITS = (ValueError, IndexError, TypeError, KeyError, AttributeError, ArithmeticError)  # numpy, on a broken graph
_NO_FIXED_SIZE = f"the size of its result depends on a boolean mask. {boolean_masks.WAY_OUT}"
_SIZED_BY_VALUES = ("NonMaxSuppression", "Unique")


@dataclass(frozen=True)
class RefusedTensor:
    """Stands for the result of a node that cannot be compiled, so that the walk can go on and find the others."""


class _AlreadyRefusedError(Exception):
    """Something that the node needs was refused, and has been listed."""


class Interpreter:
    """With `noisy`, random operators draw from `epsilon`; without it, they give their greedy value."""

    def __init__(self, trace: Trace, model: Model, rows: int, noisy: bool, progress: Progress | None = None) -> None:
        self.refusals: dict[tuple[str, str], dict[str, None]] = {}  # operator and reason: the nodes
        self._trace, self._model, self._progress = trace, model, progress
        self._opset = model.opset
        self._source_node = partial(SourceNode, trace, opset=self._opset, rows=rows, noisy=noisy)
        self._budget = Budget(trace, model)
        self._steps = 0  # nodes walked so far
        self._repeats = 1  # how often the loops around the present node will come back to it

    @property
    def work(self) -> Work:
        """Of the nodes walked so far."""
        return self._budget.spent

    def run(self, inputs: Mapping[str, Value], outputs: Sequence[str]) -> dict[str, Any]:
        """The value of each of `outputs`, or RefusedTensor. Only the nodes that they need are looked at."""
        nodes = needed_nodes(self._model.proto.graph, outputs)
        scope: dict[str, Any] = {**self._model.constants(), **inputs}
        last_read = {name: i for i, node in enumerate(nodes) for name in reads(node)}
        with np.errstate(all="ignore"):
            for i, node in enumerate(nodes):
                self._budget.look_ahead(nodes, i, scope)
                self._outer_step(node, scope, outputs)
                for name in node.input:  # an image's ids are large, so let go of them
                    if last_read.get(name) == i and name not in outputs:
                        scope.pop(name, None)
                if self._progress:
                    self._progress("Compiling", i + 1, len(nodes))
        return {name: scope.get(name, RefusedTensor()) for name in outputs}

    def refuse_if_needed(self) -> None:
        if not self.refusals:
            return
        lines = [
            f"- {plain(op)}, node {listed(nodes, _SHOWN)}: {plain(reason)}."
            for (op, reason), nodes in self.refusals.items()
        ]
        raise CompileError(
            "\n".join(["The policy has operators that cannot be compiled for Unity:", *lines]),
            fix="Replace them in the policy and export it again; docs/operators.md lists the supported operators. If "
            "they only post-process the action, export the tensor before them and name it under `actions` in the spec.",
        )

    def _outer_step(self, node: onnx.NodeProto, scope: Scope, outputs: Sequence[str]) -> None:
        """Run a node of the main graph. If a limit is passed inside the node, the message names this node."""
        try:
            self._step(node, scope, inner=False)
        except (LimitError, MemoryError) as error:
            if not isinstance(error, LimitError):
                error = LimitError("its tensors do not fit in memory.", fix="Make this layer smaller.")
            raise at_node(error, node) from None
        for name in node.output:
            if isinstance(scope[name], boolean_masks.MaskedRows) and name in outputs:
                masks = [each for each in needed_nodes(self._model.proto.graph, [name]) if each.op_type == "NonZero"]
                self._refuse(masks[-1] if masks else node, _NO_FIXED_SIZE)
                scope[name] = RefusedTensor()

    def _step(self, node: onnx.NodeProto, scope: Scope, inner: bool) -> None:
        self._steps += 1
        results: Sequence[Any] = []
        try:
            self._budget.before(node, scope)
            results = self._results(node, scope, inner)
            self._budget.after(node, scope, results)
            if any(name in self._names_read for name in node.output[len(results) :]):
                raise Unsupported(f"only its first {len(results)} of {len(node.output)} outputs can be computed")
        except Unsupported as reason:
            self._refuse(node, str(reason))
        except _MISFITS as error:
            self._refuse(node, f"it cannot take these inputs ({error}). Check that the sensor sizes suit the policy")
        except _AlreadyRefusedError:
            for each in [node, *(n for graph in subgraphs(node) for n in all_nodes(graph))]:
                if self._operator(each) is None:
                    self._refuse(each, _why_unknown(each))
        for i, name in enumerate(node.output):
            scope[name] = results[i] if i < len(results) else RefusedTensor()

    @cached_property
    def _names_read(self) -> set[str]:
        nodes = list(all_nodes(self._model.proto.graph))
        graphs = [self._model.proto.graph, *(graph for node in nodes for graph in subgraphs(node))]
        outputs = {value.name for graph in graphs for value in graph.output}
        return outputs | {name for node in nodes for name in node.input if name}

    def _refuse(self, node: onnx.NodeProto, reason: str) -> None:
        self.refusals.setdefault((node.op_type, reason), {})[node_label(node)] = None

    def _operator(self, node: onnx.NodeProto) -> Operator | None:
        return find(node.op_type, self._opset) if _is_standard(node) else None

    def _results(self, node: onnx.NodeProto, scope: Scope, inner: bool) -> Sequence[Any]:
        if any(isinstance(scope.get(name), RefusedTensor) for name in reads(node)):
            raise _AlreadyRefusedError
        inputs = [scope[name] if name else None for name in node.input]
        operator = self._operator(node)
        if operator is None:
            return _fold(node, inputs, self._opset)
        settings = {attribute.name: _setting(attribute) for attribute in node.attribute}
        if "node" in operator.parameters:
            name = None if inner else node.output[0]
            run = partial(self._run_subgraph, scope)  # stored on `self`, it would make a cycle that keeps the trace
            settings["node"] = self._source_node(name, list(node.output), run=run, expect=self._expect)
        while inputs and inputs[-1] is None and node.op_type != "Loop":
            inputs.pop()
        if boolean_masks.involves_mask(node.op_type, inputs, self._trace):
            compute = partial(operator.apply, settings=settings)
            return boolean_masks.follow_mask(boolean_masks.MaskedNode(node.op_type, inputs, settings, compute))
        return operator.apply(inputs, settings)

    def _expect(self, nodes: int) -> None:
        """Refuse early if `nodes` more nodes in each remaining trip of the loops would pass the limit."""
        if self._steps + nodes * self._repeats > limits.NODES:
            raise too_many_nodes()

    def _run_subgraph(
        self, outer: Scope, graph: onnx.GraphProto, inputs: Sequence[Any], repeats: int = 1, outputs: Sequence[str] = ()
    ) -> list[Any]:
        """Compute `outputs`, by default the subgraph's own. A loop that calls this has `repeats` trips to go."""
        own = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        scope = ChainMap({**own, **{value.name: x for value, x in zip(graph.input, inputs, strict=False)}}, outer)
        outputs = outputs or [value.name for value in graph.output]
        nodes = needed_nodes(graph, outputs)
        self._steps += 1  # a body may have no nodes at all
        self._repeats *= repeats
        spent = self.work
        try:
            self._expect(len(nodes) + 1)
            for i, node in enumerate(nodes):
                self._budget.look_ahead(nodes, i, scope)
                self._step(node, scope, inner=True)
            self._budget.repeat(spent, repeats - 1)
        finally:
            self._repeats //= repeats
        results = [scope[name] for name in outputs]
        if any(isinstance(x, RefusedTensor) for x in results):
            raise _AlreadyRefusedError
        if any(isinstance(x, boolean_masks.MaskedRows) for x in results):
            raise Unsupported(_NO_FIXED_SIZE)
        return results


def _setting(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return [item.decode() if isinstance(item, bytes) else item for item in value]
    return value.decode() if isinstance(value, bytes) else value


def _is_standard(node: onnx.NodeProto) -> bool:
    return node.domain in ("", "ai.onnx")


def _why_unknown(node: onnx.NodeProto) -> str:
    if not _is_standard(node):
        foreign = f"it is a custom operator of the domain {quoted(node.domain)}, which Unity does not have"
        if node.domain.startswith("com.microsoft"):
            return f"{foreign}. Adapt the file as it was before onnxruntime optimised or quantised it"
        return foreign
    if node.op_type in _SIZED_BY_VALUES:
        return "the size of its result depends on the observations. Keep a fixed number of values, as TopK does"
    return "this operator cannot be written in a way that all of Unity's engines compute correctly"


def _fold(node: onnx.NodeProto, inputs: Sequence[Any], opset: int) -> list[np.ndarray]:
    """An operator that has no function here can still be computed by onnxruntime, if its inputs are constants."""
    is_constant = inputs and all(x is None or isinstance(x, np.ndarray) for x in inputs)
    if _is_standard(node) and is_constant and (results := evaluate(node, inputs, opset)) is not None:
        return results
    raise Unsupported(_why_unknown(node))
