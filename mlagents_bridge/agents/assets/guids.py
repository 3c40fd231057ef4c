"""Find an asset by its GUID, which is in the .meta file beside it."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...errors import AgentError
from ...files.reading import read_file
from ...unity.project import local_packages, project_root
from ..behavior import AGENT_FILE
from .unity_yaml import guid

# Outside a project, the file may lie in a home folder. The search stops after this many directory entries.
LOOSE_ENTRIES = 100_000


class AssetIndex:
    """The assets near one file. Only .meta files of the wanted kinds are opened, and only until the GUID is found."""

    def __init__(self, file: Path) -> None:
        roots, in_project = _roots(Path(os.path.abspath(file)))
        self.top = roots[0]
        self._unlisted = _meta_files(roots, None if in_project else LOOSE_ENTRIES)
        self._unopened: dict[str, deque[str]] = {}
        self._by_guid: dict[str, str] = {}
        self._scripts: dict[str, list[str]] = {}

    def find(self, wanted: str, suffixes: Sequence[str]) -> Path | None:
        """The asset with this GUID, if it has one of the lower-case `suffixes`."""
        while wanted and wanted not in self._by_guid:
            queue = next((self._unopened[suffix] for suffix in suffixes if self._unopened.get(suffix)), None)
            if queue:
                self._open(queue.popleft())
            elif not self._list_folder():
                break
        found = self._by_guid.get(wanted)
        return Path(found) if found and found.lower().endswith(tuple(suffixes)) else None

    def scripts_named(self, name: str) -> list[Path]:
        """Every `name`.cs."""
        while self._list_folder():
            pass
        return [Path(path) for path in self._scripts.get(name, ())]

    def _list_folder(self) -> bool:
        assets = next(self._unlisted, None)
        for asset in assets or ():
            stem, _, suffix = asset.rpartition(".")
            self._unopened.setdefault(f".{suffix.lower()}", deque()).append(asset)
            if suffix == "cs":
                self._scripts.setdefault(os.path.basename(stem), []).append(asset)
        return assets is not None

    def _open(self, asset: str) -> None:
        try:
            start = read_file(Path(f"{asset}.meta"), AGENT_FILE, start=512)
        except AgentError:
            return
        found = guid(start.replace(b"\0", b"").decode("latin-1"))  # a GUID is ASCII, and `decode` is slow for thousands
        if found and os.path.isfile(asset):
            self._by_guid.setdefault(found, asset)


def search_scope(folder: Path) -> Path:
    """The files of all folders with the same scope can share one index."""
    return _roots(Path(os.path.abspath(folder), "file"))[0][-1]


def is_ignored(folder_name: str) -> bool:
    """Whether Unity leaves the folder out."""
    return folder_name.startswith(".") or folder_name.endswith("~")


def _roots(file: Path) -> tuple[list[Path], bool]:
    """The folders to search, likeliest first, and whether they are a project's."""
    project = project_root(file)
    if project is None:
        project = next((folder.parent for folder in file.parents if folder.name == "Assets"), None)
    top = file.parent
    while top.name and os.path.isfile(f"{top}.meta"):  # a folder with a .meta file is part of a larger tree
        top = top.parent
    if project is None:
        return [top], False
    # `top` is for a file in a folder that Unity does not import, such as a package's Samples~.
    own = [] if top == project else [top]
    packages = [project / "Packages", *local_packages(project), project / "Library" / "PackageCache"]
    return [*own, project / "Assets", *packages], True


def _meta_files(roots: Sequence[Path], budget: int | None) -> Iterator[list[str]]:
    """For each folder, the assets in it that have a .meta file."""
    seen: set[str] = set()
    for root in roots:
        pending = deque([os.path.realpath(root)])
        while pending and (budget is None or budget > 0):
            folder = pending.popleft()
            if folder in seen:  # links may form a loop
                continue
            seen.add(folder)
            assets, folders, count = _list(folder)
            pending.extend(folders)
            budget = None if budget is None else budget - count
            yield assets


def _list(folder: str) -> tuple[list[str], list[str], int]:
    try:
        with os.scandir(folder) as listing:
            entries = list(listing)
    except OSError:
        return [], [], 0
    assets, folders = [], []
    for entry in entries:
        try:
            if entry.name.endswith(".meta") and entry.is_file():
                assets.append(entry.path[:-5])
            elif entry.is_dir() and not is_ignored(entry.name):
                folders.append(os.path.realpath(entry.path) if entry.is_symlink() else entry.path)
        except OSError:
            continue
    return sorted(assets), sorted(folders), len(entries)
