"""A trainer's YAML or JSON as dictionaries, lists and text. Tags are ignored, so Python's construct nothing."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import yaml

from .. import limits
from ..errors import LimitError, ModelError
from ..files.reading import FileKind, read_file
from ..text import decode, plain

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SETTINGS = FileKind("training settings", limit=limits.SPEC_BYTES, if_too_large="Use the file that the trainer saved.")
_JSON_PAIR = re.compile(r"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)  # an emoji, which YAML rejects


def load_tree(path: Path) -> dict[str, Any]:
    """An alias is shared, not expanded: look values up, and never walk or print the whole."""
    name = plain(path.name)
    data = read_file(path, _SETTINGS)
    text = decode(data).replace("\xa0", " ").rstrip("\x00\x1a")
    text = _JSON_PAIR.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
    try:
        events = yaml.parse(text, Loader=_Loader)
        first = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
        tree = first and _Builder(events, name).node(first, 0)
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = plain(getattr(error, "problem", None) or "it is not text")
        raise ModelError(
            f"{name}{f':{mark.line + 1}' if mark else ''}: the training settings cannot be read ({problem}). "
            "Use the file as the trainer saved it.",
            "bad-settings",
        ) from None
    if not isinstance(tree, dict):
        raise ModelError(f"{name} holds no training settings. Use the file that the trainer saved.", "bad-settings")
    return tree


class _Builder:
    def __init__(self, events: Any, name: str) -> None:
        self._events, self._name = events, name
        self._anchors: dict[str, Any] = {}
        self._merged = 0

    def node(self, event: Any, depth: int) -> Any:
        if depth > limits.NESTING:
            raise LimitError(f"{self._name} is nested more than {limits.NESTING} levels deep, which is the limit.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise yaml.MarkedYAMLError(problem="an alias has no anchor")
            return self._anchors[event.anchor]
        if isinstance(event, yaml.ScalarEvent):
            value: Any = None if not event.style and event.value in ("", "~", "null", "Null", "NULL") else event.value
        else:
            parts = []
            while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
                parts.append(self.node(inner, depth + 1))
            value = self._collection(event, parts)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _collection(self, event: Any, parts: list[Any]) -> Any:
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(list(zip(parts[::2], parts[1::2], strict=True)))
        if (event.tag or "").endswith("collections.OrderedDict") and len(parts) == 1 and isinstance(parts[0], list):
            self._spend(len(parts[0]))
            return self._mapping([pair for pair in parts[0] if isinstance(pair, list) and len(pair) == 2])
        return parts

    def _mapping(self, pairs: list[Any]) -> dict[str, Any]:
        entries = {key: value for key, value in pairs if isinstance(key, str)}
        bases = entries.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            self._spend(1 + (len(base) + len(entries) if isinstance(base, dict) else 0))
            if isinstance(base, dict):
                entries = {**base, **entries}
        return entries

    def _spend(self, values: int) -> None:
        self._merged += values
        if self._merged > limits.SPEC_VALUES:
            raise LimitError(f"{self._name} expands to more than {limits.SPEC_VALUES:,} values, which is the limit.")
