"""What the agents of one Unity behavior sense and do."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from .. import limits
from ..errors import AgentError
from ..files.reading import FileKind
from ..report import Finding, warning
from ..unity.timing import Pace

if TYPE_CHECKING:
    import numpy as np

# Ways out that several readers give.
RESTORE = "Restore the file, or save it again in Unity."
READ_PREFAB = "Read the agent from its own prefab instead."
ASK_THE_GAME = "Ask the running game with `mla-adapt agent --editor` or `mla-adapt agent --build PATH`."

# The codes of the findings about a folder that was read.
AGENT_FILE_NOTE = "agent-file"
SKIPPED_FILES = "skipped-files"

AGENT_FILE = FileKind(
    "an agent (.prefab, .unity, .demo or .onnx)",
    AgentError,
    limits.ASSET_BYTES,
    if_too_large="Make a prefab of the agent, and read that.",
    if_empty=RESTORE,
)


@dataclass(frozen=True)
class Sensor:
    """`shape` is [size], [rows, size] for a buffer, or [channels, height, width], after stacking."""

    name: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Behavior:
    """Sensor i is `obs_i`. `complete` is false when code may add sensors or actions that the file cannot show."""

    name: str
    sensors: tuple[Sensor, ...]
    continuous: int
    branches: tuple[int, ...]
    complete: bool = True
    findings: tuple[Finding, ...] = field(default=(), compare=False)
    # Real observations from a recording: one float32 array [steps, *shape] for each sensor.
    observations: tuple[np.ndarray, ...] = field(default=(), compare=False, repr=False)
    # What a prefab or scene adds: the agents that share this behavior, and the files in their Model fields.
    objects: tuple[str, ...] = field(default=(), compare=False)
    agents: int = field(default=0, compare=False)
    active_agents: int = field(default=0, compare=False)
    models: tuple[Path, ...] = field(default=(), compare=False)
    teams: tuple[int, ...] = field(default=(), compare=False)
    pace: Pace | None = field(default=None, compare=False)
    # Each Inference Device that occurs, as its number, and the project's ML-Agents, which gives that number a meaning.
    devices: tuple[int, ...] = field(default=(), compare=False)
    release: str | None = field(default=None, compare=False)
    # Where it was found, if a whole folder was read.
    files: tuple[Path, ...] = field(default=(), compare=False)
    # A model or a bare BehaviorSpec does not know its behavior's name, so any name selects it.
    named: bool = field(default=True, compare=False)
    # An incomplete agent may be in doubt only about its sensors.
    shows_all_actions: bool = field(default=False, compare=False)
    # A script sets properties of the sensors, so even the sizes that the file shows may be others in the game.
    resized: bool = field(default=False, compare=False)
    # A model from ML-Agents 1.x joins its vector sensors and its branches, and does not show the sensors' order.
    joined: bool = field(default=False, compare=False)

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(sensor.shape for sensor in self.sensors)

    def has_more_sensors_than(self, shapes: Sequence[tuple[int, ...]]) -> bool:
        """Whether it shows a sensor that `shapes` lacks, or has out of order. Code adds, but seldom takes away."""
        if self.joined:
            return sensor_totals(self.shapes) != sensor_totals(shapes)
        shown = [shape for shape in self.shapes if all(shape)]
        if self.resized and not Counter(shown) <= Counter(shapes):
            return not is_subsequence(map(len, shown), map(len, shapes))
        return not is_subsequence(shown, shapes)

    def has_more_actions_than(self, continuous: int, branches: Sequence[int]) -> bool:
        if self.joined:
            return (self.continuous, sum(self.branches)) != (continuous, sum(branches))
        return self.continuous > continuous or not is_subsequence(filter(None, self.branches), branches)

    def misfits(self, model: Behavior, place: str = "") -> list[Finding]:
        """A warning if `model` lacks something that this incomplete agent shows."""
        lacks_actions = self.has_more_actions_than(model.continuous, model.branches)
        if not lacks_actions and not self.has_more_sensors_than(model.shapes):
            return []
        problem = (
            f"The agent has at least {self.summary()}, but the model has {model.summary()}. Unless code changes these "
            "sizes, the model was made for another agent."
        )
        fix = "To be sure, record the agent, and give the .demo file as --agent."
        return [warning("agent-misfit", problem, place=place, fix=fix)]

    def summary(self) -> str:
        """The sizes on one line, in the words of a spec."""
        sensors = [list(shape) for shape in self.shapes]
        return f"sensors {sensors}, continuous {self.continuous}, branches {list(self.branches)}"


def sensor_totals(shapes: Sequence[tuple[int, ...]]) -> tuple[int, list[tuple[int, ...]]]:
    """What even a model from ML-Agents 1.x shows: the size of all vectors together, and the other shapes."""
    return sum(shape[0] for shape in shapes if len(shape) == 1), sorted(shape for shape in shapes if len(shape) > 1)


def is_subsequence(part: Iterable[object], whole: Iterable[object]) -> bool:
    rest = iter(whole)
    return all(each in rest for each in part)


def split_team(name: str) -> tuple[str, tuple[int, ...]]:
    """("Striker", (1,)) for "Striker?team=1", and ("Striker", ()) for "Striker"."""
    match = re.fullmatch(r"(.*)\?team=(-?[0-9]{1,10})", name, re.DOTALL)
    return (match[1], (int(match[2]),)) if match else (name, ())
