"""Every way to take one kind of action from the outputs, given what is known of the agent."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..report import Finding, note, warning
from ..spec.model import Continuous, Discrete, Selection, Spec
from ..text import counted, listed, quoted
from .outputs import Output
from .roles import Role, spread_key

_MOST_GROUPS = 1024  # of one size; a policy may have dozens of outputs
_ROLES_BY_KIND = {
    None: ("probabilities", "linear"),
    "indices": ("indices",),
    "probabilities": ("probabilities",),
}


@dataclass(frozen=True)
class Candidate:
    head: Continuous | Discrete
    meaning: str
    needs_consent: bool = False  # it fits the sizes, but nothing in the graph speaks for it
    caution: Finding | None = None  # what to say if it is taken without asking


def continuous_candidates(spec: Spec, roles: Sequence[Role]) -> list[Candidate]:
    head, size = spec.continuous or Continuous(place=spec.place), spec.agent.continuous
    if head.outputs:
        return [Candidate(head, f"{listed(head.outputs)} is the continuous action")]
    spreads = [part for part in (head.std, head.log_std) if isinstance(part, Selection)]
    roles = [role for role in roles if role.output.selection not in spreads]
    usable = [role for role in roles if role.may_be_continuous]
    fitting = _without_weaker([role for role in usable if size in (None, role.output.width)])
    found = [_whole(head, [role.output]) for role in fitting]
    if size is None:
        found += [_halves(head, role.output, roles) for role in fitting if _may_be_halves(spec, role, roles)]
    elif not found:
        doubles = [role for role in usable if role.output.width == 2 * size and _splits(role)]
        found += [_halves(head, role.output, roles) for role in doubles]
    joined = [role.output for role in (usable if size else fitting)]
    if len(joined) > 1 and (size is None or (not found and size == sum(output.width for output in joined))):
        found.append(replace(_whole(head, joined), needs_consent=True))
    return found if fitting else [*found, *_unlikely(spec, head, roles)]


def _without_weaker(roles: list[Role]) -> list[Role]:
    """A Gaussian's output is the action, unless another is the same thing before or after a step such as tanh."""
    sure = [role.output for role in roles if role.is_gaussian]
    if not sure:
        return roles
    return [role for role in roles if role.is_gaussian or any(map(role.output.shares_head_with, sure))]


def _whole(head: Continuous, outputs: Sequence[Output]) -> Candidate:
    parts = tuple(output.selection for output in outputs)
    verb = "are, side by side," if len(parts) > 1 else "is"
    meaning = f"{listed(parts)} {verb} {counted(sum(output.width for output in outputs), 'continuous action')}"
    return Candidate(replace(head, outputs=parts), meaning)


def _unlikely(spec: Spec, head: Continuous, roles: Sequence[Role]) -> Iterator[Candidate]:
    """Outputs that looked like something else, for an agent that has no other use for its continuous actions."""
    size, is_hybrid = spec.agent.continuous, bool(spec.discrete or spec.agent.branches)
    has_log_probability = any(role.kind == "log-probability" for role in roles)
    for role in roles:
        if role.kind == "value" and (size == 1 or (size is None and spec.continuous and is_hybrid)):
            is_needed = size == 1 and is_hybrid and not has_log_probability
            whole = _whole(head, [role.output])
            meaning = f"{whole.meaning}, although it looks like the critic's value"
            yield replace(whole, meaning=meaning, needs_consent=not is_needed)
        is_float = role.output.value.dtype.kind == "f"
        if role.is_one_hot and is_float and (size == role.output.width or (size is None and spec.continuous)):
            yield replace(_whole(head, [role.output]), needs_consent=is_hybrid)
        if role.kind == "probabilities" and size == role.output.width:
            yield replace(_whole(head, [role.output]), needs_consent=True)


