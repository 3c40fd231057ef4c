"""Turn faults into findings: keep those of the chosen engines, fold repeats, settle the level, and add the fix."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from ..report import Finding, Level
from ..text import plain
from ..unity.engines import describe
from ..unity.targets import Target
from .faults import Engines, Fault

_NAMED = 3  # places that a folded finding names
_PER_CODE = 20  # findings of one code; past that, a file is noise
_ORDER: tuple[Level, ...] = ("error", "warning", "note")


class Commands(NamedTuple):
    """The command lines that a fix can name."""

    repair: str
    inspect: str

    @staticmethod
    def on(file: str, target: Target, near_form: bool, has_buffer: bool) -> Commands:
        """`near_form` is whether the model is near enough to ML-Agents' form to be repaired with no spec."""
        file = plain(file) if re.fullmatch(r"[\w./\\:-]+", file) else f'"{plain(file)}"'
        flag = "" if target == "any" else f" --target {target}"
        end = "."
        if target == "any" and has_buffer:
            end = ", adding --target barracuda for ML-Agents 2.x, or --target sentis for 3.0 and later."
        adapt = f"mla-adapt {file} fixed.onnx{flag}"
        inspect = f"Run `mla-adapt inspect {file}` for a spec, then `{adapt} --spec SPEC`{end}"
        return Commands(f"Run `{adapt}`{end}" if near_form else inspect, inspect)


def to_findings(faults: Iterable[Fault], engines: Engines, promised: bool, commands: Commands) -> tuple[Finding, ...]:
    """`promised` is whether the file must work on every one of `engines`, or only on the user's, which is unknown.

    In the second case nothing is certain to fail while some engine can still play the file, so errors become warnings.
    """
    folded: dict[Fault, dict[str, None]] = {}
    for fault in faults:
        if fault.engines & engines:
            folded.setdefault(fault._replace(place="", engines=fault.engines & engines), {})[fault.place] = None
    failing = {engine for fault in folded if fault.effect.level == "error" for engine in fault.engines}
    soften = not promised and failing != engines

    by_code: dict[str, list[Finding]] = {}
    for fault, places in folded.items():
        level = "warning" if soften and fault.effect.level == "error" else fault.effect.level
        message = _message(fault, list(places), commands)
        if level != fault.effect.level:
            message += "\nOn those engines this is an error. Give your ML-Agents version as --target to settle it."
        by_code.setdefault(fault.code, []).append(Finding(level, fault.code, message))
    kept = [finding for same in by_code.values() for finding in sorted(same, key=_rank)[:_PER_CODE]]
    return tuple(sorted(kept, key=_rank))


def _rank(finding: Finding) -> int:
    return _ORDER.index(finding.level)


def _message(fault: Fault, places: list[str], commands: Commands) -> str:
    named = ", ".join(places[:_NAMED]) + (f" and {len(places) - _NAMED} more" if len(places) > _NAMED else "")
    lines = [f"{named or 'The model'}: {fault.what}"]
    if fault.effect.text:
        lines += [f"Engines: {describe(fault.engines)}.", f"In Play mode: {fault.effect.text}"]
    if fault.fix:
        lines.append("Fix: " + re.sub(r"\{(repair|inspect)\}", lambda key: getattr(commands, key[1]), fault.fix))
    return "\n".join(lines)
