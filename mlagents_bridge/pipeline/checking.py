"""Unity's verdict on a model, without opening Unity."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

import onnx

from ..errors import BridgeError
from ..graph.loading import read_proto
from ..lint.verdict import Verdict, check_model
from ..spec.model import Agent
from ..unity.description import read_description
from .decision_rate import compare_rates
from .devices import judge_devices
from .options import SpecLike, read_options


def check(
    model: str | os.PathLike[str] | onnx.ModelProto,
    spec: SpecLike = None,
    *,
    agent: object = None,
    behavior: str | None = None,
    target: str | None = None,
) -> Verdict:
    """Everything that would go wrong if `model` were dragged onto the agent's Behavior Parameters.

    The agent comes from `agent` or from the spec, as for `adapt`. Without one, only the model itself is checked.
    """
    from ..agents.model_file import misfits
    from ..unity.project import project_release

    options = read_options(spec, agent, behavior, target)
    given = model if isinstance(model, onnx.ModelProto) else Path(model)
    project = project_release(given) if isinstance(given, Path) and not options.spec.target else None
    # Where code may add sensors or actions, the sizes that a prefab shows could only raise false alarms.
    sizes = options.attempts()[-1].agent
    release = target or options.spec.target or project  # a version narrows it to one engine
    typed = {"--spec": spec, "--agent": agent, "--behavior": behavior}
    flags = {flag: os.fspath(value) for flag, value in typed.items() if isinstance(value, (str, os.PathLike))}
    report = check_model(given, None if sizes == Agent() else sizes, release, flags)
    doubts = misfits(options.behavior, given) if options.behavior and not options.behavior.complete else []
    if options.behavior and options.behavior.pace:
        proto = _readable(given)
        described = read_description({entry.key: entry.value for entry in proto.metadata_props})
        doubts += compare_rates(replace(described, rate=described.rate or options.spec.rate), options.behavior)
        doubts += judge_devices(proto, options.behavior, release or report.target)
    return replace(report, findings=(*options.findings, *doubts, *report.findings))


def _readable(given: Path | onnx.ModelProto) -> onnx.ModelProto:
    try:
        return read_proto(given) if isinstance(given, Path) else given
    except BridgeError:
        return onnx.ModelProto()  # the check of the model itself says why
