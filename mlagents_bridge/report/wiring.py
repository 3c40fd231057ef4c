"""The way from the sensors to the policy's inputs, and from its outputs to the actions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple


class Wire(NamedTuple):
    """The values of `source` go through `steps`. A source is a name, or several wires that are joined."""

    source: str | tuple[Wire, ...]
    steps: tuple[str, ...] = ()


class Wiring(NamedTuple):
    """Each wire comes after the name of the place that it leads to."""

    inputs: tuple[tuple[str, Wire], ...] = ()
    outputs: tuple[tuple[str, Wire], ...] = ()


def rows(wiring: Wiring) -> list[tuple[str, str, str]]:
    """A table of From, Steps and To, with one step in each row."""
    return [row for target, wire in (*wiring.inputs, *wiring.outputs) for row in _rows(wire, target, "")]


def _rows(wire: Wire, target: str, prefix: str) -> Iterator[tuple[str, str, str]]:
    source = wire.source
    if not isinstance(source, str):
        for number, part in enumerate(source, 1):
            yield from _rows(part, f"part {prefix}{number}", f"{prefix}{number}.")
        source = f"parts {prefix}1 to {prefix}{len(source)}, joined"
    steps = wire.steps or ("",)
    for number, step in enumerate(steps, 1):
        yield source if number == 1 else "", step, target if number == len(steps) else ""
