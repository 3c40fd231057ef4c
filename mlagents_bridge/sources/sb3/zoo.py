"""What RL Zoo's config.yml says of the wrappers in training."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from ...files.finding import any_case
from ...spec.model import Spec
from ...text import plain
from ..settings import Settings
from ..source import Notes
from ..statistics_files import from_model, places, run_folders
from .last_step import LastStep

# These change only rewards, the length of episodes, or what is logged.
_HARMLESS = {"ClipReward", "NormalizeReward", "TransformReward", "TimeLimit", "TruncatedOnSuccessWrapper"}
_HARMLESS |= {"Monitor", "RecordEpisodeStatistics", "VecMonitor", "VecCheckNan"}


class ZooSettings(NamedTuple):
    normalizes_observations: bool
    frames: int


def zoo_settings(model: Path, last: LastStep, spec: Spec, notes: Notes) -> ZooSettings | None:
    """None if there are no settings, or if those nearby contradict the model."""
    stated, nearby = (
        spec.checkpoint.config,
        (any_case(x, "config.yml") for path in places(model) for x in run_folders(path)),
    )
    if (path := stated or next(filter(Path.is_file, nearby), None)) is None:
        return None
    settings = Settings.load(path)
    if not stated and not {"policy", "n_timesteps"} <= set(settings.names()):
        return None
    notes.files.append(path)
    setting = settings.get("normalize")
    text = setting if isinstance(setting, str) else ""
    has_wrapper = setting is not None and text.lower() != "false"
    if last.normalized not in (None, has_wrapper):
        if stated:
            trained = "with" if last.normalized else "without"
            raise settings.mismatch("normalize", f"does not fit the model, which was trained {trained} VecNormalize")
        name = plain(from_model(path, model))
        problem = f"{name} is from another run, because it disagrees with {plain(model.name)} about VecNormalize."
        notes.note("assumed", problem, place=name)
        return None
    _warn_of_wrappers(settings, notes)
    only_rewards = re.search(r"norm_obs\W+False", text) or not settings.section("normalize").switch("norm_obs", True)
    return ZooSettings(has_wrapper and not only_rewards, _frames(settings))


def _warn_of_wrappers(settings: Settings, notes: Notes) -> None:
    for key in ("env_wrapper", "vec_env_wrapper"):
        given = settings.get(key) or []
        for entry in (given if isinstance(given, list) else [given])[:20]:
            name = next(iter(entry), "") if isinstance(entry, dict) else entry
            if not isinstance(name, str) or name.rpartition(".")[2] not in _HARMLESS:
                warn_of_wrapper(f"{name[:200] if isinstance(name, str) else key} ({settings.place(key)})", notes)


def warn_of_wrapper(name: str, notes: Notes) -> None:
    notes.warn(
        "unknown-wrapper",
        f"Training used the wrapper {plain(name)}, which is not part of the model.",
        fix="If it changes observations or actions, do the same in the agent, or with steps under `then` in the spec.",
    )


def _frames(settings: Settings) -> int:
    word = settings.text("frame_stack", "1")
    if not re.fullmatch(r"[0-9]{1,6}", word):
        raise settings.refuse("frame_stack", "must be a whole number")
    return max(int(word), 1)
