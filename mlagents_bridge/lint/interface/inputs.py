"""The names and types of the inputs, and the masks."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ...unity import contract
from ..faults import ALL, BARRACUDA, INFERENCE_2_4, SENTIS, Fault, may, will
from ..model_view.ports import Ports, at_input, at_output, shown
from .sensors import sensor_shapes

_UNKNOWN_INPUT = will('the first decision throws "Unknown tensorProxy expected as input".')
_FILLED = (contract.ACTION_MASKS, contract.RECURRENT_IN, contract.EPSILON)
_RETIRED = ("prev_action", "sequence_length", "batch_size")


def _is_sensor(ports: Ports, name: str) -> bool:
    """Whether ML-Agents would fill an input of this name, given the right agent."""
    numbered = contract.sensor_index(name) is not None
    old = name == contract.OLD_VECTOR or contract.old_image_index(name) is not None
    if ports.is_old:
        return old or (numbered and len(ports.declared(name) or ()) == 3)
    return numbered or (old and ports.version != contract.VERSION)


def names(ports: Ports) -> Iterator[Fault]:
    expected = sensor_shapes(ports)
    for name in ports.inputs:
        if name in (*_FILLED, *_RETIRED):
            continue
        if not _is_sensor(ports, name):
            sensors = (
                f"{contract.OLD_VECTOR} and {contract.OLD_IMAGE}N, as version_number is 2"
                if ports.is_old
                else "obs_0, obs_1 and so on"
            )
            what = f"ML-Agents fills no input of this name. The sensors go to {sensors}."
            fix = "{repair}" if contract.sensor_index(name) is not None else "{inspect}"
            yield Fault("input-unknown", ALL, _UNKNOWN_INPUT, what, at_input(name), fix)
        elif expected is not None and name not in expected:
            what = f"the agent has no sensor for it. Its sensors fill {', '.join(expected) or 'nothing'}."
            fix = "Add the sensor to the agent, or use the model that was trained for this agent."
            yield Fault("sensor-missing", ALL, _UNKNOWN_INPUT, what, at_input(name), fix)


def suffixes(ports: Ports) -> Iterator[Fault]:
    """Barracuda cuts ":0" from names only for tf2onnx's files, and Inference Engine 2.4 never does."""
    engines = INFERENCE_2_4 if ports.graph.proto.producer_name == "tf2onnx" else INFERENCE_2_4 | BARRACUDA
    effect = will("ML-Agents does not find the tensor, and throws.")
    what = 'these engines do not cut the ":0" from its name.'
    for name, actual in ports.inputs.items():
        if name != actual and (name in _FILLED or _is_sensor(ports, name)):
            yield Fault("name-suffix", engines, effect, what, at_input(actual))
    for name in (*ports.played, contract.VERSION_NUMBER):
        if ports.outputs.get(name, name) != name:
            yield Fault("name-suffix", engines, effect, what, at_output(ports.outputs[name]))


def retired(ports: Ports) -> Iterator[Fault]:
    for name in _RETIRED:
        if name in ports.inputs:
            effect = will("the first decision throws an InvalidCastException.")
            what = "these releases know the name, but cannot fill it."
            yield Fault("input-retired", SENTIS, effect, what, at_input(name), "{inspect}")
    if "batch_size" in ports.inputs:
        effect, what = may("the model runs."), "the Inspector calls it unexpected."
        yield Fault("input-retired", BARRACUDA, effect, what, at_input("batch_size"), "{inspect}")
    previous, branches = ports.declared("prev_action"), ports.agent.branches
    if previous and branches is not None and previous[-1] != len(branches):
        what = f"it has {previous[-1]} columns, and is filled with one for each of {len(branches)} branches."
        effect = may("the Inspector warns, and a decision may throw.")
        yield Fault("input-retired", BARRACUDA, effect, what, at_input("prev_action"), "{inspect}")


def types(ports: Ports) -> Iterator[Fault]:
    for name, actual in ports.inputs.items():
        if name not in _RETIRED and ports.graph.is_float(actual) is False:
            effect = will('it throws "data types do not match", or the actions are wrong.')
            what = f"it is declared as {ports.graph.inputs[actual].dtype}, but ML-Agents feeds float32 to every input."
            yield Fault("input-type", SENTIS, effect, what, at_input(name))


def filled_shapes(ports: Ports) -> Iterator[Fault]:
    for name in (contract.ACTION_MASKS, contract.EPSILON):
        shape = ports.declared(name)
        if shape is not None and (len(shape) != 2 or shape[1] is None):
            effect = may("the input is filled wrongly or in part, and a decision may throw.")
            what = f"it is declared as {shown(shape)}, and should be [agents, a fixed size]."
            yield Fault("input-shape", ALL, effect, what, at_input(name))


def masks(ports: Ports) -> Iterator[Fault]:
    place, shape = at_input(contract.ACTION_MASKS), ports.declared(contract.ACTION_MASKS)
    if not ports.chooses:
        return
    if contract.ACTION_MASKS not in ports.inputs:
        effect = may("the Inspector warns, and the agent can take actions that WriteDiscreteActionMask forbids.")
        yield Fault("masks-missing", ALL, effect, "the model has discrete actions, but not this input.", place)
    total = sum(ports.agent.branches or ports.branches or ())
    if not total or not shape or len(shape) < 2 or None in shape[1:]:
        return
    width = math.prod(size or 1 for size in shape[1:])
    what = f"it has {width} columns, but the branches have {total} actions in all."
    fix = "Set Discrete Branches as they were in training. If they are, export with one mask column for each action."
    if width > total:
        yield Fault("masks-width", ALL, will("a decision throws an IndexOutOfRangeException."), what, place, fix)
    elif width < total:
        yield Fault("masks-width", ALL, may("the last actions cannot be masked."), what, place, fix)


RULES = (names, suffixes, retired, types, filled_shapes, masks)
