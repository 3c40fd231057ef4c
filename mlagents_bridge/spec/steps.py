"""The steps that lived outside the graph, as data. The compiler and the proof each carry them out their own way."""

from __future__ import annotations

from dataclasses import dataclass, field

# One number for all, one per column (per channel of an image), or one per element.
Numbers = tuple[float, ...]


@dataclass(frozen=True)
class Placed:
    """A part of a spec that remembers where it was written ("ball.yaml:3"), for messages."""

    place: str = field(default="the spec", compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Scale(Placed):
    factor: Numbers


@dataclass(frozen=True)
class Offset(Placed):
    amount: Numbers


@dataclass(frozen=True)
class Clip(Placed):
    low: Numbers
    high: Numbers


@dataclass(frozen=True)
class Rescale(Placed):
    """-1..1 mapped onto low..high."""

    low: Numbers
    high: Numbers


@dataclass(frozen=True)
class Normalize(Placed):
    """(x - mean) / std, limited to +-clip. A variance, an epsilon or a file has been turned into `std` by now."""

    mean: Numbers
    std: Numbers
    clip: float | None = None


@dataclass(frozen=True)
class Reorder(Placed):
    """Column i of the result is column order[i]. Columns may be left out or repeated."""

    order: tuple[int, ...]


@dataclass(frozen=True)
class History(Placed):
    """The last `frames` values, oldest first. `start` is "zeros" or "first"."""

    frames: int
    start: str = "zeros"


@dataclass(frozen=True)
class Simple(Placed):
    """A step with no settings: one of SIMPLE_STEPS."""

    name: str


FUNCTIONS = ("tanh", "sigmoid", "sin")
# barracuda_buffer lays a buffer sensor out as Barracuda delivers it, for a model that was made to undo that.
SIMPLE_STEPS = (*FUNCTIONS, "channels_last", "flip_vertical", "barracuda_buffer")

Step = Scale | Offset | Clip | Rescale | Normalize | Reorder | History | Simple
