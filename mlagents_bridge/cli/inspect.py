"""Print what a policy is, as a commented spec that is ready to save and edit.

  mla-adapt inspect policy.onnx > policy.yaml

Opening a Stable-Baselines3 .zip runs the pickles in it, so open only zips that you trust.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from . import console
from .options import add_agent_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN", help="an ONNX file or a checkpoint")
    add_agent_options(parser)


def run(args: argparse.Namespace) -> int:
    from ..pipeline.inspecting import inspect
    from ..pipeline.options import read_options

    console.say(inspect(Path(args.source), read_options(args.spec, args.agent, args.behavior)))
    return 0
