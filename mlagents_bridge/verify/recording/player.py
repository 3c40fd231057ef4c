"""Play a model on recorded observations, as it is or as coarser arithmetic would compute it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from ...graph.model import Model
from ...graph.runtime import Session
from ...report import Progress
from ...unity import contract
from ...unity.targets import Target
from ..steps import as_barracuda_delivers
from .episodes import Episodes

_Feeds = dict[str, np.ndarray]
_BATCH_VALUES = 2**18  # observed values in one run of a model without memory
_MEMORY_VALUES = 64  # that are kept of each decision
_NUDGE = 1e-6  # many times what an observation loses when it is saved as float32


class Played(NamedTuple):
    actions: np.ndarray  # greedy, like those of Episodes
    memory: np.ndarray  # [steps, agents, n]: some values of the memory after each decision


class RecordingPlayer:
    def __init__(self, model: Model, target: Target) -> None:
        self._model, self._target = model, target
        self._shapes = {port.name: tuple(size or 0 for size in (port.shape or ())[1:]) for port in model.inputs}
        self.has_memory = contract.RECURRENT_IN in self._shapes

    @cached_property
    def _session(self) -> Session:
        return Session(self._model)

    def play(self, episodes: Episodes, progress: Progress | None = None) -> Played:
        return self._play(self._session, self._feeds(episodes), episodes.first, {}, progress)

    def sample(self, episodes: Episodes, seed: int) -> np.ndarray:
        """The discrete actions that the model draws."""
        feeds = self._feeds(episodes)
        if contract.EPSILON in feeds:
            feeds[contract.EPSILON] = np.random.default_rng(seed).standard_normal(feeds[contract.EPSILON].shape, "f4")
        return self._play(self._session, feeds, episodes.first, {}, None, (contract.DISCRETE,)).actions

    def play_coarsely(self, episodes: Episodes, noise: float) -> Iterator[Played]:
        """Eight plays, in which each unit of each layer is off by a share of about `noise`.

        They come in opposite pairs, so that one of each pair pushes a near-tie the other way.
        """
        model, shapes = _with_factors(self._model)
        session, feeds = Session(model), self._feeds(episodes)
        for seed in range(4):
            for sign in (1, -1):
                random, nudged = np.random.default_rng(seed), dict(feeds)
                factors = {name: 1 + sign * noise * random.standard_normal(size, "f4") for name, size in shapes.items()}
                for name, x in feeds.items():
                    nudge = sign * _NUDGE * random.standard_normal(x.shape[2:], "f4")
                    nudged[name] = x * (1 + nudge * (x != np.round(x)))
                yield self._play(session, nudged, episodes.first, factors, None)

    def _feeds(self, episodes: Episodes) -> _Feeds:
        noise = np.zeros((*episodes.first.shape, *self._shapes.get(contract.EPSILON, (0,))), np.float32)
        feeds = {contract.ACTION_MASKS: episodes.masks, contract.EPSILON: noise}
        for i, sensor in enumerate(episodes.sensors):
            scrambled = self._target == "barracuda" and sensor.ndim == 4
            feeds[contract.sensor_name(i)] = as_barracuda_delivers(sensor) if scrambled else sensor
        return {name: np.ascontiguousarray(x, np.float32) for name, x in feeds.items() if name in self._shapes}

    def _play(
        self,
        session: Session,
        feeds: _Feeds,
        first: np.ndarray,
        factors: _Feeds,
        progress: Progress | None,
        wanted: tuple[str, ...] = (contract.GREEDY_CONTINUOUS, contract.GREEDY_DISCRETE),
    ) -> Played:
        """With memory, a batch is one step of all the agents. Without it, any decisions can share a batch."""
        rows = {name: x.reshape(first.size, *x.shape[2:]) for name, x in feeds.items()}
        size = (
            first.shape[1] if self.has_memory else min(_BATCH_VALUES // sum(x[0].size for x in rows.values()), 255) + 1
        )
        names = [name for name in (*wanted, contract.RECURRENT_OUT) if name in session.outputs]
        memory = np.zeros((size, *self._shapes.get(contract.RECURRENT_IN, (1, 0))), np.float32)
        stride, actions, kept = memory.shape[-1] // _MEMORY_VALUES + 1, [], []
        for step, start in enumerate(range(0, first.size, size)):
            batch = {name: x[start : start + size] for name, x in rows.items()}
            if self.has_memory:
                memory[first[step]] = 0
                batch[contract.RECURRENT_IN] = memory
            outputs = session.run(batch | factors, names)
            if self.has_memory:
                memory = outputs.pop(contract.RECURRENT_OUT)
                kept.append(memory[:, 0, ::stride].copy())
            actions.append(np.concatenate(list(outputs.values()), 1))
            if progress:
                progress("Replaying", min(start + size, first.size), first.size)
        remembered = np.stack(kept) if kept else np.zeros((*first.shape, 0))
        return Played(np.concatenate(actions).reshape(*first.shape, -1).astype(float), remembered)


def _with_factors(model: Model) -> tuple[Model, dict[str, tuple[int, ...]]]:
    """A copy in which each layer's result is multiplied by a new input, and the shapes of those inputs."""
    proto, constants, shapes = onnx.ModelProto(), model.constants(), {}
    proto.CopyFrom(model.proto)
    del proto.graph.node[:]
    for node in model.proto.graph.node:
        proto.graph.node.append(node)
        if node.op_type in ("Gemm", "Conv"):
            result, exact, factor = node.output[0], f"{node.output[0]} exact", f"{node.output[0]} factor"
            is_dense = node.op_type == "Gemm"
            shapes[factor] = constants[node.input[2]].shape if is_dense else (len(constants[node.input[1]]), 1, 1)
            proto.graph.node[-1].output[0] = exact
            proto.graph.node.append(helper.make_node("Mul", [exact, factor], [result]))
            proto.graph.input.append(helper.make_tensor_value_info(factor, onnx.TensorProto.FLOAT, shapes[factor]))
    return Model(proto, model.weights), shapes
