"""Once the action outputs are named: fill in their sizes, kind and spread, and refuse what contradicts the graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..compiler.nodes import LAYERS, Node, in_order
from ..errors import CompileError, SpecError
from ..report import Finding, note, warning
from ..spec.model import Continuous, Discrete, Selection, Spec
from ..spec.shapes import after_steps
from ..spec.writer import flow
from ..text import counted, listed, quoted
from .candidates import hold_whole_branches
from .open_choices import Interpretation, OpenChoiceError
from .outputs import Output
from .roles import Role, spread_key
from .traced_policy import TracedPolicy

_ONE_BRANCH = 3  # this many scores cannot hold two branches
_OR_OTHER_POLICY = "in Behavior Parameters and in the spec, or use the policy that was trained on this agent."


def complete_heads(spec: Spec, traced: TracedPolicy, findings: list[Finding]) -> Spec:
    size = _continuous_size(spec, spec.continuous, traced, findings) if spec.continuous else 0
    discrete = spec.discrete
    branches: tuple[int, ...] = ()
    if discrete:
        parts = [traced.part(part) for part in discrete.outputs]
        discrete = replace(discrete, kind=_kind(spec, discrete, parts, findings))
        branches = _branches(spec, discrete, parts, findings)
    return replace(spec, agent=replace(spec.agent, continuous=size, branches=branches), discrete=discrete)


def _continuous_size(spec: Spec, head: Continuous, traced: TracedPolicy, findings: list[Finding]) -> int:
    parts, names = [traced.part(part) for part in head.outputs], listed(head.outputs)
    width, wanted = sum(part.width for part in parts), spec.agent.continuous
    if any(part.value.dtype.kind in "iu" and part.choices for part in parts):
        raise SpecError(f"{names} holds chosen indices.", place=head.place, fix="Put it under `actions.discrete`.")
    if head.deterministic and (other := sum(traced.part(part).width for part in head.deterministic)) != width:
        problem = f"`deterministic` has {other} values and `from` has {width}."
        raise SpecError(problem, place=head.place, fix="Name two outputs of the same size.")
    _check_spread(head, width, traced)
    (size,) = after_steps((width,), head.then, findings)
    if wanted is None or wanted == size:
        return size
    problem = f"the agent has {counted(wanted, 'continuous action')}, but {names} gives {size}."
    fix = f"Set Continuous Actions to {size} {_OR_OTHER_POLICY}"
    if width == 2 * wanted and len(parts) == 1 and head.outputs[0].whole:
        means = flow(Selection(head.outputs[0].name, 0, wanted))
        fix += f" If the output holds means and then log-stds, write `from: {means}`."
    raise SpecError(problem, "action-size", place=head.place, fix=fix)


def _check_spread(head: Continuous, width: int, traced: TracedPolicy) -> None:
    spread = head.std or head.log_std
    if spread is None:
        return
    count = len(spread) if isinstance(spread, tuple) else traced.part(spread).width
    if count not in (1, width):
        fix = "Give one value for all actions, or one for each."
        raise SpecError(f"the spread has {count} values for {width} actions.", place=head.place, fix=fix)
    std = traced.part(head.std).value if isinstance(head.std, Selection) else None
    if isinstance(std, np.ndarray) and (std < 0).any():
        problem = f"{quoted(head.std)} is negative, so it is not a std."
        raise SpecError(problem, place=head.place, fix="Give it as `log_std`.")


def _kind(spec: Spec, head: Discrete, parts: Sequence[Output], findings: list[Finding]) -> str:
    names, shown = listed(head.outputs), _kind_shown(parts)
    are_integers = any(part.value.dtype.kind in "biu" for part in parts)
    if shown != "indices" and (head.kind == "indices" or (are_integers and head.kind is None)):
        raise CompileError(
            f"{names} does not come straight from an ArgMax, a Multinomial or a threshold. So the scores that it was "
            "chosen from cannot be found, and Unity's action masks could not be applied.",
            "scores-not-found",
            place=head.place,
            fix="If it holds scores itself, give their `kind`. Otherwise, export the logits or Q-values.",
        )
    if shown and head.kind not in (None, shown) and (shown == "indices" or spec.sample):
        raise SpecError(f"{names} holds {shown}, not {head.kind}.", place=head.place, fix=f"Write `kind: {shown}`.")
    if spec.sample and head.kind in ("q_values", "quantiles"):
        problem = f"{head.kind} are not a distribution, so there is nothing to sample."
        raise SpecError(problem, place=head.place, fix="Turn sampling off.")
    if spec.sample and not (head.kind or shown):
        if any(map(_may_be_probabilities, parts)):
            raise _open_kind(spec, head)
        fix = "If it holds Q-values, as in DQN, turn sampling off."
        findings.append(note("scores-may-not-be-logits", f"Sampling treats {names} as logits.", fix=fix))
    return head.kind or shown or "logits"  # Q-values have the same greedy action


def _may_be_probabilities(part: Output) -> bool:
    """Whether something makes the scores positive, with no layer and no logarithm after it."""
    positive: set[Node] = set()
    for node in in_order(part.owners):
        is_passed_on = node.op not in (*LAYERS, "Log") and not positive.isdisjoint(node.operands)
        if is_passed_on or node.op in ("Softmax", "Exp", "Softplus"):
            positive.add(node)
    return not positive.isdisjoint(part.owners)


def _open_kind(spec: Spec, head: Discrete) -> OpenChoiceError:
    interpretations = [
        Interpretation(f"they are {kind}", replace(spec, discrete=replace(head, kind=kind)), "actions")
        for kind in ("probabilities", "logits")
    ]
    return OpenChoiceError(f"Sampling depends on what the scores in {listed(head.outputs)} are.", interpretations)


def _kind_shown(parts: Sequence[Output]) -> str | None:
    if all(part.choices for part in parts):
        return "indices"
    return "probabilities" if all(part.branches and not part.choices for part in parts) else None


def _branches(spec: Spec, head: Discrete, parts: Sequence[Output], findings: list[Finding]) -> tuple[int, ...]:
    names = listed(head.outputs)
    if head.kind == "quantiles" and any(part.value.ndim < 2 for part in parts):
        problem = f"quantiles have the shape [batch, quantiles, actions], and {names} does not."
        raise SpecError(problem, place=head.place, fix="Correct `kind`, or name another output under `from`.")
    sizes = [size for part in parts for size in _sizes(part, head.kind)]
    if spec.agent.branches is not None:
        _check_branches(spec.agent.branches, head, sizes)
        return spec.agent.branches
    if head.flattened:
        fix = "Give them in the spec, as in `agent: {branches: [3, 2]}`."
        raise SpecError("flattened actions need the agent's branches.", place=head.place, fix=fix)
    bare = [part for part in parts if part.selection.whole and not part.branches and not part.normalised_rows]
    if head.kind != "quantiles" and any(part.width > _ONE_BRANCH for part in bare):
        fix = "If it holds more branches than that, give their sizes in `agent.branches`."
        joins_heads = any(len(part.owners) > 1 for part in bare)
        findings.append(
            (warning if joins_heads else note)(
                "assumed-branches", f"{names} is taken as the branches {sizes}.", place=names, fix=fix
            )
        )
    return tuple(sizes)


def _sizes(part: Output, kind: str | None) -> list[int]:
    """The branches that one output shows."""
    return [part.value.shape[-1]] if kind == "quantiles" else part.branches or part.normalised_rows or [part.width]


def _check_branches(branches: tuple[int, ...], head: Discrete, sizes: list[int]) -> None:
    """An index stands for one whole branch. A row of scores may hold several, but must end where one ends."""
    wanted = [math.prod(branches)] if head.flattened else list(branches)
    if sizes == wanted or (head.kind != "indices" and hold_whole_branches(sizes, wanted)):
        return
    problem = f"the agent has the branches {list(branches)}, but {listed(head.outputs)} gives {sizes}."
    fix = f"Correct Discrete Branches {_OR_OTHER_POLICY}"
    if sizes == [math.prod(branches)]:
        fix += " If the policy chooses among all combinations of the branches, add `flattened: true`."
    raise SpecError(problem, "action-size", place=head.place, fix=fix)


def with_spread(spec: Spec, traced: TracedPolicy, roles: Sequence[Role], findings: list[Finding]) -> Spec:
    """Sampling needs a spread: the spec's, the graph's own noise, or an output that can only be a spread."""
    head = spec.continuous
    if not head or not spec.sample or head.std or head.log_std:
        return spec
    means = [traced.part(part) for part in head.outputs]
    if any(mean.is_random for mean in means):
        return spec
    options = possible_spreads(means, roles)
    if not options:
        raise SpecError(
            f"sampling needs the standard deviation of {listed(head.outputs)}, and the policy has no output for it.",
            "no-spread",
            place=head.place,
            fix="Give `std` or `log_std` under `actions.continuous`, as an output or as numbers. Or turn sampling off.",
        )
    interpretations = [_interpretation(spec, head, role.output, key) for role, key in options]
    role, key = options[0]
    if len(options) > 1 or role.kind != "spread":
        raise OpenChoiceError("The graph does not show which output is the action's spread.", interpretations)
    if squashes := means[0].endings & {"Tanh", "Sigmoid"}:
        problem = f"Noise is added to {listed(head.outputs)} after its {' and '.join(sorted(squashes))}."
        fix = (
            "If training added the noise before that step, as SAC does, export the mean without the step, and put the "
            "step under `then`."
        )
        is_like_sac = bool(role.output.inputs)  # PPO's spread is a constant
        findings.append((warning if is_like_sac else note)("noise-after-squash", problem, fix=fix))
    name = quoted(role.output.name)
    findings.append(note("inferred-spread", f"{name} is taken as the {key}: {role.evidence}.", place=name))
    return interpretations[0].spec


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


def _interpretation(spec: Spec, head: Continuous, spread: Output, key: str) -> Interpretation:
    head = replace(head, std=spread.selection) if key == "std" else replace(head, log_std=spread.selection)
    return Interpretation(f"{quoted(spread.name)} is the {key}", replace(spec, continuous=head), "actions")
