"""`python -m tests.unity_package.metas` gives each new file of the package a .meta file, as the Editor would."""

import re
import uuid
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "unity_package"
IMPORTERS = {
    "": "folderAsset: yes\nDefaultImporter",
    ".asmdef": "AssemblyDefinitionImporter",
    ".cs": "MonoImporter",
    ".json": "PackageManifestImporter",
    ".md": "TextScriptImporter",
}
SCRIPT = "  serializedVersion: 2\n  defaultReferences: []\n  executionOrder: 0\n  icon: {instanceID: 0}\n"


def imported(package):
    """The files and folders that Unity sees."""
    return [
        path
        for path in package.rglob("*")
        if not any(part.endswith("~") or part.startswith(".") for part in path.relative_to(package).parts)
    ]


def guid(meta):
    return re.search(r"^guid: ([0-9a-f]{32})$", meta.read_text(), re.M)[1]


if __name__ == "__main__":
    for path in imported(PACKAGE):
        meta = path.with_name(path.name + ".meta")
        if path.suffix != ".meta" and not meta.exists():
            head = (
                f"fileFormatVersion: 2\nguid: {uuid.uuid4().hex}\n{IMPORTERS[path.suffix]}:\n  externalObjects: {{}}\n"
            )
            tail = "  userData:\n  assetBundleName:\n  assetBundleVariant:\n"
            meta.write_text(head + SCRIPT * (path.suffix == ".cs") + tail, newline="\n")
