"""Turn a policy trained outside Unity into one ONNX file that ML-Agents plays correctly.

The names in `__all__` are the public interface. Everything else may change between releases.
They are imported on first use, so that `mla-adapt --help` needs no numpy.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .errors import BridgeError
from .version import __version__

if TYPE_CHECKING:
    from .pipeline.adapting import adapt
    from .pipeline.checking import check
    from .playing import play, record
    from .playing.recorder import Recorder
    from .playing.scores import PlayReport
    from .report import AdaptReport, Finding, Report
    from .spec.model import Spec

_HOMES = {
    "adapt": "pipeline.adapting",
    "check": "pipeline.checking",
    "play": "playing",
    "record": "playing",
    "Recorder": "playing.recorder",
    "Spec": "spec.model",
    "Report": "report",
    "AdaptReport": "report",
    "PlayReport": "playing.scores",
    "Finding": "report",
}

__all__ = [
    "AdaptReport",
    "BridgeError",
    "Finding",
    "PlayReport",
    "Recorder",
    "Report",
    "Spec",
    "__version__",
    "adapt",
    "check",
    "play",
    "record",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
