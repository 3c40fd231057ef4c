"""If, loops and sequences. They are all written out as plain nodes, so the result has no control flow."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from ... import limits
from ...errors import LimitError
from ...graph.pruning import needed_tensors
from ..core import check_size
from ..trace.formulas import where
from ..trace.values import Traced, Unsupported, Value, integers, join, moveaxis, stack
from .layout import pieces
from .registry import SourceNode, operator

_ENDLESS = limits.LOOP_TRIPS + 1  # any larger number of trips is refused alike
_PATIENCE = 64  # trips for which a `while` on the observations is followed, in case a counter ends it
_NO_BOUND = "its number of trips depends on the observations. Loop a fixed number of times instead"


@operator("If", typed_like=None, limit="If an observation decides the branch, both branches must give the same shapes.")
def if_(
    condition: Value, *, then_branch: onnx.GraphProto, else_branch: onnx.GraphProto, node: SourceNode
) -> tuple[Any, ...]:
    if not isinstance(condition, Traced):
        return tuple(node.run(then_branch if condition.item() else else_branch, []))
    pairs = zip(node.run(then_branch, []), node.run(else_branch, []), strict=True)
    return tuple(_either(condition.reshape(()), a, b) for a, b in pairs)


def _either(condition: Value, a: Any, b: Any) -> Any:
    if not isinstance(condition, Traced):
        return a if condition else b
    if isinstance(a, list) or a.shape != b.shape:
        raise Unsupported("its condition depends on the observations, so its results must have the same shape")
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.array_equal(a, b):
        return a  # such as a shape, which must stay a constant
    return where(condition, a, b).astype(a.dtype)


def _too_many_trips() -> LimitError:
    return LimitError(f"a loop is past the limit of {limits.LOOP_TRIPS:,} trips.", fix="Export one step of the policy.")


@operator(
    "Loop",
    typed_like=None,
    limit="If an observation decides when it stops, it needs a constant trip count and no scan outputs.",
)
def loop(
    count: Value | None, going: Value | None, *state: Any, body: onnx.GraphProto, node: SourceNode
) -> tuple[Any, ...]:
    """If an observation can end the loop, every trip is still computed, and a Where keeps the right state."""
    bound = _ENDLESS if count is None else min(integers(count, "number of trips")[0], _ENDLESS)
    running: Value = np.array(True) if going is None else going.reshape(())
    trips = _count_trips(body, state, bound if isinstance(running, Traced) or running else 0, node)
    kept, collected = state, []
    for trip in range(trips):
        goes_on, *results = node.run(body, [np.array(trip, np.int64), np.array(True), *state], repeats=trips - trip)
        state, scanned = tuple(results[: len(state)]), results[len(state) :]
        if scanned and isinstance(running, Traced):
            raise Unsupported(_NO_BOUND)
        kept = tuple(_either(running, new, old) for new, old in zip(state, kept, strict=True))
        running = running * goes_on.reshape(())
        collected.append(scanned)
        check_size([trips, sum(x.size for x in scanned)])
    return (*kept, *(stack(series) for series in zip(*collected, strict=True)))


def _count_trips(body: onnx.GraphProto, state: Sequence[Any], bound: int, node: SourceNode) -> int:
    """The most trips that a loop can make. Running only what its condition needs shows that quickly."""
    slots = _slots_behind_condition(body)
    values, outputs = list(state), [body.output[0].name, *(body.output[1 + slot].name for slot in slots)]
    for trip in range(bound):
        goes_on, *results = node.run(body, [np.array(trip, np.int64), np.array(True), *values], outputs=outputs)
        if not isinstance(goes_on, Traced) and not goes_on:
            return trip + 1
        if isinstance(goes_on, Traced) and trip >= _PATIENCE:
            if bound == _ENDLESS:
                raise Unsupported(_NO_BOUND)
            break
        for slot, result in zip(slots, results, strict=True):
            values[slot] = result
    if bound == _ENDLESS:
        raise _too_many_trips()
    return bound


def _slots_behind_condition(body: onnx.GraphProto) -> list[int]:
    """The parts of a loop's state that its condition depends on, directly or through earlier trips."""
    slots: list[int] = []
    while True:
        read = needed_tensors(body, [body.output[0].name, *(body.output[1 + slot].name for slot in slots)])
        found = [slot for slot, value in enumerate(body.input[2:]) if value.name in read]
        if found == slots:
            return slots
        slots = found


@operator("Scan", since=9, typed_like=None)
def scan(
    *inputs: Value,
    body: onnx.GraphProto,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    node: SourceNode,
) -> tuple[Value, ...]:
    def setting(values: Sequence[int], i: int) -> int:
        return values[i] if values else 0

    state, collected = list(inputs[:-num_scan_inputs]), []
    series = [
        moveaxis(x, setting(scan_input_axes, i), 0)[:: -1 if setting(scan_input_directions, i) else 1]
        for i, x in enumerate(inputs[-num_scan_inputs:])
    ]
    trips = series[0].shape[0]
    if trips > limits.LOOP_TRIPS:
        raise _too_many_trips()
    for step in range(trips):
        results = node.run(body, [*state, *(x[step, ...] for x in series)], repeats=trips - step)
        state = results[: len(state)]
        collected.append(results[len(state) :])
        check_size([trips, sum(x.size for x in collected[-1])])
    gathered = [
        stack(steps[:: -1 if setting(scan_output_directions, i) else 1], setting(scan_output_axes, i))
        for i, steps in enumerate(zip(*collected, strict=True))
    ]
    return (*state, *gathered)


# A sequence is a Python list of values, so it costs nothing.

operator("SequenceEmpty", typed_like=None)(lambda *, dtype=1: [])
operator("SequenceConstruct", typed_like=None)(lambda *items: list(items))
operator("SequenceLength", typed_like=None)(lambda items: np.array(len(items), np.int64))
operator("SequenceAt", typed_like=None)(lambda items, position: items[integers(position, "position")[0]])


@operator("SequenceInsert", typed_like=None)
def sequence_insert(items: list[Value], item: Value, position: Value | None = None) -> list[Value]:
    at = len(items) if position is None else integers(position, "position")[0]
    return [*items[:at], item, *items[at:]]


@operator("ConcatFromSequence", typed_like=None)
def concat_from_sequence(items: list[Value], *, axis: int, new_axis: int = 0) -> Value:
    return (stack if new_axis else join)(items, axis)


@operator("SplitToSequence", typed_like=None)
def split_to_sequence(x: Value, split: Value | None = None, *, axis: int = 0, keepdims: int = 1) -> list[Value]:
    sizes = [1] if split is None else integers(split, "size")
    if split is None or split.ndim == 0:
        sizes *= math.ceil(x.shape[axis] / sizes[0])
    parts = pieces(x, axis, sizes)
    return [moveaxis(part, axis, 0)[0, ...] for part in parts] if split is None and not keepdims else parts
