"""Rebuild the actor in checkpoint.pt, so that it acts as the ONNX file that ML-Agents itself would export."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....errors import ModelError, SpecError
from ....spec.model import Continuous, Discrete, Feed, Selection, Spec
from ....spec.steps import Clip, Scale
from ...source import Notes, Opened, Source, TrainedActions, refuse_unused
from .. import layers
from ..network import Network, Vector
from ..weights import Weights
from .body import LSTM, HiddenLayers, choose_normalizers, encode_sensors, normalizers
from .configuration import ShownSettings, check_configuration
from .sensors import TrainedSensor, TrainedSensors, recorded_count

_KIND = "an ML-Agents checkpoint"
_GAUSSIAN, _BRANCHES = "action_model._continuous_distribution", "action_model._discrete_distribution.branches"
_NOT_COMPUTED = (
    *("version_number", "memory_size_vector", "continuous_act_size_vector", "discrete_act_size_vector"),
    *("is_continuous_int_deprecated", "act_size_vector_deprecated"),
    "value_heads.",  # of a shared critic
    "network_body.processors.",  # a second name for the encoders
)


def read(given: Opened, spec: Spec) -> Source | None:
    content, path = given.content, given.path
    policy = content.get("Policy") if isinstance(content, dict) else None
    if not isinstance(policy, dict) or not any(key.startswith("network_body.") for key in _names(policy)):
        return None
    _refuse_unused(spec)
    weights, notes, net = _weights(policy, path.name), Notes(files=[path]), Network()
    hidden, is_sac = HiddenLayers(weights), _is_sac(weights, content)
    sensors = TrainedSensors(weights, hidden.joined, recorded_count(policy), spec.agent, notes)
    shown = _shown_settings(weights, hidden, sensors.each, is_sac)
    if not check_configuration(path, spec.checkpoint.config, shown, notes):
        problem = "No training settings were found, so the trainer is taken to be ML-Agents' own PPO, POCA or SAC."
        notes.note("assumed", problem)
    shapes = sensors.shapes(notes)
    choose_normalizers(weights, spec.checkpoint, notes)
    x = hidden.build(*encode_sensors(weights, net, sensors.each, shapes), notes)
    if shown.memory_size:
        x = layers.recurrent(weights, LSTM, x)
    actions = _actions(weights, x, is_sac, notes)
    weights.finish()
    memory = dict(sorted(net.memory.items(), reverse=True))  # h, then c
    return Source(
        weights.name,
        "ML-Agents checkpoint",
        net.finish(),
        notes,
        actions,
        memory,
        depends_on_agent=True,
        sensors=shapes,
    )


def _names(arrays: dict[Any, Any]) -> list[str]:
    return [key for key in arrays if isinstance(key, str)]


def _refuse_unused(spec: Spec) -> None:
    refuse_unused(spec.checkpoint, _KIND, "activation", "observation_key", "layers")
    rewired = (feed for name, feed in spec.inputs.items() if feed != Feed((Selection(name),)))
    for key, part in (("inputs", next(rewired, None)), ("gym_wrapper", spec.gym_wrapper)):
        if part is not None:
            problem = f"`{key}` has no meaning for {_KIND}, which takes the sensors as Unity gives them."
            fix = "Remove it. To change the sensors, adapt the checkpoint first, and then the result with this spec."
            raise SpecError(problem, place=part.place, fix=fix)


def _weights(policy: dict[Any, Any], name: str) -> Weights:
    counters = {
        key: policy[key].astype(np.float64)
        for key in _names(policy)
        if key.endswith(".normalization_steps") and isinstance(policy[key], np.ndarray)
    }
    weights = Weights(policy | counters, name)
    if weights.under("network_body.linear_encoder."):
        raise ModelError(
            f"{weights.name} was saved by mlagents 0.25 or older, and only 0.26 and later can be read.",
            "unknown-architecture",
            place=weights.name,
            fix="Adapt the .onnx file that mlagents-learn saved with it.",
        )
    if not weights.under("action_model."):
        raise weights.unknown("it is not the actor of PPO, POCA or SAC, but perhaps that of a trainer plugin")
    weights.discard(*_NOT_COMPUTED)
    return weights


def _is_sac(weights: Weights, content: dict[Any, Any]) -> bool | None:
    """None without continuous actions. SAC's tanh is not saved, but only SAC has a layer for the spread."""
    if f"{_GAUSSIAN}.mu.weight" not in weights:
        return None
    is_sac = f"{_GAUSSIAN}.log_sigma.weight" in weights
    if ("Optimizer:critic" if is_sac else "Optimizer:q_network") in content:
        raise weights.unknown("its actor and its critic are of different trainers, so it may or may not end in tanh")
    return is_sac


def _shown_settings(
    weights: Weights, hidden: HiddenLayers, sensors: Sequence[TrainedSensor], is_sac: bool | None
) -> ShownSettings:
    words = {
        "hidden_units": hidden.units,
        "num_layers": hidden.count,
        "vis_encode_type": next((one.image.kind for one in sensors if one.image), None),
        "goal_conditioning_type": "hyper" if hidden.has_goal else None,
    }
    normalize = bool(normalizers(weights)) if any(one.is_vector for one in sensors) else None
    memory_size = 2 * layers.recurrent_kind(weights, LSTM)[1] if weights.under(LSTM) else 0
    return ShownSettings(is_sac, normalize, memory_size, words)


def _actions(weights: Weights, x: Vector, is_sac: bool | None, notes: Notes) -> TrainedActions:
    """They are sampled by default, as in ML-Agents' own export."""
    logits = [layers.linear(weights, f"{_BRANCHES}.{i}", x) for i in range(len(weights.indices(f"{_BRANCHES}.")))]
    outputs = tuple(Selection(part.output(f"logits_{i}")) for i, part in enumerate(logits))
    discrete, branches = Discrete(outputs, "logits") if logits else None, tuple(part.size for part in logits)
    if is_sac is None:
        return TrainedActions(None, 0, discrete, branches, sample=True)
    mean = layers.linear(weights, f"{_GAUSSIAN}.mu", x)
    continuous = _squashed(weights, x, mean, notes) if is_sac else _clipped(weights, mean, notes)
    return TrainedActions(continuous, mean.size, discrete, branches, sample=True)


def _clipped(weights: Weights, mean: Vector, notes: Notes) -> Continuous:
    notes.note("action-bounds", "Continuous actions are clipped to -3..3 and divided by 3, as in training.")
    log_std = tuple(weights.take(f"{_GAUSSIAN}.log_sigma", 1, mean.size)[0].tolist())
    return Continuous((Selection(mean.output("mean")),), log_std=log_std, then=(Clip((-3.0,), (3.0,)), Scale((1 / 3,))))


def _squashed(weights: Weights, x: Vector, mean: Vector, notes: Notes) -> Continuous:
    """ML-Agents leaves the tanh out of SAC's deterministic action, so it cannot be a step under `then`."""
    notes.note(
        "action-bounds",
        "Continuous actions go through tanh. With Deterministic Inference they do not, as in ML-Agents' own export, "
        "and can then leave -1..1.",
        fix="For greedy actions with the tanh, adapt with --no-sample and leave Deterministic Inference off.",
    )
    weight = weights.take(f"{_GAUSSIAN}.log_sigma.weight", mean.size, x.size)
    std = x.dense(weight, weights.take(f"{_GAUSSIAN}.log_sigma.bias", mean.size)).clip(-20, 2).op("Exp")
    action = layers.tanh(mean + mean.op("RandomNormalLike") * std)
    return Continuous((Selection(action.output("action")),), deterministic=(Selection(mean.output("mean")),))
