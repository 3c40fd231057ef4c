"""The self-attention with which ML-Agents reads the rows of all buffer sensors."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
import onnx

from ....spec.shapes import Shape
from ....unity import contract
from .. import layers
from ..network import Network, Vector
from ..weights import Weights
from .sensors import ENCODER, ENTITY_LAYER, PROCESSORS, SELF_LAYER

ATTENTION = f"{ENCODER}.rsa"

_HEADS = 4  # not saved, and no setting changes it
_EMPTY = 0.01  # a row whose squares add up to less is padding
_swish = layers.TORCH["swish"]


def attend(weights: Weights, net: Network, buffers: Mapping[int, Shape], own: Vector | None) -> Vector:
    """`own` is the other sensors, encoded. Until the last step, each entity of each agent is one row."""
    own = own and _swish(layers.linear(weights, SELF_LAYER, own))
    embedded, paddings = zip(*(_embed(weights, net, i, shape, own) for i, shape in buffers.items()), strict=True)
    padding = paddings[0].join(*paddings[1:])
    count, size = padding.size, weights.shape(f"{ATTENTION}.fc_out.weight", 2)[0]
    x = embedded[0].join(*embedded[1:])
    if size % _HEADS or x.size != count * size:
        raise weights.unknown("the layers of its attention do not fit each other")
    x = layer_norm(x.rows_of(size))
    x = layer_norm(x + layers.linear(weights, f"{ATTENTION}.fc_out", _mix(weights, x, padding)))
    present = padding * -1 + 1
    total = present.rows_of(1, count).op("MatMul", x.rows_of(count, size)).rows_of(size)
    return total / (_row_sums(present) + 1e-7)


def layer_norm(x: Vector) -> Vector:
    """ML-Agents' LayerNorm has no weights."""
    return x.op("LayerNormalization", np.ones(x.size, np.float32), axis=-1, epsilon=1e-5)


def _embed(weights: Weights, net: Network, index: int, shape: Shape, own: Vector | None) -> tuple[Vector, Vector]:
    """For each agent: its entities' embeddings side by side, and a 1 for each entity that is only padding."""
    count, size = shape
    x = net.input(contract.sensor_name(index), *shape).rows_of(size)
    padding = _row_sums(x * x).op("Less", _EMPTY).op("Cast", to=onnx.TensorProto.FLOAT)
    if own:
        x = own.op("Tile", np.array([1, count], np.int64)).rows_of(own.size).join(x)
    x = _swish(layers.linear(weights, f"{PROCESSORS}.{index}.{ENTITY_LAYER}", x))
    return x.rows_of(count * x.size), padding.rows_of(count)


def _mix(weights: Weights, x: Vector, padding: Vector) -> Vector:
    def heads(name: str, order: list[int]) -> Vector:
        weight = weights.take(f"{ATTENTION}.{name}.weight", x.size, x.size)
        rows = x.dense(weight, weights.take(f"{ATTENTION}.{name}.bias", x.size))
        return rows.rows_of(padding.size, _HEADS, x.size // _HEADS).op("Transpose", perm=order)

    query, key, value = heads("fc_q", [0, 2, 1, 3]), heads("fc_k", [0, 2, 3, 1]), heads("fc_v", [0, 2, 1, 3])
    hidden = padding.rows_of(1, 1, padding.size)
    scores = query.op("MatMul", key) / math.sqrt(x.size)  # the whole size, where other libraries take one head's
    shares = (scores * (hidden * -1 + 1) + hidden * -1e6).op("Softmax", axis=-1)
    return shares.op("MatMul", value).op("Transpose", perm=[0, 2, 1, 3]).rows_of(x.size)


def _row_sums(x: Vector) -> Vector:
    return x.op("ReduceSum", np.array([1], np.int64), size=1)
