"""What stands for an object in a pickle, and which of those are really numpy arrays.

Arrays are views of the file's own bytes, so they can never be larger than it. Only plain numbers become arrays:
an array of objects, text or records stays inert.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(eq=False, repr=False)
class StandIn:
    """Stands for a class, a function, or the result of calling one. `name` is "module.qualified_name"."""

    name: str
    args: tuple[Any, ...] = ()
    state: Any = None  # usually the object's __dict__
    items: list[Any] = field(default_factory=list)  # of a list's subclass
    entries: dict[Any, Any] = field(default_factory=dict)  # of a dict's subclass

    @property
    def fields(self) -> dict[Any, Any]:
        """The object's attributes; empty if its state is not a dictionary."""
        return self.state if isinstance(self.state, dict) else {}

    def __repr__(self) -> str:
        return f"StandIn({self.name!r})"


def call(made: StandIn) -> Any:
    """The array or scalar that a call stands for, or else `made`."""
    match _numpy_1_name(made), made.args:
        case "numpy.core.multiarray.scalar", (np.dtype() as dtype, data):
            return _array((), dtype, False, data)[()]
        case "numpy.core.numeric._frombuffer", (data, np.dtype() as dtype, shape, "C" | "F" as order):
            return _array(shape, dtype, order == "F", data)
        case "jax._src.array._reconstruct_array", (StandIn() as function, _, state, _):
            return finish(StandIn(function.name, state=state))
    return made


def finish(made: StandIn) -> Any:
    """The array or dtype that an object stands for once it has its state, or else `made`."""
    match _numpy_1_name(made), made.args, made.state:
        case "numpy.dtype", (str(code), *_), (_, "<" | ">" | "|" | "=" as order, None, None, None, *_):
            if re.fullmatch(r"b1|[iu][1248]|f[248]", code):
                return np.dtype(order + code)
        case "numpy.core.multiarray._reconstruct", _, (_, shape, np.dtype() as dtype, fortran, data):
            return _array(shape, dtype, bool(fortran), data)
    return made


def _numpy_1_name(made: StandIn) -> str:
    return made.name.replace("numpy._core.", "numpy.core.")


def _array(shape: Any, dtype: np.dtype, fortran: bool, data: Any) -> np.ndarray:
    sound = isinstance(shape, tuple) and len(shape) <= 32 and all(isinstance(n, int) and n >= 0 for n in shape)
    if not sound or not isinstance(data, (bytes, bytearray)):
        raise ValueError("an array has no proper shape or data")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C")
