"""What inference hands to the compiler, and what the compiler hands to the proof."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from .model import Selection, Spec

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
    """A spec with nothing left out and nothing that contradicts the policy."""

    spec: Spec
    bindings: Mapping[str, Binding]
    rows: int = 1  # the batch that is baked into the policy
    raw_actions: int = 0  # continuous actions before the spec's steps, of which `reorder` may drop some
    greedy_discrete: tuple[Selection, ...] = ()  # an ML-Agents model's own deterministic output

    @property
    def sensors(self) -> tuple[tuple[int, ...], ...]:
        return self.spec.agent.sensors or ()

    @property
    def continuous(self) -> int:
        return self.spec.agent.continuous or 0

    @property
    def branches(self) -> tuple[int, ...]:
        return self.spec.agent.branches or ()

    @property
    def choices(self) -> tuple[int, ...]:
        """The branches as the policy sees them: one large one if they were flattened."""
        flattened = self.spec.discrete is not None and self.spec.discrete.flattened
        return (math.prod(self.branches),) if flattened else self.branches

    def action_outputs(self) -> list[str]:
        """The tensors that the actions are taken from."""
        parts: list[object] = list(self.greedy_discrete)
        if head := self.spec.continuous:
            parts += [*head.outputs, *head.deterministic, head.std, head.log_std]
        if self.spec.discrete:
            parts += self.spec.discrete.outputs
        return list(dict.fromkeys(part.name for part in parts if isinstance(part, Selection)))

    def outputs(self) -> list[str]:
        return list(dict.fromkeys([*self.action_outputs(), *(part.name for part in self.spec.memory.values())]))


class Range(NamedTuple):
    """Values that suit one sensor, element by element: whole numbers where `whole`, else about `centre`."""

    centre: np.ndarray
    spread: np.ndarray
    whole: np.ndarray


class Wiring(NamedTuple):
    """The compiler's free choices, which the proof must know to give both sides the same noise."""

    # Columns of `epsilon`, for "node NAME" (a random node), "input NAME", "continuous" or "discrete".
    noise: Mapping[str, slice]
    # For each output of indices, and each of its elements: the tensor that chose it, and the place in that tensor.
    choosers: Mapping[tuple[Selection, ...], list[tuple[str | None, int]]]
    ranges: tuple[Range, ...]
    samples_continuous: bool
    samples_discrete: bool
