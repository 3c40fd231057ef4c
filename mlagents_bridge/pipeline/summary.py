"""Gather what `adapt` did and found into its report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..compiler.program import Compiled
from ..report import AdaptReport, Finding
from ..sources.source import Source
from ..spec.plan import Plan
from ..unity import contract
from ..unity.description import Description
from ..unity.engines import played_versions
from ..unity.targets import RELEASES, Target
from ..verify.proof import Proof
from .decision_rate import rate_setting
from .earlier import further_steps, still_true
from .note_kinds import ASSUMED, BAKED_IN, SETTLED_BY_A_RECORDING
from .wiring import action_lines, input_lines, wiring_of

if TYPE_CHECKING:
    from ..agents.behavior import Behavior
    from ..verify.recording.replay import Replay


class Adaptation(NamedTuple):
    """A result that passed the proof, with all that is known of it."""

    data: bytes
    target: Target
    source: Source
    roles: Mapping[str, str]  # of the source's outputs
    plan: Plan
    compiled: Compiled
    proof: Proof
    replay: Replay | None
    findings: Sequence[Finding]
    description: Description


def summarize(out: Path, done: Adaptation, behavior: Behavior | None) -> AdaptReport:
    source, plan, proof, replay = done.source, done.plan, done.proof, done.replay
    known = behavior is not None and behavior.shapes == plan.sensors
    names = [sensor.name for sensor in behavior.sensors] if behavior and known else [None] * len(plan.sensors)
    inputs, used = input_lines(plan), {*plan.outputs(), *contract.CONSTANTS, *contract.OLD_CONSTANTS}
    findings = _unsettled(done.findings, replay)
    notes = [finding for finding in findings if finding.level == "note"]
    earlier = still_true(source.model, plan)
    baked_in = [note.message for note in notes if note.code in BAKED_IN]
    return AdaptReport(
        findings=findings,
        out=str(out),
        source=source.description,
        target=done.target,
        sensors=tuple({"name": name, "shape": list(shape)} for name, shape in zip(names, plan.sensors, strict=True)),
        continuous=plan.continuous,
        branches=plan.branches,
        memory_size=sum(size for _, size in done.compiled.memory),
        samples=done.compiled.hints.samples_continuous or done.compiled.hints.samples_discrete,
        inputs=inputs,
        actions=action_lines(plan),
        dropped_inputs=tuple(port.name for port in source.model.inputs if port.name not in inputs),
        dropped_outputs={x.name: done.roles.get(x.name) for x in source.model.outputs if x.name not in used},
        decisions_compared=proof.decisions,
        compared_with=proof.against,
        largest_error=proof.largest_error,
        tolerance=proof.tolerance,
        left_out={why: count for count, why in proof.left_out},
        checked_against="recording" if replay else "predict" if source.predict else "network",
        recording=_figures(replay) if replay else None,
        baked_in=(*earlier.baked_in, *baked_in, *further_steps(plan, len(source.own_steps))),
        assumed=(*(() if _is_confirmed(replay) else earlier.assumed), *(x.message for x in notes if x.code in ASSUMED)),
        _wiring=wiring_of(plan),
        _rate=rate_setting(done.description, behavior),
        _releases=RELEASES[done.target],
        _played=played_versions(done.target),
    )


def _is_confirmed(replay: Replay | None) -> bool:
    """A recording is better evidence than any guess, unless it is too short or too uniform to tell."""
    return bool(replay and not replay.refusal and all(one.code != "weak-recording" for one in replay.findings))


def _unsettled(findings: Sequence[Finding], replay: Replay | None) -> tuple[Finding, ...]:
    settled = SETTLED_BY_A_RECORDING if _is_confirmed(replay) else ()
    return tuple(dict.fromkeys(finding for finding in findings if finding.code not in settled))


def _figures(replay: Replay) -> dict[str, object]:
    return {key: getattr(replay, key) for key in ("name", "decisions", "largest_error", "tolerance")}
