"""Read an agent's behaviors from any kind of file or object, and choose one of them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import AgentError
from ..files.reading import read_file
from ..report import note, warning
from ..text import plain, quoted
from ..unity.timing import joined_pace
from .behavior import AGENT_FILE, SKIPPED_FILES, Behavior, split_team
from .behavior_spec import BehaviorSpec, behavior_from_spec

if TYPE_CHECKING:
    from .assets.guids import AssetIndex

_MODELS = (".onnx", ".nn", ".sentis")


def read_behaviors(
    given: str | os.PathLike[str] | Behavior | BehaviorSpec | Mapping[str, BehaviorSpec],
) -> tuple[Behavior, ...]:
    """The behaviors in a prefab, a scene, a folder of those, a .demo, a working model or mlagents-envs' specs."""
    if isinstance(given, Mapping):
        return tuple(behavior_from_spec(str(name), each) for name, each in given.items())
    if isinstance(given, Behavior):
        return (given,)
    if not isinstance(given, str | os.PathLike):
        return (replace(behavior_from_spec("agent", given), named=False),)
    path = Path(given)
    if os.path.isdir(path):
        from .assets.folder import read_folder

        return read_folder(path, _read_asset)
    suffix = path.suffix.lower()
    if suffix == ".meta":
        problem = f"{plain(path)} holds only Unity's import settings."
        raise AgentError(problem, "not-an-asset", place=plain(path), fix=f"Give the file {quoted(path.stem)} itself.")
    read_file(path, AGENT_FILE, start=64)  # names a missing or empty file in the same words, whatever its kind
    if suffix == ".demo":
        from .demo.reader import read_demo

        return (read_demo(path),)
    if suffix in _MODELS:
        from .model_file import read_model_behavior

        return (read_model_behavior(path),)
    return _read_asset(path)


def _read_asset(path: Path, assets: AssetIndex | None = None) -> tuple[Behavior, ...]:
    from .assets.guids import AssetIndex
    from .assets.reader import read_asset_behaviors

    behaviors = read_asset_behaviors(path, assets or AssetIndex(path))
    if not any(behavior.models for behavior in behaviors):
        return behaviors
    from .model_file import cross_check

    return tuple(cross_check(behavior) for behavior in behaviors)


def choose_behavior(behaviors: Sequence[Behavior], name: str | None) -> Behavior:
    """The one behavior that `name` selects. Agents of one name and the same sizes count as one, as in Unity."""
    chosen = select_behaviors(behaviors, name)
    kinds = {(each.name, each.shapes, each.continuous, each.branches) for each in chosen}
    if len(kinds) > 1:
        one_name = len({each.name for each in chosen}) == 1
        shared = f"Different agents share the name {quoted(chosen[0].name)}."
        fix = f"Choose one with --behavior:\n{_listing(behaviors)}"
        raise AgentError(shared if one_name else "There are several behaviors.", "several-behaviors", fix=fix)
    findings = list(dict.fromkeys(finding for each in chosen for finding in each.findings))
    if len({each.sensors for each in chosen}) > 1:
        lists = "; ".join(", ".join(quoted(sensor.name) for sensor in each.sensors) for each in chosen)
        problem = f"The agents of {quoted(chosen[0].name)} have the same shapes, but other sensor names: {lists}."
        if len(set(chosen[0].shapes)) < len(chosen[0].shapes):  # only sensors of one shape can swap unseen
            fix = "Unity sorts sensors by name, so check that every agent ends up with the same order."
            findings.append(warning("sensor-names-differ", problem, fix=fix))
        else:
            findings.append(note("sensor-names-differ", problem))
    return replace(
        chosen[0],
        complete=all(each.complete for each in chosen),
        shows_all_actions=all(each.complete or each.shows_all_actions for each in chosen),
        findings=tuple(findings),
        pace=joined_pace(each.pace for each in chosen),
    )


def select_behaviors(behaviors: Sequence[Behavior], name: str | None) -> list[Behavior]:
    """The behaviors that `name` selects. It may end in "?team=1", or in "#2" for the second agent of that name."""
    if not behaviors:
        raise AgentError("No behavior was found.", "no-agent", fix="Give the agent a Behavior Parameters component.")
    if name is None or (len(behaviors) == 1 and not behaviors[0].named):
        return list(behaviors)
    exact = [each for each in behaviors if name in (each.name, plain(each.name))]  # as it is, or as it is shown
    if exact:
        return exact
    if re.search(r"#[0-9]+$", name):
        chosen = [each for each, label in zip(behaviors, labels(behaviors), strict=True) if plain(label) == plain(name)]
    else:
        base, teams = split_team(name)
        chosen = [each for each in behaviors if split_team(each.name)[0] == base]
        # Code may set the team, so one that the file does not show selects by name alone.
        chosen = [each for each in chosen if set(teams) & {*each.teams, *split_team(each.name)[1]}] or chosen
    if not chosen:
        skipped = [each.message for each in behaviors[0].findings if each.code == SKIPPED_FILES]
        fix = "\n".join(["Choose one of these with --behavior:", _listing(behaviors), *skipped])
        raise AgentError(f"There is no behavior {quoted(name)}.", "unknown-behavior", fix=fix)
    return chosen


def labels(behaviors: Sequence[Behavior]) -> list[str]:
    """For each behavior, the value of --behavior that selects it alone."""
    places: dict[str, list[int]] = {}
    for index, each in enumerate(behaviors):
        places.setdefault(each.name, []).append(index)
    numbers = {index: f"#{n}" for same in places.values() if len(same) > 1 for n, index in enumerate(same, 1)}
    return [each.name + numbers.get(index, "") for index, each in enumerate(behaviors)]


def _listing(behaviors: Sequence[Behavior]) -> str:
    lines = []
    for each, label in zip(behaviors, labels(behaviors), strict=True):
        where = [*(f" on {quoted(name)}" for name in each.objects[:1]), *(f" in {plain(x)}" for x in each.files[:1])]
        lines.append(f"  {quoted(label)}{''.join(where)}: {each.summary()}")
    return "\n".join(lines)
