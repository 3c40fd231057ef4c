"""Read and write the keys `rate` and `slots`, which describe a model and leave its network as it is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from .. import limits
from ..errors import LimitError
from ..unity.contract import sensor_index
from ..unity.description import CONTINUOUS, DISCRETE, RATES, Slot
from .tree import Entry, shown, suggest

_TENSORS = {"continuous": CONTINUOUS, "branches": DISCRETE}


def read_rate(node: Entry) -> float:
    least, most = RATES
    if not node.numeric or not least <= (rate := node.number("rate")) <= most:
        fix = "For a decision every 0.02 seconds, write rate: 50."
        raise node.expected("rate", f"the number of decisions a second, from {least:g} to {most:,g}", fix)
    return rate


def read_slots(node: Entry) -> tuple[Slot, ...]:
    slots: list[Slot] = []
    for key, entry in node.entries("slots", "{obs_0: [position: 3, speed]}").items():
        if sensor_index(key) is None and key not in _TENSORS:
            raise entry.refuse(f"{shown(key)} is not a key of slots.", suggest(key, ("obs_0", "obs_1", *_TENSORS)))
        if not entry.null:
            slots += _slots_of(key, entry)
        if len(slots) > limits.SLOTS:
            problem = f"the spec has more than {limits.SLOTS:,} slots, which is the limit."
            raise LimitError(problem, place=entry.place, fix="Give one name to several values, as in rays: 100.")
    return tuple(slots)


def _slots_of(key: str, node: Entry) -> Iterator[Slot]:
    start, names = 0, set()
    for entry in node.several():
        for name, size in _sizes(key, entry):
            if name in names:
                raise entry.refuse(f"slots.{key} has the name {shown(name)} twice.", "Give each slot its own name.")
            if key == "branches" and size != 1:
                fix = "Write only the names here, as in [move, jump]. Their sizes go under agent.branches."
                raise entry.refuse(f"the branch {shown(name)} has a size.", fix)
            yield Slot(_TENSORS.get(key, key), start, size, name)
            start += size
            names.add(name)


def _sizes(key: str, entry: Entry) -> list[tuple[str, int]]:
    if isinstance(entry.value, dict):
        return [(name, size.whole(f"the size of {shown(name)}", 1)) for name, size in entry.value.items()]
    what = "a name, or a name with a size, such as position: 3"
    name = entry.text(f"an entry of slots.{key}", what)
    if entry.bare and (entry.numeric or ":" in name):
        raise entry.expected(f"an entry of slots.{key}", what, "Write a colon and a space between the two.")
    return [(name, 1)]


def slots_data(slots: Sequence[Slot]) -> dict[str, list[Any]]:
    """The value of the key `slots`."""
    keys, data = {tensor: key for key, tensor in _TENSORS.items()}, dict[str, list[Any]]()
    for slot in slots:
        is_plain = slot.size == 1 and slot.name.isidentifier()
        data.setdefault(keys.get(slot.tensor, slot.tensor), []).append(
            slot.name if is_plain else {slot.name: slot.size}
        )
    return data
