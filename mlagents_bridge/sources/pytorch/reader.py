"""Any torch module, with a spec that says what goes in."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch

from ...errors import BridgeError, ModelError, SpecError
from ...graph.loading import prepare
from ...spec.model import Checkpoint, Spec
from ...text import plain, reason
from ..gym_wrapper import wire_actions
from ..policy import Notes
from ..source import Source
from . import probing
from .calling import Call, Flat
from .export import export
from .inputs import input_shapes, with_inputs
from .isolation import private_copy, undisturbed
from .memory import check_memory, state_guesses
from .outputs import output_names, with_distributions


def read_module(given: Any, spec: Spec) -> Source:
    if spec.checkpoint != Checkpoint():
        raise SpecError(f'{spec.checkpoint.place}: "checkpoint" has no effect on a torch module. Remove it.')
    if any(map(torch.nn.parameter.is_lazy, given.parameters())):
        raise ModelError("The module has a lazy layer that has no weights yet. Load its trained weights first.")
    notes = Notes()
    with undisturbed():
        module = private_copy(given)
        name = plain(type(module).__name__)
        stated, spec = spec, with_inputs(module, wire_actions(spec), name, notes)
        check_memory(module, spec, name, notes)
        flat, examples = _first_that_runs(module, spec, name)
        returned = flat.labelled(*examples.values())
        outputs = output_names(returned, spec, name, notes)
        spec = with_distributions(spec, returned, outputs)
        probing.refuse_hidden_state(flat, examples, name)
        notes.findings += probing.python_reads(flat, examples, name)
        model = prepare(export(flat, examples, outputs, name), name)
        varied = [key for key in examples if key in spec.memory or spec.inputs[key].constant is None]
        probing.compare(flat, model, examples, varied, name)
    description = f"torch {torch.__version__}, {name}"
    # An image that the user did not wire is left open: the graph may show that it wants pixels in 0..255.
    settled = {key for key in spec.inputs if key in stated.inputs or spec.gym_wrapper or examples[key].ndim != 4}
    spec = replace(spec, gym_wrapper=None, inputs={key: feed for key, feed in spec.inputs.items() if key in settled})
    return Source(model, spec, description, tuple(notes.findings))


def _first_that_runs(module: Any, spec: Spec, name: str) -> tuple[Flat, dict[str, Any]]:
    """The spec gives neither the shape of the state nor the type of a mask, so the likely ones are tried."""
    fed = {key: torch.ones(1, *shape) for key, shape in input_shapes(spec).items()}
    for key, feed in spec.inputs.items():
        if feed.constant is not None:
            fed[key] = torch.tensor(feed.constant).reshape(fed[key].shape)
    call = Call.plan(module, list(fed), list(spec.memory), name)
    masks = {key for key, feed in spec.inputs.items() if [str(part) for part in feed.selections()] == ["action_masks"]}
    failures = []
    for attempt in [call, *([replace(call, switches=frozenset(masks))] if masks else [])]:
        for state in state_guesses(module, attempt, fed, spec):
            flat, examples = Flat(module, attempt, [*fed, *state]).eval(), {**fed, **state}
            try:
                flat(*(example.clone() for example in examples.values()))
            except BridgeError:
                raise
            except Exception as error:
                failures.append((examples, error))
            else:
                return flat, examples
    examples, cause = failures[0]
    shapes = ", ".join(f"{plain(key)} {list(example.shape)}" for key, example in examples.items())
    raise SpecError(
        f"{name} fails on float32 inputs for one agent ({shapes}): {reason(cause)}. Check agent.sensors and inputs, "
        "or wrap it in a module whose forward takes these."
    ) from cause
