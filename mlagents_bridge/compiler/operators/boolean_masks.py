"""Indexing by a boolean mask, as in `y[mask] = layer(x[mask])` or a sparse mixture of experts.

The size of x[mask] depends on the observations, but Unity needs fixed sizes. So every row is computed, and the mask is
applied only where the rows are written back or reduced. That is exact as long as no operator in between lets the
rows affect each other. The rules here allow only such operators.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..core import check_size
from ..trace import rows
from ..trace.formulas import cast, clip, where
from ..trace.values import Trace, Traced, Unsupported, Value, broadcast, integers, join
from .indexing import scatter
from .registry import operator

WAY_OUT = "Keep the sizes fixed instead, as `torch.where(mask, a, b)` does"
_MIXES = f"it depends on which rows a boolean mask selected. {WAY_OUT}"

_ELEMENTWISE = (
    "Abs Acos Add And Asin Atan Cast Ceil Celu Clip Cos Div Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual "
    "HardSigmoid HardSwish Identity LeakyRelu Less LessOrEqual Log Max Min Mish Mod Mul Neg Not Or Pow PRelu "
    "Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus Softsign Sqrt Sub Sum Swish Tan Tanh Where"
)
_MOVES = "Concat Flatten Gather Reshape Slice Split Squeeze Transpose Unsqueeze"
# The first axis that each layer works along, unless its attribute `axis` says otherwise.
_LAYERS = {
    **dict.fromkeys(("Gemm", "MatMul", "LayerNormalization", "RMSNormalization"), -1),
    **dict.fromkeys(("Conv", "MaxPool", "AveragePool", "GlobalAveragePool", "BatchNormalization"), 1),
    **dict.fromkeys(("Softmax", "LogSoftmax", "ArgMax"), 0),
}
_NEUTRAL = {"ReduceSum": 0.0, "ReduceL2": 0.0, "ReduceMean": 0.0, "ReduceMax": -np.inf, "ReduceMin": np.inf}


@dataclass(frozen=True)
class MaskedRows:
    """Along `axis`, the source has only those rows of `everything` whose flag is 1."""

    everything: Value
    axis: int
    flags: Traced

    @property
    def dtype(self) -> np.dtype:
        return self.everything.dtype

    @property
    def present(self) -> Value:
        """The flag of each element."""
        trailing = self.everything.ndim - 1 - self.axis
        return broadcast(self.flags.reshape(-1, *[1] * trailing), self.everything.shape)


class MaskedNode(NamedTuple):
    """A node that reads masked rows or their number. `compute` is its operator, which takes ordinary values."""

    op: str
    inputs: Sequence[Any]
    settings: dict[str, Any]
    compute: Callable[[Sequence[Any]], Sequence[Any]]

    def on_all_rows(self) -> Sequence[Any]:
        return self.compute([x.everything if isinstance(x, MaskedRows) else x for x in self.inputs])

    def selection(self, *allowed: int) -> MaskedRows:
        """The first masked input. All of them must share one mask, and stand at the `allowed` positions, if given."""
        found = {i: x for i, x in enumerate(self.inputs) if isinstance(x, MaskedRows)}
        _need(found and (not allowed or set(found) <= set(allowed)))
        first, *others = found.values()
        _need(all(np.array_equal(x.flags.ids, first.flags.ids) for x in others))
        return first


def _need(holds: object) -> None:
    if not holds:
        raise Unsupported(_MIXES)


@operator("NonZero", typed_like=None, limit="See [Boolean masks](#boolean-masks).")
def non_zero(x: Value) -> Value | MaskedRows:
    check_size((x.ndim, x.size))
    if not isinstance(x, Traced):
        return np.array(np.nonzero(np.atleast_1d(x)), np.int64)
    flags = cast(x, np.dtype(bool)).reshape(-1)
    assert isinstance(flags, Traced)
    _count(flags)
    _count(Traced(x.trace, flags.ids[np.diff(flags.ids, prepend=-1) != 0]))  # the mask before it was broadcast
    return MaskedRows(np.indices(x.shape or (1,), np.int64).reshape(-1, x.size), 1, flags)


def _count(flags: Traced) -> Value:
    """How many flags are set. The count is recorded, so that it is recognised when it turns up in a shape."""
    total = rows.reduce("ReduceSum", flags).astype(np.int64)
    flags.trace.counts[flags.trace.ids(total).item()] = flags
    return total


def _counted_flags(sizes: Traced) -> list[Traced | None]:
    return [sizes.trace.counts.get(element) for element in sizes.ids.ravel().tolist()]


def _with_counts(sizes: Any, flags: Traced, count: int) -> Any:
    """`sizes`, with `count` in place of the number of set `flags`."""
    if not isinstance(sizes, Traced):
        return sizes
    is_constant, numbers = sizes.trace.constants(sizes.ids)
    _need((is_constant | (sizes.ids == sizes.trace.ids(_count(flags)).item())).all())
    return np.where(is_constant, numbers, count).astype(np.int64)


def involves_mask(op: str, inputs: Sequence[Any], trace: Trace) -> bool:
    if not trace.counts:
        return False
    sized = op in ("Expand", "ConstantOfShape") and isinstance(inputs[-1], Traced) and any(_counted_flags(inputs[-1]))
    return sized or any(isinstance(x, MaskedRows) for x in inputs)


def follow_mask(node: MaskedNode) -> Sequence[Any]:
    """The results of a node for which `involves_mask` holds."""
    if node.op in ("Gather", "GatherND") and isinstance(node.inputs[1], MaskedRows):
        return _look_up(node)
    _need(node.op in _RULES)
    return _RULES[node.op](node)


def _shape(node: MaskedNode) -> Sequence[Any]:
    x = node.selection()
    sizes = np.array(x.everything.shape, np.int64)
    shape = join([sizes[: x.axis], _count(x.flags), sizes[x.axis + 1 :]])
    return [shape[node.settings.get("start") : node.settings.get("end")]]


def _elementwise(node: MaskedNode) -> Sequence[Any]:
    first = node.selection()
    from_end = first.axis - first.everything.ndim
    for x in node.inputs:
        if isinstance(x, MaskedRows):
            _need(x.axis - x.everything.ndim == from_end)
        elif x is not None:
            _need(x.ndim < -from_end or x.shape[from_end] == 1)
    return [MaskedRows(x, x.ndim + from_end, first.flags) for x in node.on_all_rows()]


def _expand(node: MaskedNode) -> Sequence[Any]:
    """Broadcasting against a tensor of the wanted shape."""
    *data, sizes = node.inputs
    counted = _counted_flags(sizes) if isinstance(sizes, Traced) else []
    axis, flags = next(((i, flags) for i, flags in enumerate(counted) if flags), (0, None))
    if flags:
        _need(counted.count(flags) == 1)
        sizes = _with_counts(sizes, flags, flags.size)
    blank = broadcast(np.zeros(()), integers(sizes, "shape"))
    operands = [*data, MaskedRows(blank, axis, flags) if flags else blank]
    return _elementwise(node._replace(inputs=operands, compute=lambda values: node.compute([*values[:-1], sizes])))


def _move(node: MaskedNode) -> Sequence[Any]:
    """A trial run on row numbers shows where the rows go. It doubles the rows, so that a hard-coded size fails."""
    x = node.selection() if node.op == "Concat" else node.selection(0)
    _need(node.op != "Concat" or all(isinstance(part, MaskedRows) for part in node.inputs))
    _need(node.op != "Squeeze" or len(node.inputs) > 1 or "axes" in node.settings)
    if node.op == "Slice" and any(isinstance(bound, Traced) for bound in node.inputs):  # as in rows[:count]
        _need((integers(node.inputs[3], "axis") if len(node.inputs) > 3 else [0]) == [x.axis])
    else:
        _need(node.op == "Reshape" or not any(isinstance(setting, Traced) for setting in node.inputs))
    count = x.flags.size

    def inputs(stand_in: Callable[[MaskedRows], Value], rows: int) -> list[Any]:
        return [stand_in(v) if isinstance(v, MaskedRows) else _with_counts(v, x.flags, rows) for v in node.inputs]

    try:
        trials = node.compute(inputs(_row_numbers, 2 * count))
    except (ValueError, IndexError):
        raise Unsupported(_MIXES) from None
    results = node.compute(inputs(lambda selected: selected.everything, count))
    return [_selected_like(trial, result, x.flags) for trial, result in zip(trials, results, strict=True)]


def _row_numbers(x: MaskedRows) -> Value:
    shape = [2 * size if axis == x.axis else size for axis, size in enumerate(x.everything.shape)]
    return broadcast(np.indices(shape, sparse=True)[x.axis], shape)


def _selected_like(trial: np.ndarray, result: Value, flags: Traced) -> MaskedRows:
    """The rows must lie along one axis, in order, each as long as the others."""
    for axis, size in enumerate(trial.shape):
        repeats, left_over = divmod(size, 2 * flags.size)
        if repeats and not left_over and (np.moveaxis(trial, axis, -1) == np.arange(size) // repeats).all():
            _need(2 * result.shape[axis] == size)
            return MaskedRows(result, axis, Traced(flags.trace, np.repeat(flags.ids, repeats)))
    raise Unsupported(_MIXES)


def _layer(node: MaskedNode) -> Sequence[Any]:
    x = node.selection(0)
    _need(x.axis < node.settings.get("axis", _LAYERS[node.op]) % x.everything.ndim)
    _need(not node.settings.get("transA") and (node.op != "MatMul" or node.inputs[1].ndim <= 2))
    return [replace(x, everything=result) for result in node.on_all_rows()]


def _reduce(node: MaskedNode) -> Sequence[Any]:
    x, given = node.selection(0), node.inputs[1] if len(node.inputs) > 1 else node.settings.get("axes", ())
    axes = [axis % x.everything.ndim for axis in integers(given, "list of axes")]
    _need(axes or not node.settings.get("noop_with_empty_axes"))
    if axes and x.axis not in axes:
        gone = 0 if node.settings.get("keepdims", 1) else sum(axis < x.axis for axis in axes)
        return [MaskedRows(node.on_all_rows()[0], x.axis - gone, x.flags)]
    _need(x.dtype.kind == "f" or node.op == "ReduceSum")
    (result,) = node.compute([where(x.present, x.everything, _NEUTRAL[node.op]).astype(x.dtype), *node.inputs[1:]])
    if node.op == "ReduceMean":  # in onnxruntime, the mean of no rows is 0
        result = (result * x.flags.size / clip(_count(x.flags), 1).reshape(())).astype(x.dtype)
    return [result]


def _look_up(node: MaskedNode) -> Sequence[Any]:
    indices = node.selection(1)
    if node.op == "GatherND":
        _need(not node.settings.get("batch_dims") and indices.axis < indices.everything.ndim - 1)
    before = node.settings.get("axis", 0) % node.inputs[0].ndim
    return [MaskedRows(node.on_all_rows()[0], before + indices.axis, indices.flags)]


def _write_back(node: MaskedNode) -> Sequence[Any]:
    node.selection(1, 2)
    x, indices, updates = node.inputs
    _need(isinstance(indices, MaskedRows) and isinstance(updates, MaskedRows) and indices.axis == updates.axis)
    _need(isinstance(indices.everything, np.ndarray))
    if node.op == "ScatterElements":  # on the other axes, an update's own position says where it goes
        _need(indices.axis == node.settings.get("axis", 0) % x.ndim)
    axis = None if node.op == "ScatterND" else indices.axis
    reduction = node.settings.get("reduction", "none")
    return [scatter(x, indices.everything, updates.everything, axis, reduction, updates.present).astype(x.dtype)]


_RULES: dict[str, Callable[[MaskedNode], Sequence[Any]]] = {
    **dict.fromkeys(_ELEMENTWISE.split(), _elementwise),
    **dict.fromkeys(_MOVES.split(), _move),
    **dict.fromkeys(_LAYERS, _layer),
    **dict.fromkeys(_NEUTRAL, _reduce),
    **dict.fromkeys(("Expand", "ConstantOfShape"), _expand),
    **dict.fromkeys(("ScatterND", "ScatterElements"), _write_back),
    "Shape": _shape,
}
