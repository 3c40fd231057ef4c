"""The engines' recorded verdicts, in one form."""

import json
from typing import NamedTuple

from mlagents_bridge.spec.model import Agent
from mlagents_bridge.unity.engines import engines_of

FAMILIES = ("barracuda", "sentis")


class Record(NamedTuple):
    """`outcomes` has, for each engine, "failed", "warned" (it ran, with a message) or "worked"."""

    name: str
    path: object
    outcomes: dict
    agent: Agent | None = None


def _entries(shared, family, kind):
    folder = shared / "unity" / family / kind
    content = json.loads((folder / "verdicts.json").read_text())
    for name, entry in (content.get(kind) or content["models"]).items():
        results = [value for key, value in entry.items() if key.startswith(("ml-agents-", "mla-")) or key[0].isdigit()]
        yield name, folder / f"{name}.onnx", entry, dict(zip(engines_of(family), results, strict=True))


def probes(shared, family):
    for name, path, _, results in _entries(shared, family, "probes"):
        yield Record(name, path, {engine: _probe_outcome(result) for engine, result in results.items()})


def wrappers(shared, family):
    outcome = _barracuda_outcome if family == "barracuda" else _sentis_outcome
    for name, path, entry, results in _entries(shared, family, "wrappers"):
        sensors = tuple((s["shape"][0] * s.get("stack", 1), *s["shape"][1:]) for s in entry["sensors"])
        agent = Agent(sensors, entry["continuous"], tuple(entry["branches"]))
        yield Record(name, path, {engine: outcome(result) for engine, result in results.items()}, agent)


def _probe_outcome(result):
    if result["status"] != "ok":
        return "failed"
    return "warned" if result.get("warning") or result.get("on_cpu_device") else "worked"


def _barracuda_outcome(result):
    if result["status"] not in ("ok", "runs"):
        return "failed"
    return "warned" if result.get("inspector") or result.get("import_warnings") else "worked"


def _sentis_outcome(result):
    runs = result.values()  # with Deterministic Inference on, and off
    if any(r["import_errors"] or r["exception"] or r.get("actions") not in ("match", "sampled") for r in runs):
        return "failed"
    return "warned" if any(r["inspector"] or r.get("console") for r in runs) else "worked"
