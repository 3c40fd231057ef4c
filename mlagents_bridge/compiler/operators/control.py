"""Control flow and sequences"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from ... import limits
from ...errors import LimitError
from ..trace import formulas as f
from ..trace.values import Traced, Unsupported, Value, fixed, integers, join, moveaxis, stack
from .layout import pieces
from .registry import Call, operator


@operator("If", typed_like=None, limit="on an observation, both branches run and must agree in shape")
def if_(condition: Value, *, then_branch: onnx.GraphProto, else_branch: onnx.GraphProto, call: Call) -> tuple[Any, ...]:
    if not isinstance(condition, Traced):
        return tuple(call.run(then_branch if condition.item() else else_branch, []))
    pairs = list(zip(call.run(then_branch, []), call.run(else_branch, []), strict=True))
    if any(isinstance(a, list) or a.shape != b.shape for a, b in pairs):
        raise Unsupported("its condition is computed from the observations, and its branches differ in shape")
    return tuple(f.where(condition.reshape(()), a, b).astype(a.dtype) for a, b in pairs)


def _too_many_trips() -> LimitError:
    return LimitError(f"a loop is past the limit of {limits.LOOP_TRIPS:,} trips. Export one step of the policy.")


@operator("Loop", typed_like=None, limit="the number of trips is a constant")
def loop(count: Value | None, going: Value | None, *state: Any, body: onnx.GraphProto, call: Call) -> tuple[Any, ...]:
    """Written out, trip by trip."""
    trips = None if count is None else integers(count, "number of trips")[0]
    if trips is not None and going is None and trips > limits.LOOP_TRIPS:
        raise _too_many_trips()
    condition = np.array(True) if going is None else going
    collected: list[list[Value]] = []
    while (trips is None or len(collected) < trips) and fixed(condition, "condition").item():
        if len(collected) >= limits.LOOP_TRIPS:
            raise _too_many_trips()
        condition, *results = call.run(body, [np.array(len(collected), np.int64), condition, *state])
        state = tuple(results[: len(state)])
        collected.append(results[len(state) :])
    return (*state, *(stack(series) for series in zip(*collected, strict=True)))


@operator("Scan", since=9, typed_like=None)
def scan(
    *inputs: Value,
    body: onnx.GraphProto,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    call: Call,
) -> tuple[Value, ...]:
    """Written out, step by step."""

    def setting(values: Sequence[int], i: int) -> int:
        return values[i] if values else 0

    state, collected = list(inputs[:-num_scan_inputs]), []
    series = [
        moveaxis(x, setting(scan_input_axes, i), 0)[:: -1 if setting(scan_input_directions, i) else 1]
        for i, x in enumerate(inputs[-num_scan_inputs:])
    ]
    if series[0].shape[0] > limits.LOOP_TRIPS:
        raise _too_many_trips()
    for step in range(series[0].shape[0]):
        results = call.run(body, [*state, *(x[step, ...] for x in series)])
        state = results[: len(state)]
        collected.append(results[len(state) :])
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
        sizes *= -(-x.shape[axis] // sizes[0])
    parts = pieces(x, axis, sizes)
    return [moveaxis(part, axis, 0)[0, ...] for part in parts] if split is None and not keepdims else parts
