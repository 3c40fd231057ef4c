"""The objects of a prefab or scene as a tree, and the changes that a prefab instance makes to that tree.

Instances of a prefab share its objects, and copy only those that they change. A scene of thousands of training areas
therefore costs little more than one area. For the same reason, a tree must not be changed once its file is loaded.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ...text import plain, quoted
from .unity_yaml import Document, Fields, file_id, file_ids, parse_fields, scalar, with_current_names

# Most overrides move, colour or tune something. These are the fields that can change sensors, actions or decisions.
_OVERRIDE = re.compile(
    r"propertyPath: +['\"]?("
    r"(?:m_(?:Name|IsActive|BrainParameters|BehaviorName|Model|TeamID|[Uu]seChild|Observa|SensorName|DetectableTags"
    r"|RaysPerDirection|AlternatingRayOrder|Width|Height|Grayscale|RenderTexture|GridSize|MaxNumObservables"
    r"|ArticulationJointType|Twist|Swing)|TeamId|sensorName|detectableTags|raysPerDirection|observationStacks"
    r"|width|height|grayscale|renderTexture|DecisionPeriod|RootBody|VirtualRoot|Settings\.Use)[\w.\[\]]*"
    r")['\"]?[ \t]*\n( +)value:(.*(?:\n\2 +\S.*)*)(?:\s+objectReference: *(\{[^{}]*\}))?"
)
_REMOVED = re.compile(r"m_Removed(?:Components|GameObjects): *((?:\n *- *\{[^{}]*\})+)")
_NODE_COST = 20  # a copied node takes about as much time and memory as this many references
_MODEL_ROOT = 919132149155446097  # the id of the top GameObject in a model that Unity 2019 or later imported


@dataclass(frozen=True, eq=False)
class SerializedComponent:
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
    saved: SerializedComponent
    overrides: tuple[tuple[str, str], ...] = ()  # the last for a field wins

    def fields(self, owner: GameObject) -> Fields:
        place = f"{plain(self.saved.file)}, object {quoted(owner.name)}"
        return Fields(
            {**self.saved.values, **dict(self.overrides)}, place + (" with its overrides" * bool(self.overrides))
        )


class HiddenPart(NamedTuple):
    """Why a part of the tree cannot be read. `problem` starts with `place`, which is a file."""

    code: str
    problem: str
    place: str
    fix: str


@dataclass(eq=False, slots=True)
class GameObject:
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
    children: list[GameObject] = field(default_factory=list)
    hidden: HiddenPart | None = None
    # An object inside an imported model or a missing prefab: its own descendants are not known.
    unplaced: bool = False
    # The instance switches off or removes an object that may be above this unplaced one.
    may_be_off: bool = False

    def copy(self) -> GameObject:
        # Spelt out, because dataclasses.replace is several times slower and every instance copies a few nodes.
        own = (self.id, self.transform, self.name, self.active, self.salt)
        return GameObject(*own, list(self.components), list(self.children), self.hidden, self.unplaced, self.may_be_off)

    def active_objects(self) -> Iterator[GameObject]:
        """The objects that GetComponentsInChildren searches when this object is active."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(child for child in reversed(node.children) if child.active)


def children_first(root: GameObject, done: Mapping[GameObject, object]) -> Iterator[GameObject]:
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

    def __init__(self, root: GameObject) -> None:
        self.root = root

    @cached_property
    def positions(self) -> dict[int, TreePosition]:
        """Where each GameObject, Transform and component is."""
        places = {}
        pending = [TreePosition(self.root, self.root.salt, None, 0)]
        while pending:
            place = pending.pop()
            node, salt = place.node, place.salt
            for number in (node.id, node.transform, *(component.id for component in node.components)):
                places[number ^ salt] = place
            pending.extend(TreePosition(child, salt ^ child.salt, place, i) for i, child in enumerate(node.children))
        return places


@dataclass(frozen=True, eq=False, slots=True)
class TreePosition:
    """`node` is child `index` of `parent`. `salt` joins all the salts down to it, its own included."""

    node: GameObject
    salt: int
    parent: TreePosition | None
    index: int


