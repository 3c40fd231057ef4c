"""The serialized fields of one component, keyed by the paths that prefab overrides use.

A YAML library would be slower, would refuse some of what Unity writes, and would read `05000000` as octal.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from ...errors import AgentError, LimitError
from ...text import quoted

LIST_LENGTH = 10_000  # of tags or action branches

_FORMER_NAMES = {
    "m_TeamID": "TeamId",
    "m_useChildSensors": "m_UseChildSensors",
    "vectorObservationSize": "VectorObservationSize",
    "numStackedVectorObservations": "NumStackedVectorObservations",
    "vectorActionSize": "VectorActionSize",
    "vectorActionSpaceType": "VectorActionSpaceType",
    "sensorName": "m_SensorName",
    "detectableTags": "m_DetectableTags",
    "raysPerDirection": "m_RaysPerDirection",
    "observationStacks": "m_ObservationStacks",
    "width": "m_Width",
    "height": "m_Height",
    "grayscale": "m_Grayscale",
    "renderTexture": "m_RenderTexture",
}
# A key or list item, with the deeper lines that continue a value which starts on the key's own line.
_ENTRY = re.compile(r"^( {1,64})(?:-(?= |$)|(\w+):(?: *$| +(\S.*(?:\n\1 +\S.*)*)))", re.MULTILINE)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|.)")
_NAMED_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "e": "\x1b", "_": "\xa0", "N": "\x85"}


def parse_fields(text: str) -> dict[str, str]:
    """Every scalar as text. A list gives only its length, since no size depends on the items."""
    values: dict[str, str] = {}
    parents: list[tuple[int, str]] = []
    for match in _ENTRY.finditer(text):
        indent, key, value = len(match[1]), match[2], match[3]
        while parents and parents[-1][0] >= indent + (key is None):  # items are not indented below their key
            parents.pop()
        if key is None:
            size = f"{parents[-1][1] if parents else ''}Array.size"
            values[size] = str(int(values.get(size, 0)) + 1)
            continue
        path = (parents[-1][1] if parents else "") + key
        values[path] = scalar(value or "")
        parents.append((indent, f"{path}."))
        if value and value.startswith("{"):
            values.update((f"{path}.{axis}", number) for axis, number in re.findall(r"\b([xyz]): *([^,}\s]+)", value))
        elif value and value.startswith("["):
            values[f"{path}.Array.size"] = str(len(re.findall(r"[^,\[\]\s][^,\[\]]*", value)))
    return with_current_names(values)


def with_current_names(values: Mapping[str, str]) -> dict[str, str]:
    """Former spellings replaced. Where a field is there under both, the former one is stale."""
    return {(current := _current_name(path)): values.get(current, value) for path, value in values.items()}


@lru_cache(maxsize=1024)
def _current_name(path: str) -> str:
    return ".".join(_FORMER_NAMES.get(part, part) for part in path.split("."))


def scalar(raw: str) -> str:
    """A YAML value without its quotes, escapes and line wrapping."""
    text = (" ".join(line.strip(" ") for line in raw.split("\n")) if "\n" in raw else raw).strip(" ")
    if len(text) < 2 or text[0] != text[-1] or text[0] not in "'\"":
        return text
    if text[0] == "'":
        return text[1:-1].replace("''", "'")
    # Unity writes a character outside the basic plane as two escapes.
    return _ESCAPE.sub(_unescape, text[1:-1]).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _NAMED_ESCAPES.get(code, code)


@dataclass(frozen=True)
class Fields:
    """Typed access. `place` names the component in messages."""

    values: Mapping[str, str]
    place: str

    def text(self, path: str, default: str = "") -> str:
        return self.values.get(path, default)

    def number(self, path: str, default: int = 0, least: int = 0) -> int:
        text = self.values.get(path, str(default))
        if not re.fullmatch(r"-?[0-9]{1,10}", text) or int(text) < least:
            raise self.refuse(path, text, f"a whole number from {least} up")
        return int(text)

    def flag(self, path: str, default: bool = False) -> bool:
        return bool(self.number(path, int(default)))

    def length(self, path: str, default: int = 0) -> int:
        length = self.number(f"{path}.Array.size", default)
        if length > LIST_LENGTH:
            raise LimitError(f"{self.place}: {path} has {length} entries, and the limit is {LIST_LENGTH}.")
        return length

    def numbers(self, path: str) -> tuple[int, ...]:
        """An array of int32, which Unity writes as little-endian hex and overrides entry by entry."""
        text = self.text(path).removeprefix("[]")
        if len(text) % 8 or not re.fullmatch(r"[0-9a-fA-F]*", text):
            raise self.refuse(path, text, "eight hexadecimal digits for each entry")
        saved = [number for (number,) in struct.iter_unpack("<i", bytes.fromhex(text))]
        return tuple(
            self.number(f"{path}.Array.data[{index}]", saved[index] if index < len(saved) else 0)
            for index in range(self.length(path, len(saved)))
        )

    def refuse(self, path: str, found: str, expected: str) -> AgentError:
        return AgentError(
            f"{self.place}: {path} is {quoted(found[:40])}, but should be {expected}. Set it again in the Inspector, "
            "and save.",
            "bad-field",
        )
