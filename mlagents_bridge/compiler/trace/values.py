"""Where each element of a source tensor lives.

A value is a numpy constant, or an array in the source's own shape that says which element of which node stands at
each place. Moving values about is therefore numpy on that array, and makes no node until something must compute.
Python's + - * / and abs work on values, so an operator is written as its formula.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...graph.work import Work
from ...unity.targets import Target
from ..core import CoreBuilder, check_size
from ..nodes import ELEMENTWISE, MOVES, Hazard, Hazards, Node

if TYPE_CHECKING:
    from .choices import ChoosingNode

FLOAT = np.dtype(np.float32)
_SHIFT = 32  # an id is its owner's number, shifted, plus the element's place in that owner


class Unsupported(Exception):
    """A node cannot be compiled. The message is the reason."""


def _method(op: str, reflected: bool = False) -> Callable[..., Value]:
    def method(*operands: Value | float) -> Value:
        from .elementwise import apply  # not at the top, because that module imports this one

        return apply(op, *(operands[::-1] if reflected else operands))

    return method


class _Arithmetic:
    """Operands broadcast as in numpy. `/` is true division; ONNX's integer Div is `formulas.divide_integers`."""

    __add__, __radd__ = _method("Add"), _method("Add", reflected=True)
    __sub__, __rsub__ = _method("Sub"), _method("Sub", reflected=True)
    __mul__, __rmul__ = _method("Mul"), _method("Mul", reflected=True)
    __truediv__, __rtruediv__ = _method("Div"), _method("Div", reflected=True)
    __neg__, __abs__ = _method("Neg"), _method("Abs")


class Constant(_Arithmetic, np.ndarray):  # type: ignore[misc]
    """A constant in a formula. A plain array would skip the size limit, and would compute int8 + 1 in int8."""

    @staticmethod
    def of(array: Any) -> np.ndarray:
        return np.asarray(array).view(Constant)


@dataclass(frozen=True, eq=False, slots=True)
class Traced(_Arithmetic):
    """A tensor that depends on what the agent observes. `dtype` is the source's; every node holds floats."""

    trace: Trace
    ids: np.ndarray
    dtype: np.dtype = FLOAT
    __array_ufunc__ = None  # so that numpy leaves `array + traced` to __radd__

    @property
    def shape(self) -> tuple[int, ...]:
        return self.ids.shape

    @property
    def ndim(self) -> int:
        return self.ids.ndim

    @property
    def size(self) -> int:
        return self.ids.size

    def __getitem__(self, index: Any) -> Value:
        return move(self, lambda ids: ids[index])

    def reshape(self, *shape: Any) -> Traced:
        return Traced(self.trace, self.ids.reshape(*shape), self.dtype)

    def transpose(self, *axes: Any) -> Traced:
        return Traced(self.trace, self.ids.transpose(*axes), self.dtype)

    def swapaxes(self, first: int, second: int) -> Traced:
        return Traced(self.trace, self.ids.swapaxes(first, second), self.dtype)

    def astype(self, dtype: Any) -> Traced:
        """The same numbers under another type. `formulas.cast` is the one that rounds."""
        return Traced(self.trace, self.ids, np.dtype(dtype))


Value = Traced | np.ndarray


