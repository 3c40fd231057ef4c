"""Play the result on a recording's observations, and hold its actions against the recorded ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...errors import BridgeError, ProofError
from ...graph.model import Model
from ...graph.runtime import RunError
from ...report import Finding, Progress, note
from ...spec.plan import Plan
from ...spec.steps import Clip
from ...text import counted
from ..proof import Comparison
from ..steps import run_steps
from .diagnosis import diagnose
from .episodes import Episodes, as_episodes
from .matching import Match, Matcher
from .player import RecordingPlayer
from .reading import Recording
from .trials import Trials

_FEW = 5  # different values of an action, or choices other than the usual one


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
    episodes = as_episodes(recording, comparison.plan)
    player = RecordingPlayer(comparison.result, comparison.target)
    matcher = Matcher(comparison.plan.continuous, tolerance)
    refusal, doubts = None, []
    with np.errstate(all="ignore"):
        try:
            match = matcher.match(player, episodes, progress)
        except RunError as error:
            problem = f"the result does not run on the recorded observations: {error}. Nothing was written."
            raise ProofError(problem, place=recording.name, fix="Check that the recording is of this policy.") from None
        if match.passes:
            doubts = list(_doubts(comparison, episodes, match, player.has_memory))
        else:
            refusal = diagnose(recording.name, Trials(comparison, episodes, player, matcher, rebuild), match)
    return Replay(
        recording.name,
        int((~match.drifted).sum()),
        match.largest_error,
        match.tolerance,
        episodes.actions,
        match.played,
        match.wrong,
        episodes.first,
        refusal,
        tuple(note("weak-recording", problem, place=recording.name, fix=fix) for problem, fix in doubts),
    )


def _doubts(comparison: Comparison, episodes: Episodes, match: Match, has_memory: bool) -> Iterator[tuple[str, str]]:
    """What a matching recording leaves unconfirmed, and the way to confirm it."""
    actions, plan = episodes.actions[~match.drifted], comparison.plan
    longer = "Record more decisions, in varied situations."
    if drifted := int(match.drifted.sum()):
        cause = "this policy's memory amplifies rounding until no two computers agree"
        yield f"the check left out {counted(drifted, 'decision')}, because {cause}.", "Record shorter episodes."
    if len(actions) < 2 * _FEW:
        yield f"it has only {counted(len(actions), 'decision')}, so a wrong model could match it too.", longer
    elif uniform := list(_uniform(actions, plan)):
        names = ", ".join(uniform[:3]) + (f" and {len(uniform) - 3} more" if len(uniform) > 3 else "")
        yield f"there is hardly any change in {names}, so a wrong model could match that too.", longer
    elif has_memory and episodes.first.all():
        yield "every decision is the first of its episode, so the memory was not checked.", "Record whole episodes."
    elif _has_idle_clip(comparison, actions[:, : plan.continuous]):
        fix = "Check that they are the bounds of training."
        yield "no recorded action reaches the bounds of the spec's clip, so they are not confirmed.", fix


def _uniform(actions: np.ndarray, plan: Plan) -> Iterator[str]:
    for i, column in enumerate(actions.T):
        counts = np.unique(column, return_counts=True)[1]
        if i < plan.continuous and len(counts) < _FEW:
            yield f"continuous action {i}"
        if i >= plan.continuous and plan.branches[i - plan.continuous] > 1 and len(column) - counts.max() < _FEW:
            yield f"branch {i - plan.continuous}"


def _has_idle_clip(comparison: Comparison, actions: np.ndarray) -> bool:
    steps = comparison.plan.continuous_head.then if comparison.plan.continuous_head else ()
    if not any(isinstance(step, Clip) for step in steps[comparison.own_steps :]):
        return False
    bounds = [run_steps(np.full(comparison.plan.raw_actions, end), steps, {}) for end in (-1e30, 1e30)]
    return not any(np.isclose(actions, bound, rtol=1e-3).any() for bound in bounds)
