"""What the policy is fed: Unity's sensors, and the memory that an agent keeps between decisions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from ..spec.model import PREVIOUS_ACTION, Feed, Selection
from ..spec.plan import Binding, Plan
from ..spec.steps import History
from ..unity import contract
from ..unity.targets import Target
from .nodes import Node, in_order
from .steps import apply_steps
from .trace import noise
from .trace.formulas import cast, floor, logical_not
from .trace.placement import place
from .trace.values import Trace, Traced, Value, broadcast, join


class PolicyInputs:
    """Declares the model's inputs, and computes what the spec feeds to the policy."""

    def __init__(self, trace: Trace, plan: Plan, memory: MemorySlots, target: Target) -> None:
        self._trace, self._plan, self._memory = trace, plan, memory
        self.declared: list[Node] = []
        self.sensors = [self._sensor(i, shape, target) for i, shape in enumerate(plan.sensors)]
        self.by_name = {contract.sensor_name(i): sensor for i, sensor in enumerate(self.sensors)}
        if plan.branches:
            self.by_name[contract.ACTION_MASKS] = self._declare(contract.ACTION_MASKS, [sum(plan.branches)])

    def _declare(self, name: str, shape: Sequence[int]) -> Traced:
        value = self._trace.input("Input", name, (1, *shape))
        self.declared += self._trace.nodes(value)
        return value.reshape(shape)

    def _sensor(self, index: int, shape: tuple[int, ...], target: Target) -> Traced:
        value = self._declare(contract.sensor_name(index), shape)
        if len(shape) != 2 or target != "barracuda":
            return value
        # Barracuda delivers a buffer with its two axes exchanged in memory, which one Transpose undoes.
        turned = self._trace.core.node("Transpose", [self.declared[-1]], (1, *shape[::-1]), perm=(0, 2, 1))
        if self._trace.anchor is self.declared[-1]:
            self._trace.anchor = turned
        return self._trace.value(turned).reshape(shape)

    def inputs(self, noisy: bool) -> dict[str, Value]:
        """A value for each input of the policy. If the plan leaves an input out, no action depends on it."""
        plan, values = self._plan, {}
        for name, binding in self._plan.bindings.items():
            if name in plan.memory:
                value = self._memory.read(f"state {name}", binding.size).astype(binding.dtype)
            elif name in plan.inputs:
                value = _typed(self._feed(plan.inputs[name], name, (), noisy), binding.dtype, plan.inputs[name])
            else:
                value = np.zeros((), binding.dtype)
            values[name] = for_every_row(value, binding, self._plan.rows)
        return values

    def source(self, part: Selection) -> Value:
        is_action = part.name == PREVIOUS_ACTION
        value = self._memory.read(PREVIOUS_ACTION, self._plan.raw_actions) if is_action else self.by_name[part.name]
        return value if part.whole else value.reshape(-1)[part.start : part.stop]

    def _feed(self, feed: Feed | Selection, name: str, path: tuple[int, ...], noisy: bool) -> Value:
        if isinstance(feed, Selection):
            if feed.name != contract.EPSILON:
                return self.source(feed)
            self._trace.has_noise = True
            size = self._plan.bindings[name].size
            return noise.normal(self._trace, f"input {name}", size) if noisy else np.zeros(size)
        parts = [self._feed(part, name, (*path, i), noisy) for i, part in enumerate(feed.parts)]
        parts = parts or [np.array(feed.constant)]
        value = parts[0] if len(parts) == 1 else join([part.reshape(-1) for part in parts])

        def remember(position: int, step: History, frame: Value, axis: int) -> Value:
            return self._memory.history(f"history {name} {'.'.join(map(str, (*path, position)))}", step, frame, axis)

        return apply_steps(value, feed.then, remember)


def _typed(value: Value, dtype: np.dtype, feed: Feed) -> Value:
    """Convert to the input's type. Integers are rounded, since truncating 255 * grey would lose a level."""
    if dtype.kind not in "biu" or feed == Feed((Selection(contract.ACTION_MASKS),)):
        return value.astype(dtype)
    if dtype.kind == "b":
        return cast(value, dtype)
    if isinstance(value, Traced):
        limits = np.iinfo(dtype)
        value.trace.whole_numbers.append((value, *((limits.min, limits.max) if dtype.itemsize == 1 else (0, 3))))
    return floor(value + 0.5).astype(dtype)


def for_every_row(value: Value, binding: Binding, rows: int) -> Value:
    """One agent's value in the input's own shape. A baked batch gets it in every row, which costs no node."""
    shape = [rows if axis == binding.axis else size for axis, size in enumerate(binding.shape)]
    return broadcast(value.reshape(binding.shape if value.size == binding.size else ()), shape)


def first_row(value: Value, rows: int, axis: int | None = None) -> Value:
    """One agent's part of an output, in the output's own rank."""
    if rows == 1 or rows not in value.shape:
        return value
    if axis is None or axis >= value.ndim or value.shape[axis] != rows:
        axis = value.shape.index(rows)
    return value[(*[slice(None)] * axis, slice(1))]


class MemorySlots:
    """The parts of ML-Agents' one memory vector. They have names during the trace, and get their places after it."""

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
            unseen = logical_not(self.read("started", 1))
            self.write("started", np.ones(1))
            past = past + frame.reshape(1, -1) * unseen
        frames = join([past, frame.reshape(1, -1)], 0)
        self.write(name, frames[1:])
        order = [*range(1, axis + 1), 0, *range(axis + 1, frame.ndim + 1)]
        sizes = [size * step.frames if i == axis else size for i, size in enumerate(frame.shape)]
        return frames.reshape(step.frames, *frame.shape).transpose(order).reshape(sizes)

    def pack(self, actions: Iterable[Node], episode_start: Value | None) -> tuple[dict[Node, Node], Node | None]:
        """Return the node that replaces each needed slot, and the node for `recurrent_out`."""
        trace, core, slots = self._trace, self._trace.core, self._needed(actions)
        if not slots:
            return {}, None
        size = sum(slot.size for slot in slots)
        stored = core.reshape(core.node("Input", [], (1, 1, size), name=contract.RECURRENT_IN), (1, size))
        if episode_start is not None:
            stored = core.elementwise("Mul", [stored, place(trace, trace.ids(logical_not(episode_start)), (1, 1))])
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
