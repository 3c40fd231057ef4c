"""Say how the result differs from the recording, and why."""

from __future__ import annotations

from ...errors import RecordingError
from .matching import Match
from .trials import Trials


def diagnose(name: str, trials: Trials, match: Match) -> RecordingError:
    wrong = match.wrong.any(-1)
    problem = f"the result acts differently in {wrong.sum():,} of {wrong.size:,} recorded decisions."
    fix = "Check the normaliser's statistics, and the steps in the spec."
    return RecordingError(f"{problem} Nothing was written.", "recording-mismatch", place=name, fix=fix)
