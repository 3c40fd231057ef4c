"""What a command found, as data. Only `cli/` prints it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from ..errors import BridgeError, joined
from .wiring import Wiring
from .wording import report_text

Level = Literal["error", "warning", "note"]
Progress = Callable[[str, int, int], None]  # the stage, the work done, and the work in all


@dataclass(frozen=True)
class Finding:
    """An error will fail in Unity, a warning may, and a note is for information. `code` is stable.

    `message` is the whole text. `place` and `fix` repeat those parts of it, and are empty if it has none.
    """

    level: Level
    code: str
    message: str
    place: str = ""
    fix: str = ""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def warning(code: str, problem: str, *, place: str = "", fix: str = "") -> Finding:
    return Finding("warning", code, joined(problem, place, fix), place, fix)


def note(code: str, problem: str, *, place: str = "", fix: str = "") -> Finding:
    return Finding("note", code, joined(problem, place, fix), place, fix)


def refusal(error: BridgeError) -> Finding:
    return Finding("error", error.code, str(error), error.place, error.fix)


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...] = ()

    @property
    def ok(self) -> bool:
        return all(finding.level != "error" for finding in self.findings)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"ok": self.ok, "findings": [finding.to_dict() for finding in self.findings]}


@dataclass(frozen=True, kw_only=True)
class AdaptReport(Report):
    """What `adapt` wrote. docs/python.md describes the fields, which are also the keys of `--json`.

    `str(report)` is the text that the command prints.
    """

    out: str
    source: str
    target: str
    sensors: tuple[Mapping[str, Any], ...]
    continuous: int
    branches: tuple[int, ...]
    memory_size: int
    samples: bool
    inputs: Mapping[str, str]
    actions: Mapping[str, str]
    dropped_inputs: tuple[str, ...]
    dropped_outputs: Mapping[str, str | None]
    decisions_compared: int
    compared_with: str
    largest_error: float
    tolerance: float
    left_out: Mapping[str, int] = field(default_factory=dict)
    checked_against: Literal["network", "predict", "recording"] = "network"
    recording: Mapping[str, Any] | None = None
    baked_in: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()
    _wiring: Wiring = field(default=Wiring(), repr=False)
    _rate: str = field(default="", repr=False)
    _releases: str = field(default="", repr=False)
    _played: str = field(default="", repr=False)  # the versions of ML-Agents that the tool was tested on

    def to_dict(self) -> dict[str, Any]:
        public = {key: value for key, value in asdict(self).items() if not key.startswith("_")}
        return {"ok": self.ok, **{key: list(v) if isinstance(v, tuple) else v for key, v in public.items()}}

    def __str__(self) -> str:
        return report_text(self)
