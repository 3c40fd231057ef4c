"""Load a prefab or scene as a tree of objects. Each nested prefab is loaded once."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path

from ... import limits
from ...errors import AgentError, LimitError, joined
from ...text import plain, quoted
from ..behavior import READ_PREFAB, RESTORE
from .guids import AssetIndex
from .hierarchy import (
    Component,
    GameObject,
    HiddenPart,
    Prefab,
    PrefabInstance,
    SerializedComponent,
    children_first,
    read_overrides,
    stand_in,
)
from .sensors import PHYSICS_KINDS
from .unity_yaml import (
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
    scalar,
)

PREFAB_OBJECTS = 500_000  # in all the distinct prefabs that a file uses, with their own nested ones written out
INSTANCE_PARTS = 20_000_000  # children and components that the instances in one file cannot share

# Files that Unity imports as prefabs. They hold meshes and bones, never scripts.
_IMPORTED = (
    *(".fbx", ".obj", ".blend", ".dae", ".glb", ".gltf", ".3ds", ".dxf", ".max", ".ma", ".mb", ".c4d", ".skp"),
    *(".spm", ".st", ".abc", ".psb", ".ase", ".aseprite", ".vox", ".ply", ".usd", ".usdz"),
)
_CYCLE = "prefab-cycle"
_NAME = re.compile(r"\n( +)m_Name:(.*(?:\n\1 +\S.*)*)")
_INACTIVE = re.compile(r" m_IsActive: +0")
_PARTS = re.compile(r" m_(?:Component|Children): *((?:\n +- .*)+)")

# Takes a GUID and an instance of that prefab. Returns None for an imported model.
PrefabLookup = Callable[[str, Document], Prefab | HiddenPart | None]


class PrefabLoader:
    def __init__(self, assets: AssetIndex) -> None:
        self.hidden_parts: list[HiddenPart] = []  # the nested prefabs that could not be read
        self._assets = assets
        self._sources: dict[str, Prefab | HiddenPart | None] = {}
        self._open: list[Path] = []
        self._sizes: dict[GameObject, int] = {}
        self._objects = 0

    def load(self, path: Path) -> GameObject:
        """One node above the file's top objects."""
        return GameObject(children=self._build(path))

    def _build(self, path: Path) -> list[GameObject]:
        chain = " > ".join(plain(file.name) for file in (*self._open, path))
        if any(os.path.realpath(file) == os.path.realpath(path) for file in self._open):
            problem = f"{plain(path)} contains itself through a cycle of prefabs: {chain}."
            fix = "Remove one of these instances, or restore the files."
            raise AgentError(problem, _CYCLE, place=plain(path), fix=fix)
        if len(self._open) > limits.NESTING:
            problem = f"Prefabs are nested deeper than the limit of {limits.NESTING}: {chain}."
            raise LimitError(problem, place=plain(self._open[0]), fix=READ_PREFAB)
        self._open.append(path)
        try:
            return HierarchyBuilder(path, self._source).build(nested=len(self._open) > 1)
        finally:
            self._open.pop()

    def _source(self, wanted: str, instance: Document) -> Prefab | HiddenPart | None:
        if wanted not in self._sources:
            source = self._sources[wanted] = self._read_source(wanted, instance)
            if isinstance(source, HiddenPart):
                self.hidden_parts.append(source)
        return self._sources[wanted]

    def _read_source(self, wanted: str, instance: Document) -> Prefab | HiddenPart | None:
        path = self._assets.find(wanted, (".prefab", *_IMPORTED))
        if path is None:
            return self._missing(wanted, instance)
        if path.suffix.lower() != ".prefab":
            return None
        try:
            roots = self._build(path)
        except AgentError as error:
            if error.code == _CYCLE:
                raise
            problem = joined(error.problem, error.place)
            return HiddenPart(error.code, problem, error.place, error.fix)  # broken scenery need not hide the agent
        root = roots[0] if len(roots) == 1 else GameObject(children=roots)
        self._count(root, path)
        return Prefab(root)

    def _missing(self, wanted: str, instance: Document) -> HiddenPart:
        names = [values["m_Name"] for values in read_overrides(instance.text).values() if "m_Name" in values]
        name = f"{quoted(names[0])} " if names else ""
        place = plain(self._open[-1].name)
        problem = f"{place} uses a nested prefab {name}with GUID {wanted}, which is missing."
        fix = (
            "Read the file from inside its Unity project, or put each missing prefab and its .meta file in "
            f"{plain(self._assets.top)}."
        )
        return HiddenPart("missing-prefab", problem, place, fix)

    def _count(self, root: GameObject, path: Path) -> None:
        for node in children_first(root, self._sizes):
            self._sizes[node] = 1 + len(node.components) + sum(self._sizes[child] for child in node.children)
        self._objects += self._sizes[root]
        if self._objects > PREFAB_OBJECTS:
            problem = f"The nested prefabs hold more than the limit of {PREFAB_OBJECTS:,} objects and scripts."
            raise LimitError(problem, place=plain(path), fix=READ_PREFAB)


