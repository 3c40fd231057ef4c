import json
import os
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlagents_bridge import BridgeError, adapt, check
from mlagents_bridge.agents.assets import folder, loader
from mlagents_bridge.agents.reading import choose_behavior, read_behaviors
from mlagents_bridge.cli import main
from tests.agents import assets as a
from tests.mutations import damaged

ROOT = Path(__file__).parents[2]
BINARY = b"\0\0\0\0\0\0\0\0\0\0\0\x16\0\0\0\0" + b"2022.3.1f1\0" * 9
POINTER = b"version https://git-lfs.github.com/spec/v1\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root = Path("Soccer")
    (root / "Packages").mkdir(parents=True)
    (root / "Packages/manifest.json").write_text("{}")
    a.save(root / "Assets/Prefabs", "Striker.prefab", a.agent(name="Striker"))
    a.save(root / "Assets/Prefabs", "Tree.prefab", a.thing(10))
    goalie = a.agent(20, name="Goalie", size=6, continuous=0, branches=(3,))
    a.save(root / "Assets/Scenes", "Field.unity", goalie, a.instance(1, "Striker.prefab"), a.instance(2, "Tree.prefab"))
    return root


def files(path):
    return [(each.name, [file.name for file in each.files]) for each in read_behaviors(path)]


def run(capsys, *words, status=0):
    assert main(["agent", *map(str, words)]) == status
    return capsys.readouterr().out


def test_the_example_in_the_docs(project, capsys):
    page = (ROOT / "docs/unity-agent.md").read_text("utf-8")
    assert run(capsys, project).replace("\\", "/") == re.search(r"agent Soccer\n(.*?)```", page, re.DOTALL)[1]


@pytest.mark.parametrize("part", [".", "Soccer", "Soccer/Assets"])
def test_only_what_unity_imports_from_assets_counts(project, part):
    for other in ("Library/PackageCache/samples", "Temp", "Packages/own", "Assets/Samples~", "Assets/.old"):
        a.save(project / other, "Other.prefab", a.agent(name="Other"))
    (project / "Assets/._Striker.prefab").write_bytes(BINARY)  # macOS leaves these in a zip
    assert files(part) == [("Goalie", ["Field.unity"]), ("Striker", ["Striker.prefab", "Field.unity"])]
    assert a.codes(read_behaviors(part)[0], "note") == ["agent-file"]


def test_a_scene_shows_the_agents_of_prefabs_outside_the_folder(project):
    a.save(project / "Assets/Prefabs", "Area.prefab", a.thing(10), a.instance(1, "Striker.prefab", parent=11))
    a.save(project / "Assets/Levels", "One.UNITY", a.instance(1, "Area.prefab"))
    a.save(project / "Assets/Levels", "Empty.unity", a.instance(1, "Striker.prefab", removed=[12]))
    assert files(project / "Assets/Levels") == [("Striker", ["One.UNITY"])]


def test_a_scene_that_changes_the_sizes_must_be_chosen(project):
    change = (12, "m_BrainParameters.VectorObservationSize", 9)
    a.save(project / "Assets/Scenes", "Hard.unity", a.instance(1, "Striker.prefab", [change]))
    with pytest.raises(BridgeError, match=r'"Striker#2" on "Agent" in \S+Hard\.unity: sensors \[\[9\]\]'):
        choose_behavior(read_behaviors(project), "Striker")
    assert choose_behavior(read_behaviors(project), "Striker#2").shapes == ((9,),)


