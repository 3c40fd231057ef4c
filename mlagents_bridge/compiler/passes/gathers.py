"""Replace the Gathers that per-entity networks need. A Gather costs the engines many times more than a copy."""

from __future__ import annotations

import numpy as np

from ..core import MOST_COPIES, Core
from ..nodes import Node
from .rewriting import Sweep

_BLOCKS = 3


def _table(node: Node, sweep: Sweep) -> tuple[Node, np.ndarray] | None:
    """For a matrix that is gathered from one long row: that row, and the column of it that each place holds."""
    if node.op != "Reshape" or len(node.shape) != 2 or not sweep.has_one_reader(gather := node.operands[0]):
        return None
    if gather.op != "Gather" or gather.shape[0] != 1 or node.shape[0] == 1:
        return None
    return gather.operands[0], gather.columns.reshape(node.shape)


def join_rows_by_copying(node: Node, sweep: Sweep) -> Node | None:
    """Each entity's row beside the agent's own features: Concat(Reshape(Concat(own, own, ...)), entities)."""
    if not (found := _table(node, sweep)):
        return None
    row, table = found
    starts = np.flatnonzero((np.diff(table) != 1).any(0)) + 1
    if len(starts) >= _BLOCKS or table.shape[1] < 4 * (len(starts) + 1):
        return None
    blocks = [_copied(sweep.core, row, block) for block in np.split(table, starts, 1)]
    return sweep.core.concat([block for block in blocks if block]) if all(blocks) else None


def _copied(core: Core, row: Node, block: np.ndarray) -> Node | None:
    if (np.diff(block.ravel()) == 1).all():
        return core.reshape(core.select(row, block.ravel()), block.shape)
    if len(block) <= MOST_COPIES and (block == block[0]).all():
        return core.reshape(core.concat([core.select(row, block[0])] * len(block)), block.shape)
    return None


def pool_by_product(node: Node, sweep: Sweep) -> Node | None:
    """The sum over entities of rows * weight, as in masked pooling, is MatMul(weights, rows)."""
    if node.op != "ReduceSum" or not sweep.has_one_reader(node.operands[0]):
        return None
    if not (found := _table(node.operands[0], sweep)) or found[0].op != "Reshape":
        return None
    product, table = found[0].operands[0], found[1]
    width, count = table.shape
    is_transposed = product.shape == (count, width) and np.array_equal(table.T.ravel(), np.arange(table.size))
    if product.op != "Mul" or product.constants or not is_transposed or not sweep.has_one_reader(product):
        return None
    weights, rows = sorted(product.operands, key=lambda x: x.size)
    if weights.shape != (count, 1):
        return None
    core = sweep.core
    pooled = core.matmul(core.reshape(weights, (1, 1, count)), core.reshape(rows, (1, count, width)))
    return core.reshape(pooled, node.shape)
