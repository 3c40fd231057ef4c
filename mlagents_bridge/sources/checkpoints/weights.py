"""A network's arrays by name. Each is checked as it is taken, and none on the actor's path may be left over."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...errors import ModelError
from ...files.reading import check_size
from ...spec.tree import shown
from ...text import listed, plain

_CHECK_SETTINGS = (
    "Check that the training settings (checkpoint.config) are this run's. If they are, export the policy to ONNX with "
    "the trainer, and adapt that file."
)


class Weights:
    def __init__(self, arrays: object, name: str, way_out: str = _CHECK_SETTINGS) -> None:
        """`way_out` is the advice for a network that cannot be rebuilt."""
        self.name, self.way_out = plain(name), way_out
        if not isinstance(arrays, Mapping) or not all(isinstance(key, str) for key in arrays):
            raise ModelError(
                f"{self.name} does not hold its weights by name.",
                place=self.name,
                fix="Give the checkpoint as the trainer saved it.",
            )
        self._left: dict[str, Any] = {key.replace("_orig_mod.", ""): value for key, value in arrays.items()}
        self._taken = 0

    def __contains__(self, key: str) -> bool:
        return key in self._left

    def arrays(self) -> dict[str, np.ndarray]:
        """Those that have not been taken, unchecked."""
        return {key: value for key, value in self._left.items() if isinstance(value, np.ndarray)}

    def under(self, prefix: str) -> list[str]:
        return [key for key in self._left if key.startswith(prefix)]

    def indices(self, prefix: str) -> list[int]:
        """The numbers N for which there is a `prefix`N.something, in order."""
        found = (re.match(r"([0-9]{1,6})\.", key[len(prefix) :]) for key in self.under(prefix))
        return sorted({int(match[1]) for match in found if match})

    def shape(self, key: str, rank: int | None = None) -> tuple[int, ...]:
        if key not in self._left:
            raise self.unknown(f"it has no {shown(key)}")
        array = self._left[key]
        if not isinstance(array, np.ndarray) or array.dtype.kind != "f" or not array.size:
            raise self.unknown(f"{shown(key)} is not an array of floats")
        if rank not in (None, array.ndim):
            raise self.unknown(f"{shown(key)} has {array.ndim} axes, where {rank} were expected")
        return array.shape

    def take(self, key: str, *shape: int | None) -> np.ndarray:
        """The array as float32. None stands for any size."""
        found = self.shape(key, len(shape))
        if any(size not in (None, actual) for size, actual in zip(shape, found, strict=True)):
            wanted = [actual if size is None else size for size, actual in zip(shape, found, strict=True)]
            raise self.unknown(f"{shown(key)} has the shape {list(found)}, where {wanted} would fit")
        self._taken += 4 * self._left[key].size  # one array may stand under many names
        check_size(self._taken, f"The actor in {self.name}")
        with np.errstate(all="ignore"):
            array = self._left.pop(key).astype(np.float32)
        if not np.isfinite(array).all():
            problem = f"{shown(key)} holds NaN or infinity, so training diverged."
            raise ModelError(problem, place=self.name, fix="Use an earlier checkpoint.")
        return array

    def discard(self, *prefixes: str) -> None:
        """Arrays that are not on the actor's path."""
        self._left = {key: value for key, value in self._left.items() if not key.startswith(prefixes)}

    def finish(self) -> None:
        if self._left:
            raise self.unknown(f"these weights are left over: {listed((key[:80] for key in self._left), most=4)}")

    def unknown(self, problem: str) -> ModelError:
        return ModelError(
            f"{self.name} holds a network that cannot be rebuilt: {problem}.",
            "unknown-architecture",
            place=self.name,
            fix=self.way_out,
        )
