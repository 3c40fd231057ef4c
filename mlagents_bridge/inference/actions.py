"""Choose the outputs that are the actions. Where two readings fit, ask."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..errors import SpecError
from ..spec.model import Continuous, Discrete, Selection, Spec
from ..spec.writer import flow
from ..text import quoted
from .readings import OpenChoiceError, Reading
from .roles import Role

_MOST = 64  # readings worth listing


def choose_actions(spec: Spec, roles: Sequence[Role]) -> Spec:
    """`spec` with `from` filled in, for each kind of action that the agent has."""
    wants = (bool(spec.continuous or spec.agent.continuous), bool(spec.discrete or spec.agent.branches))
    roles = _one_of_each_twin(spec, roles)
    readings = list(itertools.islice(_readings(spec, roles, *wants) if any(wants) else _unaided(spec, roles), _MOST))
    if not readings:
        raise _nothing_fits(spec, roles, *wants)
    if len(readings) > 1 or _asks_for_more(spec, readings[0]):
        question = (
            "The outputs can be read in more than one way." if readings[1:] else "One reading fits, if you confirm it."
        )
        raise OpenChoiceError(question, [_describe(reading, spec, roles) for reading in readings])
    return readings[0]


def _one_of_each_twin(spec: Spec, roles: Sequence[Role]) -> list[Role]:
    """Of a sampled action and its greedy self, keep the greedy one, unless sampling is asked for."""
    kept: list[Role] = []
    for role in sorted(roles, key=lambda role: role.output.is_random != bool(spec.sample)):
        if not any(role.output.same_as(other.output.greedy) for other in kept):
            kept.append(role)
    return [role for role in roles if any(role is other for other in kept)]


def _readings(spec: Spec, roles: Sequence[Role], continuous: bool, discrete: bool) -> Iterator[Spec]:
    firsts: list[Continuous | None] = list(_continuous(spec, roles)) if continuous else [None]
    seconds: list[Discrete | None] = list(itertools.islice(_discrete(spec, roles), _MOST)) if discrete else [None]
    for first, second in itertools.product(firsts, seconds):
        if not (first and second and set(first.outputs) & set(second.outputs)):
            yield replace(spec, continuous=first, discrete=second)


def _unaided(spec: Spec, roles: Sequence[Role]) -> Iterator[Spec]:
    """With nothing known of the agent, every output that could be an action must be accounted for."""
    chosen = [role for role in roles if role.kind in ("indices", "probabilities")]
    bounded = [role for role in roles if role.kind == "action"]
    before = {node for role in (*chosen, *bounded) for node in role.output.ancestors}
    bare = [role for role in roles if role.kind == "linear" and not set(role.output.owners) <= before]
    if chosen or bounded:
        yield from _readings(spec, roles, bool(bounded), bool(chosen))
    if bare and (chosen or bounded):
        yield from _readings(spec, [*chosen, *bounded, *bare], True, True)
    elif bare:
        yield from _readings(spec, bare, True, False)
        halves = [_halves(Continuous(), role) for role in bare if role.output.width % 2 == 0]
        yield from (replace(spec, continuous=head) for head in halves)
        yield from _readings(spec, bare, False, True)


def _continuous(spec: Spec, roles: Sequence[Role]) -> Iterator[Continuous]:
    head, size = spec.continuous or Continuous(place=spec.place), spec.agent.continuous
    if head.outputs:
        yield head
        return
    spread = [part.name for part in (head.std, head.log_std) if isinstance(part, Selection) and part.whole]
    floats = [role for role in roles if role.output.value.dtype.kind not in "biu" and role.output.name not in spread]
    indices = {node for role in roles if role.kind == "indices" for node in role.output.ancestors}
    usable = [r for r in floats if r.kind in ("action", "linear") and not set(r.output.owners) <= indices]
    fitting = [role for role in usable if size in (None, role.output.width)]
    if size == 1 and not fitting:  # beside discrete actions, a lone number may be the continuous one
        fitting = [role for role in floats if role.kind == "value" and (spec.discrete or spec.agent.branches)]
    with_spread = [role for role in fitting if role.has_spread]
    yield from (
        replace(head, outputs=(Selection(role.output.name),))
        for role in (with_spread if len(with_spread) == 1 else fitting)
    )
    if size and not fitting:
        yield from (_halves(head, role) for role in usable if role.kind == "linear" and role.output.width == 2 * size)


def _halves(head: Continuous, role: Role) -> Continuous:
    """Means and then log-stds in one output, as RLlib writes them."""
    name, half = role.output.name, role.output.width // 2
    spread = {} if head.std or head.log_std else {"log_std": Selection(name, half, 2 * half)}
    return replace(head, outputs=(Selection(name, 0, half),), **spread)  # type: ignore[arg-type]


def _discrete(spec: Spec, roles: Sequence[Role]) -> Iterator[Discrete]:
    head, branches = spec.discrete or Discrete(place=spec.place), spec.agent.branches
    if head.outputs:
        yield head
        return
    kinds = {"indices": ["indices"], "probabilities": ["probabilities"]}.get(head.kind or "")
    for kind in kinds or (["linear"] if head.kind else ["indices", "probabilities", "linear"]):
        alike = [role for role in roles if role.kind == kind]
        found = list(itertools.islice(_groups(alike, branches, head), _MOST))
        yield from (
            replace(head, outputs=tuple(Selection(role.output.name) for role in group), **more) for group, more in found
        )
        if found:
            return


def _groups(
    roles: Sequence[Role], branches: tuple[int, ...] | None, head: Discrete
) -> Iterator[tuple[Sequence[Role], dict[str, Any]]]:
    """Outputs, in the graph's order, that make up the branches, with any key that such a reading needs."""
    if not branches:
        yield from (((role,), {}) for role in roles)
        if len(roles) > 1:
            yield roles, {}
        return
    joint = [math.prod(branches)]
    for count in range(1, min(len(roles), len(branches)) + 1):
        for group in itertools.islice(itertools.combinations(roles, count), 16 * _MOST):
            made = [choice.scores.size for role in group for choice in role.output.choices or ()]
            widths = made or [role.output.width for role in group]
            ends = set(itertools.accumulate(widths))
            side_by_side = (
                made == list(branches)
                if made
                else max(ends) == sum(branches) and ends <= set(itertools.accumulate(branches))
            )
            if side_by_side and not head.flattened:
                yield group, {}
            elif widths == joint:
                yield group, {"flattened": True}
            elif (
                not made
                and all(r.output.value.ndim > 1 for r in group)
                and [r.output.value.shape[-1] for r in group] == list(branches)
            ):
                yield group, {"kind": "quantiles"}


