"""Find the behaviors in all the prefabs and scenes below a folder.

Most assets hold no agent. So each one is only searched for two things at first: Behavior Parameters, and the prefabs
that it nests. Only those that lead to an agent are parsed.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ... import limits
from ...errors import AgentError, BridgeError, LimitError, joined
from ...files.reading import read_file
from ...report import Finding, note
from ...text import counted, plain, quoted
from ...unity.project import is_project
from ...unity.timing import joined_pace
from ..behavior import AGENT_FILE, AGENT_FILE_NOTE, ASK_THE_GAME, SKIPPED_FILES, Behavior
from .guids import LOOSE_ENTRIES, AssetIndex, is_ignored, search_scope
from .reader import BEHAVIOR_PARAMETERS
from .unity_yaml import read_documents

_NESTED = re.compile(rb"Prefab: *\{\s*fileID: *-?[0-9]+,\s*guid: *([0-9a-fA-F]{32})")
_LISTED = 5


def read_folder(folder: Path, read_asset: Callable[[Path, AssetIndex], tuple[Behavior, ...]]) -> tuple[Behavior, ...]:
    """One Behavior for each kind of agent, sorted by name. Its `files` list the prefabs before the scenes."""
    unknown: list[BridgeError] = []
    broken: list[BridgeError] = []  # of files that are known to hold an agent
    searches: dict[Path, _AgentSearch] = {}
    groups: dict[Behavior, list[Behavior]] = {}
    for parent, names in _asset_files(folder, unknown).items():
        scope = search_scope(parent)
        search = searches.get(scope) or searches.setdefault(scope, _AgentSearch(AssetIndex(parent / names[0])))
        for path in (parent / name for name in names):
            has_agent = False
            try:
                has_agent = search.leads_to_agent(path)
                for each in read_asset(path, search.assets) if has_agent else ():
                    groups.setdefault(each, []).append(replace(each, files=(path,)))
            except BridgeError as error:
                if error.code != "no-agent":  # a variant or a scene may remove the agent of its prefab
                    (broken if has_agent else unknown).append(_naming(path, error))
    skipped = (*_skipped(broken, "warning"), *_skipped(unknown, "note"))
    if not groups:
        raise _no_agent(folder, skipped)
    return tuple(sorted((_merge(group, skipped) for group in groups.values()), key=lambda each: each.name))


def _asset_files(folder: Path, errors: list[BridgeError]) -> dict[Path, list[str]]:
    """The names of the prefabs and scenes in each folder. Of a Unity project, only Assets is searched."""

    def unlisted(error: OSError) -> None:
        errors.append(
            AgentError(f"{plain(error.filename)} cannot be read: {error.strerror}.", fix="Check its permissions.")
        )

    found: dict[Path, list[str]] = {}
    seen: set[str] = set()
    loose = 0
    for top, folders, files in os.walk(folder, onerror=unlisted, followlinks=True):
        if (real := os.path.realpath(top)) in seen:  # links may form a loop
            folders.clear()
            continue
        seen.add(real)
        is_root = "Assets" in folders and is_project(Path(top))
        folders[:] = ["Assets"] if is_root else sorted(name for name in folders if not is_ignored(name))
        if names := [x for x in sorted(files) if x.lower().endswith((".prefab", ".unity")) and not x.startswith(".")]:
            found[Path(top)] = names
        loose += 0 if "Assets" in Path(os.path.abspath(top)).parts else len(folders) + len(files)
        if loose > LOOSE_ENTRIES:
            problem = f"{plain(folder)} holds more than {LOOSE_ENTRIES:,} files outside any Unity project."
            raise LimitError(problem, place=plain(folder), fix="Give the project's own folder, which holds Assets.")
    return found


class _AgentSearch:
    """Tells which files hold an agent, in themselves or in a nested prefab."""

    def __init__(self, assets: AssetIndex) -> None:
        self.assets = assets
        self._by_guid: dict[str, bool] = {}

    def leads_to_agent(self, path: Path, depth: int = 0) -> bool:
        data = read_file(path, AGENT_FILE).replace(b"\0", b"")  # so that UTF-16 matches too
        if BEHAVIOR_PARAMETERS.encode() in data:
            return True
        if b"--- !u!" not in data:
            next(read_documents(path))  # raises, and says what kind of file this is
        nested = dict.fromkeys(_NESTED.findall(data))
        return any(self._nests_agent(wanted.decode().lower(), depth + 1) for wanted in nested)

    def _nests_agent(self, wanted: str, depth: int) -> bool:
        if wanted not in self._by_guid and depth <= limits.NESTING:
            self._by_guid[wanted] = False  # prefabs may form a cycle
            if path := self.assets.find(wanted, (".prefab",)):
                with contextlib.suppress(BridgeError):  # it is reported in its own turn
                    self._by_guid[wanted] = self.leads_to_agent(path, depth)
        return self._by_guid.get(wanted, False)


def _merge(group: list[Behavior], skipped: tuple[Finding, ...]) -> Behavior:
    """The files show the same sensors and actions, so the later ones add only warnings of a new kind."""
    group = sorted(group, key=lambda each: each.files[0].suffix.lower() != ".prefab")
    first, place = group[0], plain(group[0].files[0])
    origin = note(AGENT_FILE_NOTE, f"{place} gave the sizes of the behavior {quoted(first.name)}.", place=place)
    codes = {finding.code for finding in first.findings}
    new = {x.code: x for each in group for x in each.findings if x.level == "warning" and x.code not in codes}
    in_scenes = [each for each in group if each.files[0].suffix.lower() != ".prefab"]  # they may override the prefab
    return replace(
        first,
        pace=joined_pace(each.pace for each in in_scenes or group),
        findings=(origin, *first.findings, *new.values(), *skipped),
        files=tuple(each.files[0] for each in group),
        teams=tuple(sorted({team for each in group for team in each.teams})),
        shows_all_actions=all(each.shows_all_actions for each in group),
        resized=any(each.resized for each in group),
    )


def _naming(path: Path, error: BridgeError) -> BridgeError:
    """The cause may lie in a nested prefab, or name only a component."""
    cause = joined(error.problem, error.place)
    return AgentError(cause if cause.startswith(plain(path)) else f"{plain(path)}: {cause}", fix=error.fix)


def _skipped(errors: list[BridgeError], level: Literal["warning", "note"]) -> list[Finding]:
    """A warning is for files that are known to hold an agent."""
    if not errors:
        return []
    loss = f"{'the' if level == 'warning' else 'any'} agents in {'it' if len(errors) == 1 else 'them'}"
    lines = [f"{counted(len(errors), 'file')} could not be read, so {loss} are left out."]
    lines += [error.problem for error in errors[:_LISTED]]
    lines += [f"There are {len(errors) - _LISTED} more."] * (len(errors) > _LISTED)
    fix = "\n".join(dict.fromkeys(error.fix for error in errors[:_LISTED]))
    return [replace(note(SKIPPED_FILES, "\n".join(lines), fix=fix), level=level)]


def _no_agent(folder: Path, skipped: tuple[Finding, ...]) -> AgentError:
    problem = f"No prefab or scene in {plain(folder)} shows an agent."
    if skipped:
        return AgentError("\n".join([problem, *(each.message for each in skipped)]), "no-agent")
    fix = f"Give the folder of your Unity project. If code creates the agent, no file shows it. {ASK_THE_GAME}"
    return AgentError(problem, "no-agent", fix=fix)
