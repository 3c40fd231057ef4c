"""Say how the result differs from the recording, and why."""

from __future__ import annotations

import numpy as np

from ...errors import RecordingError
from ...spec.steps import Clip
from ...spec.writer import flow
from ...text import counted
from .action_steps import fit_steps, reached_bounds
from .guesses import Cause, before_own_steps, proven_cause
from .matching import Match
from .patterns import action_names, likely_cause
from .sampling import was_sampled
from .trials import Trials

_SAMPLED = Cause(
    "The recorded actions scatter at random around the model's, as in a recording made while sampling.",
    "Record the greedy policy: pass deterministic=True, or take the mean or the best action.",
)


def diagnose(name: str, trials: Trials, match: Match) -> RecordingError:
    """Causes that can be tried come first."""
    cause = _other_action_steps(trials) if match.wrong[..., : trials.plan.continuous].any() else None
    cause = cause or proven_cause(trials) or (_SAMPLED if was_sampled(trials, match) else likely_cause(trials, match))
    wrong = match.wrong.any(-1)
    step, agent, action = where = tuple(np.argwhere(match.wrong)[0].tolist())
    lines = (
        f"the model acts differently in {wrong.sum():,} of {wrong.size:,} recorded decisions, so nothing was written.",
        f"At step {step}{f' of agent {agent}' if wrong.shape[1] > 1 else ''}, {action_names(trials.plan, [action])} is "
        f"{match.played[where]:.6g}, and the recording has {trials.episodes.actions[where]:.6g}.",
        cause.found,
    )
    return RecordingError("\n".join(lines), "recording-mismatch", place=name, fix=cause.fix)


def diagnose_width(name: str, trials: Trials) -> RecordingError:
    """For a recording with another number of continuous actions. A `reorder` can leave some out, or repeat some."""
    recorded = counted(trials.matcher.continuous, "continuous action")
    problem = f"continuous has the wrong shape. It holds {recorded}, and the model has {trials.plan.continuous}."
    if cause := _other_action_steps(trials):
        return RecordingError(f"{problem}\n{cause.found}", place=name, fix=cause.fix)
    fix = "Check that the recording is of this policy, and that actions.continuous.from names only the action."
    return RecordingError(problem, place=name, fix=fix)


def _other_action_steps(trials: Trials) -> Cause | None:
    """The steps after the network with which the model, built again, repeats the recording."""
    plan, count = trials.plan, trials.matcher.continuous
    bare = trials.player_of(trials.with_action_steps((), plan.raw_actions)) if trials.action_steps else trials.player
    if bare is None:
        return None
    raw = bare.play(trials.episodes).actions[..., : plan.raw_actions]
    recorded = trials.episodes.actions[..., :count]
    # Memory can amplify rounding, so the later decisions of an episode are not always exact.
    for rows in (trials.episodes.ages >= 0, *([trials.episodes.ages < 10] if bare.has_memory else [])):
        steps = fit_steps(raw[rows], recorded[rows], trials.action_steps)
        if steps is not None and trials.passes_with(trials.with_action_steps(steps, count)):
            break
    else:
        return None
    lines = [
        "Put them in your spec, in place of any `then` there. If you have no spec of your own, save these lines as "
        "spec.yaml, and pass --spec spec.yaml.",
        f"actions:\n  continuous:\n    then: {flow(steps)}",
    ]
    if any(isinstance(step, Clip) for step in steps) and not reached_bounds(steps, raw.shape[-1], recorded[rows]).all():
        lines.append("The recording does not reach every bound of the clip, so compare them with those of training.")
    if count != plan.continuous:
        lines.append(f"The agent then has {counted(count, 'continuous action')}. Say so wherever the spec gives that.")
    if not steps:
        lines.append("But if the environment applies your steps itself, keep them, and record the actions after them.")
    elif before_own_steps(trials):
        lines.append("But if you recorded the network's own actions, record those that the environment gets instead.")
    found = "With the steps below" if steps else "With no steps"
    return Cause(f"{found} after the network, the model repeats every decision.", "\n".join(lines))
