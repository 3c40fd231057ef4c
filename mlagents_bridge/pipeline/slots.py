"""Name the values of a model's sensors and actions, from the spec and from what is known anyway."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from ..errors import SpecError
from ..spec.model import Agent, Feed, Selection, Spec
from ..spec.plan import Plan
from ..spec.steps import History, Reorder
from ..text import counted
from ..unity import contract
from ..unity.description import CONTINUOUS, DISCRETE, Slot

EPISODE_START = "episode_start"

_WORDS = re.compile(r"[^\W\d][\w -]{0,79}")  # an exporter's own names have dots, colons or slashes
_SAYS_NOTHING = re.compile(
    r"(obs(ervations?)?|in(puts?)?|tensor|states?|x|args?(_tf)?|(vector|visual)_observation|(stacking|vector)sensor.*)[_\d]*",
    re.I,
)


def tensor_sizes(agent: Agent) -> dict[str, int]:
    """Of all that has slots: the vector sensors, the continuous actions and the branches."""
    vectors = {contract.sensor_name(i): shape[0] for i, shape in enumerate(agent.sensors or ()) if len(shape) == 1}
    sizes = vectors | {CONTINUOUS: agent.continuous or 0, DISCRETE: len(agent.branches or ())}
    return {tensor: size for tensor, size in sizes.items() if size}


def check_slots(spec: Spec, agent: Agent) -> None:
    """Refuse names in the spec that do not add up to the size of what they name."""
    sizes = tensor_sizes(agent)
    for tensor in dict.fromkeys(slot.tensor for slot in spec.slots):
        named, size = sum(slot.size for slot in spec.slots if slot.tensor == tensor), sizes.get(tensor, 0)
        if named == size:
            continue
        key, has = {
            CONTINUOUS: (CONTINUOUS, counted(size, "continuous action")),
            DISCRETE: ("branches", "1 branch" if size == 1 else f"{size} branches"),
        }.get(tensor, (tensor, f"{counted(size, 'value')} in {tensor}" if size else f"no vector sensor {tensor}"))
        fix = f"Make the sizes add up to {size}." if size else f"Remove `{key}` from `slots`."
        raise SpecError(
            f"the sizes under slots.{key} add up to {named}, but the model has {has}.", place=spec.place, fix=fix
        )


def cover(sizes: Mapping[str, int], slots: Iterable[Slot]) -> tuple[Slot, ...]:
    """Slots that hold every value once. Where the given ones overlap, the first wins. The gaps get no name."""
    fitting = [x for x in slots if x.name and 0 <= x.start < x.start + x.size <= sizes.get(x.tensor, 0)]
    return tuple(slot for tensor, size in sizes.items() for slot in _cover(Slot(tensor, 0, size), fitting))


def _cover(whole: Slot, slots: Sequence[Slot]) -> Iterator[Slot]:
    own = [whole, *(slot for slot in reversed(slots) if slot.tensor == whole.tensor)]
    edges = sorted({edge for slot in own for edge in (slot.start, slot.start + slot.size)})
    places, owners = {edge: i for i, edge in enumerate(edges)}, [whole] * (len(edges) - 1)
    for slot in own:
        first, last = places[slot.start], places[slot.start + slot.size]
        owners[first:last] = [slot] * (last - first)
    changes = [i for i in range(len(edges)) if i in (0, len(owners)) or owners[i] != owners[i - 1]]
    for first, last in pairwise(changes):
        yield replace(owners[first], start=edges[first], size=edges[last] - edges[first])


def selected(part: Selection, sizes: Mapping[str, int], name: str = "") -> Slot:
    """The slot is empty if `part` is not of a vector sensor."""
    values = range(sizes.get(part.name, 0))[part.start : part.stop]
    return Slot(part.name, values.start, len(values), name)


def telling(name: str | None) -> str:
    """`name`, or "" if it is one that any sensor or input might have."""
    return name if name and _WORDS.fullmatch(name) and not _SAYS_NOTHING.fullmatch(name) else ""


def known_slots(inputs: Mapping[str, Feed], sizes: Mapping[str, int], sensor_names: Sequence[str]) -> Iterator[Slot]:
    """A slot for what each input takes, and one for each sensor. A whole sensor goes by its name in Unity."""
    taken = [selected(part, sizes, telling(name)) for name, feed in inputs.items() for part in feed.selections()]
    yield from sorted((slot for slot in taken if slot.size < sizes.get(slot.tensor, 0)), key=lambda slot: slot.size)
    for i, name in enumerate(sensor_names):
        yield selected(Selection(contract.sensor_name(i)), sizes, telling(name))
    yield from taken


def carried_slots(earlier: Sequence[Slot], plan: Plan) -> Iterator[Slot]:
    """The slots of an adapted model, where its values are in a model that is built around it."""
    sizes = tensor_sizes(plan.agent)
    for name, feed in plan.inputs.items():
        parts = [selected(part, sizes) for part in feed.parts if isinstance(part, Selection)]
        is_plain = len(parts) == len(feed.parts) and all(part.size for part in parts)
        if is_plain and not any(isinstance(step, (Reorder, History)) for step in feed.then):
            yield from _through([slot for slot in earlier if slot.tensor == name], parts)
    if (head := plan.continuous_head) and head.outputs == (Selection(contract.CONTINUOUS),):
        yield from _reordered([slot for slot in earlier if slot.tensor == CONTINUOUS], head.then)
    if plan.discrete_head and not plan.is_flattened and all(part.whole for part in plan.discrete_head.outputs):
        yield from (slot for slot in earlier if slot.tensor == DISCRETE)


def _through(slots: Sequence[Slot], parts: Sequence[Slot]) -> Iterator[Slot]:
    """`parts` are joined to make the tensor that has `slots`."""
    offset = 0
    for part in parts:
        for slot in slots:
            if offset <= slot.start <= offset + part.size - slot.size:
                yield replace(slot, tensor=part.tensor, start=part.start + slot.start - offset)
        offset += part.size


def _reordered(slots: list[Slot], steps: Sequence[object]) -> list[Slot]:
    """A slot keeps its name if its values stay together and in order."""
    for order in (step.order for step in steps if isinstance(step, Reorder)):
        moved = [(slot, order.index(slot.start)) for slot in slots if slot.start in order and slot.size <= len(order)]
        slots = [
            replace(slot, start=start)
            for slot, start in moved
            if order[start : start + slot.size] == tuple(range(slot.start, slot.start + slot.size))
        ]
    return slots
