"""How often an agent decides, and the settings that give a wanted rate."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..text import listed

DEFAULT_TIMESTEP = 0.02
LONGEST_PERIOD = 20  # the end of the Inspector's slider
_ROBOT_TIMESTEP = 0.005  # walking robots fall at Unity's default
TOLERANCE = 0.005  # people write 1/60 as 0.0167


class Timing(NamedTuple):
    timestep: float  # Fixed Timestep, in seconds
    period: int  # Decision Period, in physics steps

    @property
    def rate(self) -> float:
        return 1 / (self.timestep * self.period)

    def gives(self, rate: float) -> bool:
        return math.isclose(self.rate, rate, rel_tol=TOLERANCE)

    def settings(self) -> str:
        return f"Fixed Timestep {self.timestep:.6g} and Decision Period {self.period}"


class Pace(NamedTuple):
    """What the files show of how often the agents of one behavior decide."""

    periods: tuple[int, ...] = ()  # each that occurs; 0 is for agents without a Decision Requester
    timestep: float = DEFAULT_TIMESTEP
    assumed: str = ""  # why the timestep is only assumed, if it is
    scripts: tuple[str, ...] = ()  # those that set either of the two when the game runs

    def rates(self, periods: Iterable[int]) -> str:
        timings = (Timing(self.timestep, period) for period in periods if period)
        return " or ".join(f"{per_second(timing.rate)} ({timing.settings()})" for timing in timings)

    def doubts(self) -> Iterator[str]:
        if self.assumed:
            yield f"Fixed Timestep is assumed to be {self.timestep:g}, because {self.assumed}."
        if self.scripts:
            yield f"The code of {listed(self.scripts)} changes Fixed Timestep or Decision Period when the game runs."


def joined_pace(paces: Iterable[Pace | None]) -> Pace | None:
    """Of agents that count as one behavior."""
    known = [pace for pace in paces if pace]
    periods = tuple(sorted({period for pace in known for period in pace.periods}))
    scripts = tuple(sorted({script for pace in known for script in pace.scripts}))
    return known[0]._replace(periods=periods, scripts=scripts) if known else None


def per_second(rate: float) -> str:
    return f"{rate:.4g} decision{'s' * (f'{rate:.4g}' != '1')} a second"


def timing_for(rate: float, timestep: float = DEFAULT_TIMESTEP, is_robot: bool = False) -> Timing:
    """Keep `timestep` if some period gives `rate` with it. Otherwise take the next shorter one that does."""
    longest = min(timestep, _ROBOT_TIMESTEP) if is_robot else timestep
    period = math.ceil((1 - TOLERANCE) / (rate * longest))
    if is_robot and period > LONGEST_PERIOD and timestep < _ROBOT_TIMESTEP:
        return timing_for(rate, _ROBOT_TIMESTEP, is_robot)
    kept = Timing(longest, period)
    return kept if kept.gives(rate) else Timing(1 / (rate * period), period)
