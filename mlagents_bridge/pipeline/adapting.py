"""Read, resolve the spec, compile, prove, write."""

from __future__ import annotations

import os
from pathlib import Path

from ..compiler.export import labelled
from ..compiler.program import compile_policy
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
    model = source.model if _is_finished(source, options.spec, plan, target) else compiled.model
    resets = plan.episode_start is not None or contract.EPISODE_START_KEY in source.model.metadata
    model = labelled(model, target, resets)
    if faults := check_result(model, plan.agent, target):
        listing = "".join(f"\n- {fault.message}" for fault in faults)
        raise ProofError(
            f"The result breaks a rule of Unity's engines. Nothing was written. Please report this:{listing}"
        )
    recorded = options.behavior.observations if options.behavior and options.behavior.shapes == plan.sensors else ()
    comparison = Comparison(
        source.model, compiled.model, plan, compiled.hints, target, recorded, source.predict, len(source.own_steps)
    )
    proof = prove(comparison, progress)

    report = summarize(out, target, source, plan, compiled, proof, options.behavior, roles, findings)
    write_atomically(out, serialize(model))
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


def _is_finished(source: Source, asked: Spec, plan: Plan, target: Target) -> bool:
    """Whether the source is our own result, which needs no change. Keeping its graph keeps it from growing."""
    model: Model = source.model
    no_change = Spec(target=asked.target, agent=asked.agent, agent_file=asked.agent_file) == asked
    return is_ours(model) and no_change and not check_result(model, plan.agent, target)
