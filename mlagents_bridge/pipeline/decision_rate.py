"""Compare how often the Unity agent decides with how often the policy decided in training."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..report import Finding, note, warning
from ..unity.description import Description
from ..unity.timing import LONGEST_PERIOD, Timing, per_second, timing_for

if TYPE_CHECKING:
    from ..agents.behavior import Behavior


def compare_rates(model: Description, behavior: Behavior | None) -> list[Finding]:
    """Nothing if they fit, or if either is unknown. Only a prefab or scene shows the agent's."""
    if model.rate is None or behavior is None or (pace := behavior.pace) is None:
        return []
    needs = f"The model needs {per_second(model.rate)}"
    wrong = tuple(x for x in pace.periods if x and not Timing(pace.timestep, x).gives(model.rate))
    if not wrong and all(pace.periods):
        return []
    if not wrong:
        problem = f"{needs}. The agent has no Decision Requester, so its code is assumed to ask for that many."
        return [note("assumed-rate", problem)]
    timing = timing_for(model.rate, pace.timestep, is_robot=bool(model.joints))
    fix = f"Set Fixed Timestep to {timing.timestep:.6g} under Project Settings > Time, "
    fix += f"and Decision Period to {timing.period} in the Decision Requester."
    if timing.period > LONGEST_PERIOD:
        fix += f" The Inspector's slider ends at {LONGEST_PERIOD}, so set DecisionPeriod from a script."
    if model.joints and timing.timestep < pace.timestep:
        fix += " A robot needs such short physics steps to stay upright."
    who = "the agent makes" if wrong == pace.periods else "some of the agents make"
    problem = " ".join([f"{needs}, but {who} {pace.rates(wrong)}.", *pace.doubts()])
    if pace.scripts:
        return [
            note("assumed-rate", f"{problem} It is assumed that this gives the model's rate.", fix=f"If not: {fix}")
        ]
    return [warning("decision-rate", problem, fix=fix)]


def rate_setting(model: Description, behavior: Behavior | None) -> str:
    """A line for the report, unless the agent's own rate was compared."""
    if model.rate is None or (behavior and behavior.pace):
        return ""
    return f"{model.rate:.4g} a second, as with {timing_for(model.rate, is_robot=bool(model.joints)).settings()}"
