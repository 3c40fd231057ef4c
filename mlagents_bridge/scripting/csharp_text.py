"""Put names from a model into C#, so that they stay text whatever they hold."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

from ..text import plain

# The reserved words, and those that are keywords only in some places or in later versions of C#.
KEYWORDS = frozenset(
    """
    abstract as base bool break byte case catch char checked class const continue decimal default delegate do double
    else enum event explicit extern false finally fixed float for foreach goto if implicit in int interface internal is
    lock long namespace new null object operator out override params private protected public readonly ref return sbyte
    sealed short sizeof stackalloc static string struct switch this throw true try typeof uint ulong unchecked unsafe
    ushort using virtual void volatile while __arglist __makeref __reftype __refvalue
    async await dynamic extension file from global nameof partial record required scoped var when where yield _
    """.split()  # noqa: SIM905
)
_LONGEST_NAME = 60


def literal(text: str) -> str:
    """A string in quotes. C# ends a line at U+0085, U+2028 and U+2029 too, and none of them is printable."""
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if character.isprintable():
        return "\\" * (character in '"\\') + character
    return f"\\u{ord(character):04x}" if ord(character) <= 0xFFFF else f"\\U{ord(character):08x}"


def comment(text: str) -> str:
    return f"// {plain(text)}".rstrip()


def is_identifier(name: str) -> bool:
    """Of the characters that C# allows, this takes only those that Unity's oldest compiler knows as well."""
    kinds = [unicodedata.ucd_3_2_0.category(c) if ord(c) <= 0xFFFF else "" for c in name.replace("_", "a")]
    return bool(kinds) and kinds[0] != "Nd" and all(kind.startswith(("L", "Nd")) for kind in kinds)


def words_of(code: str) -> set[str]:
    """The identifiers and keywords of some code, without its strings and comments."""
    return set(re.findall(r"\w+", re.sub(r'"(?:\\.|[^"\\\n])*"|//.*', " ", code)))


def pascal_case(name: str) -> str:
    """The English letters and the digits of a name, as in LeftKnee2. Accents are dropped."""
    words = re.findall(r"[A-Za-z0-9]+", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name)))
    return "".join(word[0].upper() + word[1:] for word in words)[:_LONGEST_NAME]


class VariableNames:
    """Gives out the names of the local variables of one method, each only once."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = {*KEYWORDS, *taken}
        self._repeats: dict[str, int] = {}

    def new(self, name: str, otherwise: str) -> str:
        word = pascal_case(name)
        wanted = word[0].lower() + word[1:] if word[:1].isalpha() else otherwise
        free = wanted
        while free in self._taken:
            self._repeats[wanted] = self._repeats.get(wanted, 1) + 1
            free = f"{wanted}_{self._repeats[wanted]}"
        self._taken.add(free)
        return free
