"""Choose the outputs that are the actions. Where two interpretations fit, ask."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..errors import SpecError
from ..report import Finding, note, warning
from ..spec.model import Continuous, Spec
from ..text import counted, quoted
from .candidates import Candidate, continuous_candidates, discrete_candidates
from .open_choices import Interpretation, OpenChoiceError
from .roles import Role

_MOST = 64  # candidates of one kind that are worth pairing

_Heads = tuple[Candidate, ...]  # continuous, discrete, or one of each


def choose_actions(spec: Spec, roles: Sequence[Role], findings: list[Finding]) -> Spec:
    """`spec` with `from` filled in, for each kind of action that the agent has."""
    distinct = _one_of_each_twin(spec, roles)
    fitting = list(_fitting(spec, distinct))
    if not fitting:
        raise _nothing_fits(spec, distinct)
    if len(fitting) > 1 or any(each.needs_consent for each in fitting[0]):
        several = "The outputs can be taken as the actions in more than one way."
        question = several if len(fitting) > 1 else "The outputs fit one choice, but the graph cannot confirm it."
        raise OpenChoiceError(question, [_interpretation(spec, heads) for heads in fitting])
    findings += [each.caution for each in fitting[0] if each.caution]
    is_stated, spec = bool(spec.continuous), _with_heads(spec, fitting[0])
    findings += [*_dropped_actions(spec, distinct), *_doubts_without_size(spec, distinct, is_stated)]
    return _greedy_if_offered(spec, roles, findings)


def _wanted(spec: Spec) -> tuple[bool, bool]:
    """Whether the spec or the agent calls for continuous actions, and for discrete ones."""
    return bool(spec.continuous or spec.agent.continuous), bool(spec.discrete or spec.agent.branches)


def _one_of_each_twin(spec: Spec, roles: Sequence[Role]) -> list[Role]:
    """Of a sampled action and its greedy self, keep the greedy one, unless sampling is asked for."""
    kept: list[Role] = []
    for role in sorted(roles, key=lambda role: role.output.is_random != bool(spec.sample)):
        if not any(role.output.same_as(other.output.greedy) for other in kept):
            kept.append(role)
    noisy = [role.output.greedy for role in roles if role.is_gaussian]
    return [
        replace(role, is_gaussian=True) if any(map(role.output.same_as, noisy)) else role
        for role in roles
        if role in kept
    ]


def _fitting(spec: Spec, roles: Sequence[Role]) -> Iterator[_Heads]:
    continuous, discrete = continuous_candidates(spec, roles)[:_MOST], discrete_candidates(spec, roles)[:_MOST]
    wants_continuous, wants_discrete = _wanted(spec)
    if wants_continuous != wants_discrete:
        yield from ((each,) for each in (continuous if wants_continuous else discrete))
        return
    hybrids = [pair for pair in itertools.product(continuous, discrete) if not _overlap(*pair)]
    if not wants_continuous:  # nothing is known of the agent, so no output that is surely an action may be left out
        if not any(role.kind in ("indices", "probabilities") for role in roles):
            yield from ((each,) for each in continuous)
        if not any(role.is_surely_continuous for role in roles):
            yield from ((each,) for each in discrete)
    yield from hybrids


def _overlap(first: Candidate, second: Candidate) -> bool:
    return not {part.name for part in first.head.outputs}.isdisjoint(part.name for part in second.head.outputs)


def _with_heads(spec: Spec, heads: _Heads) -> Spec:
    for each in heads:
        head = each.head
        spec = replace(spec, continuous=head) if isinstance(head, Continuous) else replace(spec, discrete=head)
    return spec


def _interpretation(spec: Spec, heads: _Heads) -> Interpretation:
    return Interpretation("; ".join(each.meaning for each in heads), _with_heads(spec, heads), "actions")


def _chosen(spec: Spec, roles: Sequence[Role]) -> list[Role]:
    names = {part.name for head in (spec.continuous, spec.discrete) if head for part in head.outputs}
    return [role for role in roles if role.output.name in names]


def _dropped_actions(spec: Spec, roles: Sequence[Role]) -> Iterator[Finding]:
    chosen = _chosen(spec, roles)
    for role in roles:
        name = quoted(role.output.name)
        is_dropped = not spec.discrete if role.kind == "indices" else role.is_gaussian and not spec.continuous
        if is_dropped and role not in chosen:
            kind = "discrete" if role.kind == "indices" else "continuous"
            fix = "If the agent has both continuous and discrete actions, use hybrid.yaml."
            yield warning("dropped-actions", f"{name} holds {kind} actions, which are left out.", place=name, fix=fix)


def _doubts_without_size(spec: Spec, roles: Sequence[Role], is_stated: bool) -> Iterator[Finding]:
    """What only the agent's number of continuous actions could rule out. `is_stated`: the spec asked for that kind."""
    for role in _chosen(spec, roles) if spec.continuous and spec.agent.continuous is None else ():
        name = quoted(role.output.name)
        if role.output.endings == {"Sigmoid"} and role.output.limits == (0, 1) and not role.is_gaussian:
            problem = f"{name} ends in a Sigmoid, and is taken as continuous actions in 0..1."
            fix = "If they are the probabilities of switches (MultiBinary), export `probabilities > 0.5` instead."
            yield (note if is_stated else warning)("assumed-continuous", problem, place=name, fix=fix)
        if role.kind == "linear" and role.output.width % 2 == 0 and not spec.discrete:
            fix = "If half of these values are log-stds, as in RLlib, give the true number as `agent.continuous`."
            yield note("assumed-width", f"{name} is taken as {role.output.width} actions.", place=name, fix=fix)


