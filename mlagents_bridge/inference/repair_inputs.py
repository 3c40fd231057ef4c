"""Feed the inputs that have ML-Agents' own names, as ML-Agents would."""

from __future__ import annotations

import re
from dataclasses import replace

from ..graph.model import Model, Port
from ..graph.pruning import needed_tensors
from ..report import Finding
from ..spec.model import Feed, Selection, Spec
from ..spec.shapes import Shape, fits
from ..spec.steps import Simple
from ..text import quoted
from ..unity import contract
from .pairing import joined_feed

_OLD_VECTOR, _OLD_IMAGE = "vector_observation", re.compile(r"visual_observation_(\d{1,4})")
_ALWAYS_ONE = ("sequence_length", "batch_size")


def bare_name(name: str) -> str:
    """Without the suffix that tf2onnx adds."""
    return name.removesuffix(":0")


class NamedInputs:
    """`is_wrapped` is false for a bare policy whose inputs merely have such names, and which never ran in Unity."""

    def __init__(self, model: Model, is_wrapped: bool, is_ours: bool, findings: list[Finding]) -> None:
        self._model, self._is_wrapped, self._is_ours, self._findings = model, is_wrapped, is_ours, findings
        self._ports = {bare_name(port.name): port for port in model.inputs}
        self._read = needed_tensors(model.proto.graph, [port.name for port in model.outputs])

    def complete(self, spec: Spec) -> Spec:
        is_old = any(name == _OLD_VECTOR or _OLD_IMAGE.fullmatch(name) for name in self._ports)
        spec, feeds = self._old_sensors(spec) if is_old else self._sensors(spec)
        memory = dict(spec.memory)
        outputs = {bare_name(port.name): port.name for port in self._model.outputs}
        for name, port in self._ports.items():
            if name == contract.RECURRENT_IN and contract.RECURRENT_OUT in outputs and port.name not in spec.inputs:
                memory.setdefault(port.name, Selection(outputs[contract.RECURRENT_OUT]))
            elif name in (contract.ACTION_MASKS, contract.EPSILON) and port.name in self._read:
                feeds[port.name] = Feed((Selection(name),), place=spec.agent.place)
            elif name in _ALWAYS_ONE:
                feeds[port.name] = Feed(constant=(1.0,))
        feeds = {name: feed for name, feed in feeds.items() if name not in memory}
        return replace(spec, inputs={**feeds, **spec.inputs}, memory=memory)

    def _sensors(self, spec: Spec) -> tuple[Spec, dict[str, Feed]]:
        ports = {
            index: port for name, port in self._ports.items() if (index := contract.sensor_index(name)) is not None
        }
        if not self._is_wrapped and len(ports) == 1:  # it may take several sensors, joined
            return spec, {}
        if spec.agent.sensors is None and not spec.inputs and sorted(ports) == list(range(len(ports))):
            spec = self._with_declared_sensors(spec, [ports[index] for index in sorted(ports)])
        feeds, sensors = {}, spec.agent.sensors
        for index, port in ports.items():
            is_missing = sensors is not None and index >= len(sensors)
            sensor = sensors[index] if sensors and not is_missing else None
            if port.name in spec.inputs or (is_missing and port.name not in self._read):
                continue
            if is_missing or not self._is_open_image(port, sensor):
                steps = (Simple("barracuda_buffer"),) if self._undoes_barracuda(port, sensor) else ()
                feeds[port.name] = replace(joined_feed(spec, [index]), then=steps)
        return spec, feeds

    def _old_sensors(self, spec: Spec) -> tuple[Spec, dict[str, Feed]]:
        """Early models number their images apart, and take all vector sensors joined in one input."""
        images = {int(found[1]): port for name, port in self._ports.items() if (found := _OLD_IMAGE.fullmatch(name))}
        if spec.agent.sensors is None and not spec.inputs and len(images) + (_OLD_VECTOR in self._ports) == 1:
            spec = self._with_declared_sensors(spec, [*images.values()] or [self._ports[_OLD_VECTOR]])
        sensors = spec.agent.sensors or ()
        vectors, cameras = ([i for i, shape in enumerate(sensors) if len(shape) == rank] for rank in (1, 3))
        feeds = {
            images[number].name: joined_feed(spec, [index])
            for number, index in enumerate(cameras)
            if number in images and not self._is_open_image(images[number], sensors[index])
        }
        if vectors and _OLD_VECTOR in self._ports:
            feeds[self._ports[_OLD_VECTOR].name] = joined_feed(spec, vectors)
        return spec, feeds

    def _with_declared_sensors(self, spec: Spec, ports: list[Port]) -> Spec:
        """The sensors are the inputs' own shapes, if each has a form that ML-Agents feeds."""
        shapes = []
        for port in ports:
            batch, *sizes = port.shape or (0,)
            if batch not in (None, 1) or not 1 <= len(sizes) <= 3 or None in sizes or self._is_open_image(port, None):
                return spec
            shapes.append(tuple(size or 1 for size in sizes))
        for i, shape in enumerate(shapes):
            if len(shape) == 2 and shape[0] == 1 and not self._is_ours:
                shapes[i] = shape[1:]
                message = (
                    f"{quoted(ports[i].name)} is taken as a vector with a needless axis. If it is a buffer sensor of "
                    "one row, give agent.sensors."
                )
                self._findings.append(Finding("warning", "assumed-vector", message))
        return replace(spec, agent=replace(spec.agent, sensors=tuple(shapes))) if shapes else spec

    def _is_open_image(self, port: Port, sensor: Shape | None) -> bool:
        """Whether the port is an image whose layout or pixel range must be read from the graph."""
        if len(port.shape or ()) != 4 or self._is_ours:
            return False
        shape = tuple(size or 1 for size in (port.shape or ())[1:])
        if not self._is_wrapped:
            return True
        if sensor is None:
            return shape[2] < shape[0] and shape[2] <= 4
        return len(sensor) == 3 and not fits(sensor, shape) and fits((*sensor[1:], sensor[0]), shape)

    def _undoes_barracuda(self, port: Port, sensor: Shape | None) -> bool:
        """Whether a buffer sensor is read as Barracuda needs: only through a Transpose, and then a Reshape."""
        if len(port.shape or ()) != 3 or len(sensor or (0, 0)) != 2 or not self._is_wrapped:
            return False
        if self._is_ours:
            return self._model.metadata.get(contract.TARGET_KEY) == "barracuda"
        nodes = [node for node in self._model.proto.graph.node if node.op_type != "Shape"]
        first = [node for node in nodes if port.name in node.input]
        turns = [n for n in first if n.op_type == "Transpose" and [list(a.ints) for a in n.attribute] == [[0, 2, 1]]]
        second = [node for node in nodes if any(turn.output[0] in node.input for turn in turns)]
        undoes = bool(first) and turns == first and all(node.op_type == "Reshape" for node in second)
        engine = "Barracuda, whose layout its Transpose undoes" if undoes else "Sentis, as it reads the rows unchanged"
        message = (
            f"The buffer sensor {quoted(port.name)} is taken as made for {engine}. The result acts as it did there."
        )
        self._findings.append(Finding("warning", "buffer-layout", message))
        return undoes