class HierarchyBuilder:
    """Joins the objects of one file into a tree."""

    def __init__(self, path: Path, source: PrefabLookup) -> None:
        self._path = path
        self._source = source
        self._documents = list(read_documents(path))
        self._ids = {0, *(document.id for document in self._documents)}
        self._nodes: dict[int, GameObject] = {}  # the file's own, by the ids of both GameObject and Transform
        self._instances: dict[int, PrefabInstance] = {}
        self._stripped: dict[int, tuple[int, int]] = {}  # id: its instance, and its id in the source prefab
        self._parents: dict[GameObject, int] = {}
        self._copied = 0

    def build(self, nested: bool) -> list[GameObject]:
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
                node = GameObject(number, name=scalar(name[2]) if name else "", active=not _INACTIVE.search(text))
                self._nodes[number], self._parents[node] = node, 0
                self._check_parts(node, text)
        for kind, number, _, text in own:
            if kind in TRANSFORMS and (owner := self._nodes.get(file_id(braces(text, "m_GameObject")))):
                owner.transform = number
                self._nodes[number], self._parents[owner] = owner, file_id(braces(text, "m_Father"))
                self._check_parts(owner, text)

    def _check_parts(self, node: GameObject, text: str) -> None:
        parts = _PARTS.search(text)
        if parts and not self._ids.issuperset(file_ids(parts[1])):
            problem = f"{plain(self._path)} lists a component or child that it does not hold, so it may be cut short."
            node.hidden = HiddenPart("damaged-asset", problem, plain(self._path), RESTORE)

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
                self._add_instance(document, PrefabInstance(document, prefab))

    def _add_instance(self, document: Document, instance: PrefabInstance) -> None:
        self._instances[document.id] = instance
        self._parents[instance.root] = file_id(braces(document.text, "m_TransformParent"))
        self._copied += instance.copied
        if self._copied > INSTANCE_PARTS:
            problem = f"The prefab instances have more than the limit of {INSTANCE_PARTS:,} parts."
            raise LimitError(problem, place=plain(self._path), fix=READ_PREFAB)

    def _source_guid(self, text: str) -> str:
        """Empty for the entry by which an old prefab describes itself."""
        reference = braces(text, "m_SourcePrefab") or braces(text, "m_ParentPrefab")
        if not guid(reference) and "m_RootGameObject:" not in text and (file_id(reference) or not reference):
            raise self._damaged("a prefab instance does not say which prefab it is")
        return guid(reference)

    def _add_components(self) -> None:
        for kind, number, stripped, text in self._documents:
            if stripped or not (kind == SCRIPT or kind in PHYSICS_KINDS):
                continue
            if found := self._find(file_id(braces(text, "m_GameObject"))):
                saved = SerializedComponent(kind, guid(braces(text, "m_Script")), text, self._path)
                found[0].components.append(Component(number ^ found[1], saved))

    def _link(self) -> list[GameObject]:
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
        sound: set[GameObject] = set()
        for start in self._parents:
            chain: set[GameObject] = set()
            node: GameObject | None = start
            while node and node not in sound:
                if node in chain:
                    raise self._damaged("an object is its own parent")
                chain.add(node)
                parent = self._parents.get(node, 0)
                instance = self._instances.get(self._stripped.get(parent, (0, 0))[0])
                node = self._nodes.get(parent) or (instance.root if instance else None)
            sound |= chain

    def _find(self, number: int) -> tuple[GameObject, int] | None:
        """The node for a GameObject's or Transform's id, and the salt of the ids in it."""
        if number and number in self._nodes:
            return self._nodes[number], 0
        instance, target = self._stripped.get(number, (0, 0))
        return self._instances[instance].edit(target) if instance in self._instances else None

    def _damaged(self, what: str) -> AgentError:
        place = plain(self._path)
        return AgentError(f"{place} is damaged or cut short: {what}.", "damaged-asset", place=place, fix=RESTORE)
