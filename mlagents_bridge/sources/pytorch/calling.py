"""Call a module with the graph's flat list of inputs, and flatten what it returns."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from ...errors import ModelError, SpecError
from ...text import quoted

_NO_DEFAULT = inspect.Parameter.empty


def parameters(module: Any) -> dict[str, Any]:
    """The named parameters of `forward`, with their defaults."""
    if isinstance(module, torch.jit.ScriptModule):
        arguments = module.forward.schema.arguments[1:]
        return {one.name: one.default_value if one.has_default_value() else _NO_DEFAULT for one in arguments}
    found = inspect.signature(module.forward).parameters.values()
    return {one.name: one.default for one in found if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}


def required(module: Any) -> list[str]:
    return [key for key, default in parameters(module).items() if default is _NO_DEFAULT]


@dataclass(frozen=True)
class Call:
    """For each parameter of `forward`, the input that it gets, or a tuple of them, or a list for a dictionary."""

    arguments: Mapping[str, str | tuple[str, ...] | list[str]]
    by_position: bool = False
    switches: frozenset[str] = frozenset()  # inputs that the module wants as booleans

    @staticmethod
    def plan(module: Any, fed: list[str], state: list[str], name: str) -> Call:
        """Inputs go to the parameters of their name. The rest fill the other parameters: observations, then state."""
        known = parameters(module)
        if not known:
            return Call({key: key for key in (*fed, *state)}, by_position=True)
        arguments: dict[str, Any] = {key: key for key in (*fed, *state) if key in known}
        fed, state = [key for key in fed if key not in known], [key for key in state if key not in known]
        free = [key for key in known if key not in arguments]
        needed = [key for key in required(module) if key in free]
        if fed and free:
            several = len(fed) > 1 and len(needed) > 1 + bool(state)
            if several:
                raise _unmatched(name, fed, known)
            arguments[free.pop(0)], fed = fed[0] if len(fed) == 1 else fed, []
        if state and free:
            apart = len(state) > 1 and len([key for key in needed if key in free]) == len(state)
            arguments.update(zip(free, state if apart or len(state) == 1 else [tuple(state)], strict=False))
            state = []
        if fed or state:
            raise _unmatched(name, fed + state, known)
        if missing := [key for key in needed if key not in arguments]:
            raise SpecError(
                f"Nothing feeds the parameter {quoted(missing[0])} of {name}.forward. Name it in the spec: under "
                '"inputs", or under "memory" if it is a recurrent state.'
            )
        return Call(arguments)

    def __call__(self, module: Any, values: Mapping[str, Any]) -> Any:
        values = {key: value > 0.5 if key in self.switches else value for key, value in values.items()}
        given = {key: _gather(wanted, values) for key, wanted in self.arguments.items()}
        positional = []
        for key in list(given) if self.by_position else required(module):
            if self.by_position or not _keyword_only(module, key):
                positional.append(given.pop(key))
        return module(*positional, **given)


def _keyword_only(module: Any, key: str) -> bool:
    if isinstance(module, torch.jit.ScriptModule):
        return False
    return inspect.signature(module.forward).parameters[key].kind is inspect.Parameter.KEYWORD_ONLY


def _gather(wanted: str | tuple[str, ...] | list[str], values: Mapping[str, Any]) -> Any:
    """A state that is not given yet is None."""
    if isinstance(wanted, str):
        return values.get(wanted)
    if isinstance(wanted, list):
        return {key: values[key] for key in wanted}
    return tuple(values[key] for key in wanted) if wanted[0] in values else None


def _unmatched(name: str, keys: list[str], known: Mapping[str, Any]) -> SpecError:
    return SpecError(
        f"{name}.forward has no parameter {quoted(keys[0])}. In the spec, use the names of its parameters: "
        f"{', '.join(map(quoted, known))}."
    )


class Returned(NamedTuple):
    """A tensor from `forward`. `role` is "mean", "std" or "logits" if it is a distribution's parameter."""

    label: str | None
    tensor: Any
    role: str | None = None


class Flat(torch.nn.Module):
    def __init__(self, module: Any, call: Call, inputs: Sequence[str]) -> None:
        super().__init__()
        self.module, self.call, self.input_names = module, call, list(inputs)

    def labelled(self, *values: Any) -> list[Returned]:
        """Every tensor that the module returns, with its name if it has one."""
        result = self.call(self.module, dict(zip(self.input_names, values, strict=True)))
        if not (found := list(_tensors(result, None))):
            raise ModelError(f"The module returns a {quoted(type(result).__name__)}, which holds no tensor.")
        return found

    def forward(self, *values: Any) -> tuple:
        return tuple(one.tensor for one in self.labelled(*values))


def _tensors(result: Any, label: str | None) -> Iterator[Returned]:
    if isinstance(result, torch.Tensor):
        yield Returned(label, result)
    elif isinstance(result, torch.distributions.Distribution):
        for role, tensor in _distribution(result).items():
            yield Returned(f"{label}_{role}" if label else role, tensor, role)
    elif isinstance(result, (tuple, list)) and not hasattr(result, "_asdict"):
        for index, part in enumerate(result):
            yield from _tensors(part, label and f"{label}_{index}")
    else:
        for key, part in _fields(result).items():
            yield from _tensors(part, f"{label}_{key}" if label else str(key))


def _distribution(result: Any) -> dict[str, Any]:
    kinds = torch.distributions
    if type(result) is kinds.Independent:
        return _distribution(result.base_dist)
    if type(result) is kinds.Normal:
        return {"mean": result.loc, "std": result.scale}
    if type(result) is kinds.Categorical:
        return {"logits": result.logits}
    raise ModelError(f"The module returns a {quoted(type(result).__name__)}. Return its parameters as tensors.")


def _fields(result: Any) -> Mapping[Any, Any]:
    if dataclasses.is_dataclass(result):
        return {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    return result._asdict() if hasattr(result, "_asdict") else result if isinstance(result, Mapping) else {}
