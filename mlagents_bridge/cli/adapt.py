"""Turn a policy trained outside Unity into one ONNX file that ML-Agents plays correctly.

The result is compared with the source before it is written. Drag OUT onto the Model field of Behavior Parameters.
A Stable-Baselines3 .zip can run code when it is opened, so open only zips that you trust.

other commands (each has its own --help):
  mla-adapt inspect IN     describe a policy, as a spec that you can save and edit
  mla-adapt check MODEL    find out whether Unity can play a model, without opening Unity
  mla-adapt agent FILE     show a Unity agent's sensors and actions
  mla-adapt play MODEL     play a model in Gymnasium, a Unity build or the Editor
"""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path

from ..report import AdaptReport
from ..text import plain, quoted
from ..unity.targets import RELEASES, parse_target
from . import add_agent_options, console

_SENSOR_BY_RANK = {1: "vector of {0}", 2: "buffer, {0} rows of {1}", 3: "image, width {2}, height {1}, {0} channels"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="IN", help="an ONNX file, or a Stable-Baselines3, rl_games, rsl_rl or Brax checkpoint"
    )
    parser.add_argument("out", metavar="OUT", help="the .onnx file to write")
    add_agent_options(parser)
    parser.add_argument(
        "--target", metavar="T", help="any (the default), barracuda, sentis, or an ML-Agents package version"
    )
    parser.add_argument(
        "--sample",
        action=argparse.BooleanOptionalAction,
        help="whether to draw random actions from the policy's distribution (default: as the source does)",
    )
    parser.add_argument("--json", action="store_true", help="print the report as one JSON object")


def run(args: argparse.Namespace) -> int:
    from ..pipeline.adapting import run_adapt
    from ..pipeline.options import read_options

    with contextlib.closing(console.ProgressBar()) as progress:
        options = read_options(args.spec, args.agent, args.behavior, args.target, args.sample)
        report = run_adapt(Path(args.source), args.out, options, progress)
    if args.json:
        console.say_json(report.to_dict())
    else:
        _say_report(report)
    return 0


def _say_report(report: AdaptReport) -> None:
    console.say(
        f"Wrote {plain(report.out)} for {RELEASES[parse_target(report.target)]} (source: {plain(report.source)})."
    )
    console.say("\nWiring")
    wiring = [(f"input {quoted(name)}", f"<- {text}") for name, text in report.inputs.items()]
    wiring += [(f"{kind} actions", f"<- {text}") for kind, text in report.actions.items()]
    dropped = [
        f"{name} ({role})" if role not in (None, name) else name for name, role in report.dropped_outputs.items()
    ]
    dropped += [f"input {quoted(name)}" for name in report.dropped_inputs]
    console.say_table([*wiring, *([("dropped", ", ".join(dropped))] if dropped else [])])
    console.say("\nBehavior Parameters")
    console.say_table(_settings(report))
    error = (
        f"largest error {report.largest_error:.1e}, tolerance {report.tolerance:.0e}"
        if report.continuous
        else "all alike"
    )
    console.say(
        f"\nProof: {report.decisions_compared} decisions compared with the source in {report.compared_with}; {error}."
    )
    if report.findings:
        console.say()
        console.say_findings(report.findings)


def _settings(report: AdaptReport) -> list[tuple[str, str]]:
    rows = []
    for i, sensor in enumerate(report.sensors):
        shape, name = sensor["shape"], f" {sensor['name']}" if sensor["name"] not in (None, f"obs_{i}") else ""
        if len(report.sensors) == len(shape) == 1 and not name:
            rows.append(("Space Size", f"{shape[0]} (obs_0, with Stacked Vectors 1)"))
        else:
            rows.append((f"Sensor obs_{i}{name}", _SENSOR_BY_RANK[len(shape)].format(*shape)))
    sizes = f", of sizes {', '.join(map(str, report.branches))}" if report.branches else ""
    switch = (
        "off samples actions; on is greedy (from ML-Agents 2.1)" if report.samples else "either: the model is greedy"
    )
    return [
        *rows,
        ("Continuous Actions", str(report.continuous)),
        ("Discrete Branches", f"{len(report.branches)}{sizes}"),
        ("Deterministic Inference", switch),
    ]
