"""What a checkpoint's reader finds, before it meets the user's spec."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import onnx

from ..errors import SpecError
from ..report import Finding
from ..spec.model import Checkpoint, Continuous, Discrete
from ..text import plain
from .source import Predict


@dataclass
class Notes:
    """Gathers what a reader baked in or assumed, and the files that it read."""

    findings: list[Finding] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    pixels: set[str] = field(default_factory=set)  # inputs that take an image just as Unity gives it
    normalized: set[str] = field(default_factory=set)  # inputs that the graph normalises

    def note(self, code: str, message: str) -> None:
        self.findings.append(Finding("note", code, message))

    def warn(self, code: str, message: str) -> None:
        self.findings.append(Finding("warning", code, message))


@dataclass(frozen=True)
class Actions:
    """Either `size` continuous actions, or `branches`. `continuous.then` holds the framework's own steps."""

    continuous: Continuous | None = None
    size: int = 0
    discrete: Discrete | None = None
    branches: tuple[int, ...] = ()


@dataclass(frozen=True)
class Policy:
    name: str  # for messages
    description: str
    proto: onnx.ModelProto
    actions: Actions
    notes: Notes
    memory: dict[str, str] = field(default_factory=dict)  # graph input: graph output
    predict: Predict | None = None
    drops_history: frozenset[str] = frozenset()  # inputs whose `history` step the graph has taken over


def refuse_unused(checkpoint: Checkpoint, what: str, *keys: str) -> None:
    """A setting that would be ignored is refused, because its author expects it to change the model."""
    for key in keys:
        if getattr(checkpoint, key) is not None:
            raise SpecError(f'{checkpoint.place}: "checkpoint.{key}" has no meaning for {plain(what)}. Remove it.')
