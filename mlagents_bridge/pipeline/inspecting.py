"""What a policy is, as a spec to save and edit."""

from __future__ import annotations

from pathlib import Path

from ..inference.describe import describe
from ..inference.resolve import Resolver
from ..sources.reading import read_source
from ..text import plain
from .options import Options


def inspect(path: Path, options: Options) -> str:
    spec = options.attempts()[-1 if options.behavior and not options.behavior.complete else 0]
    source = read_source(path, spec)
    resolver = Resolver(source, spec)
    knows_actions = (resolver.given.continuous, resolver.given.discrete) != (spec.continuous, spec.discrete)
    title = f"{plain(path.name)}: {plain(source.description)}"
    findings = (*options.findings, *source.findings)
    return describe(resolver, title, findings, spec if knows_actions else None)
