"""Read a model file and ask it for decisions, as ML-Agents does in Unity."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

import numpy as np

from ..errors import ModelError
from ..graph.loading import read_model
from ..graph.model import Model
from ..graph.runtime import RunError, Session
from ..report import Finding, warning
from ..text import plain, quoted
from ..unity import contract
from ..unity.description import read_description
from ..unity.layout import Layout

Shape = tuple[int, ...]
_OTHER_INPUTS = (contract.ACTION_MASKS, contract.RECURRENT_IN, contract.EPSILON)
_RUN_CHECK = "Run `mla-adapt check` on the file to see what ML-Agents would object to."
_LEAK = warning(
    "memory-leak",
    "An episode began with memory left over from the previous episode, which changed the model's results. "
    "ML-Agents leaves memory over when an agent's first decision comes a step or more after EndEpisode.",
    fix="Call RequestDecision() in OnEpisodeBegin. Or observe a flag that is 1 at the first decision, and name that "
    "flag as episode_start in the spec.",
)


@dataclass(frozen=True)
class DecisionBatch:
    """What the model is given, with one row for each agent. In `allowed`, 1 is allowed and 0 forbidden."""

    observations: Sequence[np.ndarray]
    allowed: np.ndarray
    memory: np.ndarray
    noise: np.ndarray


@dataclass(frozen=True)
class ActionBuffers:
    """Each array has the shape [agents, size]. A kind of action that the model lacks has size 0."""

    continuous: np.ndarray
    discrete: np.ndarray


class AgentModel:
    """A model in ML-Agents' format. `deterministic` is the Deterministic Inference switch of Behavior Parameters."""

    def __init__(self, path: Path, deterministic: bool) -> None:
        self.name = plain(path.name)
        model = read_model(path)
        constants: dict[str, np.ndarray] = {}  # filled by one run on zeros, as the Inspector does it
        inputs, outputs = [port.name for port in model.inputs], [port.name for port in model.outputs]
        layout = Layout(inputs, outputs, lambda name: np.ravel(constants[name]).tolist())
        self._inputs = self._read_inputs(model, layout)
        if missing := layout.missing_sensor():
            self.refuse(f"has no input {missing}")
        self.sensors = tuple(self._inputs[name] for _, name in sorted(layout.sensors.items()))
        self.memory_size = self._inputs.get(contract.RECURRENT_IN, (0,))[-1]
        self.noise_size = self._inputs.get(contract.EPSILON, (0,))[-1]
        self.description = read_description(model.metadata)
        self._for_barracuda = model.metadata.get(contract.TARGET_KEY) == "barracuda"
        try:
            self._session = Session(model)
        except RunError as error:
            self.refuse(f"cannot be loaded by onnxruntime: {error}")
        constants |= self._run({name: np.zeros((1, *shape), np.float32) for name, shape in self._inputs.items()})
        self._read_constants(layout)
        self._continuous_name = contract.GREEDY_CONTINUOUS if deterministic else contract.CONTINUOUS
        self._discrete_name = contract.GREEDY_DISCRETE if deterministic else contract.DISCRETE

    def run(self, rows: DecisionBatch) -> tuple[ActionBuffers, np.ndarray]:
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
        actions = ActionBuffers(continuous.astype(np.float32), discrete.astype(np.int64))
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
            fault = f"is not an ML-Agents model: it has no {contract.VERSION_NUMBER} output"
            self.refuse(fault, "Adapt it first, with `mla-adapt IN OUT`, and play OUT.", "not-adapted")
        if layout.has_old_inputs:
            fix = "Unity may still run it. To play it here, give a model in the format of ML-Agents 2.0 or later."
            self.refuse("is in the format of ML-Agents 1.x", fix)
        shapes = {}
        for port in model.inputs:
            if contract.sensor_index(port.name) is None and port.name not in _OTHER_INPUTS:
                self.refuse(f"has an input {quoted(port.name)}, which ML-Agents 2.0 and later does not supply")
            sizes = (port.shape or ())[1:]
            if not sizes or None in sizes:
                self.refuse(f"does not declare its input {port.name} as a batch axis followed by fixed sizes")
            shapes[port.name] = tuple(size or 0 for size in sizes)
        return shapes

    def _read_constants(self, layout: Layout) -> None:
        if layout.version != contract.VERSION:
            self.refuse(f"does not have {contract.VERSION} as its {contract.VERSION_NUMBER}")
        self.continuous, self.branches = layout.action_sizes()
        self._remembers = bool(layout.sizes(contract.MEMORY_SIZE))
        if not self.continuous and not self.branches:
            self.refuse("declares no actions")

    def _run(self, feeds: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        try:
            return self._session.run(feeds)
        except RunError as error:
            self.refuse(f"fails on a batch of {len(feeds['obs_0'])}: {error}")

    def _result(self, results: dict[str, np.ndarray], name: str, shape: Shape) -> np.ndarray:
        if 0 in shape:
            return np.zeros(shape, np.float32)
        if name not in results:
            self.refuse(f"has no output {name}")
        if results[name].shape != shape:
            self.refuse(f"gives {name} the shape {list(results[name].shape)}, where ML-Agents reads {list(shape)}")
        return results[name]

    def refuse(self, fault: str, fix: str = _RUN_CHECK, code: str = "cannot-play") -> NoReturn:
        raise ModelError(f"{self.name} {fault.rstrip('.')}.", code, place=self.name, fix=fix)


def describe_actions(continuous: int, branches: Sequence[int]) -> str:
    parts = [f"{continuous} continuous"] * bool(continuous) + [f"branches {list(branches)}"] * bool(branches)
    return " and ".join(parts) or "none"


def describe_shapes(shapes: Sequence[Shape]) -> str:
    return ", ".join(f"{contract.sensor_name(index)} {list(shape)}" for index, shape in enumerate(shapes)) or "none"


class ModelRunner:
    """Keeps each agent's memory between decisions, and draws the noise, as ML-Agents' class of this name does."""

    def __init__(self, model: AgentModel, seed: int) -> None:
        self.model = model
        self._random = np.random.default_rng(seed)
        self._memories: dict[int, np.ndarray] = {}
        self._ended: set[int] = set()  # agents whose memory comes from the row that ended their episode
        self._leaked = False

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (_LEAK,) if self._leaked else ()

    def decide(
        self, agents: Sequence[int], observations: Sequence[np.ndarray], allowed: np.ndarray, ended: Sequence[int] = ()
    ) -> ActionBuffers:
        """Decide for `agents`. The batch starts with a blank row for each agent whose episode has `ended`.

        ML-Agents clears the memory of an ended agent, and then stores the blank row's result all the same. Only a
        decision in the same batch therefore starts from zeros.
        """
        for agent in ended:
            self._memories.pop(agent, None)
        everyone, blanks = [*ended, *agents], len(ended)
        empty = np.zeros(self.model.memory_size, np.float32)
        rows = DecisionBatch(
            [_with_blanks(blanks, 0, values) for values in observations],
            _with_blanks(blanks, 1, allowed),
            np.stack([self._memories.get(agent, empty) for agent in everyone]),
            self._random.standard_normal((len(everyone), self.model.noise_size)),
        )
        actions, memory = self.model.run(rows)
        self._look_for_leak(rows, np.array([agent in self._ended for agent in everyone]), actions, memory)
        self._memories.update(zip(everyone, memory, strict=True))
        self._ended.update(ended)
        self._ended.difference_update(agents)
        return self._checked(ActionBuffers(actions.continuous[blanks:], actions.discrete[blanks:]), observations)

    def _look_for_leak(
        self, rows: DecisionBatch, starting: np.ndarray, actions: ActionBuffers, memory: np.ndarray
    ) -> None:
        """A model with an episode-start flag clears its own memory, so only a different result counts."""
        if self._leaked or not rows.memory[starting].any():
            return
        clean, clean_memory = self.model.run(replace(rows, memory=np.zeros_like(rows.memory)))
        pairs = [(memory, clean_memory)]
        if self.model.noise_size:  # otherwise the graph may draw noise of its own, which differs between runs
            pairs.append((actions.continuous, clean.continuous))
        self._leaked = not all(np.allclose(got[starting], want[starting], atol=1e-6) for got, want in pairs)

    def _checked(self, actions: ActionBuffers, observations: Sequence[np.ndarray]) -> ActionBuffers:
        if not np.isfinite(actions.continuous).all():
            fix = (
                "The observations were finite, so check the policy's weights and the spec's steps."
                if all(np.isfinite(values).all() for values in observations)
                else "The environment's observation already held such a value, so correct the environment."
            )
            self.model.refuse("gave an action that is NaN or infinite", fix, "bad-action")
        if ((actions.discrete < 0) | (actions.discrete >= np.array(self.model.branches))).any():
            fault = f"chose {actions.discrete.tolist()}, which is outside its branches {list(self.model.branches)}"
            self.model.refuse(
                fault, "Adapt the policy again, so that it gives one index for each branch.", "bad-action"
            )
        return actions


def _with_blanks(blanks: int, fill: float, values: np.ndarray) -> np.ndarray:
    return np.concatenate([np.full((blanks, *values.shape[1:]), fill, np.float32), values]) if blanks else values
