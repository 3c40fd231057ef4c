"""The spec of a model that is already in ML-Agents' form, or nearly. There, names are a contract and can be trusted."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..errors import ModelError
from ..graph.model import Model, Port
from ..graph.pruning import extract, needed_tensors
from ..graph.runtime import RunError, Session
from ..report import Finding, note, warning
from ..spec import pairing
from ..spec.model import Continuous, Discrete, Feed, Selection, Spec
from ..spec.shapes import Shape, fits
from ..spec.steps import Simple
from ..text import quoted
from ..unity import contract
from ..unity.layout import Layout
from .traced_policy import TracedPolicy

_PLACE = "the model"
_ALWAYS_ONE = ("sequence_length", "batch_size")


@dataclass(frozen=True)
class DeclaredActions:
    """What an ML-Agents model says of its actions. Hand-written constants may be wrong, so the graph comes first."""

    continuous: int | None = None
    branches: tuple[int, ...] | None = None
    greedy_discrete: tuple[Selection, ...] = ()
    unity_samples: bool = False  # version 2 gives log-probabilities, and leaves the draw to Unity

    def with_sizes(self, spec: Spec) -> Spec:
        """For a model that has ML-Agents' constants, but other names for its actions."""
        agent = spec.agent
        if agent.continuous is not None or agent.branches is not None:
            return spec
        return replace(spec, agent=replace(agent, continuous=self.continuous, branches=self.branches))

    def with_scores(self, spec: Spec, traced: TracedPolicy) -> Spec:
        """For a model whose discrete output holds scores, where ML-Agents' own holds indices."""
        head = spec.discrete
        if not head or all(traced.part(part).branches for part in head.outputs):
            return spec
        if not self.unity_samples:
            return replace(spec, agent=replace(spec.agent, branches=spec.agent.branches or self.branches))
        # `sample` covers both kinds of action, and a continuous one without noise has nothing to sample.
        means = spec.continuous.outputs if spec.continuous else ()
        can_sample = all(traced.part(part).is_random for part in means)
        sample = can_sample if spec.sample is None else spec.sample
        return replace(spec, discrete=replace(head, kind=head.kind or "logits"), sample=sample)

    def disagreements(self, spec: Spec) -> list[Finding]:
        sizes = [
            (contract.CONTINUOUS_SHAPE, self.continuous, spec.agent.continuous),
            (contract.DISCRETE_SHAPE, list(self.branches or ()), list(spec.agent.branches or ())),
        ]
        return [
            warning("constant-corrected", f"{name} says {said}, but the model's actions are {found}.", place=name)
            for name, said, found in sizes
            if said and found and said != found
        ]


def is_ours(model: Model) -> bool:
    return model.proto.producer_name == contract.PRODUCER and contract.FORMAT_KEY in model.metadata


def layout_of(model: Model) -> Layout:
    inputs, outputs = [port.name for port in model.inputs], [port.name for port in model.outputs]
    return Layout(inputs, outputs, partial(_constant, model))


def _constant(model: Model, name: str) -> list[float] | None:
    """The value of a constant output, however it was written."""
    try:
        (value,) = Session(extract(model, [name])).run({}).values()
    except RunError:
        return None
    return value.ravel().tolist() if isinstance(value, np.ndarray) and value.dtype.kind in "iuf" else None


def with_contract(spec: Spec, model: Model, layout: Layout, findings: list[Finding]) -> tuple[Spec, DeclaredActions]:
    """`spec` with what the model's names say."""
    is_wrapped = layout.has_output(contract.VERSION_NUMBER, *contract.ACTIONS)
    if not is_wrapped and 0 not in layout.sensors:
        return spec, DeclaredActions()
    if is_ours(model) and model.metadata[contract.FORMAT_KEY] != str(contract.FORMAT):
        raise ModelError("This model was adapted by a later release of mlagents_bridge.", fix="Upgrade the package.")
    return _with_actions(_NamedInputs(model, layout, is_wrapped, findings).complete(spec), model, layout)


