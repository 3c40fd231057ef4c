"""How an operator is declared, and what it may ask of the interpreter."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import onnx

from ..trace.choices import ChoosingNode
from ..trace.values import Constant, Trace, Traced, Unsupported, Value

Function = TypeVar("Function", bound=Callable[..., Any])


class SourceNode(NamedTuple):
    """The node being interpreted. An operator that has a parameter `node` is given it."""

    trace: Trace
    name: str | None  # the name of its first output; None inside a subgraph, where names repeat
    outputs: Sequence[str]
    opset: int
    rows: int  # the batch that is baked into the source
    noisy: bool  # False while the greedy action is traced
    run: Callable[..., list[Any]]  # runs a subgraph on a list of inputs; see Interpreter._run_subgraph
    expect: Callable[[int], None]  # refuses if that many more nodes would pass the limit

    def chose(self, result: Value, scores: Callable[[], Value], sampling: str, noise: Value | None = None) -> Value:
        """Record that `result` holds indices into `scores`, and return it."""
        if isinstance(result, Traced):
            self.trace.choices.append(ChoosingNode(self.name, result, scores, noise, sampling))
        return result


class Operator(NamedTuple):
    function: Callable[..., Any]
    since: int
    typed_like: int | None  # the input whose type the results have; None if the function sets it
    limit: str  # what is refused, for the docs
    parameters: tuple[str, ...]

    def apply(self, inputs: Sequence[Any], settings: Mapping[str, Any]) -> list[Any]:
        """Call the function, and give its results their ONNX type."""
        takes_any = self.function.__code__.co_flags & inspect.CO_VARKEYWORDS
        if not takes_any:
            refuse_attributes([name for name in settings if name not in self.parameters])
        results = self.function(*(Constant.of(x) if isinstance(x, np.ndarray) else x for x in inputs), **settings)
        results = results if isinstance(results, tuple) else (results,)
        results = [np.asarray(x) if isinstance(x, (Constant, np.generic, int, float)) else x for x in results]
        if self.typed_like is None:
            return results
        dtype = inputs[self.typed_like].dtype
        return [x if x.dtype == dtype else x.astype(dtype) for x in results]


OPERATORS: dict[str, list[Operator]] = {}


def operator(name: str, since: int = 1, typed_like: int | None = 0, limit: str = "") -> Callable[[Function], Function]:
    """Register a function for ONNX's operator `name`, from opset `since` on.

    Inputs come by position and attributes by keyword, so one parameter serves an attribute that became an input.
    """

    def register(function: Function) -> Function:
        code = function.__code__
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        OPERATORS.setdefault(name, []).append(Operator(function, since, typed_like, limit, parameters))
        return function

    return register


def find(name: str, opset: int) -> Operator | None:
    """The newest version of the operator that is not above `opset`."""
    return max((op for op in OPERATORS.get(name, []) if op.since <= opset), key=lambda op: op.since, default=None)


def refuse_attributes(unknown: Collection[str]) -> None:
    if unknown:
        raise Unsupported(f"it has the attribute {', '.join(unknown)}, which is not supported")


def numpy_type(code: int) -> np.dtype:
    """The type that an attribute names. Narrow formats are refused, as float32 cannot imitate their rounding."""
    name = onnx.TensorProto.DataType.Name(code)
    if name == "BFLOAT16":
        return np.dtype(np.float32)
    if not re.fullmatch(r"FLOAT(16)?|DOUBLE|BOOL|U?INT(8|16|32|64)", name):
        raise Unsupported(f"it converts to {name}, a type that is not supported")
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))
