"""Compare a run's configuration.yaml with the weights. They show the whole network, so the file may be missing."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ....errors import ModelError
from ....spec.tree import shown
from ....text import plain
from ...settings import Settings
from ...settings_search import find_settings
from ...source import Notes
from .. import agreement

_TRAINERS = ("ppo", "poca", "sac")
_NETWORK = "network_settings"
_KEYS = ("normalize", "hidden_units", "num_layers", "vis_encode_type", "memory", "goal_conditioning_type")


class ShownSettings(NamedTuple):
    """What the weights show of the settings. None is a setting that has no effect on this network."""

    is_sac: bool | None
    normalize: bool | None
    memory_size: int
    words: Mapping[str, object]  # other keys of network_settings


class _Behavior(NamedTuple):
    """A behavior's own settings, and default_settings for the keys that it leaves out."""

    own: Settings
    defaults: Settings

    def holder(self, *keys: str) -> Settings:
        """The section that gives the last of `keys` its value."""
        own, default = (Settings(one.path, one.root, (*one.keys, *keys[:-1])) for one in self)
        return own if keys[-1] in own.names() else default


def check_configuration(checkpoint: Path, stated: Path | None, weights: ShownSettings, notes: Notes) -> bool:
    """Whether there is a configuration. One that fits no behavior that the checkpoint could be is refused."""
    settings = find_settings(checkpoint, stated, lambda one: bool(_behaviors(one)), "ML-Agents")
    if settings is None:
        return False
    behaviors, fitting, refusals = _behaviors(settings), [], []
    names = (re.sub(r"-[0-9]+$", "", checkpoint.stem), Path(os.path.abspath(checkpoint)).parent.name)
    for behavior in [behaviors[name] for name in names if name in behaviors][:1] or behaviors.values():
        try:
            _check(behavior, weights)
            fitting.append(behavior)
        except ModelError as refusal:
            refusals.append(refusal)
    if not fitting:
        raise refusals[0]
    agreement.note_settings(settings.path, notes)
    if all(one.holder(_NETWORK, "deterministic").switch("deterministic") for one in fitting):
        notes.note(
            "settings",
            "Training had deterministic set to true. ML-Agents' own export ignores that, and so does this model.",
            fix="To act as in training, turn on Deterministic Inference in the agent's Behavior Parameters.",
        )
    return True


def _behaviors(settings: Settings) -> dict[str, _Behavior]:
    """By name. The name "" stands for a behavior that has only default_settings."""
    defaults = settings.section("default_settings")
    names = settings.section("behaviors").names()
    found = {name: _Behavior(Settings(settings.path, settings.root, ("behaviors", name)), defaults) for name in names}
    return found | ({"": _Behavior(defaults, defaults)} if defaults.names() else {})


def _check(behavior: _Behavior, weights: ShownSettings) -> None:
    section = behavior.holder("trainer_type")
    if section.get("trainer_type") is not None:
        is_sac = section.choice("trainer_type", _TRAINERS) == "sac"
        if weights.is_sac not in (None, is_sac):
            raise _mismatch(section, "trainer_type", f"was {'' if weights.is_sac else 'not '}trained with SAC")
    for section in behavior:
        section.section(_NETWORK).only(*_KEYS, "deterministic")
    section = behavior.holder(_NETWORK, "normalize")
    if weights.normalize is not None and section.switch("normalize", weights.normalize) != weights.normalize:
        raise _mismatch(section, "normalize", f"has {'a' if weights.normalize else 'no'} normaliser")
    for key, actual in weights.words.items():
        section = behavior.holder(_NETWORK, key)
        said = section.text(key, str(actual))
        is_no_layer = (key, said, actual) == ("num_layers", "0", 1)  # ML-Agents makes one all the same
        if actual is not None and said != str(actual) and not is_no_layer:
            raise _mismatch(section, key, f"has {actual}")
    _check_memory(behavior, weights.memory_size)


def _check_memory(behavior: _Behavior, size: int) -> None:
    section = behavior.holder(_NETWORK, "memory")
    if "memory" in section.names() and section.is_mapping("memory") != bool(size):
        raise _mismatch(section, "memory", f"has {'an' if size else 'no'} LSTM", "empty" if size else "set")
    section = behavior.holder(_NETWORK, "memory", "memory_size")
    if size and section.text("memory_size", str(size)) != str(size):
        raise _mismatch(section, "memory_size", f"has {size}")


def _mismatch(section: Settings, key: str, actual: str, said: str = "") -> ModelError:
    fix = (
        "These are the settings of another run or behavior. Set checkpoint.config to the right file, or do without "
        f"one by moving {plain(section.path.name)} to another folder."
    )
    problem = f"is {said or shown(section.text(key))}, but the checkpoint {actual}"
    return section.refuse(key, problem, fix, "mismatched-settings")
