"""Read XML into elements that know their line. No entity is expanded, and no other file is opened."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from .. import limits
from ..errors import BridgeError, LimitError
from ..text import decode, plain, quoted
from .reading import FileKind, read_file

# MuJoCo and ROS accept "--" inside a comment, and a declaration that is not the first line. Strict XML does not.
_IGNORED = re.compile(r"<!--.*?(-->|\Z)|<\?xml\s[^<>]*>", re.DOTALL)
_CUT_SHORT = (expat.errors.XML_ERROR_NO_ELEMENTS, expat.errors.XML_ERROR_UNCLOSED_TOKEN)


@dataclass(eq=False)
class Element:
    """`place` is the file's name and the line. `error` is the class of a refusal."""

    tag: str
    attributes: dict[str, str]
    place: str
    error: type[BridgeError]
    children: list[Element] = field(default_factory=list)

    def get(self, name: str, default: str = "") -> str:
        return self.attributes.get(name, default)

    def all(self, tag: str) -> list[Element]:
        return [child for child in self.children if child.tag == tag]

    def walk(self) -> Iterator[Element]:
        """This element and all those inside it, as they are written."""
        waiting = [self]
        while waiting:
            yield (element := waiting.pop())
            waiting += reversed(element.children)

    def numbers(self, name: str, least: int = 1, most: int | None = None) -> tuple[float, ...]:
        """An attribute's numbers, or none if it is left out."""
        text = self.get(name)
        try:
            values = tuple(map(float, text.split()))
        except ValueError:
            values = (math.nan,)
        if values and (any(map(math.isnan, values)) or not least <= len(values) <= (most or len(values))):
            wanted = "a number" if most == 1 else f"{least} numbers" if least == most else "numbers"
            fix = f"Write {wanted} there, with a dot for decimals" + ("." if most == 1 else " and spaces between them.")
            raise self.refuse(f"{name} of <{plain(self.tag)}> is {quoted(text[:60])}.", fix)
        return values

    def choice(self, name: str, *choices: str) -> str:
        """An attribute that is one of `choices`, or "" if it is left out."""
        if (value := self.get(name)) and value not in choices:
            problem = f"{name} of <{plain(self.tag)}> is {quoted(value[:60])}."
            raise self.refuse(problem, f"Write one of these: {', '.join(choices)}.")
        return value

    def refuse(self, problem: str, fix: str) -> BridgeError:
        return self.error(problem, place=self.place, fix=fix)


def read_xml(path: Path, kind: FileKind) -> Element:
    """The root of a file."""
    name, data = plain(path.name), read_file(path, kind)
    text = _IGNORED.sub(_blank, decode(data).rstrip("\x00\x1a"))
    parser = expat.ParserCreate()
    opened = [Element("", {}, name, kind.error)]
    count = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count
        element = Element(tag, attributes, f"{name}:{parser.CurrentLineNumber}", kind.error)
        count += 1
        check_elements(count, len(opened), element)
        opened[-1].children.append(element)
        opened.append(element)

    def doctype(_name: str, _system: str | None, _public: str | None, has_definitions: int) -> None:
        if has_definitions:
            problem = "the <!DOCTYPE> has definitions of its own, such as entities, and these are not read."
            fix = "Remove it, and write each entity's value where it is used."
            raise kind.error(problem, place=f"{name}:{parser.CurrentLineNumber}", fix=fix)

    parser.StartElementHandler, parser.StartDoctypeDeclHandler = start, doctype
    parser.EndElementHandler = lambda _tag: opened.pop()
    try:
        parser.Parse(text.encode(errors="replace").decode(), True)
    except expat.ExpatError as error:
        if len(opened) > 1 or not count:  # MuJoCo ignores what follows the root, and published files rely on that
            raise _invalid(error, opened, name, kind) from None
    return opened[0].children[0]


def check_elements(count: int, depth: int, element: Element) -> None:
    if count > limits.XML_ELEMENTS or depth > limits.XML_NESTING:
        found = f"{limits.XML_NESTING} levels" if depth > limits.XML_NESTING else f"{limits.XML_ELEMENTS:,} elements"
        problem = f"the XML has more than {found}, which is the limit."
        raise LimitError(problem, place=element.place, fix="Give a file that holds only the robot.")


def _blank(found: re.Match[str]) -> str:
    """Only the line breaks stay. A comment that is never closed is left for the parser to report."""
    return found[0] if found[1] == "" else "\n" * found[0].count("\n")


def _invalid(error: expat.ExpatError, opened: list[Element], name: str, kind: FileKind) -> BridgeError:
    cause, last = expat.ErrorString(error.code), opened[-1]
    problem, fix = f"this is not valid XML ({cause}).", "Correct that line, or copy the file again."
    if len(opened) == 1:
        fix = f"Give a file that holds {kind.holds}."
    elif cause in _CUT_SHORT:
        problem, fix = "the file is cut short, or something that opens here is never closed.", "Copy it again."
    elif cause == expat.errors.XML_ERROR_TAG_MISMATCH:
        fix = f"Check that the <{plain(last.tag)}> at {last.place} is closed."
    return kind.error(problem, place=f"{name}:{error.lineno}", fix=fix)
