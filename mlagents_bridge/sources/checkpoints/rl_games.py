"""rl_games checkpoints, as plain rl_games, Isaac Gym and Isaac Lab save them."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from ...spec.model import Continuous, Discrete, Selection, Spec
from ...spec.steps import Clip, Rescale, Scale, Step
from ...text import plain
from ..policy import Actions, Notes, Policy, refuse_unused
from ..settings import Settings, find_settings, settings_missing
from . import activations, agreement, layers
from .network import Network, Vector
from .rl_games_body import NETWORK, Body
from .weights import Weights

_MODELS = ("continuous_a2c_logstd", "continuous_a2c", "continuous_amp", "discrete_a2c", "multi_discrete_a2c")
_NOT_ACTOR = ("value.", "critic_mlp.", "c_rnn.", "c_layer_norm.", "_disc_mlp.", "_disc_logits.")
_NETWORK_KEYS = ("name", "separate", "space", "mlp", "rnn", "normalization", "disc", "value_activation", "value_shape")
_SPACE_KEYS = ("mu_activation", "sigma_activation", "mu_init", "sigma_init", "fixed_sigma", "learn_sigma")


def recognises(content: dict[Any, Any]) -> bool:
    model = content.get("model")
    if isinstance(model, dict):
        return any(isinstance(key, str) and NETWORK in key for key in model)
    return {"actor", "critic_target"} <= content.keys()


def read(content: dict[Any, Any], path: Path, spec: Spec) -> Policy:
    stated, notes, net = spec.checkpoint, Notes(files=[path]), Network()
    refuse_unused(stated, "an rl_games checkpoint", "observation_key")
    weights = _weights(content, path)
    params = _params(path, spec, weights, notes)
    network = params.section("network")
    activation = activations.choose(stated, network.section("mlp"), activations.TORCH, notes)
    body = Body(net, weights, network, activation)
    x = body.features(_observation(net, weights, body.input_size(), params, spec, notes))
    if f"{NETWORK}mu.weight" in weights:
        actions = _continuous(net, weights, x, params, _steps(params, spec, notes))
    else:
        actions = _discrete(net, weights, x, network)
    weights.finish()
    agreement.note_environment(notes)
    return Policy(path.name, "rl_games checkpoint", net.finish(), actions, notes, net.memory)


def _weights(content: dict[Any, Any], path: Path) -> Weights:
    if not isinstance(content.get("model"), dict):
        raise Weights({}, path.name).unknown("it is rl_games' soft_actor_critic")
    arrays = dict(content["model"])
    if isinstance(apart := content.get("running_mean_std"), dict):  # older versions, and Isaac Gym's AMP agent
        arrays.update({f"running_mean_std.{key}": value for key, value in apart.items() if isinstance(key, str)})
    weights = Weights(arrays, path.name)
    weights.discard("value_mean_std.", "running_mean_std.count", *(NETWORK + part for part in _NOT_ACTOR))
    return weights


def _params(path: Path, spec: Spec, weights: Weights, notes: Notes) -> Settings:
    """The `params` section, or empty settings where the spec says enough."""

    def section(settings: Settings) -> Settings:
        return settings.section("train.params" if settings.section("train.params").names() else "params")

    found = find_settings(path, spec.checkpoint.config, lambda one: "network" in section(one).names(), "rl_games")
    if found is None:
        recurrent = weights.under(f"{NETWORK}rnn.") or weights.under(f"{NETWORK}a_rnn.")
        if recurrent or spec.checkpoint.activation is None:
            way_out = "" if recurrent else ", or checkpoint: {activation: elu} with the activation that you used"
            raise settings_missing(path, "rl_games", way_out)
        message = "With no training YAML, rl_games' defaults are assumed, and observations are not clipped."
        notes.warn("assumed", f"{message} checkpoint.config names the file.")
        return Settings(path, {}, ("params",))
    notes.files.append(found.path)
    notes.note("settings", f"The training settings come from {plain(found.path.name)}. checkpoint.config changes that.")
    params = section(found)
    params.section("model").choice("name", _MODELS)
    params.section("network").choice("name", ("actor_critic", "amp"))
    params.section("network").only(*_NETWORK_KEYS)
    if not params.section("config").names():
        raise params.refuse("config", "is missing, so the file is cut short")
    return params


def _observation(net: Network, weights: Weights, size: int, params: Settings, spec: Spec, notes: Notes) -> Vector:
    x = net.input("obs", size)
    section, key = _environment(params, "clip_observations", "clipObservations")
    if (limit := section.number(key) or math.inf) < math.inf:
        notes.note(
            "observations-clipped", f"Observations are clipped to -{limit:g}..{limit:g} first ({section.place(key)})."
        )
        x = net.clip(x, -limit, limit)
    elif not section.names() and params.section("config").get("env_name") == "rlgpu":
        message = "The YAML does not say whether the environment clipped observations, so they are not clipped."
        notes.warn("assumed", f"{message} Set checkpoint.config to the run's own file, or add a clip step to obs.")
    saved = bool(weights.under("running_mean_std."))
    agreement.check_normalizer(params.section("config"), "normalize_input", saved)
    if not agreement.normalizer_wanted(spec.checkpoint, saved, notes):
        weights.discard("running_mean_std.")
        return x
    agreement.note_normalizer("obs", "(x - mean) / sqrt(var + 1e-5), limited to -5..5", notes)
    return net.clip(layers.running_norm(net, weights, "running_mean_std", x), -5.0, 5.0)


def _environment(params: Settings, in_lab: str, in_gym: str) -> tuple[Settings, str]:
    """Where Isaac Lab or Isaac Gym keeps a setting of the environment."""
    if params.keys[0] == "train":
        return Settings(params.path, params.root, ("task", "env")), in_gym
    return params.section("env"), in_lab


def _continuous(net: Network, weights: Weights, x: Vector, params: Settings, steps: tuple[Step, ...]) -> Actions:
    _check_space(params.section("network"), "continuous")
    space = params.section("network.space.continuous")
    space.only(*_SPACE_KEYS)
    mean = layers.linear(net, weights, f"{NETWORK}mu", x)
    mean = activations.recorded(space, "mu_activation", activations.TORCH, "None")(net, mean)
    if f"{NETWORK}sigma.weight" in weights:
        sigma = layers.linear(net, weights, f"{NETWORK}sigma", x)
    else:  # the same for every observation
        sigma = net.op("Add", net.op("Mul", mean, 0.0), weights.take(f"{NETWORK}sigma", mean.size))
    if sigma.size != mean.size:
        raise weights.unknown("mu and sigma differ in size")
    sigma = activations.recorded(space, "sigma_activation", activations.TORCH, "None")(net, sigma)
    outputs = (Selection(net.output("mean", mean)),)
    if params.section("model").get("name") == "continuous_a2c":
        return Actions(Continuous(outputs, std=Selection(net.output("std", sigma)), then=steps), mean.size)
    return Actions(Continuous(outputs, log_std=Selection(net.output("log_std", sigma)), then=steps), mean.size)


def _steps(params: Settings, spec: Spec, notes: Notes) -> tuple[Step, ...]:
    """The player clips to -1..1 and rescales to the bounds. Then the environment clips."""
    section, key = _environment(params, "clip_actions", "clipActions")
    limit, in_gym = section.number(key) or math.inf, params.keys[0] == "train"
    if not params.section("config").switch("clip_actions", True):
        told = f"clipped to -{limit:g}..{limit:g} ({section.place(key)})" if limit < math.inf else "not clipped"
        notes.note("action-bounds", f"Actions are {told}, since config.clip_actions is false.")
        return (Clip((-limit,), (limit,)),) if limit < math.inf else ()
    if in_gym:
        notes.note("action-bounds", f"Actions are clipped to -{min(limit, 1):g}..{min(limit, 1):g}, as in Isaac Gym.")
        return (Clip((-min(limit, 1.0),), (min(limit, 1.0),)),)
    if limit == math.inf and spec.continuous and any(isinstance(step, Rescale) for step in spec.continuous.then):
        notes.note("action-bounds", "Actions are clipped to -1..1, and then rescaled as the spec says.")
    elif limit == math.inf:
        message = "Actions are clipped to -1..1. rl_games then rescales them to the environment's bounds, which it does"
        notes.warn("assumed", f"{message} not save. For others, add {{rescale: [low, high]}} to continuous.then.")
    else:
        notes.note(
            "action-bounds",
            f"Actions are clipped to -1..1, then scaled to -{limit:g}..{limit:g} ({section.place(key)}).",
        )
    return (Clip((-1.0,), (1.0,)), *([] if limit in (1, math.inf) else [Scale((limit,))]))


def _discrete(net: Network, weights: Weights, x: Vector, network: Settings) -> Actions:
    prefixes = [f"{NETWORK}logits.{index}" for index in weights.indices(f"{NETWORK}logits.")]
    _check_space(network, "multi_discrete" if prefixes else "discrete")
    branches = [layers.linear(net, weights, prefix, x) for prefix in prefixes or [f"{NETWORK}logits"]]
    logits = net.output("logits", net.join(*branches) if len(branches) > 1 else branches[0])
    return Actions(discrete=Discrete((Selection(logits),), "logits"), branches=tuple(one.size for one in branches))


def _check_space(network: Settings, kind: str) -> None:
    if network.names() and kind not in network.section("space").names():
        raise network.mismatch("space", f"is not {kind}, as the checkpoint's actions are")
