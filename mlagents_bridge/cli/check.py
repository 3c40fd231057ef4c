"""Find out whether Unity can play a model, without opening Unity.

MODEL can be any ONNX file. An error means that the model will fail in Play mode. A warning means that it may fail.
The exit status is 1 if there is an error.

  mla-adapt check Ball.onnx
  mla-adapt check Ball.onnx --agent Assets/Ball.prefab --target 2.0.1
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from ..report import Report
from ..text import counted, plain
from . import add_agent_options, console


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the ONNX file to check")
    add_agent_options(parser)
    parser.add_argument(
        "--target", metavar="T", help="your ML-Agents version, such as 2.0.1 or 4.0; or any, barracuda or sentis"
    )
    parser.add_argument("--json", action="store_true", help="print the findings as one JSON object")
    parser.add_argument(
        "--decisions", action="store_true", help="as --json, with the decisions that the Unity package's test replays"
    )


def run(args: argparse.Namespace) -> int:
    from .. import check
    from ..lint.verdict import worth_showing
    from ..unity.engines import played_versions

    verdict = check(args.model, args.spec, agent=args.agent, behavior=args.behavior, target=args.target)
    if args.decisions:
        return _say_decisions(Path(args.model), verdict)
    if args.json:
        console.say_json(verdict.to_dict())
    else:
        findings = worth_showing(verdict)
        console.say_findings(findings)
        levels = [finding.level for finding in findings]
        counts = [
            counted(levels.count(each), each) if each in levels else f"no {each}s" for each in ("error", "warning")
        ]
        console.say(f"{plain(args.model)}: {', '.join(counts)}. Checked for {', '.join(verdict.engines)}.")
        if verdict.ok:
            console.say(played_versions(verdict.target))
    return 0 if verdict.ok else 1


def _say_decisions(model: Path, verdict: Report) -> int:
    """A model with errors gets its decisions too, since the user's engine has the last word."""
    from ..playing.device_decisions import device_decisions

    decisions, findings = device_decisions(model)
    verdict = replace(verdict, findings=(*verdict.findings, *findings))
    console.say_json({**verdict.to_dict(), "decisions": decisions})
    return 0 if verdict.ok else 1
