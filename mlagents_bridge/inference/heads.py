"""Once the action outputs are named: fill in sizes and kind, and refuse what contradicts the graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..compiler.nodes import LAYERS, Node, in_order
from ..errors import CompileError, SpecError
from ..report import Finding
from ..spec.model import Continuous, Discrete, Selection, Spec
from ..spec.shapes import after_steps
from ..spec.writer import flow
from ..text import counted, listed, quoted
from .candidates import hold_whole_branches
from .outputs import Output
from .readings import OpenChoiceError, Reading
from .traced_policy import Survey

_ONE_BRANCH = 3  # this many scores cannot hold two branches


def complete_heads(spec: Spec, survey: Survey, findings: list[Finding]) -> Spec:
    size = _continuous_size(spec, spec.continuous, survey) if spec.continuous else 0
    discrete = spec.discrete
    branches: tuple[int, ...] = ()
    if discrete:
        parts = [survey.part(part) for part in discrete.outputs]
        discrete = replace(discrete, kind=_kind(spec, discrete, parts, findings))
        branches = _branches(spec, discrete, parts, findings)
    return replace(spec, agent=replace(spec.agent, continuous=size, branches=branches), discrete=discrete)


def _continuous_size(spec: Spec, head: Continuous, survey: Survey) -> int:
    parts, names = [survey.part(part) for part in head.outputs], listed(head.outputs)
    width, wanted = sum(part.width for part in parts), spec.agent.continuous
    if any(part.value.dtype.kind in "iu" and part.choices for part in parts):
        raise SpecError(f"{head.place}: {names} holds chosen indices. Put it under actions.discrete.")
    if head.deterministic and (other := sum(survey.part(part).width for part in head.deterministic)) != width:
        raise SpecError(f"{head.place}: `deterministic` has {other} values and `from` has {width}. They must agree.")
    _check_spread(head, width, survey)
    (size,) = after_steps((width,), head.then)
    if wanted is None or wanted == size:
        return size
    message = (
        f"{head.place}: the agent has {counted(wanted, 'continuous action')}, but {names} gives {size}. Set Continuous "
        f"Actions to {size} in Behavior Parameters and in the spec, or export the policy that was trained on this "
        "agent."
    )
    if width == 2 * wanted and len(parts) == 1 and head.outputs[0].whole:
        means = flow(Selection(head.outputs[0].name, 0, wanted))
        message += f" If it holds means and then log-stds, write `from: {means}`."
    raise SpecError(message, "action-size")


def _check_spread(head: Continuous, width: int, survey: Survey) -> None:
    spread = head.std or head.log_std
    if spread is None:
        return
    count = len(spread) if isinstance(spread, tuple) else survey.part(spread).width
    if count not in (1, width):
        raise SpecError(f"{head.place}: the spread has {count} values for {width} actions. Give one, or one for each.")
    std = survey.part(head.std).value if isinstance(head.std, Selection) else None
    if isinstance(std, np.ndarray) and (std < 0).any():
        raise SpecError(f"{head.place}: {quoted(head.std)} is negative, so it is not a std. Give it as `log_std`.")


def _kind(spec: Spec, head: Discrete, parts: Sequence[Output], findings: list[Finding]) -> str:
    names, shown = listed(head.outputs), _kind_shown(parts)
    are_integers = any(part.value.dtype.kind in "biu" for part in parts)
    if shown != "indices" and (head.kind == "indices" or (are_integers and head.kind is None)):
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
        if any(map(_may_be_probabilities, parts)):
            raise _open_kind(spec, head)
        message = f"Sampling treats {names} as logits. If it holds Q-values, as in DQN, turn sampling off."
        findings.append(Finding("warning", "scores-may-not-be-logits", message))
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
    readings = [
        Reading(f"they are {kind}", replace(spec, discrete=replace(head, kind=kind)), "actions")
        for kind in ("probabilities", "logits")
    ]
    return OpenChoiceError(f"Sampling depends on what the scores in {listed(head.outputs)} are.", readings)


def _kind_shown(parts: Sequence[Output]) -> str | None:
    if all(part.choices for part in parts):
        return "indices"
    return "probabilities" if all(part.branches and not part.choices for part in parts) else None


def _branches(spec: Spec, head: Discrete, parts: Sequence[Output], findings: list[Finding]) -> tuple[int, ...]:
    names = listed(head.outputs)
    if head.kind == "quantiles" and any(part.value.ndim < 2 for part in parts):
        raise SpecError(f"{head.place}: quantiles have the shape [batch, quantiles, actions], and {names} does not.")
    sizes = [size for part in parts for size in _sizes(part, head.kind)]
    if spec.agent.branches is not None:
        _check_branches(spec.agent.branches, head, sizes)
        return spec.agent.branches
    if head.flattened:
        raise SpecError(
            f"{head.place}: flattened actions need the agent's branches, as in `agent: {{branches: [3, 2]}}`."
        )
    bare = [part for part in parts if part.selection.whole and not part.branches and not part.normalised_rows]
    if head.kind != "quantiles" and any(part.width > _ONE_BRANCH for part in bare):
        message = f"{names} is taken as the branches {sizes}. If it holds more of them, give agent.branches."
        findings.append(Finding("warning", "assumed-branches", message))
    return tuple(sizes)


def _sizes(part: Output, kind: str | None) -> list[int]:
    """The branches that one output shows."""
    return [part.value.shape[-1]] if kind == "quantiles" else part.branches or part.normalised_rows or [part.width]


def _check_branches(branches: tuple[int, ...], head: Discrete, sizes: list[int]) -> None:
    """An index stands for one whole branch. A row of scores may hold several, but must end where one ends."""
    wanted = [math.prod(branches)] if head.flattened else list(branches)
    if sizes == wanted or (head.kind != "indices" and hold_whole_branches(sizes, wanted)):
        return
    message = (
        f"{head.place}: the agent has the branches {list(branches)}, but {listed(head.outputs)} gives {sizes}. Correct "
        "Discrete Branches in Behavior Parameters and in the spec, or export the policy that was trained on this agent."
    )
    if sizes == [math.prod(branches)]:
        message += " If the policy chooses among all joint actions, add `flattened: true`."
    raise SpecError(message, "action-size")
