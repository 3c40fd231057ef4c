"""The names, types and shapes of the inputs, on their own and compared with the agent's sensors."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ...graph.sizes import Shape
from ...unity import contract
from ..faults import ALL, BARRACUDA, INFERENCE_2_4, SENTIS, Fault, may, will
from ..model_view.graph import Graph
from ..model_view.ports import Ports, at_input, at_output, shown

_UNKNOWN_INPUT = will('the first decision throws "Unknown tensorProxy expected as input".')
_FILLED = (contract.ACTION_MASKS, contract.RECURRENT_IN, contract.EPSILON)
_RETIRED = ("prev_action", "sequence_length", "batch_size")
_OVERFLOWS = will("the sensor overruns the input, which throws an IndexOutOfRangeException or corrupts memory.")
_MISPLACED = will("the Inspector warns, and the model acts on values that are in the wrong places.")
_MATCH_THEM = (
    "Set the sensor's Space Size, Stacked Vectors or image size as it was in training. Unity sorts sensors by name, "
    "and `mla-adapt agent PREFAB` shows the order. You can also adapt the policy to the agent as it is. {inspect}"
)
_SCRAMBLED = "the policy gets the buffer's values in the wrong places, and Unity shows no message."


def _sensor_inputs(ports: Ports) -> set[str]:
    """The inputs that ML-Agents would fill from sensors, given the right agent."""
    numbered, old = set(ports.sensors.values()), {contract.OLD_VECTOR, *ports.old_images.values()}
    if ports.is_old:
        return old | {name for name in numbered if len(ports.declared(name) or ()) == 3}
    return numbered if ports.version == contract.VERSION else numbered | old


def names(ports: Ports) -> Iterator[Fault]:
    expected, fillable, numbered = sensor_shapes(ports), _sensor_inputs(ports), set(ports.sensors.values())
    for name in ports.inputs:
        if name in (*_FILLED, *_RETIRED):
            continue
        if name not in fillable:
            sensors = (
                f"{contract.OLD_VECTOR} and {contract.OLD_IMAGE}N, because version_number is 2"
                if ports.is_old
                else "obs_0, obs_1 and so on"
            )
            what = f"ML-Agents fills no input of this name. The sensors go to {sensors}."
            fix = "{repair}" if name in numbered else "{inspect}"
            yield Fault("input-unknown", ALL, _UNKNOWN_INPUT, what, at_input(name), fix)
        elif expected is not None and name not in expected:
            what = f"the agent has no sensor for it. Its sensors fill {', '.join(expected) or 'nothing'}."
            fix = "Add the sensor to the agent, or use the model that was trained for this agent."
            yield Fault("sensor-missing", ALL, _UNKNOWN_INPUT, what, at_input(name), fix)


def suffixes(ports: Ports) -> Iterator[Fault]:
    """Barracuda cuts ":0" from names only for tf2onnx's files, and Inference Engine 2.4 never does."""
    engines = INFERENCE_2_4 if ports.graph.proto.producer_name == "tf2onnx" else INFERENCE_2_4 | BARRACUDA
    effect = will("ML-Agents does not find the tensor, and throws an exception.")
    what = 'its name ends in ":0", which the engine does not cut off.'
    filled = _sensor_inputs(ports).union(_FILLED)
    for name, actual in ports.inputs.items():
        if name != actual and name in filled:
            yield Fault("name-suffix", engines, effect, what, at_input(actual))
    for name in (*ports.played, contract.VERSION_NUMBER):
        if ports.outputs.get(name, name) != name:
            yield Fault("name-suffix", engines, effect, what, at_output(ports.outputs[name]))


def retired(ports: Ports) -> Iterator[Fault]:
    for name in _RETIRED:
        if name in ports.inputs:
            effect = will("the first decision throws an InvalidCastException.")
            what = "ML-Agents knows this old input name, but can no longer fill it."
            yield Fault("input-retired", SENTIS, effect, what, at_input(name), "{inspect}")
    if "batch_size" in ports.inputs:
        effect, what = may("the model runs."), "the Inspector reports it as an unexpected input."
        yield Fault("input-retired", BARRACUDA, effect, what, at_input("batch_size"), "{inspect}")
    previous, branches = ports.declared("prev_action"), ports.agent.branches
    if previous and branches is not None and previous[-1] != len(branches):
        what = f"it has {previous[-1]} columns, but needs one for each of the agent's {len(branches)} branches."
        effect = may("the Inspector warns, and a decision may fail.")
        yield Fault("input-retired", BARRACUDA, effect, what, at_input("prev_action"), "{inspect}")


def types(ports: Ports) -> Iterator[Fault]:
    for name, actual in ports.inputs.items():
        if name not in _RETIRED and ports.graph.is_float(actual) is False:
            effect = will('the engine reports "data types do not match", or the actions are wrong.')
            what = f"it is declared as {ports.graph.inputs[actual].dtype}, but ML-Agents feeds float32 to every input."
            yield Fault("input-type", SENTIS, effect, what, at_input(name))


