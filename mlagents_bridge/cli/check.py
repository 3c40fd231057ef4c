"""Say what Unity will make of a model, without opening Unity.

MODEL is any ONNX file, whoever made it. An error will fail in Play mode, and a warning may.
The exit status is 1 if there is an error.

  mla-adapt check Ball.onnx
  mla-adapt check Ball.onnx --agent Assets/Ball.prefab --target 2.0.1
"""

from __future__ import annotations

import argparse

from ..report import Report
from . import console


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the ONNX file to check")
    parser.add_argument("--spec", metavar="SPEC", help="a spec whose agent and target the model must fit")
    parser.add_argument("--agent", metavar="FILE", help="a prefab, scene, .demo or working model with the agent")
    parser.add_argument("--behavior", metavar="NAME", help="which behavior of that file, if it has several")
    parser.add_argument(
        "--target", metavar="T", help="your ML-Agents version, such as 2.0.1 or 4.0; or any, barracuda or sentis"
    )
    parser.add_argument("--json", action="store_true", help="print the findings as one JSON object")


def run(args: argparse.Namespace) -> int:
    from .. import check

    report = check(args.model, args.spec, agent=args.agent, behavior=args.behavior, target=args.target)
    if args.json:
        console.say_json(report.to_dict())
    else:
        console.say_findings(report.findings)
        console.say(_summary(args.model, report))
    return 0 if report.ok else 1


def _summary(model: str, report: Report) -> str:
    levels = [finding.level for finding in report.findings]
    counts = [
        f"{levels.count(level) or 'no'} {level}{'s' * (levels.count(level) != 1)}" for level in ("error", "warning")
    ]
    engines = ", ".join(report.to_dict().get("engines", ()))
    return f"{model}: {', '.join(counts)}. Checked for {engines}."
