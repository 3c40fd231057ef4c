"""Check that every tensor that a spec names is in the policy."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..errors import SpecError
from ..graph.model import Model
from ..spec.model import Selection, Spec
from ..text import quoted
from .readings import unknown_name


def with_known_names(spec: Spec, model: Model) -> Spec:
    """`spec`, with a name such as "x[0:2]" read as a whole where the policy has a tensor of that very name."""
    inputs, outputs = [port.name for port in model.inputs], [port.name for port in model.outputs]
    tensors = {*outputs, *(name for node in model.proto.graph.node for name in node.output)}
    for name, part in (*spec.inputs.items(), *spec.memory.items()):
        if name not in inputs:
            raise unknown_name(part.place, name, "input", inputs)
        if name in spec.inputs and name in spec.memory:
            raise SpecError(f"{part.place}: {quoted(name)} is under both `inputs` and `memory`. Keep one.")

    def known(part: Any) -> Any:
        if isinstance(part, tuple):
            return tuple(map(known, part))
        if not isinstance(part, Selection) or part.name in tensors:
            return part
        if str(part) in tensors:
            return Selection(str(part), place=part.place)
        raise unknown_name(part.place, part.name, "output", outputs)

    spec = replace(spec, memory={name: known(part) for name, part in spec.memory.items()})
    if head := spec.continuous:
        named = {key: known(getattr(head, key)) for key in ("outputs", "std", "log_std", "deterministic")}
        spec = replace(spec, continuous=replace(head, **named))
    if spec.discrete:
        spec = replace(spec, discrete=replace(spec.discrete, outputs=known(spec.discrete.outputs)))
    return spec
