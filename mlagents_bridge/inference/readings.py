"""A question that the graph cannot settle, with the spec line for each answer."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..errors import SpecError
from ..text import quoted

_SHOWN = 8


@dataclass(frozen=True)
class Reading:
    meaning: str
    line: str  # YAML, complete on one line


class OpenChoiceError(SpecError):
    code = "open-choice"

    def __init__(self, question: str, readings: Sequence[Reading]) -> None:
        self.question, self.readings = question, readings[:_SHOWN]
        lines = "".join(f"\n- {reading.meaning}:\n    {reading.line}" for reading in self.readings)
        super().__init__(f"{question} Put the line that is true in a spec file, and pass it with --spec.{lines}")


def listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(map(quoted, names[:12])) + (f" and {len(names) - 12} more" if len(names) > 12 else "") or "none"


def unknown_name(place: str, name: str, what: str, known: Sequence[str]) -> SpecError:
    near = difflib.get_close_matches(name, known, 1)
    hint = f"Did you mean {quoted(near[0])}? " if near else ""
    return SpecError(
        f"{place}: the policy has no {what} {quoted(name)}. Its {what}s are {listed(known)}. "
        f"{hint}`mla-adapt inspect` shows what each one is.",
        "unknown-name",
    )