def test_files_without_an_agent_are_not_parsed(project, monkeypatch):
    for number in range(20):
        a.save(project / "Assets/Scenery", f"Wood{number}.prefab", a.instance(1, "Tree.prefab"))
    parsed, read = set(), loader.read_documents
    monkeypatch.setattr(loader, "read_documents", lambda path: parsed.add(path.name) or read(path))
    read_behaviors(project)
    assert parsed == {"Field.unity", "Striker.prefab", "Tree.prefab"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_encoding_does_not_matter(project, encoding):
    before = files(project)
    for path in project.glob("Assets/*/*"):
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert files(project) == before


@pytest.mark.parametrize(
    ("content", "cause"),
    [(BINARY, "binary form"), (POINTER, "Git LFS"), (b"", "is empty"), (b"text", "no Unity objects")],
)
def test_an_unreadable_file_hides_no_other(project, capsys, content, cause):
    (project / "Assets/Prefabs/Tree.prefab").write_bytes(content)  # the scene uses it
    result = json.loads(run(capsys, project, "--json"))
    assert [(each["name"], each["complete"]) for each in result["behaviors"]] == [("Goalie", True), ("Striker", True)]
    (skipped,) = (each for each in result["findings"] if each["code"] == "skipped-files")
    assert skipped["level"] == "note"
    assert re.search(rf"Tree\.prefab.*{cause}", skipped["message"])


def test_a_broken_agent_is_a_warning_and_explains_a_missing_name(project, capsys):
    a.save(project / "Assets", "Referee.prefab", a.agent(name="Referee"), "<<<<<<< HEAD\n")
    assert re.match(r"warning \[skipped-files\].*\n.*Referee\.prefab.*merge conflict", run(capsys, project))
    with pytest.raises(BridgeError, match=r'(?s)no behavior "Referee".*Referee\.prefab.*merge conflict'):
        choose_behavior(read_behaviors(project), "Referee")


def test_a_folder_without_agents(tmp_path):
    with pytest.raises(BridgeError, match="Give the folder of your Unity project") as refusal:
        read_behaviors(tmp_path)
    assert refusal.value.code == "no-agent"
    (tmp_path / "Main.unity").write_bytes(BINARY)
    with pytest.raises(BridgeError, match="Force Text"):
        read_behaviors(tmp_path)


def test_cycles_end(project):
    a.save(project / "Assets", "A.prefab", a.instance(1, "B.prefab"))
    a.save(project / "Assets", "B.prefab", a.instance(1, "A.prefab"))
    if os.name != "nt":
        (project / "Assets/Scenes/Up").symlink_to("..")
    assert files(project) == [("Goalie", ["Field.unity"]), ("Striker", ["Striker.prefab", "Field.unity"])]


def test_a_huge_folder_is_refused_unless_it_is_a_project(project, monkeypatch):
    monkeypatch.setattr(folder, "LOOSE_ENTRIES", 5)
    for number in range(6):
        Path(f"{number}.txt").touch()
    assert len(read_behaviors(project)) == 2
    with pytest.raises(BridgeError, match="outside any Unity project"):
        read_behaviors(".")


@pytest.mark.parametrize(
    "name", ["My Behavior", "''", "-x", "a&b", "'say \"go\"'", '"a\\tb"', "Bäll?team=1", "Striker"]
)
def test_each_printed_command_shows_its_behavior(project, capsys, name):
    a.save(project / "Assets", "Odd.prefab", a.agent(name=name, size=7))
    commands = re.findall(r"^  mla-adapt agent (.*)", run(capsys, project), re.MULTILINE)
    chosen = [json.loads(run(capsys, *shlex.split(command), "--json"))["behaviors"] for command in commands]
    assert sorted(each["sensors"][0]["shape"] for (each,) in chosen) == [[4], [6], [7]]


def test_adapt_and_check_take_a_folder(project, capsys):
    policy = ROOT / "examples/ppo.onnx"
    sizes = adapt(policy, "first.onnx")
    (size,) = sizes.sensors[0]["shape"]
    agent = a.agent(name="Own", size=size, continuous=sizes.continuous, branches=sizes.branches)
    path = a.save(project / "Assets/Own", "Own.prefab", agent)
    assert f"--agent {project} --behavior Own" in run(capsys, project, "--behavior", "Own")
    for options in ({"agent": project, "behavior": "Own"}, {"agent": path.parent}):
        report = adapt(policy, "out.onnx", **options)
        assert [each.place for each in report.findings if each.code == "agent-file"] == [str(path)]
        assert report.sensors[0]["name"] == f"VectorSensor_size{size}"
        assert check("out.onnx", **options).ok
    assert not check("out.onnx", agent=project, behavior="Goalie").ok
    with pytest.raises(BridgeError, match="several behaviors"):
        adapt(policy, "out.onnx", agent=project)


@given(data=st.data())
def test_a_damaged_file_never_hides_another(tmp_path_factory, data):
    top = tmp_path_factory.mktemp("project")
    a.save(top, "Good.prefab", a.agent(name="Good"))
    path = a.save(top, "Bad.unity", a.agent(20), a.instance(1, "Good.prefab"))
    path.write_bytes(data.draw(damaged(path.read_bytes())))
    assert any(each.files[0].name == "Good.prefab" and each.shapes == ((4,),) for each in read_behaviors(top))
