"""Follow a shape through a spec's steps, and refuse sizes that do not fit."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence

from .. import limits
from ..errors import LimitError, SpecError
from ..report import Finding, warning
from .model import Feed, Selection
from .steps import FUNCTIONS, Clip, History, Normalize, Numbers, Offset, Reorder, Rescale, Scale, Simple, Step

Shape = tuple[int, ...]


def numbers_of(step: Step) -> list[Numbers]:
    match step:
        case Scale(numbers) | Offset(numbers):
            return [numbers]
        case Clip(first, second) | Rescale(first, second) | Normalize(first, second):
            return [first, second]
    return []


def selected(part: Selection, shape: Shape) -> Shape:
    """The shape of `part`, whose whole tensor has `shape`."""
    if part.whole:
        return shape
    size = math.prod(shape)
    taken = len(range(size)[part.start : part.stop])
    if not taken or any(abs(end or 0) > size for end in (part.start, part.stop)):
        fix = f"Count from 0, and remember that the end is left out. All the values are [0:{size}]."
        raise SpecError(f"{part} does not fit, because there are {size} values.", place=part.place, fix=fix)
    return (taken,)


def feed_shape(feed: Feed, shape_of: Callable[[Selection], Shape], findings: list[Finding] | None = None) -> Shape:
    """What a feed gives, from the shape of each source."""
    shapes = [
        feed_shape(p, shape_of, findings) if isinstance(p, Feed) else selected(p, shape_of(p)) for p in feed.parts
    ]
    shapes = shapes or [(len(feed.constant or ()),)]
    return after_steps(shapes[0] if len(shapes) == 1 else (sum(map(math.prod, shapes)),), feed.then, findings)


def after_steps(shape: Shape, steps: Sequence[Step], findings: list[Finding] | None = None) -> Shape:
    """`findings` gets a warning for each step that fits, but looks mistyped."""
    columns = 0 if len(shape) == 3 else -1  # the axis of an image's channels, or of columns
    for step in steps:
        sizes = list(shape)
        for numbers in numbers_of(step):
            _check_count(step, len(numbers), shape, shape[columns])
        if isinstance(step, Reorder):
            _check_order(step, shape[columns], [] if findings is None else findings)
            sizes[columns] = len(step.order)
        elif isinstance(step, History):
            sizes[0 if len(shape) == 2 else columns] *= step.frames
        elif isinstance(step, Simple) and step.name not in FUNCTIONS:
            _check_layout(step, shape, columns)
            if step.name == "channels_last":
                sizes, columns = [*shape[1:], shape[0]], -1
        shape = tuple(sizes)
        if math.prod(shape) > limits.OBSERVED_VALUES:
            problem = f"this step gives the shape {list(shape)}, and the limit is {limits.OBSERVED_VALUES:,} values."
            raise LimitError(problem, place=step.place, fix="Check the step's numbers.")
    return shape


def before_steps(shape: Shape, steps: Sequence[Step]) -> Shape | None:
    """The shape that the steps turn into `shape`, or None if they hide it."""
    sizes = list(shape)
    last = len(shape) == 3 and Simple("channels_last") in steps
    for step in reversed(steps):
        columns = 0 if len(sizes) > 1 and not last else -1
        if step == Simple("channels_last"):
            if len(sizes) != 3:
                return None
            sizes, last = [sizes[2], *sizes[:2]], False
        elif isinstance(step, History):
            if sizes[columns] % step.frames:
                return None
            sizes[columns] //= step.frames
        elif isinstance(step, Reorder) and sorted(step.order) != list(range(len(step.order))):
            return None
    return tuple(sizes)


def fits(value: Shape, wanted: Shape) -> bool:
    """Whether `value` may be reshaped to `wanted`: one side is flat, or they differ by axes of size 1."""
    a, b = ([size for size in shape if size != 1] for shape in (value, wanted))
    return math.prod(a) == math.prod(b) and (a == b or min(len(a), len(b)) <= 1)


def _check_count(step: Step, count: int, shape: Shape, columns: int) -> None:
    if count not in (1, columns, math.prod(shape)):
        unit = "channel" if len(shape) == 3 else "column"
        problem = f"{type(step).__name__.lower()} has {count} numbers, but it acts on {columns} {unit}s."
        raise SpecError(problem, place=step.place, fix=f"Give one number, or one for each {unit}.")


def _check_order(step: Reorder, columns: int, findings: list[Finding]) -> None:
    if max(step.order) >= columns:
        problem = f"reorder asks for column {max(step.order)}, but there are {columns}."
        raise SpecError(problem, place=step.place, fix=f"Use the numbers 0 to {columns - 1}.")
    counts = Counter(step.order)
    if len(counts) < min(len(step.order), columns):
        missing = next(column for column in range(columns) if column not in counts)
        problem = f"reorder repeats column {counts.most_common(1)[0][0]}, and leaves out column {missing}."
        fix = "Check the list for a typing error."
        findings.append(warning("reorder-repeats", problem, place=step.place, fix=fix))


def _check_layout(step: Simple, shape: Shape, columns: int) -> None:
    rank, needs = (
        (2, "a buffer [rows, size]") if step.name == "barracuda_buffer" else (3, "an image [channels, height, width]")
    )
    if len(shape) != rank:
        fix = "Give the sensor's shape in `agent.sensors`, and put the step on that sensor alone."
        raise SpecError(f"{step.name} needs {needs}, but acts on {list(shape)}.", place=step.place, fix=fix)
    if step.name == "channels_last" and columns != 0:
        raise SpecError("channels_last is given twice.", place=step.place, fix="Remove one.")
