"""Names for what a module returns. A tuple has none, so they come from the spec or from the positions."""

from __future__ import annotations

from typing import Any

from ...errors import SpecError
from ...spec.model import Selection, Spec
from ...text import quoted
from ..policy import Notes


def output_names(returned: list[tuple[str | None, Any]], spec: Spec, name: str, notes: Notes) -> list[str]:
    wanted = _mentioned(spec)
    names = [label or (str(i) if str(i) in wanted else f"output_{i}") for i, (label, _) in enumerate(returned)]
    unnamed = [i for i, (label, _) in enumerate(returned) if label is None and names[i] not in wanted]
    unknown = [key for key in wanted if key not in names]
    if unknown and set(unknown) <= {part.name for part in spec.memory.values()} and len(unnamed) >= len(unknown):
        unnamed = unnamed[-len(unknown) :]  # by custom the state comes last
    if unknown and (len(unknown) != len(unnamed) or any(key.removeprefix("output_").isdigit() for key in unknown)):
        listed = ", ".join(
            f"{quoted(key)} {list(tensor.shape)}" for key, (_, tensor) in zip(names, returned, strict=True)
        )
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


def _mentioned(spec: Spec) -> list[str]:
    """The outputs that the spec names: actions first, then state."""
    parts: list[Any] = []
    if spec.continuous:
        parts += [*spec.continuous.outputs, spec.continuous.std, spec.continuous.log_std]
        parts += spec.continuous.deterministic
    parts += [*(spec.discrete.outputs if spec.discrete else ()), *spec.memory.values()]
    return list(dict.fromkeys(part.name for part in parts if isinstance(part, Selection)))
