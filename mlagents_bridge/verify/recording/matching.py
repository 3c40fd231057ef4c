"""Whether a model's actions are the recorded ones.

Most recordings match as closely as the proof demands. One that does not may have been made with coarser arithmetic,
such as a GPU's TF32. What that can do to this very model is measured, and only that much is forgiven.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...report import Progress
from ..judging import allowed_errors
from .episodes import Episodes
from .player import Played, RecordingPlayer

FAR = 0.03  # of an action's size. Only a near-tie or drifting memory can make rounding do more.
_TF32, _FLOAT32 = 2e-3, 1e-5  # several times what each does to a layer's result
_TIES = 0.02  # the largest share of the decisions that can be near-ties
_DRIFT = 0.1  # of the memory's size
_EARLY = 5  # decisions of an episode, in which memory has not drifted yet


class Match(NamedTuple):
    played: np.ndarray
    wrong: np.ndarray
    drifted: np.ndarray  # [steps, agents]: decisions that differ, but that rounding in the memory makes unpredictable
    largest_error: float  # of a continuous action, as a share of its size
    tolerance: float

    @property
    def passes(self) -> bool:
        return not self.wrong.any()


class Matcher(NamedTuple):
    continuous: int  # how many of the actions
    tolerance: float

    def sizes(self, recorded: np.ndarray) -> np.ndarray:
        """What each error is measured against. A discrete action that differs has an error of 1 or more."""
        sizes, count = np.ones_like(recorded), self.continuous
        if count:
            sizes[..., :count] = allowed_errors(recorded[..., :count], 1.0)
        return sizes

    def errors(self, played: np.ndarray, recorded: np.ndarray) -> np.ndarray:
        return np.nan_to_num(np.abs(played - recorded) / self.sizes(recorded), nan=np.inf, posinf=np.inf)

    def match(self, player: RecordingPlayer, episodes: Episodes, progress: Progress | None = None) -> Match:
        played = player.play(episodes, progress)
        errors = self.errors(played.actions, episodes.actions)
        wrong, drifted = errors > self.tolerance, np.zeros_like(episodes.first)
        early = episodes.ages < _EARLY if player.has_memory else np.ones_like(episodes.first)
        far = errors > max(FAR, self.tolerance)
        if wrong.any() and _are_few(far[early]):
            noise = _TF32 if self._is_coarse(played.actions[early], errors[early]) else _FLOAT32
            reach, drifted = self._reach(player, episodes, played, noise)
            drifted &= ~early & wrong.any(-1)
            beyond = ~(np.abs(played.actions - episodes.actions) <= reach)
            wrong &= (beyond if _are_few(far[~drifted]) else beyond | far) & ~drifted[..., None]
        counted = errors[..., : self.continuous][(wrong | ~(far | drifted[..., None]))[..., : self.continuous]]
        largest = float(counted.max(initial=0))
        tolerance = self.tolerance if wrong.any() or largest <= self.tolerance else FAR
        return Match(played.actions, wrong, drifted, largest, tolerance)

    def _is_coarse(self, played: np.ndarray, errors: np.ndarray) -> bool:
        """Coarse arithmetic shows in most continuous actions, except at a bound. Discrete ones cannot show it."""
        free = ((played > played.min(0)) & (played < played.max(0)))[:, : self.continuous]
        return not free.any() or bool(np.mean(errors[:, : self.continuous][free] > _FLOAT32 / 4) > 0.5)

    def _reach(
        self, player: RecordingPlayer, episodes: Episodes, played: Played, noise: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """How far rounding can move each action, and the decisions by which it has moved the memory far."""
        reach, moved = np.zeros_like(played.actions), np.zeros_like(episodes.first)
        limit = _DRIFT * np.abs(played.memory).max(-1, initial=0)
        for coarse in player.play_coarsely(episodes, noise):
            change = np.abs(coarse.actions - played.actions)
            # Of a branch's other actions, only the one that rounding chose is within reach.
            change[..., self.continuous :] *= (coarse.actions == episodes.actions)[..., self.continuous :]
            reach = np.fmax(reach, change)
            moved |= np.abs(coarse.memory - played.memory).max(-1, initial=0) > limit
        for column in np.moveaxis(reach, -1, 0)[: self.continuous]:  # eight plays can all miss by chance
            np.maximum(column, np.median(column[column > 0]) if column.any() else 0, out=column)
        steps = np.arange(len(moved))[:, None]
        last_moved = np.maximum.accumulate(np.where(moved, steps, -1))
        return reach, last_moved >= steps - episodes.ages


def _are_few(far: np.ndarray) -> bool:
    """`far` has a row for each decision."""
    return bool(far.any(-1).sum() <= max(_TIES * len(far), 1))
