"""rsl_rl checkpoints from 2.x to 6.x: an optional normaliser, an optional LSTM or GRU, and an MLP."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...spec.model import Spec
from ...text import plain, quoted
from ..policy import Notes, Policy, refuse_unused
from ..settings import Settings, find_settings, settings_missing
from . import activations, agreement, layers
from .activations import Activation
from .network import Network, Vector
from .rsl_rl_actions import actions_of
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


_LAYOUTS = (
    _Layout("actor_state_dict", "actor"),
    _Layout("student_state_dict", "student"),
    _Layout("model_state_dict", "policy", "actor_", "memory_a.rnn"),
    _Layout("model_state_dict", "policy", "student_", "memory_s.rnn"),
)


def recognises(content: dict[Any, Any]) -> bool:
    return _layout(content) is not None


def _layout(content: dict[Any, Any]) -> _Layout | None:
    for layout in _LAYOUTS:
        arrays = content.get(layout.entry)
        keys = [key for key in arrays if isinstance(key, str)] if isinstance(arrays, dict) else []
        if "iter" in content and any(key.removeprefix("_orig_mod.").startswith(f"{layout.mlp}.") for key in keys):
            return layout
    return None


def read(content: dict[Any, Any], path: Path, spec: Spec) -> Policy:
    stated, notes, net, layout = spec.checkpoint, Notes(files=[path]), Network(), _layout(content)
    assert layout is not None
    refuse_unused(stated, "an rsl_rl checkpoint", "observation_key")
    weights = _weights(content, layout, path)
    settings = _settings(path, layout, spec, notes)
    actor = settings.section(layout.section)
    activation = activations.choose(stated, actor, activations.TORCH, notes)
    recurrent = f"{layout.rnn}.weight_ih_l0" in weights
    x = net.input("obs", weights.shape(f"{layout.rnn}.weight_ih_l0" if recurrent else f"{layout.mlp}.0.weight", 2)[1])
    x = _normalize(net, weights, x, layout, settings, spec, notes)
    if (kind := actor.get("class_name")) and kind.endswith(("Recurrent", "RNNModel")) != recurrent:
        raise actor.mismatch("class_name", f"is {kind}, but the checkpoint has {'an' if recurrent else 'no'} RNN")
    if recurrent:
        keys = ("rnn_type", "rnn_hidden_dim", "rnn_num_layers")
        agreement.check_recurrent(actor, keys, layers.recurrent_kind(weights, layout.rnn))
        x = layers.recurrent(net, weights, layout.rnn, x)
    x = _mlp(net, weights, x, layout, actor, activation)
    actions = actions_of(net, weights, x, settings, actor, notes)
    weights.finish()
    agreement.note_environment(notes)
    return Policy(path.name, "rsl_rl checkpoint", net.finish(), actions, notes, net.memory)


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
            way_out = ", or checkpoint: {activation: elu} with the activation that you used (legged_gym's is elu)"
            raise settings_missing(path, "rsl_rl", way_out)
        message = "With no training YAML, the actions are taken to be Gaussian and are not clipped."
        notes.warn("assumed", f"{message} checkpoint.config names the file.")
        return Settings(path, {})
    notes.files.append(found.path)
    notes.note("settings", f"The training settings come from {plain(found.path.name)}. checkpoint.config changes that.")
    actor = found.section(layout.section)
    if not actor.names():
        raise found.mismatch(layout.section, "is missing, though this version of rsl_rl describes its actor there")
    if (
        actor.get("class_name") is not None
        and actor.text("class_name").replace(":", ".").split(".")[-1] not in _CLASSES
    ):
        actor.choice("class_name", _CLASSES)
    actor.only(*_KEYS)
    groups = found.section("obs_groups").get(layout.section)
    if isinstance(groups, list) and len(groups) > 1:
        names = ", ".join(quoted(group[:80]) for group in groups[:10] if isinstance(group, str))
        notes.note("observation-groups", f'"obs" takes the observation groups {names}, joined in that order.')
    return found


def _normalize(
    net: Network, weights: Weights, x: Vector, layout: _Layout, settings: Settings, spec: Spec, notes: Notes
) -> Vector:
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
    return net.standardize(x, mean[0], layers.positive(std[0] + np.float32(0.01), weights))


def _mlp(net: Network, weights: Weights, x: Vector, layout: _Layout, actor: Settings, activation: Activation) -> Vector:
    sizes: list[int] = []
    x = layers.linear(net, weights, f"{layout.mlp}.0", x)
    while f"{layout.mlp}.{2 * len(sizes) + 2}.weight" in weights:
        sizes.append(x.size)
        x = layers.linear(net, weights, f"{layout.mlp}.{2 * len(sizes)}", activation(net, x))
    agreement.check_sizes(actor, f"{layout.role}hidden_dims", sizes)
    return x
