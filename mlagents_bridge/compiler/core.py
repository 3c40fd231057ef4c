"""The only code that makes nodes. Each method makes one form that the target's engines compute correctly.

Equal nodes are made once, so work that two heads have in common is shared.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from .. import limits
from ..errors import LimitError
from ..unity.targets import Target
from .nodes import COMMUTATIVE, Node, swap_shapes

NO_BOUND = 3e38  # Clip needs both bounds: Sentis 1.2 is wrong with only one
MOST_COPIES = 128  # of one row, joined by a Concat in place of a Gather
_SAMPLED, _COMPARED = 61, 8  # elements in the key of a constant; earlier constants with that key to compare it with
_FLOAT = np.finfo(np.float32)

# The forms that Barracuda lacks or gets wrong. All other forms serve every target.
SentisForm = Literal["Erf", "grouped Conv", "unequal strides", "linear Upsample"]


def check_size(shape: Sequence[int]) -> None:
    """Call before making a tensor whose size the model chooses."""
    if math.prod(max(int(size), 1) for size in shape) > limits.TENSOR_ELEMENTS:
        raise LimitError(
            f"a tensor of shape {[int(size) for size in shape]} is past the limit of {limits.TENSOR_ELEMENTS:,} "
            "elements.",
            fix="Export the policy for one observation at a time, or make this layer smaller.",
        )


def too_many_nodes() -> LimitError:
    problem = f"the policy is past the limit of {limits.NODES:,} nodes once its loops and layers are written out."
    return LimitError(problem, fix="Export one step of the policy, without a loop over time.")


class CoreBuilder:
    def __init__(self, target: Target = "any") -> None:
        self.target = target
        self.stored = 0  # elements of all the constants
        self.missed: list[SentisForm] = []  # what the target sentis would have used
        self.made: list[Node] = []  # in order
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self._constants: dict[tuple[Any, ...], list[np.ndarray]] = {}

    def may_use(self, form: SentisForm) -> bool:
        """Ask only when the form is the cheapest way, because a refusal is recorded in `missed`."""
        if self.target != "sentis":
            self.missed.append(form)
        return self.target == "sentis"

    def node(self, op: str, inputs: Sequence[Node | np.ndarray], shape: Sequence[int], **attrs: Any) -> Node:
        shared = tuple(x if isinstance(x, Node) else self._shared(x) for x in inputs)
        key = (op, tuple(map(id, shared)), tuple(shape), tuple(sorted(attrs.items())))
        if key not in self._nodes:
            check_size(shape)
            if len(self._nodes) >= 4 * limits.NODES:
                raise too_many_nodes()
            self._nodes[key] = Node(op, shared, tuple(map(int, shape)), attrs)
            self.made.append(self._nodes[key])
        return self._nodes[key]

    def _shared(self, array: np.ndarray) -> np.ndarray:
        """Keep one copy of each constant. Only a sample is hashed, as hashing all weights would double the run time."""
        step = (array.size // _SAMPLED) | 1  # odd, so that it does not run down one column of a matrix
        sample = array.flat[::step].tobytes()
        alike = self._constants.setdefault((array.shape, array.dtype, sample), [])
        for other in alike[-_COMPARED:]:
            if other is array or np.array_equal(other, array):
                return other
        alike.append(array)
        self.stored += array.size
        return array

    def rebuilt(self, node: Node, inputs: Sequence[Node | np.ndarray]) -> Node:
        """The same operation as `node`, on other inputs of the same shapes."""
        operands = [x for x in inputs if isinstance(x, Node)]
        if node.op in ("Slice", "Gather"):
            return self.select(operands[0], node.columns)
        if node.op == "Concat":
            return self.concat(operands)
        if node.op == "Reshape":
            return self.reshape(operands[0], node.shape)
        return self.node(node.op, inputs, node.shape, **node.attrs)

    # Moving values

    def reshape(self, x: Node, shape: Sequence[int]) -> Node:
        """A Reshape never reads a Reshape, which Barracuda 2.0 can permute. A MatMul's operand always gets one."""
        if x.op == "Reshape":
            x = x.operands[0]
        if x.op == "Swap" and _keeps_layout(swap_shapes(x.attrs["steps"][-1])[1], shape):
            return self.node("Swap", x.inputs, shape, **x.attrs)
        x = self.guard(x) if x.op == "Swap" else x
        if x.shape == tuple(shape) and len(shape) != 3:
            return x
        if len(x.shape) > 2 and _looks_like_a_transpose(x.shape, shape):
            x = self.guard(self.node("Reshape", [x], (x.shape[0], x.size // x.shape[0])))
        return self.node("Reshape", [x], shape)

    def swap(self, x: Node, steps: Sequence[tuple[int, int, int]]) -> Node | None:
        """Each step (a, b, c) turns blocks of that shape into blocks (b, a, c). None if Barracuda would misread it.

        In the file, each step is a Reshape and a Transpose, and one more Reshape ends them. Barracuda before 3.0 is
        silently wrong if one of the inner tensors has two readers, which cannot happen to the parts of one node.
        """
        x = x.operands[0] if x.op == "Reshape" else x
        x = self.guard(self.reshape(x, (1, x.size))) if x.op == "Swap" else x
        shapes = [x.shape, *(shape for step in steps for shape in swap_shapes(step))]
        if not all(map(_keeps_layout, shapes[::2], shapes[1::2])):
            return None
        return self.node("Swap", [x], (1, x.size), steps=tuple(steps))

    def select(self, x: Node, columns: np.ndarray) -> Node:
        """Take columns of a matrix. A Gather is slow, so it is used only where a Slice cannot take them."""
        if x.op in ("Slice", "Gather"):
            x, columns = x.operands[0], x.columns[columns]
        shape, start = (x.shape[0], len(columns)), int(columns[0])
        if np.any(np.diff(columns) != 1):
            return self.node("Gather", [x, columns.astype(np.int64)], shape, axis=1)
        if shape == x.shape:
            return x
        offset = 0
        for part in x.operands if x.op == "Concat" else ():
            if offset <= start and start + len(columns) <= offset + part.shape[1]:
                return self.select(part, columns - offset)
            offset += part.shape[1]
        return self.node("Slice", [x], shape, axes=(1,), starts=(start,), ends=(start + len(columns),))

    def concat(self, parts: Sequence[Node]) -> Node:
        """Join matrices by columns, or images by channels. Neighbouring Slices of one matrix become one Slice."""
        joined: list[Node] = []
        for part in parts:
            if joined and _are_neighbours(joined[-1], part):
                joined[-1] = self.select(part.operands[0], np.concatenate([joined[-1].columns, part.columns]))
            else:
                joined.append(part)
        if len(joined) == 1:
            return joined[0]
        rows, _, *rest = joined[0].shape
        return self.node("Concat", joined, (rows, sum(part.shape[1] for part in joined), *rest), axis=1)

    # Computing

    def elementwise(self, op: str, operands: Sequence[Node | np.ndarray], **attrs: float) -> Node:
        """The nodes have one shape, or are a matrix and a column. A constant is one number, or one per column."""
        shape = max((x.shape for x in operands if isinstance(x, Node)), key=math.prod)
        inputs = [x if isinstance(x, Node) else _per_column(x, len(shape)) for x in operands]
        if op in COMMUTATIVE and not isinstance(inputs[0], Node):
            inputs.reverse()
        if op == "Where":  # the condition, 0 or 1, is only ever read through this Greater
            inputs[0] = self.node("Greater", [inputs[0], np.full(1, 0.5, np.float32)], shape)
        if op == "Clip":
            attrs = {name: float(_normal(np.clip(bound, -NO_BOUND, NO_BOUND))) for name, bound in attrs.items()}
        return self.node(op, inputs, shape, **attrs)

    def gemm(self, x: Node, weights: np.ndarray, bias: np.ndarray) -> Node:
        """x @ weights.T + bias. Barracuda 3.0 needs the bias even when it is zero."""
        return self.node("Gemm", [x, _floats(weights), _floats(bias)], (x.shape[0], len(weights)), transB=1)

    def per_agent(self, anchor: Node, values: np.ndarray) -> Node:
        """A Concat cannot take a constant. This makes a constant row for each agent, as a Gemm with zero weights."""
        column = self.select(self.reshape(anchor, (1, anchor.size)), np.arange(1))
        return self.gemm(column, np.zeros((len(values), 1)), values)

    def matmul(self, a: Node, b: Node) -> Node:
        return self.node("MatMul", [a, b], (*a.shape[:2], b.shape[2]))

    def reduce(self, op: str, x: Node) -> Node:
        """The axes are an attribute. If they were an input, Barracuda 2.0 would ignore them and reduce the batch."""
        return self.node(op, [x], (x.shape[0], 1), axes=(1,), keepdims=1)

    def softmax(self, x: Node) -> Node:
        return self.node("Softmax", [x], x.shape, axis=1)

    def argmax(self, x: Node) -> Node:
        """This makes the only integer tensor, so it can only be the last step of a discrete output."""
        return self.node("ArgMax", [x], (x.shape[0], 1), axis=1, keepdims=1)

    def lookup(self, indices: Node, table: np.ndarray) -> Node:
        """A row of the table for each element of a matrix. The engines do not check an index, so a Clip does."""
        inside = self.elementwise("Clip", [indices], min=0, max=len(table) - 1)
        return self.node("Lookup", [inside, _floats(table)], (indices.size, table.shape[1]))

    def conv(self, x: Node, weights: np.ndarray, bias: np.ndarray, **window: Sequence[int]) -> Node:
        """`window` has strides, pads and dilations. Fewer channels in the kernel mean groups. See `conv_fits`."""
        attrs: dict[str, Any] = {name: tuple(map(int, window[name])) for name in ("strides", "pads")}
        dilations = tuple(window.get("dilations", (1, 1)))
        spans = [(size - 1) * step + 1 for size, step in zip(weights.shape[2:], dilations, strict=True)]
        shape = (x.shape[0], len(weights), *_result_size(x.shape[2:], spans, attrs["strides"], attrs["pads"]))
        attrs |= {"dilations": dilations} if max(dilations) > 1 else {}
        attrs |= {"group": x.shape[1] // weights.shape[1]} if x.shape[1] > weights.shape[1] else {}
        return self.node("Conv", [x, _floats(weights), _floats(bias)], shape, kernel_shape=weights.shape[2:], **attrs)

    def pool(self, op: str, x: Node, kernel: int, stride: int, pads: Sequence[int]) -> Node:
        """See `pool_fits`."""
        square, strides = (kernel, kernel), (stride, stride)
        shape = (*x.shape[:2], *_result_size(x.shape[2:], square, strides, pads))
        return self.node(op, [x], shape, kernel_shape=square, strides=strides, pads=tuple(map(int, pads)))

    def upsample(self, x: Node, scales: Sequence[int], mode: str = "nearest") -> Node:
        """See `upsample_fits`."""
        shape = (*x.shape[:2], x.shape[2] * scales[0], x.shape[3] * scales[1])
        return self.node("Upsample", [x, np.array([1, 1, *scales], np.float32)], shape, mode=mode)

    def pad(self, x: Node, pads: Sequence[int], mode: str) -> Node:
        """The constant is zero. In the modes edge and reflect, Sentis 1.2 needs a left or a right pad."""
        top, left, bottom, right = pads
        shape = (*x.shape[:2], top + x.shape[2] + bottom, left + x.shape[3] + right)
        return self.node("Pad", [x], shape, mode=mode, pads=(0, 0, top, left, 0, 0, bottom, right))

    def guard(self, x: Node, op: str = "Max") -> Node:
        """Max(x, x) or Min(x, x): it changes no value, and no engine's optimiser looks through it."""
        return self.node(op, [x, x], x.shape)


def image_fits(shape: Sequence[int]) -> bool:
    """Barracuda loses the height in a Reshape to an image with one channel and one column."""
    return len(shape) != 4 or not shape[1] == shape[3] == 1 < shape[2]


def is_one_line(shape: Sequence[int]) -> bool:
    """Barracuda may drop a Reshape to an image with one channel and one row or column, unless a Conv reads it."""
    return len(shape) == 4 and shape[1] == 1 and 1 in shape[2:]


def _looks_like_a_transpose(old: Sequence[int], new: Sequence[int]) -> bool:
    """Near a Conv, Barracuda takes such a Reshape for a change between channels first and last, and drops it."""
    a, b, c = (*old[1:], 1)[:3]
    return tuple(new[1:]) in ((c, a, b), (b, c, a))


def _keeps_layout(old: Sequence[int], new: Sequence[int]) -> bool:
    return not (len(old) > 2 and _looks_like_a_transpose(old, new)) and not is_one_line(new)


def conv_fits(size: Sequence[int], spans: Sequence[int], strides: Sequence[int], pads: Sequence[int]) -> bool:
    """Barracuda throws if the dilated kernel exceeds the unpadded input, or on a left pad in a very narrow image."""
    within = all(k <= s for k, s in zip(spans, size, strict=True))
    overlaps = all(pad < k for pad, k in zip(pads, (*spans, *spans), strict=True))
    is_narrow = _result_size(size, spans, strides, pads)[1] == 1 or strides[1] > size[1] + 1
    return within and overlaps and not (pads[1] and is_narrow)


def upsample_fits(size: int, scale: int) -> bool:
    """An engine may multiply by 1 / scale, which for some scales falls just short of the next pixel."""
    pixels = np.arange(size, dtype=np.float32)
    return bool((pixels * np.float32(scale) * np.float32(1 / scale) >= pixels).all())


def pool_fits(size: Sequence[int], kernel: Sequence[int], strides: Sequence[int], pads: Sequence[int]) -> bool:
    """Barracuda is silently wrong unless the kernel, the strides and the leading pads are alike on both axes."""
    if len(size) != 2 or any(pair[0] != pair[1] for pair in (kernel, strides, pads)):
        return False
    return max(pads) < kernel[0] <= min(size)


def _are_neighbours(left: Node, right: Node) -> bool:
    of_one_matrix = left.op == right.op == "Slice" and left.inputs[0] is right.inputs[0]
    return of_one_matrix and left.attrs["ends"] == right.attrs["starts"]


def _result_size(size: Sequence[int], kernel: Sequence[int], strides: Sequence[int], pads: Sequence[int]) -> list[int]:
    return [(size[i] + pads[i] + pads[i + 2] - kernel[i]) // strides[i] + 1 for i in range(2)]


def _floats(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, dtype=np.float32)


def _normal(values: Any) -> np.ndarray:
    """Float32, with no denormals: Sentis 1.2 flushes them to zero, which makes Log(x + tiny) infinite."""
    values = np.asarray(values, np.float64)
    size = np.abs(values)
    kept = (size == 0) | ~np.isfinite(size)
    return np.where(kept, values, np.copysign(np.clip(size, _FLOAT.tiny, _FLOAT.max), values)).astype(np.float32)


def _per_column(constant: np.ndarray, rank: int) -> np.ndarray:
    values = _normal(constant).ravel()
    return values[:1] if np.all(values == values[0]) else values.reshape(1, -1, *[1] * (rank - 2))
