"""Print reports and progress, whatever the console's encoding and whatever characters a name holds."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from ..errors import BridgeError
from ..report import Finding, Report, refusal
from ..report.wording import by_level, finding_text, table
from ..text import plain


def say(text: str = "", to: TextIO | None = None) -> None:
    """Print lines. Control characters, and characters that the console cannot show, are written as escapes."""
    stream = to or sys.stdout
    encoding = stream.encoding or "ascii"
    safe = "\n".join(plain(line) for line in text.split("\n"))
    print(safe.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def say_json(data: Mapping[str, Any]) -> None:
    print(json.dumps(data, indent=2))


def say_findings(findings: Iterable[Finding], to: TextIO | None = None) -> None:
    for finding in by_level(findings):
        say(finding_text(finding), to)


def say_table(rows: Sequence[Sequence[str]]) -> None:
    for line in table(rows):
        say(line)


def refuse(error: BridgeError, as_json: bool) -> None:
    report = Report((refusal(error),))
    if as_json:
        say_json(report.to_dict())
    else:
        say_findings(report.findings, sys.stderr)


class ProgressBar:
    """Show progress on standard error, once the work has taken `quiet_for` seconds."""

    def __init__(self, quiet_for: float = 2.0) -> None:
        self._start, self._quiet_for = time.monotonic(), quiet_for
        self._bar: Any = None

    def __call__(self, stage: str, done: int, total: int) -> None:
        if (elapsed := time.monotonic() - self._start) < self._quiet_for:
            return
        if not sys.stderr.isatty():  # a log would keep every redraw of a bar, so it gets lines, at growing intervals
            say(f"{stage} [{done}/{total}]", sys.stderr)
            self._quiet_for = 2 * elapsed + 5
            return
        if self._bar is None or (self._bar.desc, self._bar.total) != (stage, total):
            from tqdm import tqdm

            self.close()
            self._bar = tqdm(desc=stage, total=total, initial=done, miniters=0, leave=False)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
