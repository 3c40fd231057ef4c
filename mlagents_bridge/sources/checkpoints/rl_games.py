"""rl_games checkpoints, as plain rl_games, Isaac Gym and Isaac Lab save them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...spec.model import Continuous, Discrete, Selection, Spec
from ...spec.steps import Clip, Rescale, Scale, Step
from ...text import plain
from ..settings import Settings
from ..settings_search import WITHOUT_SETTINGS, find_settings, settings_missing
from ..source import Notes, Opened, Source, TrainedActions, refuse_unused
from . import agreement, layers
from .layers import Activation
from .network import Network, Vector
from .weights import Weights

NETWORK = "a2c_network."
_MODELS = ("continuous_a2c_logstd", "continuous_a2c", "continuous_amp", "discrete_a2c", "multi_discrete_a2c")
_NOT_ACTOR = ("value.", "critic_mlp.", "c_rnn.", "c_layer_norm.", "_disc_mlp.", "_disc_logits.")
_NETWORK_KEYS = ("name", "separate", "space", "mlp", "rnn", "normalization", "disc", "value_activation", "value_shape")
_UNREAD_KEYS = ("inputs", "lstm")  # Isaac Gym's environment reads the first, and rl_games' own examples keep the second
_SPACE_KEYS = ("mu_activation", "sigma_activation", "mu_init", "sigma_init", "fixed_sigma", "learn_sigma")
_MLP = f"{NETWORK}actor_mlp."
_MLP_KEYS = ("units", "activation", "initializer", "regularizer", "d2rl", "normalization", "norm_only_first_layer")
_RNN_KEYS = ("name", "units", "layers", "layer_norm", "before_mlp", "concat_input", "concat_output")


def _is_rl_games(content: Any) -> bool:
    if not isinstance(content, dict):
        return False
    model = content.get("model")
    if isinstance(model, dict):
        return any(isinstance(key, str) and NETWORK in key for key in model)
    return {"actor", "critic_target"} <= content.keys()


def read(given: Opened, spec: Spec) -> Source | None:
    content, path = given.content, given.path
    if not _is_rl_games(content):
        return None
    stated, notes, net = spec.checkpoint, Notes(files=[path]), Network()
    refuse_unused(stated, "an rl_games checkpoint", "observation_key", "layers")
    weights = _weights(content, path)
    params = _params(path, spec, weights, notes)
    network = params.section("network")
    activation = layers.activation(stated, network.section("mlp"), layers.TORCH, notes)
    body = _Body(weights, network, activation)
    x = body.features(_observation(net, weights, body.input_size(), params, spec, notes))
    if f"{NETWORK}mu.weight" in weights:
        actions = _continuous(weights, x, params, _steps(params, spec, notes))
    else:
        actions = _discrete(weights, x, network)
    weights.finish()
    agreement.note_environment(notes)
    return Source(plain(path.name), "rl_games checkpoint", net.finish(), notes, actions, net.memory)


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
            needed = "A recurrent network cannot do without it, since only that file gives the order of its layers."
            raise settings_missing(path, "rl_games", needed if recurrent else WITHOUT_SETTINGS)
        problem = "No training YAML was found, so rl_games' defaults are assumed and observations are not clipped."
        notes.warn("assumed", problem, fix="Set checkpoint.config to the run's YAML file.")
        return Settings(path, {}, ("params",))
    agreement.note_settings(found.path, notes)
    params = section(found)
    params.section("model").choice("name", _MODELS)
    params.section("network").choice("name", ("actor_critic", "amp"))
    params.section("network").only(*_NETWORK_KEYS, *_UNREAD_KEYS)
    if not params.section("config").names():
        raise params.refuse("config", "is missing, so the file is cut short")
    agreement.note_groups(params.section("network").get("inputs") or params.section("env.obs_groups").get("obs"), notes)
    return params


def _observation(net: Network, weights: Weights, size: int, params: Settings, spec: Spec, notes: Notes) -> Vector:
    x = net.input("obs", size)
    section, key = _environment(params, "clip_observations", "clipObservations")
    if (limit := section.number(key) or math.inf) < math.inf:
        notes.note(
            "observations-clipped",
            f"observations are first clipped to -{limit:g}..{limit:g}.",
            place=section.place(key),
        )
        x = x.clip(-limit, limit)
    elif not section.names() and params.section("config").get("env_name") == "rlgpu":
        problem = "The YAML does not say whether the environment clipped observations, so they are not clipped."
        notes.warn("assumed", problem, fix="Set checkpoint.config to the run's own file, or give obs a `clip` step.")
    saved = bool(weights.under("running_mean_std."))
    agreement.check_normalizer(params.section("config"), "normalize_input", saved)
    if not agreement.normalizer_wanted(spec.checkpoint, saved, notes):
        weights.discard("running_mean_std.")
        return x
    agreement.note_normalizer("obs", "(x - mean) / sqrt(var + 1e-5), limited to -5..5", notes)
    return layers.running_norm(weights, "running_mean_std", x).clip(-5, 5)


def _environment(params: Settings, in_lab: str, in_gym: str) -> tuple[Settings, str]:
    """Where Isaac Lab or Isaac Gym keeps a setting of the environment."""
    if params.keys[0] == "train":
        return Settings(params.path, params.root, ("task", "env")), in_gym
    return params.section("env"), in_lab


def _continuous(weights: Weights, x: Vector, params: Settings, steps: tuple[Step, ...]) -> TrainedActions:
    _check_space(params.section("network"), "continuous")
    space = params.section("network.space.continuous")
    space.only(*_SPACE_KEYS)
    mean = layers.linear(weights, f"{NETWORK}mu", x)
    mean = layers.saved_activation(space, "mu_activation", layers.TORCH, "None")(mean)
    if f"{NETWORK}sigma.weight" in weights:
        sigma = layers.linear(weights, f"{NETWORK}sigma", x)
    else:  # the same for every observation
        sigma = mean * 0 + weights.take(f"{NETWORK}sigma", mean.size)
    if sigma.size != mean.size:
        raise weights.unknown("mu and sigma differ in size")
    sigma = layers.saved_activation(space, "sigma_activation", layers.TORCH, "None")(sigma)
    outputs = (Selection(mean.output("mean")),)
    if params.section("model").get("name") == "continuous_a2c":
        return TrainedActions(Continuous(outputs, std=Selection(sigma.output("std")), then=steps), mean.size)
    return TrainedActions(Continuous(outputs, log_std=Selection(sigma.output("log_std")), then=steps), mean.size)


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
        problem = "Actions are clipped to -1..1. rl_games then rescales them to the bounds of the environment, "
        fix = "If the bounds were not -1..1, add {rescale: [low, high]} under actions.continuous.then."
        notes.warn("assumed", problem + "which the checkpoint does not record.", fix=fix)
    else:
        problem = f"actions are clipped to -1..1, and then scaled to -{limit:g}..{limit:g}."
        notes.note("action-bounds", problem, place=section.place(key))
    return (Clip((-1.0,), (1.0,)), *([] if limit in (1, math.inf) else [Scale((limit,))]))


def _discrete(weights: Weights, x: Vector, network: Settings) -> TrainedActions:
    prefixes = [f"{NETWORK}logits.{index}" for index in weights.indices(f"{NETWORK}logits.")]
    _check_space(network, "multi_discrete" if prefixes else "discrete")
    branches = [layers.linear(weights, prefix, x) for prefix in prefixes or [f"{NETWORK}logits"]]
    logits = (branches[0].join(*branches[1:]) if branches[1:] else branches[0]).output("logits")
    return TrainedActions(
        discrete=Discrete((Selection(logits),), "logits"), branches=tuple(one.size for one in branches)
    )


def _check_space(network: Settings, kind: str) -> None:
    if network.names() and kind not in network.section("space").names():
        raise network.mismatch("space", f"is not {kind}, as the checkpoint's actions are")


@dataclass(frozen=True)
class _Body:
    """The actor_critic network, from the normalised observation to the features that the action heads read."""

    weights: Weights
    settings: Settings  # the `network` section
    activation: Activation

    def input_size(self) -> int:
        if self.weights.under(f"{NETWORK}actor_cnn."):
            raise self.weights.unknown("it has a cnn")
        rnn, options = self._rnn_prefix(), self.settings.section("rnn")
        first = [] if rnn and options.switch("before_mlp") else [f"{_MLP}0.weight", f"{_MLP}linears.0.weight"]
        heads = [f"{NETWORK}{head}.weight" for head in ("mu", "logits", "logits.0")]
        key = next((key for key in (*first, f"{rnn}.weight_ih_l0", *heads) if key in self.weights), heads[0])
        # With no MLP, concat_input gives the RNN the observation twice.
        twice = key == f"{rnn}.weight_ih_l0" and bool(first) and options.switch("concat_input")
        return self.weights.shape(key, 2)[1] // (1 + twice)

    def features(self, observation: Vector) -> Vector:
        options, rnn = self.settings.section("rnn"), self._rnn_prefix()
        self.settings.section("mlp").only(*_MLP_KEYS)
        options.only(*_RNN_KEYS)
        if bool(rnn) != bool(options.names()):
            problem = (
                "is missing, but the checkpoint has one" if rnn else "is set, but the checkpoint has no LSTM or GRU"
            )
            raise self.settings.mismatch("rnn", problem)
        if not rnn:
            return self._mlp(observation)
        agreement.check_recurrent(options, ("name", "units", "layers"), layers.recurrent_kind(self.weights, rnn))
        before, x = options.switch("before_mlp"), observation
        if not before:
            x = self._mlp(x)
            x = x.join(observation) if options.switch("concat_input") else x
        x = layers.recurrent(self.weights, rnn, x)
        if options.switch("layer_norm"):
            x = layers.norm(self.weights, f"{NETWORK}{'a_' * ('a_rnn' in rnn)}layer_norm", x)
        x = x.join(observation) if options.switch("concat_output") else x
        return self._mlp(x) if before else x

    def _rnn_prefix(self) -> str:
        prefixes = (NETWORK + name for name in ("rnn.rnn", "a_rnn.rnn", "rnn", "a_rnn"))  # the last two are older
        return next((prefix for prefix in prefixes if f"{prefix}.weight_hh_l0" in self.weights), "")

    def _mlp(self, x: Vector) -> Vector:
        options, dense = self.settings.section("mlp"), bool(self.weights.under(f"{_MLP}linears."))
        if options.names() and options.switch("d2rl") != dense:
            raise options.mismatch("d2rl", "does not agree with the checkpoint's layers")
        x, sizes = self._d2rl(x) if dense else self._sequential(x)
        agreement.check_sizes(options, "units", sizes)
        return x

    def _sequential(self, x: Vector) -> tuple[Vector, list[int]]:
        """Linear, activation, and in some versions a norm. Only the weights show whether that was built."""
        sizes: list[int] = []
        position = 0
        while f"{_MLP}{position}.weight" in self.weights:
            if sizes and len(self.weights.shape(f"{_MLP}{position}.weight")) == 1:
                x, position = layers.norm(self.weights, f"{_MLP}{position}", x), position + 1
            else:
                x = self.activation(layers.linear(self.weights, f"{_MLP}{position}", x))
                sizes.append(x.size)
                position += 2
        return x, sizes

    def _d2rl(self, start: Vector) -> tuple[Vector, list[int]]:
        """Every later layer sees the input again. The first is normalised after its activation, the others before."""
        x, sizes = start, []
        for index in self.weights.indices(f"{_MLP}linears."):
            x = x.join(start) if index else x
            x = layers.linear(self.weights, f"{_MLP}linears.{index}", x)
            x = x if index else self.activation(x)
            if f"{_MLP}norm_layers.{index}.weight" in self.weights:
                x = layers.norm(self.weights, f"{_MLP}norm_layers.{index}", x)
            x = self.activation(x) if index else x
            sizes.append(x.size)
        return x, sizes
