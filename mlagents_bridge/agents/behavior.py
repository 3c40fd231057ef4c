"""What the agents of one Unity behavior sense and do."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from .. import limits
from ..errors import AgentError
from ..files.reading import FileKind
from ..report import Finding

if TYPE_CHECKING:
    import numpy as np

# Ways out that several readers give.
RESTORE = "Restore the file, or save it again in Unity."
READ_PREFAB = "Read the agent from its own prefab instead."
ASK_THE_GAME = "Ask the running game with `mla-adapt agent --editor` or `mla-adapt agent --build PATH`."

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
    # A model or a bare BehaviorSpec does not know its behavior's name, so any name selects it.
    named: bool = field(default=True, compare=False)

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(sensor.shape for sensor in self.sensors)

    def summary(self) -> str:
        """The sizes on one line, in the words of a spec."""
        sensors = [list(shape) for shape in self.shapes]
        return f"sensors {sensors}, continuous {self.continuous}, branches {list(self.branches)}"


def split_team(name: str) -> tuple[str, tuple[int, ...]]:
    """("Striker", (1,)) for "Striker?team=1", and ("Striker", ()) for "Striker"."""
    match = re.fullmatch(r"(.*)\?team=(-?[0-9]{1,10})", name, re.DOTALL)
    return (match[1], (int(match[2]),)) if match else (name, ())
