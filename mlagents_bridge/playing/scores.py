"""Count the episodes of a run, and report their returns."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass
from typing import Any

from ..errors import AgentError
from ..report import Finding, Progress, Report, warning

MAX_STEPS = 10_000  # decisions in one episode, unless the caller or the environment sets a limit


@dataclass(frozen=True)
class PlayReport(Report):
    """The return of each episode and its length in decisions, in the order in which the episodes began."""

    returns: tuple[float, ...] = ()
    lengths: tuple[int, ...] = ()

    @property
    def mean(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def std(self) -> float:
        """The standard deviation over the episodes played, as Stable-Baselines3 and numpy give it."""
        return statistics.pstdev(self.returns)

    def to_dict(self) -> dict[str, Any]:
        scores = {"mean": self.mean, "std": self.std, "returns": list(self.returns), "lengths": list(self.lengths)}
        return {**super().to_dict(), **scores}


@dataclass
class _Episode:
    counted: bool
    total: float = 0.0
    length: int = 0


class EpisodeCounter:
    """Counts the episodes that begin first. With several agents, those that end first would be the shortest."""

    def __init__(self, episodes: int, max_steps: int, progress: Progress | None) -> None:
        self.max_steps = max_steps
        self.finished = self.decisions = 0  # of the episodes that count
        self._wanted, self._progress = episodes, progress
        self._counted: list[_Episode] = []
        self._running: dict[int, _Episode] = {}
        self._cut = 0

    @property
    def complete(self) -> bool:
        return self.finished == self._wanted

    def decided(self, agent: int) -> None:
        if agent not in self._running:
            self._running[agent] = _Episode(counted=len(self._counted) < self._wanted)
            if self._running[agent].counted:
                self._counted.append(self._running[agent])
        self._running[agent].length += 1
        self.decisions += self._running[agent].counted
        self._show()

    def rewarded(self, agent: int, reward: float) -> None:
        if not math.isfinite(reward):
            problem = f"The environment gave a reward of {reward}, so no return can be computed."
            raise AgentError(problem, "bad-environment", fix="Correct the environment's reward.")
        if agent in self._running:
            self._running[agent].total += reward

    def asked(self, agent: int, reward: float) -> None:
        """Count a Unity agent's request for a decision. `reward` is what it has earned since its last request."""
        starting = agent not in self._running
        if not starting:
            self.rewarded(agent, reward)
            self.cut_if_too_long(agent)
        self.decided(agent)
        if starting:
            self.rewarded(agent, reward)

    def ended(self, agent: int) -> None:
        episode = self._running.pop(agent, None)
        if episode is not None and episode.counted:
            self.finished += 1
            self._show()

    def cut_if_too_long(self, agent: int) -> bool:
        """Stop counting the agent's episode if it has reached `max_steps`."""
        episode = self._running.get(agent)
        if episode is None or episode.length < self.max_steps:
            return False
        self._cut += episode.counted
        self.ended(agent)
        return True

    def report(self, *findings: Finding) -> PlayReport:
        if self._cut:
            problem = f"{self._cut} of {self._wanted} episodes were cut off after {self.max_steps} decisions."
            fix = "To count their whole return, raise --max-steps (max_steps in Python)."
            findings += (warning("episode-cut", problem, fix=fix),)
        returns = tuple(episode.total for episode in self._counted)
        return PlayReport(findings, returns, tuple(episode.length for episode in self._counted))

    def _show(self) -> None:
        if self._progress:
            self._progress("Episodes", self.finished, self._wanted)
