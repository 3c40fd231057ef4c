"""Keep a walk of the source, and the result, within the limits on work. Too much is refused before it is done."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from .. import limits
from ..errors import LimitError
from ..graph.model import Model
from ..graph.nodes import REDUCTIONS, OnnxNode
from ..graph.sizes import FOLLOWED, InferredShapes, Shape, TensorInfo, stored_info
from ..graph.tensors import stored_elements
from ..graph.work import SMALLER, Work, check_tensor_size, count_work, node_work
from .nodes import ELEMENTWISE, Node, in_order
from .trace.values import Trace, Value

_FIRST_LOOK = 2**22  # computed values; a policy with fewer is traced faster than its shapes are inferred
# The result of each has at most about as many elements as the product of its inputs' sizes.
_BOUNDED = frozenset({
    *ELEMENTWISE, *REDUCTIONS, "Gemm", "MatMul", "Softmax", "LayerNormalization", "Cast",
    "Gather", "Slice", "Split", "Concat", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose",
})  # fmt: skip
_NOT_INFERRED = ("Constant", "Identity", "Shape", "If", "Loop", "Scan")


class Budget:
    """`scope` maps the names of the tensors that have been computed to their values."""

    def __init__(self, trace: Trace, model: Model) -> None:
        self.spent = Work()
        self._trace, self._opset = trace, model.opset
        self._stored = stored_elements(model.proto) + sum(array.size for array in model.weights.values())
        self._scale = min((1 + self._stored / limits.WEIGHTS_PER_EIGHTH) / 8, 1)  # or a tiny file could take minutes
        self._next_look = _FIRST_LOOK
        self._seen: set[tuple[Any, ...]] = set()  # operators with the shapes of their inputs, since layers repeat

    def look_ahead(self, nodes: Sequence[onnx.NodeProto], start: int, scope: Mapping[str, Any]) -> None:
        """Count the nodes from `start` on, whenever the work has doubled. More shapes may be known each time."""
        if self.spent.values > self._next_look:
            self._next_look = 2 * self.spent.values
            self._foresee(nodes[start:], scope)

    def before(self, node: onnx.NodeProto, scope: Mapping[str, Any]) -> None:
        """Refuse a node that is too much by itself."""
        if node.op_type in _BOUNDED:
            shapes = [getattr(scope.get(name), "shape", ()) for name in node.input]
            kind = (node.op_type, *shapes)
            if kind in self._seen or _most_work(node, shapes) <= limits.LAYER_ELEMENTS:
                return
            self._seen.add(kind)
        if node.op_type not in _NOT_INFERRED:
            self._foresee([node], scope)

    def after(self, node: onnx.NodeProto, scope: Mapping[str, Any], results: Sequence[Any]) -> None:
        shapes = [x.shape for x in results if isinstance(x, Value)]
        for shape in shapes:
            check_tensor_size(shape, self._stored)
        inputs = [x.shape if isinstance(x := scope.get(name), Value) else () for name in node.input]
        self.spent = self.spent.plus(node_work(node.op_type, OnnxNode(node).attributes, inputs, shapes)).checked(
            self._scale
        )
        if (stored := self._trace.core.stored) > limits.ADDED_VALUES + 2 * self._stored:
            raise LimitError(
                f"up to here, the result stores {stored:,} weights and indices where the source has {self._stored:,}. "
                f"That is past the limit of {limits.ADDED_VALUES:,} more than twice the source's.",
                fix=SMALLER,
            )

    def repeat(self, since: Work, times: int) -> None:
        """Refuse now if the remaining trips of a loop would pass a limit."""
        self.spent.plus(self.spent.plus(since, -1), times).checked(self._scale, "with all the trips of this loop")

    def _foresee(self, protos: Sequence[onnx.NodeProto], scope: Mapping[str, Any]) -> None:
        nodes = [OnnxNode(proto) for proto in protos]
        read = {name for node in nodes for name in node.inputs}
        given = {name: _info(x) for name in read if isinstance(x := scope.get(name), Value)}
        for node in nodes:
            if node.op == "Constant" and isinstance(tensor := node.get("value"), onnx.TensorProto):
                given[node.output] = stored_info(tensor)
        count_work(nodes, InferredShapes(nodes, given, self._opset).shape, self._stored, self.spent, self._scale)


def _most_work(node: onnx.NodeProto, shapes: Sequence[Shape]) -> int:
    """A bound that needs no inference of shapes, whose first use is slow enough to show in a short run."""
    sizes = [math.prod(size or 1 for size in shape) for shape in shapes]
    if node.op_type in ("Gemm", "MatMul") and shapes and shapes[0]:
        return math.prod(sizes[:2]) // (shapes[0][0 if OnnxNode(node).get("transA") else -1] or 1)
    return math.prod(sizes)


def _info(x: Value) -> TensorInfo:
    """Whole numbers and a few floats may set a size."""
    is_followed = isinstance(x, np.ndarray) and x.size <= {"b": FOLLOWED, "i": FOLLOWED, "f": 8}.get(x.dtype.kind, -1)
    return TensorInfo(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape, np.asarray(x) if is_followed else None)


def work_of(nodes: Iterable[Node]) -> Work:
    each = (node_work(node.op, node.attrs, [x.shape for x in node.inputs], [node.shape]) for node in nodes)
    return functools.reduce(Work.plus, each, Work())


def result_work(roots: Iterable[Node]) -> Work:
    """The result may need more work than its source, and must keep to the same limits."""
    nodes = list(in_order(roots))
    stored = sum({id(x): x.size for node in nodes for x in node.constants}.values())
    try:
        check_tensor_size(max((node.shape for node in nodes), key=math.prod), stored)
        return work_of(nodes).checked(when="in all")
    except LimitError as error:
        raise LimitError(error.problem, place="The policy as it is written for Unity", fix=SMALLER) from None
