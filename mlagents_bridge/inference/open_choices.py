"""A question that the graph cannot settle, with the spec line for each answer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..errors import SpecError
from ..spec.model import Spec
from ..spec.writer import flow, spec_to_dict

MOST_SHOWN = 8


class Interpretation(NamedTuple):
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

    def __init__(self, question: str, interpretations: Sequence[Interpretation]) -> None:
        self.interpretations, self.question = interpretations, question
        listing = "".join(
            f"\n- {interpretation.meaning}:\n    {interpretation.line}"
            for interpretation in interpretations[:MOST_SHOWN]
        )
        fix = (
            "Choose the line below that matches your training. Put it in a spec file, replacing the section of the "
            "same name if there is one, and pass that file with --spec."
        )
        super().__init__(question, fix=fix + self.left_out + listing)

    @property
    def left_out(self) -> str:
        if len(self.interpretations) <= MOST_SHOWN:
            return ""
        return " More choices fit than are shown. Pass --agent to narrow them down."
