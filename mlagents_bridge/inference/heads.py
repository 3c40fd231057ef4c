"""Once the action outputs are named: fill in sizes, kind and spread, and refuse what contradicts the graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..compiler.trace.choices import is_softmax
from ..errors import CompileError, SpecError
from ..report import Finding
from ..spec.model import Continuous, Discrete, Selection, Spec
from ..spec.shapes import after_steps
from ..spec.writer import flow
from ..text import quoted
from .readings import OpenChoiceError, Reading, listed
from .roles import Role
from .survey import Output, Survey


def complete_heads(spec: Spec, survey: Survey, roles: Sequence[Role], findings: list[Finding]) -> Spec:
    size, branches, continuous, discrete = 0, (), spec.continuous, spec.discrete
    if continuous:
        continuous = _with_spread(spec, continuous, survey, roles, findings)
        size = _continuous_size(spec, continuous, survey)
    if discrete:
        parts = [survey.part(part) for part in discrete.outputs]
        discrete = replace(discrete, kind=_kind(spec, discrete, parts, findings))
        branches = _branches(spec, discrete, parts, findings)  # type: ignore[assignment]
    agent = replace(spec.agent, continuous=size, branches=branches)
    return replace(spec, agent=agent, continuous=continuous, discrete=discrete)


def _names(parts: Sequence[Selection]) -> str:
    return listed(map(str, parts))


def _continuous_size(spec: Spec, head: Continuous, survey: Survey) -> int:
    parts = [survey.part(part) for part in head.outputs]
    width = sum(part.width for part in parts)
    if any(part.value.dtype.kind in "iu" and part.choices for part in parts):
        raise SpecError(f"{head.place}: {_names(head.outputs)} holds chosen indices. Put it under actions.discrete.")
    if head.deterministic and (other := sum(survey.part(part).width for part in head.deterministic)) != width:
        raise SpecError(f"{head.place}: `deterministic` has {other} values and `from` has {width}. They must agree.")
    for spread in (head.std, head.log_std):
        count = len(spread) if isinstance(spread, tuple) else 1 if spread is None else survey.part(spread).width
        if count not in (1, width):
            raise SpecError(
                f"{head.place}: the spread has {count} values for {width} actions. Give one, or one for each."
            )
    std = survey.part(head.std).value if isinstance(head.std, Selection) else None
    if isinstance(std, np.ndarray) and (std < 0).any():
        raise SpecError(f"{head.place}: {quoted(head.std)} is negative, so it is not a std. Give it as `log_std`.")
    (size,) = after_steps((width,), head.then)
    if spec.agent.continuous not in (None, size):
        half = f" If it holds means and then log-stds, write `from: {flow(Selection(parts[0].name, 0, width // 2))}`."
        raise SpecError(
            f"{head.place}: the agent has {spec.agent.continuous} continuous actions, but {_names(head.outputs)} gives "
            f"{size}. Set Continuous Actions to {size} in Behavior Parameters and in the spec, or export the policy "
            "that was trained on this agent." + half * (width == 2 * (spec.agent.continuous or 0)),
            "action-size",
        )
    return size


def _with_spread(
    spec: Spec, head: Continuous, survey: Survey, roles: Sequence[Role], findings: list[Finding]
) -> Continuous:
    """Sampling needs a spread: the spec's, the graph's own noise, or an output that can only be one."""
    parts = [survey.part(part) for part in head.outputs]
    if not spec.sample or head.std or head.log_std or any(part.is_random for part in parts):
        return head
    spreads = [r for r in roles if r.kind == "spread" and r.output.width == sum(part.width for part in parts)]
    if not spreads:
        raise SpecError(
            f"{head.place}: sampling needs the spread of {_names(head.outputs)}, and the policy has no output for it. "
            "Give `std` or `log_std` under actions.continuous, as an output or as numbers, or turn sampling off.",
            "no-spread",
        )
    options = [
        (role, key, replace(head, **{key: Selection(role.output.name)}))  # type: ignore[arg-type]
        for role in spreads
        for key in ([role.spread_key] if role.spread_key else ["log_std", "std"])
    ]
    if len(options) > 1:
        readings = [
            Reading(f"{quoted(r.output.name)} is the {key}", f"actions: {flow({'continuous': h})}")
            for r, key, h in options
        ]
        raise OpenChoiceError("Sampling needs the action's spread, which can be read in more than one way.", readings)
    role, key, head = options[0]
    if parts[0].endings & {"Tanh", "Sigmoid"}:
        message = (
            f"Noise is added to {_names(head.outputs)} as it is, after its {' and '.join(sorted(parts[0].endings))}. "
            "If training added it before, as SAC does, export the mean from before that and put the step under `then`."
        )
        findings.append(Finding("warning", "noise-after-squash", message))
    findings.append(
        Finding("note", "inferred-spread", f"{quoted(role.output.name)} is taken as the {key}: {role.evidence}.")
    )
    return head


def _kind(spec: Spec, head: Discrete, parts: Sequence[Output], findings: list[Finding]) -> str:
    names = _names(head.outputs)
    shown = (
        "indices"
        if all(p.choices for p in parts)
        else "probabilities"
        if all(is_softmax(p.greedy) for p in parts)
        else None
    )
    is_whole = any(part.value.dtype.kind in "biu" for part in parts)
    if shown != "indices" and (head.kind == "indices" or (is_whole and head.kind is None)):
        raise CompileError(
            f"{head.place}: the scores behind {names} cannot be found, so Unity's masks could not be obeyed. It does "
            "not come straight from an ArgMax, a Multinomial or a threshold. If it holds scores, give their `kind`; "
            "otherwise export the logits or Q-values.",
            "scores-not-found",
        )
    if shown and head.kind not in (None, shown) and (shown == "indices" or spec.sample):
        raise SpecError(f"{head.place}: {names} holds {shown}, not {head.kind}. Write `kind: {shown}`.")
    if spec.sample and head.kind in ("q_values", "quantiles"):
        raise SpecError(
            f"{head.place}: {head.kind} are not a distribution, so there is nothing to sample. Turn sampling off."
        )
    if spec.sample and not (head.kind or shown):
        message = f"Sampling treats {names} as logits. If it holds Q-values, as in DQN, turn sampling off."
        findings.append(Finding("warning", "scores-may-not-be-logits", message))
    return head.kind or shown or "logits"  # Q-values have the same greedy action


def _branches(spec: Spec, head: Discrete, parts: Sequence[Output], findings: list[Finding]) -> tuple[int, ...]:
    branches, names = spec.agent.branches, _names(head.outputs)
    if head.kind == "quantiles" and any(part.value.ndim < 2 for part in parts):
        raise SpecError(f"{head.place}: quantiles have the shape [batch, quantiles, actions], and {names} does not.")
    sizes = [size for part in parts for size in _sizes(part, head.kind)]
    if branches is None and head.flattened:
        raise SpecError(
            f"{head.place}: flattened actions need the agent's branches, as in `agent: {{branches: [3, 2]}}`."
        )
    if branches is None:
        if (
            head.kind not in ("indices", "quantiles")
            and max(sizes) > 3
            and not all(is_softmax(p.greedy) for p in parts)
        ):
            message = f"{names} is taken as the branches {sizes}. If it holds more of them, give agent.branches."
            findings.append(Finding("warning", "assumed-branches", message))
        return tuple(sizes)
    wanted = [math.prod(branches)] if head.flattened else list(branches)
    ends, cuts = set(np.cumsum(wanted).tolist()), set(np.cumsum(sizes).tolist())
    if sizes != wanted if head.kind == "indices" else sum(sizes) != sum(wanted) or not cuts <= ends:
        joint = " If the policy chooses among all joint actions, add `flattened: true`." * (
            sizes == [math.prod(branches)]
        )
        raise SpecError(
            f"{head.place}: the agent has the branches {list(branches)}, but {names} gives {sizes}. Correct Discrete "
            f"Branches in Behavior Parameters and in the spec, or export the policy that was trained on this agent."
            + joint,
            "action-size",
        )
    return branches


def _sizes(part: Output, kind: str | None) -> list[int]:
    """The branches that one output shows."""
    if kind == "indices":
        return [choice.scores.size for choice in part.choices or ()]
    if kind == "quantiles":
        return [part.value.shape[-1]]
    return is_softmax(part.greedy) or [part.width]
