"""What inference hands to the compiler, and what the compiler hands to the proof."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from .model import Agent, Continuous, Discrete, Feed, Selection

if TYPE_CHECKING:
    import numpy as np


class Binding(NamedTuple):
    """One input of the policy, for one agent. A baked batch repeats `shape` along `axis`."""

    shape: tuple[int, ...]
    dtype: np.dtype
    axis: int | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Plan:
    """What to compile. A spec is a request that may leave things out; a plan is complete, and fits the policy."""

    sensors: tuple[tuple[int, ...], ...]
    continuous: int
    branches: tuple[int, ...]
    inputs: Mapping[str, Feed]
    memory: Mapping[str, Selection]
    episode_start: Selection | None  # None if the agent observes no such flag
    sample: bool | None  # None keeps whatever noise the policy has itself
    continuous_head: Continuous | None  # None exactly when `continuous` is 0
    discrete_head: Discrete | None  # None exactly when there are no `branches`
    greedy_discrete: tuple[Selection, ...]  # an ML-Agents model's own deterministic output
    raw_actions: int  # continuous actions before the spec's steps, of which `reorder` may drop some
    bindings: Mapping[str, Binding]
    rows: int  # the batch that is baked into the policy

    @property
    def agent(self) -> Agent:
        return Agent(self.sensors, self.continuous, self.branches)

    @property
    def is_flattened(self) -> bool:
        return self.discrete_head is not None and self.discrete_head.flattened

    @property
    def choices(self) -> tuple[int, ...]:
        """The branches as the policy sees them: one large one if they were flattened."""
        return (math.prod(self.branches),) if self.is_flattened else self.branches

    def outputs(self) -> list[str]:
        """The tensors that the actions and the memory are taken from."""
        actions = action_outputs(self.continuous_head, self.discrete_head, self.greedy_discrete)
        return list(dict.fromkeys([*actions, *(part.name for part in self.memory.values())]))


def action_outputs(continuous: Continuous | None, discrete: Discrete | None, greedy: Sequence[Selection]) -> list[str]:
    parts: list[object] = list(greedy)
    if continuous:
        parts += [*continuous.outputs, *continuous.deterministic, continuous.std, continuous.log_std]
    if discrete:
        parts += discrete.outputs
    return list(dict.fromkeys(part.name for part in parts if isinstance(part, Selection)))


class Range(NamedTuple):
    """Values that suit one sensor, element by element: whole numbers where `whole`, else about `centre`."""

    centre: np.ndarray
    spread: np.ndarray
    whole: np.ndarray
    known: np.ndarray  # whether the policy shows the range, by a table that the value indexes or by a normaliser


class ProofHints(NamedTuple):
    """The compiler's free choices, which the proof must know to give both sides the same noise and to compare them."""

    # Columns of `epsilon`, for "node NAME" (a random node), "input NAME", "continuous" or "discrete".
    noise: Mapping[str, slice]
    # For each output of indices, and each of its elements: the tensor that chose it, and the place in that tensor.
    choosers: Mapping[tuple[Selection, ...], list[tuple[str | None, int]]]
    ranges: tuple[Range, ...]
    samples_continuous: bool
    samples_discrete: bool
    # The slots of the memory, in order: "state INPUT", "history INPUT PLACE", "started" or "previous_action".
    memory: tuple[str, ...] = ()
    values: int = 0  # that one decision computes, in the source or the result, whichever needs more
    multiplications: int = 0  # the same
