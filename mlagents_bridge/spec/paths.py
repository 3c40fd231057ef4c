"""Find and open the files of a spec: the user's own, the shipped ones, and those that a spec points to."""

from __future__ import annotations

import os
import unicodedata
from pathlib import Path

from .. import limits
from ..errors import SpecError
from ..files.reading import FileKind, read_file
from ..text import decode, plain, quoted
from .tree import Entry

_PACKAGE = Path(__file__).resolve().parent.parent
_SPEC_FILE = FileKind(
    "a spec",
    SpecError,
    limits.SPEC_BYTES,
    if_too_large="Check that this is the YAML spec and not the model.",
    if_empty="Save the spec again, or leave --spec out to have everything inferred.",
    may_be_pipe=True,
)


def shipped_specs() -> dict[str, Path]:
    """The shipped specs by name. A checkout keeps them beside the package, and a wheel inside it."""
    in_checkout = (_PACKAGE.parent / "pyproject.toml").is_file() and (_PACKAGE.parent / "specs").is_dir()
    folder = (_PACKAGE.parent if in_checkout else _PACKAGE) / "specs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def is_shipped(text: str) -> bool:
    return any(text.split() == path.read_text(encoding="utf-8").split() for path in shipped_specs().values())


def find_spec(given: str) -> Path:
    """The file `given` if it exists, and otherwise the shipped spec of that name."""
    path = _existing(given, Path())
    if os.path.exists(path) and not os.path.isdir(path):
        return path
    shipped = shipped_specs()
    if name := shipped.get(given.removesuffix(".yaml").removesuffix(".yml").replace("_", "-")):
        return name
    problem = "is a folder, not a spec file" if given and os.path.isdir(path) else "does not exist"
    fix = f"Give the path of a YAML file, or a shipped spec: {', '.join(f'{name}.yaml' for name in shipped)}."
    if os.path.isfile(f"{path}.txt"):
        fix = f"There is a {quoted(path.name + '.txt')}: rename it."
    raise SpecError(f"the spec {problem}.", place=plain(given) or "--spec", fix=fix)


def read_spec_text(path: Path) -> str:
    name = plain(path.name)
    data = read_file(path, _SPEC_FILE)
    if data.startswith(b"{\\rtf"):
        fix = "Save it as plain text. In TextEdit, choose Format > Make Plain Text."
        raise SpecError(f"{name} was saved as rich text.", place=name, fix=fix)
    if not (text := decode(data)).strip():  # the usual cause is an unsaved editor or a failed redirect
        raise SpecError(f"{name} is empty.", place=name, fix=_SPEC_FILE.if_empty)
    return text


def read_path(node: Entry, key: str, folder: Path) -> Path:
    """A path written in a spec, which is relative to the spec's `folder`."""
    text = node.text(key, "the path of a file")
    if not text.isprintable():
        raise node.expected(key, "the path of a file", "Use forward slashes.")
    return _existing(text, folder)


def _existing(text: str, folder: Path) -> Path:
    """The spelling of a path that exists here. Systems differ in their slashes and in how they store an accent."""
    forward = text.replace("\\", "/")
    spellings = (text, forward, unicodedata.normalize("NFC", forward), unicodedata.normalize("NFD", forward))
    for spelling in (*spellings, os.path.expanduser(forward) if forward.startswith("~/") else forward):
        if os.path.exists(folder / spelling):
            return folder / spelling
    return folder / forward
