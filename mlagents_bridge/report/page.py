"""The report of `adapt` as one web page, which has no scripts and loads nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from importlib import resources
from xml.etree.ElementTree import Element, tostring

from ..text import plain
from . import AdaptReport, Finding, wording
from .markup import tag
from .plots import Series, plots
from .wiring import Wire


def page(report: AdaptReport, series: Series | None) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content="default-src 'none'; style-src 'unsafe-inline'"),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", plain(f"{report.out}: mla-adapt")),
        tag("style", resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")),
    )
    body = tag("body", *_sections(report, series))
    return "<!DOCTYPE html>\n" + tostring(tag("html", head, body, lang="en"), "unicode", "html") + "\n"


def _sections(report: AdaptReport, series: Series | None) -> Iterator[Element]:
    findings = wording.other_findings(report)
    yield tag("h1", wording.headline(report))
    yield from _findings(finding for finding in findings if finding.level != "note")
    columns = (
        tag("section", tag("h2", title), tag("ul", *(tag("li", item) for item in items)))
        for title, items in wording.overview(report)
    )
    yield tag("div.overview", *columns)
    yield tag("h2", "From sensors to actions")
    yield _diagram(report)
    yield from (tag("p.aside", sentence) for sentence in wording.unused(report))
    yield tag("h2", "Behavior Parameters")
    yield tag("table", *(tag("tr", tag("th", name), tag("td", value)) for name, value in wording.settings(report)))
    if notes := [finding for finding in findings if finding.level == "note"]:
        yield tag("h2", "Notes")
        yield from _findings(notes)
    if series:
        yield tag("h2", "Actions against the recording")
        yield from plots(series, report.continuous)


def _findings(findings: Iterable[Finding]) -> Iterator[Element]:
    for finding in findings:
        yield tag(
            f"div.finding.{finding.level}", tag("b", f"{finding.level} [{finding.code}]"), tag("p", finding.message)
        )


def _diagram(report: AdaptReport) -> Element:
    inputs, outputs = report._wiring
    before = (_chain(wire, "sensor", tag("div.box.port", target)) for target, wire in inputs)
    after = (_chain(wire, "port", tag("div.box.action", target)) for target, wire in outputs)
    network = tag("div.box.network", "Network")
    return tag("div.diagram", tag("div.side", *before), network, tag("div.side", *after))


def _chain(wire: Wire, kind: str, *end: Element) -> Element:
    """A row of boxes with arrows between them. Joined parts are rows of their own, inside a bracket."""
    if isinstance(wire.source, str):
        start = tag(f"div.box.{kind}", wire.source)
    else:
        start = tag("div.parts", *(_chain(part, kind) for part in wire.source))
    steps = [tag("ol.box.steps", *(tag("li", step) for step in wire.steps))] if wire.steps else []
    boxes = [box for each in (start, *steps) for box in (each, tag("div.arrow"))]
    return tag("div.chain", *boxes, *end)
