"""Wire the inputs that already take an image as Unity gives it, so that no scale or layout is inferred on top."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from dataclasses import replace

from ..errors import SpecError
from ..graph.model import Port
from ..report import Finding
from ..spec.model import Feed, Selection, Spec
from ..spec.steps import Simple
from ..text import quoted


def wire_pixels(spec: Spec, ports: Sequence[Port], pixels: Collection[str]) -> tuple[Spec, tuple[Finding, ...]]:
    """Each takes the first free sensor of its shape or, if the sensors are not known, the one at its own position."""
    unfed = [port for port in ports if port.name not in spec.inputs and port.name not in spec.memory]
    turned: set[str] = set()
    taken = {part.name for feed in spec.inputs.values() for part in feed.selections()}
    if spec.agent.sensors is None:
        free = (name for i in itertools.count() if (name := f"obs_{i}") not in taken)
        wired = {port.name: sensor for port, sensor in zip(unfed, free, strict=False) if port.name in pixels}
        doubtful = len(wired) > 1
    else:
        sensors = {f"obs_{i}": shape for i, shape in enumerate(spec.agent.sensors) if f"obs_{i}" not in taken}
        wired, doubtful = {}, False
        for port in (port for port in unfed if port.name in pixels):
            fitting = [name for name, shape in sensors.items() if (1, *shape) == port.shape]
            if not fitting:  # a small grid with many channels, which the policy took for channels first
                fitting = [name for name, shape in sensors.items() if (1, *shape[1:], shape[0]) == port.shape]
                turned.add(port.name)
            if not fitting:
                raise _no_sensor(spec, port, sensors.values())
            wired[port.name], doubtful = fitting[0], doubtful or len(fitting) > 1
            del sensors[fitting[0]]
    feeds = {
        name: Feed((Selection(sensor),), (Simple("channels_last"),) * (name in turned), place=spec.agent.place)
        for name, sensor in wired.items()
    }
    told = "; ".join(f"{quoted(name)} gets {sensor}" for name, sensor in wired.items())
    message = f'Only their order pairs the images with sensors: {told}. "inputs" changes that.'
    findings = (Finding("warning", "assumed-sensor-order", message),) if doubtful else ()
    return replace(spec, inputs={**spec.inputs, **feeds}), findings


def _no_sensor(spec: Spec, port: Port, shapes: Collection[tuple[int, ...]]) -> SpecError:
    return SpecError(
        f"{spec.agent.place}: the policy's image {quoted(port.name)} is {list((port.shape or ())[1:])} (channels, "
        f"height, width), but the sensors left for it are {[list(shape) for shape in shapes]}. Correct the sensor, or "
        "if training stacked frames, feed the input with a step such as {history: 4}.",
        "sensor-size",
    )
