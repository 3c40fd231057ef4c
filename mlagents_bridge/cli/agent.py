"""Show a Unity agent's sensors, in the order that a model gets them, and its actions.

FILE is a prefab, a scene, a .demo recording, or a model that works on the agent.
Give the folder of a Unity project instead to list all its behaviors.
--build and --editor ask the running game, so they also show the sensors and actions that your scripts add.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..agents.behavior import AGENT_FILE_NOTE, SKIPPED_FILES, Behavior
from ..agents.reading import labels, read_behaviors, select_behaviors
from ..errors import BridgeError
from ..report import Finding, Report
from ..spec.model import Spec
from ..text import as_argument, counted, plain, quoted
from ..unity.contract import sensor_name
from ..unity.timing import Pace, Timing
from . import console, number


def configure(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("file", metavar="FILE", nargs="?", type=Path, help="a .prefab, .unity, .demo, .onnx or folder")
    source.add_argument("--build", metavar="PATH", type=Path, help="start this Unity build and ask it")
    source.add_argument("--editor", action="store_true", help="wait for Play to be pressed in the Unity Editor")
    parser.add_argument("--behavior", metavar="NAME", help="show only this behavior")
    add = parser.add_argument
    add("--timeout", metavar="SECONDS", type=number(float, 0.001), default=60.0, help="how long to wait (default: 60)")
    parser.add_argument("--port", type=number(int, 1, 65535), help="the port on 127.0.0.1 that Unity connects to")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    behaviors = read_behaviors(args.file) if args.file else _ask_unity(args)
    chosen = {id(each) for each in select_behaviors(behaviors, args.behavior)}
    shown = [(label, _own(x)) for label, x in zip(labels(behaviors), behaviors, strict=True) if id(x) in chosen]
    skipped = [finding for finding in behaviors[0].findings if finding.code == SKIPPED_FILES]
    if args.json:
        report = Report((*_findings(shown), *skipped))
        console.say_json({**report.to_dict(), "behaviors": [_as_dict(each) for _, each in shown]})
    elif behaviors[0].files:
        _show_folder(args.file, shown, skipped, in_full=len(shown) == 1 or args.behavior is not None)
    else:
        _show_all(shown)
    return 0


def _own(behavior: Behavior) -> Behavior:
    """Without the findings about the folder, which this command shows in its own way."""
    kept = (finding for finding in behavior.findings if finding.code not in (AGENT_FILE_NOTE, SKIPPED_FILES))
    return replace(behavior, findings=tuple(kept))


def _ask_unity(args: argparse.Namespace) -> tuple[Behavior, ...]:
    from ..agents.live import read_live_behaviors

    def prompt(port: int) -> None:
        console.say(f"Press Play in the Unity Editor. Waiting up to {args.timeout:g} s on port {port}.", sys.stderr)

    return read_live_behaviors(args.build, args.timeout, args.port, prompt if args.editor else None)


def _show_folder(folder: Path, shown: Sequence[tuple[str, Behavior]], skipped: list[Finding], in_full: bool) -> None:
    if skipped:
        console.say_findings(skipped)
        console.say()
    if in_full:
        _show_all(shown)
        choice = _choice(shown[0][0]) if len(shown) == 1 else "--behavior NAME"
        console.say("\n# To adapt a policy for it:")  # as comments, so that they can be pasted along with the block
        console.say(f"#   mla-adapt POLICY OUT.onnx --agent {as_argument(folder)} {choice}")
        return
    for label, each in shown:
        console.say(f"Behavior {quoted(label)}: {each.summary()}{'' if each.complete else ', incomplete'}")
        console.say(f"  {_files(each)}")
        console.say(f"  mla-adapt agent {as_argument(folder)} {_choice(label)}\n")
    console.say("Run one of these commands to see the sensors of that behavior.")


def _choice(label: str) -> str:
    return f"--behavior{'=' if label.startswith('-') else ' '}{as_argument(label)}"


def _files(behavior: Behavior) -> str:
    first, *others = behavior.files
    return f"in {plain(first)}" + (f" and {counted(len(others), 'other file')}" if others else "")


def _show_all(shown: Sequence[tuple[str, Behavior]]) -> None:
    for index, (label, each) in enumerate(shown):
        if index:
            console.say()
        _show(label, each)
    if len(shown) > 1:
        console.say(f"\n# Choose with --behavior: {', '.join(quoted(label) for label, _ in shown)}")


def _show(label: str, behavior: Behavior) -> None:
    console.say(f"Behavior {quoted(label)}{_users(behavior)}{'' if behavior.complete else ', incomplete'}")
    if behavior.files:
        console.say(f"  {_files(behavior)}")
    rows = [(sensor_name(i), sensor.name, str(list(sensor.shape))) for i, sensor in enumerate(behavior.sensors)]
    console.say_table([("input", "sensor", "shape"), *rows] if rows else [("no sensors",)])
    branches = f"discrete branches {list(behavior.branches)}" if behavior.branches else "no discrete branches"
    console.say(f"  actions: {behavior.continuous} continuous, {branches}")
    for line in _pace_lines(behavior.pace) if behavior.pace else ():
        console.say(f"  {line}")
    if behavior.observations:
        console.say(f"  recorded steps read: {len(behavior.observations[0])}")
    if behavior.findings:
        console.say()
        console.say_findings(behavior.findings)
    console.say("\nagent:" + ("" if behavior.complete else "  # incomplete: check these before use"))
    for line in _spec_lines(behavior):
        console.say(f"  {line}")


def _pace_lines(pace: Pace) -> Iterator[str]:
    if any(pace.periods):
        yield f"rate: {pace.rates(pace.periods)}"
        yield from (f"  {doubt}" for doubt in pace.doubts())
    if not all(pace.periods):
        who = "some of the agents have" if any(pace.periods) else "it has"
        yield f"rate: your code decides, since {who} no Decision Requester"


def _spec_lines(behavior: Behavior) -> Iterator[str]:
    """Sizes that a spec would refuse become a comment. To leave out one sensor would renumber those after it."""
    sensors = [list(shape) for shape in behavior.shapes]
    for key, value in (("sensors", sensors), ("continuous", behavior.continuous), ("branches", [*behavior.branches])):
        is_known = bool(sensors) if key == "sensors" else bool(behavior.continuous or behavior.branches)
        if not is_known:
            yield f"# {key}: not known"
            continue
        try:
            Spec.load({"agent": {key: value}})
        except BridgeError as error:
            yield f"# {key}: {value} cannot be used, because {error.problem}"
        else:
            yield f"{key}: {value}"


def _users(behavior: Behavior) -> str:
    if not behavior.agents:
        return ""
    inactive = behavior.agents - behavior.active_agents
    count = counted(behavior.agents, "agent")
    return f" ({count}{f', {inactive} inactive' if inactive else ''}, such as {quoted(behavior.objects[0])})"


def _findings(shown: Sequence[tuple[str, Behavior]]) -> list[Finding]:
    return [
        replace(finding, message=f"{quoted(label)}: {finding.message}") if len(shown) > 1 else finding
        for label, each in shown
        for finding in each.findings
    ]


def _as_dict(behavior: Behavior) -> dict[str, Any]:
    return {
        "name": behavior.name,
        "sensors": [{"name": sensor.name, "shape": list(sensor.shape)} for sensor in behavior.sensors],
        "continuous": behavior.continuous,
        "branches": list(behavior.branches),
        "complete": behavior.complete,
        **({"files": [str(path) for path in behavior.files]} if behavior.files else {}),
        **({"decisions": _pace_data(behavior.pace)} if behavior.pace and any(behavior.pace.periods) else {}),
    }


def _pace_data(pace: Pace) -> list[dict[str, Any]]:
    timings = (Timing(pace.timestep, period) for period in pace.periods if period)
    return [{"rate": round(x.rate, 6), **x._asdict(), "certain": not any(pace.doubts())} for x in timings]
