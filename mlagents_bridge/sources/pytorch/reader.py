"""Any torch module, with a spec that says what goes in."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch

from ...errors import BridgeError, ModelError, SpecError
from ...graph.loading import prepare
from ...graph.model import Model
from ...spec import pairing
from ...spec.model import PREVIOUS_ACTION, Checkpoint, Feed, Spec
from ...spec.shapes import Shape, feed_shape
from ...text import plain, quoted, reason
from ...unity import contract
from ..source import ModuleExport, Notes, Opened, Source
from . import probing
from .attributes import Snapshot
from .calling import FlatModule, ForwardCall, distribution_actions, output_names, parameters, required
from .export import export
from .input_size import own_sensors
from .isolation import private_copy, undisturbed
from .program import Program
from .script_program import ScriptProgram
from .state import OWN, StatefulModule, keep_one_environment


def read(given: Opened, spec: Spec) -> Source:
    if any(map(torch.nn.parameter.is_lazy, given.content.parameters())):
        raise ModelError("The module has a lazy layer that has no weights yet.", fix="Load its trained weights first.")
    with undisturbed():
        module = private_copy(given.content)
        name = plain(type(module).__name__)
        if isinstance(module, torch.jit.ScriptModule):
            with contextlib.suppress(ModelError):  # torch's exporter may know the part that is unknown here
                module = ScriptProgram(module, name)
        return convert(module, spec, name, Notes())


def convert(module: Any, spec: Spec, name: str, notes: Notes) -> Source:
    """`module` is a private copy or a `Program`. Call this inside `undisturbed`."""
    if spec.checkpoint != Checkpoint():
        raise SpecError(f"`checkpoint` has no effect on {name}.", place=spec.checkpoint.place, fix="Remove it.")
    spec = replace(spec, memory={key: part for key, part in spec.memory.items() if not key.startswith(OWN)})
    saved = Snapshot(module)
    sensors = spec.agent.sensors or own_sensors(saved, spec, name, notes)
    paired = _paired(module, spec, sensors, name, notes)
    feeds = {**spec.inputs, **paired}
    fed = {key: _example(feed, spec, sensors) for key, feed in feeds.items()}
    call = ForwardCall.plan(module, list(fed), list(spec.memory), name)
    if not spec.memory:
        saved = keep_one_environment(FlatModule(module, call, list(fed)), fed, saved)
    flat, examples = _first_that_runs(saved, call, spec, feeds, fed, name)
    returned = flat.labelled(*(example.clone() for example in examples.values()))
    outputs = output_names(returned, examples, spec, name, notes)
    varied = [key for key in examples if key in spec.memory or feeds[key].constant is None]
    stateful = StatefulModule(flat, examples, varied, saved)
    stateful.settle(name, notes)
    if not stateful.names:
        _check_memory(module, spec, feeds, name, notes)
    model = _exported(stateful, examples, outputs, varied, name, notes)
    # An image that the user did not wire is left open: the graph may show that it wants pixels in 0..255.
    settled = {key: feed for key, feed in paired.items() if spec.gym_wrapper or examples[key].ndim != 4}
    exported = ModuleExport(sensors, settled, distribution_actions(returned, outputs))
    description = f"torch {torch.__version__}, {name}"
    return Source(name, description, model, notes, memory=stateful.names, module=exported, depends_on_agent=True)


def _exported(
    stateful: StatefulModule, examples: dict[str, Any], outputs: list[str], varied: list[str], name: str, notes: Notes
) -> Model:
    flat, memory = stateful.flat, stateful.names
    if stateful.branches_on_values and isinstance(flat.module, Program):
        if not isinstance(flat.module, ScriptProgram) or flat.module.may_keep_state or memory:
            problem = f"{name} has an `if`, an `.item()` or a selection by mask on a tensor, which cannot be exported."
            raise ModelError(problem, "cannot-export", place=name, fix="Use torch.where and other tensor operations.")
        flat = FlatModule(flat.module.script.float().eval(), flat.call, flat.input_names)  # torch keeps both branches
    module, examples = (stateful if memory else flat).eval(), {**examples, **stateful.zeros()}
    probing.refuse_hidden_state(module, examples, name)
    notes.findings += probing.python_reads(module, examples, name)
    model = prepare(export(module, examples, [*outputs, *memory.values()], name), name)
    probing.compare(module, model, examples, [*varied, *memory], name)
    return model


def _first_that_runs(
    saved: Snapshot, call: ForwardCall, spec: Spec, feeds: Mapping[str, Feed], fed: dict[str, Any], name: str
) -> tuple[FlatModule, dict[str, Any]]:
    """The spec does not give a state's shape, or say what is a boolean or a dictionary, so likely forms are tried."""
    module = saved.module
    masks = {key for key, feed in feeds.items() if list(map(str, feed.selections())) == [contract.ACTION_MASKS]}
    failures = []
    calls = [call, replace(call, switches=frozenset(masks))] if masks else [call]
    for attempt in itertools.chain(calls, *(one.with_one_key(module, fed) for one in calls)):
        for state in _state_guesses(module, attempt, fed, spec):
            flat, examples = FlatModule(module, attempt, [*fed, *state]).eval(), {**fed, **state}
            saved.rebind()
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
    fix = "Check `agent.sensors` and `inputs`, or wrap it in a module whose forward takes these inputs."
    if isinstance(module, Program):
        fix = (
            "Check `agent.sensors` and `inputs`. If it was traced or exported for a batch, do that again for one agent."
        )
    raise SpecError(
        f"{name} fails on float32 inputs for one agent ({shapes}): {reason(cause)}.",
        place=name,
        fix=fix,
    ) from cause


