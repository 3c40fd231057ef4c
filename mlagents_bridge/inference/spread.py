"""Sampling needs a spread: the spec's, the graph's own noise, or an output that can only be one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..errors import SpecError
from ..report import Finding
from ..spec.model import Continuous, Spec
from ..text import listed, quoted
from .outputs import Output
from .readings import OpenChoiceError, Reading
from .roles import Role, spread_key
from .traced_policy import Survey


def with_spread(spec: Spec, survey: Survey, roles: Sequence[Role], findings: list[Finding]) -> Spec:
    head = spec.continuous
    if not head or not spec.sample or head.std or head.log_std:
        return spec
    means = [survey.part(part) for part in head.outputs]
    if any(mean.is_random for mean in means):
        return spec
    options = possible_spreads(means, roles)
    if not options:
        raise SpecError(
            f"{head.place}: sampling needs the spread of {listed(head.outputs)}, and the policy has no output for it. "
            "Give `std` or `log_std` under actions.continuous, as an output or as numbers, or turn sampling off.",
            "no-spread",
        )
    readings = [_reading(spec, head, role.output, key) for role, key in options]
    role, key = options[0]
    if len(options) > 1 or role.kind != "spread":
        raise OpenChoiceError("Sampling needs the action's spread, which the graph does not settle.", readings)
    if squashes := means[0].endings & {"Tanh", "Sigmoid"}:
        message = (
            f"Noise is added to {listed(head.outputs)} as it is, after its {' and '.join(sorted(squashes))}. If "
            "training added it before, as SAC does, export the mean from before that and put the step under `then`."
        )
        findings.append(Finding("warning", "noise-after-squash", message))
    message = f"{quoted(role.output.name)} is taken as the {key}: {role.evidence}."
    findings.append(Finding("note", "inferred-spread", message))
    return readings[0].spec


def possible_spreads(means: Sequence[Output], roles: Sequence[Role]) -> list[tuple[Role, str]]:
    """Each output that may be the spread, with its key. A second head like the mean's counts if nothing surer does."""
    width = sum(mean.width for mean in means)
    alike = [role for role in roles if role.output.width == width and role.output not in means]
    spreads = [role for role in alike if role.kind == "spread"]
    heads = [role for role in alike if role.may_be_continuous and not role.is_gaussian]
    heads = [role for role in heads if not any(role.output.reads(x) or x.reads(role.output) for x in means)]
    return [(role, key) for role in spreads or heads for key in _keys(role)]


def _keys(role: Role) -> list[str]:
    if key := role.spread_key or (spread_key(role.output) if role.output.inputs else None):
        return [key]
    return ["log_std", "std"] if role.output.limits[0] >= 0 else ["log_std"]


def _reading(spec: Spec, head: Continuous, spread: Output, key: str) -> Reading:
    head = replace(head, std=spread.selection) if key == "std" else replace(head, log_std=spread.selection)
    return Reading(f"{quoted(spread.name)} is the {key}", replace(spec, continuous=head), "actions")
