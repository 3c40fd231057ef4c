"""An open axis usually counts agents. Beside an input that lacks it, it counts one agent's moves or entities."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..graph.model import Model, Port

_BATCH = re.compile(r"batch|env|agent|^[nb]$", re.I)
_UNNAMED = re.compile(r"dynamic_axes|^unk|^s\d+$|^$")  # what exporters make up


def open_axes(model: Model, port: Port) -> dict[int, str]:
    """The name of each axis of open size, except one that is named as the batch."""
    names = {axis: _axis_name(model, port, axis) for axis, size in enumerate(port.shape or ()) if size is None}
    return {axis: name for axis, name in names.items() if not _BATCH.search(name)}


def own_axes(model: Model, port: Port, others: Sequence[Port]) -> Iterator[tuple[int, Port]]:
    """Each open axis of `port` that one of `others` lacks, with that input."""
    for axis, name in open_axes(model, port).items():
        lacking = [other for other in others if other is not port and _lacks(model, other, axis, name)]
        yield from ((axis, other) for other in lacking[:1])


def _axis_name(model: Model, port: Port, axis: int) -> str:
    value = next(value for value in model.proto.graph.input if value.name == port.name)
    return str(value.type.tensor_type.shape.dim[axis].dim_param)


def _lacks(model: Model, other: Port, axis: int, name: str) -> bool:
    if not other.shape or None in other.shape[1:]:
        return False
    if axis or other.shape[0] is not None:
        return True
    return bool(_BATCH.search(_axis_name(model, other, 0))) and not _UNNAMED.search(name)
