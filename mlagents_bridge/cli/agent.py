"""Show a Unity agent's sensors, in the order that a model gets them, and its actions.

FILE is a prefab, a scene, a .demo recording, or a model that works on the agent.
--build and --editor ask the running game, so they also show the sensors and actions that your scripts add.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..agents.behavior import Behavior
from ..agents.reading import labels, read_behaviors, select_behaviors
from ..report import Finding, Report
from ..text import counted, quoted
from ..unity.contract import sensor_name
from . import console, number


def configure(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("file", metavar="FILE", nargs="?", type=Path, help="a .prefab, .unity, .demo or .onnx file")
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
    shown = [(label, each) for label, each in zip(labels(behaviors), behaviors, strict=True) if id(each) in chosen]
    if args.json:
        report = Report(tuple(_findings(shown)))
        console.say_json({**report.to_dict(), "behaviors": [_as_dict(each) for _, each in shown]})
        return 0
    for index, (label, each) in enumerate(shown):
        if index:
            console.say()
        _show(label, each)
    if len(shown) > 1:
        console.say(f"\nChoose with --behavior: {', '.join(quoted(label) for label, _ in shown)}")
    return 0


def _ask_unity(args: argparse.Namespace) -> tuple[Behavior, ...]:
    from ..agents.live import read_live_behaviors

    def prompt(port: int) -> None:
        console.say(f"Press Play in the Unity Editor. Waiting up to {args.timeout:g} s on port {port}.", sys.stderr)

    return read_live_behaviors(args.build, args.timeout, args.port, prompt if args.editor else None)


def _show(label: str, behavior: Behavior) -> None:
    console.say(f"Behavior {quoted(label)}{_users(behavior)}{'' if behavior.complete else ', incomplete'}")
    rows = [(sensor_name(i), sensor.name, str(list(sensor.shape))) for i, sensor in enumerate(behavior.sensors)]
    console.say_table([("input", "sensor", "shape"), *rows] if rows else [("no sensors",)])
    branches = f"discrete branches {list(behavior.branches)}" if behavior.branches else "no discrete branches"
    console.say(f"  actions: {behavior.continuous} continuous, {branches}")
    if behavior.observations:
        console.say(f"  recorded steps read: {len(behavior.observations[0])}")
    if behavior.findings:
        console.say()
        console.say_findings(behavior.findings)
    console.say("\nagent:" + ("" if behavior.complete else "  # incomplete: check these before use"))
    console.say(f"  sensors: {[list(shape) for shape in behavior.shapes]}")
    console.say(f"  continuous: {behavior.continuous}")
    console.say(f"  branches: {list(behavior.branches)}")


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
    }
