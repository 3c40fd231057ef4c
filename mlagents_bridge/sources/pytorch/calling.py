"""Call a module with the graph's flat list of inputs, and flatten and name what it returns."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from ...errors import ModelError, SpecError
from ...spec.model import Continuous, Discrete, Selection, Spec
from ...text import listed, quoted
from ..source import Notes, TrainedActions
from .program import Program

_NO_DEFAULT = inspect.Parameter.empty


def parameters(module: Any) -> dict[str, Any]:
    """The named parameters of `forward`, with their defaults."""
    if isinstance(module, Program):
        return module.defaults
    if isinstance(module, torch.jit.ScriptModule):
        arguments = module.forward.schema.arguments[1:]
        return {one.name: one.default_value if one.has_default_value() else _NO_DEFAULT for one in arguments}
    found = inspect.signature(module.forward).parameters.values()
    return {one.name: one.default for one in found if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}


def required(module: Any) -> list[str]:
    return [key for key, default in parameters(module).items() if default is _NO_DEFAULT]


@dataclass(frozen=True)
class ForwardCall:
    """For each parameter of `forward`, the input that it gets, or a tuple or a dictionary of them."""

    arguments: Mapping[str, str | tuple[str, ...] | dict[str, str]]
    by_position: bool = False
    switches: frozenset[str] = frozenset()  # inputs that the module wants as booleans

    @staticmethod
    def plan(module: Any, fed: list[str], state: list[str], name: str) -> ForwardCall:
        """Inputs go to the parameters of their name. The rest fill the other parameters: observations, then state."""
        known = parameters(module)
        if not known:
            return ForwardCall({key: key for key in (*fed, *state)}, by_position=True)
        arguments: dict[str, Any] = {key: key for key in (*fed, *state) if key in known}
        fed, state = [key for key in fed if key not in known], [key for key in state if key not in known]
        free = [key for key in known if key not in arguments]
        needed = [key for key in required(module) if key in free]
        if fed and free:
            several = len(fed) > 1 and len(needed) > 1 + bool(state)
            if several:
                raise _unmatched(name, fed, known)
            arguments[free.pop(0)], fed = fed[0] if len(fed) == 1 else {key: key for key in fed}, []
        if state and free:
            apart = len(state) > 1 and len([key for key in needed if key in free]) == len(state)
            arguments.update(zip(free, state if apart or len(state) == 1 else [tuple(state)], strict=False))
            state = []
        if fed or state:
            raise _unmatched(name, fed + state, known)
        if missing := [key for key in needed if key not in arguments]:
            fix = "Name it in the spec: under `inputs`, or under `memory` if it is a recurrent state."
            raise SpecError(f"nothing feeds the parameter {quoted(missing[0])}.", place=f"{name}.forward", fix=fix)
        return ForwardCall(arguments)

    def with_one_key(self, module: Any, fed: Mapping[str, Any]) -> Iterator[ForwardCall]:
        """The calls that put one input in a dictionary: under its own name, or under the key that the module reads."""
        for parameter, name in self.arguments.items():
            if isinstance(name, str) and name in fed:
                asked: dict[Any, Any] = defaultdict(fed[name].clone)
                with contextlib.suppress(Exception):  # it may yet lack its state
                    self(module, {**{key: value.clone() for key, value in fed.items()}, name: asked})
                for key in dict.fromkeys([name, *list(asked)[:1]]):
                    if isinstance(key, str):
                        yield replace(self, arguments={**self.arguments, parameter: {key: name}})

    def __call__(self, module: Any, values: Mapping[str, Any]) -> Any:
        values = {key: value > 0.5 if key in self.switches else value for key, value in values.items()}
        given = {key: _gather(wanted, values) for key, wanted in self.arguments.items()}
        positional = []
        for key in list(given) if self.by_position else required(module):
            if self.by_position or not _keyword_only(module, key):
                positional.append(given.pop(key))
        return module(*positional, **given)


def _keyword_only(module: Any, key: str) -> bool:
    if isinstance(module, (torch.jit.ScriptModule, Program)):
        return False
    return inspect.signature(module.forward).parameters[key].kind is inspect.Parameter.KEYWORD_ONLY


def _gather(wanted: str | tuple[str, ...] | dict[str, str], values: Mapping[str, Any]) -> Any:
    """A state that is not given yet is None."""
    if isinstance(wanted, str):
        return values.get(wanted)
    if isinstance(wanted, dict):
        return {key: values[name] for key, name in wanted.items()}
    return tuple(values[key] for key in wanted) if wanted[0] in values else None


def _unmatched(name: str, keys: list[str], known: Mapping[str, Any]) -> SpecError:
    place, fix = f"{name}.forward", f"In the spec, use the names of its parameters: {listed(known)}."
    return SpecError(f"{place} has no parameter {quoted(keys[0])}.", place=place, fix=fix)


class Returned(NamedTuple):
    """A tensor from `forward`. `role` is "mean", "std" or "logits" if it is a distribution's parameter."""

    label: str | None
    tensor: Any
    role: str | None = None


