"""Load a prefab or scene with all the prefabs nested in it, each once."""

from __future__ import annotations

import os
from pathlib import Path

from ... import limits
from ...errors import AgentError, LimitError
from ...text import plain, quoted
from .builder import Builder
from .documents import BINARY, Document
from .guids import Assets
from .hierarchy import Gap, Node, Prefab, children_first
from .instances import read_overrides

PREFAB_OBJECTS = 500_000  # in all the distinct prefabs that a file uses, with their own nested ones written out
MISSING = "missing-prefab"

# Files that Unity imports as prefabs. They hold meshes and bones, never scripts.
_IMPORTED = (
    *(".fbx", ".obj", ".blend", ".dae", ".glb", ".gltf", ".3ds", ".dxf", ".max", ".ma", ".mb", ".c4d", ".skp"),
    *(".spm", ".st", ".abc", ".psb", ".ase", ".aseprite", ".vox", ".ply", ".usd", ".usdz"),
)


class Loader:
    def __init__(self, assets: Assets) -> None:
        self.gaps: list[Gap] = []  # the prefabs that could not be read
        self._assets = assets
        self._sources: dict[str, Prefab | Gap | None] = {}
        self._open: list[Path] = []
        self._sizes: dict[Node, int] = {}
        self._objects = 0

    def load(self, path: Path) -> Node:
        """One node above the file's top objects."""
        return Node(children=self._build(path))

    def _build(self, path: Path) -> list[Node]:
        chain = " > ".join(plain(file.name) for file in (*self._open, path))
        if any(os.path.realpath(file) == os.path.realpath(path) for file in self._open):
            raise AgentError(
                f"{plain(path)} contains itself through a cycle of prefabs: {chain}. Remove one of these instances, "
                "or restore the files.",
                "prefab-cycle",
            )
        if len(self._open) > limits.NESTING:
            raise LimitError(f"Prefabs are nested deeper than the limit of {limits.NESTING}: {chain}.")
        self._open.append(path)
        try:
            return Builder(path, self._source).build(nested=len(self._open) > 1)
        finally:
            self._open.pop()

    def _source(self, wanted: str, instance: Document) -> Prefab | Gap | None:
        if wanted not in self._sources:
            source = self._sources[wanted] = self._read_source(wanted, instance)
            if isinstance(source, Gap):
                self.gaps.append(source)
        return self._sources[wanted]

    def _read_source(self, wanted: str, instance: Document) -> Prefab | Gap | None:
        path = self._assets.find(wanted, (".prefab", *_IMPORTED))
        if path is None:
            return self._missing(wanted, instance)
        if path.suffix.lower() != ".prefab":
            return None
        try:
            roots = self._build(path)
        except AgentError as error:
            if error.code != BINARY:
                raise
            return Gap(BINARY, str(error))  # old scenery from the Asset Store need not hide the agent
        root = roots[0] if len(roots) == 1 else Node(children=roots)
        self._count(root, path)
        return Prefab(root)

    def _missing(self, wanted: str, instance: Document) -> Gap:
        names = [values["m_Name"] for values in read_overrides(instance.text).values() if "m_Name" in values]
        name = f"{quoted(names[0])} " if names else ""
        return Gap(
            MISSING,
            f"{plain(self._open[-1].name)} uses a nested prefab {name}with GUID {wanted}, which is missing.",
            "Read the file where it lies in its Unity project, or put each missing prefab and its .meta file in "
            f"{plain(self._assets.top)}.",
        )

    def _count(self, root: Node, path: Path) -> None:
        for node in children_first(root, self._sizes):
            self._sizes[node] = 1 + len(node.components) + sum(self._sizes[child] for child in node.children)
        self._objects += self._sizes[root]
        if self._objects > PREFAB_OBJECTS:
            raise LimitError(
                f"{plain(path)}: with nested prefabs written out, the prefabs hold more than the limit of "
                f"{PREFAB_OBJECTS:,} objects and scripts. Read the agent's own prefab."
            )
