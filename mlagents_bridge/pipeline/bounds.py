"""Whether the spec's action bounds fit what the graph, the checkpoint or the run's settings show of training."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..inference.resolve import Resolver
from ..report import Finding, note, warning
from ..sources.export_settings import TrainedSteps, trained_steps
from ..sources.source import Source
from ..spec.model import Spec
from ..spec.plan import Plan
from ..spec.steps import Clip, Step
from ..spec.writer import describe_step, flow
from ..unity import contract
from ..verify.steps import run_steps

_UNIT_CLIP = Clip((-1.0,), (1.0,))  # the one step of continuous.yaml, which people also copy without a thought
_SB3_LAYERS = ("action_net", "mlp_extractor")  # of PPO and A2C, whose predict clips after the network
_WIDER = 5  # a trained policy meets observations that drive it further than the proof's do
_USUAL = 10  # any policy may give actions of this size


class BoundsEvidence(NamedTuple):
    limits: tuple[float, float]  # of the graph's greedy action; infinite if its last layer sets none
    is_shipped: bool  # whether the spec is a shipped one, unchanged
    settings: TrainedSteps | None


def gather_evidence(given: object, source: Source, spec: Spec, resolver: Resolver, plan: Plan) -> BoundsEvidence:
    head = plan.continuous_head
    limits = [resolver.traced.part(part).limits for part in head.deterministic or head.outputs] if head else [(0, 0)]
    widest, settings = (min(x for x, _ in limits), max(x for _, x in limits)), None
    if head and isinstance(given, (str, os.PathLike)) and not source.actions and not is_for_ml_agents(source):
        settings = trained_steps(source.notes.files[0], source.model, plan.raw_actions, widest)
    return BoundsEvidence(widest, spec.is_shipped, settings)


def judge_bounds(source: Source, plan: Plan, evidence: BoundsEvidence, raw_actions: np.ndarray) -> Finding | None:
    """A warning where the evidence contradicts the spec, and otherwise a note of what was assumed, if anything."""
    if plan.continuous_head is None:
        return None
    own, steps = source.own_steps, plan.continuous_head.then[len(source.own_steps) :]
    ends = np.array([run_steps(np.full(plan.raw_actions, end), own, {}) for end in evidence.limits])
    low, high = float(ends.min()), float(ends.max())
    if settings := evidence.settings:
        if steps == (_UNIT_CLIP,):
            return _clip_against_settings(steps[0], settings, ends)
        reached = np.vstack([_WIDER * raw_actions, np.clip(ends, -_USUAL, _USUAL)])
        if missing := _missing_bounds(steps, settings, np.clip(reached, low, high)):
            return missing
    if steps[:1] == (_UNIT_CLIP,) and max(-low, high) > 1 + 1e-6:
        return _cutting_clip(source, steps[0], low, high, evidence.is_shipped)
    is_known = source.actions or is_for_ml_agents(source)
    return _without_steps(source, low, high) if not is_known and (not steps or evidence.is_shipped) else None


def foresee_bounds(source: Source, plan: Plan, evidence: BoundsEvidence) -> list[Finding]:
    """The judgement before the proof has run, for the description that is part of the bytes to prove."""
    return list(filter(None, [judge_bounds(source, plan, evidence, np.zeros((0, plan.raw_actions)))]))


def is_for_ml_agents(source: Source) -> bool:
    return any(port.name == contract.VERSION_NUMBER for port in source.model.outputs)


def _clip_against_settings(clip: Step, settings: TrainedSteps, ends: np.ndarray) -> Finding | None:
    if np.allclose(_run(ends, settings.steps), _run(ends, [clip])):
        return None
    problem = f"{_what_training_did(settings)}, but {clip.place} clips them to -1..1."
    fix = f"Use this in its place: {_line(settings.steps)}"
    return warning("clip-changes-actions", problem, place=settings.place, fix=fix)


def _missing_bounds(steps: Sequence[Step], settings: TrainedSteps, actions: np.ndarray) -> Finding | None:
    """The spec's other steps may stand for what the environment did next."""
    needs_clip = any(isinstance(step, Clip) for step in settings.steps)
    has_such_a_step = any(isinstance(step, Clip) == needs_clip for step in steps)
    if has_such_a_step or np.allclose(_run(actions, settings.steps), actions):
        return None
    fix = f"Put that first under `then` in a spec: {_line(settings.steps)}"
    return warning(
        "missing-bounds", f"{_what_training_did(settings)}, but the model does not.", place=settings.place, fix=fix
    )


def _what_training_did(settings: TrainedSteps) -> str:
    steps = ", then ".join(map(describe_step, settings.steps))
    return f"training changed the actions ({steps})" if steps else "training did not clip the actions"


def _run(actions: np.ndarray, steps: Sequence[Step]) -> np.ndarray:
    return np.array([run_steps(row, steps, {}) for row in actions])


def _cutting_clip(source: Source, clip: Step, low: float, high: float, is_shipped: bool) -> Finding | None:
    leave_out = "leave out --spec" if is_shipped else "remove the clip"
    if np.isfinite([low, high]).all():
        problem = f"the policy's actions run from {low:.4g} to {high:.4g}, and the clip to -1..1 cuts some off."
        return warning("narrower-clip", problem, place=clip.place, fix=f"To get the actions of training, {leave_out}.")
    if not is_shipped:
        return None
    if not source.actions and _is_sb3_export(source):
        fix = "If they were not, copy the spec and change its clip."
        return note("not-in-graph", "The action bounds in training were -1..1.", fix=fix)
    why = "this checkpoint shows no clip" if source.actions else "this policy does not look like theirs"
    problem = f"this spec clips the actions to -1..1, as PPO and A2C in Stable-Baselines3 need, but {why}."
    fix = f"If training did not clip them, {leave_out}. If it did, say so in a spec of your own: {_line([clip])}"
    return warning("clip-changes-actions", problem, place=clip.place, fix=fix)


def _without_steps(source: Source, low: float, high: float) -> Finding:
    """The model gives the network's actions unchanged."""
    if np.isfinite([low, high]).all():
        problem = f"The action bounds in training were the network's own, {low:.4g}..{high:.4g}."
        return note("not-in-graph", problem, fix="If they were not, add a `rescale` step to a spec.")
    if _is_sb3_export(source):
        problem = "This looks like a Stable-Baselines3 export. Its predict clips the actions, but the model does not."
        fix = (
            "If the action bounds were -1..1, use --spec continuous.yaml. Otherwise put them in a spec of your own, "
            f"such as {_line([Clip((-2,), (2,))])}"
        )
        return warning("missing-bounds", problem, fix=fix)
    return note(
        "not-in-graph", "Training did not clip or scale the actions.", fix="If it did, add that step to a spec."
    )


def _is_sb3_export(source: Source) -> bool:
    graph = source.model.proto.graph
    names = (*source.model.weights, *(tensor.name for tensor in graph.initializer), *(node.name for node in graph.node))
    return any(layer in name for name in names for layer in _SB3_LAYERS)


def _line(steps: Sequence[Step]) -> str:
    return f"`actions: {flow({'continuous': {'then': list(steps)}})}`."
