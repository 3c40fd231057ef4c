"""What `adapt` tells the user: the wiring, what to enter in Unity, and what deserves a second look."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..compiler.program import Compiled
from ..report import AdaptReport, Finding, note, warning
from ..sources.source import Source
from ..spec.model import Feed, Selection
from ..spec.plan import Plan
from ..spec.steps import Clip, Step
from ..spec.writer import describe_step
from ..text import plain
from ..unity import contract
from ..unity.targets import Target
from ..verify.proof import Proof
from ..verify.steps import run_steps

if TYPE_CHECKING:
    from ..agents.behavior import Behavior

_MANY = 0.25  # of the actions


def summarize(
    out: Path,
    target: Target,
    source: Source,
    plan: Plan,
    compiled: Compiled,
    proof: Proof,
    behavior: Behavior | None,
    roles: Mapping[str, str],
    findings: Sequence[Finding],
) -> AdaptReport:
    known = behavior is not None and behavior.shapes == plan.sensors
    names = [sensor.name for sensor in behavior.sensors] if behavior and known else [None] * len(plan.sensors)
    inputs = {name: _describe(feed) for name, feed in plan.inputs.items() if name in plan.bindings}
    inputs |= {name: f"memory, from {part}" for name, part in plan.memory.items()}
    used = {*plan.outputs(), *contract.CONSTANTS}
    warnings = [
        *compiled.findings,
        *_memory(source, plan, compiled),
        *_clips(plan, proof, len(source.own_steps)),
        *_pixels(compiled),
        *_unread(plan),
        *_unrecorded(source, plan),
    ]
    if behavior and not known:
        problem = f"The agent's file shows {behavior.summary()}, but the policy's own sizes are used."
        warnings.append(warning("agent-incomplete", problem, fix="Check in Unity that the agent has those sizes."))
    if out.suffix.lower() != ".onnx":
        problem = "Unity imports a model only if its name ends in .onnx."
        warnings.append(warning("not-named-onnx", problem, place=plain(out.name), fix="Rename the file."))
    return AdaptReport(
        findings=tuple(dict.fromkeys((*findings, *warnings))),
        out=str(out),
        source=source.description,
        target=target,
        sensors=tuple({"name": name, "shape": list(shape)} for name, shape in zip(names, plan.sensors, strict=True)),
        continuous=plan.continuous,
        branches=plan.branches,
        memory_size=sum(size for _, size in compiled.memory),
        samples=compiled.hints.samples_continuous or compiled.hints.samples_discrete,
        inputs=inputs,
        actions=_actions(plan),
        dropped_inputs=tuple(port.name for port in source.model.inputs if port.name not in inputs),
        dropped_outputs={port.name: roles.get(port.name) for port in source.model.outputs if port.name not in used},
        decisions_compared=proof.decisions,
        compared_with=proof.against,
        largest_error=proof.largest_error,
        tolerance=proof.tolerance,
    )


def _then(text: str, steps: Sequence[Step]) -> str:
    return " -> ".join([text, *map(describe_step, steps)])


def _describe(feed: Feed | Selection, nested: bool = False) -> str:
    if isinstance(feed, Selection):
        return str(feed)
    parts = " + ".join(_describe(part, len(feed.parts) > 1) for part in feed.parts)
    text = _then(parts or "constant " + ", ".join(f"{n:g}" for n in (feed.constant or ())[:4]), feed.then)
    return f"({text})" if nested and feed.then else text


def _actions(plan: Plan) -> dict[str, str]:
    actions, continuous, discrete = {}, plan.continuous_head, plan.discrete_head
    if continuous:
        actions["continuous"] = _then(" + ".join(map(str, continuous.outputs)), continuous.then)
    if discrete:
        kind = f"{discrete.kind}{', flattened' * discrete.flattened}"
        actions["discrete"] = f"{' + '.join(map(str, discrete.outputs))} ({kind}) -> action masks"
    return actions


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


def _clips(plan: Plan, proof: Proof, own_steps: int) -> Iterator[Finding]:
    """A checkpoint's own clip is known to be right."""
    steps = plan.continuous_head.then if plan.continuous_head else ()
    for i, step in enumerate(steps):
        if isinstance(step, Clip) and i >= own_steps:
            before = np.array([run_steps(raw, steps[:i], {}) for raw in proof.raw_actions])
            share = float(np.mean((before < step.low) | (before > step.high)))
            if share > _MANY:
                problem = f"the step `{describe_step(step)}` changed {share:.0%} of the actions in the proof."
                fix = "That is right if training clipped them to the same bounds. If it did not, correct the step."
                yield warning("clip-changes-actions", problem, place=step.place, fix=fix)


def _pixels(compiled: Compiled) -> Iterator[Finding]:
    for index, scale in compiled.pixel_scales.items():
        if scale < 1 / 100:
            problem = "the policy expects pixels in 0..255, but Unity's are in 0..1, so it sees a nearly black image."
            fix = "Add the step {scale: 255} to that input."
            yield warning("pixels-unscaled", problem, place=contract.sensor_name(index), fix=fix)


def _unread(plan: Plan) -> Iterator[Finding]:
    feeds = [feed for name, feed in plan.inputs.items() if name in plan.bindings]
    read = {part.name for feed in feeds for part in feed.selections()}
    read |= {plan.episode_start.name} if plan.episode_start else set()
    for name in map(contract.sensor_name, range(len(plan.sensors))):
        if name not in read:
            yield note(
                "sensor-unread", f"{name} is not read by the policy, but the agent must still have it.", place=name
            )


def _unrecorded(source: Source, plan: Plan) -> Iterator[Finding]:
    """What a bare network cannot show, unless the spec has a step there, or it was made for ML-Agents."""
    if source.actions or any(port.name == contract.VERSION_NUMBER for port in source.model.outputs):
        return
    head, missing = plan.continuous_head, []
    if head and not head.then:
        missing.append("action bounds")
    if not any(True for feed in plan.inputs.values() for _ in feed.steps()):
        missing += ["an outside normaliser (VecNormalize)", "frame stacking"]
    if missing:
        things = " or ".join(filter(None, [", ".join(missing[:-1]), missing[-1]]))
        yield note(
            "not-in-graph", f"A network does not show {things}.", fix="If training used any, add it to the spec."
        )
