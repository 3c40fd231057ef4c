"""Names for what a module returns. A tuple has none, so they come from the spec or from the positions."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from ...errors import SpecError
from ...spec.model import Continuous, Discrete, Selection, Spec
from ...text import quoted
from ..policy import Notes
from .calling import Returned


def output_names(returned: list[Returned], spec: Spec, name: str, notes: Notes) -> list[str]:
    wanted = _mentioned(spec)
    names = [one.label or (str(i) if str(i) in wanted else f"output_{i}") for i, one in enumerate(returned)]
    names = [f"{key}_{i}" if returned[i].role and names.count(key) > 1 else key for i, key in enumerate(names)]
    unnamed = [i for i, one in enumerate(returned) if one.label is None and names[i] not in wanted]
    unknown = [key for key in wanted if key not in names]
    if unknown and set(unknown) <= {part.name for part in spec.memory.values()} and len(unnamed) >= len(unknown):
        unnamed = unnamed[-len(unknown) :]  # by custom the state comes last
    if unknown and (len(unknown) != len(unnamed) or any(key.removeprefix("output_").isdigit() for key in unknown)):
        listed = ", ".join(f"{quoted(key)} {list(one.tensor.shape)}" for key, one in zip(names, returned, strict=True))
        raise SpecError(
            f"{name} has no output {quoted(unknown[0])}. It returns {listed}. Use these names in the spec, or return "
            "a dictionary from forward."
        )
    for index, key in zip(unnamed, unknown, strict=False):
        names[index] = key
    if unknown and len(names) > 1:
        message = f"{name} does not name its outputs, so they are taken to be {', '.join(map(quoted, names))}."
        notes.warn("assumed", f"{message} To be sure, refer to them by position, as output_0, output_1, ...")
    inputs = {*spec.inputs, *spec.memory}
    if clash := next((key for i, key in enumerate(names) if key in inputs or key in names[:i]), None):
        raise SpecError(f"{name} has two inputs or outputs named {quoted(clash)}. Give each its own name.")
    return names


def with_distributions(spec: Spec, returned: list[Returned], names: list[str]) -> Spec:
    """Distributions say what the actions are, where the spec does not."""
    continuous, discrete, agent = spec.continuous or Continuous(), spec.discrete or Discrete(), spec.agent
    means, stds, logits = (
        tuple(Selection(key) for key, one in zip(names, returned, strict=True) if one.role == role)
        for role in ("mean", "std", "logits")
    )
    if continuous.outputs or discrete.outputs or len(means) > 1:
        return spec
    if means:
        std = stds[0] if continuous.std is None and continuous.log_std is None else continuous.std
        spec = replace(spec, continuous=replace(continuous, outputs=means, std=std))
    if logits:
        shapes = [one.tensor.shape for one in returned if one.role == "logits"]
        branches = tuple(shape[-1] for shape in shapes for _ in range(math.prod(shape[:-1])))
        agent = agent if agent.branches is not None else replace(agent, branches=branches)
        spec = replace(spec, agent=agent, discrete=replace(discrete, outputs=logits, kind=discrete.kind or "logits"))
    return spec


def _mentioned(spec: Spec) -> list[str]:
    """The outputs that the spec names: actions first, then state."""
    parts: list[Any] = []
    if spec.continuous:
        parts += [*spec.continuous.outputs, spec.continuous.std, spec.continuous.log_std]
        parts += spec.continuous.deterministic
    parts += [*(spec.discrete.outputs if spec.discrete else ()), *spec.memory.values()]
    return list(dict.fromkeys(part.name for part in parts if isinstance(part, Selection)))
