"""Seeded decisions with onnxruntime's actions, which the Unity package replays on the user's Inference Device."""

from __future__ import annotations

import base64
import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np

from ..graph.loading import read_model
from ..report import Finding, warning
from ..spec.plan import Range
from ..unity import contract
from ..verify.decisions import Decisions, SeededRandom, random_masks, random_sensor
from .device_actions import ExpectedRows, deciding, expected_rows, play_decisions
from .model_runner import AgentModel
from .unity_noise import unity_noise

FORMAT = 1
SEED = 0


def device_decisions(path: Path) -> tuple[dict[str, Any], list[Finding]]:
    """What `Runtime/Core/DeviceTest.cs` of the Unity package reads."""
    model, found = AgentModel(path, deterministic=False), read_model(path)
    has_switch = any(port.name in (contract.GREEDY_CONTINUOUS, contract.GREEDY_DISCRETE) for port in found.outputs)
    switches = {"plain": False, "deterministic": True} if has_switch else {"plain": False}
    if contract.TARGET_KEY not in found.metadata and any(len(shape) == 2 for shape in model.sensors):
        fault = "has a buffer sensor, and does not say which engines' order of values it expects"
        model.refuse(fault, "Adapt it, and test the result.", "not-adapted")
    # Some policies give NaN for negative observations, and some are too steep for sharpened ones.
    for positive, sharpen in itertools.product((False, True), (True, False)):
        decisions = _seeded(model, positive)
        play_decisions(AgentModel(path, has_switch), decisions, sharpen)
        modes = {name: expected_rows(path, switch, decisions) for name, switch in switches.items()}
        if modes := {name: rows for name, rows in modes.items() if rows.firm.mean() > 0.5}:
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
        sensors.append(random_sensor(random, (steps, agents, *shape), Range(zeros, zeros + 1, zeros, zeros), positive))
    epsilon = np.zeros((steps, agents, model.noise_size), np.float32)
    for step, agent in _rows(steps, agents):
        epsilon[step, agent] = [next(noise) for _ in range(model.noise_size)]
    return Decisions(tuple(sensors), random_masks(random, steps, agents, model.branches), epsilon)


def _rows(steps: int, agents: int) -> list[tuple[int, int]]:
    return [(step, agent) for step in range(steps) for agent in deciding(step, agents)]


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
