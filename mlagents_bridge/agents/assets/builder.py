"""Join the objects of one file into a tree."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from ...errors import AgentError, LimitError
from ...text import plain
from . import physics
from .documents import (
    GAME_OBJECT,
    PREFAB_INSTANCE,
    SCRIPT,
    TRANSFORMS,
    Document,
    braces,
    file_id,
    file_ids,
    guid,
    read_documents,
)
from .fields import scalar
from .hierarchy import Component, Gap, Node, Prefab, Serialized
from .instances import Instance, stand_in

# Given a GUID and an instance of it: the prefab; or why it cannot be seen; or None for an imported model.
Source = Callable[[str, Document], Prefab | Gap | None]

INSTANCE_PARTS = 20_000_000  # children and components that the instances in one file cannot share

_NAME = re.compile(r"\n( +)m_Name:(.*(?:\n\1 +\S.*)*)")
_INACTIVE = re.compile(r" m_IsActive: +0")
_PARTS = re.compile(r" m_(?:Component|Children): *((?:\n +- .*)+)")


class Builder:
    def __init__(self, path: Path, source: Source) -> None:
        self._path = path
        self._source = source
        self._documents = list(read_documents(path))
        self._ids = {0, *(document.id for document in self._documents)}
        self._nodes: dict[int, Node] = {}  # the file's own, by the ids of both GameObject and Transform
        self._instances: dict[int, Instance] = {}
        self._stripped: dict[int, tuple[int, int]] = {}  # id: its instance, and its id in the source prefab
        self._parents: dict[Node, int] = {}
        self._copied = 0

    def build(self, nested: bool) -> list[Node]:
        """The objects at the top. `nested` says that other files will refer to this one's objects."""
        self._make_objects()
        self._make_instances()
        self._add_components()
        roots = self._link()
        for number, (instance, target) in self._stripped.items():
            if nested and number != target ^ instance and instance in self._instances:
                self._instances[instance].rename(target, number)
        for each in self._instances.values():
            each.finish()
        return roots

    def _make_objects(self) -> None:
        own = [document for document in self._documents if not document.stripped]
        for kind, number, _, text in own:
            if kind == GAME_OBJECT:
                name = _NAME.search(text)
                node = Node(number, name=scalar(name[2]) if name else "", active=not _INACTIVE.search(text))
                self._nodes[number], self._parents[node] = node, 0
                self._check_parts(node, text)
        for kind, number, _, text in own:
            if kind in TRANSFORMS and (owner := self._nodes.get(file_id(braces(text, "m_GameObject")))):
                owner.transform = number
                self._nodes[number], self._parents[owner] = owner, file_id(braces(text, "m_Father"))
                self._check_parts(owner, text)

    def _check_parts(self, node: Node, text: str) -> None:
        parts = _PARTS.search(text)
        if parts and not self._ids.issuperset(file_ids(parts[1])):
            message = (
                f"{plain(self._path)} lists a component or child that it does not hold, so it may be cut short. "
                "Restore it, or save it again in Unity."
            )
            node.gap = Gap("damaged-asset", message)

    def _make_instances(self) -> None:
        mentioned: dict[int, list[tuple[bool, int]]] = {}
        for kind, number, stripped, text in self._documents:
            if stripped:  # the second names are those before Unity 2018.3
                instance = file_id(braces(text, "m_PrefabInstance") or braces(text, "m_PrefabInternal"))
                target = file_id(braces(text, "m_CorrespondingSourceObject") or braces(text, "m_PrefabParentObject"))
                self._stripped[number] = instance, target
                if kind == GAME_OBJECT or kind in TRANSFORMS:
                    mentioned.setdefault(instance, []).append((kind == GAME_OBJECT, target))
        for document in self._documents:
            if document.kind == PREFAB_INSTANCE and (wanted := self._source_guid(document.text)):
                prefab = self._source(wanted, document)
                if not isinstance(prefab, Prefab):
                    prefab = stand_in(document, mentioned.get(document.id, []), prefab)
                self._add_instance(document, Instance(document, prefab))

    def _add_instance(self, document: Document, instance: Instance) -> None:
        self._instances[document.id] = instance
        self._parents[instance.root] = file_id(braces(document.text, "m_TransformParent"))
        self._copied += instance.copied
        if self._copied > INSTANCE_PARTS:
            raise LimitError(
                f"{plain(self._path)}: its prefab instances have more than the limit of {INSTANCE_PARTS:,} parts. "
                "Read the agent's own prefab."
            )

    def _source_guid(self, text: str) -> str:
        """Empty for the entry by which an old prefab describes itself."""
        reference = braces(text, "m_SourcePrefab") or braces(text, "m_ParentPrefab")
        if not guid(reference) and "m_RootGameObject:" not in text and (file_id(reference) or not reference):
            raise self._damaged("a prefab instance does not say which prefab it is")
        return guid(reference)

    def _add_components(self) -> None:
        for kind, number, stripped, text in self._documents:
            if stripped or not (kind == SCRIPT or kind in physics.KINDS):
                continue
            if found := self._find(file_id(braces(text, "m_GameObject"))):
                saved = Serialized(kind, guid(braces(text, "m_Script")), text, self._path)
                found[0].components.append(Component(number ^ found[1], saved))

    def _link(self) -> list[Node]:
        roots = []
        for node, parent in self._parents.items():
            if found := self._find(parent):
                node.salt ^= found[1]  # cancels the salts above, which do not apply to what this file adds
                found[0].children.append(node)
            else:
                roots.append(node)
        self._check_loops()
        return roots

    def _check_loops(self) -> None:
        sound: set[Node] = set()
        for start in self._parents:
            chain: set[Node] = set()
            node: Node | None = start
            while node and node not in sound:
                if node in chain:
                    raise self._damaged("an object is its own parent")
                chain.add(node)
                parent = self._parents.get(node, 0)
                instance = self._instances.get(self._stripped.get(parent, (0, 0))[0])
                node = self._nodes.get(parent) or (instance.root if instance else None)
            sound |= chain

    def _find(self, number: int) -> tuple[Node, int] | None:
        """The node for a GameObject's or Transform's id, and the salt of the ids in it."""
        if number and number in self._nodes:
            return self._nodes[number], 0
        instance, target = self._stripped.get(number, (0, 0))
        return self._instances[instance].edit(target) if instance in self._instances else None

    def _damaged(self, what: str) -> AgentError:
        return AgentError(
            f"{plain(self._path)} is damaged or cut short: {what}. Restore it, or save it again in Unity.",
            "damaged-asset",
        )
