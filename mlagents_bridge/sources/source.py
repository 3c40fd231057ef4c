"""What every reader is given, and what it returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import SpecError
from ..graph.model import Model
from ..report import Finding, note, warning
from ..spec.model import Checkpoint, Continuous, Discrete, Feed
from ..spec.steps import Step

# The graph's inputs for one agent (memory included, batch axes kept) -> the framework's own greedy action, flat:
# continuous values after its clip or tanh, or one index for each branch with no mask applied beyond the graph's own.
# Flattened branches count as one.
Predict = Callable[[Mapping[str, np.ndarray]], np.ndarray]


class Opened(NamedTuple):
    """What the user gave. `form` is a key of `reading.READERS`, which says what `content` is."""

    form: str
    content: Any
    path: Path = Path()


@dataclass
class Notes:
    """Gathers what a reader baked in or assumed, and the files that it read."""

    findings: list[Finding] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)  # none of them may be overwritten
    pixels: set[str] = field(default_factory=set)  # inputs that take an image just as Unity gives it
    grids: set[str] = field(default_factory=set)  # inputs of three axes that take a sensor as it is, with no scaling
    normalized: set[str] = field(default_factory=set)  # inputs that the graph normalises

    def note(self, code: str, problem: str, *, place: str = "", fix: str = "") -> None:
        self.findings.append(note(code, problem, place=place, fix=fix))

    def warn(self, code: str, problem: str, *, place: str = "", fix: str = "") -> None:
        self.findings.append(warning(code, problem, place=place, fix=fix))


class TrainedActions(NamedTuple):
    """`size` continuous actions, `branches`, or both. `continuous.then` holds the framework's own steps."""

    continuous: Continuous | None = None
    size: int = 0
    discrete: Discrete | None = None
    branches: tuple[int, ...] = ()
    sample: bool | None = None  # what `actions.sample` is if the spec leaves it out


class ModuleExport(NamedTuple):
    """What a torch module was exported for, and the actions of the distributions that it returned."""

    sensors: tuple[tuple[int, ...], ...]
    feeds: Mapping[str, Feed]
    distributions: TrainedActions


@dataclass(frozen=True)
class Source:
    """A policy as a graph, with what its file or object knows besides. Inference joins that with the user's spec."""

    name: str  # for messages
    description: str  # "pytorch 2.13.0, opset 18"
    model: Model
    notes: Notes
    actions: TrainedActions | None = None  # only a checkpoint records what training did around the network
    memory: Mapping[str, str] = field(default_factory=dict)  # each state input, and the output that feeds it
    predict: Predict | None = None
    keeps_history: frozenset[str] = frozenset()  # inputs whose `history` step the graph carries out itself
    module: ModuleExport | None = None
    depends_on_agent: bool = False  # whether other sensors would have given another graph
    sensors: tuple[tuple[int, ...], ...] = ()  # of a policy trained in Unity, whose input obs_N takes sensor N as it is

    @property
    def findings(self) -> list[Finding]:
        return self.notes.findings

    @property
    def own_steps(self) -> tuple[Step, ...]:
        """What the framework does to continuous actions. `predict` includes these steps."""
        return self.actions.continuous.then if self.actions and self.actions.continuous else ()


def refuse_unused(checkpoint: Checkpoint, what: str, *keys: str) -> None:
    """A setting that would be ignored is refused, because its author expects it to change the model."""
    for key in keys:
        if getattr(checkpoint, key) is not None:
            raise SpecError(f"`checkpoint.{key}` has no meaning for {what}.", place=checkpoint.place, fix="Remove it.")
