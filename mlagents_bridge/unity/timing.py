"""How often an agent decides, and the settings that give a wanted rate."""

from __future__ import annotations

import math
from typing import NamedTuple

DEFAULT_TIMESTEP = 0.02
LONGEST_PERIOD = 20  # the end of the Inspector's slider
_ROBOT_TIMESTEP = 0.005  # walking robots fall at Unity's default
_TOLERANCE = 0.005  # people write 1/60 as 0.0167


class Timing(NamedTuple):
    timestep: float  # Fixed Timestep, in seconds
    period: int  # Decision Period, in physics steps

    @property
    def rate(self) -> float:
        return 1 / (self.timestep * self.period)

    def gives(self, rate: float) -> bool:
        return math.isclose(self.rate, rate, rel_tol=_TOLERANCE)

    def settings(self) -> str:
        return f"Fixed Timestep {self.timestep:.6g} and Decision Period {self.period}"


def timing_for(rate: float, timestep: float = DEFAULT_TIMESTEP, is_robot: bool = False) -> Timing:
    """Keep `timestep` if some period gives `rate` with it. Otherwise take the next shorter one that does."""
    longest = min(timestep, _ROBOT_TIMESTEP) if is_robot else timestep
    period = math.ceil((1 - _TOLERANCE) / (rate * longest))
    if is_robot and period > LONGEST_PERIOD and timestep < _ROBOT_TIMESTEP:
        return timing_for(rate, _ROBOT_TIMESTEP, is_robot)
    kept = Timing(longest, period)
    return kept if kept.gives(rate) else Timing(1 / (rate * period), period)
