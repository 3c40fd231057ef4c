"""Whether a recording was made while the policy drew its actions at random.

Noise is as likely to push an action up as down, whatever was observed, and clips, scales and tanh do not change that.
A wrong observation moves the action in a way that follows from the observation. So the differences count as noise if
nothing predicts them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .episodes import Episodes
from .matching import Match
from .trials import Trials

_DECISIONS = 4000  # that are looked at
_ENOUGH = 100  # differences, below which a wrong observation could pass for noise
_FEATURES = 16  # mixtures of the observed values
_DRAWS = 8
_CHOICES = 8  # of each branch that are looked at


def was_sampled(trials: Trials, match: Match) -> bool:
    steps = slice(math.ceil(_DECISIONS / match.wrong.shape[1]))
    episodes, played, wrong = trials.episodes.part(steps), match.played[steps], match.wrong[steps]
    count, observed = trials.plan.continuous, _features(episodes)
    if not np.isfinite(played).all():
        return False
    if wrong[..., :count].any():
        free = ((played > played.min((0, 1))) & (played < played.max((0, 1))))[..., :count]  # not at a bound
        if not free.any() or wrong[..., :count][free].mean() < 0.9:
            return False
        signs = np.sign(episodes.actions - played)[..., :count] * free
        differences = [(signs[..., i], played[..., i]) for i in range(count)]
    else:
        differences = list(_against_draws(trials, episodes, played))
    is_enough = any(np.count_nonzero(difference) >= _ENOUGH for difference, _ in differences)
    return is_enough and not any(_is_predictable(difference, own, observed) for difference, own in differences)


def _against_draws(trials: Trials, episodes: Episodes, played: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For the greedy choice and for each other: whether it was recorded, less how often the model draws it."""
    plan = trials.plan
    player = trials.player_of(replace(plan, sample=True))
    if player is None:
        return
    draws = np.array([player.sample(episodes, seed) for seed in range(_DRAWS)])
    for branch, size in enumerate(plan.branches):
        recorded, greedy = (actions[..., plan.continuous + branch] for actions in (episodes.actions, played))
        for choice in (greedy, *range(min(size, _CHOICES))):
            yield (recorded == choice) - (draws[..., branch] == choice).mean(0), greedy == choice


def _features(episodes: Episodes) -> np.ndarray:
    random, total = np.random.default_rng(0), np.zeros((episodes.first.size, _FEATURES))
    for sensor in episodes.sensors:
        values = sensor.reshape(episodes.first.size, -1)
        weights = random.standard_normal((values.shape[1], _FEATURES), np.float32) / (values.std(0)[:, None] + 1e-3)
        total += values @ weights
    return np.nan_to_num(total - total.mean(0), posinf=0, neginf=0)


def _is_predictable(difference: np.ndarray, own: np.ndarray, observed: np.ndarray) -> bool:
    """A score test: for noise, `explained` is chi-squared. The limit is passed about once in 100,000 times."""
    before = np.concatenate([np.zeros_like(difference[:1]), difference[:-1]])
    known = np.column_stack([np.ones(difference.size), own.ravel(), before.ravel(), observed])
    scores = known * difference.reshape(-1, 1)
    weights, _, rank, _ = np.linalg.lstsq(scores, np.ones(len(scores)), rcond=1e-6)
    explained = (scores @ weights).sum()
    return bool(explained > rank + 6 * math.sqrt(2 * rank) + 6)
