"""Print the tables of docs/performance.md."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from . import large, models, recording, scaling, scene, startup

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "data", type=Path, help="the acceptance data: a folder that has large.py, prefabs/, corpus/ and public/"
)
parser.add_argument(
    "--only",
    action="append",
    choices=["large", "models", "corpus", "startup", "scaling", "memory", "refusals", "recording", "scene"],
)
args = parser.parse_args()

with tempfile.TemporaryDirectory() as folder:
    parts = {
        "large": lambda: large.measure(args.data, Path(folder)),
        "models": lambda: models.against_originals(args.data, Path(folder)),
        "corpus": lambda: models.against_bare_actors(args.data, Path(folder)),
        "startup": lambda: startup.measure(args.data, Path(folder)),
        "scaling": lambda: scaling.growth(args.data, Path(folder)),
        "memory": lambda: scaling.memory(args.data, Path(folder)),
        "refusals": lambda: scaling.refusals(Path(folder)),
        "recording": lambda: recording.measure(Path(folder)),
        "scene": lambda: [["Scene", "Result"], *([name, str(value)] for name, value in scene.measure().items())],
    }
    for name in args.only or parts:
        header, *rows = parts[name]()
        print(
            "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)),
            end="\n\n",
            flush=True,
        )
