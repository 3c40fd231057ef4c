"""Brax's and MuJoCo Playground's PPO and SAC policies."""

from __future__ import annotations

import numpy as np

from ...errors import SpecError
from ...files.finding import any_case
from ...spec.model import Checkpoint, Continuous, Selection, Spec
from ...spec.steps import Simple
from ...spec.tree import shown
from ...text import listed, plain
from ..settings import Settings
from ..source import Notes, Opened, Source, TrainedActions, refuse_unused
from . import agreement, layers
from .brax_files import BraxArrays, load_folder, load_pickle
from .layers import Activation
from .network import Network, Vector
from .weights import Weights

_POLICY = "1.params."
_TRAINERS = {"policy_hidden_layer_sizes": "PPO", "hidden_layer_sizes": "SAC"}  # by their word for the layers' sizes
_DEFAULTS = {"PPO": "swish", "SAC": "relu"}
_KEYS = (
    *("activation", "distribution_type", "hidden_layer_sizes", "policy_hidden_layer_sizes", "policy_obs_key"),
    *("init_noise_std", "noise_std_type", "state_dependent_std", "mean_clip_scale", "policy_network_layer_norm"),
    *(
        "value_hidden_layer_sizes",
        "value_obs_key",
        "q_network_layer_norm",
        "use_distributional_critic",
        "num_quantiles",
    ),
)


def read(given: Opened, spec: Spec) -> Source | None:
    saved = load_folder(given.path) if given.form == "folder" else load_pickle(given.content, given.path)
    if saved is None:
        return None
    refuse_unused(spec.checkpoint, "a Brax checkpoint", "layers")
    notes, net, weights = saved.notes, Network(), Weights(saved.arrays, saved.path.name)
    config = _config(saved, spec.checkpoint)
    options = config.section("network_factory_kwargs")
    options.only(*_KEYS, *(key for key in options.names() if "kernel_init" in key))
    squashed = f"{_POLICY}hidden_0.kernel" in weights
    body = _POLICY if squashed else f"{_POLICY}MLP_0."
    if weights.under(f"{_POLICY}CNN") or weights.under(f"{_POLICY}Vision"):
        raise weights.unknown("it is a vision network")
    size = weights.shape(f"{body}hidden_0.kernel", 2)[0]
    kind = "tanh_normal" if squashed else "normal"
    if options.choice("distribution_type", ("tanh_normal", "normal"), kind) != kind:
        raise options.mismatch("distribution_type", f"is not {kind}, as the checkpoint's layers are")
    x = _observation(net, weights, size, config, spec.checkpoint, notes)
    x, sizes = _mlp(weights, body, x, _activation(saved, options, spec.checkpoint), last_is_plain=squashed)
    for key in _TRAINERS:
        agreement.check_sizes(options, key, sizes)
    actions = _tanh_normal(weights, x, notes) if squashed else _normal(weights, x, options, notes)
    if config.number("action_size") not in (None, actions.size):
        raise config.mismatch("action_size", f"is not {actions.size}, as the checkpoint's last layer has it")
    weights.finish()
    agreement.note_environment(notes)
    return Source(weights.name, "Brax checkpoint", net.finish(), notes, actions)


def _config(saved: BraxArrays, stated: Checkpoint) -> Settings:
    """The JSON that Brax writes into a checkpoint's folder; empty if there is none."""
    own = [any_case(saved.path, name) for name in ("ppo_network_config.json", "sac_network_config.json", "config.json")]
    others = sorted(saved.path.glob("*_network_config.json")) if saved.path.is_dir() else []
    path = stated.config or next((file for file in own if file in others or file.is_file()), None)
    if path is None and others:
        raise Weights({}, saved.path.name).unknown(f"it was trained by {shown(others[0].name.partition('_')[0])}")
    if path is None:
        return Settings(saved.path, {})
    config = Settings.load(path)
    if config.get("normalize_observations") is None:
        raise config.refuse("normalize_observations", "is missing, so this is not Brax's network config")
    agreement.note_settings(path, saved.notes)
    return config


def _activation(saved: BraxArrays, options: Settings, stated: Checkpoint) -> Activation:
    """Before 0.14, Brax saves a config only if the activation is the default, and leaves the activation out."""
    trainer = next((name for key, name in _TRAINERS.items() if key in options.names()), None)
    if trainer and options.get("activation") is None:
        return layers.activation(stated, options, layers.JAX, saved.notes, default=_DEFAULTS[trainer])
    if stated.activation is not None or options.get("activation") is not None:
        return layers.activation(stated, options, layers.JAX, saved.notes)
    trainer = options.path.name.removesuffix("_network_config.json").upper()  # the user's own factory may differ
    if trainer not in _DEFAULTS:
        trainer = "PPO" if saved.has_value_network else None
    if trainer is None:
        raise SpecError(
            f"{plain(saved.path.name)} does not record its activation, nor which trainer saved it.",
            place=plain(saved.path.name),
            fix="Add `checkpoint: {activation: relu}` to the spec if it used SAC's default, or `{activation: swish}` "
            "if it used an older PPO's default.",
        )
    problem = (
        f"The checkpoint does not record its activation, so {trainer}'s default, {_DEFAULTS[trainer]}, is assumed."
    )
    saved.notes.warn("assumed", problem, fix="Set checkpoint.activation to the one that you used.")
    return layers.JAX[_DEFAULTS[trainer]]


