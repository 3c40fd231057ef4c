"""Read an agent from a model that works on it, and compare a prefab with the model that is assigned to it."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from .. import limits
from ..errors import AgentError, BridgeError
from ..graph.loading import read_proto
from ..report import Finding, note, warning
from ..text import plain
from ..unity import contract
from ..unity.layout import Layout
from .assets.reader import HIDDEN_PART, INCOMPLETE, UNREAD_SCRIPTS
from .behavior import ASK_THE_GAME, Behavior, Sensor, sensor_totals
from .image_order import Shape, channels_first

_USE_PREFAB = "Read the agent from its prefab or scene instead."


def read_model_behavior(path: Path) -> Behavior:
    return behavior_of(read_proto(path), path)


def behavior_of(proto: onnx.ModelProto, path: Path) -> Behavior:
    place = plain(path)
    graph = proto.graph  # a constant counts even if it is not listed as an output
    tensors = [*(tensor.name for tensor in graph.initializer), *(name for node in graph.node for name in node.output)]
    layout = Layout((value.name for value in graph.input), tensors, partial(_constant, proto))
    if layout.version not in (contract.OLD_VERSION, contract.VERSION):
        found = f"its version_number is {layout.version}" if layout.version else "it has no version_number constant"
        problem = f"{place} is not a model that ML-Agents 2.0 or later can play, because {found}."
        fix = "To describe the agent, give its prefab, its scene or a model that already works on it."
        raise AgentError(problem, "not-an-agent-model", place=place, fix=fix)
    continuous, branches = layout.action_sizes()
    if not continuous and not branches:
        raise AgentError(f"{place} does not state the sizes of its actions.", place=place, fix=_USE_PREFAB)
    behavior = Behavior(path.stem, (), continuous, branches, named=False)
    inputs = _sensor_inputs(proto, layout, place)
    if layout.is_old:
        return _version_2(behavior, layout, inputs, place, channels_last=proto.producer_name == "tf2onnx")
    if missing := layout.missing_sensor():
        problem = f"{place} has no input {missing}, so it does not show every sensor."
        raise AgentError(problem, place=place, fix=_USE_PREFAB)
    return replace(behavior, sensors=tuple(Sensor(name, inputs[name]) for _, name in sorted(layout.sensors.items())))


def _version_2(
    behavior: Behavior, layout: Layout, inputs: dict[str, Shape], place: str, channels_last: bool
) -> Behavior:
    """A version 2 model joins all vector sensors into one input, and all branches into one number."""
    images = [name for _, name in sorted(layout.old_images.items())]
    sensors = [Sensor(name, channels_first(inputs[name]) if channels_last else inputs[name]) for name in images]
    others = sorted((name for name in inputs if name not in images), key=lambda name: (len(name), name))
    sensors += [Sensor(name, inputs[name]) for name in others if all(inputs[name])]
    unknown = []
    if any(sensor.name == contract.OLD_VECTOR for sensor in sensors):
        unknown.append(f"how many sensors make up {contract.OLD_VECTOR}")
    if len({len(sensor.shape) for sensor in sensors}) > 1 or not sensors:
        unknown.append("the order of the sensors")
    if sum(behavior.branches) > 3:  # two real branches have at least four actions
        unknown.append(f"how many branches make up its {sum(behavior.branches)} discrete actions")
    problem = f"{place} has the layout of ML-Agents 1.x, which does not show {', or '.join(unknown)}."
    fix = f"{ASK_THE_GAME} You can also read the agent from its prefab or scene."
    findings = (warning(INCOMPLETE, problem, place=place, fix=fix),) if unknown else ()
    return replace(behavior, sensors=tuple(sensors), complete=not unknown, findings=findings, joined=True)


def _sensor_inputs(proto: onnx.ModelProto, layout: Layout, place: str) -> dict[str, Shape]:
    inputs, declared = {}, {value.name: value for value in proto.graph.input}
    for name in (*layout.sensors.values(), *layout.old_images.values(), contract.OLD_VECTOR):
        if name in layout.inputs:
            axes = declared[layout.inputs[name]].type.tensor_type.shape.dim[1:]
            if not axes or any(not axis.HasField("dim_value") or axis.dim_value < 0 for axis in axes):
                raise AgentError(f"The input {name} has no fixed size.", place=place, fix=_USE_PREFAB)
            inputs[name] = tuple(axis.dim_value for axis in axes)
    return inputs


def _constant(proto: onnx.ModelProto, name: str) -> tuple[int, ...]:
    """The counts in a constant, which may pass through Identity and Cast nodes. Any other tensor gives none."""
    makers = {output: node for node in proto.graph.node for output in node.output}
    for _ in range(limits.NESTING):
        if name in makers and makers[name].op_type in ("Identity", "Cast") and makers[name].input:
            name = makers[name].input[0]
    value: object = next((tensor for tensor in proto.graph.initializer if tensor.name == name), ())
    try:
        if name in makers and makers[name].op_type == "Constant":
            value = onnx.helper.get_attribute_value(makers[name].attribute[0])
        array = np.asarray(numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value, float)
    except (ValueError, TypeError, IndexError, KeyError):
        return ()
    return tuple(map(int, array.flat)) if np.all((array >= 0) & (array <= limits.TENSOR_ELEMENTS)) else ()


def cross_check(behavior: Behavior) -> Behavior:
    """Compare what a prefab shows with the models in its Model field. No size changes, as a model may be outdated."""
    for path in behavior.models:
        try:
            proto = read_proto(path)
            model = behavior_of(proto, path)
        except BridgeError:
            continue  # often the very policy that is about to be adapted
        was_trained = proto.producer_name != contract.PRODUCER  # ours only repeats what it was told
        if not _agree(behavior, model):
            difference = _difference(behavior, model, path, was_trained)
            behavior = replace(behavior, findings=(*behavior.findings, difference))
        elif model.complete and was_trained:
            behavior = _confirmed(behavior, path)
    return behavior


def misfits(shown: Behavior, given: Path | onnx.ModelProto) -> list[Finding]:
    """Warn if a model lacks something that the agent's file shows. Code can add to an agent, but seldom takes away."""
    try:
        model = read_model_behavior(given) if isinstance(given, Path) else behavior_of(given, Path("MODEL"))
    except BridgeError:
        return []  # the check of the model itself says why
    return shown.misfits(model, plain(given) if isinstance(given, Path) else "") if model.complete else []


