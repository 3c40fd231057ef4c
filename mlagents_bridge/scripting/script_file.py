"""Write a script, but never over one that the user has edited."""

from __future__ import annotations

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import limits
from ..errors import OutputError
from ..files.reading import FileKind, read_file
from ..files.writing import cannot_write, check_destination, write_atomically
from ..report import Finding, Report, note
from ..text import decode, quoted
from .csharp_text import KEYWORDS, is_identifier, pascal_case, words_of
from .needs import Needs, read_needs
from .plain_agent import plain_script
from .robot_agent import robot_script

_STAMP = "// Written by mla-adapt script, which will not replace this file once you edit it. Checksum: {}\n"
_OTHER_NAME = "Write the new script under another name and copy what you need, or delete the old one first."
_SCRIPT = FileKind("a script", OutputError, limits.ASSET_BYTES, if_too_large=_OTHER_NAME)
# A class of the user's with one of these names would hide Unity's from every script in the project.
_UNITY_NAMES = ("Academy", "Camera", "GameObject", "Input", "Mathf", "Random", "Rigidbody", "Transform")


@dataclass(frozen=True, kw_only=True)
class ScriptReport(Report):
    out: str
    class_name: str
    is_robot: bool
    unfilled: int  # lines that the user must complete

    def to_dict(self) -> dict[str, Any]:
        keys = {"out": self.out, "class": self.class_name, "robot": self.is_robot, "unfilled": self.unfilled}
        return {**super().to_dict(), **keys}


def write_script(model: Path, typed: str) -> ScriptReport:
    out = Path(typed)
    _check_suffix(typed)
    check_destination(typed, [model])
    needs = read_needs(model)
    _check_class_name(out, words_of(_code(needs, "")))
    code = _code(needs, out.stem)
    _check_unedited(out)
    write_atomically(out, _stamped(code).encode())
    return ScriptReport(
        findings=(*needs.findings, *_unknown_rate(needs)),
        out=str(out),
        class_name=out.stem,
        is_robot=bool(needs.description.joints),
        unfilled=len(re.findall(r"^ +\w.* Unfilled(?:Rows)?\)?;(?: // size \d+)?$", code, re.M)),
    )


def _code(needs: Needs, name: str) -> str:
    return robot_script(needs, name) if needs.description.joints else plain_script(needs, name)


def _unknown_rate(needs: Needs) -> list[Finding]:
    problem = "The model does not say how often the policy decided in training, so the script cannot check that."
    fix = "Set Decision Period yourself, or write `rate` in the spec and adapt the policy again."
    return [] if needs.description.rate else [note("assumed-rate", problem, fix=fix)]


def _check_suffix(typed: str) -> None:
    if not typed.endswith(".cs"):
        example = Path(typed, "MyAgent.cs") if os.path.isdir(typed) else "MyAgent.cs"
        raise cannot_write(Path(typed), "a script's name must end in .cs", f"Give a name such as {quoted(example)}.")


def _check_class_name(out: Path, in_use: set[str]) -> None:
    """Unity wants a script's class to have the name of its file."""
    name, taken = out.stem, {*KEYWORDS, *in_use, *_UNITY_NAMES}
    if is_identifier(name) and name not in taken:
        return
    fault = "is already in use" if is_identifier(name) else "may have only letters, digits and _, and no digit first"
    word = pascal_case(name)
    better = word if is_identifier(word) and word not in taken else f"My{word or 'Agent'}"
    cause = f"the class gets the name of the file, and the name {quoted(name)} {fault}"
    raise cannot_write(out, cause, f"Give a name such as {quoted(out.with_name(better + '.cs'))}.")


def _stamped(code: str) -> str:
    return _STAMP.format(hashlib.sha256(code.encode()).hexdigest()[:16]) + code


def _check_unedited(out: Path) -> None:
    """Other line endings or another encoding are no edit, since git and editors change those by themselves."""
    if not out.exists() or not out.stat().st_size:
        return
    text = decode(read_file(out, _SCRIPT))
    if text != _stamped(text.partition("\n")[2]):
        was_ours = _STAMP.partition(",")[0] in text
        cause = "it has been edited since it was written" if was_ours else "it exists, and mla-adapt did not write it"
        raise cannot_write(out, cause, _OTHER_NAME)
