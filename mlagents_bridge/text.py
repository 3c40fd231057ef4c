"""Decode users' text files, and show users' names safely in messages."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}  # as YAML 1.1 has them

# Unicode, and the Western code pages of Windows and its console. Any bytes are valid cp437, so there is always a match,
# and a comment in another code page does no harm. With cp932 or gb18030 on offer, "vélo" is often read as one of those.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp437"]


def decode(data: bytes) -> str:
    """The text of a file in Unicode or Windows-1252, with plain newlines and no byte-order mark."""
    from charset_normalizer import from_bytes  # a run that reads no text starts faster without it

    # Many short samples judge the file as a whole. With few long ones, a line of Chinese can count against UTF-8.
    samples = min(max(len(data) // 65, 1), 40)
    matches = from_bytes(data, samples, 64, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    return str(matches.best()).replace("\r\n", "\n").replace("\r", "\n")


def plain(text: object) -> str:
    """`text` on one line, with control characters written out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def quoted(name: object) -> str:
    """A name from a user's file, as messages show it."""
    return f'"{plain(name)}"'


def as_argument(value: object) -> str:
    """A word of a command that a message tells the user to run."""
    return str(value) if re.fullmatch(r"[\w./\\:-]+", str(value)) else quoted(str(value).replace('"', '\\"'))


def listed(names: Iterable[object], most: int = 12) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more or "none"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")


def reason(error: BaseException) -> str:
    """The first line of another library's exception."""
    text = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
    return plain(text[:300]).rstrip(".") or type(error).__name__