def read_overrides(text: str) -> dict[int, dict[str, str]]:
    """Field values, by the id of their object in the source prefab."""
    overrides: dict[int, dict[str, str]] = {}
    previous = 0
    for match in _OVERRIDE.finditer(text):
        target = file_id(text[text.rfind("target:", previous, match.start()) : match.start()])
        value, reference = scalar(match[3]), match[4] or ""
        overrides.setdefault(target, {})[match[1]] = reference if file_id(reference) else value
        previous = match.end()
    return overrides


class PrefabInstance:
    """A prefab's tree with an instance's changes applied. Objects are named by their ids in the prefab."""

    def __init__(self, document: Document, prefab: Prefab) -> None:
        self._prefab = prefab
        self._id = document.id
        self._copies: dict[TreePosition, GameObject] = {}
        self._removed: list[GameObject] = []
        self.root = prefab.root.copy()
        self.copied = len(self.root.children) + len(self.root.components)
        self.root.salt ^= document.id
        for target, values in read_overrides(document.text).items():
            self._override(target, values)
        for removed in _REMOVED.findall(document.text):
            for target in file_ids(removed):
                self._remove(target)

    def edit(self, target: int) -> tuple[GameObject, int] | None:
        """This instance's own copy of the node that holds `target`, and the salt of the ids in it.

        None if the prefab no longer has that object: Unity keeps such overrides, and ignores them.
        """
        place = self._prefab.positions.get(target)
        if place is None:
            return None
        path, step = [], place
        while step.parent and step not in self._copies:
            path.append(step)
            step = step.parent
        node = self._copies.get(step, self.root)
        for step in reversed(path):
            node.children[step.index] = self._copies[step] = step.node.copy()
            node = self._copies[step]
            self.copied += _NODE_COST + len(node.children) + len(node.components)
        return node, place.salt ^ self._id

    def rename(self, target: int, number: int) -> None:
        """Give an object the id that the file's stripped entry has for it, in place of the XOR rule."""
        if found := self.edit(target):
            node, salt = found
            old, new = target ^ self._id ^ salt, number ^ salt
            node.id, node.transform = (new if own == old else own for own in (node.id, node.transform))
            node.components = [replace(c, id=new) if c.id == old else c for c in node.components]

    def _override(self, target: int, values: dict[str, str]) -> None:
        if not (found := self.edit(target)):
            return
        node, salt = found
        own = target ^ self._id ^ salt
        if own == node.id:
            node.name = values.get("m_Name", node.name)
            node.active = values.get("m_IsActive", str(int(node.active))) != "0"
        for index, component in enumerate(node.components):
            if component.id == own:
                overrides = (*component.overrides, *with_current_names(values).items())
                node.components[index] = Component(own, component.saved, overrides)

    def _remove(self, target: int) -> None:
        if not (found := self.edit(target)):
            return
        node, salt = found
        own = target ^ self._id ^ salt
        node.components = [component for component in node.components if component.id != own]
        if own in (node.id, node.transform):
            self._removed.append(node)

    def finish(self) -> None:
        """Empty the removed objects. This comes last, as until then nodes are found by their positions."""
        for node in self._removed:
            node.components, node.children, node.hidden, node.active = [], [], None, False


def stand_in(document: Document, stripped: list[tuple[bool, int]], hidden: HiddenPart | None) -> Prefab:
    """What an instance shows of an imported model, or of a prefab that cannot be read.

    `stripped` holds the GameObjects and Transforms that the file mentions, as (whether a GameObject, id).
    """
    overrides = read_overrides(document.text)
    named = [target for target, values in overrides.items() if "m_Name" in values]
    objects = {target for is_object, target in stripped if is_object}
    objects |= {target for target, values in overrides.items() if "m_IsActive" in values}
    # Unity always records the name of an instance's top object, and others' names only if they changed.
    top = _MODEL_ROOT if _MODEL_ROOT in objects or len(named) != 1 else named[0]
    root = GameObject(id=top, hidden=hidden)
    root.children = [GameObject(id=target, unplaced=True, hidden=hidden) for target in sorted(objects - {top})]
    root.children += [GameObject(transform=target) for is_object, target in stripped if not is_object]
    off = {target for target, values in overrides.items() if values.get("m_IsActive") == "0"} - {top}
    for child in root.children:
        child.may_be_off = bool(off) or "m_RemovedGameObjects:\n" in document.text
    return Prefab(root)
