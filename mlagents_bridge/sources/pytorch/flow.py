"""Follow which tensors each result is computed from."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import torch

from .probing import READS

_SHAPE_ONLY = {"zeros_like", "ones_like", "empty_like", "full_like", "new_zeros", "new_ones", "new_full", "new_empty"}
_READS = {*READS, "equal", "allclose", "_local_scalar_dense", "nonzero", "masked_select"}  # the last two, by their size


class Flow(torch.overrides.TorchFunctionMode):
    """Marks go with a tensor's storage, so that writing into a view marks the whole."""

    def __init__(self, marked: Mapping[Any, Any]) -> None:
        super().__init__()
        self.read: set[Hashable] = set()  # the marks of values that were taken out into Python
        self._marks: dict[int, set[Hashable]] = {}
        self._alive: list[Any] = []  # or a new tensor could get the address of an old one
        for mark, tensor in marked.items():
            self._mark(tensor, {mark})

    def sources(self, value: Any) -> set[Hashable]:
        return {mark for tensor in _tensors(value) for mark in self._marks.get(_address(tensor), ())}

    def _mark(self, value: Any, marks: set[Hashable]) -> None:
        for tensor in _tensors(value):
            self._marks.setdefault(_address(tensor), set()).update(marks)
            self._alive.append(tensor)

    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        result = function(*args, **(kwargs or {}))
        name, marks = getattr(function, "__name__", "").partition(".")[0], self.sources([args, kwargs])
        if name in _READS or (name == "index" and any(one.dtype == torch.bool for one in _tensors(args[1:]))):
            self.read |= marks
        if marks and name not in _SHAPE_ONLY:
            self._mark(args[0] if name in ("__setitem__", "__set__") else result, marks)
        return result


def _address(tensor: Any) -> int:
    return tensor.untyped_storage().data_ptr()


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor) and value.layout == torch.strided and value.numel():
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _tensors(part)
