"""Turn a policy trained outside Unity into one ONNX file that ML-Agents plays correctly.

The result is compared with the source before it is written. Drag OUT onto the Model field of Behavior Parameters.
A Stable-Baselines3 .zip that has classes of its own runs their code, so open only zips that you trust.

other commands (each has its own --help):
  mla-adapt inspect IN     describe a policy, as a spec that you can save and edit
  mla-adapt check MODEL    find out whether Unity can play a model, without opening Unity
  mla-adapt agent FILE     show the sensors and actions of a Unity agent, or of all in a project
  mla-adapt play MODEL     play a model in Gymnasium, a Unity build or the Editor
  mla-adapt script MODEL FILE.cs
                           write the C# script of a Unity agent for a model
"""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path

from . import add_agent_options, console


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="IN", help="an ONNX file, a TorchScript file, a trainer's checkpoint, or a run's folder"
    )
    parser.add_argument("out", metavar="OUT", help="the .onnx file to write")
    add_agent_options(parser)
    parser.add_argument("--robot", metavar="FILE", help="the robot's MJCF or URDF file, for a robot's policy")
    parser.add_argument(
        "--target", metavar="T", help="any (the default), barracuda, sentis, or an ML-Agents package version"
    )
    parser.add_argument(
        "--sample",
        action=argparse.BooleanOptionalAction,
        help="whether to draw random actions from the policy's distribution (default: as the source does)",
    )
    parser.add_argument(
        "--against", metavar="RECORDING", help="an .npz file of decisions from training, which the result must repeat"
    )
    parser.add_argument("--strict", action="store_true", help="write nothing if there is a warning")
    parser.add_argument("--html", metavar="FILE", help="also write the report as a web page, with a diagram and plots")
    parser.add_argument("--json", action="store_true", help="print the report as one JSON object")


def run(args: argparse.Namespace) -> int:
    from ..pipeline.adapting import Checks, run_adapt
    from ..pipeline.options import read_options

    with contextlib.closing(console.ProgressBar()) as progress:
        options = read_options(args.spec, args.agent, args.behavior, args.target, args.sample, args.robot)
        report = run_adapt(Path(args.source), args.out, options, Checks(args.against, args.strict, args.html), progress)
    if args.json:
        console.say_json(report.to_dict())
    else:
        console.say(str(report))
    return 0
