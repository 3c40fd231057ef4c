"""Save the decisions of any loop as a recording, for `--against`."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import RecordingError
from ..files.reading import check_size
from ..files.writing import check_destination, write_atomically
from ..text import plain
from ..unity.contract import ACTION_MASKS, sensor_name
from ..verify.recording.reading import CONTINUOUS, DISCRETE, FIRST, RECORDING
from .options import require_whole

MOST_AGENTS = 32  # a simulator on a GPU has thousands, and more show nothing new


class Recorder:
    """Gathers decisions, and writes the .npz file `out` as soon as it has `steps` steps. Later ones are ignored."""

    def __init__(self, out: str | os.PathLike[str], *, steps: int = 500) -> None:
        require_whole("steps", steps, 1)
        check_destination(out, ())
        if Path(out).suffix.lower() != ".npz":  # and so it cannot be the policy
            raise RecordingError("a recording's name must end in .npz.", place=plain(out), fix="Give it such a name.")
        self._out, self._wanted = Path(out).absolute(), steps
        self._steps: list[dict[str, np.ndarray]] = []

    def add(self, observations: Any, actions: Any, *, first: Any = False, action_masks: Any = None) -> None:
        """Add one step. Each value is an array or a torch tensor, for one agent or with a row for each agent.

        `observations` is one sensor, or a list or dictionary of several in Unity's order. Floats in `actions` are
        continuous actions, integers are discrete ones, and a tuple may hold both. `first` is true at the first decision
        of an episode. In `action_masks`, true means allowed.
        """
        if len(self._steps) >= self._wanted:
            return
        step = {sensor_name(i): as_array(x, "observations") for i, x in enumerate(_parts(observations))}
        step |= _by_kind([as_array(x, "actions") for x in _parts(actions)])
        if action_masks is not None:
            step[ACTION_MASKS] = as_array(action_masks, "action_masks")
        agents = _agents(list(step.values()))
        step[FIRST] = as_array(False if first is None else first, "first") != 0
        step = {key: (x[:MOST_AGENTS] if agents and x.ndim else x).copy() for key, x in step.items()}
        self._check(step)
        self._steps.append(step)
        if len(self._steps) == self._wanted:
            self.save()

    def save(self) -> None:
        """Write the steps so far. Call this if the loop may end before it has `steps` of them."""
        if not self._steps:
            raise RecordingError("there is no step to save.", place=plain(self._out.name), fix="Call add first.")
        arrays: dict[str, Any] = {
            key: np.stack([step[key] for step in self._steps]) for key in self._steps[0] if key != FIRST
        }
        first = np.stack(np.broadcast_arrays(*(step[FIRST] for step in self._steps)))
        if first[1:].any():
            arrays[FIRST] = first
        np.savez_compressed(data := io.BytesIO(), **arrays)
        write_atomically(self._out, data.getvalue())

    def _check(self, step: dict[str, np.ndarray]) -> None:
        name = plain(self._out.name)
        if not self._steps:
            check_size(self._wanted * sum(x.nbytes for x in step.values()), f"{name}, unpacked,", RECORDING)
        elif (now := _shapes(step)) != (before := _shapes(self._steps[0])):
            problem = f"step {len(self._steps)} has {now}, but the steps before it have {before}."
            raise RecordingError(problem, place=name, fix="Pass the same sensors, actions and agents at every step.")


def as_array(value: Any, name: str) -> np.ndarray:
    if hasattr(value, "detach"):  # a torch tensor, which may be on a GPU, or of a type that numpy lacks
        value = (value.float() if value.is_floating_point() else value).detach().cpu().numpy()
    try:
        array = np.asarray(value)
    except ValueError:  # its rows differ in length
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        problem = f"{name} is a {plain(type(value).__name__)} that is not one array of numbers."
        raise RecordingError(problem, place=name, fix="Pass a numpy array or a torch tensor.")
    return array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array


def _parts(value: Any) -> list[Any]:
    """A list of plain numbers is one array, and a list of arrays is several."""
    if isinstance(value, Mapping):
        return list(value.values())
    is_several = isinstance(value, list | tuple) and any(getattr(part, "ndim", 0) for part in value)
    return list(value) if is_several else [value]


def _by_kind(actions: list[np.ndarray]) -> dict[str, np.ndarray]:
    kinds = {CONTINUOUS if part.dtype.kind == "f" else DISCRETE: part for part in actions}
    if len(kinds) < len(actions) or not actions:
        fix = "Join the continuous actions in one array of floats, and the discrete ones in one array of integers."
        raise RecordingError(f"actions has {len(actions)} arrays, not one of each kind.", place="actions", fix=fix)
    return kinds


def _agents(arrays: list[np.ndarray]) -> int:
    """The length of the first axis if that is one of agents, and else 0."""
    lengths = {len(array) if array.ndim else 0 for array in arrays}
    return lengths.pop() if len(lengths) == 1 and any(array.ndim > 1 for array in arrays) else 0


def _shapes(step: dict[str, np.ndarray]) -> str:
    return ", ".join(f"{key} {list(array.shape)}" for key, array in step.items() if key != FIRST)
