"""Import torch, or a library that needs it, and say how to install it if it is missing."""

from __future__ import annotations

import importlib

from ...errors import MissingExtraError, ModelError
from ...text import reason

_CPU_TORCH = "On Linux, install a CPU build of torch first, or pip will fetch several gigabytes of CUDA libraries."


def require(package: str, task: str, extra: str) -> None:
    try:
        importlib.import_module(package)
    except ModuleNotFoundError as error:
        raise MissingExtraError(task, (error.name or package).replace("_", "-"), extra, _CPU_TORCH) from None
    except Exception as error:
        raise ModelError(
            f"{package} is installed, but cannot be imported: {reason(error)}.", fix="Reinstall it."
        ) from None
