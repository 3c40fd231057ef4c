"""Replace each call of a local function with the function's nodes, and give the result one opset.

onnx's own inliner has no limits, and what it does with default attributes and differing opsets depends on its version.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import onnx
from onnx import defs, helper

from .. import limits
from ..errors import ModelError
from ..text import plain, quoted
from .model import all_nodes
from .parsing import over_limit, too_deep, too_many_nodes

_WITHOUT = "Export the policy again, without local functions."

# Opsets at which an operator changed its meaning in a way that its signature does not show.
_NEW_MEANING = {
    "DFT": 20, "GridSample": 20, "GroupNormalization": 21, "Hardmax": 13, "LogSoftmax": 13, "Resize": 11,
    "RoiAlign": 16, "Scan": 9, "Softmax": 13, "Split": 18,
}  # fmt: skip

_Key = tuple[str, str, str]


def inline_functions(proto: onnx.ModelProto, name: str) -> None:
    """Replace every call with the function's nodes, in place."""
    inliner = _Inliner(proto.functions, name)
    inliner.measure(proto.graph, ())
    graph = onnx.GraphProto()
    graph.node.extend(inliner.expand(proto.graph.node, _Scope(), 0))
    _settle_opsets(proto, inliner.origins, name)
    del proto.graph.node[:], proto.functions[:]
    proto.graph.node.extend(graph.node)


@dataclass(frozen=True)
class _Scope:
    """One call of `function`. `names` maps its parameters to the caller's tensors. Its other names get `prefix`."""

    function: onnx.FunctionProto | None = None
    prefix: str = ""
    names: ChainMap[str, str] | None = None
    attributes: Mapping[str, onnx.AttributeProto] | None = None

    def rename(self, name: str) -> str:
        return self.names.get(name, self.prefix + name) if name and self.names is not None else name


class _Inliner:
    def __init__(self, functions: Iterable[onnx.FunctionProto], name: str) -> None:
        self._name = name
        self._functions: dict[_Key, onnx.FunctionProto] = {}
        for function in functions:
            key = function.domain, function.name, getattr(function, "overload", "")
            if self._functions.setdefault(key, function) != function:
                raise self._refuse(function, "is defined twice")
        self._sizes: dict[_Key, int] = {}
        self._nodes = self._bytes = 0
        self.origins: list[tuple[onnx.NodeProto, onnx.FunctionProto | None]] = []

    def measure(self, body: onnx.GraphProto | onnx.FunctionProto, callers: tuple[_Key, ...]) -> int:
        """Count the nodes that `body` expands to, without expanding it."""
        if len(callers) > limits.NESTING:
            raise too_deep(self._name)
        total = 0
        for node in all_nodes(body):
            if (key := _key(node)) in callers:
                raise self._refuse(self._functions[key], "calls itself (it is recursive)")
            if key in self._functions and key not in self._sizes:
                self._sizes[key] = self.measure(self._functions[key], (*callers, key))
            total += 1 + self._sizes.get(key, 0)
        if total > limits.NODES:
            raise too_many_nodes(self._name)
        return total

    def expand(self, nodes: Iterable[onnx.NodeProto], scope: _Scope, depth: int) -> Iterator[onnx.NodeProto]:
        if depth > limits.NESTING:
            raise too_deep(self._name)
        for original in nodes:
            node = self._copy(original, scope, depth)
            if function := self._functions.get(_key(node)):
                yield from self._call(node, function, depth + 1)
            else:
                self.origins.append((node, scope.function))
                yield node

    def _call(self, call: onnx.NodeProto, function: onnx.FunctionProto, depth: int) -> Iterator[onnx.NodeProto]:
        if len(call.input) > len(function.input) or len(call.output) > len(function.output):
            raise self._refuse(function, "is called with more inputs or outputs than it has")
        self._spend(0, function.ByteSize())
        names = dict.fromkeys(function.input, "") | dict(zip(function.input, call.input, strict=False))
        passed_on = []  # outputs that no node of the function makes under that name
        for formal, actual in zip(function.output, call.output, strict=False):
            if actual and names.setdefault(formal, actual) != actual:
                passed_on.append(helper.make_node("Identity", [names[formal]], [actual]))
        attributes = {attribute.name: attribute for attribute in (*function.attribute_proto, *call.attribute)}
        scope = _Scope(function, f"{function.name[-60:]}#{self._nodes}/", ChainMap(names), attributes)
        yield from self.expand(function.node, scope, depth)
        yield from passed_on

    def _copy(self, original: onnx.NodeProto, scope: _Scope, depth: int) -> onnx.NodeProto:
        inputs, outputs = ([scope.rename(name) for name in side] for side in (original.input, original.output))
        self._spend(1, sum(map(len, inputs + outputs)))
        node = onnx.NodeProto(op_type=original.op_type, domain=original.domain, input=inputs, output=outputs)
        node.name = original.name and scope.prefix + original.name
        if overload := getattr(original, "overload", ""):
            node.overload = overload
        for attribute in original.attribute:
            if not attribute.ref_attr_name:
                node.attribute.append(attribute)
                for graph in _graphs(node.attribute[-1]):
                    self._rewrite(graph, scope, depth + 1)
            elif given := (scope.attributes or {}).get(attribute.ref_attr_name):  # already in the caller's names
                self._spend(sum(1 for graph in _graphs(given) for _ in all_nodes(graph)), given.ByteSize())
                node.attribute.append(given)
                node.attribute[-1].name = attribute.name
        return node

    def _rewrite(self, graph: onnx.GraphProto, scope: _Scope, depth: int) -> None:
        if scope.names is not None:  # a subgraph's own names hide the function's parameters
            own = [value.name for value in (*graph.input, *graph.initializer)]
            own += [name for node in graph.node for name in node.output]
            scope = replace(scope, names=scope.names.new_child({name: scope.prefix + name for name in own}))
        for value in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
            value.name = scope.rename(value.name)
            self._spend(0, len(value.name))
        nodes = list(self.expand(graph.node, scope, depth))
        del graph.node[:]
        graph.node.extend(nodes)

    def _spend(self, nodes: int, size: int) -> None:
        self._nodes += nodes
        self._bytes += size
        if self._nodes > limits.NODES:
            raise too_many_nodes(self._name)
        if self._bytes > limits.INLINED_BYTES:
            excess = f"local functions that take more than {limits.INLINED_BYTES // 1024**2} MiB when written out"
            raise over_limit(self._name, excess, _WITHOUT)

    def _refuse(self, function: onnx.FunctionProto, problem: str) -> ModelError:
        return ModelError(f"the local function {quoted(function.name)} {problem}.", place=self._name, fix=_WITHOUT)


