"""What deserves a second look in a result that passed the proof. The action bounds are judged in bounds.py."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ..compiler.program import Compiled
from ..report import Finding, note, warning
from ..sources.source import Source
from ..spec.plan import Plan
from ..spec.steps import Normalize, Offset, Scale
from ..text import plain
from ..unity import contract
from .bounds import is_for_ml_agents
from .earlier import second_thoughts
from .wiring import used_feeds


def find_doubts(out: Path, source: Source, plan: Plan, compiled: Compiled) -> Iterator[Finding]:
    yield from _memory(source, plan, compiled)
    yield from second_thoughts(source.model, plan)
    yield from _pixels(compiled)
    yield from _unread(plan)
    yield from _unnormalised(source, plan, compiled)
    if out.suffix.lower() != ".onnx":
        problem = "Unity imports a model only if its name ends in .onnx."
        yield warning("not-named-onnx", problem, place=plain(out.name), fix="Rename the file.")


def _memory(source: Source, plan: Plan, compiled: Compiled) -> Iterator[Finding]:
    if compiled.memory and not plan.episode_start and contract.EPISODE_START_KEY not in source.model.metadata:
        yield warning(
            "memory-leak",
            "The model has memory, and ML-Agents can carry it into the next episode when Decision Period is above 1.",
            fix="Call RequestDecision() in OnEpisodeBegin. Or let the agent observe a flag that is 1 at an episode's "
            "first decision, and name that flag as `episode_start` in the spec.",
        )
    if compiled.hints.samples_continuous and any(name == "previous_action" for name, _ in compiled.memory):
        problem = "previous_action keeps its noise under Deterministic Inference, since a model cannot see that switch."
        yield warning("previous-action-is-sampled", problem, fix="For greedy play, adapt with --no-sample.")


def _pixels(compiled: Compiled) -> Iterator[Finding]:
    for index, scale in compiled.pixel_scales.items():
        if scale < 1 / 100:
            problem = "the policy expects pixels in 0..255, but Unity's are in 0..1, so it sees a nearly black image."
            fix = "Add the step {scale: 255} to that input."
            yield warning("pixels-unscaled", problem, place=contract.sensor_name(index), fix=fix)


def _unread(plan: Plan) -> Iterator[Finding]:
    read = {part.name for feed in used_feeds(plan).values() for part in feed.selections()}
    read |= {plan.episode_start.name} if plan.episode_start else set()
    for name in map(contract.sensor_name, range(len(plan.sensors))):
        if name not in read:
            yield note(
                "sensor-unread", f"{name} is not read by the policy, but the agent must still have it.", place=name
            )


def _unnormalised(source: Source, plan: Plan, compiled: Compiled) -> Iterator[Finding]:
    """A bare network with no normaliser of its own may have had one around it. A checkpoint speaks for itself."""
    feeds = used_feeds(plan).values()
    if source.actions or is_for_ml_agents(source):
        return
    bare = [feed for feed in feeds if not any(isinstance(step, (Normalize, Scale, Offset)) for step in feed.steps())]
    read = {part.name for feed in bare for part in feed.selections()}
    names = [
        contract.sensor_name(i)
        for i, (shape, values) in enumerate(zip(plan.sensors, compiled.hints.ranges, strict=True))
        if len(shape) < 3 and not values.whole.all() and len(set(values.centre[~values.whole].tolist())) == 1
    ]
    if names := [name for name in names if name in read]:
        fix = "If it did, as VecNormalize does, add a `normalize` step to a spec."
        yield note("not-in-graph", f"Training did not normalise {', '.join(names)}.", fix=fix)
