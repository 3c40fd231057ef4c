"""Find the settings that a trainer saved with a checkpoint, or say where they were looked for."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from ..errors import BridgeError, ModelError
from ..files.finding import any_case, entries
from ..text import plain
from .settings import Settings

_USUAL_STEMS = ("agent", "config", "configuration")
WITHOUT_SETTINGS = "To do without it, use this line, with your own activation:\n  checkpoint: {activation: elu}"


def find_settings(
    checkpoint: Path, stated: Path | None, fits: Callable[[Settings], bool], kind: str
) -> Settings | None:
    """The stated file, or the nearest that `fits`: beside the checkpoint, or where Isaac Lab and Isaac Gym save it."""
    if stated is not None:
        if not fits(settings := Settings.load(stated)):
            name, fix = plain(stated.name), "Set checkpoint.config to the file that was saved with this checkpoint."
            raise ModelError(f"{name} does not hold the settings of {kind}.", "bad-settings", place=name, fix=fix)
        return settings
    for paths in _files_near(checkpoint):
        found = list(_fitting(paths, fits))
        found = [one for one in found if one.path.stem.lower() == checkpoint.stem.lower()] or found
        if len(found) > 1:
            names = " and ".join(plain(one.path.name) for one in found[:3])
            fix = "Set checkpoint.config to the file of this run."
            raise ModelError(f"{names} each hold settings of {kind}.", place=plain(checkpoint.name), fix=fix)
        if found:
            return found[0]
    return None


def settings_missing(checkpoint: Path, kind: str, way_out: str) -> ModelError:
    """`way_out` is a sentence that says how to do without the file, if there is a way."""
    usual = [path for paths in _files_near(checkpoint) for path in paths if path.stem.lower() in _USUAL_STEMS]
    lines = [f"{plain(checkpoint.name)} does not record its activation, and no YAML file of {kind} was found in:"]
    lines += [f"  {plain(folder)}" for folder in _folders_near(checkpoint)]
    lines += [f"{plain(path.name)} is cut short or does not hold the settings of {kind}." for path in usual[:1]]
    return ModelError(
        "\n".join(lines),
        "missing-settings",
        place=plain(checkpoint.name),
        fix="If you have that file, put this line in a spec file and pass it as --spec:\n  checkpoint: {config: PATH}"
        + (f"\n{way_out}" if way_out else ""),
    )


def _folders_near(checkpoint: Path) -> list[Path]:
    folder = Path(os.path.abspath(checkpoint)).parent  # abspath also removes ".."
    runs = [folder, folder.parent] if folder.name.lower() in ("nn", "checkpoints") else [folder]
    return [near for run in runs for near in (any_case(run, "params"), run)]


def _files_near(checkpoint: Path) -> list[list[Path]]:
    """By folder, the nearest first. ML-Agents gives each behavior a folder, and keeps its one file above those."""
    folders = _folders_near(checkpoint)
    found = [[path for path in entries(folder) if path.suffix.lower() in (".yaml", ".yml")] for folder in folders]
    found.append([any_case(folders[1].parent, "configuration.yaml")])
    return [list(filter(os.path.isfile, paths)) for paths in found]


def _fitting(paths: Iterable[Path], fits: Callable[[Settings], bool]) -> Iterable[Settings]:
    for path in paths:
        try:
            settings = Settings.load(path)
        except BridgeError:
            if path.stem.lower() in _USUAL_STEMS:  # a file of any other name may have nothing to do with this run
                raise
            continue
        if fits(settings):
            yield settings
