"""A spec as it was written, in YAML or as a dictionary: lists, mappings and text, each with its place.

A scalar keeps its exact text until the loader knows its key, so `007` can be a name and `1e-8` can be a number.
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
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map", "python/tuple")}
_QUOTED_PATH = re.compile(r'(\b(?:file|agent|config|normalize)"?:[^\S\n]+")([^"\n]*)"')
_REAL_ESCAPE = re.compile(r"\\([\\/]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})")
_COLON = "Write a colon and a space after each key."
_COMMA = "Write decimals with a point (0.5), and lists in brackets ([0, 5])."


@dataclass(slots=True)
class Entry:
    """One value in a spec. `bare` marks a scalar without quotes. A mapping's values have the place of their key."""

    value: str | list[Entry] | dict[str, Entry]
    place: str
    bare: bool = False

    def refuse(self, problem: str, fix: str = "") -> SpecError:
        return SpecError(problem, place=self.place, fix=fix)

    def expected(self, key: str, what: str, fix: str = "") -> SpecError:
        return self.refuse(f"{key} must be {what}, but it is {self}.", fix)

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

    def entries(self, key: str, example: str) -> dict[str, Entry]:
        """A mapping whose keys are the user's own."""
        if self.null:
            return {}
        if not isinstance(self.value, dict):
            glued = isinstance(self.value, str) and re.match(r"\w+[:=]\S|\w+ =", self.value)
            raise self.expected(key, f"keys with values, such as {example}", _COLON if glued else "")
        return self.value

    def fields(self, key: str, known: Sequence[str], names: Sequence[str] = ()) -> dict[str, Entry]:
        """A mapping of `known` keys, without those that are null. Under `names`, the word null is a tensor's name."""
        found = self.entries(key, f"{{{known[0]}: ...}}")
        for name, node in found.items():
            if name not in known:
                raise node.refuse(f"{shown(name)} is not a key of {key}.", suggest(name, known))
        return {name: node for name, node in found.items() if not (node.blank if name in names else node.null)}

    def several(self) -> list[Entry]:
        """The entries of a list. Anything else counts as a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    def text(self, key: str, what: str) -> str:
        if not isinstance(self.value, str) or not self.value or self.blank:
            raise self.expected(key, what)
        return self.value

    def choice(self, key: str, known: Sequence[str]) -> str:
        word = self.text(key, f"one of {', '.join(known)}")
        if word not in known:
            raise self.refuse(f"{key} cannot be {shown(word)}.", suggest(word, known))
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
            raise LimitError(f"{key} is {self}, and the limit is {most:,}.", place=self.place, fix="Check the number.")
        return int(value)


def shown(text: str) -> str:
    """Text from a file, quoted and cut to a length that suits a message."""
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


def too_many(place: str) -> LimitError:
    return LimitError(
        f"the spec holds more than {limits.SPEC_VALUES:,} values once its aliases and files are expanded, "
        "which is the limit.",
        place=place,
        fix="Give one number for all columns, or export the policy with these numbers inside it.",
    )


def from_python(given: Mapping[Any, Any]) -> Entry:
    """The tree of a dictionary. Places are paths of keys, such as spec.inputs.obs.then[0]."""
    return _Converter().python(given, "spec", 0)


def from_yaml(text: str, name: str) -> Entry:
    """The tree of a spec file. Places are `name:LINE`. A stray `---` before or after the spec does no harm."""
    from ..files.yaml_text import documents  # a run with no spec file never imports yaml

    converter = _Converter()
    nodes = documents(_QUOTED_PATH.sub(_keep_backslashes, text), name, limits.WRITTEN_VALUES, SpecError)
    roots = [root for node in nodes if not (root := converter.yaml(node, name, 0)).blank]
    if len(roots) > 1:
        raise roots[1].refuse("a second YAML document starts here, but a spec is only one.", "Remove the --- line.")
    return roots[0] if roots else Entry({}, name)


def _keep_backslashes(found: re.Match[str]) -> str:
    r"""In "runs\new", YAML would read a line break. Whoever wrote that path meant a folder."""
    if "\\" not in _REAL_ESCAPE.sub("", found[2]):
        return found[0]
    return found[1] + found[2].replace("\\", "\\\\") + '"'


class _Converter:
    """Makes the entries of one spec, within the limits."""

    def __init__(self) -> None:
        self._count = 0
        self._done: dict[tuple[Any, int], tuple[Entry, int]] = {}  # what an alias may repeat, and its number of values

    def python(self, value: Any, place: str, depth: int) -> Entry:
        self._spend(1, depth, place)
        if hasattr(value, "tolist"):  # numpy's and torch's arrays and scalars
            value = value.tolist()
        if isinstance(value, (list, tuple, range)):
            return Entry([self.python(part, f"{place}[{i}]", depth + 1) for i, part in enumerate(value)], place)
        if not isinstance(value, Mapping):
            return _scalar(value, place)
        entries: dict[str, Entry] = {}
        for key, part in value.items():
            name = _new_key(_scalar(key, place), entries)
            entries[name] = self.python(part, f"{place}.{plain(name[:80])}", depth + 1)
        return Entry(entries, place)

    def yaml(self, node: Any, file: str, depth: int) -> Entry:
        place, is_scalar = f"{file}:{node.start_mark.line + 1}", node.id == "scalar"
        self._spend(1 + len(node.value) // 64 if is_scalar else 1, depth, place)  # an alias can repeat long text too
        if node.tag and node.tag not in _TAGS:
            fix = "Write plain numbers and lists (in numpy, use array.tolist()). Quote a name that starts with !."
            raise SpecError(f"a spec cannot hold the YAML tag {shown(node.tag)}.", place=place, fix=fix)
        if is_scalar:
            return Entry(node.value, place, bare=not node.style and not node.tag.endswith(":str"))
        if (node, depth) in self._done:
            entry, values = self._done[node, depth]
            self._spend(values, depth, place)
            return entry
        before = self._count
        if node.id == "sequence":
            entry = Entry([self.yaml(part, file, depth + 1) for part in node.value], place)
        else:
            entry = Entry(self._mapping(node, file, depth), place)
        self._done[node, depth] = entry, self._count - before
        return entry

    def _mapping(self, node: Any, file: str, depth: int) -> dict[str, Entry]:
        own: dict[str, Entry] = {}
        inherited: dict[str, Entry] = {}
        for pair in node.value:
            key, entry = (self.yaml(part, file, depth + 1) for part in pair)
            if key.bare and key.value == "<<":
                for base in entry.several():
                    inherited |= {k: v for k, v in base.entries("<<", "*defaults").items() if k not in inherited}
            else:
                own[_new_key(key, own)] = Entry(entry.value, key.place, entry.bare)
        return inherited | own

    def _spend(self, values: int, depth: int, place: str) -> None:
        self._count += values
        if self._count > limits.SPEC_VALUES:
            raise too_many(place)
        if depth > limits.NESTING:
            problem = f"the spec is nested more than {limits.NESTING} levels deep, which is the limit."
            raise LimitError(problem, place=place, fix="Check for a part that contains itself.")


def _new_key(key: Entry, earlier: dict[str, Entry]) -> str:
    if (name := key.text("a key", "a name")) in earlier:
        raise key.refuse(f"the key {shown(name)} is given twice; the first is at {earlier[name].place}.", "Keep one.")
    return name


def _scalar(value: Any, place: str) -> Entry:
    if isinstance(value, str):
        # yaml.safe_load leaves 1e-3 as text, though whoever wrote it meant a number.
        return Entry(value, place, bare=re.fullmatch(r"[-+]?[0-9.]+[eE]-[0-9]+", value) is not None)
    if isinstance(value, os.PathLike):
        return Entry(os.fsdecode(value), place)
    if value is None or isinstance(value, bool):
        return Entry("" if value is None else str(value).lower(), place, bare=True)
    if isinstance(value, numbers.Real):
        huge = isinstance(value, int) and value.bit_length() > 1000
        return Entry(("-inf" if value < 0 else "inf") if huge else str(value), place, bare=True)
    fix = "Use text, numbers, lists and dictionaries."
    raise SpecError(f"a spec cannot hold a {type(value).__name__}.", place=place, fix=fix)
