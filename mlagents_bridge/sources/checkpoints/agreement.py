"""Compare the settings and the spec with the weights, so that a file from another run is noticed."""

from __future__ import annotations

from pathlib import Path

from ...errors import SpecError
from ...spec.model import Checkpoint
from ...text import listed, plain
from ..settings import Settings
from ..source import Notes


def check_sizes(section: Settings, key: str, sizes: list[int]) -> None:
    """rsl_rl writes -1 for "as wide as the input"."""
    stated = section.numbers(key)
    if stated is None:
        return
    if len(stated) != len(sizes) or any(said not in (size, -1) for said, size in zip(stated, sizes, strict=True)):
        listed = ", ".join(f"{size:g}" for size in stated[:20])
        raise section.mismatch(key, f"is [{listed}], but the checkpoint's layers are {sizes[:20]}")


def check_recurrent(section: Settings, keys: tuple[str, str, str], found: tuple[str, int, int]) -> None:
    """`keys` name the kind, the size and the layers."""
    for key, actual in zip(keys, found, strict=True):
        if (said := section.text(key, str(actual))).lower() != str(actual):
            raise section.mismatch(key, f"is {plain(said[:80])}, but the checkpoint has {actual}")


def check_normalizer(section: Settings, key: str, saved: bool) -> None:
    if section.switch(key, saved) != saved:
        raise section.mismatch(
            key, f"is {str(not saved).lower()}, but the checkpoint has {'a' if saved else 'no'} normaliser"
        )


def normalizer_wanted(stated: Checkpoint, saved: bool, notes: Notes) -> bool:
    """Whether to use a normaliser that the trainer saves only when it uses it."""
    refuse_statistics_file(stated)
    if stated.normalize and not saved:
        raise SpecError(
            "checkpoint.normalize is true, but the checkpoint has no normaliser.", place=stated.place, fix="Remove it."
        )
    if saved and stated.normalize is False:
        problem = "training used a normaliser, but it is left out because checkpoint.normalize is false."
        notes.warn("not-normalized", problem, place=stated.place, fix="Remove that key to act as in training.")
    return saved and stated.normalize is not False


def refuse_statistics_file(stated: Checkpoint) -> None:
    if isinstance(stated.normalize, Path):
        fix = "Set checkpoint.normalize to true or false, not to a file."
        raise SpecError("this checkpoint holds its own statistics.", place=stated.place, fix=fix)


def note_settings(path: Path, notes: Notes) -> None:
    notes.files.append(path)
    fix = "To use another file, set checkpoint.config."
    notes.note("settings", f"{plain(path.name)} gives the training settings.", place=plain(path.name), fix=fix)


def note_normalizer(name: str, formula: str, notes: Notes) -> None:
    notes.normalized.add(name)
    problem = f"Observations are normalised with the checkpoint's statistics: {formula}."
    notes.note("normalized", problem, fix="To leave that out, set checkpoint.normalize to false.")


def note_groups(groups: object, notes: Notes) -> None:
    """`groups` is the setting that names the parts of the observation, as a list or as the keys of a mapping."""
    if isinstance(groups, (list, dict)) and len(groups) > 1:
        names = listed((group[:80] for group in groups if isinstance(group, str)), most=30)
        notes.note("observation-groups", f'"obs" takes the observation groups {names}, joined in that order.')


def note_unclipped(notes: Notes) -> None:
    fix = "To clip them, add a `clip` step under actions.continuous.then."
    notes.note("action-bounds", "Actions are not clipped, as in training.", fix=fix)


def note_environment(notes: Notes) -> None:
    notes.note(
        "environment",
        "A checkpoint does not record how the environment ordered and scaled the observations, or how it scaled and "
        "offset the actions.",
        fix="Do the same in the agent, or with steps under `then` in the spec.",
    )
