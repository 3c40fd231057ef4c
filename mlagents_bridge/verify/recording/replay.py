"""Play the result on a recording's observations, and hold its actions against the recorded ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...errors import BridgeError, ProofError
from ...graph.model import Model
from ...graph.runtime import RunError
from ...report import Finding, Progress, note
from ...spec.plan import Plan
from ...spec.steps import Clip
from ...text import counted
from ...unity.contract import sensor_name
from ..proof import Comparison
from .action_steps import reached_bounds
from .diagnosis import diagnose, diagnose_width
from .episodes import as_episodes, continuous_width
from .matching import Match, Matcher
from .patterns import action_names
from .player import RecordingPlayer
from .reading import Recording
from .trials import Trials

_FEW = 5  # decisions in which an action has another value than its usual one
_BRIGHT = 32  # an image with larger values is likelier to hold bytes than to be a grid


class Replay(NamedTuple):
    """The arrays are [steps, agents, actions], with the continuous actions first. `first` is [steps, agents]."""

    name: str
    decisions: int
    largest_error: float
    tolerance: float
    recorded: np.ndarray
    played: np.ndarray
    wrong: np.ndarray
    first: np.ndarray
    refusal: BridgeError | None
    findings: tuple[Finding, ...]


def replay(
    recording: Recording,
    comparison: Comparison,
    progress: Progress | None = None,
    *,
    tolerance: float,
    rebuild: Callable[[Plan], Model],
) -> Replay:
    """A mismatch is returned as `refusal`. `rebuild` compiles another plan, so that advice can be tried first."""
    width = continuous_width(recording, comparison.plan)
    episodes = as_episodes(recording, replace(comparison.plan, continuous=width))
    player, matcher = RecordingPlayer(comparison.result, comparison.target), Matcher(width, tolerance)
    trials, refusal, doubts = Trials(comparison, episodes, player, matcher, rebuild), None, []
    with np.errstate(all="ignore"):
        try:
            if width != comparison.plan.continuous:
                raise diagnose_width(recording.name, trials)
            match = matcher.match(player, episodes, progress)
        except RunError as error:
            problem = f"the result does not run on the recorded observations: {error}. Nothing was written."
            raise ProofError(problem, place=recording.name, fix="Check that the recording is of this policy.") from None
        if match.passes:
            doubts = list(_doubts(trials, match))
        else:
            refusal = diagnose(recording.name, trials, match)
    notes = tuple(note("weak-recording", problem, place=recording.name, fix=fix) for problem, fix in doubts)
    figures = (int((~match.drifted).sum()), match.largest_error, match.tolerance)
    return Replay(recording.name, *figures, episodes.actions, match.played, match.wrong, episodes.first, refusal, notes)


def _doubts(trials: Trials, match: Match) -> Iterator[tuple[str, str]]:
    """What a matching recording leaves unconfirmed, and the way to confirm it."""
    episodes, plan = trials.episodes, trials.plan
    actions, longer = episodes.actions[~match.drifted], "Record more decisions, in varied situations."
    if drifted := int(match.drifted.sum()):
        cause = "this policy's memory amplifies rounding until no two computers agree"
        yield f"the check left out {counted(drifted, 'decision')}, because {cause}.", "Record shorter episodes."
    for i, sensor in enumerate(episodes.sensors):
        if sensor.ndim == 5 and sensor.min() >= 0 and _BRIGHT < sensor.max() <= 255:
            problem = f"{sensor_name(i)} has values up to {sensor.max():g}, but Unity's cameras give pixels in 0..1."
            yield problem, "If it is a camera's image, divide it by 255 when you record it."
    if len(actions) < 2 * _FEW:
        yield f"it has only {counted(len(actions), 'decision')}, so a wrong model could match it too.", longer
    elif uniform := list(_uniform(actions, plan)):
        yield f"there is hardly any change in {action_names(plan, uniform)}, so a wrong model could match too.", longer
    elif trials.player.has_memory and episodes.first.all():
        yield "every decision is the first of its episode, so the memory was not checked.", "Record whole episodes."
    elif _has_idle_clip(trials, actions[:, : plan.continuous]):
        fix = "Check that they are the bounds of training."
        yield "no recorded action reaches the bounds of the spec's clip, so they are not confirmed.", fix


def _uniform(actions: np.ndarray, plan: Plan) -> Iterator[int]:
    for i, column in enumerate(actions.T):
        counts = np.unique(column, return_counts=True)[1]
        is_choice = i >= plan.continuous and plan.branches[i - plan.continuous] > 1
        if (i < plan.continuous or is_choice) and len(column) - counts.max() < _FEW:
            yield i


def _has_idle_clip(trials: Trials, actions: np.ndarray) -> bool:
    head = trials.plan.continuous_head
    if not head or not any(isinstance(step, Clip) for step in trials.action_steps):
        return False
    return not reached_bounds(head.then, trials.plan.raw_actions, actions).any()
