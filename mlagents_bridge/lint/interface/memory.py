"""Whether what a model writes to `recurrent_out` comes back through `recurrent_in`."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ...text import counted
from ...unity.contract import EPISODE_START_KEY, MEMORY_SIZE, RECURRENT_IN, RECURRENT_OUT
from ..faults import ALL, BARRACUDA, Effect, Fault, may, will
from ..model_view.ports import Ports, at_input, at_output, shown

_FORGETS = "the memory is not carried from one decision to the next, and Unity shows no message."
_COPIES = ("Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Cast", "Constant")


def _has_both(ports: Ports) -> bool:
    return RECURRENT_IN in ports.inputs and RECURRENT_OUT in ports.outputs


def presence(ports: Ports) -> Iterator[Fault]:
    size = ports.number(MEMORY_SIZE)
    if size is not None and size > 0:
        what = f"memory_size is {size}, but the model does not have this tensor."
        if RECURRENT_OUT not in ports.outputs:
            effect = will("the first decision fails, although the Inspector may show nothing.")
            yield Fault("memory-missing", ALL, effect, what, at_output(RECURRENT_OUT), "{inspect}")
        if RECURRENT_IN not in ports.inputs:
            effect = may("the Inspector warns, and nothing is remembered.")
            yield Fault("memory-missing", ALL, effect, what, at_input(RECURRENT_IN), "{inspect}")
    elif _has_both(ports) and (size is not None or MEMORY_SIZE not in ports.outputs):
        what = "the model has memory tensors, but ML-Agents uses them only if this constant is above 0."
        yield Fault("memory-off", ALL, will(_FORGETS), what, at_output(MEMORY_SIZE))
    elif RECURRENT_IN in ports.inputs and RECURRENT_OUT not in ports.outputs and _is_read(ports):
        what = "the actions depend on recurrent_in, but the model does not have this tensor."
        effect = may("the memory is always zero.")
        yield Fault("memory-missing", ALL, effect, what, at_output(RECURRENT_OUT), "{inspect}")


def _is_read(ports: Ports) -> bool:
    remembered = ports.graph.from_values([ports.inputs[RECURRENT_IN]])
    return any(ports.outputs[name] in remembered for name in ports.played if name != RECURRENT_OUT)


def shapes(ports: Ports) -> Iterator[Fault]:
    if not _has_both(ports):
        return
    graph, declared = ports.graph, ports.declared(RECURRENT_IN)
    if declared is None:
        return
    if len(declared) != 3 or declared[1] not in (1, None) or declared[2] is None:
        what = f"it is declared as {shown(declared)}, and must be [agents, 1, size]."
        yield Fault("memory-shape", ALL, will(_FORGETS), what, at_input(RECURRENT_IN))
    size, actual = math.prod(size or 1 for size in declared[1:]), ports.outputs[RECURRENT_OUT]
    agents, shape = graph.batched_shape(actual)
    if shape not in (None, (agents, 1, size)):
        what = f"for {counted(agents, 'agent')} its shape is {shown(shape or ())}, not [{agents}, 1, {size}]."
        yield Fault("memory-shape", ALL, will(_FORGETS), what, at_output(RECURRENT_OUT))
    elif shape and (ports.number(MEMORY_SIZE) or size) != size:
        what = f"it is {ports.number(MEMORY_SIZE)} but the memory has {size} values. ML-Agents uses {size}."
        yield Fault("memory-size", ALL, Effect("note", ""), what, at_output(MEMORY_SIZE), fix="")


def use(ports: Ports) -> Iterator[Fault]:
    if not _has_both(ports) or not ports.wrapped:
        return
    graph, written = ports.graph, ports.outputs[RECURRENT_OUT]
    copied = graph.spread([ports.inputs[RECURRENT_IN]], lambda node: node.op in _COPIES)
    useless = may("the agent acts as if it had no memory.")
    if not _is_read(ports):
        yield Fault("memory-unused", ALL, useless, "no action depends on it.", at_input(RECURRENT_IN), "{inspect}")
    elif written in copied or written not in graph.varying:
        what = "it is a constant or a copy of recurrent_in, so nothing new is ever stored."
        yield Fault("memory-unused", ALL, useless, what, at_output(RECURRENT_OUT), "{inspect}")
    elif EPISODE_START_KEY not in ports.metadata:
        what = "ML-Agents runs the model once more as an episode ends, and keeps that memory."
        effect = may("with a Decision Period above 1, an episode may start with memory that is not zero.")
        fix = (
            "Call RequestDecision() in OnEpisodeBegin(). "
            "Or add an observation that marks the first step, and name it as `episode_start` in the spec."
        )
        yield Fault("memory-leak", ALL, effect, what, at_output(RECURRENT_OUT), fix)


def old_importer(ports: Ports) -> Iterator[Fault]:
    """Barracuda takes these files for the recurrent models of ML-Agents 1.x."""
    graph, producer = ports.graph, ports.graph.proto.producer_name
    operands = next((node.inputs for node in graph.nodes if node.op == "LSTM"), [])
    sliced = any(RECURRENT_IN in maker.inputs for name in operands if (maker := graph.made_by(name, "Slice")))
    if _has_both(ports) and (producer == "tf2onnx" or (producer == "pytorch" and sliced)):
        what = f"it has memory and was made by {producer}, so Barracuda uses an older importer."
        yield Fault("old-importer", BARRACUDA, may("the import warns, and the model may compute other values."), what)


RULES = (presence, shapes, use, old_importer)
