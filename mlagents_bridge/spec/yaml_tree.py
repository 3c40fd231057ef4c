"""YAML text to a tree, within the limits. Only the parser's events are used, so a tag can construct nothing."""

from __future__ import annotations

import re
from typing import Any

import yaml

from .. import limits
from ..errors import SpecError
from ..text import plain
from .tree import Node, shown, too_deep, too_many

WRITTEN_VALUES = 250_000  # in the file itself, where each takes far longer to read than one that an alias repeats

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # the C parser is twenty times as fast
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map", "python/tuple")}
_QUOTED_PATH = re.compile(r'(\b(?:file|agent|config|normalize)"?: +")([^"\n]*)"')
_REAL_ESCAPE = re.compile(r"\\([\\/]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def from_yaml(text: str, name: str) -> Node:
    """The tree of a spec file. Places are `name:LINE`."""
    text = _QUOTED_PATH.sub(_keep_backslashes, _printable(text, name))
    parser = _Loader(text)
    try:
        return _Builder(parser, name).document()
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # the parser reads ahead, and can meet its own limit first
            raise too_deep(name) from None
        raise _explain(error, text.split("\n"), name) from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # an escape that is no character
        raise SpecError(f"{name} is not valid YAML: {plain(error)}") from None
    finally:
        parser.dispose()


def _printable(text: str, name: str) -> str:
    """`text` without what nobody can see in an editor, but YAML would refuse or take as part of a key."""
    text = re.sub("[\xa0\u2007\u202f]", " ", text.rstrip("\x00\x1a"))  # no-break spaces, pasted from a web page
    text = re.sub("[\ufeff\u200b]", "", text)
    if "\t" in text:
        text = "\n".join(line.lstrip() if line.lstrip()[:1] == "#" else line.rstrip(" \t") for line in text.split("\n"))
    if not _UNPRINTABLE.search(text):
        return text
    lines = text.split("\n")
    for index, line in enumerate(lines):
        if found := _UNPRINTABLE.search(line):
            if not re.search(r"(^|\s)#[^'\"]*$|^\s*#", line[: min(found.start(), 1000)]):
                raise SpecError(
                    f"{name}:{index + 1}: there is a control character ({plain(found[0])}) here, so this is not a "
                    "text file or it is damaged. A spec is YAML, saved as plain text."
                )
            lines[index] = _UNPRINTABLE.sub(" ", line)  # harmless in a comment
    return "\n".join(lines)


def _keep_backslashes(found: re.Match[str]) -> str:
    r"""In "runs\new", YAML would read a line break. Whoever wrote that path meant a folder."""
    if "\\" not in _REAL_ESCAPE.sub("", found[2]):
        return found[0]
    return found[1] + found[2].replace("\\", "\\\\") + '"'


class _Builder:
    def __init__(self, parser: Any, name: str) -> None:
        self._next, self._name = parser.get_event, name
        self._anchors: dict[str, tuple[Node, int, int]] = {}  # with the values and the levels that each holds
        self._count = self._read = self._deepest = 0
        self._line, self._last_place = -1, name

    def document(self) -> Node:
        """The one document. A stray `---` before or after it does no harm."""
        root = None
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent) and not (node := self._node(event, 0)).blank:
                if root is not None:
                    raise node.refuse("a second YAML document starts here. A spec is one: remove the --- line.")
                root = node
        return root or Node({}, self._name)

    def _place(self, event: Any) -> str:
        if (line := event.start_mark.line) != self._line:
            self._line, self._last_place = line, f"{self._name}:{line + 1}"
        return self._last_place

    def _grow(self, values: int, depth: int, place: str) -> None:
        self._count += values
        if self._count > limits.SPEC_VALUES:
            raise too_many(place)
        if depth > self._deepest:
            self._deepest = depth
            if depth > limits.NESTING:
                raise too_deep(place)

    def _node(self, event: Any, depth: int) -> Node:
        place = self._place(event)
        self._read += 1
        if self._read > WRITTEN_VALUES:
            raise too_many(place, WRITTEN_VALUES, "")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise SpecError(
                    f"{place}: the alias *{plain(event.anchor)} has no finished &anchor before it. "
                    "If this is a name, put it in quotes."
                )
            node, values, levels = self._anchors[event.anchor]
            self._grow(values, depth + levels, place)
            return node
        if event.anchor is None:
            return self._written(event, place, depth)
        count, deepest, self._deepest = self._count, self._deepest, depth
        node = self._written(event, place, depth)
        self._anchors[event.anchor] = node, self._count - count, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return node

    def _written(self, event: Any, place: str, depth: int) -> Node:
        scalar = isinstance(event, yaml.ScalarEvent)
        self._grow(1 + len(event.value) // 64 if scalar else 1, depth, place)  # an alias can repeat long text too
        if event.tag is not None and event.tag not in _TAGS:
            raise SpecError(
                f"{place}: a spec cannot hold the YAML tag {shown(event.tag)}. Write plain numbers and lists "
                "(from numpy: array.tolist()), and put a name that starts with ! in quotes."
            )
        if scalar:
            return Node(event.value, place, not event.style and event.tag != "tag:yaml.org,2002:str")
        if isinstance(event, yaml.MappingStartEvent):
            return Node(self._mapping(depth + 1), place)
        entries = []
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            entries.append(self._node(event, depth + 1))
        return Node(entries, place)

    def _mapping(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            key, node = self._node(event, depth), self._node(self._next(), depth)
            name = key.text("a key", "a name")
            if name == "<<" and key.bare:
                for part in node.several():
                    for inherited, value in part.entries("<<", "*defaults").items():
                        merged.setdefault(inherited, value)
            elif name in entries:
                raise key.refuse(
                    f"the key {shown(name)} is given twice; the first is at {entries[name].place}. Keep one."
                )
            else:
                entries[name] = Node(node.value, key.place, node.bare)
        return {**merged, **entries}


def _explain(error: yaml.MarkedYAMLError, lines: list[str], name: str) -> SpecError:
    mark = error.problem_mark or error.context_mark
    number = min(mark.line if mark else 0, len(lines) - 1)
    line, context = lines[number][:2000], error.context or ""
    opened = error.context_mark.line if error.context_mark else number
    sliced = re.search(r"""(?<![^\s\[{,])[^\s\[\]{},'"]+\[[-0-9 ]*:?[-0-9 ]*\]""", line)
    if "\t" in line and (re.match(r" *\t", line) or "\\t" in str(error.problem)):
        advice = "YAML does not allow a tab here. Indent with spaces."
    elif line.lstrip().startswith("```"):
        advice = "Remove the ``` lines, which were copied along with the spec."
    elif sliced and "flow" in context:
        advice = f"Inside braces or brackets, YAML needs a slice in quotes: '{plain(sliced[0])}'."
    elif "escape" in str(error.problem) or "hex" in str(error.problem):
        advice = "Inside double quotes a backslash starts an escape. Use single quotes, or forward slashes."
    elif "flow" in context or "quoted" in context:
        number, advice = opened, "A bracket, brace or quote that opens here is not closed, or a comma is missing."
    elif "simple key" in context:
        number, advice = opened, "Write a colon and a space after each key."
    else:
        advice = "Check the indentation, and that each key is followed by a colon and a space."
    return SpecError(f"{name}:{number + 1}: this is not valid YAML ({plain(error.problem)}). {advice}")
