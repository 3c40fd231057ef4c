"""A spec before it has meaning: lists, mappings and text, each knowing where it was written.

A scalar keeps its exact text until its key says what it is, so `007` can be a name and `1e-8` a number.
"""

from __future__ import annotations

import math
import numbers
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .. import limits
from ..errors import LimitError, SpecError
from ..text import SWITCHES, plain, quoted
from .steps import Numbers

_NUMBER = re.compile(
    r"[-+]?(([0-9]+(_[0-9]+)*(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|\.?inf|infinity|\.?nan)", re.I | re.A
)
_FLOAT32_MAX = 3.4028235e38


@dataclass(slots=True)
class Node:
    """`bare` is true of a scalar that was not quoted. A mapping's values carry the place of their key."""

    value: str | list[Node] | dict[str, Node]
    place: str
    bare: bool = False

    def refuse(self, message: str) -> SpecError:
        return SpecError(f"{self.place}: {message}")

    def expected(self, key: str, what: str, advice: str = "") -> SpecError:
        return self.refuse(f"{key} must be {what}, but it is {self}. {advice}".rstrip())

    def __str__(self) -> str:
        if isinstance(self.value, str):
            return "empty" if self.blank else shown(self.value)
        return f"a list of {len(self.value)}" if isinstance(self.value, list) else "a set of keys"

    @property
    def blank(self) -> bool:
        """Nothing was written. The word `null` is not blank, since a tensor may be named so."""
        return self.bare and self.value in ("", "~")

    @property
    def null(self) -> bool:
        return self.blank or (self.bare and self.value in ("null", "Null", "NULL"))

    @property
    def numeric(self) -> bool:
        return isinstance(self.value, str) and _NUMBER.fullmatch(self.value.strip()) is not None

    @property
    def is_switch(self) -> bool:
        return isinstance(self.value, str) and self.value.lower() in SWITCHES

    def entries(self, key: str, example: str) -> dict[str, Node]:
        """A mapping whose keys are the user's own."""
        if self.null:
            return {}
        if not isinstance(self.value, dict):
            glued = isinstance(self.value, str) and re.match(r"\w+[:=]\S|\w+ =", self.value)
            raise self.expected(key, f"keys with values, such as {example}", _COLON if glued else "")
        return self.value

    def fields(self, key: str, known: Sequence[str], names: Sequence[str] = ()) -> dict[str, Node]:
        """A mapping of `known` keys, without those that are null. Under `names`, the word null is a tensor's name."""
        found = self.entries(key, f"{{{known[0]}: ...}}")
        for name, node in found.items():
            if name not in known:
                raise node.refuse(f"{shown(name)} is not a key of {key}. {suggest(name, known)}")
        return {name: node for name, node in found.items() if not (node.blank if name in names else node.null)}

    def several(self) -> list[Node]:
        """The entries of a list. Anything else counts as a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    def text(self, key: str, what: str) -> str:
        if not isinstance(self.value, str) or not self.value or self.blank:
            raise self.expected(key, what)
        return self.value

    def choice(self, key: str, known: Sequence[str]) -> str:
        word = self.text(key, f"one of {', '.join(known)}")
        if word not in known:
            raise self.refuse(f"{key} cannot be {shown(word)}. {suggest(word, known)}")
        return word

    def switch(self, key: str) -> bool:
        if not self.is_switch:
            raise self.expected(key, "true or false")
        return SWITCHES[str(self.value).lower()]

    def number(self, key: str, infinite: bool = False) -> float:
        if not self.numeric:
            comma = isinstance(self.value, str) and re.fullmatch(r"[-+]?[0-9]+,[0-9]+", self.value)
            raise self.expected(key, "a number", _COMMA if comma else "")
        value = float(str(self.value).lower().replace(".inf", "inf").replace(".nan", "nan"))
        if math.isnan(value):
            raise self.expected(key, "a number", "NaN usually comes from training that diverged.")
        if abs(value) <= _FLOAT32_MAX:
            return value
        if not infinite:
            raise self.expected(key, "a finite number that fits Unity's 32-bit floats")
        return math.copysign(math.inf, value)

    def numbers(self, key: str, infinite: bool = False) -> Numbers:
        if self.value == []:
            raise self.expected(key, "a number or a list of numbers")
        return tuple(node.number(key, infinite) for node in self.several())

    def whole(self, key: str, least: int, most: int = limits.TENSOR_ELEMENTS) -> int:
        value = self.number(key) if self.numeric else math.nan
        if not value.is_integer() or value < least:
            raise self.expected(key, f"a whole number, {least} or more")
        if value > most:
            raise LimitError(f"{self.place}: {key} is {self}, and the limit is {most:,}. Check the number.")
        return int(value)


_COLON = "Write a colon and a space after each key."
_COMMA = "Write decimals with a point (0.5), and lists in brackets ([0, 5])."


def shown(text: str) -> str:
    return quoted(text if len(text) <= 80 else text[:77] + "...")


def suggest(word: str, known: Iterable[str]) -> str:
    """The way out for a word that is not one of `known`."""
    import difflib

    choices = list(known)
    if re.match(r"\w+:\S", word):
        return _COLON
    if word.isdigit():
        return _COMMA
    near = difflib.get_close_matches(word[:80].lower(), choices, n=1, cutoff=0.55)
    return (f"Did you mean {quoted(near[0])}? " if near else "") + f"The choices are: {', '.join(choices)}."


def too_deep(place: str) -> LimitError:
    return LimitError(
        f"{place}: the spec is nested more than {limits.NESTING} levels deep, which is the limit. "
        "Check for brackets that are never closed, or a part that contains itself."
    )


def too_many(
    place: str, limit: int = limits.SPEC_VALUES, how: str = " with its aliases and files expanded"
) -> LimitError:
    return LimitError(
        f"{place}: the spec holds more than {limit:,} values{how}, which is the limit. "
        "Give one number for all columns, or keep statistics in a file: {normalize: {file: ...}}."
    )


def from_python(given: Mapping[Any, Any]) -> Node:
    """The tree of a dictionary. Places are key paths: spec.inputs.obs.then[0]."""
    count = 0

    def convert(value: Any, place: str, depth: int) -> Node:
        nonlocal count
        count += 1
        if depth > limits.NESTING:
            raise too_deep(place)
        if count > limits.SPEC_VALUES:
            raise too_many(place)
        if hasattr(value, "tolist"):  # numpy's and torch's arrays and scalars
            value = value.tolist()
        if isinstance(value, (list, tuple, range)):
            return Node([convert(entry, f"{place}[{i}]", depth + 1) for i, entry in enumerate(value)], place)
        if not isinstance(value, Mapping):
            return _scalar(value, place)
        entries: dict[str, Node] = {}
        for key, entry in value.items():
            name = _scalar(key, place).text("a key", "a name")
            if name in entries:
                raise SpecError(f"{place}: the key {shown(name)} is given twice. Keep one.")
            entries[name] = convert(entry, f"{place}.{plain(name[:80])}", depth + 1)
        return Node(entries, place)

    return convert(given, "spec", 0)


def _scalar(value: Any, place: str) -> Node:
    if isinstance(value, str):
        # yaml.safe_load leaves 1e-3 as text, though whoever wrote it meant a number.
        return Node(value, place, bare=re.fullmatch(r"[-+]?[0-9.]+[eE]-[0-9]+", value) is not None)
    if isinstance(value, os.PathLike):
        return Node(os.fsdecode(value), place)
    if value is None or isinstance(value, bool):
        return Node("" if value is None else str(value).lower(), place, bare=True)
    if isinstance(value, numbers.Real):
        huge = isinstance(value, int) and value.bit_length() > 1000
        return Node(("-inf" if value < 0 else "inf") if huge else str(value), place, bare=True)
    raise SpecError(f"{place}: a spec cannot hold a {type(value).__name__}. Use text, numbers, lists and dictionaries.")
