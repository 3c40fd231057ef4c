"""Imports run one way, as docs/architecture.md draws them."""

import ast
from collections import Counter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "mlagents_bridge"
LAYERS = [
    "__main__",
    "cli",
    "sb3 scripting",
    "__init__",
    "pipeline playing",
    "inference robots",
    "sources compiler verify lint agents",
    "spec",
    "unity graph",
    "files",
    "report",
    "codes errors text limits version",
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer.split()}


def imported_parts(file):
    folders = file.relative_to(PACKAGE).parts[:-1]
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            path = [*folders[: len(folders) - node.level + 1], *(node.module or "").split(".")]
            yield from [path[0]] if path[0] else (a.name if a.name in DEPTH else "__init__" for a in node.names)
        elif isinstance(node, (ast.Import, ast.ImportFrom)) and "mlagents_bridge" in ast.unparse(node):
            yield "__init__"


@pytest.mark.parametrize("part", DEPTH)
def test_a_part_imports_only_parts_below_it(part):
    files = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    assert files
    upward = {(f.name, to) for f in files for to in imported_parts(f) if to != part and DEPTH[to] <= DEPTH[part]}
    assert upward == set()


def test_every_part_has_a_layer():
    assert {file.relative_to(PACKAGE).parts[0].removesuffix(".py") for file in PACKAGE.rglob("*.py")} == set(DEPTH)


def test_no_two_classes_share_a_name():
    trees = (ast.parse(file.read_text(encoding="utf-8")) for file in PACKAGE.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []
