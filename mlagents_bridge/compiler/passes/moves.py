"""Rules for the nodes that move values. They compute the parts of a Concat together, and replace slow Gathers."""

from __future__ import annotations

import itertools

import numpy as np

from ...unity import contract
from ..core import MOST_COPIES, CoreBuilder
from ..nodes import Node
from .layers import is_free_gemm
from .rewriting import Sweep

_ACTIVATIONS = ("Tanh", "Sigmoid", "Relu", "LeakyRelu", "Elu", "Exp", "Log")
_DENSE = 128  # columns of noise; past this, the zeros of one Gemm cost more than several Gemms
_BLOCKS = 3


def merge_sibling_layers(node: Node, sweep: Sweep) -> Node | None:
    """Concat(Gemm(x), Gemm(x))  ->  Gemm(x). Gemms outside a Concat stay apart, as they would need Slices."""
    if node.op != "Concat":
        return None
    parts = []
    for shared, group in itertools.groupby(node.operands, lambda p: is_free_gemm(p, sweep) and p.operands[0]):
        siblings = list(group)
        if isinstance(shared, Node) and len(set(siblings)) == len(siblings) > 1:
            weights, bias = (np.concatenate([gemm.constants[i] for gemm in siblings]) for i in range(2))
            siblings = [sweep.core.gemm(shared, weights, bias)]
        parts += siblings
    return sweep.core.concat(parts)


def weave_constants_into_layer(node: Node, sweep: Sweep) -> Node | None:
    """A Concat of constants and of Slices of one Gemm is one Gemm, as for the scores [0, z] of binary actions."""
    if node.op != "Concat":
        return None
    makers = [x.operands[0] if x.op == "Slice" else x for x in node.operands]
    if any(x.op != "Gemm" for x in makers):
        return None
    learnt = [x for x in dict.fromkeys(makers) if x.constants[0].any()]
    if len(learnt) != 1 or len(set(makers)) == 1 or node.shape[1] > 2 * learnt[0].shape[1]:
        return None
    if any(reader.op != "Slice" for reader in sweep.readers(learnt[0])) and not sweep.has_one_reader(learnt[0]):
        return None
    weights, biases = [], []
    for part, maker in zip(node.operands, makers, strict=True):
        rows = np.arange(part.shape[1]) if part is maker else part.columns
        width = learnt[0].constants[0].shape[1]
        weights.append(maker.constants[0][rows] if maker is learnt[0] else np.zeros((len(rows), width)))
        biases.append(maker.constants[1][rows])
    return sweep.core.gemm(learnt[0].operands[0], np.concatenate(weights), np.concatenate(biases))


def join_before_computing(node: Node, sweep: Sweep) -> Node | None:
    """Concat(f(a), f(b))  ->  f(Concat(a, b)), for an activation, and for the nodes that prepare noise."""
    parts, core = node.operands, sweep.core
    if node.op != "Concat" or len(node.shape) != 2 or len(set(parts)) < len(parts):
        return None
    first = parts[0]
    alike = all((x.op, x.attrs) == (first.op, first.attrs) and sweep.has_one_reader(x) for x in parts)
    if first.op not in _ACTIVATIONS or not alike:
        return None
    joined = core.concat([x.operands[0] for x in parts])
    return core.elementwise(first.op, [_joined_noise(joined, sweep) or joined], **first.attrs)


def _joined_noise(joined: Node, sweep: Sweep) -> Node | None:
    """Gemms on squared noise become one, block by block. Noise is finite, so the zeros between blocks are harmless."""
    gemms = joined.operands
    if joined.op != "Concat" or not all(x.op == "Gemm" and _is_squared_noise(x.operands[0]) for x in gemms):
        return None
    noise = sweep.core.concat([x.operands[0].operands[0] for x in gemms])
    if noise.shape[1] > _DENSE:
        return None
    blocks = [x.constants[0] for x in gemms]
    weights = np.block(
        [[a if i == j else np.zeros((len(a), b.shape[1])) for j, b in enumerate(blocks)] for i, a in enumerate(blocks)]
    )
    squares = sweep.core.elementwise("Mul", [noise, noise])
    return sweep.core.gemm(squares, weights, np.concatenate([x.constants[1] for x in gemms]))


def _is_squared_noise(node: Node) -> bool:
    if node.op != "Mul" or node.inputs[0] is not node.inputs[1] or node.operands[0].op != "Slice":
        return False
    return node.operands[0].operands[0].attrs.get("name") == contract.EPSILON


def _table(node: Node, sweep: Sweep) -> tuple[Node, np.ndarray] | None:
    """If the matrix is gathered from one long row, return that row and the column that each element comes from."""
    if node.op != "Reshape" or len(node.shape) != 2 or not sweep.has_one_reader(gather := node.operands[0]):
        return None
    if gather.op != "Gather" or gather.shape[0] != 1 or node.shape[0] == 1:
        return None
    return gather.operands[0], gather.columns.reshape(node.shape)


def join_rows_by_copying(node: Node, sweep: Sweep) -> Node | None:
    """Put the agent's own features beside each entity's row by copying them, which is much faster than a Gather."""
    if not (found := _table(node, sweep)):
        return None
    row, table = found
    starts = np.flatnonzero((np.diff(table) != 1).any(0)) + 1
    if len(starts) >= _BLOCKS or table.shape[1] < 4 * (len(starts) + 1):
        return None
    blocks = [_copied(sweep.core, row, block) for block in np.split(table, starts, 1)]
    return sweep.core.concat([block for block in blocks if block]) if all(blocks) else None


def _copied(core: CoreBuilder, row: Node, block: np.ndarray) -> Node | None:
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
