"""A network from a file, run one operator at a time, so that it can be exported like a module written in Python.

Whatever it was saved for, it runs on the CPU, in float32 and in evaluation mode.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from ... import limits
from ...errors import LimitError
from ...spec.shapes import Shape
from .rewrites import REWRITES

RESETS = ("reset", "reset_memory", "reset_state", "reset_hidden", "reset_hidden_state")  # methods that clear a state
_OTHER_FLOATS = (5, 7, 15, torch.float16, torch.float64, torch.bfloat16)  # TorchScript has numbers for types
_IN_EVALUATION = {"train": False, "dropout_p": 0.0}
_RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell"}


class _Kept(dict):
    """torch's newer exporter would replace a plain dictionary with a copy."""


class Program(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.defaults: dict[str, Any] = {}  # as `calling.parameters` gives them
        self.attributes: dict[str, Any] = _Kept()  # weights, buffers and the like, by their dotted names
        self.constants: list[Any] = []  # tensors that have no name
        self.input_shapes: dict[str, list[Shape]] = {}  # of the tensors in each parameter, if the file records them
        self.takes_dictionary = False  # as its first parameter
        self.operators: set[str] = set()

    @property
    def is_recurrent(self) -> bool:
        return bool(self.operators & _RECURRENT)

    def tensors(self) -> list[Any]:
        values = [*self.attributes.values(), *self.constants]
        parts = (part for value in values for part in (value if isinstance(value, (list, tuple)) else [value]))
        return [part for part in parts if isinstance(part, torch.Tensor)]

    def call_operator(self, operator: Any, values: Sequence[Any]) -> Any:
        """`values` has one entry for each argument of the operator, which is an overload in `torch.ops`."""
        name, arguments = _signature(operator)
        named = {key: _on_cpu(key, value) for key, value in zip(arguments, values, strict=True)}
        named.update({key: value for key, value in _IN_EVALUATION.items() if key in named})
        if "training" in named and named.get("running_mean", True) is not None:
            named["training"] = False
        if name in REWRITES:
            result = REWRITES[name](*named.values())
        else:
            keywords = {key: named.pop(key) for key, by_keyword in arguments.items() if by_keyword}
            with _without_onednn() if name in _RECURRENT else contextlib.nullcontext():
                result = operator(*named.values(), **keywords)
        if isinstance(result, torch.Tensor) and not torch.jit.is_tracing() and result.numel() > limits.TENSOR_ELEMENTS:
            raise self.over_limit(f"computes a tensor of more than {limits.TENSOR_ELEMENTS:,} values")
        return result

    def over_limit(self, what: str) -> LimitError:
        return LimitError(f"{self.name} {what}, which is the limit.", place=self.name, fix="Use a smaller policy.")


def in_float32(tensor: Any, is_parameter: bool = False) -> Any:
    tensor = tensor.detach().float() if tensor.is_floating_point() else tensor.detach()
    return torch.nn.Parameter(tensor, requires_grad=False) if is_parameter else tensor


@contextlib.contextmanager
def _without_onednn() -> Iterator[None]:
    """Its LSTM checks no sizes, so it reads past the end of an input that is too small."""
    before, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = before


@functools.cache
def _signature(operator: Any) -> tuple[str, Mapping[str, bool]]:
    """The operator's name, and for each argument whether it must be given by keyword."""
    schema = operator._schema
    return schema.name.partition("::")[2], {argument.name: argument.kwarg_only for argument in schema.arguments}


def _on_cpu(argument: str, value: Any) -> Any:
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return torch.float32 if argument == "dtype" and value in _OTHER_FLOATS else value