def _observation(
    net: Network, weights: Weights, size: int, config: Settings, stated: Checkpoint, notes: Notes
) -> Vector:
    key = _key(weights, size, config.section("network_factory_kwargs"), stated, notes)
    x, suffix = net.input(key or "obs", size), f".{key}" if key else ""
    mean, std = weights.take(f"0.mean{suffix}", size), weights.take(f"0.std{suffix}", size)
    weights.discard("0.")
    agreement.refuse_statistics_file(stated)
    wanted = config.switch("normalize_observations", True)
    if stated.normalize is None and not config.names():
        problem = "Brax saves statistics whether or not it uses them, so normalize_observations=True is assumed."
        notes.warn("assumed", problem, fix="Set checkpoint.normalize to true or false, as it was in training.")
    elif config.names() and stated.normalize not in (None, wanted):
        place, fix = (
            config.place("normalize_observations"),
            "To use the trainer's setting, remove checkpoint.normalize.",
        )
        notes.warn("settings-overridden", f"{place} is overridden by checkpoint.normalize.", place=place, fix=fix)
    if not (wanted if stated.normalize is None else stated.normalize):
        fix = "To normalise them, set checkpoint.normalize to true."
        notes.note("not-normalized", "Observations are not normalised.", fix=fix)
        return x
    agreement.note_normalizer(x.name, "(x - mean) / std", notes)
    return (x - mean) / layers.positive(std, weights)


def _key(weights: Weights, size: int, options: Settings, stated: Checkpoint, notes: Notes) -> str | None:
    """Which entry of a dictionary observation the policy reads."""
    keys = [name.removeprefix("0.mean.") for name in weights.under("0.mean.")]
    if not keys:
        if stated.observation_key is not None:
            fix = "Remove checkpoint.observation_key."
            raise SpecError("the policy's observation is not a dictionary.", place=stated.place, fix=fix)
        return None
    fitting = [key for key in keys if weights.shape(f"0.mean.{key}") == (size,)]
    key = stated.observation_key or options.text("policy_obs_key", "")
    guess = "state" if "state" in fitting or len(fitting) != 1 else fitting[0]
    if (key or guess) not in fitting:
        raise SpecError(
            f"the policy takes {size} values, and there is no observation {shown(key or guess)} of that size.",
            place=weights.name,
            fix=f"Set checkpoint.observation_key to one that fits: {listed(key[:80] for key in fitting)}.",
        )
    if not key:
        problem = f"The policy is assumed to read the observation {shown(guess)}."
        fix = "If it read another, set checkpoint.observation_key."
        (notes.warn if len(fitting) > 1 else notes.note)("assumed", problem, fix=fix)
    return key or guess


def _dense(weights: Weights, prefix: str, x: Vector) -> Vector:
    kernel = weights.take(f"{prefix}.kernel", x.size, None)
    return x.dense(np.ascontiguousarray(kernel.T), weights.take(f"{prefix}.bias", kernel.shape[1]))


def _mlp(
    weights: Weights, prefix: str, x: Vector, activation: Activation, last_is_plain: bool
) -> tuple[Vector, list[int]]:
    """The result, and the sizes of the activated layers."""
    sizes: list[int] = []
    while f"{prefix}hidden_{len(sizes)}.kernel" in weights:
        x = _dense(weights, f"{prefix}hidden_{len(sizes)}", x)
        if last_is_plain and f"{prefix}hidden_{len(sizes) + 1}.kernel" not in weights:
            break
        x, norm = activation(x), f"{prefix}LayerNorm_{len(sizes)}"
        if f"{norm}.scale" in weights:
            scale, bias = weights.take(f"{norm}.scale", x.size), weights.take(f"{norm}.bias", x.size)
            x = x.op("LayerNormalization", scale, bias, axis=-1, epsilon=1e-6)  # flax's epsilon
        sizes.append(x.size)
    return x, sizes


def _tanh_normal(weights: Weights, x: Vector, notes: Notes) -> TrainedActions:
    mean, spread = layers.mean_and_spread(weights, x)
    outputs = (Selection(mean.output("mean")),)
    std = Selection((layers.softplus(spread) + 0.001).output("std"))
    notes.note("action-bounds", "Actions go through tanh, as in Brax, and so lie in -1..1.")
    return TrainedActions(Continuous(outputs, std=std, then=(Simple("tanh"),)), mean.size)


def _normal(weights: Weights, x: Vector, options: Settings, notes: Notes) -> TrainedActions:
    mean = _dense(weights, f"{_POLICY}Dense_0", x)
    if not options.names():
        problem = "The checkpoint does not record mean_clip_scale or noise_std_type, so Brax's defaults are assumed."
        notes.warn("assumed", problem, fix="Set checkpoint.config to the run's network config.")
    if scale := options.number("mean_clip_scale"):
        mean = layers.JAX["soft_sign"](mean) * scale
    outputs = (Selection(mean.output("mean")),)
    agreement.note_unclipped(notes)
    if (key := f"{_POLICY}std_param.value") in weights:
        return TrainedActions(Continuous(outputs, std=tuple(np.abs(weights.take(key, mean.size)).tolist())), mean.size)
    if (key := f"{_POLICY}std_logparam.log_value") in weights:
        return TrainedActions(Continuous(outputs, log_std=tuple(weights.take(key, mean.size).tolist())), mean.size)
    spread = _dense(weights, f"{_POLICY}Dense_1", x)
    if spread.size != mean.size:
        raise weights.unknown("its mean and spread differ in size")
    as_log = options.choice("noise_std_type", ("scalar", "log"), "scalar") == "log"
    std = Selection(spread.op("Exp" if as_log else "Abs").output("std"))
    return TrainedActions(Continuous(outputs, std=std), mean.size)
