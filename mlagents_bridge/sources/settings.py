"""Read a trainer's saved settings. Each value is checked when it is looked up."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from .. import limits
from ..errors import LimitError, ModelError
from ..files.reading import FileKind, read_file
from ..files.yaml_text import documents
from ..spec.tree import shown
from ..text import SWITCHES, decode, plain

_REFERENCE = re.compile(r"\$\{(\.*)(\w+(?:\.\w+)*)\}")  # Hydra's ${task.env.x} and ${..x}
_NAME_TAG = "tag:yaml.org,2002:python/name:"  # the rest of the tag names a function or a class
_AS_SAVED = "Use the file that the trainer saved."
_FILE = FileKind("training settings", limit=limits.SPEC_BYTES, if_too_large=_AS_SAVED)
_JSON_PAIR = re.compile(r"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)  # an emoji, which YAML rejects


@dataclass(frozen=True)
class Settings:
    """The section `keys` of a file. A missing section is empty, and a null counts as missing."""

    path: Path
    root: dict[str, Any]
    keys: tuple[str, ...] = ()

    @staticmethod
    def load(path: Path) -> Settings:
        """Read YAML or JSON. Aliases are shared and may be huge when expanded, so never walk or print `root`."""
        name = plain(path.name)
        text = _JSON_PAIR.sub(lambda pair: json.loads(f'"{pair[0]}"'), decode(read_file(path, _FILE)))
        first = next(documents(text, name, limits.SPEC_VALUES, partial(ModelError, code="bad-settings")), None)
        if first is None or not isinstance(root := _PlainData(name).of(first), dict):
            raise ModelError(f"{name} holds no training settings.", "bad-settings", place=name, fix=_AS_SAVED)
        return Settings(path, root)

    def within_limit(self) -> Settings:
        """For a reader that does walk the file. This refuses one whose aliases expand to too many values."""
        sizes: dict[int, int] = {}

        def size(value: Any) -> int:
            if isinstance(value, (dict, list)) and id(value) not in sizes:
                sizes[id(value)] = 1 + sum(map(size, value.values() if isinstance(value, dict) else value))
            return sizes.get(id(value), 1)

        _PlainData(plain(self.path.name)).spend(size(self.root))
        return self

    def section(self, dotted: str) -> Settings:
        return Settings(self.path, self.root, (*self.keys, *dotted.split(".")))

    def child(self, key: str) -> Settings:
        """The section under one key, which may hold dots."""
        return Settings(self.path, self.root, (*self.keys, key))

    def listed_sections(self, key: str) -> list[Settings]:
        value = self.get(key)
        return [self.child(key).child(str(index)) for index in range(len(value) if isinstance(value, list) else 0)]

    def names(self) -> list[str]:
        value = self._look_up(self.keys)
        return list(value) if isinstance(value, dict) else []

    def get(self, key: str) -> Any:
        """Isaac Lab writes an empty mapping for a setting that was never given."""
        value = self._look_up((*self.keys, key))
        return None if isinstance(value, dict) and not value else value

    def is_mapping(self, key: str) -> bool:
        """An empty one counts too."""
        return isinstance(self._look_up((*self.keys, key)), dict)

    def text(self, key: str, default: str | None = None) -> str:
        value = self.get(key)
        if value is None and default is not None:
            return default
        if not isinstance(value, str):
            raise self.refuse(key, "is missing" if value is None else "must be one word or number")
        if "${" in value:
            raise self.refuse(key, f"is {shown(value)}, which only the trainer can work out", "Write its value there.")
        return value

    def switch(self, key: str, default: bool = False) -> bool:
        word = self.text(key, str(default))
        if word.lower() not in SWITCHES:
            raise self.refuse(key, f"is {shown(word)}, but must be true or false")
        return SWITCHES[word.lower()]

    def number(self, key: str) -> float | None:
        """A number above zero, infinity included."""
        word = self.text(key, "None")
        value = None if word == "None" else self._float(key, word)
        if value is not None and value <= 0:
            raise self.refuse(key, f"is {shown(word)}, but must be above zero")
        return value

    def real(self, key: str) -> float:
        """A number of either sign."""
        return self._float(key, self.text(key))

    def numbers(self, key: str) -> list[float] | None:
        value = self.get(key)
        if value is not None and not (isinstance(value, list) and all(isinstance(word, str) for word in value)):
            raise self.refuse(key, "must be a list of numbers")
        return None if value is None else [self._float(key, word) for word in value]

    def choice(self, key: str, known: Collection[str], default: str | None = None) -> str:
        word = self.text(key, default)
        if word not in known:
            raise self.unsupported(key, f"is {shown(word)}, but the values that can be read are {', '.join(known)}")
        return word

    def only(self, *known: str) -> None:
        """Refuse a setting that the reader does not know, since it may change what the network computes."""
        for key in self.names():
            if key not in known and self.get(key) not in (None, "None", "false", "False"):
                fix = "If the network does not use it, delete it there. Otherwise, adapt the trainer's ONNX export."
                raise self.refuse(key, "is a setting that mlagents_bridge does not know", fix, "unknown-architecture")

    def place(self, key: str) -> str:
        return plain(f"{self.path.name}: {'.'.join((*self.keys, key[:80]))}")

    def refuse(self, key: str, problem: str, fix: str = _AS_SAVED, code: str = "bad-settings") -> ModelError:
        """`problem` is the rest of a sentence that starts with the key, such as "is missing"."""
        return ModelError(f"{self.place(key)} {problem}.", code, place=self.place(key), fix=fix)

    def unsupported(self, key: str, problem: str) -> ModelError:
        fix = "Export the policy to ONNX with the trainer, and adapt that file."
        return self.refuse(key, problem, fix, code="unknown-architecture")

    def mismatch(self, key: str, problem: str) -> ModelError:
        fix = "These are the settings of another run. Set checkpoint.config to the right file."
        return self.refuse(key, problem, fix, code="mismatched-settings")

    def _float(self, key: str, word: str) -> float:
        try:
            value = float(word.lower().replace(".inf", "inf"))
        except ValueError:
            value = math.nan
        if math.isnan(value):
            raise self.refuse(key, f"is {shown(word)}, but must be a number")
        return value if abs(value) < 3e38 else math.copysign(math.inf, value)

    def _look_up(self, keys: tuple[str, ...]) -> Any:
        for _ in range(limits.NESTING):
            value: Any = self.root
            for key in keys:
                if isinstance(value, list) and key.isdecimal() and len(key) < 9 and int(key) < len(value):
                    value = value[int(key)]
                else:
                    value = value.get(key) if isinstance(value, dict) else None
            reference = _REFERENCE.fullmatch(value) if isinstance(value, str) else None
            if reference is None:
                return value
            keys = (*(keys[: -len(reference[1])] if reference[1] else ()), *reference[2].split("."))
            if not self._has(keys):
                break
        return value

    def _has(self, keys: tuple[str, ...]) -> bool:
        value: Any = self.root
        for key in keys:
            if not isinstance(value, dict) or key not in value:
                return False
            value = value[key]
        return True


class _PlainData:
    """Turns YAML's nodes into dictionaries, lists and text. It ignores the tags that trainers give Python's objects."""

    def __init__(self, name: str) -> None:
        self._name, self._copied = name, 0
        self._done: dict[Any, Any] = {}

    def of(self, node: Any) -> Any:
        if node.id == "scalar" and node.tag.startswith(_NAME_TAG):
            return node.tag.removeprefix(_NAME_TAG)
        if node.id == "scalar":
            return None if not node.style and node.value in ("", "~", "null", "Null", "NULL") else node.value
        if node not in self._done:
            self._done[node] = self._collection(node)
        return self._done[node]

    def _collection(self, node: Any) -> Any:
        if node.id == "mapping":
            return self._mapping([[self.of(key), self.of(value)] for key, value in node.value])
        parts = [self.of(part) for part in node.value]
        if node.tag.endswith("collections.OrderedDict") and len(parts) == 1 and isinstance(parts[0], list):
            self.spend(len(parts[0]))
            return self._mapping([pair for pair in parts[0] if isinstance(pair, list) and len(pair) == 2])
        return parts

    def _mapping(self, pairs: list[list[Any]]) -> dict[str, Any]:
        entries = {key: value for key, value in pairs if isinstance(key, str)}
        bases = entries.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            self.spend(1 + (len(base) + len(entries) if isinstance(base, dict) else 0))
            if isinstance(base, dict):
                entries = base | entries
        return entries

    def spend(self, values: int) -> None:
        self._copied += values
        if self._copied > limits.SPEC_VALUES:
            problem = f"{self._name} expands to more than {limits.SPEC_VALUES:,} values, which is the limit."
            raise LimitError(problem, place=self._name, fix=_AS_SAVED)
