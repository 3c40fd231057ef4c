"""Keep the critic's value, or any other by-product, from being played as the action."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..errors import SpecError
from ..graph.pruning import needed_nodes
from ..report import Finding, warning
from ..spec.model import Spec
from ..text import quoted
from .outputs import Output
from .roles import Role, spread_key
from .traced_policy import TracedPolicy

_CRITIC = re.compile(r"(^|[./])(critic|(state_)?values?|vf)(_?(net|head|out|layer|linear|fc))?($|[./:])", re.I)


def refuse_frozen_action(spec: Spec, traced: TracedPolicy, roles: Sequence[Role]) -> None:
    """An export that leaves PyTorch on the way to the action stores it as a constant, and only by-products remain."""
    live = [role for role in roles if role.output.inputs and role.kind != "dummy"]
    if (spec.continuous or spec.agent.continuous) and (spec.discrete or spec.agent.branches):
        live = [role for role in live if role.kind not in ("indices", "probabilities", "scores")]
    if not all(_may_be_a_by_product(role, live) for role in live):
        return
    for role in roles:
        if _may_be_frozen(traced, role):
            name = quoted(role.output.name)
            raise SpecError(
                f"the output {name} is a constant, and no other output is clearly the action. So the action was "
                "probably frozen when the policy was exported. That happens if `forward` calls .numpy(), .item() or "
                "predict().",
                "actions-constant",
                place=spec.place,
                fix="Export a `forward` that uses only tensors from the observation to the action. If another output "
                "really is the action, name it in a spec, as in `actions: {continuous: {from: NAME}}`.",
            )


def _may_be_a_by_product(role: Role, live: Sequence[Role]) -> bool:
    output = role.output
    if role.kind in ("value", "log-probability", "spread"):
        return True
    if role.is_gaussian or not role.may_be_continuous:
        return False
    is_hidden_layer = any(other.output.weighs(output) for other in live)
    return (role.kind == "linear" and output.width == 1) or is_hidden_layer or spread_key(output) == "log_std"


def _may_be_frozen(traced: TracedPolicy, role: Role) -> bool:
    """A learned spread comes from a weight. Floats that are all zero are a spread or an unused state."""
    output = role.output
    if role.kind not in ("constant", "spread") or output.inputs:
        return False
    if output.value.dtype.kind == "f" and output.limits == (0, 0):
        return False
    nodes = needed_nodes(traced.model.proto.graph, [output.name])
    read = {name for node in nodes for name in node.input} | {output.name}
    return role.kind == "constant" or read <= {name for node in nodes for name in node.output}


def doubt_critic(spec: Spec, traced: TracedPolicy, roles: Sequence[Role]) -> Iterator[Finding]:
    """A warning if the continuous action, chosen or named, is one number that the file shows to be something else."""
    names = [str(part) for part in spec.continuous.outputs] if spec.continuous else []
    for role in roles:
        if [role.output.name] == names and (reason := _why_not_the_action(spec, traced, role, roles)):
            name = quoted(role.output.name)
            fix = "Run `mla-adapt inspect` to see what each output is, and name the action under `from`."
            yield warning("critic-as-action", f"{name} is played as the action, but {reason}.", place=name, fix=fix)


def _why_not_the_action(spec: Spec, traced: TracedPolicy, role: Role, roles: Sequence[Role]) -> str | None:
    if role.is_gaussian or role.output.width > 1:
        return None
    if role.kind == "log-probability":
        return "it is computed as a log-probability is"
    has_unplayed_choice = not spec.discrete and any(other.kind in ("indices", "probabilities") for other in roles)
    if role.kind == "value" and (has_unplayed_choice or any(other.is_surely_continuous for other in roles)):
        return "it looks like the critic's value, and another output looks like the action"
    if role.kind in ("value", "linear") and (name := _critic_name(traced, role.output)):
        return f"the name {quoted(name)} suggests that it is the critic's value"
    return None


def _critic_name(traced: TracedPolicy, output: Output) -> str | None:
    """Of the output, or of its last layer."""
    nodes = needed_nodes(traced.model.proto.graph, [output.name])
    last = [node for node in nodes if node.op_type in ("Gemm", "MatMul")][-1:]
    return next(filter(_CRITIC.search, [output.name, *(name for node in last for name in node.input[1:])]), None)
