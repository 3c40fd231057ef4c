"""The agent's sensors, where the spec leaves them out and the module or file shows them."""

from __future__ import annotations

import itertools
from collections import defaultdict
from typing import Any

import torch

from ...errors import LimitError, SpecError
from ...spec.model import Spec
from ...spec.shapes import Shape
from ...text import quoted
from ..source import Notes
from .attributes import Snapshot
from .calling import required
from .program import Program
from .pt2_program import shown_shape

_ALWAYS_TRIED = 512  # every width up to this one is tried, and above it those that the weights suggest
_MOST_SIZES = 24


def own_sensors(saved: Snapshot, spec: Spec, name: str, notes: Notes) -> tuple[Shape, ...]:
    module = saved.module
    width = None if spec.inputs or spec.gym_wrapper else _width(saved, spec)
    if width is None and isinstance(module, Program):
        takes = [f"{quoted(key)} {', '.join(map(shown_shape, shapes))}" for key, shapes in module.input_shapes.items()]
        found = f" It was exported for {'; '.join(takes)}." if takes else ""
        fix = "Give them in the spec, as in `agent: {sensors: [[8], [3, 84, 84]]}`, or pass --agent with the prefab."
        raise SpecError(f"{name} does not show which sensors the agent has.{found}", place=name, fix=fix)
    if width is None:
        fix = 'Give the agent\'s sensors, as in spec={"agent": {"sensors": [[8]]}}, or pass agent= with its prefab.'
        raise SpecError(f"{name} does not say what it takes.", place=name, fix=fix)
    problem = f"{name} takes {width} values, so the agent is assumed to have one such sensor."
    notes.note("assumed", problem, place=name, fix="If it has several sensors, give them in `agent.sensors`.")
    return ((width,),)


def _width(saved: Snapshot, spec: Spec) -> int | None:
    first = module = saved.module
    if not isinstance(module, Program):  # only a plain stack of layers is sure to hand its input to its first
        while type(first) is torch.nn.Sequential and len(first):
            first = first[0]
        return first.in_features if type(first) is torch.nn.Linear else None
    free = [key for key in required(module) if key not in spec.memory]
    if len(free) != 1:
        return None
    if shapes := module.input_shapes.get(free[0]):
        return shapes[0][-1] or None if len(shapes) == 1 and len(shapes[0]) in (1, 2) else None
    return _only_width_that_runs(saved)


def _only_width_that_runs(saved: Snapshot) -> int | None:
    """TorchScript records no shapes. A module that takes only a slice of its input runs on many, and shows none."""
    sizes = list(dict.fromkeys(size for tensor in saved.module.tensors() for size in tensor.shape))[:_MOST_SIZES]
    pairs = list(itertools.product(filter(None, sizes), repeat=2))
    likely = {*sizes, *(a + b for a, b in pairs), *(a - b for a, b in pairs), *(a // b for a, b in pairs)}
    widths = sorted(width for width in likely.union(range(_ALWAYS_TRIED + 1)) if 1 < width < 2**20)
    found = list(itertools.islice((width for width in widths if _runs(saved, width)), 2))
    if not found:  # tried last, since one value is broadcast to fit any normaliser
        found = [1] if any(tensor.shape[1:] == (1,) for tensor in saved.module.tensors()) and _runs(saved, 1) else []
    is_only = len(found) == 1 and not _runs(saved, found[0] + 1) and not _runs(saved, 2 * found[0])
    return found[0] if is_only else None


def _runs(saved: Snapshot, width: int) -> bool:
    example = torch.ones(1, width)
    keyed: dict[str, Any] = defaultdict(lambda: example)
    try:
        saved.module(keyed if saved.module.takes_dictionary else example)
    except LimitError:
        raise
    except Exception:
        return False
    finally:
        saved.rebind()
    return len(keyed) <= 1
