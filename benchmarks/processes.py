"""Measure a whole process."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

ADAPT = (sys.executable, "-m", "mlagents_bridge")

# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_MEASURE = """
import os, sys, time
start = time.perf_counter()
pid = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:])
_, status, usage = os.wait4(pid, 0)
print(status, time.perf_counter() - start, usage.ru_maxrss)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float  # by the wall clock
    megabytes: float  # peak resident memory


def cost(command: Sequence[object]) -> Cost:
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *map(str, command)], capture_output=True, text=True, check=True
    )
    status, seconds, peak = done.stdout.splitlines()[-1].split()
    if int(status):
        raise RuntimeError(f"{command} failed: {done.stderr}")
    return Cost(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6)