def _key(node: onnx.NodeProto) -> _Key:
    return node.domain, node.op_type, getattr(node, "overload", "")


def _graphs(attribute: onnx.AttributeProto) -> list[onnx.GraphProto]:
    return [attribute.g] if attribute.type == attribute.GRAPH else list(attribute.graphs)


def _settle_opsets(
    proto: onnx.ModelProto, origins: Sequence[tuple[onnx.NodeProto, onnx.FunctionProto | None]], name: str
) -> None:
    """Give `proto` an opset in which every node means what it did in the function that it came from."""
    own = {entry.domain: entry.version for entry in proto.opset_import}
    versions, written = dict(own), []
    for node, function in origins:
        imports = {entry.domain: entry.version for entry in function.opset_import} if function else {}
        if version := imports.get(node.domain, own.get(node.domain)):
            versions.setdefault(node.domain, version)
            written += [(node, version)] if node.domain == "" else []
    if written:
        versions[""] = _common_opset(written, versions[""], name)
    del proto.opset_import[:]
    proto.opset_import.extend(helper.make_opsetid(domain, version) for domain, version in versions.items())


def _common_opset(written: list[tuple[onnx.NodeProto, int]], preferred: int, name: str) -> int:
    obstacles = []
    for opset in dict.fromkeys((preferred, *sorted({version for _, version in written}, reverse=True))):
        obstacle = next((pair for pair in written if pair[1] != opset and not _means_the_same(*pair, opset)), None)
        if obstacle is None:
            return opset
        obstacles.append(obstacle)
    node, version = obstacles[0]
    raise ModelError(
        f"{name} is opset {preferred}, but one of its local functions uses {plain(node.op_type)} from opset {version}, "
        "where that operator is defined differently.",
        place=name,
        fix="Export the policy again with one opset, or without local functions.",
    )


def _means_the_same(node: onnx.NodeProto, written: int, opset: int) -> bool:
    low, high = sorted((written, opset))
    if low < 1 or high > defs.onnx_opset_version() or low < _NEW_MEANING.get(node.op_type, 0) <= high:
        return False
    try:
        before, after = defs.get_schema(node.op_type, written), defs.get_schema(node.op_type, opset)
    except defs.SchemaError:
        return False
    old, new, given = before.attributes, after.attributes, {attribute.name for attribute in node.attribute}
    if not {key for key in new if new[key].required} <= given <= set(new):
        return False
    same_defaults = all(old[key].default_value == new[key].default_value for key in set(old) & set(new) - given)
    fits = after.min_input <= len(node.input) <= after.max_input and len(node.output) <= after.max_output
    return same_defaults and fits
