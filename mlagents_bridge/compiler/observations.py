"""From Unity's sensors to the inputs of the policy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..spec.model import PREVIOUS_ACTION, Feed, Selection
from ..spec.plan import Binding, Plan
from ..spec.steps import History
from ..unity import contract
from ..unity.targets import Target
from .memory import Memory
from .nodes import Node
from .steps import apply_steps
from .trace import formulas as f
from .trace import noise
from .trace.values import Trace, Traced, Value, broadcast, join


class Observations:
    """Declares the model's inputs, and computes what the spec feeds to the policy."""

    def __init__(self, trace: Trace, plan: Plan, memory: Memory, target: Target) -> None:
        self._trace, self._plan, self._memory = trace, plan, memory
        self.declared: list[Node] = []
        self.sensors = [self._sensor(i, shape, target) for i, shape in enumerate(plan.sensors)]
        self.masks = self._declare(contract.ACTION_MASKS, [sum(plan.branches)]) if plan.branches else None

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
        """A value for each input of the policy. One that the spec leaves out is one that no action depends on."""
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
        if part.name == PREVIOUS_ACTION:
            value = self._memory.read(PREVIOUS_ACTION, self._plan.raw_actions)
        else:
            index = contract.sensor_index(part.name)
            value = self.masks if index is None else self.sensors[index]  # type: ignore[assignment]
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
    """Rounded for an integer, since truncating 255 * grey loses a level; non-zero for true."""
    if dtype.kind not in "biu" or feed == Feed((Selection(contract.ACTION_MASKS),)):
        return value.astype(dtype)
    if dtype.kind == "b":
        return f.cast(value, dtype)
    if isinstance(value, Traced):
        limits = np.iinfo(dtype)
        value.trace.whole_numbers.append((value, *((limits.min, limits.max) if dtype.itemsize == 1 else (0, 3))))
    return f.floor(f.add(value, 0.5)).astype(dtype)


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
