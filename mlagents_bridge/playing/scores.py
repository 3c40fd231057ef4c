"""The returns of a run, and the counting of episodes."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..errors import AgentError
from ..report import Finding, Report

ProgressCallback = Callable[[str, int, int], None]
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


class Tally:
    """Counts the first episodes to begin. With several agents, the first to end would be the shortest ones."""

    def __init__(self, episodes: int, max_steps: int, progress: ProgressCallback | None) -> None:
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
            raise AgentError(f"The environment gave a reward of {reward}, so there is no return.", "bad-environment")
        if agent in self._running:
            self._running[agent].total += reward

    def asked(self, agent: int, reward: float) -> None:
        """A Unity agent's request for a decision, which brings the reward earned since its last one."""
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
        """End the count of an episode that has reached the limit."""
        episode = self._running.get(agent)
        if episode is None or episode.length < self.max_steps:
            return False
        self._cut += episode.counted
        self.ended(agent)
        return True

    def report(self, *findings: Finding) -> PlayReport:
        if self._cut:
            message = (
                f"{self._cut} of {self._wanted} episodes had not ended after {self.max_steps} decisions, and their "
                "return is counted up to there. --max-steps (max_steps in Python) sets the limit."
            )
            findings += (Finding("warning", "episode-cut", message),)
        returns = tuple(episode.total for episode in self._counted)
        return PlayReport(findings, returns, tuple(episode.length for episode in self._counted))

    def _show(self) -> None:
        if self._progress:
            self._progress("Episodes", self.finished, self._wanted)
