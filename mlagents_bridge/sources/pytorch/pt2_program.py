"""Run the graph of a .pt2 file. Its JSON follows `torch/_export/serde/schema.py`."""

from __future__ import annotations

import inspect
import json
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch

from ... import limits
from ...errors import ModelError
from ...spec.shapes import Shape
from ...text import quoted
from .allowed import is_arithmetic, not_allowed
from .program import Program, in_float32

DTYPES = {1: torch.uint8, 2: torch.int8, 3: torch.int16, 4: torch.int32, 5: torch.int64, 6: torch.float16}
DTYPES |= {7: torch.float32, 8: torch.float64, 12: torch.bool, 13: torch.bfloat16}
_ON_SIZES = ("add", "sub", "mul", "floordiv", "truediv", "mod", "neg", "eq", "ne", "lt", "le", "gt", "ge", "and_")
_IN_PYTHON: dict[str, Callable[..., Any]] = {
    **{f"_operator.{name}": getattr(operator, name) for name in (*_ON_SIZES, "getitem")},
    "torch.sym_float": float,
    "torch.sym_max": max,
    "torch.sym_min": min,
    "torch.ops.higher_order.wrap_with_set_grad_enabled": lambda _, graph, *values: graph(*values),
    "torch.ops.higher_order.wrap_with_autocast": lambda *values: values[4](*values[5:]),
}
_NO_EFFECT = ("_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size")
_PLAIN = ("as_int", "as_ints", "as_bool", "as_bools", "as_string", "as_strings")


class _Named(NamedTuple):
    """Stands for a value that the graph computes."""

    name: str


