"""Run a TorchScript module's graph from Python."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from ... import limits
from ...errors import ModelError
from ...text import listed, quoted
from .program import RESETS, Program, in_float32


class ScriptError(Exception):
    """The module's own code raised an exception."""


def _raise(message: str, *_: Any) -> None:
    raise ScriptError(message)


def _format(text: str, *values: Any) -> str:
    for value in values:
        text = text.replace("{}", "a tensor" if isinstance(value, torch.Tensor) else str(value), 1)
    return text


def _changing(method: Callable[..., Any]) -> Callable[..., Any]:
    """TorchScript's form of a method that changes a list or a dictionary returns that container."""
    return lambda container, *values: (method(container, *values), container)[1]


_IN_PYTHON: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("prim::unchecked_cast", "prim::unchecked_unwrap_optional", "aten::_unwrap_optional"), lambda x: x),
    **dict.fromkeys(("prim::ListUnpack", "prim::TupleUnpack"), tuple),
    **dict.fromkeys(("prim::TupleIndex", "aten::__getitem__"), operator.getitem),
    **dict.fromkeys(("prim::Uninitialized", "prim::Print", "aten::warn", "aten::set_grad_enabled"), lambda *_: None),
    **dict.fromkeys(("prim::CreateObject", "prim::Enter", "prim::Exit"), lambda *_: None),  # of torch.no_grad
    **dict.fromkeys(("aten::Int", "aten::IntImplicit"), int),
    **dict.fromkeys(("aten::Float", "aten::FloatImplicit"), float),
    **dict.fromkeys(("aten::item", "aten::ScalarImplicit"), lambda x: x.item()),
    **dict.fromkeys(("aten::Bool", "aten::is_nonzero"), bool),
    "prim::ListConstruct": lambda *values: list(values),
    "prim::TupleConstruct": lambda *values: values,
    "prim::DictConstruct": lambda *values: dict(zip(values[::2], values[1::2], strict=True)),
    "prim::RaiseException": _raise,
    "prim::NumToTensor": torch.tensor,
    "prim::data": torch.detach,
    "aten::__is__": operator.is_,
    "aten::__isnot__": operator.is_not,
    "aten::__contains__": operator.contains,
    "aten::_set_item": _changing(operator.setitem),
    "aten::append": _changing(list.append),
    "aten::dict": dict,
    "aten::format": _format,
    "aten::has_torch_function": lambda *_: False,
    "aten::len": len,
    "aten::list": list,
    "aten::str": lambda value: _format("{}", value),
}
_ON_CONTAINERS: dict[str, Callable[..., Any]] = {  # torch would work on a copy of a list or a dictionary
    **{f"aten::{name}": getattr(list, name) for name in ("extend", "insert", "reverse")},
    **{f"aten::{name}": getattr(operator, name) for name in ("add", "mul", "eq", "ne")},
    **{f"aten::{name}": getattr(dict, name) for name in ("get", "update")},
    "aten::add_": operator.iadd,
    "aten::clear": lambda values: values.clear(),
    "aten::copy": lambda values: values.copy(),
    "aten::items": lambda values: list(values.items()),
    "aten::keys": list,
    "aten::pop": lambda values, *where: values.pop(*where),
    "aten::slice": lambda values, *bounds: values[slice(*bounds)],
    "aten::values": lambda values: list(values.values()),
}


class _Step(NamedTuple):
    kind: str
    inputs: list[int]
    outputs: list[int]
    detail: Any  # a constant, an attribute's name, an operator, or blocks


class _Block(NamedTuple):
    inputs: list[int]
    steps: list[_Step]
    outputs: list[int]


