"""Operators that have no function here. On constants onnxruntime computes them; on observations they are refused."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from ...graph.pruning import evaluate
from ...text import quoted
from ..core import check_size
from ..trace.values import Unsupported

_SIZED_BY_VALUES = ("NonMaxSuppression", "Unique")
_SMALL = 64  # elements; an input that sets a size is no larger


def is_standard(node: onnx.NodeProto) -> bool:
    return node.domain in ("", "ai.onnx")


def reason(node: onnx.NodeProto) -> str:
    if not is_standard(node):
        foreign = f"it belongs to the domain {quoted(node.domain)}, which Unity does not have"
        if node.domain.startswith("com.microsoft"):
            return f"{foreign}. Adapt the file as it was before onnxruntime optimised or quantised it"
        return foreign
    if node.op_type in _SIZED_BY_VALUES:
        return "the size of its result depends on the observations. Keep a fixed number of values, as TopK does"
    return "it has no form that Unity's engines all compute correctly"


def fold(node: onnx.NodeProto, inputs: Sequence[Any], opset: int) -> list[np.ndarray]:
    if is_standard(node) and inputs and all(x is None or isinstance(x, np.ndarray) for x in inputs):
        for shape in _result_shapes(node, inputs, opset):
            check_size(shape)
        if (results := evaluate(node, inputs, opset)) is not None:
            return results
    raise Unsupported(reason(node))


def _result_shapes(node: onnx.NodeProto, inputs: Sequence[Any], opset: int) -> list[list[int]]:
    """As far as onnx can tell without running the node. An unknown size is 0."""
    given = {name: x for name, x in zip(node.input, inputs, strict=True) if x is not None}
    types = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in given.items()
    }
    small = {name: numpy_helper.from_array(x, name) for name, x in given.items() if x.size <= _SMALL}
    try:
        schema = onnx.defs.get_schema(node.op_type, opset)
        results = shape_inference.infer_node_outputs(schema, node, {"": onnx.TypeProto(), **types}, small)
    except (onnx.defs.SchemaError, onnx.checker.ValidationError, shape_inference.InferenceError):
        return []
    return [[dim.dim_value for dim in result.tensor_type.shape.dim] for result in results.values()]
