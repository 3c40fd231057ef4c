"""Hold the settings and the spec against the weights, so that another run's file is noticed."""

from __future__ import annotations

from pathlib import Path

from ...errors import SpecError
from ...spec.model import Checkpoint
from ...text import plain
from ..policy import Notes
from ..settings import Settings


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
        raise SpecError(f"{stated.place}: checkpoint.normalize is true, but the checkpoint has no normaliser.")
    if saved and stated.normalize is False:
        message = "The checkpoint's normaliser is left out, as checkpoint.normalize says, though training used it."
        notes.warn("not-normalized", message)
    return saved and stated.normalize is not False


def refuse_statistics_file(stated: Checkpoint) -> None:
    if isinstance(stated.normalize, Path):
        raise SpecError(
            f"{stated.place}: this checkpoint holds its own statistics, so checkpoint.normalize must be true or false."
        )


def note_normalizer(name: str, formula: str, notes: Notes) -> None:
    notes.normalized.add(name)
    message = f"Observations are normalised with the checkpoint's statistics: {formula}."
    notes.note("normalized", f"{message} checkpoint.normalize changes that.")


def note_environment(notes: Notes) -> None:
    notes.note(
        "environment",
        "What the environment itself did is in no checkpoint: the order and scales of the observations, and the scale "
        'and offset of the actions. Do it in the agent, or under "then" in the spec.',
    )
