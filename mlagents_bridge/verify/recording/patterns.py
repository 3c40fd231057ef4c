"""What the pattern of the wrong decisions says about their cause, when no change could be shown to cure them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...spec.plan import Plan
from .guesses import Cause
from .matching import FAR, Match
from .trials import Trials

_SAMPLED = "The recording was made while sampling or exploring. Record the greedy policy (deterministic=True)."
_NORMALISER = (
    "Training normalised the observations, as VecNormalize does, and the model has no statistics or those of another "
    "run or time. Give the right ones in the spec: as a `normalize` step, or for a checkpoint as checkpoint.normalize."
)
_FROM_THE_START = (
    _NORMALISER,
    "A wrapper scaled, reordered or stacked the observations, and the spec lacks that step.",
    "The recording holds the observations after such a wrapper, and not as Unity gives them.",
    "The recording is of another checkpoint, or the spec takes the action from the wrong output.",
    _SAMPLED,
)
_UNMASKED = "Actions were masked, and the recording lacks `action_masks`."
_UNMARKED = "The recording does not mark where each episode starts. Save that as `first`."
_SMOOTHED = "The actions were smoothed or delayed after the policy. The Unity agent must do that itself."
_OF_MEMORY = (
    "Stacked frames are in another order or number than in training. The step `history` puts the oldest first.",
    "`memory` in the spec pairs an input with the wrong output.",
    "Training fed back another previous action, such as the one after the clip or the scale.",
    _UNMARKED,
    _SMOOTHED,
)
_CLIPPED = "Training clipped large observations, or clipped them at another bound. Check the clip of the input."


def action_names(plan: Plan, columns: Sequence[int]) -> str:
    names = [f"continuous action {i}" if i < plan.continuous else f"branch {i - plan.continuous}" for i in columns]
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def likely_cause(trials: Trials, match: Match) -> Cause:
    return _shifted(trials, match) or _renumbered(trials, match) or _some_actions(trials, match) or _when(trials, match)


def _likely(found: str, *causes: str) -> Cause:
    return Cause(found, "\n- ".join(["The likely causes are:", *causes]))


def _shifted(trials: Trials, match: Match) -> Cause | None:
    own, recorded, within = match.played, trials.episodes.actions, ~trials.episodes.first[1:]
    if within.sum() < 10:
        return None
    errors = trials.matcher.errors
    now = np.mean(errors(own, recorded).max(-1) > FAR / 10)
    fix = "Save each observation before env.step, with the action that it led to."
    for played, saved, when in ((own[:-1], recorded[1:], "after"), (own[1:], recorded[:-1], "before")):
        if np.mean(errors(played, saved).max(-1)[within] > FAR / 10) < now / 10:
            delay = " If training delayed the actions, record them before the delay." if when == "after" else ""
            return Cause(f"Its actions are those that were recorded one step {when}.", fix + delay)
    return None


def _renumbered(trials: Trials, match: Match) -> Cause | None:
    """Each recorded branch is one of the model's, or has its choices under other numbers."""
    count, lines = trials.plan.continuous, []
    recorded, played = (
        x.reshape(-1, x.shape[-1])[:, count:].astype(int) for x in (trials.episodes.actions, match.played)
    )
    if match.wrong[..., :count].any():
        return None
    for branch in np.flatnonzero(match.wrong[..., count:].any((0, 1))):
        for own in sorted(range(played.shape[1]), key=lambda own: own != branch):
            pairs, counts = np.unique(np.c_[played[:, own], recorded[:, branch]], axis=0, return_counts=True)
            is_one_to_one = all(len(set(side)) == len(pairs) for side in pairs.T.tolist())
            if is_one_to_one and counts.sum() - counts.max() >= len(pairs) + 5:
                ours, theirs = pairs.T[:, :12].tolist()
                lines.append(f"When its branch {own} chooses {ours}, the recorded branch {branch} has {theirs}.")
                break
        else:
            return None
    fix = (
        "If the branches are in another order, list their outputs in Unity's order under actions.discrete.from. "
        "If a wrapper renumbered the choices, do that in OnActionReceived, and record them before the wrapper."
    )
    return Cause(" ".join(lines), fix)


def _some_actions(trials: Trials, match: Match) -> Cause | None:
    """A continuous action that varies and always agrees shows that the network saw the right observations."""
    is_wrong, plan = match.wrong.max((0, 1)), trials.plan
    if not any(len(np.unique(match.played[..., i])) > 10 for i in np.flatnonzero(~is_wrong[: plan.continuous])):
        return None
    return _likely(
        f"It differs only in {action_names(plan, np.flatnonzero(is_wrong).tolist())}, so the observations are right.",
        "A wrapper did something to those actions that no step can, such as rounding them. The Unity agent must do "
        "that itself, and the recording must hold the actions before it.",
        "The spec takes those actions from the wrong output.",
        *([_UNMASKED] if is_wrong[plan.continuous :].any() else []),
        _SAMPLED,
    )


def _when(trials: Trials, match: Match) -> Cause:
    wrong, first, ages = match.wrong.max(-1), trials.episodes.first, trials.episodes.ages
    remembers, is_continuous = trials.player.has_memory, bool(trials.plan.continuous)

    def spares(part: np.ndarray) -> bool:
        """Whether these decisions are all right, and that is no luck."""
        if not part.any() or wrong[part].any():
            return False
        return bool((1 - wrong[~part].mean()) ** part.sum() < (0.5 if is_continuous else 0.01))

    last, opening = int(ages[wrong].max()), first.cumsum(0) == 1
    if remembers and spares(opening):
        found = "It is right in the first episode, and differs only after a new one has started."
        return _likely(found, "Training did not clear all of its memory or history there.", "`first` is misplaced.")
    if remembers and spares(~opening):
        found = "It differs only in each agent's first episode."
        return _likely(found, "The recording starts in the middle of an episode. Start it right after a reset.")
    if last < 16 and wrong[ages <= last].mean() > 0.25 and spares(ages > last):
        span = f"first {last + 1} decisions" if last else "first decision"
        cause = "Training started its stacked frames or its memory with other values. Unity starts with zeros."
        return _likely(f"It differs only in the {span} of an episode.", cause)
    if spares(first):
        found = f"It is right when an episode starts, and differs only later, from decision {ages[wrong].min() + 1} on."
        lost = "The policy had memory or saw its previous action, and the model does not carry that along."
        return _likely(found, *(_OF_MEMORY if remembers else (lost, _SMOOTHED)), _CLIPPED, _NORMALISER)
    if wrong.mean() < 0.2:
        masks = [_UNMASKED] if trials.plan.branches and trials.episodes.masks.all() else []
        starts = [_UNMARKED] if remembers else []
        return _likely("It is right in most decisions.", _SAMPLED, *starts, _NORMALISER, *masks, _CLIPPED)
    if not wrong[first].any():
        return _likely("The differences follow no pattern.", *_FROM_THE_START, *(_OF_MEMORY if remembers else ()))
    return _likely(
        "It differs from the first decision on, and no step after the network explains that.", *_FROM_THE_START
    )
