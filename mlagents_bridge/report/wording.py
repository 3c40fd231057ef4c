"""The report of `adapt` in words. The terminal and the HTML page show the same ones."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..text import counted, plain, quoted
from .wiring import rows

if TYPE_CHECKING:
    from . import AdaptReport, Finding

_SENSOR_BY_RANK = {1: "vector of {0}", 2: "buffer, {0} rows of {1}", 3: "image, width {2}, height {1}, {0} channels"}


def report_text(report: AdaptReport) -> str:
    lines = [headline(report), ""]
    for title, items in overview(report):
        lines += [title, *(f"  - {plain(item)}" for item in items)]
    lines += ["", "Wiring", *table([("From", "Steps", "To"), *rows(report._wiring)])]
    lines += [f"  {plain(sentence)}" for sentence in unused(report)]
    lines += ["", "Behavior Parameters", *table(settings(report))]
    if rest := other_findings(report):
        lines += ["", *map(finding_text, rest)]
    return "\n".join(lines)


def headline(report: AdaptReport) -> str:
    if not report.ok:
        return plain(f"{report.out} was not written (source: {report.source}).")
    return plain(f"Wrote {report.out} for {report._releases or report.target} (source: {report.source}).")


def overview(report: AdaptReport) -> list[tuple[str, Sequence[str]]]:
    """What a reader must know before trusting the model: three titles, each with its sentences."""
    against = {
        "network": "the network alone",
        "predict": "the framework's own predict",
        "recording": "a recording",
    }[report.checked_against]
    return [
        (f"Checked against {against}", [*_checks(report), *filter(None, [report._played])]),
        ("Baked in", report.baked_in or ["Nothing was added to the network."]),
        ("Assumed", report.assumed or ["Only that the scene gives the observations of training, at the same rate."]),
    ]


def _checks(report: AdaptReport) -> list[str]:
    def agree(error: float, tolerance: float) -> str:
        return f" (largest error {error:.1e}, tolerance {tolerance:.0e})" if report.continuous else ""

    decisions = counted(report.decisions_compared, "test decision")
    tested = f"The model acts like the source in {decisions}{agree(report.largest_error, report.tolerance)}."
    left_out = [f"It was not compared in {count} more, because {why}." for why, count in report.left_out.items()]
    if not (recording := report.recording):
        return [tested, *left_out, "To check what training did around the network, add --against RECORDING."]
    recorded = f"{counted(recording['decisions'], 'decision')} of {recording['name']}"
    repeats = f"The model repeats the {recorded}{agree(recording['largest_error'], recording['tolerance'])}."
    if any(finding.code == "recording-mismatch" for finding in report.findings):
        repeats = f"The model does not repeat the {recorded}."
    return [repeats, tested, *left_out]


def unused(report: AdaptReport) -> list[str]:
    outputs = [
        quoted(name) + (f" ({role})" if role not in (None, name) else "")
        for name, role in report.dropped_outputs.items()
    ]
    kinds = (("inputs", [*map(quoted, report.dropped_inputs)]), ("outputs", outputs))
    return [f"Unused {kind}: {', '.join(names)}" for kind, names in kinds if names]


def settings(report: AdaptReport) -> list[tuple[str, str]]:
    """What to enter in Behavior Parameters."""
    sensors = []
    for i, sensor in enumerate(report.sensors):
        shape, name = sensor["shape"], f" {sensor['name']}" if sensor["name"] not in (None, f"obs_{i}") else ""
        if len(report.sensors) == len(shape) == 1 and not name:
            sensors.append(("Space Size", f"{shape[0]} (obs_0, with Stacked Vectors 1)"))
        else:
            sensors.append((f"Sensor obs_{i}{name}", _SENSOR_BY_RANK[len(shape)].format(*shape)))
    sizes = f", of sizes {', '.join(map(str, report.branches))}" if report.branches else ""
    switch = (
        "off samples actions; on is greedy (from ML-Agents 2.1)" if report.samples else "either: the model is greedy"
    )
    return [
        *sensors,
        ("Continuous Actions", str(report.continuous)),
        ("Discrete Branches", f"{len(report.branches)}{sizes}"),
        ("Deterministic Inference", switch),
        *([("Decisions", report._rate)] if report._rate else []),
    ]


def other_findings(report: AdaptReport) -> list[Finding]:
    """Those that the overview does not show."""
    shown = {*report.baked_in, *report.assumed}
    return by_level(finding for finding in report.findings if finding.message not in shown)


def by_level(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: ("error", "warning", "note").index(finding.level))


def finding_text(finding: Finding) -> str:
    return f"{finding.level} [{finding.code}]: " + "\n  ".join(map(plain, finding.message.split("\n")))


def table(cells: Sequence[Sequence[str]]) -> list[str]:
    safe = [[plain(cell) for cell in row] for row in cells]
    widths = [max(map(len, column)) for column in zip(*safe, strict=True)]
    return [
        "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in safe
    ]
