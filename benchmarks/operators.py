"""Where the time goes in the one adapted model that is slower than its original."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path

from mlagents_bridge import adapt

from .models import Player

AGENTS, DECISIONS, SHOWN = 16, 200, 3


def _microseconds(path: Path, scratch: Path) -> Counter[str]:
    """By operator, from onnxruntime's profiler."""
    player = Player(path, AGENTS, profile=scratch / "profile")
    player.seconds(DECISIONS)
    spent: Counter[str] = Counter()
    for event in json.loads(Path(player.session.end_profiling()).read_text()):
        if event["name"].endswith("_kernel_time"):
            spent[event["args"]["op_name"]] += event["dur"]
    return spent


def measure(data: Path, scratch: Path) -> list[list[str]]:
    (original,) = data.glob("prefabs/*/Sorter.onnx")
    adapt(original, scratch / "out.onnx", target="sentis")
    theirs, mine = _microseconds(original, scratch), _microseconds(scratch / "out.onnx", scratch)
    parts = mine.most_common(SHOWN)
    parts.append(("All others", mine.total() - sum(time for _, time in parts)))
    return [
        ["Operator in adapted Sorter", "Time over the original's whole time"],
        *([name, f"{time / theirs.total():.2f}"] for name, time in parts),
    ]
