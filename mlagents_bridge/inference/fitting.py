"""Check that the spec fits the policy: each name exists, and each input gets the right number of values."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..errors import SpecError
from ..graph.model import Model
from ..report import Finding
from ..spec.model import Feed, Selection, Spec
from ..spec.plan import Binding
from ..spec.shapes import Shape, feed_shape, fits, selected
from ..text import listed, quoted
from ..unity import contract
from .bindings import source_shape


def check_inputs(spec: Spec, bindings: Mapping[str, Binding], findings: list[Finding]) -> None:
    for name, feed in spec.inputs.items():
        binding = bindings[name]
        shape = feed_shape(feed, partial(source_shape, spec, size_of_input=binding.size), findings)
        if not fits(shape, binding.shape) and not (feed.constant and shape == (1,)):
            raise _misfit(name, feed, shape, binding)
    flag = spec.episode_start
    if flag and math.prod(selected(flag, source_shape(spec, flag))) != 1:
        fix = f"Name one value, as in {flag.name}[0:1]."
        raise SpecError(f"episode_start must be one value, and {flag} is more.", place=flag.place, fix=fix)


def _misfit(name: str, feed: Feed, shape: Shape, binding: Binding) -> SpecError:
    sources = " and ".join(map(str, feed.selections())) or "the constant"
    wanted = binding.shape[1:] if binding.shape[:1] == (1,) and binding.shape[1:] else binding.shape
    return SpecError(
        f"{sources} gives {_shown(shape)} values{' after its steps' if feed.then else ''}, but the "
        f"policy's input {quoted(name)} takes {_shown(wanted)}.",
        "sensor-size",
        place=feed.place,
        fix=_way_out(sources, shape, binding),
    )


def _shown(shape: Shape) -> object:
    return list(shape) if len(shape) > 1 else math.prod(shape)


def _way_out(sources: str, shape: Shape, binding: Binding) -> str:
    size = math.prod(shape)
    if sources == contract.ACTION_MASKS:
        return "The masks have one value for each action of each branch. Export the policy with a mask of that size."
    if size == binding.size and len(shape) == 2:
        return "Check the buffer sensor: its shape is [Max Num Observables, Observable Size]."
    if size == binding.size and len(shape) == 3 and fits((*shape[1:], shape[0]), binding.shape):
        return "Add the step `channels_last`."
    if size == binding.size:
        return "Check that the sensor is written as [channels, height, width], and whether it needs `channels_last`."
    way = "Correct the sensor in Unity and in the spec, or export the policy that was trained on this agent."
    frames, rest = divmod(binding.size, size)
    return way if rest else f"{way} If training stacked {frames} frames, add the step `{{history: {frames}}}`."


def with_known_names(spec: Spec, model: Model) -> Spec:
    """`spec`, with a name such as "x[0:2]" read as a whole where the policy has a tensor of that very name."""
    inputs, outputs = [port.name for port in model.inputs], [port.name for port in model.outputs]
    tensors = {*outputs, *(name for node in model.proto.graph.node for name in node.output)}
    for name, part in (*spec.inputs.items(), *spec.memory.items()):
        if name not in inputs:
            raise _unknown_name(part.place, name, "input", inputs)
        if name in spec.inputs and name in spec.memory:
            raise SpecError(f"{quoted(name)} is under both `inputs` and `memory`.", place=part.place, fix="Keep one.")

    def known(part: Any) -> Any:
        if isinstance(part, tuple):
            return tuple(map(known, part))
        if not isinstance(part, Selection) or part.name in tensors:
            return part
        if str(part) in tensors:
            return Selection(str(part), place=part.place)
        raise _unknown_name(part.place, part.name, "output", outputs)

    spec = replace(spec, memory={name: known(part) for name, part in spec.memory.items()})
    if head := spec.continuous:
        named = {key: known(getattr(head, key)) for key in ("outputs", "std", "log_std", "deterministic")}
        spec = replace(spec, continuous=replace(head, **named))
    if spec.discrete:
        spec = replace(spec, discrete=replace(spec.discrete, outputs=known(spec.discrete.outputs)))
    return spec


def _unknown_name(place: str, name: str, what: str, known: Sequence[str]) -> SpecError:
    import difflib

    hint = "".join(f"Did you mean {quoted(near)}? " for near in difflib.get_close_matches(name, known, 1))
    problem = f"the policy has no {what} {quoted(name)}. Its {what}s are {listed(known)}."
    return SpecError(problem, "unknown-name", place=place, fix=f"{hint}`mla-adapt inspect` shows what each one is.")
