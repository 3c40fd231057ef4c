"""One instance of a prefab: its overrides, and the objects and components that it adds and removes."""

from __future__ import annotations

import re
from dataclasses import replace

from .documents import Document, file_id, file_ids
from .fields import scalar, with_current_names
from .hierarchy import Component, Gap, Node, Place, Prefab

# Most overrides move, colour or tune something. These are the fields that can change a sensor or an action.
_OVERRIDE = re.compile(
    r"propertyPath: +['\"]?("
    r"(?:m_(?:Name|IsActive|BrainParameters|BehaviorName|Model|TeamID|[Uu]seChild|Observa|SensorName|DetectableTags"
    r"|RaysPerDirection|AlternatingRayOrder|Width|Height|Grayscale|RenderTexture|GridSize|MaxNumObservables"
    r"|ArticulationJointType|Twist|Swing)|TeamId|sensorName|detectableTags|raysPerDirection|observationStacks"
    r"|width|height|grayscale|renderTexture|RootBody|VirtualRoot|Settings\.Use)[\w.\[\]]*"
    r")['\"]?[ \t]*\n( +)value:(.*(?:\n\2 +\S.*)*)(?:\s+objectReference: *(\{[^{}]*\}))?"
)
_REMOVED = re.compile(r"m_Removed(?:Components|GameObjects): *((?:\n *- *\{[^{}]*\})+)")
_NODE_COST = 20  # a copied node takes about as much time and memory as this many references
_MODEL_ROOT = 919132149155446097  # the id of the top GameObject in a model that Unity 2019 or later imported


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


class Instance:
    """A prefab's tree, copied along the paths to what changes. Objects are named by their ids in the prefab."""

    def __init__(self, document: Document, prefab: Prefab) -> None:
        self._prefab = prefab
        self._id = document.id
        self._copies: dict[Place, Node] = {}
        self._removed: list[Node] = []
        self.root = prefab.root.copy()
        self.copied = len(self.root.children) + len(self.root.components)
        self.root.salt ^= document.id
        for target, values in read_overrides(document.text).items():
            self._override(target, values)
        for removed in _REMOVED.findall(document.text):
            for target in file_ids(removed):
                self._remove(target)

    def edit(self, target: int) -> tuple[Node, int] | None:
        """This instance's own copy of the node that holds `target`, and the salt of the ids in it.

        None if the prefab no longer has that object: Unity keeps such overrides, and ignores them.
        """
        place = self._prefab.places.get(target)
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
            node.components, node.children, node.gap, node.active = [], [], None, False


def stand_in(document: Document, stripped: list[tuple[bool, int]], gap: Gap | None) -> Prefab:
    """What an instance shows of an imported model, or of a prefab that cannot be read.

    `stripped` holds the GameObjects and Transforms that the file mentions, as (whether a GameObject, id).
    """
    overrides = read_overrides(document.text)
    named = [target for target, values in overrides.items() if "m_Name" in values]
    objects = {target for is_object, target in stripped if is_object}
    objects |= {target for target, values in overrides.items() if "m_IsActive" in values}
    # Unity always records the name of an instance's top object, and others' names only if they changed.
    top = _MODEL_ROOT if _MODEL_ROOT in objects or len(named) != 1 else named[0]
    root = Node(id=top, gap=gap)
    root.children = [Node(id=target, unplaced=True, gap=gap) for target in sorted(objects - {top})]
    root.children += [Node(transform=target) for is_object, target in stripped if not is_object]
    off = {target for target, values in overrides.items() if values.get("m_IsActive") == "0"} - {top}
    for child in root.children:
        child.may_be_off = bool(off) or "m_RemovedGameObjects:\n" in document.text
    return Prefab(root)
