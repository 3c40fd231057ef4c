"""`previous_action` for a checkpoint: the action as the framework handed it to the environment."""

from __future__ import annotations

from dataclasses import replace

from ..report import Finding
from ..spec.model import PREVIOUS_ACTION, Feed, Selection, Spec
from ..spec.steps import Clip, Reorder, Rescale, Step
from .policy import Actions


def wire_previous_action(spec: Spec, actions: Actions) -> tuple[Spec, tuple[Finding, ...]]:
    """Memory keeps the action before any step, so the framework's own clip or tanh is done again on the way back."""
    own = actions.continuous.then if actions.continuous else ()
    uses = [part for feed in spec.inputs.values() for part in feed.selections() if part.name == PREVIOUS_ACTION]
    if not own or not uses:
        return spec, ()

    def wired(part: Selection | Feed) -> Selection | Feed:
        if isinstance(part, Feed):
            return within(part)
        if part.name != PREVIOUS_ACTION:
            return part
        columns = tuple(range(actions.size)[part.start : part.stop])
        if not columns or max(abs(end or 0) for end in (part.start, part.stop)) > actions.size:
            return part  # a bad slice, which is explained later
        cut = () if part.whole else (Reorder(columns, place=part.place),)
        return Feed((Selection(PREVIOUS_ACTION, place=part.place),), (*own, *cut), place=part.place)

    def within(feed: Feed) -> Feed:
        return replace(feed, parts=tuple(map(wired, feed.parts)))

    message = (
        f"{uses[0].place}: at an episode's first decision, previous_action is not zeros here, but the action that the "
        "framework makes of zeros, since its bounds do not lie evenly round 0. If training had zeros, let the agent "
        "observe its last action instead."
    )
    findings = () if all(map(_keeps_zero, own)) else (Finding("warning", "first-previous-action", message),)
    return replace(spec, inputs={name: within(feed) for name, feed in spec.inputs.items()}), findings


def _keeps_zero(step: Step) -> bool:
    if isinstance(step, Clip):
        return max(step.low) <= 0 <= min(step.high)
    return not isinstance(step, Rescale) or step.low == tuple(-high for high in step.high)
