"""Seeded decisions with onnxruntime's actions, which the Unity package replays on the user's Inference Device."""

from __future__ import annotations

import base64
import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..graph.loading import read_model
from ..report import Finding, warning
from ..spec.plan import Range
from ..unity import contract
from ..verify.decisions import Decisions, SeededRandom, _masks, _sensor
from ..verify.judging import TOLERANCE, allowed_errors
from .model_runner import AgentModel, DecisionBatch
from .unity_noise import unity_noise

FORMAT = 1
SEED = 0
_NUDGE = TOLERANCE / 25  # of each observation; far more than its rounding error, as in the proof
_HALVINGS = (0, 4, 7, 10)  # of the way between two observations; more would end so near a tie that rounding decides
_LOOSEST = 100  # times the usual tolerance; a decision that needs more says nothing about the engine


class ExpectedRows(NamedTuple):
    """A row for each decision. Its continuous actions come first, and then the choice in each branch."""

    actions: np.ndarray
    allowed: np.ndarray  # how far each action may be missed
    firm: np.ndarray  # false where rounding may change the decision, as it does at a tie


def device_decisions(path: Path) -> tuple[dict[str, Any], list[Finding]]:
    """What `Runtime/Core/DeviceTest.cs` of the Unity package reads."""
    model, found = AgentModel(path, deterministic=False), read_model(path)
    players = {"plain": model}  # and with Deterministic Inference on, if the model has outputs for that
    if {contract.GREEDY_CONTINUOUS, contract.GREEDY_DISCRETE} & {port.name for port in found.outputs}:
        players["deterministic"] = AgentModel(path, deterministic=True)
    if contract.TARGET_KEY not in found.metadata and any(len(shape) == 2 for shape in model.sensors):
        fault = "has a buffer sensor, and does not say which engines' order of values it expects"
        model.refuse(fault, "Adapt it, and test the result.", "not-adapted")
    for positive in (False, True):  # some policies give NaN for negative observations
        decisions = _seeded(model, positive)
        _play(players.get("deterministic", model), decisions, sharpen=True)
        modes = {name: _expected(player, decisions) for name, player in players.items()}
        if modes := {name: rows for name, rows in modes.items() if rows.firm.mean() > 0.75}:
            break
    else:
        fault = "gives no actions that can be compared, because they are random, NaN or changed by rounding errors"
        model.refuse(fault, "If the model draws its own random numbers, adapt it and test the result.")
    data = {
        "format": FORMAT,
        "seed": SEED,
        "sensors": model.sensors,
        "continuous": model.continuous,
        "branches": model.branches,
        "samples": model.noise_size > 0,
        "steps": _steps(decisions, modes),
    }
    return data, _blindness(model, decisions, modes)


def _seeded(model: AgentModel, positive: bool) -> Decisions:
    size = sum(math.prod(shape) for shape in model.sensors)
    steps, agents = (16, 16) if size <= 2000 else (8, 4)
    random, noise = SeededRandom(SEED), unity_noise(SEED)
    sensors = []
    for shape in model.sensors:
        zeros = np.zeros(math.prod(shape))
        sensors.append(_sensor(random, (steps, agents, *shape), Range(zeros, zeros + 1, zeros, zeros), positive))
    epsilon = np.zeros((steps, agents, model.noise_size), np.float32)
    for step, agent in _rows(steps, agents):
        epsilon[step, agent] = [next(noise) for _ in range(model.noise_size)]
    return Decisions(tuple(sensors), _masks(random, steps, agents, model.branches), epsilon)


def _deciding(step: int, agents: int) -> list[int]:
    """The batch changes its size, as it does in a scene: all agents, all again, one alone, and then every other one."""
    return [[*range(agents)], [*range(agents)], [step // 4], [*range(1, agents, 2)]][step % 4]


def _rows(steps: int, agents: int) -> list[tuple[int, int]]:
    return [(step, agent) for step in range(steps) for agent in _deciding(step, agents)]


def _expected(model: AgentModel, decisions: Decisions) -> ExpectedRows:
    actions = _play(model, decisions)
    nudged = [_play(model, decisions.nudged(seed, sign * _NUDGE)) for seed in (1, 2) for sign in (1, -1)]
    usual = np.zeros_like(actions)
    with np.errstate(invalid="ignore"):
        usual[:, : model.continuous] = allowed_errors(actions[:, : model.continuous]) if model.continuous else 0
        allowed = np.maximum(usual, 2 * np.abs(nudged - actions).max(0))
    return ExpectedRows(actions, allowed, (allowed <= _LOOSEST * usual).all(1))


def _play(model: AgentModel, decisions: Decisions, sharpen: bool = False) -> np.ndarray:
    """With `sharpen`, the observations in `decisions` are changed on the way."""
    memory, rows = np.zeros((decisions.agents, model.memory_size), np.float32), []
    for step in range(decisions.steps):
        who = _deciding(step, decisions.agents)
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
    """Move most observations towards those of an agent that acts differently, to about where the action changes.

    A model does not say what it usually observes. Random values often drive an action to its bound, or make one choice
    win by far, and a wrong network would then give the right action.
    """
    own = _decide(model, batch)[0]
    partners = _distance(own[:, None], own).argmax(1)

    def moved(shares: np.ndarray) -> DecisionBatch:
        seen = [x + ((x[partners] - x).T * shares).T.astype(np.float32) for x in batch.observations]
        return replace(batch, observations=seen)

    shares, halvings = np.zeros(len(own)), np.take(_HALVINGS, random.whole(len(_HALVINGS), [len(own)]))
    other = _decide(model, moved(shares + 1))[0]
    for done in range(max(_HALVINGS)):
        tried = shares + 0.5 ** (done + 1)
        actions = _decide(model, moved(tried))[0]
        shares = np.where((_distance(actions, own) < _distance(actions, other)) & (done < halvings), tried, shares)
    return moved(shares)


def _distance(actions: np.ndarray, others: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.abs(actions - others).sum(-1)


def _steps(decisions: Decisions, modes: dict[str, ExpectedRows]) -> list[list[dict[str, Any]]]:
    steps: list[list[dict[str, Any]]] = [[] for _ in range(decisions.steps)]
    for row, (step, agent) in enumerate(_rows(decisions.steps, decisions.agents)):
        decision = {
            "agent": agent,
            "observations": [_packed(sensor[step, agent]) for sensor in decisions.sensors],
            "mask": _packed(decisions.masks[step, agent]),
        }
        for name, rows in modes.items():
            if rows.firm[row]:
                decision[name] = {"actions": _packed(rows.actions[row]), "allowed": _packed(rows.allowed[row])}
        steps[step].append(decision)
    return steps


def _packed(values: np.ndarray) -> str:
    return base64.b64encode(values.astype("<f4").tobytes()).decode()


def _blindness(model: AgentModel, decisions: Decisions, modes: dict[str, ExpectedRows]) -> list[Finding]:
    """A network that is computed wrongly may still end at the same bound, or at the same choice."""
    rows = modes.get("deterministic") or modes["plain"]
    unmasked = np.array([decisions.masks[at].all() for at in _rows(decisions.steps, decisions.agents)])
    if len(np.unique(rows.actions[rows.firm & unmasked], axis=0)) > 1:
        return []
    problem = f"{model.name} gives the same action for all the test's observations, so a pass shows little."
    return [warning("actions-constant", problem, place=model.name, fix="Also watch the agent in Play mode.")]
