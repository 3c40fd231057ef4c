"""Give each input a shape for one agent: fill in symbolic sizes, and find a batch that was baked in."""

from __future__ import annotations

import math

from ..compiler.core import check_size
from ..errors import LimitError, ModelError, SpecError
from ..graph.model import Model, Port
from ..graph.pruning import needed_tensors
from ..graph.work import check_observed
from ..spec.model import PREVIOUS_ACTION, Selection, Spec
from ..spec.pairing import free_sensors, gets_sensors
from ..spec.plan import Binding
from ..spec.shapes import Shape, feed_shape
from ..text import counted, quoted
from ..unity import contract
from .open_axes import own_axes


class UnknownSizeError(Exception):
    """The size of a source is still to be inferred."""


def source_shape(spec: Spec, part: Selection, size_of_input: int = 0) -> Shape:
    """The shape of a whole source, as far as `spec.agent` knows it."""
    agent, index = spec.agent, contract.sensor_index(part.name)
    if index is not None and agent.sensors is not None and index >= len(agent.sensors):
        problem = f"there is no {part.name}. The agent has {counted(len(agent.sensors), 'sensor')}, counted from obs_0."
        raise SpecError(problem, place=part.place, fix="Correct the number, or add the sensor to `agent.sensors`.")
    if index is not None and agent.sensors is not None:
        return agent.sensors[index]
    size = {
        PREVIOUS_ACTION: agent.continuous,
        contract.ACTION_MASKS: None if agent.branches is None else sum(agent.branches),
        contract.EPSILON: size_of_input or None,
    }.get(part.name)
    if size is None:
        raise UnknownSizeError
    if size == 0:
        kind = "continuous" if part.name == PREVIOUS_ACTION else "discrete"
        problem = f"{part.name} needs {kind} actions, and the agent has none."
        raise SpecError(problem, place=part.place, fix="Feed this input from a sensor instead.")
    return (size,)


def bind(model: Model, spec: Spec) -> tuple[dict[str, Binding], int]:
    """A binding for each input that some output reads, and the baked batch."""
    read = needed_tensors(model.proto.graph, [port.name for port in model.outputs])
    ports = [port for port in model.inputs if port.name in read or port.name in spec.inputs or port.name in spec.memory]
    observed = [port for port in ports if port.name not in spec.memory]
    given = {port.name: _given_shape(spec, port, observed) for port in ports}
    batchless = _batchless(model, spec, {port: math.prod(given[port.name] or ()) for port in observed})
    shapes = {port.name: _concrete(port, given[port.name], port.name in batchless) for port in ports}
    first = _batch_witness([port for port in observed if port.name not in batchless], shapes)
    rows = _baked_batch(model, spec, shapes[first.name], given[first.name]) if first else 1
    bindings = {}
    for port in ports:
        if port.dtype is None or port.dtype.kind in "OSUc":
            problem = f"{_place(port.name)} is not a tensor of numbers, and Unity can feed nothing else."
            raise ModelError(problem, place=_place(port.name), fix="Export the policy with float inputs.")
        shape = shapes[port.name]
        try:
            check_size(shape)
        except LimitError as error:
            raise LimitError(error.problem, place=_place(port.name), fix=error.fix) from None
        axis = _batch_axis(shape, rows, is_observation=port is first)
        bindings[port.name] = Binding(tuple(1 if i == axis else n for i, n in enumerate(shape)), port.dtype, axis)
    check_observed(shapes.values(), "The policy's inputs")
    return bindings, rows


def _batchless(model: Model, spec: Spec, sizes: dict[Port, int]) -> set[str]:
    """The inputs whose open first axis counts one agent's moves or entities. `sizes` counts the values fed to each."""
    ports = [port for port, size in sizes.items() if size > 1 and gets_sensors(spec, port.name)]
    names = {port.name for port in ports if any(axis == 0 for axis, _ in own_axes(model, port, ports))}
    if all(port.shape in ((None,), (None, 1)) for port in model.outputs):  # one score for each row
        moves = sum(spec.agent.branches or ())
        names |= {x.name for x in ports if sizes[x] == moves * math.prod(size or 1 for size in x.shape or ())}
    return names


