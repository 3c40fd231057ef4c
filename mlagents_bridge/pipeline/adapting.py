"""Read the source, infer a plan, compile it, verify the very bytes of the result, and write them."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import onnx

from ..compiler.export import labelled
from ..compiler.program import Compiled, compile_policy
from ..errors import BridgeError, ProofError, SpecError
from ..files.writing import check_destination, write_atomically
from ..graph.builder import serialize
from ..graph.model import Model
from ..inference.resolve import Resolver
from ..report import AdaptReport, Progress, refusal
from ..report.wording import finding_text
from ..sources.source import Source
from ..spec.plan import Plan
from ..unity import contract
from ..unity.description import Description
from ..unity.targets import Target
from ..verify.proof import Comparison, prove
from ..verify.result import check_result
from .bounds import foresee_bounds, gather_evidence, judge_bounds
from .decision_rate import compare_rates
from .describing import make_description
from .destination import check_out
from .devices import judge_devices
from .doubts import find_doubts
from .earlier import changes_nothing
from .html_file import check_page, write_page
from .note_kinds import SETTLED_BY_A_RECORDING
from .options import Options, SpecLike, choose_target, read_options
from .robot_model import doubt_terms, read_policy, with_robot, with_robot_hint
from .summary import Adaptation, summarize

if TYPE_CHECKING:
    from ..verify.recording.reading import Recording

_LARGE_FILE = 10_000_000  # bytes
_YOUNG_OBJECTS = 200_000  # that may be made between two collections of garbage
_STRICT = "Nothing was written, because --strict allows no warning."


class Checks(NamedTuple):
    """The arguments of `adapt` that leave the model as it is."""

    against: str | os.PathLike[str] | None = None
    strict: bool = False
    html: str | os.PathLike[str] | None = None


def adapt(
    source: object,
    out: str | os.PathLike[str],
    spec: SpecLike = None,
    *,
    agent: object = None,
    behavior: str | None = None,
    target: str | None = None,
    sample: bool | None = None,
    against: str | os.PathLike[str] | None = None,
    strict: bool = False,
    html: str | os.PathLike[str] | None = None,
    robot: str | os.PathLike[str] | None = None,
) -> AdaptReport:
    """Write `out`, a model that ML-Agents plays as `source` acts in Python.

    `source` is the path of an ONNX file or checkpoint, a ModelProto, a Stable-Baselines3 model or a torch module.
    `spec` is a path, the name of a shipped spec, a dictionary or a Spec; the other arguments win over it.
    `agent` is the path of a prefab, scene, .demo, working model or Unity project, or a BehaviorSpec of mlagents-envs.
    `against` is the path of a recording whose decisions the result must repeat. With `strict`, a warning is a refusal.
    `html` is the path of a web page to write the report to.
    `robot` is the path of an MJCF or URDF file, and makes the result a robot model.
    A refusal raises BridgeError and leaves `out` as it was.
    """
    options = read_options(spec, agent, behavior, target, sample, robot)
    with _fewer_collections():
        return run_adapt(source, out, options, Checks(against, strict, html))


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """As in the command. A graph has many objects and few cycles, and a full collection visits every one."""
    first, *others = gc.get_threshold()
    if not 0 < first < _YOUNG_OBJECTS:  # the caller's own choice, or that of a call in another thread
        yield
        return
    gc.set_threshold(_YOUNG_OBJECTS, *others)
    try:
        yield
    finally:
        gc.set_threshold(first, *others)


def run_adapt(
    given: object, typed: str | os.PathLike[str], options: Options, checks: Checks, progress: Progress | None = None
) -> AdaptReport:
    out, recording = Path(typed), None
    check_out(typed, given, [*options.files, *([] if checks.against is None else [Path(checks.against)])])
    if checks.html is not None:
        check_page(checks.html, out)
    if checks.against is not None:
        from ..verify.recording.reading import read_recording

        recording = read_recording(Path(checks.against))
    done = _build(given, out, options, recording, progress)
    report = summarize(out, done, options.behavior)
    if error := _refusal(report, done, checks.strict):
        if checks.html is not None:
            cause = (done.replay and done.replay.refusal) or BridgeError(_STRICT, "strict")  # without the warnings
            write_page(Path(checks.html), replace(report, findings=(refusal(cause), *report.findings)), done.replay)
        raise error
    write_atomically(out, done.data)
    return report if checks.html is None else write_page(Path(checks.html), report, done.replay)


def _build(
    given: object, out: Path, options: Options, recording: Recording | None, progress: Progress | None
) -> Adaptation:
    target, findings = choose_target(options.spec, out)
    source, resolver, plan = _resolve(given, options, progress)
    check_destination(out, source.notes.files)
    findings = [*options.findings, *findings, *source.findings, *resolver.findings, *options.compare(plan)]
    roles = {role.output.name: role.kind for role in resolver.roles}
    evidence = gather_evidence(given, source, options.spec, resolver, plan)
    spec, of_policy = resolver.spec, [*source.findings, *resolver.findings]
    del resolver  # its trace may hold copies of the weights

    compiled = compile_policy(source.model, plan, target, progress)
    doubts = [*find_doubts(out, source, plan, compiled), *doubt_terms(spec, compiled.hints.ranges)]
    of_policy += [*compiled.findings, *foresee_bounds(source, plan, evidence), *doubts]
    description = make_description(source, spec, plan, options.behavior, of_policy)
    data = _to_bytes(source, compiled, plan, target, description)
    compiled = compiled._replace(model=Model(onnx.ModelProto(), {}))  # from here on, only `data` counts
    written = _read_back(data)
    _check_rules(written, plan, target)
    recorded = options.behavior.observations if options.behavior and options.behavior.shapes == plan.sensors else ()
    comparison = Comparison(
        source.model, written, plan, compiled.hints, target, recorded, source.predict, len(source.own_steps)
    )
    proof, replayed = prove(comparison, progress), None
    if recording is not None:
        from ..verify.recording.replay import replay

        rebuild = partial(_compile_again, source.model, target)
        replayed = replay(recording, comparison, progress, tolerance=proof.tolerance, rebuild=rebuild)

    findings += [*compiled.findings, *proof.findings, *(replayed.findings if replayed else ())]
    findings += filter(None, [judge_bounds(source, plan, evidence, proof.raw_actions)])
    findings += [*doubts, *compare_rates(description, options.behavior), *compiled.costs]
    findings += judge_devices(written.proto, options.behavior, options.release or target)
    return Adaptation(data, target, source, roles, plan, compiled, proof, replayed, findings, description)


def _refusal(report: AdaptReport, done: Adaptation, strict: bool) -> BridgeError | None:
    """A refusal is all that the user gets to see, so it takes along the warnings that bear on it."""
    warnings = [finding for finding in report.findings if finding.level == "warning"]
    if done.replay and (error := done.replay.refusal):
        related = [finding_text(one) for one in warnings if one.code in SETTLED_BY_A_RECORDING]
        related += [one.message for one in report.findings if one.code == "chain"]  # it rests on the spec alone
        if related:
            fix = "\n".join([error.fix, "This may be the cause:", *related])
            return BridgeError(error.problem, error.code, place=error.place, fix=fix)
        return error
    if strict and warnings:
        problem = "\n".join([_STRICT, *map(finding_text, warnings)])
        return BridgeError(problem, "strict", fix="Follow each warning's advice, or leave out --strict.")
    return None


def _resolve(given: object, options: Options, progress: Progress | None) -> tuple[Source, Resolver, Plan]:
    """With the first of the agent's possible sizes that fits the policy."""
    source = noted = None
    for spec in options.attempts():
        try:
            if source is None or source.depends_on_agent:
                source = read_policy(given, spec)
            noted, spec = with_robot(source, spec)
            resolver = Resolver(noted, spec, progress)
            return noted, resolver, resolver.resolve()
        except SpecError as error:
            last = error
    raise with_robot_hint(last, noted)


def _to_bytes(source: Source, compiled: Compiled, plan: Plan, target: Target, description: Description) -> bytes:
    """Our own result keeps its graph if it needs no change, so that adapting it again does not make it grow."""
    is_finished = changes_nothing(source.model, plan) and not check_result(source.model, plan.agent, target)
    resets = plan.episode_start is not None or contract.EPISODE_START_KEY in source.model.metadata
    return serialize(labelled(source.model if is_finished else compiled.model, target, resets, description))


def _compile_again(source: Model, target: Target, plan: Plan) -> Model:
    return _read_back(serialize(compile_policy(source, plan, target).model))


def _read_back(data: bytes) -> Model:
    if len(data) > _LARGE_FILE:
        gc.collect()  # the traces are cycles that hold two more copies of the weights
    return Model.of(onnx.ModelProto.FromString(data))


def _check_rules(written: Model, plan: Plan, target: Target) -> None:
    if faults := check_result(written, plan.agent, target):
        raise ProofError(
            "The result breaks a rule of Unity's engines, so nothing was written."
            + "".join(f"\n- {fault.message}" for fault in faults),
            fix="This is a fault in mlagents_bridge. Please send this message, the command, the spec and the policy "
            "file to the project's issue tracker.",
        )
