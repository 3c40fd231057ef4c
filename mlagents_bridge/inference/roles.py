"""What each output is, by how it is computed. Names come last, and only to part two that are built alike."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..compiler.trace.choices import is_softmax
from ..graph.pruning import needed_nodes
from .survey import LAYERS, Output, Survey

Kind = Literal[
    "indices", "probabilities", "action", "linear", "value", "log-probability", "spread", "constant", "dummy"
]

_SUMMING = {"Log", "ReduceSum", "ReduceMean", "Where", "Sub"}
_MOVING = {"Identity", "Reshape", "Expand", "Squeeze", "Unsqueeze", "Cast", "Tile", "Flatten"}
_BOUNDED = {"Tanh", "Sigmoid", "Clip"}
_ACTION_NAME = re.compile(r"act|mean|(^|_)(mus?|loc)($|_)", re.I)
_SPREAD_NAME = re.compile(r"std|sigma|scale|var", re.I)
_VALUE_NAME = re.compile(r"^(state_)?(val|critic|vf)", re.I)


@dataclass(frozen=True)
class Role:
    """`linear` is a bare layer's result: means, logits or Q-values. `spread_key` is std or log_std, where it shows."""

    output: Output
    kind: Kind
    evidence: str
    spread_key: str | None = None
    by_name: bool = False
    has_spread: bool = False


def find_roles(survey: Survey, outputs: Sequence[Output]) -> list[Role]:
    """`outputs` leaves out the memory."""
    roles = [_own_role(survey, output, outputs) for output in outputs]
    roles = [_role_among(survey, role, roles) for role in roles]
    return [_without_rival(role, roles) for role in roles]


def _own_role(survey: Survey, output: Output, outputs: Sequence[Output]) -> Role:
    if any(output.same_as(x) for x in survey.placeholders.values()) and len(outputs) > 1:
        return Role(output, "dummy", "an input, passed straight through")
    if made := output.choices:
        how = "drawn from" if output.is_random else "the best of"
        return Role(output, "indices", f"{how} {[choice.scores.size for choice in made]} scores in the graph")
    if any(_is_log_probability(output, other) for other in outputs if other is not output):
        return Role(output, "log-probability", "one number, summed up from what makes the action")
    if not output.inputs and not output.is_random:
        return Role(output, "constant", "the same for every observation", _constant_spread(survey, output))
    if is_softmax(output.greedy):
        return Role(output, "probabilities", "ends in a Softmax")
    if output.is_random:
        return Role(output, "action", "has noise added in the graph")
    if output.endings <= _BOUNDED:
        return Role(output, "action", f"is bounded by {' and '.join(sorted(output.endings))}")
    return Role(output, "linear", "comes from a layer, with no bounds")


def _is_log_probability(output: Output, action: Output) -> bool:
    if output.width not in (1, len(action.choices or ())) or not output.inputs:
        return False
    if between := output.operators_from(action):
        return not output.weighs(action) and bool(between & _SUMMING)
    # A squashed action is rescaled after its log-probability has branched off.
    layers = {node for node in action.ancestors if node.op in LAYERS}
    has_log = any(node.op == "Log" for node in output.ancestors - action.ancestors)
    return bool(layers) and layers <= output.ancestors and has_log and output.endings <= _SUMMING | {"Add", "Sub"}


def _role_among(survey: Survey, role: Role, roles: Sequence[Role]) -> Role:
    """What the other outputs say about this one."""
    output, others = role.output, [other for other in roles if other is not role]
    twins = [o for o in others if o.output.width == output.width and o.kind in ("linear", "action") and o.output.inputs]
    if role.kind == "constant" and twins:
        return Role(output, "spread", "a learnt constant as wide as the action", role.spread_key)
    if role.kind not in ("linear", "action") or output.is_random:
        return role
    if twins and output.endings <= {"Exp", "Softplus"}:
        return Role(output, "spread", f"is made positive by {' and '.join(output.endings)}, beside a mean", "std")
    for other in others:
        if other.kind == "indices" and set(output.owners) <= other.output.ancestors:
            return Role(output, "linear", "the scores that the indices are chosen from")
        is_alike = other.spread_key and other.output.width == output.width > 1
        if other.kind == "constant" and (is_alike or survey.is_written_from(output, other.output)):
            return Role(output, "action", "has a spread beside it", has_spread=True)
    for other in others:
        between = other.output.operators_from(output) if other.kind == "log-probability" else set()
        if "Mul" in between and not between & {"ReduceMax", "Softmax"}:  # a square, and not a softmax
            return Role(output, "action", "a Gaussian log-probability is computed from it")
    return role


def _without_rival(role: Role, roles: Sequence[Role]) -> Role:
    """A lone number beside an action is the critic's. Of two heads built alike, names may say which is the mean."""
    output = role.output
    rivals = [o for o in roles if o is not role and o.kind in ("indices", "probabilities", "action", "linear")]
    if role.kind not in ("linear", "action") or output.is_random:
        return role
    if role.kind == "linear" and output.width == 1:
        separate = [o for o in rivals if not set(o.output.owners) <= output.ancestors]
        if any(o.kind != "linear" or o.output.width > 1 for o in separate):
            return Role(output, "value", "one number from a head of its own, which no action depends on")
    if output.width == 1 and role.kind == "action" and any(o.has_spread and o.output.width > 1 for o in rivals):
        return Role(output, "value", "one number beside a mean and its spread")
    alike = [o for o in rivals if o.output.width == output.width and not o.output.is_random]
    named = [o for o in alike if _ACTION_NAME.search(o.output.name) and not _SPREAD_NAME.search(o.output.name)]
    if len(named) == 1 and output.width == 1 and _VALUE_NAME.search(output.name):
        return Role(output, "value", "built like the action; only the names tell them apart", by_name=True)
    if len(named) == 1 and _SPREAD_NAME.search(output.name) and not set(named[0].output.owners) <= output.ancestors:
        key = "log_std" if re.search("log_?(std|sigma|scale)", output.name, re.I) else None
        return Role(output, "spread", "built like the mean; only the names tell them apart", key, by_name=True)
    return role


def _constant_spread(survey: Survey, output: Output) -> str | None:
    """A std is positive, and an Exp that makes it or reads it settles the rest."""
    values = output.value if isinstance(output.value, np.ndarray) else np.ones(1)
    made_by = [node.op_type for node in needed_nodes(survey.model.proto.graph, [output.name])]
    if (values <= 0).any():
        return "log_std"
    if next((op for op in reversed(made_by) if op not in _MOVING), "") in ("Exp", "Softplus"):
        return "std"
    readers = (node for node in survey.model.proto.graph.node if output.name in node.input)
    return "log_std" if any(node.op_type == "Exp" for node in readers) else None
