"""The spec of a model that is already in ML-Agents' form, or nearly. There, names are a contract and can be trusted."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from ..errors import ModelError
from ..graph.model import Model, Port
from ..graph.pruning import extract
from ..graph.runtime import RunError, Session
from ..report import Finding
from ..spec.model import Continuous, Discrete, Feed, Selection, Spec
from ..spec.steps import Simple
from ..text import quoted
from ..unity import contract


def is_ours(model: Model) -> bool:
    return model.proto.producer_name == contract.PRODUCER and contract.FORMAT_KEY in model.metadata


def with_contract(spec: Spec, model: Model, findings: list[Finding]) -> tuple[Spec, tuple[Selection, ...]]:
    """`spec` with what the model's names say, and the model's own greedy discrete output."""
    inputs = {port.name.removesuffix(":0"): port for port in model.inputs}
    outputs = {port.name.removesuffix(":0"): Selection(port.name) for port in model.outputs}
    if contract.VERSION_NUMBER not in outputs and contract.sensor_name(0) not in inputs:
        return spec, ()
    if is_ours(model) and model.metadata[contract.FORMAT_KEY] != str(contract.FORMAT):
        raise ModelError("This model was adapted by a later release of mlagents_bridge. Upgrade the package.")
    spec = _with_inputs(spec, model, inputs, outputs, findings)

    def named(*names: str) -> tuple[Selection, ...]:
        return tuple(outputs[name] for name in names if name in outputs)

    continuous, discrete = (
        named(contract.CONTINUOUS, contract.GREEDY_CONTINUOUS),
        named(contract.DISCRETE, contract.GREEDY_DISCRETE),
    )
    is_old = _constant(model, named(contract.VERSION_NUMBER)) == (2,)
    if is_old and not continuous and not discrete:  # one output for either kind
        is_continuous = _constant(model, named("is_continuous_control")) == (1,)
        continuous, discrete = (named("action"), ()) if is_continuous else ((), named("action"))
    if (
        continuous
        and _constant(model, named(contract.CONTINUOUS_SHAPE)) != (0,)
        and not (spec.continuous and spec.continuous.outputs)
    ):
        spec = replace(
            spec,
            continuous=replace(spec.continuous or Continuous(), outputs=continuous[:1], deterministic=continuous[1:]),
        )
    branches = _constant(model, named(contract.DISCRETE_SHAPE))
    if not discrete or branches == (0,) or (spec.discrete and spec.discrete.outputs):
        return spec, ()
    spec = replace(spec, discrete=replace(spec.discrete or Discrete(), outputs=discrete[:1]))
    if is_old:  # the output holds log-probabilities, which Unity sampled from, and the constant only their total
        sample = (spec.sample is None and not continuous) or spec.sample
        return replace(spec, discrete=replace(spec.discrete, kind="logits"), sample=sample), ()  # type: ignore[type-var]
    if spec.agent.branches is None and branches and min(branches) > 0:
        spec = replace(
            spec, agent=replace(spec.agent, branches=branches, place=f"the model's {contract.DISCRETE_SHAPE}")
        )
    return spec, discrete[1:]


def _with_inputs(
    spec: Spec, model: Model, inputs: dict[str, Port], outputs: dict[str, Selection], findings: list[Finding]
) -> Spec:
    feeds, memory, sensors = {}, dict(spec.memory), {}
    for name, port in inputs.items():
        index = contract.sensor_index(name)
        if index is not None:
            sensors[index] = port.shape
        if port.name in spec.inputs or port.name in memory:
            continue
        if name == contract.RECURRENT_IN and contract.RECURRENT_OUT in outputs:
            memory[port.name] = outputs[contract.RECURRENT_OUT]
        elif name in (contract.ACTION_MASKS, contract.EPSILON) or index is not None:
            steps = (
                (Simple("barracuda_buffer"),) if index is not None and _undoes_barracuda(model, port, findings) else ()
            )
            feeds[port.name] = Feed((Selection(name),), steps, place=spec.agent.place)
        elif name in ("sequence_length", "batch_size"):
            feeds[port.name] = Feed(constant=(1.0,))
    is_contract = all(
        shape and 2 <= len(shape) <= 4 and shape[0] in (None, 1) and None not in shape[1:] for shape in sensors.values()
    )
    if any(re.fullmatch(r"vector_observation|visual_observation_\d+", name) for name in inputs):
        feeds = {name: feed for name, feed in feeds.items() if contract.sensor_index(name) is None}
    elif (
        spec.agent.sensors is None
        and not spec.inputs
        and is_contract
        and sorted(sensors) == list(range(len(sensors))) != []
    ):
        shapes = tuple(tuple(size or 1 for size in (sensors[i] or ())[1:]) for i in range(len(sensors)))
        if all(len(shape) != 3 or shape[0] <= shape[2] or shape[2] > 4 for shape in shapes):
            spec = replace(spec, agent=replace(spec.agent, sensors=shapes))
        else:  # an image that may be channels last: its Conv will tell
            feeds = {
                name: feed for name, feed in feeds.items() if len(inputs[name.removesuffix(":0")].shape or ()) != 4
            }
    return replace(spec, inputs={**feeds, **spec.inputs}, memory=memory)


def _undoes_barracuda(model: Model, port: Port, findings: list[Finding]) -> bool:
    """Whether a buffer sensor is read as Barracuda needs: only through a Transpose, and then a Reshape."""
    if len(port.shape or ()) != 3:
        return False
    if is_ours(model):
        return model.metadata.get(contract.TARGET_KEY) == "barracuda"
    nodes = model.proto.graph.node
    first = [node for node in nodes if port.name in node.input and node.op_type != "Shape"]
    turned = {
        n.output[0] for n in first if n.op_type == "Transpose" and [list(a.ints) for a in n.attribute] == [[0, 2, 1]]
    }
    second = [node for node in nodes if turned.intersection(node.input) and node.op_type != "Shape"]
    undoes = bool(first) and len(turned) == len(first) and all(node.op_type == "Reshape" for node in second)
    made_for = (
        "Barracuda, whose layout its Transpose undoes" if undoes else "Sentis, since it reads the rows as they are"
    )
    message = f"The buffer sensor {quoted(port.name)} is taken as made for {made_for}. The result acts as it did there."
    findings.append(Finding("warning", "buffer-layout", message))
    return undoes


def _constant(model: Model, parts: tuple[Selection, ...]) -> tuple[int, ...] | None:
    """The value of a constant output, however it was written."""
    try:
        (value,) = Session(extract(model, [parts[0].name])).run({}).values() if parts else (None,)
    except RunError:
        return None
    usable = isinstance(value, np.ndarray) and value.dtype.kind in "iuf" and np.isfinite(value).all()
    return tuple(int(number) for number in np.ravel(value)) if usable else None  # type: ignore[arg-type]
