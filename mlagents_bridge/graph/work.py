"""Count the work of one decision, and refuse a policy that needs too much. Shapes are enough, so nothing is run."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from .. import limits
from ..errors import LimitError
from ..text import plain, quoted
from .nodes import OnnxNode
from .sizes import FOLLOWED, InferredShapes, Shape, TensorInfo, stored_info

_FREE = ("Constant", "Identity")
_SMALLER = "Export the policy for one observation at a time, or make this layer smaller."


class Work(NamedTuple):
    values: int = 0  # in all the tensors that are computed
    multiplications: int = 0

    def plus(self, other: Work, times: int = 1) -> Work:
        """Raises LimitError if the sum is too much."""
        total = Work(self.values + times * other.values, self.multiplications + times * other.multiplications)
        for done, most, what in (
            (total.values, limits.COMPUTED_VALUES, "computed values"),
            (total.multiplications, limits.MULTIPLICATIONS, "multiplications"),
        ):
            if done > most:
                raise LimitError(
                    f"the policy is past the limit of {most:,} {what} for one decision.",
                    fix="Export the policy for one observation at a time, or use fewer or smaller layers.",
                )
        return total


def node_work(op: str, attributes: Mapping[str, Any], inputs: Sequence[Shape], results: Sequence[Shape]) -> Work:
    if op in _FREE or not results:
        return Work()
    return Work(sum(map(math.prod, results)), _multiplications(op, attributes, inputs, math.prod(results[0])))


def _multiplications(op: str, attributes: Mapping[str, Any], inputs: Sequence[Shape], result: int) -> int:
    """Each value that a pool reads counts as one."""
    first, second, third = (*(shape or (1,) for shape in inputs), (1,), (1,), (1,))[:3]
    if op in ("Gemm", "MatMul", "MatMulInteger", "QLinearMatMul"):
        return result * first[0 if attributes.get("transA") else -1]
    if op in ("Conv", "ConvInteger", "ConvTranspose"):
        return (math.prod(first) if op == "ConvTranspose" else result) * math.prod(second[1:])
    if op in ("LSTM", "GRU", "RNN"):
        return math.prod(first[:2]) * (math.prod(second) + math.prod(third))
    kernel = np.ravel(attributes.get("kernel_shape", ()))
    return result * math.prod(kernel.tolist()) if op.endswith("Pool") and kernel.dtype.kind == "i" else 0


def check_tensor_size(shape: Shape, stored: int = 0) -> None:
    """`stored` counts the policy's weights. Turning or joining them may give a tensor of their own size."""
    if math.prod(shape) > max(limits.LAYER_ELEMENTS, stored):
        problem = f"a tensor of shape {list(shape)} is past the limit of {limits.LAYER_ELEMENTS:,} elements."
        raise LimitError(problem, fix=_SMALLER)


def check_observed(shapes: Iterable[Shape], place: str) -> None:
    if (total := sum(map(math.prod, shapes))) > limits.OBSERVED_VALUES:
        raise LimitError(
            f"together they hold {total:,} values, which is past the limit of {limits.OBSERVED_VALUES:,}.",
            place=place,
            fix="Check their sizes. If the policy takes a fixed batch, export it for one observation at a time.",
        )


def count_work(nodes: Iterable[OnnxNode], shape_of: Callable[[str], Shape | None], stored: int, work: Work) -> Work:
    """Add the nodes whose shapes are known to `work`. A refusal names the node at which a limit is passed."""
    for node in nodes:
        results = [shape for name in node.outputs if (shape := shape_of(name)) is not None]
        try:
            for shape in results:
                check_tensor_size(shape, stored)
            work = work.plus(node_work(node.op, node.attributes, [shape_of(x) or () for x in node.inputs], results))
        except LimitError as error:
            raise at_node(error, node.proto) from None
    return work


def foresee_work(
    protos: Sequence[onnx.NodeProto], known: Mapping[str, Any], opset: int, stored: int, work: Work
) -> Work:
    """Like `count_work`, for nodes that have yet to run. Whatever in `known` has a shape and a type is a tensor."""
    nodes = [OnnxNode(proto) for proto in protos]
    read = {name for node in nodes for name in node.inputs}
    given = {name: _info(x) for name, x in known.items() if name in read and hasattr(x, "dtype")}
    for node in nodes:
        if node.op == "Constant" and isinstance(tensor := node.get("value"), onnx.TensorProto):
            given[node.output] = stored_info(tensor)
    return count_work(nodes, InferredShapes(nodes, given, opset).shape, stored, work)


def _info(x: Any) -> TensorInfo:
    is_followed = isinstance(x, np.ndarray) and x.size <= FOLLOWED and (x.dtype.kind in "biu" or x.size <= 8)
    return TensorInfo(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape, np.asarray(x) if is_followed else None)


def at_node(error: LimitError, node: onnx.NodeProto) -> LimitError:
    label = node.name or next(filter(None, node.output), "")
    return LimitError(error.problem, place=f"{plain(str(node.op_type))}, node {quoted(str(label))}", fix=error.fix)
