"""Print the tables of docs/performance.md."""

from __future__ import annotations

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import large, models, recording, scaling, scene, startup

PARTS: dict[str, Callable[[Path, Path], list[list[str]]]] = {  # each takes the data and an empty folder
    "large": large.measure,
    "models": models.against_originals,
    "corpus": models.against_bare_actors,
    "startup": startup.measure,
    "scaling": scaling.growth,
    "memory": scaling.memory,
    "refusals": lambda _, scratch: scaling.refusals(scratch),
    "recording": lambda _, scratch: recording.measure(scratch),
    "scene": lambda *_: [["Scene", "Result"], *([name, str(value)] for name, value in scene.measure().items())],
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "data",
    type=Path,
    nargs="?",
    default=os.environ.get("MLA_SHARED", "../shared"),
    help="the acceptance data: a folder that has large.py, prefabs/, corpus/ and public/ (default: as in .ci/run)",
)
parser.add_argument("--only", action="append", choices=list(PARTS))
args = parser.parse_args()

for name in args.only or PARTS:
    with tempfile.TemporaryDirectory() as folder:
        header, *rows = PARTS[name](args.data.resolve(), Path(folder))
    print(*(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)), "", sep="\n", flush=True)
