"""Where the page of `--html` may go, and writing it there."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import OutputError
from ..files.writing import cannot_write, check_destination, write_atomically
from ..report import AdaptReport, warning

if TYPE_CHECKING:
    from ..verify.recording.replay import Replay


def check_page(typed: str | os.PathLike[str], out: Path) -> None:
    """The ending keeps the page off the policy, the spec and the recording, and lets a browser open it."""
    path = Path(typed)
    if path.suffix.lower() not in (".html", ".htm") or os.path.realpath(path) == os.path.realpath(out):
        raise cannot_write(path, "it is not a name for a web page", "Give --html a name of its own that ends in .html.")
    check_destination(typed, [out])


def write_page(path: Path, report: AdaptReport, replay: Replay | None) -> AdaptReport:
    """By now the model is written or refused, so a page that cannot be written only adds a warning to `report`."""
    from ..report.page import page
    from ..report.plots import Series

    series = Series(replay.recorded, replay.played, replay.wrong, replay.first) if replay else None
    try:
        write_atomically(path, page(report, series).encode())
    except OutputError as error:
        problem = error.problem.removesuffix(" Nothing was changed.")
        return replace(
            report, findings=(*report.findings, warning(error.code, problem, place=error.place, fix=error.fix))
        )
    return report
