"""A question that the graph cannot settle, with the spec line for each answer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..errors import SpecError
from ..spec.model import Spec
from ..spec.writer import flow, spec_to_dict
from ..text import listed, quoted

MOST_SHOWN = 8


class Reading(NamedTuple):
    """One answer. `spec` is the spec with that answer in it, under the top-level key `section`."""

    meaning: str
    spec: Spec
    section: str

    @property
    def line(self) -> str:
        return self.lines([self.section])[0]

    def lines(self, sections: Sequence[str]) -> list[str]:
        """Each section is whole, so that pasting it loses nothing that the spec had there."""
        data = spec_to_dict(self.spec)
        return [f"{section}: {flow(data[section])}" for section in sections if section in data]


class OpenChoiceError(SpecError):
    code = "open-choice"

    def __init__(self, question: str, readings: Sequence[Reading]) -> None:
        self.readings, self.question = readings, question
        listing = "".join(f"\n- {reading.meaning}:\n    {reading.line}" for reading in readings[:MOST_SHOWN])
        super().__init__(
            f"{question} Put the line that is true in a spec file, in place of any section of that name, and pass the "
            f"file with --spec.{self.left_out}{listing}"
        )

    @property
    def left_out(self) -> str:
        if len(self.readings) <= MOST_SHOWN:
            return ""
        return " More readings fit than are shown; the agent's sizes (--agent) would narrow them."


def unknown_name(place: str, name: str, what: str, known: Sequence[str]) -> SpecError:
    import difflib

    near = difflib.get_close_matches(name, known, 1)
    hint = f"Did you mean {quoted(near[0])}? " if near else ""
    return SpecError(
        f"{place}: the policy has no {what} {quoted(name)}. Its {what}s are {listed(known)}. "
        f"{hint}`mla-adapt inspect` shows what each one is.",
        "unknown-name",
    )
