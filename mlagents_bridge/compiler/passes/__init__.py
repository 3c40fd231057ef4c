"""Rewrites of the compiled graph. Each keeps the core forms, and none changes a result by more than rounding."""

from __future__ import annotations

from collections.abc import Mapping

from ..nodes import Node
from .affine import fold_into_previous_layer, merge_arithmetic
from .gathers import join_rows_by_copying, pool_by_product
from .guards import add_guard
from .layer_inputs import fold_into_next_layer
from .layers import (
    compute_before_reshaping,
    drop_idle_clip,
    merge_stacked_layers,
    reduce_in_weights,
    select_before_computing,
)
from .rewriting import rewrite
from .scales import carry_scale_back, share_action_scale
from .siblings import join_before_computing, merge_sibling_layers, weave_constants_into_layer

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
