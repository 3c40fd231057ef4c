"""Describe a policy, as a spec with comments that you can save and edit.

  mla-adapt inspect policy.onnx > policy.yaml

A Stable-Baselines3 .zip can run code when it is opened, so open only zips that you trust.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from . import add_agent_options, console


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN", help="an ONNX file or a checkpoint")
    add_agent_options(parser)


def run(args: argparse.Namespace) -> int:
    from ..pipeline.inspecting import inspect
    from ..pipeline.options import read_options

    console.say(inspect(Path(args.source), read_options(args.spec, args.agent, args.behavior)))
    return 0
