"""Find the Stable-Baselines3 zip that a policy was exported from, and read its action bounds. No code in it runs."""

from __future__ import annotations

import base64
import contextlib
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import BridgeError
from ..graph.model import Model

_MOST_ZIPS = 4  # a run may leave hundreds in one folder
_ACTION_LAYER = re.compile(r"(action_net|actor\.mu)(\.\d+)?\.weight")


class ZipBounds(NamedTuple):
    path: Path
    low: np.ndarray
    high: np.ndarray
    is_squashed: bool  # predict then stretches -1..1 to the bounds; otherwise it clips


def bounds_beside(export: Path, model: Model, actions: int) -> ZipBounds | None:
    """Only a zip with the export's own weights counts. One that cannot be read shows nothing."""
    with contextlib.suppress(OSError):
        saved = export.stat().st_mtime
        zips = [path for path in export.parent.iterdir() if path.suffix.lower() == ".zip" and path.is_file()]
        zips.sort(key=lambda path: (path.stem != export.stem, abs(path.stat().st_mtime - saved)))
        for path in zips[:_MOST_ZIPS]:
            with contextlib.suppress(BridgeError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
                if found := _bounds(path, model, actions):
                    return found
    return None


def _bounds(path: Path, model: Model, actions: int) -> ZipBounds | None:
    from ..files.archive import Archive  # most exports have no zip beside them
    from ..files.pickles import read_pickle
    from .sb3.saved_file import read_arrays

    with Archive(path) as archive:
        data = json.loads(archive.read("data"))
        space = read_pickle(base64.b64decode(data["action_space"][":serialized:"]), path.name).fields
        low, high = space["low"].ravel(), space["high"].ravel()
        if not len(low) == len(high) == actions or not (low <= high).all():
            return None
        weights = read_arrays(archive.read("policy.pth"), archive)
    layers = [name for name in weights if _ACTION_LAYER.fullmatch(name)]
    if not _holds(model, weights[layers[-1]]):
        return None
    by_default = "n_delta" in data and b"Linear" not in base64.b64decode(data["policy_class"][":serialized:"])  # ARS
    is_squashed = layers[-1].startswith("actor") or data["policy_kwargs"].get("squash_output", by_default) is True
    return ZipBounds(path, low, high, is_squashed)


def _holds(model: Model, weight: Any) -> bool:
    return any(np.array_equal(one, weight) or np.array_equal(one, weight.T) for one in model.constants().values())
