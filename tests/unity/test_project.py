import json

import pytest

from mlagents_bridge.errors import AgentError
from mlagents_bridge.unity.project import PACKAGE, project_target

GIT = "https://example.invalid/ml-agents.git?path=com.unity.ml-agents"


def write(path, data, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(data if isinstance(data, str) else json.dumps(data), encoding=encoding)


def target(root, reference=None, locked=None):
    write(root / "Packages/manifest.json", {"dependencies": {PACKAGE: reference} if reference else {}}, "utf-8-sig")
    if locked:
        write(root / "Packages/packages-lock.json", {"dependencies": {PACKAGE: locked}})
    return project_target(root / "Assets/New/Folder/out.onnx")


def test_the_reason_names_the_version_and_the_file(tmp_path):
    assert target(tmp_path, "2.0.1") == ("barracuda", "com.unity.ml-agents 2.0.1 in Packages/manifest.json")


@pytest.mark.parametrize(
    ("reference", "locked", "expected"),
    [
        ("3.0.0-exp.1", None, "sentis"),
        ("4.0.0", {"version": "2.0.1"}, "sentis"),
        (f"{GIT}#release_20", None, "barracuda"),
        (f"{GIT}#release_21_branch", None, "sentis"),
        (f"{GIT}#com.unity.ml-agents_2.0.1", None, "barracuda"),
        ("file:../com.unity.ml-agents-3.0.0-exp.1.tgz", None, "sentis"),
        (GIT, {"version": GIT, "dependencies": {"com.unity.ai.inference": "2.2.1"}}, "sentis"),
        ("file:C:/gone", {"version": "file:C:/gone", "dependencies": {"com.unity.barracuda": "3.0.0"}}, "barracuda"),
        (None, {"version": "2.0.1", "depth": 1}, "barracuda"),
        (None, {"version": "2.0.1", "depth": 0}, None),
        (GIT, {"version": "2.0.1"}, None),
        (GIT, None, None),
        (None, None, None),
    ],
)
def test_references(tmp_path, reference, locked, expected):
    found = target(tmp_path, reference, locked)
    assert (found and found[0]) == expected


@pytest.mark.parametrize(
    ("home", "reference"),
    [
        ("Game/Packages/my copy", "2.0.1"),
        ("clone/package", "file:..\\..\\clone\\package"),
        ("Game/Library/PackageCache/com.unity.ml-agents@0a1b2c", GIT),
    ],
)
def test_a_package_on_disk_gives_its_own_version(tmp_path, home, reference):
    write(tmp_path / home / "package.json", {"name": PACKAGE, "version": "3.0.0"})
    family, reason = target(tmp_path / "Game", reference)
    assert family == "sentis"
    assert "3.0.0" in reason


def test_outside_a_project(tmp_path):
    assert project_target(tmp_path / "out.onnx") is None


def test_a_relative_path(tmp_path, monkeypatch):
    target(tmp_path, "2.0.1")
    monkeypatch.chdir(tmp_path / "Packages")
    assert project_target(type(tmp_path)("out.onnx"))[0] == "barracuda"


@pytest.mark.parametrize("reference", ["1.0.8", f"{GIT}#release_12"])
def test_an_old_package_is_refused(tmp_path, reference):
    with pytest.raises(AgentError, match=r"need 2\.0 or later"):
        target(tmp_path, reference)


@pytest.mark.parametrize(
    ("text", "words"),
    [('{\n"a": }', "line 2"), ("{\n<<<<<<< HEAD\n", "merge conflict"), ("[]", "object"), ("[" * 10**5, "")],
    ids=["syntax", "conflict", "list", "deep"],
)
def test_a_broken_manifest(tmp_path, text, words):
    write(tmp_path / "Packages/manifest.json", text)
    with pytest.raises(AgentError, match=f"manifest.json cannot be read .*{words}.*--target"):
        project_target(tmp_path / "Assets/out.onnx")
