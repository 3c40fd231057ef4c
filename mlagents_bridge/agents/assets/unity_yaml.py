"""Read the YAML of a prefab or scene: split it into objects, and parse the fields of the few that matter.

A YAML library would be slower, would refuse some of what Unity writes, and would read `05000000` as octal.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ...errors import AgentError, LimitError
from ...files.reading import read_file
from ...text import decode, plain, quoted
from ..behavior import AGENT_FILE

GAME_OBJECT = 1
TRANSFORMS = (4, 224)
SCRIPT = 114
PREFAB_INSTANCE = 1001

ID_MASK = 2**63 - 1
LIST_LENGTH = 10_000  # of tags or action branches

_HEADER = re.compile(r"\n--- !u!([0-9]{1,10}) &(-?[0-9]{1,20})( stripped)?")
_CONFLICT = re.compile(r"\n(?:<{7}|>{7})(?: |\n|$)")
_FILE_ID = re.compile(r"fileID:\s*(-?[0-9]{1,20})")
_GUID = re.compile(r"guid:\s*([0-9a-fA-F]{32})")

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


class Document(NamedTuple):
    """One object. A stripped one stands for an object inside a prefab instance."""

    kind: int
    id: int
    stripped: bool
    text: str


def read_documents(path: Path) -> Iterator[Document]:
    parts = _HEADER.split(_read_text(path))
    if len(parts) == 1:
        problem = f"{plain(path)} is not a Unity prefab or scene, because it holds no Unity objects."
        fix = "Give a .prefab or .unity file, a .demo recording, or a model that works on the agent."
        raise AgentError(problem, "not-an-asset", place=plain(path), fix=fix)
    for kind, number, stripped, text in zip(parts[1::4], parts[2::4], parts[3::4], parts[4::4], strict=True):
        yield Document(int(kind), int(number) & ID_MASK, bool(stripped), text)


def _read_text(path: Path) -> str:
    text = "\n" + decode(read_file(path, AGENT_FILE))
    if "\0" in text[:1024]:
        fix = "In Unity, set Edit > Project Settings > Editor > Asset Serialization to Force Text, and save it again."
        raise AgentError(f"{plain(path)} is saved in binary form.", "binary-asset", place=plain(path), fix=fix)
    if conflict := _CONFLICT.search(text):
        line = text.count("\n", 0, conflict.start() + 1)
        place, fix = f"{plain(path)}:{line}", "Resolve the conflict, and check the result in Unity."
        raise AgentError("The file has an unresolved merge conflict.", "merge-conflict", place=place, fix=fix)
    if any(ending in text for ending in ("\n\n", "\t\n", "} \n")):  # an editor or a conversion has added these
        text = "\n" + "\n".join(filter(None, (line.rstrip(" \t") for line in text.split("\n"))))
    return text


def braces(text: str, key: str) -> str:
    """The `{fileID: ..., guid: ...}` after `key`, which may wrap over lines; empty if there is none."""
    start = text.find(f" {key}:")
    return text[start : text.find("}", start)] if start >= 0 else ""


def file_id(reference: str) -> int:
    """The object that a reference names; 0 for none."""
    match = _FILE_ID.search(reference)
    return int(match[1]) & ID_MASK if match else 0


def file_ids(references: str) -> list[int]:
    return [int(number) & ID_MASK for number in _FILE_ID.findall(references)]


def guid(reference: str) -> str:
    """The asset that a reference names; empty for none."""
    match = _GUID.search(reference)
    return match[1].lower() if match else ""


def parse_fields(text: str) -> dict[str, str]:
    """Every scalar as text, keyed by the path that a prefab override uses. A list gives only its length."""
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
    """Rename the fields that older releases spelt differently. If a field has both names, the current one wins."""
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
    """The saved fields of one component. `place` names the component in messages."""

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
            problem = f"{path} has {length} entries, and the limit is {LIST_LENGTH}."
            raise LimitError(problem, place=self.place, fix="Shorten the list in the Inspector.")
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
        problem = f"{path} is {quoted(found[:40])}, but should be {expected}."
        return AgentError(problem, "bad-field", place=self.place, fix="Set the field again in the Inspector, and save.")
