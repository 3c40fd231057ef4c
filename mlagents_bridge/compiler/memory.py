"""Everything that an agent keeps between decisions, packed into ML-Agents' one memory vector."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ..spec.steps import History
from ..unity import contract
from .nodes import Node, in_order
from .trace import formulas as f
from .trace.placement import place
from .trace.values import Trace, Value, join


class Memory:
    """Slots are read and written by name while the policy is traced, and get their places afterwards."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._slots: dict[Node, str] = {}
        self._updates: dict[str, Value] = {}

    def read(self, name: str, size: int) -> Value:
        value = self._trace.input("Slot", name, (1, size))
        self._slots[self._trace.nodes(value)[0]] = name
        return value.reshape(-1)

    def write(self, name: str, value: Value) -> None:
        self._updates[name] = value.reshape(-1)

    def history(self, name: str, step: History, frame: Value, axis: int) -> Value:
        """The last frames, oldest first, joined on `axis`."""
        if step.frames == 1:
            return frame
        past = self.read(name, (step.frames - 1) * frame.size).reshape(step.frames - 1, -1)
        if step.start == "first":
            # Until the first decision has been made the slot holds zeros, so the first frame can be added to it.
            unseen = f.negate(self.read("started", 1))
            self.write("started", np.ones(1))
            past = f.add(past, f.mul(frame.reshape(1, -1), unseen))
        frames = join([past, frame.reshape(1, -1)], 0)
        self.write(name, frames[1:])
        order = [*range(1, axis + 1), 0, *range(axis + 1, frame.ndim + 1)]
        sizes = [size * step.frames if i == axis else size for i, size in enumerate(frame.shape)]
        return frames.reshape(step.frames, *frame.shape).transpose(order).reshape(sizes)

    def pack(self, actions: Iterable[Node], episode_start: Value | None) -> tuple[dict[Node, Node], Node | None]:
        """What each slot that the actions need becomes, and the node for `recurrent_out`."""
        trace, core, slots = self._trace, self._trace.core, self._needed(actions)
        if not slots:
            return {}, None
        size = sum(slot.size for slot in slots)
        stored = core.reshape(core.node("Input", [], (1, 1, size), name=contract.RECURRENT_IN), (1, size))
        if episode_start is not None:
            stored = core.elementwise("Mul", [stored, place(trace, trace.ids(f.negate(episode_start)), (1, 1))])
        ends = np.cumsum([slot.size for slot in slots])
        places = {
            slot: core.select(stored, np.arange(end - slot.size, end)) for slot, end in zip(slots, ends, strict=True)
        }
        updates = join([self._updates[self._slots[slot]] for slot in slots])
        return places, place(trace, trace.ids(updates), (1, size))

    def _needed(self, actions: Iterable[Node]) -> list[Node]:
        """The slots that the actions read, and those that the updates of these read in turn."""
        needed: set[Node] = set()
        roots = list(actions)
        while found := {node for node in in_order(roots) if node.op == "Slot"} - needed:
            needed |= found
            roots = [node for slot in found for node in self._trace.nodes(self._updates[self._slots[slot]])]
        return [slot for slot in self._slots if slot in needed]

    def names(self, slots: Iterable[Node]) -> list[tuple[str, int]]:
        return [(self._slots[slot], slot.size) for slot in slots]
