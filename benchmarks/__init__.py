"""The figures in docs/performance.md. Run `python -m benchmarks --help` from the root of the repository."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
