"""Read and write YAML. Reading stops at PyYAML's nodes, so text and lines are kept and no tag constructs anything."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar

import yaml

from .. import limits
from ..errors import BridgeError, LimitError
from ..text import plain, reason

_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # the C parser is twenty times as fast
_INVISIBLE = str.maketrans("\xa0\u2007\u202f", "   ", "\ufeff\u200b")  # these come with text pasted from a web page
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_WORD = re.compile(r"(?!(?i:inf|infinity|nan)$)[A-Za-z_/][A-Za-z0-9_./-]*")


def documents(text: str, name: str, most: int, invalid: Callable[..., BridgeError]) -> Iterator[yaml.Node]:
    """The root of each document, of `most` values in all. `invalid` makes the error for text that is not YAML.

    A node's tag is empty unless one was written. An alias is the very node that it names, and never makes a cycle.
    """
    text = text.rstrip("\x00\x1a").translate(_INVISIBLE)
    lines = [_tidy(line, f"{name}:{number}", invalid) for number, line in enumerate(text.split("\n"), 1)]
    composer: Any = partial(_Composer, name=name, most=most)
    try:
        yield from yaml.compose_all("\n".join(lines), composer)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # the parser reads ahead, and can meet its own limit first
            raise _too_deep(name) from None
        index, fix = _line_and_fix(error, lines)
        raise invalid(
            f"this is not valid YAML ({plain(error.problem)}).", place=f"{name}:{index + 1}", fix=fix
        ) from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # an escape that is no character
        raise invalid(f"this is not valid YAML ({reason(error)}).", place=name, fix=_BACKSLASH) from None


def one_line(data: Any) -> str:
    """Plain data as one line of ASCII that can stand as a key, as a value or inside brackets."""
    return yaml.dump([data], Dumper=_Dumper, default_flow_style=True, sort_keys=False, width=math.inf)[1:-2]


def _tidy(line: str, place: str, invalid: Callable[..., BridgeError]) -> str:
    """Remove stray tabs, and control characters in a comment. Editors hide them, but YAML would refuse them."""
    if found := _CONTROL.search(line):
        if not re.search(r"(^|\s)#[^'\"]*$|^\s*#", line[: min(found.start(), 1000)]):
            problem = (
                f"there is a control character ({plain(found[0])}) here, so this is not a text file or is damaged."
            )
            raise invalid(problem, place=place, fix="Give a YAML file that was saved as plain text.")
        line = _CONTROL.sub(" ", line)
    return line if "\t" not in line else line.lstrip() if line.lstrip().startswith("#") else line.rstrip(" \t")


class _Composer(yaml.composer.Composer, yaml.resolver.BaseResolver):
    """PyYAML's Python composer, within the limits. Its C composer would overflow the stack on deep nesting."""

    def __init__(self, text: str, name: str, most: int) -> None:
        yaml.composer.Composer.__init__(self)
        yaml.resolver.BaseResolver.__init__(self)
        parser = _Parser(text)
        self.check_event, self.peek_event, self.get_event = parser.check_event, parser.peek_event, parser.get_event
        self.dispose = parser.dispose
        self._name, self._most, self._count, self._depth = name, most, 0, 0

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        return ""

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        mark = event.start_mark
        place = f"{self._name}:{mark.line + 1}"
        self._count += 1
        if self._count > self._most:
            problem = f"the file holds more than {self._most:,} values, which is the limit."
            raise LimitError(problem, place=place, fix="Take the longest lists of numbers out of it.")
        if self._depth > limits.NESTING:
            raise _too_deep(place)
        if not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)  # YAML lets an anchor be defined again, but PyYAML does not
        elif event.anchor not in self.anchors or self.anchors[event.anchor].end_mark is None:
            problem = f"the alias *{event.anchor} has no finished &anchor before it"
            raise yaml.composer.ComposerError(problem=problem, problem_mark=mark)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


def _too_deep(place: str) -> LimitError:
    problem = f"the file is nested more than {limits.NESTING} levels deep, which is the limit."
    return LimitError(problem, place=place, fix="Check for brackets that are never closed.")


_BACKSLASH = "Inside double quotes, a backslash starts an escape. Use single quotes, or forward slashes."


def _line_and_fix(error: yaml.MarkedYAMLError, lines: list[str]) -> tuple[int, str]:
    mark = error.problem_mark or error.context_mark
    index = min(mark.line if mark else 0, len(lines) - 1)
    line, problem, context = lines[index][:2000], str(error.problem), error.context or ""
    opened = error.context_mark.line if error.context_mark else index
    sliced = re.search(r"""(?<![^\s\[{,])[^\s\[\]{},'"]+\[[-0-9 ]*:?[-0-9 ]*\]""", line)
    if problem.startswith("the alias"):
        return index, "If this is a name, put it in quotes."
    if "\t" in line and (re.match(r" *\t", line) or "\\t" in problem):
        return index, "YAML does not allow a tab here. Indent with spaces."
    if line.lstrip().startswith("```"):
        return index, "Remove the ``` lines, which were copied along with the text."
    if sliced and "flow" in context:
        return index, f"Inside braces or brackets, YAML needs a slice in quotes: '{plain(sliced[0])}'."
    if "escape" in problem or "hex" in problem:
        return index, _BACKSLASH
    if "flow" in context or "quoted" in context:
        return opened, "A bracket, brace or quote that opens here is not closed, or a comma is missing."
    if "simple key" in context:
        return opened, "Write a colon and a space after each key."
    return index, "Check the indentation, and that each key is followed by a colon and a space."


class _Dumper(yaml.SafeDumper):
    """`safe_dump`'s dumper. It is a subclass so that the host program's own YAML does not change."""

    # A spec reads "runs\new" as a path, so a line break is written as \x0A and not as \n.
    ESCAPE_REPLACEMENTS: ClassVar[dict[str, str]] = {}  # type: ignore[misc]

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, float) and data.is_integer() and abs(data) < 1e15:
            data = int(data)
        if isinstance(data, str) and not _WORD.fullmatch(data):  # PyYAML would leave 1e3 bare, and fold line breaks
            simple = data.isascii() and data.isprintable() and '"' not in data
            return self.represent_scalar("tag:yaml.org,2002:str", data, "'" if simple else '"')
        return super().represent_data(data)