class Pt2Program(Program):
    def __init__(self, saved: Mapping[str, Any], weights: Mapping[str, Any], name: str) -> None:
        super().__init__(name)
        graph, signature = saved["graph"], saved["module_call_graph"][0]["signature"]
        self._graph = self._function(graph)
        self._shapes = {key: tuple(map(_size, meta["sizes"])) for key, meta in graph["tensor_values"].items()}
        self._types = {key: DTYPES[meta["dtype"]] for key, meta in graph["tensor_values"].items()}
        self._inputs = [self._argument(one) for one in graph["inputs"]]
        self._outputs = [self._argument(one) for one in graph["outputs"]]
        self._stored = [self._weight(spec, weights) for spec in saved["signature"]["input_specs"]]
        self._roles = [_chosen(spec) for spec in saved["signature"]["output_specs"]]
        self._returned = json.loads(signature["out_spec"])[1]
        fed = iter([one for one, key in zip(self._inputs, self._stored, strict=True) if key is None])
        values, keywords = _filled(json.loads(signature["in_spec"])[1], fed)
        names = signature.get("forward_arg_names") or [
            one.name if isinstance(one, _Named) else f"input_{i}" for i, one in enumerate(values)
        ]
        self._taken = dict(zip(names, values, strict=False)) | keywords
        for key, taken in self._taken.items():
            if tensors := [one for one, _ in _pairs(taken, taken)]:
                self.defaults[str(key)] = inspect.Parameter.empty
                self.input_shapes[key] = [self._shapes[one.name] for one in tensors]

    def forward(self, *values: Any, **keywords: Any) -> Any:
        given = dict(zip(self.defaults, values, strict=False)) | keywords
        fed = {one: self._fitted(one, value) for key in given for one, value in _pairs(self._taken[key], given[key])}
        inputs = zip(self._inputs, self._stored, strict=True)
        results = self._graph(*(fed.get(one, one) if key is None else self.attributes[key] for one, key in inputs))
        returned = []
        for (role, spec), output, result in zip(self._roles, self._outputs, results, strict=True):
            if role in ("buffer_mutation", "parameter_mutation"):
                self.attributes[spec[role.replace("mutation", "name")]] = result
            elif role == "user_output":
                self._check_batch(fed, output, result)
                returned.append(result)
        return _filled(self._returned, iter(returned))

    def _fitted(self, port: _Named, value: Any) -> Any:
        """The graph is right only for the sizes that it was exported for. The batch is judged by the result."""
        shape, dtype = self._shapes[port.name], self._types[port.name]
        if value.dim() == len(shape) + 1 and len(value) == 1:
            value = value[0]
        sizes = list(zip(shape, map(int, value.shape), strict=False))[1 if len(shape) > 1 else 0 :]
        if value.dim() != len(shape) or any(wanted not in (0, size) for wanted, size in sizes):
            raise ValueError(f"it was exported for {shown_shape(shape)}")
        return value.float() if dtype.is_floating_point or dtype == torch.uint8 else value.to(dtype)

    def _check_batch(self, fed: Mapping[_Named, Any], output: Any, result: Any) -> None:
        """A graph for a fixed batch may have that number built in, and still run for one agent."""
        batches = {self._shapes[port.name][0] for port, value in fed.items() if value.dim() > 1 and len(value) == 1}
        if isinstance(result, torch.Tensor) and (batch := max(batches, default=1)) > 1:
            shape = self._shapes[output.name]
            if batch in shape[:1] and tuple(map(int, result.shape)) not in ((1, *shape[1:]), shape[1:]):
                raise ValueError(f"it works only for a batch of {batch}")

    def _weight(self, spec: Mapping[str, Any], weights: Mapping[str, Any]) -> str | None:
        """The name under which an input of the graph is stored, or None if the caller gives it."""
        role, fields = _chosen(spec)
        if role in ("user_input", "constant_input"):
            return None
        if role not in ("parameter", "buffer", "tensor_constant"):
            raise not_allowed(role, self.name)
        key = fields[f"{role}_name"]
        if weights[key].shape != self._shapes[fields["arg"]["name"]]:
            raise ValueError(f"the weight {quoted(key)} does not fit the graph")
        self.attributes[key] = in_float32(weights[key], role == "parameter")
        return key

    def _function(self, graph: Mapping[str, Any]) -> Callable[..., list[Any]]:
        if len(graph["nodes"]) > limits.NODES:
            raise self.over_limit(f"has more than {limits.NODES:,} operators")
        inputs, outputs = ([self._argument(one) for one in graph[part]] for part in ("inputs", "outputs"))
        steps = [(*self._call(node), [self._argument(one) for one in node["outputs"]]) for node in graph["nodes"]]

        def run(*given: Any) -> list[Any]:
            values = dict(_pairs(inputs, given))
            for function, arguments, names in steps:
                result = function(*_looked_up(arguments, values))
                is_one = len(names) == 1 and (isinstance(names[0], list) or not isinstance(result, (list, tuple)))
                values.update(_pairs(names, [result] if is_one else result) if names else ())
            return _looked_up(outputs, values)

        return run

    def _call(self, node: Mapping[str, Any]) -> tuple[Callable[..., Any], list[Any]]:
        target = node["target"]
        if target in _IN_PYTHON:
            return _IN_PYTHON[target], [self._argument(one["arg"]) for one in node["inputs"]]
        key, _, overload = target.removeprefix("torch.ops.aten.").partition(".")
        if not target.startswith("torch.ops.aten.") or not is_arithmetic(key):
            raise not_allowed(target, self.name)
        if key in _NO_EFFECT:
            return lambda: None, []
        if not hasattr(torch.ops.aten, key) or overload not in getattr(torch.ops.aten, key).overloads():
            problem = f"{self.name} uses {quoted(target[:100])}, which torch {torch.__version__} does not have."
            raise ModelError(problem, place=self.name, fix="Upgrade torch.")
        self.operators.add(key)
        function = getattr(getattr(torch.ops.aten, key), overload)
        given = {one["name"]: self._argument(one["arg"]) for one in node["inputs"]}
        arguments = [given.pop(one.name, one.default_value) for one in function._schema.arguments]
        if given:
            problem = f"{self.name} gives {quoted(target)} the unknown argument {quoted(next(iter(given)))}."
            raise ModelError(problem, place=self.name, fix="If a newer torch saved it, upgrade torch.")
        return lambda *values: self.call_operator(function, values), arguments

    def _argument(self, saved: Mapping[str, Any]) -> Any:
        match _chosen(saved):
            case kind, value if kind in _PLAIN:
                return value
            case "as_float", value:
                return float(value)  # infinity is saved as text
            case "as_floats", values:
                return list(map(float, values))
            case "as_tensor", {"name": str(name)} | str(name):
                return _Named(name)
            case "as_name", str(name):
                return _Named(name)
            case "as_tensors", values:
                return [_Named(one["name"]) for one in values]
            case "as_sym_int" | "as_sym_bool" | "as_sym_float" | "as_optional_tensor", value:
                return self._argument(value)
            case "as_sym_ints" | "as_sym_bools" | "as_sym_floats" | "as_optional_tensors", values:
                return [self._argument(one) for one in values]
            case "as_scalar_type", number:
                return DTYPES[number]
            case "as_graph", value:
                return self._function(value["graph"])
            case kind, _:
                fixed = {"as_none": None, "as_device": torch.device("cpu"), "as_layout": torch.strided}
                if kind not in (fixed := fixed | {"as_memory_format": torch.contiguous_format}):
                    raise not_allowed(kind.removeprefix("as_"), self.name)
                return fixed[kind]


def shown_shape(shape: Shape) -> str:
    return f"[{', '.join(str(size or 'any') for size in shape)}]"


def _chosen(union: Mapping[str, Any]) -> tuple[str, Any]:
    (choice,) = union.items()
    return choice


def _size(saved: Mapping[str, Any]) -> int:
    """0 for a size that was left open."""
    return int(saved.get("as_int", 0))


def _looked_up(argument: Any, values: Mapping[_Named, Any]) -> Any:
    if isinstance(argument, list):
        return [_looked_up(one, values) for one in argument]
    return values[argument] if isinstance(argument, _Named) else argument


def _pairs(names: Any, values: Any) -> Iterator[tuple[_Named, Any]]:
    """Each name in nested lists and dictionaries, with the value that stands in its place."""
    if isinstance(names, _Named):
        yield names, values
    elif isinstance(names, dict):
        for key, inner in names.items():
            yield from _pairs(inner, values[key])
    elif isinstance(names, list):
        for inner, value in zip(names, values, strict=True):
            yield from _pairs(inner, value)


def _filled(tree: Mapping[str, Any], leaves: Iterator[Any]) -> Any:
    """Nested lists and dictionaries, laid out as a saved `TreeSpec` says."""
    if tree["type"] is None:
        return next(leaves)
    parts = [_filled(child, leaves) for child in tree["children_spec"]]
    if tree["type"] in ("builtins.dict", "collections.OrderedDict"):
        return dict(zip(json.loads(tree["context"]), parts, strict=True))
    return parts
