"""Match joint names with the regular expressions of a side file, in bounded time.

Python's `re` can take years over a pattern such as (.*)*x, and cannot be interrupted. So `re` only matches single
characters here. A pattern is followed from all positions in the name at once, which are the bits of one integer.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from ... import limits

_TOKEN = re.compile(r"\(\?[:=!]|\[\^?\]?(?:\\.|[^\\\]])*\]|\\.|(?:[*+?]|\{\d+(?:,\d*)?\})\??|.", re.DOTALL)
_REPEAT = re.compile(r"(?:([*+?])|\{(\d+)(,?)(\d*)\})\??")
_ANCHORS = ("^", "$", r"\A", r"\Z", r"\b", r"\B")


class _Part(NamedTuple):
    """One character, an anchor, or the opening bracket of a group with its `choices`."""

    token: str
    choices: list[list[_Part]]
    least: int = 1
    most: int = 1


class PatternMatcher:
    """Raises ValueError, with the rest of a sentence about the pattern, if it is invalid or takes too long."""

    def __init__(self) -> None:
        self._steps = 0
        self._parsed: dict[str, _Part] = {}
        self._places: dict[tuple[str, str], int] = {}

    def matches(self, pattern: str, name: str, *, whole: bool = True) -> bool:
        if pattern not in self._parsed:
            self._spend(20 * len(pattern))
            self._parsed[pattern] = _parse(pattern)
        ends = self._once(self._parsed[pattern], name, 1)
        return bool(ends >> len(name) if whole else ends)

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > limits.PATTERN_STEPS:
            raise ValueError("takes too long to match")

    def _repeated(self, part: _Part, name: str, starts: int) -> int:
        for _ in range(part.least):
            starts = self._once(part, name, starts)
        ends = starts
        for _ in range(part.most - part.least):
            if not (starts := self._once(part, name, starts) & ~ends):
                break
            ends |= starts
        return ends

    def _once(self, part: _Part, name: str, starts: int) -> int:
        self._spend(1 + len(name) // 64)
        if not part.choices:
            return (starts & self._where(part.token, name)) << (part.token not in _ANCHORS)
        if part.token in ("(?=", "(?!"):
            group, bits = part._replace(token="("), (1 << at for at in range(len(name) + 1) if starts >> at & 1)
            self._spend(len(name))
            return sum(bit for bit in bits if bool(self._once(group, name, bit)) == (part.token == "(?="))
        ends = 0
        for choice in part.choices:
            self._spend(1)
            reached = starts
            for inner in choice:
                if not (reached := self._repeated(inner, name, reached)):
                    break
            ends |= reached
        return ends

    def _where(self, token: str, name: str) -> int:
        if (token, name) not in self._places:
            self._spend(len(name) // 8 * (1 + len(name) // 1000))
            self._places[token, name] = sum(1 << found.start() for found in re.finditer(token, name))
        return self._places[token, name]


def _parse(pattern: str) -> _Part:
    if len(pattern) > limits.PATTERN_LENGTH:
        raise ValueError(f"is longer than {limits.PATTERN_LENGTH:,} characters")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            re.compile(pattern)
            return _group("(", iter(_TOKEN.findall(pattern)), 0)
    except (re.error, Warning, OverflowError, RecursionError):
        raise ValueError("is not a regular expression that can be read") from None


def _group(opening: str, tokens: Iterator[str], depth: int) -> _Part:
    choices: list[list[_Part]] = [[]]
    repeated = False
    for token in tokens:
        repeat = _REPEAT.fullmatch(token)
        rare = token == "{" or re.fullmatch(r"\\\d", token) or (repeat and (repeated or not choices[-1]))
        if rare or depth > limits.NESTING:  # flags, named groups, back references and the like
            raise re.error(token)
        if token == ")":
            break
        if token == "|":
            choices.append([])
        elif repeat:
            least = int(repeat[2] or repeat[1] == "+")
            most = 1 if repeat[1] == "?" else least if repeat[3] == "" else int(repeat[4] or 2**32)
            choices[-1][-1] = choices[-1][-1]._replace(least=least, most=most)
        elif token.startswith("("):
            choices[-1].append(_group(token, tokens, depth + 1))
        else:
            re.compile(token)
            choices[-1].append(_Part(token, []))
        repeated = repeat is not None
    return _Part(opening, choices)