def _with_actions(spec: Spec, model: Model, layout: Layout) -> tuple[Spec, DeclaredActions]:
    def named(*names: str) -> tuple[Selection, ...]:
        return tuple(Selection(layout.outputs[name], place=_PLACE) for name in names if name in layout.outputs)

    size, branches = layout.numbers(contract.CONTINUOUS_SHAPE), layout.numbers(contract.DISCRETE_SHAPE)
    # A size of 0 means that the output of that kind is only there for show.
    continuous = named(contract.CONTINUOUS, contract.GREEDY_CONTINUOUS) if size != (0,) else ()
    discrete = _uncopied(named(contract.DISCRETE, contract.GREEDY_DISCRETE), model) if branches != (0,) else ()
    is_continuous = layout.number(contract.OLD_IS_CONTINUOUS)
    if layout.is_old and is_continuous is not None and not continuous and not discrete:
        action = named(contract.OLD_ACTION)
        continuous, discrete = (action, ()) if is_continuous == 1 else ((), action)
    declared = DeclaredActions(
        size[0] if size and len(size) == 1 and size[0] > 0 else None,
        branches if branches and min(branches) > 0 and not layout.is_old else None,  # version 2 gives only their sum
    )
    if continuous and not (spec.continuous and spec.continuous.outputs):
        head = spec.continuous or Continuous(place=_PLACE)
        spec = replace(spec, continuous=replace(head, outputs=continuous[:1], deterministic=continuous[1:]))
    if discrete and (spec.discrete.outputs if spec.discrete else ()) in ((), discrete[:1]):
        spec = replace(spec, discrete=replace(spec.discrete or Discrete(place=_PLACE), outputs=discrete[:1]))
        declared = replace(declared, greedy_discrete=discrete[1:], unity_samples=layout.is_old)
    return spec, declared


def _uncopied(indices: tuple[Selection, ...], model: Model) -> tuple[Selection, ...]:
    """Wrappers copy an index with Max(x, x), since Sentis 2.1 refuses two outputs that are one tensor."""
    nodes = (node for node in model.proto.graph.node if node.op_type in ("Max", "Min"))
    copies = {node.output[0]: node.input[0] for node in nodes if len(set(node.input)) == 1}
    return tuple(replace(part, name=copies.get(part.name, part.name)) for part in indices)


