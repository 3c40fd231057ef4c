"""An adapted model's description in words, for `inspect`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

from ..report.wording import table
from ..text import plain
from ..unity.description import DISCRETE, Description, Joint, Slot
from ..unity.timing import per_second, timing_for

_WIDTH = 116
_JOINT_COLUMNS = ("pose", "low", "high", "stiffness", "damping", "effort")


def paragraphs(description: Description) -> Iterator[str]:
    if description.slots:
        yield "\n".join(["Slots", *table([(_place(slot), slot.name or "(no name)") for slot in description.slots])])
    if flag := description.episode_start:
        yield f"{_place(flag)} tells the model when an episode starts."
    if rate := description.rate:
        settings = timing_for(rate, is_robot=bool(description.joints)).settings()
        yield f"Rate: {per_second(rate)}. In Unity, you can use {settings}."
    if description.joints:
        rows = [("name", "kind", *_JOINT_COLUMNS), *map(_joint, description.joints)]
        yield "\n".join(["Joints, in SI units and radians", *table(rows)])
    yield from _listed("Baked in. Do not add these steps again.", description.baked_in)
    yield from _listed("Assumed", description.assumed)


def _place(slot: Slot) -> str:
    if slot.tensor == DISCRETE and slot.size == 1:
        return f"branch {slot.start}"
    return f"{'branches' if slot.tensor == DISCRETE else slot.tensor}[{slot.start}:{slot.start + slot.size}]"


def _joint(joint: Joint) -> tuple[str, ...]:
    numbers = (getattr(joint, column) for column in _JOINT_COLUMNS)
    return (joint.name, joint.kind, *("-" if number is None else f"{number:.4g}" for number in numbers))


def _listed(title: str, sentences: Sequence[str]) -> Iterator[str]:
    if sentences:
        yield "\n".join(
            [title, *(textwrap.fill(f"  - {plain(x)}", _WIDTH, subsequent_indent="    ") for x in sentences)]
        )
