"""skrl 1.x and 2.x with PyTorch: a preprocessor, and the network that the YAML describes or a plain chain of layers."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ....errors import SpecError
from ....spec.model import Checkpoint, Discrete, Spec
from ....text import plain
from ...settings import Settings
from ...settings_search import find_settings, settings_missing
from ...source import Notes, Opened, Source, TrainedActions, refuse_unused
from .. import agreement
from ..chain import build_chain
from ..network import Network
from ..submodules import module_names
from . import actions as skrl_actions
from .files import LOG_STD, MODEL, SavedAgent, find_agent, refuse_jax
from .network import Instantiator, only
from .preprocessor import preprocess

_MODEL_KEYS = (
    *("class", "network", "output", "reduction", "unnormalized_log_prob", "clip_actions", "clip_mean_actions"),
    *("clip_log_std", "min_log_std", "max_log_std", "initial_log_std", "fixed_log_std"),
    *("input_shape", "hiddens", "hidden_activation", "output_shape", "output_activation", "output_scale"),
)


def read(given: Opened, spec: Spec) -> Source | None:
    path, stated, notes = given.path, spec.checkpoint, Notes(files=[given.path])
    if given.form == "pickle":
        refuse_jax(given.content, path)
        return None
    if (agent := find_agent(given.content, path, stated, notes)) is None:
        return None
    settings = None if stated.layers else find_settings(path, stated.config, _describes_models, "skrl")
    if settings is None and not agent.is_surely_skrl:
        return None
    if not (agent.in_team and agent.is_whole):
        refuse_unused(stated, "the checkpoint of a single skrl agent", "observation_key")
    net = Network()
    actions = _as_described(agent, settings, net, spec, notes) if settings else _as_chain(agent, net, spec, notes)
    agreement.note_environment(notes)
    return Source(plain(path.name), "skrl checkpoint", net.finish(), notes, actions)


def _describes_models(settings: Settings) -> bool:
    return any(settings.section(f"models.{role}").names() for role in ("policy", "q_network"))


def _as_described(agent: SavedAgent, settings: Settings, net: Network, spec: Spec, notes: Notes) -> TrainedActions:
    agreement.note_settings(settings.path, notes)
    models, weights = settings.section("models"), agent.weights(agent.role)
    if not settings.section("agent").names():
        raise settings.refuse("agent", "is missing, so the file is cut short")
    for part in agent.parts:
        if isinstance(part, str) and MODEL.fullmatch(part) and part not in models.names():
            raise models.mismatch(part, "is missing, but the checkpoint has that model")
    model = models.section(agent.role)
    only(model, *_MODEL_KEYS)
    network = Instantiator(model, weights, spec.checkpoint, notes)
    _check_sharing(models, agent.role, network.is_shared)
    x = net.input("obs", network.input_size())
    x = network.build(preprocess(x, agent, settings, network.reads_states, spec.checkpoint, notes))
    actions = skrl_actions.described(x, weights, model, "tanh" in network.output.lower(), spec, notes)
    weights.finish()
    return actions


def _check_sharing(models: Settings, role: str, is_shared: bool) -> None:
    if models.switch("separate", not is_shared) == is_shared:
        found = "share their layers" if is_shared else "are separate"
        raise models.mismatch("separate", f"is {str(is_shared).lower()}, but the checkpoint's models {found}")
    first = next(name for name in models.names() if name != "separate")
    if is_shared and first != role:
        problem = f"comes before {role}, and which of the two describes the shared layers depends on skrl's version"
        raise models.refuse(first, problem, f"If both have the same network, move {role} to the top.")


def _as_chain(agent: SavedAgent, net: Network, spec: Spec, notes: Notes) -> TrainedActions | None:
    """For a class that the user wrote. None leaves the kind of action to inference."""
    stated, weights = spec.checkpoint, agent.weights(agent.role)
    _check_chain_settings(agent, stated)
    log_std = weights.take(LOG_STD, None) if LOG_STD in weights else None
    first = partial(preprocess, agent=agent, settings=None, reads_states=False, stated=stated, notes=notes)
    known = replace(spec, discrete=Discrete()) if agent.role == "q_network" else spec
    x = build_chain(weights, known, notes, net, first, set(module_names(agent.parts[agent.role])))
    if agent.role == "q_network":
        return skrl_actions.discrete(x, "q_values", (x.size,))
    if log_std is None:
        x.output("output")
        return None
    if len(log_std) != x.size:
        problem = f"the last layer gives {x.size} values, but {weights.name} has {len(log_std)} actions."
        raise SpecError(problem, place=stated.place, fix="End checkpoint.layers with the layer that gives the mean.")
    return skrl_actions.undescribed_gaussian(x, log_std, notes)


def _check_chain_settings(agent: SavedAgent, stated: Checkpoint) -> None:
    if stated.layers:
        refuse_unused(stated, "an skrl checkpoint with checkpoint.layers", "config")
    elif stated.activation is None:
        way_out = (
            "If you wrote the model's class yourself, name its activation instead:\n  checkpoint: {activation: NAME}"
        )
        raise settings_missing(agent.path, "skrl", way_out)
