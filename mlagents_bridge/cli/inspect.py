"""Describe a policy, as a spec with comments that you can save and edit.

  mla-adapt inspect policy.onnx > policy.yaml

For an adapted model, it also shows the slots, the rate and the steps that are baked in.
A Stable-Baselines3 .zip can run code when it is opened, so open only zips that you trust.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from . import add_agent_options, console


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN", help="an ONNX file or a checkpoint")
    add_agent_options(parser)
    parser.add_argument("--robot", metavar="FILE", help="the robot's MJCF or URDF file, as for adapting")
    parser.add_argument("--json", action="store_true", help="print one JSON object in place of the spec")


def run(args: argparse.Namespace) -> int:
    from ..pipeline.inspecting import inspect, inspect_data
    from ..pipeline.options import read_options

    path, options = Path(args.source), read_options(args.spec, args.agent, args.behavior, robot=args.robot)
    if args.json:
        console.say_json(inspect_data(path, options))
    else:
        console.say(inspect(path, options))
    return 0
