"""Measure a whole process."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

ADAPT = (sys.executable, "-m", "mlagents_bridge")

# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_MEASURE = """
import os, resource, sys, time
if cap := int(sys.argv.pop(1)):
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
start = time.perf_counter()
pid = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:])
_, status, usage = os.wait4(pid, 0)
print(status, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float  # by the wall clock
    megabytes: float  # peak resident memory
    cpu_seconds: float
    output: str


def cost(command: Sequence[object], cap: int = 0, fails: bool = False) -> Cost:
    """`cap` limits the address space, in bytes. `fails` says which way the command must end."""
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, str(cap), *map(str, command)], capture_output=True, text=True, check=True
    )
    status, seconds, cpu, peak = done.stdout.splitlines()[-1].split()
    if bool(int(status)) != fails:
        raise RuntimeError(f"{command} ended with status {status}: {done.stderr}")
    return Cost(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6, float(cpu), done.stdout)