def filled_shapes(ports: Ports) -> Iterator[Fault]:
    for name in (contract.ACTION_MASKS, contract.EPSILON):
        shape = ports.declared(name)
        if shape is not None and (len(shape) != 2 or shape[1] is None):
            effect = may("the input is filled wrongly or in part, and a decision may fail.")
            what = f"it is declared as {shown(shape)}, and should be [agents, a fixed size]."
            yield Fault("input-shape", ALL, effect, what, at_input(name))


def masks(ports: Ports) -> Iterator[Fault]:
    place, shape = at_input(contract.ACTION_MASKS), ports.declared(contract.ACTION_MASKS)
    if not ports.chooses:
        return
    if contract.ACTION_MASKS not in ports.inputs:
        effect = may("the Inspector warns, and the agent can take actions that WriteDiscreteActionMask forbids.")
        yield Fault("masks-missing", ALL, effect, "the model has discrete actions, but lacks this input.", place)
    total = sum(ports.agent.branches or ports.branches or ())
    if not total or not shape or len(shape) < 2 or None in shape[1:]:
        return
    width = math.prod(size or 1 for size in shape[1:])
    what = f"it has {width} columns, but the branches have {total} actions in all."
    fix = "Set Discrete Branches as they were in training, or export the model with one mask column for each action."
    if width > total:
        yield Fault("masks-width", ALL, will("a decision throws an IndexOutOfRangeException."), what, place, fix)
    elif width < total:
        yield Fault("masks-width", ALL, may("the last actions cannot be masked."), what, place, fix)


def sensor_shapes(ports: Ports) -> dict[str, Shape] | None:
    """The input that each of the agent's sensors fills. Version 2 joins the vectors, and counts images apart."""
    sensors = ports.agent.sensors
    if sensors is None:
        return None
    if not (ports.is_old or (ports.has_old_inputs and ports.version != contract.VERSION)):
        return {contract.sensor_name(index): tuple(shape) for index, shape in enumerate(sensors)}
    vector = sum(shape[0] for shape in sensors if len(shape) == 1)
    images = [tuple(shape) for shape in sensors if len(shape) == 3]
    return {
        **({contract.OLD_VECTOR: (vector,)} if vector else {}),
        **{f"{contract.OLD_IMAGE}{index}": shape for index, shape in enumerate(images)},
        **{contract.sensor_name(index): tuple(shape) for index, shape in enumerate(sensors) if len(shape) == 2},
    }


def _observations(ports: Ports) -> Iterator[tuple[str, tuple[int | None, ...]]]:
    observed = {*ports.sensors.values(), *ports.old_images.values(), contract.OLD_VECTOR}
    for name in ports.inputs:
        if name in observed and (shape := ports.declared(name)) is not None:
            yield name, shape


def ignored(ports: Ports) -> Iterator[Fault]:
    expected = sensor_shapes(ports)
    implied = [] if ports.is_old else [contract.sensor_name(index) for index in range(max(ports.sensors, default=0))]
    for name in implied if expected is None else expected:
        if name not in ports.inputs:
            effect = may("the Inspector warns, and that sensor's values never reach the model.")
            what = "the agent has a sensor for this input, which the model lacks."
            fix = "Remove the sensor, or adapt the model. {inspect}"
            yield Fault("sensor-ignored", ALL, effect, what, at_input(name), fix)


def declarations(ports: Ports) -> Iterator[Fault]:
    """An axis left open counts as 1. That is right only for a sensor that is 1 wide there."""
    expected = sensor_shapes(ports) or {}
    for name, shape in _observations(ports):
        if not 2 <= len(shape) <= 4:
            what = f"it is declared as {shown(shape)}, but a sensor needs a batch axis and one to three more."
            effect = may("a decision may fail.") if shape == (None,) else will("the first decision fails.")
            yield Fault("input-shape", ALL, effect, what, at_input(name))
        elif None in shape[1:] and expected.get(name) != tuple(size or 1 for size in shape[1:]):
            what = f"it is declared as {shown(shape[1:])} for each agent, and the engines read an open size (?) as 1."
            certain = name in expected or ports.graph.one.misfits
            effect = _OVERFLOWS if certain else may("the model fails unless the sensor has size 1 on that axis.")
            yield Fault("input-shape", ALL, effect, what, at_input(name), "{inspect}")


def mismatches(ports: Ports) -> Iterator[Fault]:
    expected, channels_last = sensor_shapes(ports) or {}, _channels_last_inputs(ports.graph)
    for name, shape in _observations(ports):
        taken, sensor = tuple(size for size in shape[1:] if size), expected.get(name)
        if not taken or None in shape[1:]:
            continue
        moved = ports.inputs[name] in channels_last
        if moved and sensor in (None, (taken[-1], *taken[:-1])) and sensor != taken:
            what = "the model takes this image as [height, width, channels], but the engine puts the channels first."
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
            what = "the model transposes this buffer sensor, which is right only for Barracuda."
            yield Fault("buffer-layout", SENTIS, effect, what, at_input(name))
        else:
            what = "Barracuda delivers a buffer sensor with its values reordered, and the model does not undo that."
            yield Fault("buffer-layout", BARRACUDA, effect, what, at_input(name))


RULES = (names, suffixes, retired, types, filled_shapes, masks, ignored, declarations, mismatches, buffers)