class ScriptProgram(Program):
    def __init__(self, script: Any, name: str) -> None:
        super().__init__(name)
        methods = script._c._method_names()
        if "forward" not in methods or script._forward_hooks or script._forward_pre_hooks:
            found = "a hook on forward" if "forward" in methods else f"no forward method, only {listed(methods)}"
            fix = "Save a module whose forward method alone computes the action."
            raise ModelError(f"{name} has {found}.", "unknown-architecture", place=name, fix=fix)
        self.__dict__["script"] = script  # not as a submodule, which the exporter would enter
        self._converted: dict[int, tuple[Any, Any]] = {}
        self._methods: dict[str, tuple[_Block, dict[str, Any]]] = {}
        self._steps_left = 0
        self.may_keep_state = _writes_attributes(script.inlined_graph, set())
        for key in ("forward", *(key for key in RESETS if key in methods)):
            method = script._c._get_method(key)
            graph = method.inlined_graph
            block = self._block(graph, {next(graph.inputs()).unique(): ("", script._c)})
            self._methods[key] = block, {one.name: _default(one) for one in method.schema.arguments[1:]}
            if key != "forward" and inspect.Parameter.empty not in self._methods[key][1].values():
                setattr(self, key, functools.partial(self.call_method, key))
        self.defaults = self._methods["forward"][1]
        self.takes_dictionary = any(one.type.kind() == "DictType" for one in script.forward.schema.arguments[1:2])

    def forward(self, *values: Any, **keywords: Any) -> Any:
        return self.call_method("forward", *values, **keywords)

    def call_method(self, key: str, /, *values: Any, **keywords: Any) -> Any:
        block, defaults = self._methods[key]
        given = {**defaults, **dict(zip(defaults, values, strict=False)), **keywords}
        self._steps_left = limits.NODES
        return self._run(block, [None, *given.values()], {})[0]

    def _block(self, block: Any, objects: dict[int, tuple[str, Any]]) -> _Block:
        """`objects` has the path and the object for each value that is a module."""
        steps = [
            _Step(node.kind(), _ids(node.inputs()), _ids(node.outputs()), self._detail(node, objects))
            for node in block.nodes()
        ]
        return _Block(_ids(block.inputs()), steps, _ids(block.outputs()))

    def _detail(self, node: Any, objects: dict[int, tuple[str, Any]]) -> Any:
        kind = node.kind()
        if kind == "prim::Constant":
            is_function = node.output().type().kind() == "FunctionType"
            self.constants.append(None if is_function else self._convert(node.output().toIValue()))
            return self.constants[-1]
        if kind in ("prim::GetAttr", "prim::SetAttr"):
            return self._attribute(node, objects)
        if kind in ("prim::CreateObject", "prim::Enter") and not _is_grad_mode([*node.inputs(), *node.outputs()][0]):
            raise self._unknown(str([*node.inputs(), *node.outputs()][0].type()))
        if kind in ("prim::If", "prim::Loop"):
            return [self._block(block, objects) for block in node.blocks()]
        if kind in _IN_PYTHON:
            return None
        if not node.schema().startswith(kind):
            raise self._unknown(kind)
        namespace, _, key = kind.partition("::")
        self.operators.add(key)
        overload = torch._C.parse_schema(node.schema()).overload_name or "default"
        return getattr(getattr(getattr(torch.ops, namespace), key), overload)

    def _attribute(self, node: Any, objects: dict[int, tuple[str, Any]]) -> str:
        """Store the attribute that the node reads or sets, and return its dotted name."""
        key, of = node.s("name"), next(node.inputs())
        if _is_grad_mode(of):
            self.attributes[f".{key}"] = False
            return f".{key}"
        if of.unique() not in objects:
            raise self._unknown(str(of.type()))
        path, owner = objects[of.unique()]
        value = owner.getattr(key)
        if isinstance(value, torch._C.ScriptObject):
            if node.kind() == "prim::SetAttr":
                raise self._unknown(f"an assignment to {key}")
            objects[node.output().unique()], value = (f"{path}{key}.", value), None
        self.attributes.setdefault(path + key, False if key == "training" else self._convert(value))
        return path + key

    def _convert(self, value: Any) -> Any:
        """A tensor that the module holds twice stays one tensor."""
        if isinstance(value, torch.Tensor):
            return self._converted.setdefault(id(value), (value, in_float32(value, value.requires_grad)))[1]
        if isinstance(value, dict):
            return {key: self._convert(part) for key, part in value.items()}
        if isinstance(value, (list, tuple)):
            return (list if isinstance(value, list) else tuple)(map(self._convert, value))
        return value

    def _unknown(self, what: str) -> ModelError:
        problem = f"{self.name} uses {quoted(what)}, a part of TorchScript that cannot be read."
        fix = "Save the module with torch.jit.trace, or give the module itself to mlagents_bridge.adapt."
        return ModelError(problem, "unknown-architecture", place=self.name, fix=fix)

    def _run(self, block: _Block, given: list[Any], values: dict[int, Any]) -> list[Any]:
        self._steps_left -= 1 + len(block.steps)
        if self._steps_left < 0:
            raise self.over_limit(f"takes more than {limits.NODES:,} steps for one decision")
        values.update(zip(block.inputs, given, strict=True))
        for step in block.steps:
            results = self._results(step, [values[key] for key in step.inputs], values)
            values.update(zip(step.outputs, results, strict=bool(step.outputs)))
        return [values[key] for key in block.outputs]

    def _results(self, step: _Step, given: list[Any], values: dict[int, Any]) -> Any:
        match step.kind:
            case "prim::Constant":
                return [step.detail.copy() if isinstance(step.detail, list) else step.detail]
            case "prim::GetAttr":
                return [self.attributes[step.detail]]
            case "prim::SetAttr":
                self.attributes[step.detail] = given[1]
                return []
            case "prim::If":
                return self._run(step.detail[0 if given[0] else 1], [], values)
            case "prim::Loop":
                trips, goes_on, *carried = given
                for trip in range(trips):
                    if not goes_on:
                        break
                    goes_on, *carried = self._run(step.detail[0], [trip, *carried], values)
                return carried
        if step.kind in _IN_PYTHON:
            result = _IN_PYTHON[step.kind](*given)
        elif step.kind in _ON_CONTAINERS and isinstance(given[0], (list, dict)):
            result = _ON_CONTAINERS[step.kind](*given)
        else:
            result = self.call_operator(step.detail, given)
        return result if len(step.outputs) > 1 or step.kind.endswith("Unpack") else [result]


def _writes_attributes(block: Any, views: set[int]) -> bool:
    """Whether any branch sets an attribute or writes into one. `views` gathers the attributes and their views."""
    for node in block.nodes():
        kind, first = node.kind(), next(node.inputs(), None)
        is_view = first is not None and first.unique() in views
        if kind == "prim::SetAttr" and not _is_grad_mode(first):
            return True
        if is_view and "(a!)" in node.schema():  # how a schema marks an argument that is written to
            return True
        if kind == "prim::GetAttr" or (is_view and (kind.startswith("prim::") or "(a" in node.schema())):
            views.update(_ids(node.outputs()))
        if any(_writes_attributes(inner, views) for inner in node.blocks()):
            return True
    return False


def _is_grad_mode(value: Any) -> bool:
    return str(value.type()).startswith("__torch__.torch.autograd.grad_mode.")


def _default(argument: Any) -> Any:
    return argument.default_value if argument.has_default_value() else inspect.Parameter.empty


def _ids(values: Iterator[Any]) -> list[int]:
    return [value.unique() for value in values]
