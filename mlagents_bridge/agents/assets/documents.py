"""Split a prefab or scene into its objects. Only the few that matter are parsed further, which keeps it quick."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...errors import AgentError
from ...files.reading import read_file
from ...text import decode, plain
from ..behavior import AGENT_FILE

GAME_OBJECT = 1
TRANSFORMS = (4, 224)
SCRIPT = 114
PREFAB_INSTANCE = 1001

BINARY = "binary-asset"
ID_MASK = 2**63 - 1

_HEADER = re.compile(r"\n--- !u!([0-9]{1,10}) &(-?[0-9]{1,20})( stripped)?")
_CONFLICT = re.compile(r"\n(?:<{7}|>{7})(?: |\n|$)")
_FILE_ID = re.compile(r"fileID:\s*(-?[0-9]{1,20})")
_GUID = re.compile(r"guid:\s*([0-9a-fA-F]{32})")


class Document(NamedTuple):
    """One object. A stripped one stands for an object inside a prefab instance."""

    kind: int
    id: int
    stripped: bool
    text: str


def read_documents(path: Path) -> Iterator[Document]:
    parts = _HEADER.split(_read_text(path))
    if len(parts) == 1:
        raise AgentError(
            f"{plain(path)} is not a Unity prefab or scene: it holds no Unity objects. Give a .prefab or .unity file, "
            "a .demo recording, or a model that works on the agent.",
            "not-an-asset",
        )
    for kind, number, stripped, text in zip(parts[1::4], parts[2::4], parts[3::4], parts[4::4], strict=True):
        yield Document(int(kind), int(number) & ID_MASK, bool(stripped), text)


def _read_text(path: Path) -> str:
    text = "\n" + decode(read_file(path, AGENT_FILE))
    if "\0" in text[:1024]:
        raise AgentError(
            f"{plain(path)} is saved in binary form. In Unity, set Edit > Project Settings > Editor > "
            "Asset Serialization to Force Text, and save it again.",
            BINARY,
        )
    if conflict := _CONFLICT.search(text):
        line = text.count("\n", 0, conflict.start() + 1)
        raise AgentError(
            f"{plain(path)}:{line}: the file has an unresolved merge conflict. Resolve it, and check the result "
            "in Unity.",
            "merge-conflict",
        )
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
