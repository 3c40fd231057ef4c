"""Printing that survives any console and any name."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from ..errors import BridgeError
from ..report import Finding, Report, refusal
from ..text import plain


def say(text: str = "", to: TextIO | None = None) -> None:
    """Print lines, with control characters and what the console cannot show written as escapes."""
    stream = to or sys.stdout
    encoding = stream.encoding or "ascii"
    safe = "\n".join(plain(line) for line in text.split("\n"))
    print(safe.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def say_json(data: Mapping[str, Any]) -> None:
    print(json.dumps(data, indent=2))


def say_findings(findings: Iterable[Finding], to: TextIO | None = None) -> None:
    """Errors first, then warnings, then notes."""
    for finding in sorted(findings, key=lambda f: ("error", "warning", "note").index(f.level)):
        say(f"{finding.level} [{finding.code}]: " + finding.message.replace("\n", "\n  "), to)


def say_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def refuse(error: BridgeError, as_json: bool) -> None:
    report = Report((refusal(error),))
    if as_json:
        say_json(report.to_dict())
    else:
        say_findings(report.findings, sys.stderr)


class Progress:
    """A bar on standard error, shown once the work has taken `quiet_for` seconds. A log gets a few plain lines."""

    def __init__(self, quiet_for: float = 2.0) -> None:
        self._next = time.monotonic() + quiet_for
        self._width = 0

    def __call__(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() < self._next:
            return
        filled = 20 * done // max(total, 1)
        line = f"{stage} [{'#' * filled:20}] {done}/{total}"
        if sys.stderr.isatty():
            print("\r" + line.ljust(self._width), end="", file=sys.stderr, flush=True)
            self._width, self._next = len(line), time.monotonic() + 0.1
        else:
            print(line, file=sys.stderr, flush=True)
            self._next = time.monotonic() + 5

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._width:
            print("\r" + " " * self._width + "\r", end="", file=sys.stderr, flush=True)
