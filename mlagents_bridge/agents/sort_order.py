"""The order of sensors: .NET's invariant-culture comparison of their names, which is not Python's `sorted`."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

from ..report import Finding
from ..text import quoted
from .behavior import Sensor

_PUNCTUATION = ' !"#$%&()*,./:;?@[\\]^_`{|}~+<=>'
_IGNORED = "'-"  # these only break ties


def sort_sensors(sensors: Iterable[Sensor]) -> tuple[tuple[Sensor, ...], list[Finding]]:
    """The sensors as `obs_0`, `obs_1`, ..., and a warning for each pair that Unity may put the other way round."""
    ordered = tuple(sorted(sensors, key=lambda sensor: sort_key(sensor.name)))
    findings = []
    for index, (first, second) in enumerate(pairwise(sensor.name for sensor in ordered)):
        slots = f"obs_{index} and obs_{index + 1}"
        if first == second:
            message = (
                f"{slots} are both named {quoted(first)}, so Unity may put them in either order. "
                "Give each sensor its own Sensor Name."
            )
            findings.append(Finding("warning", "duplicate-sensor-name", message))
        elif doubt := _doubt(first, second):
            message = (
                f"The order of {slots} ({quoted(first)}, {quoted(second)}) depends on {doubt}, which Unity's runtimes "
                "may sort differently. Confirm it with --build or --editor, or use names of letters and digits."
            )
            findings.append(Finding("warning", "uncertain-order", message))
    return ordered, findings


@lru_cache(maxsize=1024)  # the agents of a scene repeat a few names
def sort_key(name: str) -> tuple[object, ...]:
    """Letters decide, then accents, then hyphens and apostrophes, then case (lower first)."""
    kept = [unicodedata.normalize("NFD", c) for c in name if c not in _IGNORED]
    ignored = [(-place, _IGNORED.index(c)) for place, c in enumerate(name) if c in _IGNORED]
    return [_weight(c[0]) for c in kept], [c[1:] for c in kept], ignored, [c[0].isupper() for c in kept]


def _weight(character: str) -> tuple[int, int]:
    if character in _PUNCTUATION:
        return 0, _PUNCTUATION.index(character)
    return 1, ord(character.lower()[0])


def _doubt(first: str, second: str) -> str | None:
    """What the order of two neighbours hangs on, if that is a rule that differs between runtimes."""
    pairs = zip(first.lower(), second.lower(), strict=False)
    a, b = next(((a, b) for a, b in pairs if a != b), ("", ""))
    if not (a + b).isascii() or not (a + b).isprintable():
        return "text that is not ASCII"
    if a and not a.isalnum() and not b.isalnum():
        return "two punctuation marks"
    # Other runtimes count a hyphen as punctuation, which comes before digits and letters.
    marks = str.maketrans(_IGNORED, "__")
    tied = first.lower() != second.lower() and sort_key(first)[:2] == sort_key(second)[:2]
    if tied or sort_key(first.translate(marks)) >= sort_key(second.translate(marks)):
        return "a hyphen or apostrophe"
    return None
