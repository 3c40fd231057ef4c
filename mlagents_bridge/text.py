"""Text from outside: files however they were saved, and names that must stay plain text."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_UTF_8 = re.compile("[\udc80-\udcff]+")
SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}  # as YAML 1.1 has them


def decode(data: bytes) -> str:
    """The text of a file in UTF-8, -16, -32 or Windows-1252, with plain newlines and no byte-order mark."""
    if encoding := _wide_encoding(data):
        text = data.decode(encoding, errors="replace")
    else:
        data = data.removeprefix(codecs.BOM_UTF8)
        try:
            text = data.decode()
        except UnicodeDecodeError:
            text = _NOT_UTF_8.sub(_as_windows_1252, data.decode(errors="surrogateescape"))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _wide_encoding(data: bytes) -> str | None:
    unmarked = {"utf-16-le": (data[1:8:2], data[0:8:2]), "utf-16-be": (data[0:8:2], data[1:8:2])}
    found = [name for mark, name in _MARKS if data.startswith(mark)]
    found += [name for name, (high, low) in unmarked.items() if high == bytes(4) and 0 not in low]
    return next(iter(found), None)


def _as_windows_1252(found: re.Match[str]) -> str:
    """Only the bytes that are not UTF-8, so that one pasted comment does not garble the names in the rest."""
    return found[0].encode(errors="surrogateescape").decode("cp1252", errors="replace")


def plain(text: object) -> str:
    """`text` on one line, with control characters written out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def quoted(name: object) -> str:
    """A name from a user's file, as messages show it."""
    return f'"{plain(name)}"'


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
