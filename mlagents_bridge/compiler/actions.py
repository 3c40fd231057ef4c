"""From the outputs of the policy to ML-Agents' actions: noise, the spec's steps, masks and the choice."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import CompileError
from ..spec.model import Continuous, Discrete, Selection
from ..spec.plan import Plan
from ..spec.steps import Numbers
from ..text import quoted
from ..unity import contract
from .core import check_size
from .nodes import Node, reads_noise
from .observations import first_row
from .trace import choices, noise, rows
from .trace.choices import Choice
from .trace.formulas import clip, exp, minimum, sign
from .trace.placement import place
from .trace.values import Trace, Value, join

_FIRM = 1e37  # with the usual 1e8, a forbidden action would tie with one that the policy itself scores -1e8
_LOWEST = -1e30  # an allowed action's score is raised to this
_DENSE = 64  # up to here one Gemm makes the gate more cheaply than Sub, a guard and Mul


class PolicyOutputs(NamedTuple):
    """The policy's tensors from one walk of its graph."""

    values: Mapping[str, Value]
    rows: int

    def take(self, parts: Sequence[Selection], axis: int | None = None) -> Value:
        return join([first_row(self.values[p.name], self.rows, axis).reshape(-1)[p.start : p.stop] for p in parts])


def continuous_draw(
    trace: Trace, head: Continuous, sample: bool | None, greedy: PolicyOutputs, noisy: PolicyOutputs
) -> Value:
    """The continuous action with its noise, before the spec's steps."""
    mean, drawn = greedy.take(head.outputs), noisy.take(head.outputs)
    spread = head.log_std if head.std is None else head.std
    if sample is False or not (sample or reads_noise(trace.nodes(drawn))):
        return mean
    if spread is None:
        return drawn
    std = _spread(spread, greedy, mean.size)
    std = exp(std) if head.std is None else std
    return mean + noise.normal(trace, "continuous", mean.size) * std


def _spread(spread: Selection | Numbers, outputs: PolicyOutputs, size: int) -> Value:
    if not isinstance(spread, Selection):
        return np.array(spread)
    value = outputs.values[spread.name]
    return value.reshape(-1) if spread.whole and value.size == size else outputs.take([spread])