def refuse_untold_size(model: Model, name: str, rank: int = 1) -> None:
    """An input can only become a sensor if it declares its sizes. One free axis, as for time, is taken as 1."""
    shape = next(port.shape for port in model.inputs if port.name == name) or ()
    sizes = shape[1:]
    if rank > 3 or None in sizes[-1:] or sizes.count(None) > 1:
        raise SpecError(
            f"{_place(name)} has the shape {declared_shape(shape)}, which does not show the size of its sensor.",
            place=_place(name),
            fix="Give the sensors in the spec, as in `agent: {sensors: [[3, 84, 84], [8]]}`, or pass --agent.",
        )


def _place(name: str) -> str:
    return f"The policy's input {quoted(name)}"


def declared_shape(shape: tuple[int | None, ...]) -> str:
    return f"[{', '.join(str(size or '?') for size in shape)}]"


def _batch_witness(observed: list[Port], shapes: dict[str, Shape]) -> Port | None:
    """The input whose first axis is most surely the batch. Recurrent state starts with its layers instead."""
    ports = [port for port in observed if math.prod(shapes[port.name]) > 1]
    return min(ports, key=lambda port: shapes[port.name][0] if len(shapes[port.name]) == 3 else 0, default=None)


def _given_shape(spec: Spec, port: Port, observed: list[Port]) -> Shape | None:
    """What the spec feeds to `port`, where that is already clear."""
    feed = spec.inputs.get(port.name)
    if feed is not None:
        try:
            return feed_shape(feed, lambda part: source_shape(spec, part)) if feed.parts else None
        except UnknownSizeError:
            return None
    free = list(free_sensors(spec).values())
    unwired = [other for other in observed if other.name not in spec.inputs]
    if port not in unwired or unwired.index(port) >= len(free):
        return None
    return (sum(map(math.prod, free)),) if len(unwired) == 1 < len(free) else free[unwired.index(port)]


def _concrete(port: Port, given: Shape | None, is_batchless: bool) -> Shape:
    """Symbolic sizes are 1, unless the value that is fed needs more."""
    if port.shape is None:
        if given is None:
            fix = "Give the sensors in the spec, as in `agent: {sensors: [[8]]}`."
            raise SpecError(f"{_place(port.name)} declares no shape.", place=_place(port.name), fix=fix)
        return (1, *given)
    shape = [size or 1 for size in port.shape]
    free = [axis for axis, size in enumerate(port.shape) if size is None and (axis or len(shape) == 1 or is_batchless)]
    if given is None or not free or math.prod(given) % math.prod(shape) or math.prod(given) == math.prod(shape):
        return tuple(shape)
    for layout in (given, (*given[1:], given[0])):  # an image may be channels last
        aligned = (*[1] * (len(shape) - len(layout)), *layout)
        if len(aligned) == len(shape) and all(i in free or size == shape[i] for i, size in enumerate(aligned)):
            return aligned
    shape[free[-1]] = math.prod(given) // math.prod(shape)
    return tuple(shape)


def _baked_batch(model: Model, spec: Spec, shape: Shape, given: Shape | None) -> int:
    """The first axis of the first observation, if the outputs have it too and one agent's values do not fill it."""
    rows, first_axes = shape[0], [(None,) if port.shape is None else port.shape[:1] for port in model.outputs]
    outputs_may_have_it = (rows,) in first_axes or (None,) in first_axes
    if rows == 1 or not outputs_may_have_it or shape in (spec.agent.sensors or ()):
        return 1
    if given is not None:
        is_one_agent = math.prod(given) == math.prod(shape) or (len(shape) == 1 and math.prod(given) > 1)
    else:  # a vector or an image may have no batch axis at all
        is_one_agent = len(shape) == 1 or (len(shape) == 3 and (None,) in first_axes)
    return 1 if is_one_agent else rows


def _batch_axis(shape: Shape, rows: int, is_observation: bool) -> int | None:
    if rows == 1 or rows not in shape:
        return None
    is_state = len(shape) == 3 and shape[1] == rows and not is_observation  # [layers, batch, size]
    return 1 if is_state and (shape[0] != rows or rows <= 4) else shape.index(rows)
