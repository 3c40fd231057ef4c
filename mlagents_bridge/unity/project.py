"""Find the Unity project that holds a file, and choose the target from that project's version of ML-Agents."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from .. import limits
from ..errors import AgentError, BridgeError
from ..files.reading import FileKind, read_file
from ..text import decode, plain, reason
from .targets import Target

PACKAGE = "com.unity.ml-agents"
_MANIFEST = "Packages/manifest.json"
_LOCK = "Packages/packages-lock.json"
_REPAIR = "Repair or restore the file."
_JSON_FILE = FileKind("a package manifest", AgentError, limits.ASSET_BYTES, if_too_large=_REPAIR, if_empty=_REPAIR)
_VERSION = r"[0-9]{1,3}\.[0-9]+\.[0-9]+(?:-[A-Za-z0-9.]+)?"
_ENGINES: dict[str, Target] = {
    "com.unity.barracuda": "barracuda",
    "com.unity.sentis": "sentis",
    "com.unity.ai.inference": "sentis",
}
# The first git tag `release_N` that holds each major version of the package, newest first.
_FIRST_RELEASES = ((23, 4), (21, 3), (17, 2), (0, 1))


class _ProjectTarget(NamedTuple):
    target: Target
    reason: str
    version: str | None = None


def project_root(path: Path) -> Path | None:
    """The nearest folder above `path` that has a package manifest. `path` need not exist."""
    for start in (os.path.abspath(path), os.path.realpath(path)):
        for folder in Path(start).parents:
            if os.path.isfile(folder / _MANIFEST):
                return folder
    return None


def is_project(folder: Path) -> bool:
    """Whether Unity's own folders lie beside Assets. A project that was copied or is very old may lack some."""
    return any(os.path.exists(folder / name) for name in (_MANIFEST, "ProjectSettings", "Library"))


def project_target(path: Path) -> tuple[Target, str] | None:
    """The target and the reason for it. None outside a project, or where it shows no version of ML-Agents."""
    root = project_root(path)
    found = _find(root) if root else None
    return (found.target, found.reason) if found else None


def project_release(path: Path) -> str | None:
    """The project's version of ML-Agents. If the manifest picks an engine of its own, this is only the target."""
    root = project_root(path)
    found = _find(root) if root else None
    if root is None or found is None:
        return None
    own_engine = _ENGINES.keys() & _dependencies(_read_json(root / _MANIFEST)).keys()
    return found.version if found.version and not own_engine else found.target


def _find(root: Path) -> _ProjectTarget | None:
    for folder in _folders(root / "Packages"):  # an embedded package wins over the manifest
        if version := _package_version(folder):
            return _choose(root, version, f"embedded in Packages/{folder.name}")
    wanted = _dependencies(_read_manifest(root)).get(PACKAGE)
    if not isinstance(wanted, str):
        return _from_lock(root, None)
    if re.fullmatch(_VERSION, wanted.strip()):
        return _choose(root, wanted.strip(), f"in {_MANIFEST}")
    return _from_reference(root, wanted) or _from_lock(root, wanted) or _from_cache(root)


def local_packages(root: Path) -> list[Path]:
    """The folders that the manifest adds from disk."""
    references = _dependencies(_read_json(root / _MANIFEST)).values()
    folders = [_local_folder(root, reference) for reference in references if isinstance(reference, str)]
    return [folder for folder in folders if folder]


def _from_reference(root: Path, reference: str) -> _ProjectTarget | None:
    """A folder on disk, a tarball named for its version, or a git address that ends in a tag."""
    folder = _local_folder(root, reference)
    if folder and (version := _package_version(folder)):
        return _choose(root, version, f"at {reference} in {_MANIFEST}")
    if named := re.search(rf"-({_VERSION})\.(?:tgz|tar\.gz)$|#(?:v|{PACKAGE}_)?({_VERSION})$", reference):
        return _choose(root, named[1] or named[2], f"in {_MANIFEST}")
    if release := re.search(r"#release_([0-9]{1,3})(?:_\w+)?$", reference):
        major = next(major for first, major in _FIRST_RELEASES if int(release[1]) >= first)
        return _choose(root, f"{major}.x", f"(release {release[1]}) in {_MANIFEST}")
    return None


