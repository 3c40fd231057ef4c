"""Write the C# script of a Unity agent for an adapted model.

The script has a line for each observation and each action. Adding it to an object sets up Behavior Parameters.
A script that you have edited is never replaced.

  mla-adapt script Car.onnx Assets/CarAgent.cs
"""

from __future__ import annotations

import argparse
from pathlib import Path

from ..text import counted, plain
from . import console


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="an adapted model, or one from ML-Agents' own trainer")
    parser.add_argument("out", metavar="FILE.cs", help="the script to write; its class gets the name of the file")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def run(args: argparse.Namespace) -> int:
    from ..scripting.script_file import write_script

    report = write_script(Path(args.model), args.out)
    if args.json:
        console.say_json(report.to_dict())
        return 0
    steps = ["Add the ML-Agents Bridge package to your project."] * report.is_robot
    if report.unfilled:
        steps.append(f"Open the script, and replace Unfilled with your values in {counted(report.unfilled, 'line')}.")
    if not report.is_robot:
        steps.append("Use the actions in OnActionReceived.")
    steps.append(f"Add {report.class_name} to {'the robot' if report.is_robot else 'an object'} in your scene.")
    steps.append(f"Drag {plain(Path(args.model).name)} onto Model in Behavior Parameters, and press Play.")
    console.say(f"Wrote {plain(report.out)}. Next:")
    console.say("\n".join(f"  {i}. {step}" for i, step in enumerate(steps, 1)))
    console.say_findings(report.findings)
    return 0
