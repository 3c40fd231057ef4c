"""Rewrites of the compiled graph. Each keeps the core forms, and none changes a result by more than rounding."""

from __future__ import annotations

from collections.abc import Mapping

from ..nodes import Node
from .affine import carry_scale_back, fold_into_previous_layer, merge_arithmetic, share_action_scale
from .layer_inputs import fold_into_next_layer
from .layers import (
    compute_before_reshaping,
    drop_idle_clip,
    merge_stacked_layers,
    reduce_in_weights,
    select_before_computing,
)
from .moves import (
    join_before_computing,
    join_rows_by_copying,
    merge_sibling_layers,
    pool_by_product,
    weave_constants_into_layer,
)
from .rewriting import Sweep, rewrite

# For each node, the first rule that applies wins.
_RULES = (
    fold_into_previous_layer,  # before merge_arithmetic: a bias costs nothing, merged arithmetic still a node
    carry_scale_back,
    merge_arithmetic,
    select_before_computing,
    reduce_in_weights,
    compute_before_reshaping,
    drop_idle_clip,
    join_rows_by_copying,
    pool_by_product,
    join_before_computing,
    merge_sibling_layers,
    weave_constants_into_layer,
    merge_stacked_layers,
    fold_into_next_layer,  # last, so that it sees what could not go backwards
)
_SWEEPS = 4  # one rule's result can give another its chance; real policies settle in two


def optimize(outputs: Mapping[str, Node]) -> dict[str, Node]:
    outputs = dict(outputs)
    for _ in range(_SWEEPS):
        outputs, changed = rewrite(outputs, _RULES)
        if not changed:
            break
    return rewrite(share_action_scale(outputs), [add_guard])[0]


def add_guard(node: Node, sweep: Sweep) -> Node | None:
    """The engines merge two linear nodes wrongly, and also a Sigmoid and a Mul. A guard between them prevents it."""
    inputs = [sweep.core.guard(x) if isinstance(x, Node) and _would_merge(x, node, sweep) else x for x in node.inputs]
    return sweep.core.node(node.op, inputs, node.shape, **node.attrs)


def _would_merge(maker: Node, reader: Node, sweep: Sweep) -> bool:
    if (maker.op, reader.op) == ("Sigmoid", "Mul"):  # Sentis takes any such pair for x * Sigmoid(x)
        is_swish = set(reader.operands) == {maker, maker.operands[0]}
        return not (is_swish and sweep.has_one_reader(maker))
    return maker.is_affine and reader.is_affine
