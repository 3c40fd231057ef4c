"""Count the work of one decision, and refuse a policy that needs too much. Shapes are enough, so nothing is run."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import onnx

from .. import limits
from ..errors import LimitError
from .nodes import OnnxNode, node_place
from .sizes import Shape

_FREE = ("Constant", "Identity")
SMALLER = "Use fewer or smaller layers. If the policy was exported for a fixed batch, export it for one observation."


class Work(NamedTuple):
    values: int = 0  # in all the tensors that are computed
    multiplications: int = 0

    def plus(self, other: Work, times: int = 1) -> Work:
        return Work(self.values + times * other.values, self.multiplications + times * other.multiplications)

    def excess(self, scale: float = 1) -> str:
        """What is past `scale` times the limits for one decision, as words. Empty if nothing is."""
        whose = " for a policy with so few weights" if scale < 1 else ""
        if self.values > (most := int(scale * limits.COMPUTED_VALUES)):
            return f"{self.values:,} computed values, which is past the limit of {most:,}{whose}"
        if self.multiplications > (most := int(scale * limits.MULTIPLICATIONS)):
            return f"{self.multiplications:,} multiplications, which is past the limit of {most:,}{whose}"
        return ""

    def checked(self, scale: float = 1, when: str = "up to here") -> Work:
        if excess := self.excess(scale):
            raise LimitError(f"{when}, one decision needs {excess}.", fix=SMALLER)
        return self


def node_work(op: str, attributes: Mapping[str, Any], inputs: Sequence[Shape], results: Sequence[Shape]) -> Work:
    if op in _FREE or not results:
        return Work()
    return Work(sum(map(math.prod, results)), _multiplications(op, attributes, inputs, math.prod(results[0])))


def _multiplications(op: str, attributes: Mapping[str, Any], inputs: Sequence[Shape], result: int) -> int:
    """Each value that a pool reads counts as one. A damaged node, which other code reports, must not raise here."""
    first, second, third = (*(shape or (1,) for shape in inputs[:3]), (1,), (1,), (1,))[:3]
    if op in ("Gemm", "MatMul", "MatMulInteger", "QLinearMatMul"):
        return result * first[0 if attributes.get("transA") else -1]
    if op in ("Conv", "ConvInteger", "ConvTranspose"):
        return (math.prod(first) if op == "ConvTranspose" else result) * math.prod(second[1:])
    if op in ("LSTM", "GRU", "RNN"):
        return math.prod(first[:2]) * (math.prod(second) + math.prod(third))
    if op == "Attention":
        return (math.prod(first) + result) * math.prod(second[-2:-1])
    if op == "Einsum":  # each result is a sum over the labels that are missing from it
        return result * _einsum_terms(str(attributes.get("equation")), inputs)
    kernel = attributes.get("kernel_shape")
    is_pool = op.endswith("Pool") and isinstance(kernel, (list, tuple)) and all(isinstance(k, int) for k in kernel)
    return result * math.prod(attributes["kernel_shape"]) if is_pool else 0


def _einsum_terms(equation: str, inputs: Sequence[Shape]) -> int:
    """The longest sum over the labels that two operands share."""
    left, _, kept = equation.replace(" ", "").partition("->")
    lengths = [1]
    for term, shape in zip(left.split(","), inputs, strict=False):
        labels = term.replace("...", "." * (len(shape) - len(term) + 3))
        summed = (n for x, n in zip(labels, shape, strict=False) if x.isalpha() and x not in kept and left.count(x) > 1)
        lengths.append(math.prod(summed))
    return max(lengths)


def check_tensor_size(shape: Shape, stored: int) -> None:
    """`stored` counts the policy's weights. Turning or joining them may give a tensor of their own size."""
    if math.prod(shape) > max(limits.LAYER_ELEMENTS, stored):
        problem = f"a tensor of shape {list(shape)} is past the limit of {limits.LAYER_ELEMENTS:,} elements."
        raise LimitError(problem, fix="Export the policy for one observation at a time, or make this layer smaller.")


def check_observed(shapes: Iterable[Shape], place: str) -> None:
    if (total := sum(map(math.prod, shapes))) > limits.OBSERVED_VALUES:
        raise LimitError(
            f"they hold {total:,} values, which is past the limit of {limits.OBSERVED_VALUES:,}.",
            place=place,
            fix="Use smaller sensors. If the policy was exported for a fixed batch, export it for one observation.",
        )


def count_work(
    nodes: Sequence[OnnxNode], shape_of: Callable[[str], Shape | None], stored: int, work: Work, scale: float = 1
) -> Work:
    """Add the nodes whose shapes are known to `work`. A refusal names the node at which a limit is passed."""
    last_reader = {name: node for node in nodes for name in node.inputs}
    sizes: dict[str, int] = {}
    held = 0  # values that have been computed, and are still to be read
    for node in nodes:
        results = {name: shape for name in node.outputs if (shape := shape_of(name)) is not None}
        try:
            if node.op not in _FREE:
                for name, shape in results.items():
                    check_tensor_size(shape, stored)
                    held += sizes.setdefault(name, math.prod(shape))
            if held > limits.HELD_VALUES + 2 * stored:
                problem = f"{held:,} values are in use at once here, which is past the limit of {limits.HELD_VALUES:,}."
                raise LimitError(problem, fix=SMALLER)
            inputs = [shape_of(name) or () for name in node.inputs]
            work = work.plus(node_work(node.op, node.attributes, inputs, list(results.values()))).checked(scale)
        except LimitError as error:
            raise at_node(error, node.proto) from None
        held -= sum(sizes.pop(name, 0) for name in (*node.inputs, *results) if last_reader.get(name, node) is node)
    return work


def at_node(error: LimitError, node: onnx.NodeProto) -> LimitError:
    return LimitError(error.problem, place=node_place(node), fix=error.fix)