def _paired(module: Any, spec: Spec, sensors: tuple[Shape, ...], name: str, notes: Notes) -> dict[str, Feed]:
    """Feeds for the parameters of `forward`, unless the spec says where the sensors go."""
    if pairing.fed_sensors(spec.inputs.values()):
        return {}
    free = [key for key in required(module) if key not in spec.inputs and key not in spec.memory]
    known = parameters(module)
    if len(free) > 1 and not set(spec.memory) <= set(known) and None not in known.values():
        free.pop()  # it takes the state, under other names
    feeds = pairing.by_position(spec, sensors, free or ["obs"], f"{name}.forward")
    notes.note("assumed", f"{pairing.describe_feeds(feeds)}.", place=f"{name}.forward", fix=pairing.SAY_WHAT_FEEDS)
    return feeds


def _example(feed: Feed, spec: Spec, sensors: tuple[Shape, ...]) -> Any:
    """What the module is traced on, for one agent."""
    if feed.constant:
        return torch.tensor(feed.constant).reshape(1, -1)
    shapes = {contract.sensor_name(i): shape for i, shape in enumerate(sensors)}
    if spec.agent.branches:
        shapes[contract.ACTION_MASKS] = (sum(spec.agent.branches),)
    if spec.agent.continuous:
        shapes[PREVIOUS_ACTION] = shapes[contract.EPSILON] = (spec.agent.continuous,)
    for part in feed.selections():
        if part.name not in shapes:
            fix = "Give the agent's `sensors`, `continuous` and `branches` under `agent`."
            raise SpecError(f"the size of {quoted(part.name)} is not known.", place=part.place, fix=fix)
    return torch.ones(1, *feed_shape(feed, lambda part: shapes[part.name]))


def _layers(module: Any) -> list[Any]:
    return [part for part in module.modules() if isinstance(part, (torch.nn.RNNBase, torch.nn.RNNCellBase))]


def _check_memory(module: Any, spec: Spec, feeds: Mapping[str, Feed], name: str, notes: Notes) -> None:
    """A state that defaults to None would start afresh at every decision, and nothing would fail."""
    if spec.memory or not (module.is_recurrent if isinstance(module, Program) else _layers(module)):
        return
    if idle := [key for key, default in parameters(module).items() if default is None and key not in feeds]:
        raise SpecError(
            f"{name} has a recurrent layer, and nothing feeds its parameter {quoted(idle[0])}.",
            place=name,
            fix=f"If that is its state, add `memory: {{{idle[0]}: output_1}}` to the spec, naming the output that "
            "holds the next state. An LSTM needs two such entries. If it is not, wrap the module in one that leaves "
            "the parameter out.",
        )
    problem = f"{name} has a recurrent layer but the spec has no memory, so it starts afresh at every decision."
    fix = "To keep its state, pass the state in and out of forward, and name it under `memory`."
    if isinstance(module, Program):
        fix = "If the module kept its state in an attribute, tracing lost it. Save it with torch.jit.script instead."
    notes.warn("no-memory", problem, place=name, fix=fix)


def _state_guesses(module: Any, call: ForwardCall, fed: Mapping[str, Any], spec: Spec) -> Iterator[dict[str, Any]]:
    """Zeros for each memory input: shaped as the module returns them if it runs without, or else as its layers are."""
    if not spec.memory:
        yield {}
        return
    try:
        returned = FlatModule(module, call, list(fed)).labelled(*(value.clone() for value in fed.values()))
        named = dict(zip(output_names(returned, [*fed, *spec.memory], spec, "", Notes()), returned, strict=True))
        own = {key: torch.zeros(named[part.name].tensor.shape) for key, part in spec.memory.items()}
    except Exception:  # most modules need a state to run at all
        pass
    else:
        yield own
    by_layer = [shape for layer in _layers(module) for shape in _state_shapes(layer)]
    widths = [part.out_features for part in module.modules() if isinstance(part, torch.nn.Linear)]
    if isinstance(module, Program):
        by_layer = _saved_state_shapes(module, fed)
        widths = [size for tensor in module.tensors() if tensor.ndim == 2 for size in tensor.shape]
    if len(by_layer) >= len(spec.memory):
        yield {key: torch.zeros(shape) for key, shape in zip(spec.memory, by_layer, strict=False)}
    sizes = [shape[-1] for shape in by_layer] + [2 * shape[-1] for shape in by_layer] + widths + [1]
    for shape in dict.fromkeys([*by_layer, *((1, size) for size in sizes)]):
        yield {key: torch.zeros(shape) for key in spec.memory}


def _saved_state_shapes(program: Program, fed: Mapping[str, Any]) -> list[tuple[int, ...]]:
    """As the file records them, or else as its recurrent weights suggest, with one layer or several."""
    if recorded := [shape for key, shapes in program.input_shapes.items() if key not in fed for shape in shapes]:
        return [(*shape[:-2], 1, shape[-1]) if shape[1:] else shape for shape in recorded]
    weights = [one.shape for one in program.tensors() if one.ndim == 2 and len(one) / (one.shape[1] or 1) in (1, 3, 4)]
    sizes = dict.fromkeys(shape[1] for shape in weights) if program.is_recurrent else ()
    return [(layers, 1, size) for size in sizes for layers in (1, 2, 3, 4) for _ in "hc"]


def _state_shapes(layer: Any) -> list[tuple[int, ...]]:
    if isinstance(layer, torch.nn.RNNCellBase):
        return [(1, layer.hidden_size)] * (2 if isinstance(layer, torch.nn.LSTMCell) else 1)
    rows = layer.num_layers * (2 if layer.bidirectional else 1)
    hidden = (rows, 1, layer.proj_size or layer.hidden_size)
    return [hidden, (rows, 1, layer.hidden_size)] if isinstance(layer, torch.nn.LSTM) else [hidden]