def _split(output: Output) -> tuple[Output, Output]:
    return output.cut(0, output.width // 2), output.cut(output.width // 2, output.width)


def _spread_half(output: Output) -> int | None:
    """Which half is a spread by the look of it, if just one is."""
    looks = [not half.inputs or spread_key(half) is not None for half in _split(output)]
    return looks.index(True) if sum(looks) == 1 else None


def _splits(role: Role) -> bool:
    return role.output.width % 2 == 0 and (role.kind == "linear" or _spread_half(role.output) is not None)


def _is_like_rllib(roles: Sequence[Role]) -> bool:
    """Its exports pass on a state even if they have no memory."""
    return any(role.kind == "dummy" for role in roles)


def _may_be_halves(spec: Spec, role: Role, roles: Sequence[Role]) -> bool:
    """A spec that says "continuous" settles a bare output, unless it looks like RLlib's."""
    if role.is_gaussian or not _splits(role):
        return False
    is_alone = sum(other.may_be_continuous and not role.output.weighs(other.output) for other in roles) == 1
    first, second = _split(role.output)
    are_unlike = _spread_half(role.output) is not None or (second.is_bounded and not first.is_bounded)
    return are_unlike or (is_alone and (_is_like_rllib(roles) or not spec.continuous))


def _halves(head: Continuous, output: Output, roles: Sequence[Role]) -> Candidate:
    """Means and their spreads in one output. RLlib writes the means first, and then log-stds."""
    shown = _spread_half(output)
    mean, spread = _split(output)[:: -1 if shown == 0 else 1]
    is_std = bool(spread.inputs) and spread_key(spread) == "std"
    head = replace(head, outputs=(mean.selection,))
    is_unclear = not spread.inputs and spread.limits[0] > 0  # positive constants may be either
    if not (head.std or head.log_std or is_unclear):
        head = replace(head, std=spread.selection) if is_std else replace(head, log_std=spread.selection)
    halves = [counted(mean.width, "mean"), counted(mean.width, "std" if is_std else "log-std")]
    meaning = f"{quoted(output.name)} is " + " and ".join(halves[:: -1 if shown == 0 else 1])
    fix = "If it is not, name the action under `actions.continuous.from`."
    is_usual = _is_like_rllib(roles)
    caution = (note if is_usual else warning)(
        "assumed-halves", f"{meaning}, to judge by its size.", place=quoted(output.name), fix=fix
    )
    return Candidate(head, meaning, caution=caution if shown is None else None)


def discrete_candidates(spec: Spec, roles: Sequence[Role]) -> list[Candidate]:
    head, branches = spec.discrete or Discrete(place=spec.place), spec.agent.branches
    if head.outputs:
        return [Candidate(head, f"{listed(head.outputs)} is the discrete action")]

    def candidates(*kinds: str) -> list[Candidate]:
        groups = [[role.output for role in roles if role.kind == kind] for kind in kinds]
        if branches:
            return [each for outputs in groups for each in _for_branches(head, outputs, branches)]
        return [each for outputs in groups for each in _for_any_branches(head, outputs)]

    if head.kind is None and (chosen := candidates("indices")):
        return chosen
    found = candidates(*_ROLES_BY_KIND.get(head.kind, ("scores", "linear")))
    return found or (candidates("indices") if any(role.is_one_hot for role in roles) else [])


def _side_by_side(head: Discrete, outputs: Sequence[Output]) -> Candidate:
    parts, first = tuple(output.selection for output in outputs), outputs[0]
    kind = head.kind or ("indices" if first.choices else "probabilities" if first.branches else None)
    sizes = [size for output in outputs for size in output.branches or [output.width]]
    what = kind or "logits or Q-values"
    meaning = f"{listed(parts)} {'are' if parts[1:] else 'is'} the {what} of " + (
        f"branches of {sizes} actions" if sizes[1:] else counted(sizes[0], "discrete action")
    )
    fix = "If the order is wrong, list them under `actions.discrete.from`."
    is_doubtful = _are_misnumbered([output.name for output in outputs])
    caution = (warning if is_doubtful else note)(
        "assumed-branch-order", f"{listed(parts)} are taken as the branches, in this order.", fix=fix
    )
    is_unclear = len({tuple(output.branches or [output.width]) for output in outputs}) < len(outputs)
    return Candidate(replace(head, outputs=parts), meaning, caution=caution if is_unclear else None)


def _are_misnumbered(names: Sequence[str]) -> bool:
    """Whether the names differ only in their numbers, and those do not rise."""
    numbers = [[digits.zfill(20) for digits in re.findall(r"\d+", name)] for name in names]
    return len({re.sub(r"\d+", "", name) for name in names} - {""}) == 1 and numbers != sorted(numbers)


def _quantiles(head: Discrete, outputs: Sequence[Output]) -> Candidate:
    parts = tuple(output.selection for output in outputs)
    meaning = f"{listed(parts)} is a row for each quantile, with a column for each action"
    is_square = any(len(set(output.table)) == 1 for output in outputs)  # some libraries put the actions first
    return Candidate(replace(head, outputs=parts, kind="quantiles"), meaning, is_square and head.kind is None)


def _for_any_branches(head: Discrete, outputs: Sequence[Output]) -> Iterator[Candidate]:
    outputs = [output for output in outputs if output.choices or output.width > 1]
    for output in outputs:
        if head.kind == "quantiles":
            yield _quantiles(head, [output])
        elif len(output.table) == 2 and not output.choices:
            rows = [output.cut(start, start + output.table[1]) for start in range(0, output.width, output.table[1])]
            meaning = f"{quoted(output.name)} is {len(rows)} branches of {output.table[1]} actions, one to a row"
            yield replace(_side_by_side(head, rows), meaning=meaning, needs_consent=True)
            yield from [] if output.branches or head.kind else [_quantiles(head, [output])]
        else:
            yield _side_by_side(head, [output])
    if len(outputs) > 1:
        yield _side_by_side(head, outputs)


def _for_branches(head: Discrete, outputs: Sequence[Output], branches: tuple[int, ...]) -> Iterator[Candidate]:
    """Outputs make up the branches in the graph's order, or in any order where their sizes allow only one."""
    for count in range(1, min(len(outputs), len(branches)) + 1):
        for group in itertools.islice(itertools.combinations(outputs, count), _MOST_GROUPS):
            sizes = [size for output in group for size in output.branches or [output.width]]
            if head.kind != "quantiles" and not head.flattened:
                if _make_up(group, sizes, branches):
                    yield _side_by_side(head, group)
                elif len(set(sizes)) == count and sorted(sizes) == sorted(branches):
                    yield _side_by_side(head, [group[sizes.index(size)] for size in branches])
            if sizes == [math.prod(branches)] and head.kind != "quantiles" and (head.flattened or branches[1:]):
                joint = _side_by_side(replace(head, flattened=True), group)
                meaning = f"{joint.meaning}: every combination of the branches, the last one changing fastest"
                yield replace(joint, meaning=meaning, needs_consent=not head.flattened)  # no graph shows that order
            last_axes = tuple(output.table[1] for output in group if len(output.table) == 2 and not output.branches)
            if last_axes == branches and head.kind in (None, "quantiles"):
                yield _quantiles(head, group)


def _make_up(group: Sequence[Output], sizes: list[int], branches: tuple[int, ...]) -> bool:
    """Bare scores may hold several branches in one output. An ArgMax or a Softmax shows where each one ends."""
    if group[0].branches:
        return tuple(sizes) == branches
    return hold_whole_branches(sizes, branches)


def hold_whole_branches(sizes: Sequence[int], branches: Sequence[int]) -> bool:
    """Whether rows of scores of these sizes cover the branches, each ending where a branch ends."""
    return sum(sizes) == sum(branches) and set(itertools.accumulate(sizes)) <= set(itertools.accumulate(branches))
