"""The recurrent state of a module: whether the spec has forgotten it, and what shape it has."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from ...errors import SpecError
from ...spec.model import Spec
from ...text import quoted
from ..policy import Notes
from .calling import Call, Flat, parameters
from .outputs import output_names


def _layers(module: Any) -> list[Any]:
    return [part for part in module.modules() if isinstance(part, (torch.nn.RNNBase, torch.nn.RNNCellBase))]


def check_memory(module: Any, spec: Spec, name: str, notes: Notes) -> None:
    """A state that defaults to None would start afresh at every decision, and nothing would fail."""
    if spec.memory or not _layers(module):
        return
    if idle := [key for key, default in parameters(module).items() if default is None and key not in spec.inputs]:
        raise SpecError(
            f"{name} has a recurrent layer, and nothing feeds its parameter {quoted(idle[0])}. If that is its state, "
            f"add memory: {{{idle[0]}: output_1}} to the spec, naming the output that holds the next state (an LSTM "
            "needs two entries). Otherwise wrap the module in one that leaves the parameter out."
        )
    message = f"{name} has a recurrent layer but the spec has no memory, so it starts afresh at every decision."
    notes.warn("no-memory", f'{message} To keep its state, pass it in and out of forward and name it under "memory".')


def state_guesses(module: Any, call: Call, fed: Mapping[str, Any], spec: Spec) -> Iterator[dict[str, Any]]:
    """Zeros for each memory input: shaped as the module returns them if it runs without, or else as its layers are."""
    if not spec.memory:
        yield {}
        return
    try:
        returned = Flat(module, call, list(fed)).labelled(*(value.clone() for value in fed.values()))
        named = dict(zip(output_names(returned, spec, "", Notes()), returned, strict=True))
        own = {key: torch.zeros(named[part.name].tensor.shape) for key, part in spec.memory.items()}
    except Exception:  # most modules need a state to run at all
        pass
    else:
        yield own
    by_layer = [shape for layer in _layers(module) for shape in _state_shapes(layer)]
    if len(by_layer) >= len(spec.memory):
        yield {key: torch.zeros(shape) for key, shape in zip(spec.memory, by_layer, strict=False)}
    widths = [part.out_features for part in module.modules() if isinstance(part, torch.nn.Linear)]
    sizes = [shape[-1] for shape in by_layer] + [2 * shape[-1] for shape in by_layer] + widths + [1]
    for shape in dict.fromkeys([*by_layer, *((1, size) for size in sizes)]):
        yield {key: torch.zeros(shape) for key in spec.memory}


def _state_shapes(layer: Any) -> list[tuple[int, ...]]:
    if isinstance(layer, torch.nn.RNNCellBase):
        return [(1, layer.hidden_size)] * (2 if isinstance(layer, torch.nn.LSTMCell) else 1)
    rows = layer.num_layers * (2 if layer.bidirectional else 1)
    hidden = (rows, 1, layer.proj_size or layer.hidden_size)
    return [hidden, (rows, 1, layer.hidden_size)] if isinstance(layer, torch.nn.LSTM) else [hidden]
