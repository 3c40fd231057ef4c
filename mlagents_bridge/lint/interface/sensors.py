"""The shapes of the observation inputs, on their own and against the agent's sensors."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ...unity import contract
from ..faults import ALL, BARRACUDA, SENTIS, Fault, may, will
from ..model_view.graph import Graph
from ..model_view.ports import Ports, at_input, shown
from ..model_view.sizes import Shape

_OVERFLOWS = will("the sensor writes past the end of the input: an IndexOutOfRangeException, or corrupt memory.")
_MISPLACED = will("the Inspector warns, and the model acts on values that are in the wrong places.")
_MATCH_THEM = (
    "Set the sensor (Space Size, Stacked Vectors, image size) as it was in training, and mind that sensors are sorted "
    "by name: `mla-adapt agent PREFAB` lists them. To feed the policy from the agent as it is: {inspect}"
)
_SCRAMBLED = "the policy sees its entities' values in the wrong places, with no message."


def sensor_shapes(ports: Ports) -> dict[str, Shape] | None:
    """The input that each of the agent's sensors fills. Version 2 joins the vectors, and counts images apart."""
    sensors = ports.agent.sensors
    if sensors is None:
        return None
    old_names = any(name == contract.OLD_VECTOR or name.startswith(contract.OLD_IMAGE) for name in ports.inputs)
    if not (ports.is_old or (old_names and ports.version != contract.VERSION)):
        return {contract.sensor_name(index): tuple(shape) for index, shape in enumerate(sensors)}
    vector = sum(shape[0] for shape in sensors if len(shape) == 1)
    images = [tuple(shape) for shape in sensors if len(shape) == 3]
    return {
        **({contract.OLD_VECTOR: (vector,)} if vector else {}),
        **{f"{contract.OLD_IMAGE}{index}": shape for index, shape in enumerate(images)},
        **{contract.sensor_name(index): tuple(shape) for index, shape in enumerate(sensors) if len(shape) == 2},
    }


def _observations(ports: Ports) -> Iterator[tuple[str, tuple[int | None, ...]]]:
    for name in ports.inputs:
        shape = ports.declared(name)
        if shape is not None and (
            contract.sensor_index(name) is not None or name.startswith((contract.OLD_VECTOR, contract.OLD_IMAGE))
        ):
            yield name, shape


def ignored(ports: Ports) -> Iterator[Fault]:
    expected = sensor_shapes(ports)
    numbered = [index for name in ports.inputs if (index := contract.sensor_index(name)) is not None]
    implied = [] if ports.is_old else [contract.sensor_name(index) for index in range(max(numbered, default=0))]
    for name in implied if expected is None else expected:
        if name not in ports.inputs:
            effect = may("the Inspector warns, and that sensor's values never reach the model.")
            what = "the agent has a sensor for this input, which the model lacks."
            yield Fault("sensor-ignored", ALL, effect, what, at_input(name), "Remove the sensor. Or: {inspect}")


def declarations(ports: Ports) -> Iterator[Fault]:
    """An axis left open counts as 1. That is right only for a sensor that is 1 wide there."""
    expected = sensor_shapes(ports) or {}
    for name, shape in _observations(ports):
        if not 2 <= len(shape) <= 4:
            what = f"it is declared as {shown(shape)}, but a sensor needs a batch axis and one to three more."
            effect = may("a decision may throw.") if shape == (None,) else will("the first decision throws.")
            yield Fault("input-shape", ALL, effect, what, at_input(name))
        elif None in shape[1:] and expected.get(name) != tuple(size or 1 for size in shape[1:]):
            what = f"one agent's part is declared as {shown(shape[1:])}, and the engines take an open size to be 1."
            certain = name in expected or ports.graph.one.misfits
            effect = _OVERFLOWS if certain else may("it fails unless the sensor has size 1 on that axis.")
            yield Fault("input-shape", ALL, effect, what, at_input(name), "{inspect}")


def mismatches(ports: Ports) -> Iterator[Fault]:
    expected, channels_last = sensor_shapes(ports) or {}, _channels_last_inputs(ports.graph)
    for name, shape in _observations(ports):
        taken, sensor = tuple(size for size in shape[1:] if size), expected.get(name)
        if not taken or None in shape[1:]:
            continue
        moved = ports.inputs[name] in channels_last
        if moved and sensor in (None, (taken[-1], *taken[:-1])) and sensor != taken:
            what = "the graph takes this image as height, width, channels, and these engines give channels first."
            effect = _MISPLACED if sensor else may("the Inspector warns, and the pixels are scrambled.")
            yield Fault("sensor-shape", SENTIS, effect, what, at_input(name), "{inspect}")
        elif sensor is not None and sensor != taken:
            what = f"it takes {shown(taken)} for each agent, but the sensor gives {shown(sensor)}."
            effect = _OVERFLOWS if math.prod(sensor) > math.prod(taken) else _MISPLACED
            unsure = may("the Inspector warns, but the values may still land where the policy expects them.")
            lenient = frozenset() if len(sensor) != 2 or sensor != taken[::-1] else BARRACUDA
            if [size for size in sensor if size > 1] == [size for size in taken if size > 1]:
                lenient = ALL
            yield Fault("sensor-shape", ALL - lenient, effect, what, at_input(name), _MATCH_THEM)
            yield Fault("sensor-shape", lenient, unsure, what, at_input(name), _MATCH_THEM)


def _channels_last_inputs(graph: Graph) -> set[str]:
    """The images that go to a Conv through a Transpose from height, width, channels. Barracuda follows that."""
    pending = [
        node.input(0)
        for node in graph.nodes
        if node.op == "Transpose" and node.get("perm") == [0, 3, 1, 2] and graph.rank(node.output) == 4
    ]
    seen = set(pending)
    while pending:
        maker = graph.makers.get(pending.pop())
        if maker and maker.op != "Transpose":
            fresh = {name for name in maker.inputs if graph.shape(name) == graph.shape(maker.output)} - seen
            seen |= fresh
            pending += fresh
    return seen if any(node.op == "Conv" for node in graph.nodes) else set()


def buffers(ports: Ports) -> Iterator[Fault]:
    """Only the maker of a model knows whether a Transpose on a buffer is there for Barracuda, or is the policy's."""
    graph, expected = ports.graph, sensor_shapes(ports) or {}
    ours = ports.metadata.get(contract.TARGET_KEY) in ("barracuda", "sentis")
    effect = will(_SCRAMBLED) if ours else may(_SCRAMBLED)
    for name in ports.buffers:
        readers = [node for node in graph.readers[ports.inputs[name]] if node.op != "Shape"]
        if not readers or len(expected.get(name, (0, 0))) != 2:
            continue
        if all(node.op == "Transpose" and node.get("perm") == [0, 2, 1] for node in readers):
            what = "the graph transposes this buffer sensor first, as Barracuda needs, but these engines do not."
            yield Fault("buffer-layout", SENTIS, effect, what, at_input(name))
        else:
            what = "Barracuda delivers a buffer sensor with its values reordered, and the graph does not undo that."
            yield Fault("buffer-layout", BARRACUDA, effect, what, at_input(name))


RULES = (ignored, declarations, mismatches, buffers)