def _asks_for_more(spec: Spec, reading: Spec) -> bool:
    """The order of flattened branches is in no graph, so the spec must say that they are flattened."""
    return bool(reading.discrete and reading.discrete.flattened and not (spec.discrete and spec.discrete.flattened))


def _describe(reading: Spec, spec: Spec, roles: Sequence[Role]) -> Reading:
    meanings, heads = [], {}
    widths = {role.output.name: role.output.width for role in roles}
    if first := reading.continuous:
        part = first.outputs[0]
        count = len(range(widths.get(part.name, 0))[part.start : part.stop])
        halved = first.log_std is not None and not (spec.continuous and spec.continuous.log_std)
        meanings.append(
            f"{quoted(part.name)} is {count} " + (f"means and {count} log-stds" if halved else "continuous actions")
        )
        heads["continuous"] = first
    if second := reading.discrete:
        kind = second.kind or next((r.kind for r in roles if r.output.name == second.outputs[0].name), "linear")
        what = "scores (logits, or with `kind: q_values` Q-values)" if kind == "linear" else kind
        names = " and ".join(f"{quoted(part.name)} is {widths.get(part.name, 'the')}" for part in second.outputs)
        meanings.append(f"{names} {what}" + ", of all joint actions, last branch fastest" * second.flattened)
        heads["discrete"] = replace(second, kind="logits" if kind == "linear" else kind)  # type: ignore[assignment]
    return Reading("; ".join(meanings), f"actions: {flow(heads)}")


def _nothing_fits(spec: Spec, roles: Sequence[Role], continuous: bool, discrete: bool) -> SpecError:
    agent, wanted = spec.agent, []
    if continuous:
        wanted.append(f"{agent.continuous or 'the'} continuous actions")
    if discrete:
        wanted.append(f"the discrete branches {list(agent.branches)}" if agent.branches else "discrete actions")
    found = "".join(f"\n- {quoted(r.output.name)}: {r.output.width} values; {r.evidence}" for r in roles)
    kinds = {role.kind for role in roles}
    if continuous and not discrete and kinds & {"indices", "probabilities"}:
        way = "This policy's actions are discrete: use --spec discrete.yaml."
    elif discrete and not continuous and "action" in kinds:
        way = "This policy's actions are continuous: use --spec continuous.yaml."
    else:
        way = "Correct the sizes, export the policy that was trained on this agent, or give the output as `from`."
    place = agent.place if agent.continuous or agent.branches else spec.place
    return SpecError(
        f"{place}: no output fits {' and '.join(wanted) or 'any action'}. {way} The outputs are:{found}",
        "no-action-fits",
    )