class _NamedInputs:
    """Feeds the inputs that have ML-Agents' own names, as ML-Agents would.

    `is_wrapped` is false for a bare policy whose inputs merely have such names, and which never ran in Unity.
    """

    def __init__(self, model: Model, layout: Layout, is_wrapped: bool, findings: list[Finding]) -> None:
        self._model, self._layout, self._is_wrapped, self._findings = model, layout, is_wrapped, findings
        self._ports = {port.name: port for port in model.inputs}
        self._read = needed_tensors(model.proto.graph, [port.name for port in model.outputs])

    def complete(self, spec: Spec) -> Spec:
        layout, memory, feeds = self._layout, dict(spec.memory), {}
        self._doubt_joined_vectors(spec)
        if self._is_wrapped or layout.has_old_inputs or len(layout.sensors) > 1:  # a lone input may join several
            spec = self._with_declared_sensors(spec)
            feeds = self._sensor_feeds(spec)
        for name, actual in layout.inputs.items():
            if name == contract.RECURRENT_IN and contract.RECURRENT_OUT in layout.outputs and actual not in spec.inputs:
                memory.setdefault(actual, Selection(layout.outputs[contract.RECURRENT_OUT]))
            elif name in (contract.ACTION_MASKS, contract.EPSILON) and actual in self._read:
                feeds[actual] = Feed((Selection(name),), place=spec.agent.place)
            elif name in _ALWAYS_ONE:
                feeds[actual] = Feed(constant=(1.0,))
        feeds = {name: feed for name, feed in feeds.items() if name not in memory}
        return replace(spec, inputs={**feeds, **spec.inputs}, memory=memory)

    def _doubt_joined_vectors(self, spec: Spec) -> None:
        name = self._layout.inputs.get(contract.OLD_VECTOR)
        if not self._is_wrapped or spec.agent.sensors is not None or name is None or name in spec.inputs:
            return
        if name in self._read and (self._ports[name].shape or ())[-1:] != (1,):
            problem = (
                f"{quoted(name)} is taken as one sensor. But ML-Agents 1.x joined all vector and ray sensors in this "
                "input, and the result does not fit an agent that has several."
            )
            fix = "Pass --agent with the agent's prefab, or give its sensors under `agent.sensors` in a spec."
            self._findings.append(warning("assumed-one-sensor", problem, place=quoted(name), fix=fix))

    def _sensor_feeds(self, spec: Spec) -> dict[str, Feed]:
        feeds, sensors = {}, spec.agent.sensors
        for name, group in pairing.by_name(self._layout, sensors or ()).items():
            port, is_missing = self._ports[name], sensors is not None and group[0] >= len(sensors)
            sensor = sensors[group[0]] if sensors and not is_missing else None
            if name in spec.inputs or (is_missing and name not in self._read):
                continue
            if is_missing or not self._is_open_image(port, sensor):
                steps = (Simple("barracuda_buffer"),) if self._undoes_barracuda(port, sensor) else ()
                feeds[name] = pairing.sensor_feed(group, spec.agent.place, steps)
        return feeds

    def _with_declared_sensors(self, spec: Spec) -> Spec:
        """The sensors are the inputs' own shapes, if their order is known and each has a form that ML-Agents feeds."""
        layout = self._layout
        if layout.has_old_inputs:
            names = [name for name in (*layout.old_images.values(), contract.OLD_VECTOR) if name in layout.inputs]
            is_ordered = len(names) == 1
        else:
            names, is_ordered = [name for _, name in sorted(layout.sensors.items())], not layout.missing_sensor()
        if spec.agent.sensors is not None or spec.inputs or not is_ordered:
            return spec
        shapes, ports = [], [self._ports[layout.inputs[name]] for name in names]
        for port in ports:
            batch, *sizes = port.shape or (0,)
            if batch not in (None, 1) or not 1 <= len(sizes) <= 3 or None in sizes or self._is_open_image(port, None):
                return spec
            shapes.append(tuple(size or 1 for size in sizes))
        for i, shape in enumerate(shapes):
            if len(shape) == 2 and shape[0] == 1 and not is_ours(self._model):
                shapes[i], name = shape[1:], quoted(ports[i].name)
                problem = f"{name} has an extra axis of size 1, and is taken to be a vector sensor."
                fix = "If it is a buffer sensor with one row, give its shape in `agent.sensors`."
                self._findings.append(note("assumed-vector", problem, place=name, fix=fix))
        return replace(spec, agent=replace(spec.agent, sensors=tuple(shapes)))

    def _is_open_image(self, port: Port, sensor: Shape | None) -> bool:
        """Whether the port is an image whose layout or pixel range must be read from the graph."""
        if len(port.shape or ()) != 4 or is_ours(self._model):
            return False
        shape = tuple(size or 1 for size in (port.shape or ())[1:])
        if not self._is_wrapped:
            return True
        if sensor is None:
            return shape[2] < shape[0] and shape[2] <= 4
        return len(sensor) == 3 and not fits(sensor, shape) and fits((*sensor[1:], sensor[0]), shape)

    def _undoes_barracuda(self, port: Port, sensor: Shape | None) -> bool:
        """Whether a buffer sensor is read as Barracuda needs: through a Transpose, perhaps Max(t, t), and a Reshape."""
        if len(port.shape or ()) != 3 or len(sensor or (0, 0)) != 2 or not self._is_wrapped:
            return False
        if is_ours(self._model):
            return self._model.metadata.get(contract.TARGET_KEY) == "barracuda"
        nodes = [node for node in self._model.proto.graph.node if node.op_type != "Shape"]
        first = [node for node in nodes if port.name in node.input]
        turns = [n for n in first if n.op_type == "Transpose" and [list(a.ints) for a in n.attribute] == [[0, 2, 1]]]
        turned = {turn.output[0] for turn in turns}
        guards = [node for node in nodes if node.op_type == "Max" and any({*node.input} == {x} for x in turned)]
        turned |= {guard.output[0] for guard in guards}
        second = [node for node in nodes if node not in guards and not turned.isdisjoint(node.input)]
        undoes = bool(first) and turns == first and all(node.op_type == "Reshape" for node in second)
        engine, how = ("Barracuda", "transposes it") if undoes else ("Sentis", "reads its rows unchanged")
        problem = (
            f"{quoted(port.name)} is a buffer sensor, and the model {how}, as a model for {engine} does. The result "
            f"acts as this model does on {engine}."
        )
        self._findings.append(note("buffer-layout", problem, place=quoted(port.name)))
        return undoes
