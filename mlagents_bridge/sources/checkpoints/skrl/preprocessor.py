"""skrl's RunningStandardScaler, and which of an agent's preprocessors is the policy's.

skrl 1 calls the observations "states". In skrl 2, states are what only the critic usually sees, and observations have a
preprocessor of their own. Its Runner still takes the YAML of skrl 1, and renames the preprocessors.
"""

from __future__ import annotations

import numpy as np

from ....errors import ModelError
from ....spec.model import Checkpoint
from ....spec.tree import shown
from ....text import plain
from ...settings import Settings
from ...source import Notes
from .. import agreement, layers
from ..network import Vector
from ..weights import Weights
from .expressions import unsupported
from .files import OF_OBSERVATIONS, OF_SHARED_STATES, OF_STATES, SavedAgent
from .network import only

_EPSILON, _CLIP = 1e-8, 5.0


def preprocess(
    x: Vector, agent: SavedAgent, settings: Settings | None, reads_states: bool, stated: Checkpoint, notes: Notes
) -> Vector:
    section = settings.section("agent") if settings else Settings(agent.path, {})
    key, part = _names(agent, section, reads_states, notes)
    saved = part in agent.parts
    if settings:
        _check_agreement(agent, section, key, saved)
        saved = saved or _may_be_skrl_1(x, agent, section, key, stated)
    elif not saved and not agent.is_whole:
        fix = "If it used one, give the agent's whole checkpoint, or keep the preprocessor's file beside this one."
        notes.note("not-normalized", "Training used no preprocessor, since none was found.", fix=fix)
    elif saved and part == OF_STATES and stated.normalize is None:
        fix = "If you trained with skrl 2 and it was only for the critic, set checkpoint.normalize to false."
        notes.note("assumed", "The state_preprocessor applies to the policy's observations, as in skrl 1.", fix=fix)
    if not agreement.normalizer_wanted(stated, saved, notes):
        return x
    options = section.section(f"{key}_kwargs")
    only(options, "size", "device", *(() if agent.in_team else ("epsilon", "clip_threshold")))
    return _scale(x, agent.weights(part if part in agent.parts else OF_STATES), options, notes)


def _scale(x: Vector, weights: Weights, options: Settings, notes: Notes) -> Vector:
    epsilon, limit = options.number("epsilon") or _EPSILON, options.number("clip_threshold") or _CLIP
    mean, variance = weights.take("running_mean", x.size), weights.take("running_variance", x.size)
    weights.discard("current_count")
    weights.finish()
    spread = layers.positive(np.where(variance < 0, 0, np.sqrt(np.abs(variance)) + np.float32(epsilon)), weights)
    formula = f"(x - mean) / (sqrt(var) + {epsilon:g}), limited to -{limit:g}..{limit:g}"
    agreement.note_normalizer("obs", formula, notes)
    x = (x - mean) / spread
    return x.clip(-limit, limit) if np.isfinite(limit) else x


def _names(agent: SavedAgent, section: Settings, reads_states: bool, notes: Notes) -> tuple[str, str]:
    """The name of the policy's preprocessor in the YAML, and in the checkpoint."""
    if OF_OBSERVATIONS in section.names():
        if not reads_states:
            return OF_OBSERVATIONS, OF_OBSERVATIONS
        notes.note("observation-groups", '"obs" takes what skrl calls STATES, since that is the policy\'s input.')
        return OF_STATES, OF_STATES
    is_renamed = _is_set(section, OF_SHARED_STATES) and OF_SHARED_STATES not in agent.parts
    if OF_OBSERVATIONS not in agent.parts and not is_renamed:
        return OF_STATES, OF_STATES
    if reads_states:
        problem = "is missing, though skrl 2 saved the checkpoint, and there the input STATES is not the observations"
        raise section.mismatch(OF_OBSERVATIONS, problem)
    return OF_STATES, OF_OBSERVATIONS


def _is_set(section: Settings, key: str) -> bool:
    return section.get(key) not in (None, "None")


def _check_agreement(agent: SavedAgent, section: Settings, key: str, saved: bool) -> None:
    if not _is_set(section, key):
        if saved:
            raise section.mismatch(key, "is not set, but the checkpoint has a preprocessor")
    elif (name := section.text(key)) not in ("RunningStandardScaler", ""):  # a class is saved as a tag with no text
        raise unsupported(section, key, f"is {shown(name)}, but only RunningStandardScaler can be rebuilt")
    elif not saved and agent.is_whole:
        raise section.mismatch(key, "is set, but the checkpoint has no such preprocessor")
    elif not saved:
        raise ModelError(
            f"{section.place(key)} is set, but {plain(agent.path.name)} holds only the policy, and the preprocessor's "
            "file is not beside it.",
            "missing-settings",
            place=plain(agent.path.name),
            fix="Keep the files together under the names that skrl gave them, such as best_policy.pt and "
            f"best_{key}.pt, or give the agent's whole checkpoint.",
        )


def _may_be_skrl_1(x: Vector, agent: SavedAgent, section: Settings, key: str, stated: Checkpoint) -> bool:
    """Whether the state_preprocessor is the policy's although the YAML is in the words of skrl 2."""
    if key != OF_OBSERVATIONS or OF_STATES not in agent.parts:
        return False
    if not _is_set(section, OF_STATES) and not _is_set(section, OF_SHARED_STATES):
        raise section.mismatch(OF_STATES, "is not set, but the checkpoint has that preprocessor")
    if agent.weights(OF_STATES).shape("running_mean") != (x.size,):
        return False
    if stated.normalize is None:
        raise section.refuse(
            OF_STATES,
            "applies to the observations in skrl 1 but not in skrl 2, and the files do not show the version",
            "Set checkpoint.normalize to true if you trained with skrl 1, and to false for skrl 2.",
        )
    return stated.normalize is True
