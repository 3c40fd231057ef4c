"""Read the two settings that decide how often an agent decides."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ...errors import BridgeError
from ...files.reading import read_file
from ...text import decode
from ...unity.timing import Pace
from ..behavior import AGENT_FILE
from .hierarchy import GameObject
from .scripts import DECISION_REQUESTER

_TIME_MANAGER = "ProjectSettings/TimeManager.asset"
_TIMESTEP = re.compile(r"^ +Fixed Timestep:(.*)((?:\s*\n {3,}\S.*)*)", re.M)
_TIMESTEPS = (0.0001, 10)  # Unity allows no others


def decision_period(agent: GameObject) -> int:
    """0 if there is no Decision Requester. An unticked one counts, since it starts its work in Awake."""
    requesters = (each.fields(agent) for each in agent.components if each.saved.script == DECISION_REQUESTER)
    return next((fields.number("DecisionPeriod", 5) for fields in requesters), 0)


def project_pace(asset: Path) -> Pace:
    """The Fixed Timestep of the project that holds `asset`, or Unity's default with the reason for assuming it."""
    folders = (folder for start in (os.path.abspath(asset), os.path.realpath(asset)) for folder in Path(start).parents)
    settings = next(filter(os.path.isfile, (folder / _TIME_MANAGER for folder in folders)), None)
    if settings is None:
        return Pace(assumed=f"no Unity project with a {_TIME_MANAGER} holds the file")
    try:
        return Pace(timestep=_timestep(decode(read_file(settings, AGENT_FILE, start=65536))))
    except (BridgeError, ValueError, ArithmeticError):
        return Pace(assumed=f"{_TIME_MANAGER} cannot be read")


def _timestep(text: str) -> float:
    """Unity 6 writes a count of ticks, and the ticks in a second as a fraction."""
    ((seconds, below),) = _TIMESTEP.findall(text)  # a merge conflict may leave two
    if seconds.strip():
        timestep = float(seconds)
    else:
        parts = dict(re.findall(r"(\w+): +(\S+)", below))
        count, above, under = (float(parts.get(key, "")) for key in ("m_Count", "m_Numerator", "m_Denominator"))
        timestep = count * under / above
    timestep = float(f"{timestep:.5g}")  # Unity 6 saves 0.02 as 0.01999999
    if not _TIMESTEPS[0] <= timestep <= _TIMESTEPS[1]:
        raise ValueError(timestep)
    return timestep
