"""What a module holds in its attributes, so that a change can be seen and undone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from .program import Program

Place = tuple[Any, ...]  # an attribute's dotted name, then the indices into any lists and dictionaries in it
_OF_EVERY_MODULE = frozenset(vars(torch.nn.Module()))


class Attributes:
    """The module's attributes, with copies of the lists and dictionaries in them as they are now."""

    def __init__(self, module: Any) -> None:
        self._held = [
            (prefix, holder, {key: _rebuilt(value, (key,), {}) for key, value in _own(holder)})
            for prefix, holder in _holders(module)
        ]

    def put(self, values: Mapping[Place, Any]) -> None:
        """Set the attributes that hold these places."""
        names = {place[0] for place in values}
        for prefix, holder, attributes in self._held:
            for key, value in attributes.items():
                if prefix + key in names:
                    holder[key] = _rebuilt(value, (prefix + key,), values)


class Snapshot(Attributes):
    """Also keeps the values of the tensors."""

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.module = module
        self.leaves = self.now()
        self.tensors = {place: leaf.clone() for place, leaf in self.leaves.items() if isinstance(leaf, torch.Tensor)}

    def now(self) -> dict[Place, Any]:
        items = ((prefix, key, value) for prefix, holder, _ in self._held for key, value in _own(holder))
        return {place: leaf for prefix, key, value in items for place, leaf in _leaves(value, (prefix + key,))}

    def changed(self) -> dict[Place, Any]:
        """The tensors and numbers that are no longer as they were."""
        return {place: leaf for place, leaf in self.now().items() if self._differs(place, leaf)}

    def _differs(self, place: Place, leaf: Any) -> bool:
        before = self.leaves.get(place)
        if isinstance(leaf, torch.Tensor):
            return leaf is not before or not same_values(leaf, self.tensors[place])
        return isinstance(leaf, (int, float)) and leaf is not before and (torch.is_tensor(before) or leaf != before)

    def rebind(self) -> None:
        """Undo every assignment. What was written into a tensor stays."""
        for _, holder, before in self._held:
            for key, _value in _own(holder):
                if key not in before:
                    del holder[key]
            holder.update({key: _rebuilt(value, (key,), {}) for key, value in before.items()})

    def restore(self) -> None:
        self.rebind()
        for place, saved in self.tensors.items():
            if not same_values(self.leaves[place], saved):
                self.leaves[place].data = saved.clone()


def same_values(first: Any, second: Any) -> bool:
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    return first.layout != torch.strided or bool(((first == second) | (first != first) & (second != second)).all())


def dotted(place: Place) -> str:
    return ".".join(map(str, place))


def _holders(module: Any) -> Iterator[tuple[str, dict]]:
    if isinstance(module, Program):
        yield "", module.attributes
        return
    for name, part in module.named_modules():
        if not isinstance(part, torch.jit.ScriptModule):
            yield from ((name and f"{name}.", holder) for holder in (vars(part), part._buffers, part._parameters))


def _own(holder: dict) -> list[tuple[str, Any]]:
    return [(key, value) for key, value in holder.items() if key not in _OF_EVERY_MODULE]


def _parts(value: Any, place: Place) -> list[tuple[Any, Any]] | None:
    """None for a leaf. A long or deep container is a log or a setting, and may hold itself."""
    if type(value) not in (list, tuple, dict) or len(value) > 1000 or len(place) > 3:
        return None
    return list(value.items() if isinstance(value, dict) else enumerate(value))


def _leaves(value: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    if (parts := _parts(value, place)) is None:
        yield place, value
    for key, part in parts or ():
        yield from _leaves(part, (*place, key))


def _rebuilt(value: Any, place: Place, values: Mapping[Place, Any]) -> Any:
    """New containers around the same leaves, but for those in `values`."""
    if (parts := _parts(value, place)) is None:
        return values.get(place, value)
    rebuilt = {key: _rebuilt(part, (*place, key), values) for key, part in parts}
    return rebuilt if isinstance(value, dict) else type(value)(rebuilt.values())
