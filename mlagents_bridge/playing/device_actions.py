"""The actions that the device test expects, and how far rounding errors may change them."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from ..graph.loading import read_model
from ..graph.model import Model
from ..graph.runtime import Session
from ..verify.decisions import Decisions, SeededRandom
from ..verify.judging import allowed_errors
from .model_runner import AgentModel, DecisionBatch

_NUDGE = 1e-5  # of each weight and observation; about a hundred rounding errors
_HALVINGS = (0, 4, 7, 10)  # of the way between two observations; more would end so near a tie that rounding decides
_LOOSEST = 100  # times the usual tolerance; a decision that needs more says nothing about the engine


class ExpectedRows(NamedTuple):
    """A row for each decision. Its continuous actions come first, and then the choice in each branch."""

    actions: np.ndarray
    allowed: np.ndarray  # how far each action may be missed
    firm: np.ndarray  # false where rounding may change the decision, as it does at a tie


class NudgedModel(AgentModel):
    """Stands for an engine that rounds differently. Whole numbers stay as they are, since they select and count."""

    def __init__(self, path: Path, deterministic: bool, seed: int, amount: float) -> None:
        super().__init__(path, deterministic)
        model, random, proto = read_model(path), SeededRandom(seed), onnx.ModelProto()

        def nudged(x: np.ndarray) -> np.ndarray:
            return np.where(x == np.round(x), x, x * (1 + amount * random.uniform(-1, 1, x.shape))).astype(x.dtype)

        proto.CopyFrom(model.proto)
        for tensor in proto.graph.initializer:
            if tensor.data_type == onnx.TensorProto.FLOAT:
                tensor.CopyFrom(numpy_helper.from_array(nudged(numpy_helper.to_array(tensor)), tensor.name))
        self._session = Session(Model(proto, {name: nudged(x) for name, x in model.weights.items()}))


def expected_rows(path: Path, deterministic: bool, decisions: Decisions) -> ExpectedRows:
    model = AgentModel(path, deterministic)
    actions = play_decisions(model, decisions)
    repeats = np.array_equal(actions, play_decisions(model, decisions), equal_nan=True)  # not with noise of its own
    nudged = [
        play_decisions(NudgedModel(path, deterministic, seed, amount), decisions.nudged(seed, amount))
        for seed in (1, 2)
        for amount in (_NUDGE, -_NUDGE)
    ]
    usual = np.zeros_like(actions)
    with np.errstate(invalid="ignore"):
        usual[:, : model.continuous] = allowed_errors(actions[:, : model.continuous])
        allowed = np.maximum(usual, np.abs(nudged - actions).max(0))
    return ExpectedRows(actions, allowed, (allowed <= _LOOSEST * usual).all(1) & repeats)


def deciding(step: int, agents: int) -> list[int]:
    """The batch changes its size, as it does in a scene: all agents, all again, one alone, and then every other one."""
    return [[*range(agents)], [*range(agents)], [step // 4], [*range(1, agents, 2)]][step % 4]


def play_decisions(model: AgentModel, decisions: Decisions, sharpen: bool = False) -> np.ndarray:
    """With `sharpen`, the observations in `decisions` are changed on the way."""
    memory, rows = np.zeros((decisions.agents, model.memory_size), np.float32), []
    for step in range(decisions.steps):
        who = deciding(step, decisions.agents)
        seen = [sensor[step, who] for sensor in decisions.sensors]
        batch = DecisionBatch(seen, decisions.masks[step, who], memory[who], decisions.epsilon[step, who])
        if sharpen:
            batch = _sharpened(model, batch, SeededRandom(step))
            for sensor, values in zip(decisions.sensors, batch.observations, strict=True):
                sensor[step, who] = values
        actions, memory[who] = _decide(model, batch)
        rows.append(actions)
    return np.vstack(rows)


def _decide(model: AgentModel, batch: DecisionBatch) -> tuple[np.ndarray, np.ndarray]:
    actions, memory = model.run(batch)
    return np.hstack([actions.continuous, actions.discrete]), memory


def _sharpened(model: AgentModel, batch: DecisionBatch, random: SeededRandom) -> DecisionBatch:
    """Move most observations towards others that give another action, to about where the action changes.

    A model does not say what it usually observes. Random values often drive an action to its bound, or make one choice
    win by far, and a wrong network would then give the right action.
    """
    rows = np.arange(len(batch.allowed))
    # Each agent tries everyone's observations, with its own mask and memory.
    swapped = [replace(batch, observations=[x[rows - shift] for x in batch.observations]) for shift in rows]
    options = np.stack([_decide(model, each)[0] for each in swapped])
    shifts = _distance(options, options[0]).argmax(0)
    own, other, partners = options[0], options[shifts, rows], rows - shifts

    def moved(shares: np.ndarray) -> DecisionBatch:
        seen = [x + ((x[partners] - x).T * shares).T.astype(np.float32) for x in batch.observations]
        return replace(batch, observations=seen)

    shares, halvings = np.zeros(len(own)), np.take(_HALVINGS, random.whole(len(_HALVINGS), [len(own)]))
    for done in range(max(_HALVINGS)):
        tried = shares + 0.5 ** (done + 1)
        actions = _decide(model, moved(tried))[0]
        shares = np.where((_distance(actions, own) < _distance(actions, other)) & (done < halvings), tried, shares)
    return moved(shares)


def _distance(actions: np.ndarray, others: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.abs(actions - others).sum(-1)
