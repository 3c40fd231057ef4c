"""rsl_rl checkpoints from 2.x to 6.x: an optional normaliser, an optional LSTM or GRU, and an MLP."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...spec.model import Continuous, Selection, Spec
from ...spec.steps import Clip, Rescale, Simple, Step
from ...text import plain
from ..settings import Settings
from ..settings_search import WITHOUT_SETTINGS, find_settings, settings_missing
from ..source import Notes, Opened, Source, TrainedActions, refuse_unused
from . import agreement, layers
from .layers import Activation
from .network import Network, Vector
from .weights import Weights

_CLASSES = ("ActorCritic", "ActorCriticRecurrent", "StudentTeacher", "StudentTeacherRecurrent", "MLPModel", "RNNModel")
_NOT_ACTOR = ("critic.", "memory_c.", "critic_obs_normalizer.", "teacher.", "memory_t.", "teacher_obs_normalizer.")
_KEYS = (
    *("class_name", "activation", "hidden_dims", "obs_normalization", "distribution_cfg", "teacher_recurrent"),
    *("stochastic", "init_noise_std", "noise_std_type", "state_dependent_std"),
    *("rnn_type", "rnn_hidden_dim", "rnn_hidden_size", "rnn_num_layers"),
    *(
        f"{role}_{key}"
        for role in ("actor", "critic", "student", "teacher")
        for key in ("hidden_dims", "obs_normalization")
    ),
)
_STDS = ("std", "distribution.std_param")
_LOG_STDS = ("log_std", "distribution.log_std_param")
_GAUSSIAN, _BY_STATE, _SQUASHED = _KINDS = (
    "GaussianDistribution",
    "HeteroscedasticGaussianDistribution",
    "SquashedGaussianDistribution",
)
_STD_KEYS = ("init_std", "std_range", "std_type")
_SMALLEST_STD = 1e-6


@dataclass(frozen=True)
class _Layout:
    """Where one range of versions keeps the actor, in the checkpoint and in the YAML."""

    entry: str
    section: str
    role: str = ""  # before 4.0 one module holds every network, and names start with this
    rnn: str = "rnn.rnn"

    @property
    def mlp(self) -> str:
        return self.role.rstrip("_") or "mlp"

    @property
    def is_student(self) -> bool:
        return "student" in (self.section, self.mlp)


_LAYOUTS = (
    _Layout("actor_state_dict", "actor"),
    _Layout("student_state_dict", "student"),
    _Layout("model_state_dict", "policy", "actor_", "memory_a.rnn"),
    _Layout("model_state_dict", "policy", "student_", "memory_s.rnn"),
)


def _version_of(content: Any) -> _Layout | None:
    for layout in _LAYOUTS if isinstance(content, dict) else ():
        arrays = content.get(layout.entry)
        keys = [key for key in arrays if isinstance(key, str)] if isinstance(arrays, dict) else []
        if "iter" in content and any(key.removeprefix("_orig_mod.").startswith(f"{layout.mlp}.") for key in keys):
            return layout
    return None


def read(given: Opened, spec: Spec) -> Source | None:
    content, path = given.content, given.path
    if (layout := _version_of(content)) is None:
        return None
    stated, notes, net = spec.checkpoint, Notes(files=[path]), Network()
    refuse_unused(stated, "an rsl_rl checkpoint", "observation_key", "layers")
    weights = _weights(content, layout, path)
    settings = _settings(path, layout, spec, notes)
    actor = settings.section(layout.section)
    activation = layers.activation(stated, actor, layers.TORCH, notes)
    recurrent = f"{layout.rnn}.weight_ih_l0" in weights
    x = net.input("obs", weights.shape(f"{layout.rnn}.weight_ih_l0" if recurrent else f"{layout.mlp}.0.weight", 2)[1])
    x = _normalize(weights, x, layout, settings, spec, notes)
    if (kind := actor.get("class_name")) and kind.endswith(("Recurrent", "RNNModel")) != recurrent:
        raise actor.mismatch("class_name", f"is {kind}, but the checkpoint has {'an' if recurrent else 'no'} RNN")
    if recurrent:
        keys = ("rnn_type", "rnn_hidden_dim", "rnn_num_layers")
        agreement.check_recurrent(actor, keys, layers.recurrent_kind(weights, layout.rnn))
        x = layers.recurrent(weights, layout.rnn, x)
    x = _mlp(weights, x, layout, actor, activation)
    actions = _actions(weights, x, settings, layout, notes)
    weights.finish()
    agreement.note_environment(notes)
    return Source(plain(path.name), "rsl_rl checkpoint", net.finish(), notes, actions, net.memory)


def _weights(content: dict[Any, Any], layout: _Layout, path: Path) -> Weights:
    arrays, normalizer = dict(content[layout.entry]), f"{layout.role}obs_normalizer"
    if isinstance(apart := content.get("obs_norm_state_dict"), dict):  # 2.x
        arrays.update({f"{normalizer}.{key}": value for key, value in apart.items() if isinstance(key, str)})
    weights = Weights(arrays, path.name)
    weights.discard(*_NOT_ACTOR, f"{normalizer}._var", f"{normalizer}.count")
    if weights.under("cnns.") or weights.under("actor_cnns."):
        raise weights.unknown("it has a CNN")
    return weights


def _settings(path: Path, layout: _Layout, spec: Spec, notes: Notes) -> Settings:
    def fits(one: Settings) -> bool:
        return "algorithm" in one.names() and any(one.section(known.section).names() for known in _LAYOUTS)

    found = find_settings(path, spec.checkpoint.config, fits, "rsl_rl")
    if found is None:
        if spec.checkpoint.activation is None:
            raise settings_missing(path, "rsl_rl", f"{WITHOUT_SETTINGS}\nlegged_gym saves no YAML, and uses elu.")
        problem = "No training YAML was found, so the actions are assumed to be Gaussian and are not clipped."
        notes.warn("assumed", problem, fix="Set checkpoint.config to the run's YAML file.")
        return Settings(path, {})
    agreement.note_settings(found.path, notes)
    actor = found.section(layout.section)
    if not actor.names():
        raise found.mismatch(layout.section, "is missing, though this version of rsl_rl describes its actor there")
    if (
        actor.get("class_name") is not None
        and actor.text("class_name").replace(":", ".").split(".")[-1] not in _CLASSES
    ):
        actor.choice("class_name", _CLASSES)
    actor.only(*_KEYS)
    agreement.note_groups(found.section("obs_groups").get(layout.section), notes)
    return found


def _normalize(weights: Weights, x: Vector, layout: _Layout, settings: Settings, spec: Spec, notes: Notes) -> Vector:
    prefix, actor = f"{layout.role}obs_normalizer", settings.section(layout.section)
    saved, key = bool(weights.under(f"{prefix}.")), f"{layout.role}obs_normalization"
    if actor.get(key) is None:
        agreement.check_normalizer(settings, "empirical_normalization", saved)
    elif settings.get("empirical_normalization") is None:  # with both, which one wins depends on the version
        agreement.check_normalizer(actor, key, saved)
    if not agreement.normalizer_wanted(spec.checkpoint, saved, notes):
        weights.discard(f"{prefix}.")
        return x
    agreement.note_normalizer("obs", "(x - mean) / (std + 0.01)", notes)
    mean, std = weights.take(f"{prefix}._mean", 1, x.size), weights.take(f"{prefix}._std", 1, x.size)
    return (x - mean[0]) / layers.positive(std[0] + np.float32(0.01), weights)


def _mlp(weights: Weights, x: Vector, layout: _Layout, actor: Settings, activation: Activation) -> Vector:
    sizes: list[int] = []
    x = layers.linear(weights, f"{layout.mlp}.0", x)
    while f"{layout.mlp}.{2 * len(sizes) + 2}.weight" in weights:
        sizes.append(x.size)
        x = layers.linear(weights, f"{layout.mlp}.{2 * len(sizes)}", activation(x))
    agreement.check_sizes(actor, f"{layout.role}hidden_dims", sizes)
    return x


def _actions(weights: Weights, x: Vector, settings: Settings, layout: _Layout, notes: Notes) -> TrainedActions:
    actor = settings.section(layout.section)
    options, clip = actor.section("distribution_cfg"), _clip(settings, notes)
    fixed = next((key for key in (*_STDS, *_LOG_STDS) if key in weights), None)
    if fixed is None and not settings.names():
        raise weights.unknown("it has no std, and only the training YAML says what its outputs are")
    kind = _kind(weights, actor, fixed is not None, notes)
    if kind is not None and (kind == _GAUSSIAN) != (fixed is not None):
        raise actor.mismatch("distribution_cfg", f"means a {kind}, which the checkpoint's weights are not")
    if kind is None and fixed is None and not layout.is_student:  # only a student can learn without a distribution
        raise settings.mismatch(layout.section, "names no distribution, but the checkpoint has no fixed std")
    if kind in (None, _GAUSSIAN):
        std = None if fixed is None else _fixed_std(weights, fixed, x.size, options)
        return TrainedActions(Continuous((Selection(x.output("mean")),), std=std, then=clip), x.size)
    mean, spread = layers.mean_and_spread(weights, x)
    outputs = (Selection(mean.output("mean")),)
    if kind == _SQUASHED:
        low, high = (math.log(end) for end in _range(options, math.exp(-5), math.exp(2)))
        spread = layers.tanh(spread) * ((high - low) / 2) + (high + low) / 2
        steps = (Simple("tanh"), _bounds(weights, mean.size), *clip)
        return TrainedActions(Continuous(outputs, log_std=Selection(spread.output("log_std")), then=steps), mean.size)
    section, key = (options, "std_type") if options.names() else (actor, "noise_std_type")
    low, high = _range(options, _SMALLEST_STD, 1e6)
    if section.choice(key, ("scalar", "log"), "scalar") == "log":
        spread = spread.clip(math.log(low), math.log(high)).op("Exp")
    else:
        spread = spread.clip(low, high)
    return TrainedActions(Continuous(outputs, std=Selection(spread.output("std")), then=clip), mean.size)


def _kind(weights: Weights, actor: Settings, has_fixed_std: bool, notes: Notes) -> str | None:
    """None if the settings name no distribution."""
    options = actor.section("distribution_cfg")
    if options.get("class_name") is not None:
        name = options.text("class_name").replace(":", ".").split(".")[-1]
        kind = name if name in _KINDS else options.choice("class_name", _KINDS)
    elif not options.names() and actor.switch("state_dependent_std") and actor.switch("stochastic", True):
        return _BY_STATE
    elif actor.is_mapping("distribution_cfg"):
        kind = _unnamed_kind(weights, actor, has_fixed_std, notes)
    else:
        return None
    options.only("class_name", "learn_std", *_STD_KEYS, *(["action_range"] if kind == _SQUASHED else []))
    return kind


def _unnamed_kind(weights: Weights, actor: Settings, has_fixed_std: bool, notes: Notes) -> str:
    """Early 5.x takes class_name out of the settings as it builds the actor, and some scripts save them afterwards."""
    if has_fixed_std:
        kind = _GAUSSIAN
    elif set(_STD_KEYS) & set(actor.section("distribution_cfg").names()):  # a BetaDistribution takes none of these
        kind = _SQUASHED if "distribution.range_scale" in weights else _BY_STATE
    else:
        raise actor.refuse(
            "distribution_cfg",
            "has no class_name, and the weights do not show which distribution the last layer feeds",
            f"Write the one that you trained with there, as in distribution_cfg: {{class_name: {_BY_STATE}}}.",
        )
    problem = f"The YAML does not name the distribution. It is taken to be a {kind}, which fits the weights."
    notes.note("assumed", problem, fix="If you trained with a class of your own, adapt the trainer's ONNX export.")
    return kind


def _range(options: Settings, low: float, high: float) -> tuple[float, float]:
    ends = options.numbers("std_range") or [low, high]
    if len(ends) != 2 or not max(ends[0], _SMALLEST_STD) <= min(ends[1], 1e30):
        raise options.refuse("std_range", "must be a low and a high number")
    return max(ends[0], _SMALLEST_STD), min(ends[1], 1e30)


def _fixed_std(weights: Weights, key: str, size: int, options: Settings) -> tuple[float, ...]:
    values = weights.take(key, size).astype(np.float64)
    if key in _LOG_STDS:
        values = np.exp(np.minimum(values, 80))
    elif not options.names():  # older versions do not clamp, and a negative std draws like a positive one
        values = np.abs(values)
    return tuple(np.clip(values, *_range(options, _SMALLEST_STD, 1e6)).tolist())


def _bounds(weights: Weights, size: int) -> Rescale:
    scale, offset = (
        weights.take(key, *[size] * len(weights.shape(key)[:1])).astype(np.float64) + np.zeros(size)
        for key in ("distribution.range_scale", "distribution.range_offset")
    )
    return Rescale(tuple((offset - scale).tolist()), tuple((offset + scale).tolist()))


def _clip(settings: Settings, notes: Notes) -> tuple[Step, ...]:
    limit = settings.number("clip_actions") or math.inf
    if limit == math.inf:
        agreement.note_unclipped(notes)
        return ()
    notes.note("action-bounds", f"actions are clipped to -{limit:g}..{limit:g}.", place=settings.place("clip_actions"))
    return (Clip((-limit,), (limit,)),)
