"""What each output is, by how it is computed. Names play no part: exports often have them in the wrong order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..compiler.nodes import LAYERS, Node
from ..compiler.trace.choices import logits_of_choice
from ..compiler.trace.values import are_same
from ..graph.pruning import needed_nodes
from .one_hot import behind_one_hot
from .outputs import Output
from .traced_policy import TracedPolicy

# "linear" is a bare layer's result: means, logits or Q-values. "scores" stand behind another output's choice.
Kind = Literal[
    "indices", "probabilities", "scores", "action", "linear", "value", "log-probability", "spread", "constant", "dummy"
]

_SUMMING = {"Log", "ReduceSum", "ReduceMean", "Where", "Sub", "Add"}
_SQUARING = {"Mul", "Pow", "Neg"}  # the sum over a single action leaves no node
_COMPARING = {"Abs", "Relu", "Sign"}  # what a comparison ends in
_MOVING = {"Identity", "Reshape", "Expand", "Squeeze", "Unsqueeze", "Cast", "Tile", "Flatten"}


@dataclass(frozen=True, eq=False)
class Role:
    output: Output
    kind: Kind
    evidence: str
    spread_key: str | None = None  # "std" or "log_std", where the graph shows which
    is_gaussian: bool = False  # the graph gives it noise, a spread or a log-probability, as only an action has

    @property
    def is_one_hot(self) -> bool:
        return self.kind == "indices" and not self.output.choices

    @property
    def may_be_continuous(self) -> bool:
        return self.kind in ("action", "linear") and self.output.value.dtype.kind not in "biu"

    @property
    def is_surely_continuous(self) -> bool:
        """One bounded number is not: a critic may end in a Tanh too."""
        return self.is_gaussian or (self.kind == "action" and self.output.width > 1)


def find_roles(traced: TracedPolicy, outputs: Sequence[Output]) -> list[Role]:
    """`outputs` leaves out the memory. Each round uses what the rounds before it found about the other outputs."""
    roles = [_own_role(traced, output, outputs) for output in outputs]
    for refine in (_as_scores, _as_spread, _as_mean, _as_value):
        roles = [refine(traced, role, [other for other in roles if other is not role]) or role for role in roles]
    return roles


def spread_key(output: Output) -> str | None:
    """What a computed spread is, if the range of `output` is one that spreads are given."""
    low, high = output.limits
    is_positive = 0 < low < high == np.inf or (low >= 0 and output.endings == {"Where"})  # softplus, written out
    if output.endings <= {"Exp", "Softplus"} or is_positive:
        return "std"
    # SAC limits a log-std to -20..2 or -5..2. An action's limits are seldom so lopsided.
    return "log_std" if output.is_bounded and low <= min(-4, -2 * high) else None


def _own_role(traced: TracedPolicy, output: Output, outputs: Sequence[Output]) -> Role:
    if traced.passes_through(output) and len(outputs) > 1:
        return Role(output, "dummy", "it is an input, passed on unchanged")
    if output.choices:
        how = "it is drawn from" if output.is_random else "it picks the best of"
        return Role(output, "indices", f"{how} {output.branches} scores in the graph")
    if behind_one_hot(traced, output):
        return Role(output, "indices", "it is one-hot, and marks the action that the graph chose")
    if any(_is_log_probability(output, other) for other in outputs if other is not output):
        return Role(output, "log-probability", "it is one number, computed from the action or its distribution")
    if not output.inputs and not output.is_random:
        return Role(output, "constant", "it is the same for every observation", _constant_spread_key(traced, output))
    if output.branches:
        return Role(output, "probabilities", "it ends in a Softmax")
    if output.is_random:
        return Role(output, "action", "the graph adds noise to it", is_gaussian=True)
    if output.endings == {"Log"} and output.normalised_rows:
        return Role(output, "linear", "it is the logarithm of probabilities")
    if output.is_bounded and not output.endings <= _COMPARING:
        return Role(output, "action", "it stays within {:.3g}..{:.3g}".format(*output.limits))
    return Role(output, "linear", "it comes from a comparison" if output.is_bounded else "it has no bounds")


def _is_log_probability(output: Output, action: Output) -> bool:
    if output.width not in (1, len(action.choices or ())) or not output.inputs:
        return False
    if between := output.nodes_from(action):
        operators = {node.op for node in between}
        is_density = "Log" in operators or any(map(_is_square, between))
        return LAYERS.isdisjoint(operators) and bool(is_density or (action.choices and operators & _SUMMING))
    # An action may be clipped or rescaled after its log-probability has branched off.
    is_density = any(node.op == "Log" or _is_square(node) for node in output.ancestors - action.ancestors)
    return (
        bool(action.layers) and action.layers <= output.layers and is_density and output.endings <= _SUMMING | _SQUARING
    )


def _is_gaussian_of(log_probability: Output, action: Output) -> bool:
    has_square = any(map(_is_square, log_probability.ancestors - action.ancestors))
    shares_layers = bool(action.layers) and action.layers <= log_probability.layers
    return has_square and shares_layers and not log_probability.weighs(action)


def _is_square(node: Node) -> bool:
    """Not that of bare noise, from which the trace makes the draw of an index."""
    is_power = node.op == "Pow" or (node.op == "Mul" and node.inputs[0] is node.inputs[1])
    return is_power and node.operands[0].op != "Noise"


def _as_scores(_: TracedPolicy, role: Role, others: Sequence[Role]) -> Role | None:
    output = role.output
    if role.kind not in ("linear", "action"):
        return None
    for other in others:
        if other.kind in ("indices", "probabilities") and _stands_behind(output, other.output):
            return Role(output, "scores", f"the {other.kind} are computed from it")
    return None


def _stands_behind(scores: Output, later: Output) -> bool:
    if later.reads(scores):
        return not later.weighs(scores)
    # Log-probabilities are a branch of their own, from the same logits.
    mine, theirs = (logits_of_choice(x.greedy.reshape(-1), ()) for x in (scores, later))
    return are_same(mine, theirs)


def _as_spread(_: TracedPolicy, role: Role, others: Sequence[Role]) -> Role | None:
    output = role.output
    means = [other for other in others if other.may_be_continuous and other.output.width == output.width]
    if role.kind == "constant" and means:
        return Role(output, "spread", "it is a constant with one value for each action", role.spread_key)
    if not role.may_be_continuous or output.is_random or not (key := spread_key(output)):
        return None
    means = [mean for mean in means if not spread_key(mean.output) and not output.reads(mean.output)]
    # One number beside one bare number may as well be a throttle beside the critic's value.
    if any(output.width > 1 or mean.kind == "action" for mean in means):
        evidence = "it is always positive" if key == "std" else f"{role.evidence}, as a log-std does"
        return Role(output, "spread", f"{evidence}, and has the size of the mean", key)
    return None


def _as_mean(traced: TracedPolicy, role: Role, others: Sequence[Role]) -> Role | None:
    output = role.output
    if not role.may_be_continuous or role.is_gaussian:
        return None
    is_alone = not any(other.may_be_continuous and other.output.width == output.width for other in others)
    for other in others:
        is_its_only_mean = is_alone and other.spread_key and other.output.width == output.width > 1
        if other.kind == "spread" and (is_its_only_mean or _is_shaped_from(traced, output, other.output)):
            return replace(role, kind="action", evidence="another output is its spread", is_gaussian=True)
        if other.kind == "log-probability" and _is_gaussian_of(other.output, output):
            evidence = "a Gaussian log-probability is computed from it"
            return replace(role, kind="action", evidence=evidence, is_gaussian=True)
    return None


def _is_shaped_from(traced: TracedPolicy, mean: Output, spread: Output) -> bool:
    return not spread.inputs and traced.is_written_from(mean, spread)


def _as_value(_: TracedPolicy, role: Role, others: Sequence[Role]) -> Role | None:
    """One number is the critic's only beside something that is more surely the action."""
    output = role.output
    if not role.may_be_continuous or role.is_gaussian or output.width > 1:
        return None
    for other in others:
        if (
            other.kind in ("indices", "probabilities")
            and output.layers == other.output.layers
            and role.kind == "linear"
        ):
            return Role(output, "value", "it is one number made from the scores, such as their maximum or entropy")
    separate = [other for other in others if output.layers - other.output.layers and not output.reads(other.output)]
    is_beside_gaussian = any(other.is_gaussian for other in separate)
    is_beside_more = any(
        other.kind in ("indices", "probabilities")
        or (other.may_be_continuous and other.output.width > 1)
        or (other.output.value.dtype.kind in "iu" and bool(other.output.layers))
        for other in separate
    )
    if is_beside_gaussian or (is_beside_more and role.kind == "linear"):
        return Role(output, "value", "it is one number from layers of its own, and no action depends on it")
    return None


def _constant_spread_key(traced: TracedPolicy, output: Output) -> str | None:
    """A std is positive, and an Exp that makes it or reads it settles the rest."""
    graph = traced.model.proto.graph
    if isinstance(output.value, np.ndarray) and (output.value <= 0).any():
        return "log_std"
    made_by = [node.op_type for node in needed_nodes(graph, [output.name]) if node.op_type not in _MOVING]
    if made_by[-1:] in (["Exp"], ["Softplus"]):
        return "std"
    return "log_std" if any(node.op_type == "Exp" and output.name in node.input for node in graph.node) else None
