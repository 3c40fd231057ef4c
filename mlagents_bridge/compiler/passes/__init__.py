"""Rewrites of the compiled graph. Each keeps the core forms, and none changes a result by more than rounding.

To see the graph before and after each sweep, set this module's logger to DEBUG, or print `nodes.listing(outputs)`.
"""

from __future__ import annotations

import logging
from collections.abc import Mapping

from ..nodes import Node, in_order, listing
from . import affine, blocks, gathers, layer_inputs, layers, moves
from .rewriting import Sweep, rewrite

# For each node, the first rule that applies wins.
_RULES = (
    affine.fold_into_previous_layer,  # before merge_arithmetic, whose result would still be a node
    affine.carry_scale_back,
    affine.merge_arithmetic,
    blocks.centre_in_weights,
    blocks.share_scale_with_gate,
    layers.select_before_computing,
    layers.reduce_in_weights,
    layers.compute_before_reshaping,
    layers.drop_idle_clip,
    moves.join_rows_by_copying,
    moves.pool_by_product,
    moves.join_before_computing,
    moves.merge_sibling_layers,
    moves.weave_constants_into_layer,
    layers.merge_stacked_layers,
    layer_inputs.fold_into_next_layer,  # last, so that it sees what could not go backwards
)
_SWEEPS = 4  # one rule's result can give another its chance; real policies settle in two
_LOG = logging.getLogger(__name__)


def optimize(outputs: Mapping[str, Node]) -> dict[str, Node]:
    _log("As traced", outputs)
    for _ in range(_SWEEPS):
        outputs, applied = rewrite(outputs, _RULES)
        if not applied:
            break
        _log(f"After {', '.join(dict.fromkeys(applied))}", outputs)
    outputs = affine.share_action_scale(outputs)
    if any(node.op in ("Gather", "Concat") for node in in_order(outputs.values())):
        outputs = rewrite(outputs, [gathers.replace_gather, gathers.copy_in_stages])[0]
    guarded = rewrite(outputs, [add_guard])[0]
    _log("After share_action_scale, replace_gather, copy_in_stages, add_guard", guarded)
    return guarded


def _log(title: str, outputs: Mapping[str, Node]) -> None:
    if _LOG.isEnabledFor(logging.DEBUG):
        _LOG.debug("%s:\n%s", title, listing(outputs))


def add_guard(node: Node, sweep: Sweep) -> Node | None:
    """The engines merge some pairs of nodes wrongly. A guard between them prevents it."""
    inputs = [sweep.core.guard(x) if isinstance(x, Node) and _would_merge(x, node, sweep) else x for x in node.inputs]
    return sweep.core.node(node.op, inputs, node.shape, **node.attrs)


def _would_merge(maker: Node, reader: Node, sweep: Sweep) -> bool:
    if (maker.op, reader.op) == ("Sigmoid", "Mul"):  # Sentis takes any such pair for x * Sigmoid(x)
        is_swish = set(reader.operands) == {maker, maker.operands[0]}
        return not (is_swish and sweep.has_one_reader(maker))
    if (maker.op, reader.op) == ("Div", "Erf"):  # Sentis can take Erf(x / c) for a part of GELU when it is none
        return maker.is_affine
    if maker.op == "Transpose":  # Barracuda before 3.0 merges it into one reader, and forgets the others
        return not sweep.has_one_reader(maker)
    return maker.is_affine and reader.is_affine
