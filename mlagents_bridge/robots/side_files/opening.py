"""Open a policy's side files, each with its reader."""

from __future__ import annotations

import os
from pathlib import Path

from ...errors import ModelError
from ...files.finding import any_case
from ...sources.settings import Settings
from ...sources.source import Notes
from ...text import plain
from . import locating
from .deploy import DeployFile
from .descriptors import DescriptorFile
from .env import EnvFile
from .metadata import ExportMetadata
from .side_file import Circumstances, SideFile

# The most trusted first. env.yaml is exact, and a deploy.yaml is rounded but is what its authors ran on the robot.
_READERS = {"env": EnvFile, "descriptors": DescriptorFile, "deploy": DeployFile}
_KINDS = "Isaac Lab's or mjlab's env.yaml, Isaac Lab's IO descriptors, or Unitree's deploy.yaml"


def open_side_files(known: Circumstances, notes: Notes) -> list[SideFile]:
    """The most trusted first. This also gives `known` the run's agent.yaml."""
    opened = _stated(known.stated.settings) if known.stated.settings else _near(known, notes)
    files: list[SideFile] = [
        read(opened[kind][0], known, opened[kind][1]) for kind, read in _READERS.items() if kind in opened
    ]
    if locating.has_metadata(known.source):
        files.append(ExportMetadata(f"the metadata of {plain(known.source.name)}", known))
    notes.files += [settings.path for _, settings in opened.values()]
    folders = [settings.path.parent for _, settings in opened.values()]
    for policy in known.source.notes.files[:1]:
        folders += locating.folders_near(policy)
    for path in (any_case(folder, "agent.yaml") for folder in folders):
        if os.path.isfile(path):
            known.agent = Settings.load(path)
            notes.files.append(path)
            break
    return files


def _stated(path: Path) -> dict[str, tuple[str, Settings]]:
    name, settings = plain(path.name), Settings.load(path).within_limit()
    for kind, keys in locating.KINDS.items():
        if set(keys) <= set(settings.names()):
            return {kind: (name, settings)}
    problem = f"{name} is cut short, or is none of the files that can be read: {_KINDS}."
    raise ModelError(problem, "bad-settings", place=name, fix="Set robot.settings to one of those, or remove it.")


def _near(known: Circumstances, notes: Notes) -> dict[str, tuple[str, Settings]]:
    """A file that only has the name of a side file may be a damaged one, or have nothing to do with the policy."""
    near = locating.files_near(known.source)
    can_do_without = any(one.kind for one in near) or locating.has_metadata(known.source) or known.stated.observe
    for one in (one for one in near if one.kind is None):
        problem = f"{one.name} cannot be used. It is cut short, or is not {_KINDS}."
        if not can_do_without:
            Settings.load(one.path)  # which names an empty file, a Git LFS pointer or broken YAML as such
            fix = "Copy it again, or describe the policy under `robot` in a spec."
            raise ModelError(problem, "bad-settings", place=one.name, fix=fix)
        notes.note("settings", problem, place=one.name)
    return {one.kind: (one.name, Settings.load(one.path).within_limit()) for one in near if one.kind}
