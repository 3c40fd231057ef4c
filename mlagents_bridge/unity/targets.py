"""The engine families that ML-Agents has shipped with."""

from __future__ import annotations

import re
from typing import Literal

from ..errors import SpecError
from ..text import quoted

Target = Literal["any", "barracuda", "sentis"]

RELEASES: dict[Target, str] = {
    "any": "ML-Agents 2.0 to 4.x",
    "barracuda": "ML-Agents 2.0 to 2.3",
    "sentis": "ML-Agents 3.0 and later",
}


def parse_target(text: str, place: str = "target") -> Target:
    """A family's name, or the family of an ML-Agents package version such as 2.0.1 or 3.0.0-exp.1."""
    name = str(text).strip().lower()
    if name in RELEASES:
        return name
    version = re.fullmatch(r"([0-9]{1,2})(\.([0-9]+|x)){0,2}(-[a-z0-9.]+)?", name)
    if version and int(version[1]) >= 2:
        return "barracuda" if int(version[1]) == 2 else "sentis"
    fix = "Use any, barracuda or sentis, or the version of your com.unity.ml-agents package (2.0 or later)."
    raise SpecError(f"{quoted(text)} is not a target.", "bad-target", place=place, fix=fix)
