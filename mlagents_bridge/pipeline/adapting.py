"""Read the source, infer a plan, compile it, verify the very bytes of the result, and write them."""

from __future__ import annotations

import gc
import os
from pathlib import Path

import onnx

from ..compiler.export import labelled
from ..compiler.program import Compiled, compile_policy
from ..errors import ProofError, SpecError
from ..files.writing import check_destination, write_atomically
from ..graph.builder import serialize
from ..graph.model import Model
from ..inference.repair import is_ours
from ..inference.resolve import Resolver
from ..report import AdaptReport, Progress
from ..sources.reading import read_source
from ..sources.source import Source
from ..spec.model import Spec
from ..spec.plan import Plan
from ..unity import contract
from ..unity.targets import Target
from ..verify.proof import Comparison, prove
from ..verify.result import check_result
from .options import Options, SpecLike, choose_target, read_options
from .summary import summarize

_LARGE_FILE = 10_000_000  # bytes


def adapt(
    source: object,
    out: str | os.PathLike[str],
    spec: SpecLike = None,
    *,
    agent: object = None,
    behavior: str | None = None,
    target: str | None = None,
    sample: bool | None = None,
) -> AdaptReport:
    """Write `out`, a model that ML-Agents plays as `source` acts in Python.

    `source` is the path of an ONNX file or checkpoint, a ModelProto, a Stable-Baselines3 model or a torch module.
    `spec` is a path, the name of a shipped spec, a dictionary or a Spec; the other arguments win over it.
    `agent` is the path of a prefab, scene, .demo or working model, or a BehaviorSpec of mlagents-envs.
    A refusal raises BridgeError and leaves `out` as it was.
    """
    return run_adapt(source, out, read_options(spec, agent, behavior, target, sample))


def run_adapt(
    given: object, typed: str | os.PathLike[str], options: Options, progress: Progress | None = None
) -> AdaptReport:
    out = Path(typed)
    check_destination(typed, [*options.files, *([Path(given)] if isinstance(given, (str, os.PathLike)) else [])])
    target, findings = choose_target(options.spec, out)
    source, resolver, plan = _resolve(given, options, progress)
    check_destination(out, source.notes.files)
    findings = [*options.findings, *findings, *source.findings, *resolver.findings]
    roles = {role.output.name: role.kind for role in resolver.roles}
    del resolver  # its trace may hold copies of the weights

    compiled = compile_policy(source.model, plan, target, progress)
    data = _to_bytes(source, compiled, options.spec, plan, target)
    compiled = compiled._replace(model=Model(onnx.ModelProto(), {}))  # from here on, only `data` counts
    written = _read_back(data)
    _check_rules(written, plan, target)
    recorded = options.behavior.observations if options.behavior and options.behavior.shapes == plan.sensors else ()
    comparison = Comparison(
        source.model, written, plan, compiled.hints, target, recorded, source.predict, len(source.own_steps)
    )
    proof = prove(comparison, progress)

    report = summarize(out, target, source, plan, compiled, proof, options.behavior, roles, findings)
    write_atomically(out, data)
    return report


def _resolve(given: object, options: Options, progress: Progress | None) -> tuple[Source, Resolver, Plan]:
    """With the first of the agent's possible sizes that fits the policy."""
    source = None
    for spec in options.attempts():
        try:
            if source is None or source.depends_on_agent:
                source = read_source(given, spec)
            resolver = Resolver(source, spec, progress)
            return source, resolver, resolver.resolve()
        except SpecError as error:
            refusal = error
    raise refusal


def _to_bytes(source: Source, compiled: Compiled, asked: Spec, plan: Plan, target: Target) -> bytes:
    """Our own result keeps its graph if it needs no change, so that adapting it again does not make it grow."""
    no_change = Spec(target=asked.target, agent=asked.agent, agent_file=asked.agent_file) == asked
    is_finished = is_ours(source.model) and no_change and not check_result(source.model, plan.agent, target)
    resets = plan.episode_start is not None or contract.EPISODE_START_KEY in source.model.metadata
    return serialize(labelled(source.model if is_finished else compiled.model, target, resets))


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
