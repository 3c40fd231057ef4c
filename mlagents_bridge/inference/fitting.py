"""Every feed must give its input the right number of values, in a layout that fits."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial

from ..errors import SpecError
from ..spec.model import Feed, Spec
from ..spec.plan import Binding
from ..spec.shapes import Shape, feed_shape, fits, selected
from ..text import quoted
from ..unity import contract
from .bindings import source_shape


def check_inputs(spec: Spec, bindings: Mapping[str, Binding]) -> None:
    for name, feed in spec.inputs.items():
        binding = bindings[name]
        shape = feed_shape(feed, partial(source_shape, spec, size_of_input=binding.size))
        if not fits(shape, binding.shape) and not (feed.constant and shape == (1,)):
            raise _misfit(name, feed, shape, binding)
    flag = spec.episode_start
    if flag and math.prod(selected(flag, source_shape(spec, flag))) != 1:
        raise SpecError(f"{flag.place}: episode_start must be one value, as in {flag.name}[0:1], and {flag} is more.")


def _misfit(name: str, feed: Feed, shape: Shape, binding: Binding) -> SpecError:
    sources = " and ".join(map(str, feed.selections())) or "the constant"
    wanted = binding.shape[1:] if binding.shape[:1] == (1,) and binding.shape[1:] else binding.shape
    return SpecError(
        f"{feed.place}: {sources} gives {_shown(shape)} values{' after its steps' if feed.then else ''}, but the "
        f"policy's input {quoted(name)} takes {_shown(wanted)}. {_way_out(sources, shape, binding)}",
        "sensor-size",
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
        return "Check the sensor, whose shape is [channels, height, width], and `channels_last`."
    way = "Correct the sensor in Unity and in the spec, or export the policy that was trained on this agent."
    frames, rest = divmod(binding.size, size)
    return way if rest else f"{way} If training stacked {frames} frames, add the step `{{history: {frames}}}`."