class FlatModule(torch.nn.Module):
    def __init__(self, module: Any, call: ForwardCall, inputs: Sequence[str]) -> None:
        super().__init__()
        self.module, self.call, self.input_names = module, call, list(inputs)

    def labelled(self, *values: Any) -> list[Returned]:
        """Every tensor that the module returns, with its name if it has one."""
        result = self.call(self.module, dict(zip(self.input_names, values, strict=True)))
        if not (found := list(_tensors(result, None))):
            problem = f"The module returns a {quoted(type(result).__name__)}, which holds no tensor."
            raise ModelError(problem, fix="Return the actions as a tensor.")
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
    raise ModelError(f"The module returns a {quoted(type(result).__name__)}.", fix="Return its parameters as tensors.")


def _fields(result: Any) -> Mapping[Any, Any]:
    if dataclasses.is_dataclass(result):
        return {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    return result._asdict() if hasattr(result, "_asdict") else result if isinstance(result, Mapping) else {}


def output_names(returned: list[Returned], inputs: Collection[str], spec: Spec, name: str, notes: Notes) -> list[str]:
    """A tuple has no names, so they come from the spec or from the positions."""
    wanted = _mentioned(spec)
    names = [one.label or (str(i) if str(i) in wanted else f"output_{i}") for i, one in enumerate(returned)]
    names = [f"{key}_{i}" if returned[i].role and names.count(key) > 1 else key for i, key in enumerate(names)]
    unnamed = [i for i, one in enumerate(returned) if one.label is None and names[i] not in wanted]
    unknown = [key for key in wanted if key not in names]
    if unknown and set(unknown) <= {part.name for part in spec.memory.values()} and len(unnamed) >= len(unknown):
        unnamed = unnamed[-len(unknown) :]  # by custom the state comes last
    if unknown and (len(unknown) != len(unnamed) or any(key.removeprefix("output_").isdigit() for key in unknown)):
        found = ", ".join(f"{quoted(key)} {list(one.tensor.shape)}" for key, one in zip(names, returned, strict=True))
        fix = "Use these names in the spec, or return a dictionary from forward."
        raise SpecError(f"{name} has no output {quoted(unknown[0])}. It returns {found}.", place=name, fix=fix)
    for index, key in zip(unnamed, unknown, strict=False):
        names[index] = key
    if unknown and len(names) > 1:
        problem = f"{name} does not name its outputs, so they are taken to be {listed(names)}."
        notes.warn("assumed", problem, place=name, fix="To be sure, name them by position: output_0, output_1, ...")
    if clash := next((key for i, key in enumerate(names) if key in inputs or key in names[:i]), None):
        raise SpecError(f"{name} has two inputs or outputs named {quoted(clash)}.", place=name, fix="Rename one.")
    return names


def distribution_actions(returned: list[Returned], names: list[str]) -> TrainedActions:
    """The actions of the distributions that the module returns. With several Normals, the spec must choose."""
    means, stds, logits = (
        tuple(Selection(key) for key, one in zip(names, returned, strict=True) if one.role == role)
        for role in ("mean", "std", "logits")
    )
    if len(means) > 1:
        return TrainedActions()
    shapes = [one.tensor.shape for one in returned if one.role == "logits"]
    return TrainedActions(
        continuous=Continuous(means, std=stds[0]) if means else None,
        discrete=Discrete(logits, "logits") if logits else None,
        branches=tuple(shape[-1] for shape in shapes for _ in range(math.prod(shape[:-1]))),
    )


def _mentioned(spec: Spec) -> list[str]:
    """The outputs that the spec names: actions first, then state."""
    parts: list[Any] = []
    if spec.continuous:
        parts += [*spec.continuous.outputs, spec.continuous.std, spec.continuous.log_std]
        parts += spec.continuous.deterministic
    parts += [*(spec.discrete.outputs if spec.discrete else ()), *spec.memory.values()]
    return list(dict.fromkeys(part.name for part in parts if isinstance(part, Selection)))
