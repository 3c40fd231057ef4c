"""Read Unity's side from whatever describes it, and choose one behavior."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import AgentError
from ..files.reading import read_file
from ..report import Finding
from ..text import plain, quoted
from .behavior import AGENT_FILE, Behavior, split_team
from .behavior_spec import BehaviorSpec, behavior_from_spec

_MODELS = (".onnx", ".nn", ".sentis")


def read_behaviors(
    given: str | os.PathLike[str] | Behavior | BehaviorSpec | Mapping[str, BehaviorSpec],
) -> tuple[Behavior, ...]:
    """The behaviors in a prefab, scene, .demo recording or working model; or in mlagents-envs' `behavior_specs`,
    or one of its values."""
    if isinstance(given, Mapping):
        return tuple(behavior_from_spec(str(name), each) for name, each in given.items())
    if isinstance(given, Behavior):
        return (given,)
    if not isinstance(given, str | os.PathLike):
        return (replace(behavior_from_spec("agent", given), named=False),)
    path = Path(given)
    suffix = path.suffix.lower()
    if suffix == ".meta":
        raise AgentError(f"{plain(path)} only holds import settings. Give {quoted(path.stem)} itself.", "not-an-asset")
    read_file(path, AGENT_FILE, start=64)  # names a missing or empty file in the same words, whatever its kind
    if suffix == ".demo":
        from .demo.reader import read_demo

        return (read_demo(path),)
    if suffix in _MODELS:
        from .model_file import read_model_behavior

        return (read_model_behavior(path),)
    return _read_asset(path)


def _read_asset(path: Path) -> tuple[Behavior, ...]:
    from .assets.reader import read_asset_behaviors

    behaviors = read_asset_behaviors(path)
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
        found = (
            f"Different agents share the name {quoted(chosen[0].name)}" if one_name else "There are several behaviors"
        )
        raise AgentError(f"{found}. Choose one with --behavior:\n{_listing(behaviors)}", "several-behaviors")
    findings = list(dict.fromkeys(finding for each in chosen for finding in each.findings))
    if len({each.sensors for each in chosen}) > 1:
        lists = "; ".join(", ".join(quoted(sensor.name) for sensor in each.sensors) for each in chosen)
        message = f"The agents of {quoted(chosen[0].name)} have the same shapes under other sensor names: {lists}."
        if len(set(chosen[0].shapes)) < len(chosen[0].shapes):  # only sensors of one shape can swap unseen
            findings.append(
                Finding("warning", "sensor-names-differ", f"{message} Check that the order means the same.")
            )
        else:
            findings.append(Finding("note", "sensor-names-differ", message))
    return replace(chosen[0], complete=all(each.complete for each in chosen), findings=tuple(findings))


def select_behaviors(behaviors: Sequence[Behavior], name: str | None) -> list[Behavior]:
    """All that `name` fits. It may end in "?team=1", or in "#2" for the second agent of that name."""
    if not behaviors:
        raise AgentError("No behavior was found. An agent needs a Behavior Parameters component.", "no-agent")
    if name is None or (len(behaviors) == 1 and not behaviors[0].named):
        return list(behaviors)
    exact = [each for each in behaviors if each.name == name]
    if exact:
        return exact
    if re.search(r"#[0-9]+$", name):
        chosen = [each for each, label in zip(behaviors, labels(behaviors), strict=True) if label == name]
    else:
        base, teams = split_team(name)
        chosen = [each for each in behaviors if split_team(each.name)[0] == base]
        # Code may set the team, so one that the file does not show selects by name alone.
        chosen = [each for each in chosen if set(teams) & {*each.teams, *split_team(each.name)[1]}] or chosen
    if not chosen:
        raise AgentError(f"There is no behavior {quoted(name)}. There is:\n{_listing(behaviors)}", "unknown-behavior")
    return chosen


def labels(behaviors: Sequence[Behavior]) -> list[str]:
    """What --behavior takes to select each one alone."""
    places: dict[str, list[int]] = {}
    for index, each in enumerate(behaviors):
        places.setdefault(each.name, []).append(index)
    numbers = {index: f"#{n}" for same in places.values() if len(same) > 1 for n, index in enumerate(same, 1)}
    return [each.name + numbers.get(index, "") for index, each in enumerate(behaviors)]


def _listing(behaviors: Sequence[Behavior]) -> str:
    return "\n".join(
        f"  {quoted(label)}{f' on {quoted(each.objects[0])}' if each.objects else ''}: {each.summary()}"
        for each, label in zip(behaviors, labels(behaviors), strict=True)
    )
