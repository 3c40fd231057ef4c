"""A model file, read as ML-Agents reads it: its sensors, its actions, and one batch of decisions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np

from ..errors import ModelError
from ..graph.loading import read_model
from ..graph.model import Model
from ..graph.runtime import RunError, Session
from ..text import plain, quoted
from ..unity import contract
from ..unity.layout import Layout

Shape = tuple[int, ...]
_OTHER_INPUTS = (contract.ACTION_MASKS, contract.RECURRENT_IN, contract.EPSILON)


@dataclass(frozen=True)
class Rows:
    """What the model is given, with one row for each agent. In `allowed`, 1 is allowed and 0 forbidden."""

    observations: Sequence[np.ndarray]
    allowed: np.ndarray
    memory: np.ndarray
    noise: np.ndarray


@dataclass(frozen=True)
class Actions:
    """[agents, size] each. A kind of action that the model lacks has size 0."""

    continuous: np.ndarray
    discrete: np.ndarray


class Policy:
    """`deterministic` is the Deterministic Inference switch of Behavior Parameters."""

    def __init__(self, path: Path, deterministic: bool) -> None:
        self.name = plain(path.name)
        model = read_model(path)
        constants: dict[str, np.ndarray] = {}  # filled by one run on zeros, as the Inspector does it
        inputs, outputs = [port.name for port in model.inputs], [port.name for port in model.outputs]
        layout = Layout(inputs, outputs, lambda name: np.ravel(constants[name]).tolist())
        self._inputs = self._read_inputs(model, layout)
        if missing := layout.missing_sensor():
            self._refuse(f"has no input {missing}")
        self.sensors = tuple(self._inputs[name] for _, name in sorted(layout.sensors.items()))
        self.memory_size = self._inputs.get(contract.RECURRENT_IN, (0,))[-1]
        self.noise_size = self._inputs.get(contract.EPSILON, (0,))[-1]
        self._for_barracuda = model.metadata.get(contract.TARGET_KEY) == "barracuda"
        try:
            self._session = Session(model)
        except RunError as error:
            self._refuse(f"cannot be loaded by onnxruntime: {error}")
        constants |= self._run({name: np.zeros((1, *shape), np.float32) for name, shape in self._inputs.items()})
        self._read_constants(layout)
        self._continuous_name = contract.GREEDY_CONTINUOUS if deterministic else contract.CONTINUOUS
        self._discrete_name = contract.GREEDY_DISCRETE if deterministic else contract.DISCRETE

    def run(self, rows: Rows) -> tuple[Actions, np.ndarray]:
        """The actions, and each row's next memory."""
        count = len(rows.allowed)
        feeds = {contract.sensor_name(i): self._as_delivered(value) for i, value in enumerate(rows.observations)}
        feeds |= {
            contract.ACTION_MASKS: rows.allowed,
            contract.RECURRENT_IN: rows.memory[:, None],
            contract.EPSILON: rows.noise,
        }
        results = self._run({name: np.ascontiguousarray(feeds[name], np.float32) for name in self._inputs})
        continuous = self._result(results, self._continuous_name, (count, self.continuous))
        discrete = self._result(results, self._discrete_name, (count, len(self.branches)))
        memory = self._result(results, contract.RECURRENT_OUT, (count, 1, self.memory_size * self._remembers))
        actions = Actions(continuous.astype(np.float32), discrete.astype(np.int64))
        return actions, memory[:, 0] if self._remembers else rows.memory

    def _as_delivered(self, values: np.ndarray) -> np.ndarray:
        """Barracuda fills a buffer sensor column by column, and a model made for it undoes that."""
        if values.ndim != 3 or not self._for_barracuda:
            return values
        agents, rows, size = values.shape
        return values.reshape(agents, size, rows).transpose(0, 2, 1)

    def _read_inputs(self, model: Model, layout: Layout) -> dict[str, Shape]:
        """Each input's shape for one agent."""
        if contract.VERSION_NUMBER not in layout.outputs:
            raise ModelError(
                f"{self.name} is not an ML-Agents model: it has no {contract.VERSION_NUMBER} output. "
                "Adapt it first, with `mla-adapt IN OUT`, and play OUT.",
                "not-adapted",
            )
        if layout.has_old_inputs:
            raise ModelError(
                f"{self.name} is in the format of ML-Agents 1.x. Unity may still run it, but play takes the format "
                "of 2.0 and later, which `mla-adapt` writes.",
                "cannot-play",
            )
        shapes = {}
        for port in model.inputs:
            if contract.sensor_index(port.name) is None and port.name not in _OTHER_INPUTS:
                self._refuse(f"has an input {quoted(port.name)}, which is not one of ML-Agents 2.0 and later")
            sizes = (port.shape or ())[1:]
            if not sizes or None in sizes:
                self._refuse(f"does not declare its input {port.name} as a batch axis followed by fixed sizes")
            shapes[port.name] = tuple(size or 0 for size in sizes)
        return shapes

    def _read_constants(self, layout: Layout) -> None:
        if layout.version != contract.VERSION:
            self._refuse(f"does not have {contract.VERSION} as its {contract.VERSION_NUMBER}")
        self.continuous, self.branches = layout.action_sizes()
        self._remembers = bool(layout.sizes(contract.MEMORY_SIZE))
        if not self.continuous and not self.branches:
            self._refuse("declares no actions")

    def _run(self, feeds: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        try:
            return self._session.run(feeds)
        except RunError as error:
            self._refuse(f"fails on a batch of {len(feeds['obs_0'])}: {error}")

    def _result(self, results: dict[str, np.ndarray], name: str, shape: Shape) -> np.ndarray:
        if 0 in shape:
            return np.zeros(shape, np.float32)
        if name not in results:
            self._refuse(f"has no output {name}")
        if results[name].shape != shape:
            self._refuse(f"gives {name} the shape {list(results[name].shape)}, where ML-Agents reads {list(shape)}")
        return results[name]

    def _refuse(self, fault: str) -> NoReturn:
        raise ModelError(
            f"{self.name} {fault.rstrip('.')}. `mla-adapt check` lists what ML-Agents would object to.", "cannot-play"
        )


def describe_actions(continuous: int, branches: Sequence[int]) -> str:
    parts = [f"{continuous} continuous"] * bool(continuous) + [f"branches {list(branches)}"] * bool(branches)
    return " and ".join(parts) or "none"


def describe_shapes(shapes: Sequence[Shape]) -> str:
    return ", ".join(f"{contract.sensor_name(index)} {list(shape)}" for index, shape in enumerate(shapes)) or "none"
