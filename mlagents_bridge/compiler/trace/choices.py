"""The scores behind an index, so that masks and sampling can go in before the choice is made."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .elementwise import apply
from .formulas import clip, log
from .values import Trace, Traced, Value, explain, owner_number, stack

_NEGLIGIBLE = 2e-6  # what libraries add to a probability before its logarithm is at most this
_DEPTH = 10  # elementwise steps that a policy's own masking may take

# One row's masks, in each form that a policy may use them, with the number that means allowed.
Allowed = Sequence[tuple[Value, float]]


class ChoosingNode(NamedTuple):
    """An ArgMax, a Multinomial or a threshold. Element i of `result` is the index of the best score in row i."""

    name: str | None  # of the source tensor; None inside a subgraph
    result: Traced
    scores: Callable[[], Value]
    noise: Value | None = None  # already drawn, to be subtracted from the scores
    sampling: str = "unknown"  # whether the scores are logits: "yes", "no" or "unknown"


@dataclass(frozen=True)
class Choice:
    """The choice for one branch. `place` is where it stands in the flattened tensor `name`."""

    scores: Value
    noise: Value | None = None
    sampling: str = "yes"
    name: str | None = None
    place: int = 0


def find_choice(trace: Trace, index: Value) -> Choice | None:
    """The choice that made the single element `index`, however it has been moved about since."""
    for made in reversed(trace.choices) if isinstance(index, Traced) else ():
        places = np.flatnonzero(made.result.ids.ravel() == trace.ids(index).item())
        if len(places):
            place = int(places[0])
            scores = made.scores().reshape(made.result.size, -1)[place]
            noise = None if made.noise is None else made.noise.reshape(made.result.size, -1)[place]
            sampling = "yes" if made.sampling == "unknown" and _shows_a_distribution(scores) else made.sampling
            return Choice(scores, noise, sampling, made.name, place)
    return None


def switch_scores(logit: Value) -> Value:
    """The scores for off and on, as a branch of two actions."""
    return stack([np.zeros(logit.shape), logit], -1)


def operand_of(x: Value, op: str) -> Value | None:
    """z, if x is op(z)."""
    step = explain(x)
    return step[1][0] if step and step[0].op == op else None


def _shows_a_distribution(scores: Value) -> bool:
    return _behind_probabilities(scores) is not None or _one_step_back(scores) is not None


def logits(scores: Value, allowed: Allowed = ()) -> Value:
    """Strip from a row of scores the steps that only normalise it, since small probabilities underflow and tie.

    The policy's own use of the masks in `allowed` is stripped too, because the caller applies them more firmly.
    """
    for _ in range(_DEPTH):
        scores = _assuming_allowed(scores, allowed, _DEPTH)
        earlier = _one_step_back(scores)
        if earlier is None:
            break
        scores = earlier
    return scores


def logits_of_choice(scores: Value, allowed: Allowed) -> Value:
    """The logits behind the operand of an ArgMax, which may be either the logits or their softmax."""
    earlier = _behind_probabilities(scores)
    return logits(scores if earlier is None else earlier, allowed)


def logits_of_probabilities(probabilities: Value, allowed: Allowed) -> Value:
    earlier = _behind_probabilities(probabilities)
    return log(clip(probabilities, 1e-30)) if earlier is None else logits(earlier, allowed)


def _row_wide(x: Value) -> bool:
    return isinstance(x, Traced) and x.size > 1 and bool((x.ids == x.ids.flat[0]).all())


def _one_step_back(scores: Value) -> Value | None:
    node, operands = explain(scores) or (None, [])
    if node and node.op in ("Sub", "Add") and _row_wide(operands[1]):
        return operands[0]
    return _behind_probabilities(operands[0]) if node and node.op == "Log" else None


def _behind_probabilities(x: Value) -> Value | None:
    """The logits, if `x` is their softmax in one of the ways that exporters write it."""
    node, operands = explain(x) or (None, [])
    if node is None or not isinstance(x, Traced):
        return None
    if node.op == "Softmax":
        rows = (x.ids - x.trace.value(node).ids.flat[0]) // node.shape[1]
        return operands[0] if rows.min() == rows.max() else None
    if node.op == "Div" and _row_wide(operands[1]) and x.trace.nodes(operands[1])[0].op == "ReduceSum":
        exponent = operand_of(operands[0], "Exp")
        return _behind_probabilities(operands[0]) if exponent is None else exponent
    nudged = node.op == "Add" and node.constants and np.abs(node.constants[0]).max() <= _NEGLIGIBLE
    clipped = node.op == "Clip" and node.attrs["min"] <= _NEGLIGIBLE and node.attrs["max"] >= 1 - _NEGLIGIBLE
    return _behind_probabilities(operands[0]) if nudged or clipped else None


def _assuming_allowed(x: Value, allowed: Allowed, depth: int) -> Value:
    """`x` with each element's own mask set to allowed, which is exact for every action that can be chosen."""
    for mask, number in allowed:
        if isinstance(x, Traced) and isinstance(mask, Traced) and np.array_equal(x.ids, mask.ids):
            return np.full(x.shape, number)
    step = explain(x) if depth and allowed else None
    if step is None or step[0].op == "Softmax":
        return x
    node, operands = step
    changed = [_assuming_allowed(operand, allowed, depth - 1) for operand in operands]
    if all(new is old for new, old in zip(changed, operands, strict=True)):
        return x
    return apply(node.op, *changed, **node.attrs)


def is_softmax(x: Value) -> list[int]:
    """The size of each distribution, if `x` is one or more of them side by side; otherwise an empty list."""
    if not isinstance(x, Traced):
        return []
    flat, sizes = x.reshape(-1), []
    for part in np.split(flat.ids, np.flatnonzero(np.diff(owner_number(flat.ids))) + 1):
        node = x.trace.only_owner(part)
        width = node.shape[1] if node and node.op == "Softmax" else len(part)
        if len(part) % width or _behind_probabilities(Traced(x.trace, part[:width])) is None:
            return []
        sizes += [width] * (len(part) // width)
    return sizes
