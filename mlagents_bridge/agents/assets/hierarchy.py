"""The objects of a prefab or scene as a tree.

Instances of a prefab share its nodes, and copy only those that they change. So a scene of thousands of training areas
costs little more than one, and a tree must not be changed once its file is loaded.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ...text import plain, quoted
from .fields import Fields, parse_fields


@dataclass(frozen=True, eq=False)
class Serialized:
    """A component as its own file holds it. `script` is the GUID of its C# class, if it has one."""

    kind: int
    script: str
    text: str
    file: Path

    @cached_property
    def values(self) -> dict[str, str]:
        return parse_fields(self.text)


@dataclass(frozen=True, slots=True)
class Component:
    id: int
    saved: Serialized
    overrides: tuple[tuple[str, str], ...] = ()  # the last for a field wins

    def fields(self, owner: Node) -> Fields:
        place = f"{plain(self.saved.file)}, object {quoted(owner.name)}"
        return Fields(
            {**self.saved.values, **dict(self.overrides)}, place + (" with its overrides" * bool(self.overrides))
        )


@dataclass(frozen=True)
class Gap:
    """A part of the tree that cannot be seen, and the reason."""

    code: str
    message: str
    remedy: str = ""


@dataclass(eq=False, slots=True)
class Node:
    """A GameObject with its Transform.

    Unity gives an object inside an instance the id `source id XOR instance id`. Here the instance id is kept once,
    as the `salt` of the instance's root: an object's id in a file is its own, XOR every salt from the top down to it.
    """

    id: int = 0
    transform: int = 0
    name: str = ""
    active: bool = True
    salt: int = 0
    components: list[Component] = field(default_factory=list)
    children: list[Node] = field(default_factory=list)
    gap: Gap | None = None
    # An object inside an imported model or a missing prefab: its own descendants are not known.
    unplaced: bool = False
    # Such an object, where the instance switches off or removes another that may be above it.
    may_be_off: bool = False

    def copy(self) -> Node:
        # Spelt out, because dataclasses.replace is several times slower and every instance copies a few nodes.
        own = (self.id, self.transform, self.name, self.active, self.salt)
        return Node(*own, list(self.components), list(self.children), self.gap, self.unplaced, self.may_be_off)

    def active_nodes(self) -> Iterator[Node]:
        """What GetComponentsInChildren searches, once this object is active."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(child for child in reversed(node.children) if child.active)


def children_first(root: Node, done: Mapping[Node, object]) -> Iterator[Node]:
    """Each distinct node after its children. The caller adds each to `done`, so a shared one comes only once."""
    pending = [(root, False)]
    while pending:
        node, ready = pending.pop()
        if node in done:
            continue
        if ready or not node.children:
            yield node
        else:
            pending.append((node, True))
            pending += [(child, False) for child in reversed(node.children) if child not in done]


class Prefab:
    """A loaded prefab, in which instances look objects up by id."""

    def __init__(self, root: Node) -> None:
        self.root = root

    @cached_property
    def places(self) -> dict[int, Place]:
        """Where each GameObject, Transform and component is."""
        places = {}
        pending = [Place(self.root, self.root.salt, None, 0)]
        while pending:
            place = pending.pop()
            node, salt = place.node, place.salt
            for number in (node.id, node.transform, *(component.id for component in node.components)):
                places[number ^ salt] = place
            pending.extend(Place(child, salt ^ child.salt, place, i) for i, child in enumerate(node.children))
        return places


@dataclass(frozen=True, eq=False, slots=True)
class Place:
    """`node` is child `index` of `parent`. `salt` joins all the salts down to it, its own included."""

    node: Node
    salt: int
    parent: Place | None
    index: int