class DiscreteHead:
    """Scores for each branch, with forbidden actions scored below any that is allowed."""

    def __init__(self, trace: Trace, plan: Plan, head: Discrete, masks: Value) -> None:
        self._trace, self._plan, self._head, self._masks = trace, plan, head, masks
        self._gate = _joint_gate(masks, plan.branches) if self._head.flattened else _gate(masks)
        self.place = head.place
        self.choosers: dict[tuple[Selection, ...], list[tuple[str | None, int]]] = {}
        self.indices: list[Value] = []
        self.unsure = False  # whether scores were sampled that may not be logits

    def outputs(self, greedy: PolicyOutputs, noisy: PolicyOutputs) -> dict[str, Node]:
        best = self._masked(self._choices(greedy, self._plan.greedy_discrete or self._head.outputs))
        drawn = self._drawn(greedy, noisy)
        return {
            contract.DISCRETE: self._chosen(drawn, apart=False),
            contract.GREEDY_DISCRETE: self._chosen(best, apart=not reads_noise(self._trace.nodes(drawn))),
        }

    def _drawn(self, greedy: PolicyOutputs, noisy: PolicyOutputs) -> Value:
        sample = self._plan.sample
        found = self._choices(greedy if sample is False else noisy, self._head.outputs)
        scores = self._masked(found)
        drew = [
            c.noise is not None or (self._head.kind == "indices" and reads_noise(self._trace.nodes(c.scores)))
            for c in found
        ]
        own = [np.zeros(c.scores.size) if c.noise is None else c.noise for c in found]
        if sample and not any(drew):
            self._check_sampling(found)
            return scores - noise.negative_gumbel(self._trace, "discrete", scores.size)
        return scores - join(own)

    def _chosen(self, scores: Value, apart: bool) -> Node:
        """One index for each branch. `apart` keeps the node distinct from the other output's, as Sentis 2.1 needs."""
        branches, core = self._plan.branches, self._trace.core
        parts = _split(_parts_of_best(scores, branches) if self._head.flattened else scores, branches)
        nodes = [place(self._trace, self._trace.ids(part), (1, part.size)) for part in parts]
        return core.concat([core.argmax(core.guard(x) if apart and i == 0 else x) for i, x in enumerate(nodes)])

    def _choices(self, outputs: PolicyOutputs, parts: tuple[Selection, ...]) -> list[Choice]:
        value, sizes = outputs.take(parts), self._plan.choices
        if self._head.kind == "quantiles":
            tables = [first_row(outputs.values[part.name], outputs.rows) for part in parts]
            value = join([rows.reduce("ReduceMean", t.reshape(-1, t.shape[-1]), [0], keep=False) for t in tables])
        if self._head.kind != "indices":
            return [Choice(part) for part in _split(value, sizes)]
        found = [choices.find_choice(self._trace, value[i : i + 1]) for i in range(value.size)]
        if any(choice is None and size > 1 for choice, size in zip(found, sizes, strict=True)):
            raise CompileError(
                f"the action in {quoted(parts[0])} is chosen at random or is constant, whatever the agent observes.",
                place=self.place,
                fix="Check that the spec's `inputs` feed the sensors to the policy, and that `from` names its action.",
            )
        made = [choice or Choice(np.zeros(1)) for choice in found]
        self.choosers[parts] = [(choice.name, choice.place) for choice in made]
        self.indices.append(value)
        return made

    def _masked(self, found: list[Choice]) -> Value:
        sizes, kind = self._plan.choices, self._head.kind
        peel = {"indices": choices.logits_of_choice, "probabilities": choices.logits_of_probabilities}
        allowed: list[list[tuple[Value, float]]] = [[(gate, np.inf)] for gate in _split(self._gate, sizes)]
        for known, mask in zip(allowed, [] if self._head.flattened else _split(self._masks, sizes), strict=False):
            known.append((mask, 1.0))
        parts = [peel.get(kind or "", choices.logits)(c.scores, known) for c, known in zip(found, allowed, strict=True)]
        scores = join(parts)
        return minimum(scores if self._stay_above_gate(scores) else clip(scores, _LOWEST), self._gate)

    def _stay_above_gate(self, scores: Value) -> bool:
        """Whether every score is sure to be above a forbidden action's. A score of -inf would not be."""
        nodes = self._trace.nodes(scores)
        is_constant, numbers = self._trace.constants(self._trace.ids(scores))
        fixed = [numbers[is_constant], *(node.constants[1] for node in nodes if node.op == "Gemm")]
        return all(node.op in ("Gemm", "Tanh") for node in nodes) and all((x > _LOWEST).all() for x in fixed)

    def _check_sampling(self, found: list[Choice]) -> None:
        if any(choice.sampling == "no" for choice in found):
            raise CompileError(
                "the policy picks its actions by a threshold, so there are no probabilities to sample from.",
                place=self.place,
                fix="Turn sampling off, or export the policy with its logits as the output.",
            )
        self.unsure = any(choice.sampling == "unknown" for choice in found)


def _gate(masks: Value) -> Value:
    """An upper bound for each score: huge for an allowed action, and hugely negative for a forbidden one."""
    if masks.size <= _DENSE:
        return rows.dense(masks, 2 * _FIRM * np.eye(masks.size), np.full(masks.size, -_FIRM))
    return 2 * _FIRM * (masks - 0.5)


def _joint_parts(branches: Sequence[int]) -> np.ndarray:
    """For each joint action, the columns of its parts, with the branches side by side."""
    return np.indices(branches).reshape(len(branches), -1).T + np.cumsum([0, *branches[:-1]])


def _membership(branches: Sequence[int]) -> np.ndarray:
    """`_joint_parts` as a table of 0 and 1."""
    parts = _joint_parts(branches)
    check_size((len(parts), sum(branches)))
    table = np.zeros((len(parts), sum(branches)), np.float32)
    np.put_along_axis(table, parts, 1, 1)
    return table


def _joint_gate(masks: Value, branches: Sequence[int]) -> Value:
    """A joint action is allowed when all its parts are: when their masks add up to the number of branches."""
    if masks.size > _DENSE:
        return rows.reduce("ReduceMin", _gate(masks)[_joint_parts(branches)], keep=False)
    table, step = _membership(branches), 2 * _FIRM / len(branches)
    return rows.dense(masks, table * step, np.full(len(table), (0.5 - len(branches)) * step))


def _parts_of_best(scores: Value, branches: Sequence[int]) -> Value:
    """Scores for each branch, highest at the parts of the first best joint action.

    The tie is broken first: if each branch chose for itself, two tied actions could be mixed into a third.
    """

    def behind(x: Value) -> Value:  # 0 for the highest, and -1 for the others
        return sign(x - rows.reduce("ReduceMax", x))

    ranks = behind(scores) * scores.size - np.arange(scores.size, dtype=float)
    return rows.dense(behind(ranks), _membership(branches).T, np.zeros(sum(branches)))


def _split(value: Value, sizes: Sequence[int]) -> list[Value]:
    return [value[end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
