"""What large policies cost once they are adapted, beside their sources. Making them needs torch."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from mlagents_bridge import Spec, adapt

from .models import Player, time_ratios

POLICIES = (
    "mobilenet2-224",
    "convnext-64",
    "embedding-50000",
    "unet-nearest-64",
    "unet-bilinear-64",
    "entities-100",
    "decision-transformer-20",
)
AGENTS = 4


def make_policies(data: Path, scratch: Path, names: Sequence[str]) -> list[tuple[Path, Path]]:
    """The ONNX file and the spec of each."""
    subprocess.run([sys.executable, data / "large.py", scratch, *names], check=True, stdout=subprocess.DEVNULL)
    return [(scratch / name / "policy.onnx", scratch / name / "spec.yaml") for name in names]


def measure(data: Path, scratch: Path) -> list[list[str]]:
    rows = [["Policy", "Time, `sentis`", "Size, `sentis`", "Time, `any`", "Size, `any`"]]
    for name, (source, spec_file) in zip(POLICIES, make_policies(data, scratch, POLICIES), strict=True):
        spec = Spec.load(spec_file)
        has_buffer = any(len(shape) == 2 for shape in spec.agent.sensors or ())  # which `any` refuses
        results = {target: scratch / f"{target}.onnx" for target in ("sentis", "barracuda" if has_buffer else "any")}
        for target, path in results.items():
            adapt(source, path, spec, target=target)
        times = time_ratios([Player(path, AGENTS) for path in (source, *results.values())])
        sizes = [path.stat().st_size / source.stat().st_size for path in results.values()]
        cells = [f"{ratio:.2f}" for pair in zip(times, sizes, strict=True) for ratio in pair]
        rows.append([name + " (`barracuda` in place of `any`)" * has_buffer, *cells])
    return rows
