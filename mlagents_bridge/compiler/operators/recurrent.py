"""Recurrent layers, written out step by step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ... import limits
from ...errors import LimitError
from ..trace.formulas import clip, greater, where
from ..trace.rows import dense
from ..trace.values import Traced, Unsupported, Value, fixed, join, stack
from .registry import SourceNode, find, operator, refuse_attributes

_LIMIT = "The weights must be constants."
_NODES_PER_STEP = 10
Activation = Callable[..., Value]  # with bounded=False, it leaves out the layer's `clip`


@dataclass(frozen=True)
class CellWeights:
    """One direction of a layer: the weights for the input (w) and the state (r), their biases, and the activations."""

    w: np.ndarray
    r: np.ndarray
    w_bias: np.ndarray
    r_bias: np.ndarray
    activations: list[Activation]
    direction: int

    def gates(self, x: Value, h: Value, rows: slice = slice(None)) -> Value:
        """One Gemm on the input and the state side by side."""
        return dense(join([x, h]), np.hstack([self.w[rows], self.r[rows]]), self.w_bias[rows] + self.r_bias[rows])


Cell = Callable[[CellWeights, Value, list[Value]], list[Value]]


@operator("RNN", limit=_LIMIT)
def rnn(
    x: Value, w: Value, r: Value, b: Any = None, lengths: Any = None, h: Any = None, *, node: SourceNode, **rest: Any
) -> tuple[Value, ...]:
    """h = tanh(w x + r h)"""

    def cell(weights: CellWeights, x: Value, state: list[Value]) -> list[Value]:
        return [weights.activations[0](weights.gates(x, state[0]))]

    return _unroll(cell, ["Tanh"], x, (w, r, b), lengths, [h], node, **rest)


@operator("GRU", limit=_LIMIT)
def gru(
    x: Value,
    w: Value,
    r: Value,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    *,
    linear_before_reset: int = 0,
    node: SourceNode,
    **settings: Any,
) -> tuple[Value, ...]:
    """h = n + z * (h - n)"""

    def cell(weights: CellWeights, x: Value, state: list[Value]) -> list[Value]:
        (h,) = state
        size = h.shape[-1]
        first_two, last = slice(2 * size), slice(2 * size, None)  # rows of the weights
        gates = weights.activations[0](weights.gates(x, h, first_two))
        keep, reset = gates[:, :size], gates[:, size:]
        if linear_before_reset:
            recalled = reset * dense(h, weights.r[last], weights.r_bias[last])
            new = dense(x, weights.w[last], weights.w_bias[last]) + recalled
        else:
            new = weights.gates(x, reset * h, last)
        new = weights.activations[1](new)
        return [new + keep * (h - new)]

    return _unroll(cell, ["Sigmoid", "Tanh"], x, (w, r, b), lengths, [h], node, **settings)


@operator("LSTM", limit=_LIMIT + " `input_forget` is refused.")
def lstm(
    x: Value,
    w: Value,
    r: Value,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    c: Any = None,
    peepholes: Any = None,
    *,
    node: SourceNode,
    **settings: Any,
) -> tuple[Value, ...]:
    """c = forget * c + admit * tanh(new); h = emit * tanh(c)"""
    if settings.get("input_forget") == 0:
        del settings["input_forget"]

    def cell(weights: CellWeights, x: Value, state: list[Value]) -> list[Value]:
        h, c = state
        gate, squash, finish = weights.activations
        raw = weights.gates(x, h).reshape(h.shape[0], 4, -1)  # admit, emit, forget, new
        peep = np.zeros((3, 1)) if peepholes is None else peepholes[weights.direction].reshape(3, -1)
        gates = gate(raw[:, :3] + c[:, None] * peep)
        admit, emit, forget = gates[:, 0], gates[:, 1], gates[:, 2]
        c = forget * c + admit * squash(raw[:, 3])
        emit = emit if peepholes is None else gate(raw[:, 1] + c * peep[1])
        return [emit * finish(c, bounded=False), c]

    return _unroll(cell, ["Sigmoid", "Tanh", "Tanh"], x, (w, r, b), lengths, [h, c], node, **settings)


def _unroll(
    cell: Cell,
    defaults: list[str],
    x: Value,
    parameters: tuple[Any, Any, Any],
    lengths: Any,
    initial: list[Any],
    node: SourceNode,
    direction: str = "forward",
    layout: int = 0,
    **settings: Any,
) -> tuple[Value, ...]:
    """Return the hidden state of every step, and then the last value of each state."""
    directions = _directions(defaults, *parameters, **settings)
    if layout:  # the batch comes first
        x = x.swapaxes(0, 1)
        initial = [state if state is None else state.swapaxes(0, 1) for state in initial]
    steps, batch = x.shape[:2]
    if steps > limits.LOOP_TRIPS:
        problem = f"a sequence of {steps:,} steps is past the limit of {limits.LOOP_TRIPS:,}."
        raise LimitError(problem, fix="Export one step of the policy.")
    node.expect(_NODES_PER_STEP * steps * len(directions))
    outputs, finals = [], []
    for weights in directions:
        state = [np.zeros((batch, weights.r.shape[1])) if s is None else s[weights.direction] for s in initial]
        backwards = direction == "reverse" or weights.direction == 1
        history, state = _run(partial(cell, weights), x, state, lengths, backwards)
        outputs.append(history)
        finals.append(state)
    last = [stack(states) for states in zip(*finals, strict=True)]
    node.trace.state_pairs += [pair for pair in zip(initial, last, strict=True) if pair[0] is not None]
    everything = stack(outputs, 1)
    return (everything.transpose(2, 0, 1, 3), *(s.swapaxes(0, 1) for s in last)) if layout else (everything, *last)


def _run(
    cell: Callable[[Value, list[Value]], list[Value]], x: Value, state: list[Value], lengths: Any, backwards: bool
) -> tuple[Value, list[Value]]:
    """Run one direction. Past the end of its sequence, a row keeps its state and gives zeros."""
    order, history = -1 if backwards else 1, []
    if isinstance(lengths, Traced):
        lengths.trace.whole_numbers.append((lengths, 1, x.shape[0]))
    for step in range(x.shape[0])[::order]:
        new = cell(x[step], state)
        within = np.array(True) if lengths is None else greater(lengths[:, None], step)
        state = [where(within, after, before) for after, before in zip(new, state, strict=True)]
        history.append(where(within, new[0], 0.0))
    if lengths is not None:  # for an empty sequence, onnxruntime gives zeros and not the first state
        state = [where(greater(lengths[:, None], 0), last, 0.0) for last in state]
    return stack(history[::order]), state


def _directions(
    defaults: list[str],
    w: Value,
    r: Value,
    b: Value | None,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float = np.inf,
    hidden_size: int = 0,
    **unknown: Any,
) -> list[CellWeights]:
    refuse_attributes(unknown)
    w, r = fixed(w, "weight").astype(np.float32), fixed(r, "weight").astype(np.float32)
    gates, count = w.shape[1], len(defaults)
    b = np.zeros((len(w), 2 * gates)) if b is None else fixed(b, "bias").astype(np.float32)
    spare = {"alpha": list(activation_alpha), "beta": list(activation_beta)}
    functions = [_activation(name, spare, clip) for name in activations or defaults * len(w)]
    w_bias, r_bias = b[:, :gates], b[:, gates:]
    return [CellWeights(w[d], r[d], w_bias[d], r_bias[d], functions[d * count :][:count], d) for d in range(len(w))]


def _activation(name: str, spare: dict[str, list[float]], bound: float) -> Activation:
    """The operator of that name, with the next of the layer's alphas and betas if it takes them."""
    found = find(name, 1)
    if found is None:
        raise Unsupported(f"its activation {name} is not supported")
    function = found.function
    settings = {key: values.pop(0) for key, values in spare.items() if values and key in found.parameters}
    return lambda x, bounded=True: function(clip(x, -bound, bound) if bounded else x, **settings)
