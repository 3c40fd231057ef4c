"""Hold a freshly compiled model against its agent, ML-Agents' contract, the operator whitelist and the core forms.

This runs on every `adapt`, so it only reads the graph, once, and imports nothing of the `check` command.
A finding here is a fault of the compiler, never of the user's files.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from ..graph.model import Model
from ..report import Finding
from ..spec.model import Agent
from ..unity.engines import whitelist
from ..unity.targets import Target
from .core import combined
from .core.forms import follow_forms
from .core.ports import port_faults
from .core.trace import Trace

_SHOWN = 5  # faults of one kind; a slip in the compiler repeats in every layer


def check_result(model: Model, agent: Agent, target: Target) -> list[Finding]:
    """An empty list means that the model keeps every rule. `agent` must be complete."""
    trace = Trace(model)
    faults = {
        "result-file": combined.file_faults(model),
        "result-operator": _foreign_operators(trace, target),
        "result-wiring": combined.wiring_faults(model, trace),
        "result-form": list(follow_forms(trace)),  # run now: the rules below need the shapes that it finds
        "result-guard": combined.missing_guards(trace),
        "result-ending": combined.ending_faults(trace),
        "result-buffer": combined.buffer_faults(trace, target),
        "result-contract": port_faults(model, agent, trace),
    }
    return [Finding("error", code, message) for code, found in faults.items() for message in islice(found, _SHOWN)]


def _foreign_operators(trace: Trace, target: Target) -> Iterator[str]:
    allowed = whitelist(target)
    for node in trace.nodes:
        if node.op not in allowed:
            yield f"{node} is not imported by every engine of the target {target}."