def _from_lock(root: Path, reference: str | None) -> _ProjectTarget | None:
    """What Unity resolved, unless the manifest has changed since."""
    entry = _dependencies(_read_json(root / _LOCK)).get(PACKAGE)
    if not isinstance(entry, dict):
        return None
    version = str(entry.get("version"))
    removed = reference is None and entry.get("depth") == 0
    if removed or reference not in (None, version):
        return None
    if re.fullmatch(_VERSION, version):
        return _choose(root, version, f"in {_LOCK}")
    for engine, target in _ENGINES.items():
        if engine in _dependencies(entry):
            return _ProjectTarget(target, f"{PACKAGE} uses {engine} in {_LOCK}")
    return None


def _from_cache(root: Path) -> _ProjectTarget | None:
    folders = [folder for folder in _folders(root / "Library/PackageCache") if folder.name.startswith(f"{PACKAGE}@")]
    version = _package_version(folders[0]) if len(folders) == 1 else None
    return _choose(root, version, "in Library/PackageCache") if version else None


def _choose(root: Path, version: str, where: str) -> _ProjectTarget:
    package = plain(f"{PACKAGE} {version} {where}")
    major = int(version.partition(".")[0])
    if major < 2:
        problem = f"This Unity project has {package}, but adapted models need 2.0 or later."
        fix = "Upgrade ML Agents in Unity's Package Manager, or pass --target any to go on regardless."
        raise AgentError(problem, "old-package", place=plain(root), fix=fix)
    return _ProjectTarget("barracuda" if major == 2 else "sentis", package, version)


def _local_folder(root: Path, reference: str) -> Path | None:
    if not reference.startswith("file:"):
        return None
    folder = root / "Packages" / reference.removeprefix("file:").replace("\\", "/")
    return folder if os.path.isdir(folder) else None


def _package_version(folder: Path) -> str | None:
    package = _read_json(folder / "package.json")
    version = str(package.get("version"))
    return version if package.get("name") == PACKAGE and re.fullmatch(_VERSION, version) else None


def _folders(parent: Path) -> list[Path]:
    try:
        return sorted(path for path in parent.iterdir() if path.is_dir())
    except OSError:
        return []


def _dependencies(data: dict[str, Any]) -> dict[str, Any]:
    found = data.get("dependencies")
    return found if isinstance(found, dict) else {}


def _read_manifest(root: Path) -> dict[str, Any]:
    place, other_way = plain(root / _MANIFEST), "You can also give your version of ML-Agents with --target."
    try:
        return _parse_json(root / _MANIFEST)
    except BridgeError as error:
        raise AgentError(error.problem, "bad-manifest", place=error.place, fix=f"{error.fix} {other_way}") from error
    except (ValueError, RecursionError) as error:
        problem = f"{place} cannot be read ({reason(error)}), so the project's version of ML-Agents is unknown."
        raise AgentError(problem, "bad-manifest", place=place, fix=f"{_REPAIR} {other_way}") from error


def _read_json(path: Path) -> dict[str, Any]:
    """A missing or broken file reads as empty. Unity writes such files again, so nothing may depend on them."""
    try:
        return _parse_json(path)
    except (BridgeError, ValueError, RecursionError):
        return {}


def _parse_json(path: Path) -> dict[str, Any]:
    text = decode(read_file(path, _JSON_FILE))
    if re.search(r"^<{7} ", text, re.MULTILINE):
        raise ValueError("it has an unresolved merge conflict")
    data = json.loads(text)
    if not isinstance(data, dict):
        raise ValueError("it is not a JSON object")
    return data