class Trace:
    """The nodes made so far, and what is known about their elements."""

    def __init__(self, target: Target = "any") -> None:
        self.core = CoreBuilder(target)
        self.owners: list[Node | np.ndarray] = []  # a computing node, or constants that sit among traced elements
        self.hazards = Hazards(self.owners)
        self.anchor: Node | None = None  # any observation, to count the agents by
        self.has_noise = False  # whether the source draws random numbers
        self.choices: list[ChoosingNode] = []
        self.whole_numbers: list[tuple[Traced, int, int]] = []  # elements used as an index, with their range
        self.state_pairs: list[tuple[Value, Value]] = []  # a recurrent layer's first and last state
        self.counts: dict[int, Traced] = {}  # the flags of each boolean mask, by the id of their count
        self._numbers: dict[Node, int] = {}
        self.work = Work()  # of the nodes so far; one node of the source may become thousands

    def input(self, op: str, name: str, shape: Sequence[int]) -> Traced:
        node = self.core.node(op, [], shape, name=name)
        self.anchor = self.anchor or node
        return self.value(node)

    def value(self, node: Node) -> Traced:
        """What `node` holds, in its own shape. A node that only moves values owns none."""
        if node.op in MOVES:
            return Traced(self, node.move([self.value(operand).ids for operand in node.operands]))
        if node not in self._numbers:
            self.work = self.work.plus(Work(node.size)).checked()
            self._numbers[node] = len(self.owners)
            self.owners.append(node)
        return Traced(self, _ids(self._numbers[node], node.size).reshape(node.shape))

    def ids(self, value: Value) -> np.ndarray:
        """Ids for any value, so that constants can be placed among traced elements."""
        if isinstance(value, Traced):
            return value.ids
        numbers, places = np.unique(np.asarray(value, np.float64), return_inverse=True)
        self.owners.append(numbers)
        return _ids(len(self.owners) - 1, len(numbers))[places].reshape(np.shape(value))

    def constants(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of `ids` are constants, and their numbers (zero elsewhere)."""
        fixed, numbers = np.zeros(ids.shape, bool), np.zeros(ids.shape)
        for number in owner_numbers(ids):
            owner = self.owners[number]
            if not isinstance(owner, Node):
                here = owner_number(ids) == number
                fixed |= here
                numbers[here] = owner[place_in_owner(ids[here])]
        return fixed, numbers

    def nodes(self, value: Value) -> list[Node]:
        """The nodes that own the elements of `value`."""
        numbers = owner_numbers(value.ids) if isinstance(value, Traced) else []
        return [owner for number in numbers if isinstance(owner := self.owners[number], Node)]

    def owner_of(self, element: np.ndarray) -> Node | np.ndarray:
        return self.owners[int(owner_number(element))]

    def only_owner(self, ids: np.ndarray) -> Node | None:
        numbers = owner_numbers(ids)
        owner = self.owners[numbers[0]] if len(numbers) == 1 else None
        return owner if isinstance(owner, Node) else None

    def settled(self, ids: np.ndarray, dtype: np.dtype) -> Value:
        """The value that `ids` stand for: a constant again, if no traced element is left."""
        ids = np.asarray(ids)
        if any(isinstance(self.owners[number], Node) for number in owner_numbers(ids)):
            return Traced(self, ids, dtype)
        return Constant.of(self.constants(ids)[1].astype(dtype))


def _ids(number: int, size: int) -> np.ndarray:
    return np.arange(number << _SHIFT, (number << _SHIFT) + size, dtype=np.int64)


def owner_number(ids: np.ndarray) -> np.ndarray:
    return ids >> _SHIFT


def place_in_owner(ids: np.ndarray) -> np.ndarray:
    return ids & ((1 << _SHIFT) - 1)


def owner_numbers(ids: np.ndarray) -> list[int]:
    """The owners of `ids`, in order of first appearance."""
    if ids.size == 0:
        return []
    if (lowest := int(ids.min()) >> _SHIFT) == int(ids.max()) >> _SHIFT:
        return [lowest]
    numbers = owner_number(ids).ravel()
    return list(dict.fromkeys(numbers[np.flatnonzero(np.diff(numbers, prepend=-1))].tolist()))


def are_same(a: Value, b: Value) -> bool:
    """Whether both are the same traced elements in the same order, whatever their shapes."""
    return isinstance(a, Traced) and isinstance(b, Traced) and np.array_equal(a.ids.ravel(), b.ids.ravel())


def may_hold(x: Value | float, hazard: Hazard) -> bool:
    if not isinstance(x, Traced):
        return bool((np.isnan if hazard is Hazard.NAN else np.isinf)(np.asarray(x, float)).any())
    return any(hazard in x.trace.hazards.of_owner(number) for number in owner_numbers(x.ids))


def move(x: Value, how: Callable[[np.ndarray], Any]) -> Value:
    """Rearrange, repeat or drop elements with numpy."""
    return x.trace.settled(how(x.ids), x.dtype) if isinstance(x, Traced) else Constant.of(how(np.asarray(x)))


def combine(values: Sequence[Value], how: Callable[[list[np.ndarray]], Any]) -> Value:
    """Like `move`, but for the elements of several values."""
    traced = next((x for x in values if isinstance(x, Traced)), None)
    if traced is None:
        return Constant.of(how([np.asarray(x) for x in values]))
    return traced.trace.settled(how([traced.trace.ids(x) for x in values]), traced.dtype)


def join(values: Sequence[Value], axis: int = -1) -> Value:
    check_size([sum(x.size for x in values)])
    return combine(values, lambda arrays: np.concatenate(arrays, axis))


def stack(values: Sequence[Value], axis: int = 0) -> Value:
    check_size([sum(x.size for x in values)])
    return combine(values, lambda arrays: np.stack(arrays, axis))


def broadcast(x: Value, shape: Sequence[int]) -> Value:
    check_size(shape)
    return move(x, lambda array: np.broadcast_to(array, tuple(shape)))


def moveaxis(x: Value, source: int | Sequence[int], to: int | Sequence[int]) -> Value:
    return move(x, lambda array: np.moveaxis(array, source, to))


def pad(x: Value, widths: Sequence[tuple[int, int]], fill: Value | float) -> Value:
    check_size([size + sum(width) for size, width in zip(x.shape, widths, strict=True)])
    if not np.any(widths):
        return x
    filler = fill if isinstance(fill, Traced) else np.asarray(fill).astype(x.dtype if x.dtype.kind != "f" else float)
    return combine([x, filler], lambda arrays: np.pad(arrays[0], widths, constant_values=arrays[1].ravel()[0]))


def fixed(x: Any, what: str) -> np.ndarray:
    """Return `x` as an array, and refuse it if it depends on the observations."""
    if isinstance(x, Traced):
        raise Unsupported(f"its {what} is computed from the observations, but Unity's engines need a constant")
    return np.asarray(x)


def integers(x: Any, what: str) -> list[int]:
    return [int(number) for number in fixed(x, what).ravel()]


def explain(x: Value) -> tuple[Node, list[Value]] | None:
    """If one elementwise node or Softmax made all of `x`, return that node and its operands, shaped like `x`."""
    node = x.trace.only_owner(x.ids) if isinstance(x, Traced) else None
    if node is None or not isinstance(x, Traced) or (node.op not in ELEMENTWISE and node.op != "Softmax"):
        return None
    inputs = [node.operands[0].inputs[0], *node.inputs[1:]] if node.op == "Where" else node.inputs
    places = np.unravel_index(place_in_owner(x.ids), node.shape)
    return node, [broadcast(x.trace.value(i) if isinstance(i, Node) else i, node.shape)[places] for i in inputs]