def _greedy_if_offered(spec: Spec, roles: Sequence[Role], findings: list[Finding]) -> Spec:
    """A policy that returns a drawn index and its scores does not show which of them was played."""
    chosen = _chosen(spec, roles)
    drawn = [role.output for role in chosen if role.output.is_random]
    scores = [role.output for role in roles if role.kind in ("scores", "probabilities") and not role.output.is_random]
    if spec.sample is not None:
        return spec
    if drawn and all(output.choices and any(map(output.reads, scores)) for output in drawn):
        spec = replace(spec, sample=False)
    elif drawn or not any(r.output.is_random and r.output.same_as(c.output.greedy) for r in roles for c in chosen):
        return spec
    problem = "The policy gives both a sampled action and a greedy one. The greedy one is used."
    findings.append(note("greedy-chosen", problem, fix="To use the sampled one, pass --sample."))
    return spec


def _nothing_fits(spec: Spec, roles: Sequence[Role]) -> SpecError:
    agent, (continuous, discrete) = spec.agent, _wanted(spec)
    wanted = []
    if continuous:
        wanted.append(counted(agent.continuous, "continuous action") if agent.continuous else "continuous actions")
    if discrete:
        wanted.append(f"the discrete branches {list(agent.branches)}" if agent.branches else "discrete actions")
    found = "".join(f"\n- {quoted(r.output.name)}: {counted(r.output.width, 'value')}; {r.evidence}" for r in roles)
    place = agent.place if agent.continuous or agent.branches else spec.place
    problem = f"no output fits {' and '.join(wanted) or 'any action'}. The outputs are:{found}"
    return SpecError(problem, "no-action-fits", place=place, fix=_way_out(spec, roles))


def _way_out(spec: Spec, roles: Sequence[Role]) -> str:
    continuous, discrete = _wanted(spec)
    branches = spec.agent.branches or ()
    if set(branches) == {2} and any(role.may_be_continuous and role.output.width == len(branches) for role in roles):
        return "If the policy has one score for each switch, export the choice itself, as `logits > 0`."
    if continuous and not discrete and any(role.kind in ("indices", "probabilities") for role in roles):
        return "This policy's actions are discrete: give the agent discrete branches, and use discrete.yaml."
    if discrete and not continuous and any(role.is_surely_continuous for role in roles):
        return (
            "The actions look continuous, so write `actions: {continuous: }` in the spec. If they are scores, name "
            "them under `from`."
        )
    return "Correct the sizes, use the policy that was trained on this agent, or name the output under `from`."