def _agree(behavior: Behavior, model: Behavior) -> bool:
    return behavior.summary() == model.summary() if model.complete else _totals(behavior) == _totals(model)


def _totals(behavior: Behavior) -> tuple[object, ...]:
    return sensor_totals(behavior.shapes), behavior.continuous, sum(behavior.branches)


def _difference(behavior: Behavior, model: Behavior, path: Path, was_trained: bool) -> Finding:
    place = plain(path.name)
    problem = f"{place}, the model assigned to the agent, has other sizes: {model.summary()}."
    fix = f"If that model works in Unity, read the agent from it instead: {plain(path)}"
    if behavior.complete and was_trained:
        problem += " Either the model is out of date, or code changes the agent."
        return warning("model-differs", problem, place=place, fix=fix)
    return note("model-differs", problem, place=place, fix=fix if model.complete else "")


def _confirmed(behavior: Behavior, path: Path) -> Behavior:
    """A model trained on this agent shows that the parts which could not be read add nothing."""
    findings = [
        replace(finding, level="note") if finding.code == HIDDEN_PART else finding
        for finding in behavior.findings
        if finding.code != UNREAD_SCRIPTS
    ]
    place = plain(path.name)
    agrees = note("model-agrees", f"{place}, the model assigned to the agent, has the same sizes.", place=place)
    complete = not any(finding.code == INCOMPLETE for finding in findings)
    return replace(behavior, complete=complete, findings=(*findings, agrees))
