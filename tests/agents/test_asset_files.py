"""Prefabs as people save, merge and break them."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlagents_bridge.agents.reading import read_behaviors
from mlagents_bridge.errors import AgentError, BridgeError
from tests.agents import assets as a

AGENT = (
    a.HEADER
    + a.agent(name="Bäll", branches=(3, 2))
    + a.thing(20, parent=11)
    + a.script(22, 20, a.GRID, "m_DetectableTags:\n- wall\n- goal\nm_GridSize: {x: 9, y: 1, z: 9}")
    + a.script(23, 20, a.RIGIDBODY, "RootBody: {fileID: 24}")
    + a.component(24, 20, 54)
    + a.vector(25, 20, "Touch", 2)
)
SCENE = (
    a.HEADER
    + a.instance(5, "Agent.prefab", [(25, "m_SensorName", "Zed"), (22, "m_GridSize.x", 7)], removed=[23])
    + a.stripped(6, 4, 5, 21)
    + a.thing(30, parent=6)
    + a.script(32, 30, a.CAMERA)
)


def read_pair(folder, agent, scene):
    a.save(folder, "Agent.prefab").write_bytes(agent)
    a.save(folder, "Main.unity").write_bytes(scene)
    return read_behaviors(folder / "Main.unity")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("cp1252"),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("\n", " \t\n").encode(),
        lambda text: text.replace("\n", "\n\n").encode(),
        lambda text: text.replace(": \n", ":\n").encode(),
    ],
)
def test_the_way_of_saving_changes_nothing(tmp_path, saved):
    folder = tmp_path / "my prójects"
    (clean,) = read_pair(folder, AGENT.encode(), SCENE.encode())
    assert (clean.name, clean.shapes) == ("Bäll", ((3, 84, 84), (2, 7, 9), (4,), (2,)))
    (folder / "Agent.prefab").write_bytes(saved(AGENT))
    (folder / "Main.unity").write_bytes(saved(SCENE))
    meta = folder / "Agent.prefab.meta"
    meta.write_bytes(saved(meta.read_text()))
    assert read_behaviors(folder / "Main.unity") == (clean,)


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        (b"", "empty-file", "is empty"),
        (b"\0\0\0\0\0\0\0\x16\0\0\0\0" + b"2022.3.4f1\0", "binary-asset", "Force Text"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "placeholder-file", "git lfs pull"),
        (b"agent:\n  sensors: [[8]]\n", "not-an-asset", "not a Unity prefab"),
        (f"{a.HEADER}<<<<<<< HEAD\n{a.agent()}=======\n>>>>>>> x\n".encode(), "merge-conflict", "prefab:3: .*conflict"),
        (f"{a.HEADER}{a.thing(10)}".encode(), "no-agent", "Behavior Parameters"),
        (f"{a.HEADER}{a.agent(parent=21)}{a.thing(20, parent=11)}".encode(), "damaged-asset", "its own parent"),
        (SCENE.encode()[:300], "damaged-asset", "cut short"),
        (AGENT[: AGENT.index("m_BrainParameters")].encode(), "damaged-asset", "cut short"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, content, code, words):
    (tmp_path / "Bad.prefab").write_bytes(content)
    with pytest.raises(AgentError, match=words) as error:
        read_behaviors(tmp_path / "Bad.prefab")
    assert error.value.code == code
    assert "Bad.prefab" in error.value.place and str(error.value).startswith(error.value.place)
    assert error.value.fix and str(error.value).endswith(error.value.fix)


@pytest.mark.parametrize(
    ("name", "words"), [("Gone.demo", "does not exist"), ("", "No prefab or scene"), ("A.prefab.meta", "itself")]
)
def test_a_wrong_path(tmp_path, name, words):
    with pytest.raises(AgentError, match=words):
        read_behaviors(tmp_path / name)


def test_a_conflict_in_a_nested_prefab_names_that_file(tmp_path):
    with pytest.raises(AgentError, match=r"Agent.prefab:\d+: .*merge conflict"):
        read_pair(tmp_path, (AGENT + "<<<<<<< HEAD\n").encode(), SCENE.encode())


@pytest.mark.parametrize(
    "text",
    [a.agent().replace("  m_Name", "  - component: {fileID: 13}\n  m_Name"), a.agent().partition("    BranchSizes")[0]],
    ids=["a component is gone", "fields are gone"],
)
def test_a_file_that_lost_its_end_is_incomplete(tmp_path, text):
    behavior = a.read(tmp_path, text)
    assert not behavior.complete
    assert "cut short" in a.messages(behavior)


WORDS = ["", "0", "-1", "5", "6", "11", "21", "2147483647", "9" * 30, "{", "}", "[]", "'", '"\\U', "\n", "\n  - ", "\0"]
WORDS += [" stripped", a.guid_of("Main.unity"), a.guid_of("Agent.prefab"), a.PARAMETERS, a.TEXTURE, a.ARTICULATION]


@st.composite
def mutated(draw, text):
    lines = [line.split(" ") for line in text.split("\n")]
    for _ in range(draw(st.integers(0, 4))):
        row = draw(st.integers(0, len(lines) - 1))
        action = draw(st.sampled_from(["word", "word", "drop", "copy", "cut"]))
        if action == "word":
            lines[row][draw(st.integers(0, len(lines[row]) - 1)) - 1] = draw(
                st.sampled_from(WORDS) | st.text(max_size=4)
            )
        elif action == "copy":
            lines.insert(draw(st.integers(0, len(lines))), list(lines[row]))
        else:
            lines[row : row + 1 if action == "drop" else None] = [[""]]
    return "\n".join(" ".join(words) for words in lines).encode()


@given(agent=mutated(AGENT), scene=mutated(SCENE))
def test_a_mutated_scene_gives_a_result_or_a_refusal(tmp_path, agent, scene):
    with contextlib.suppress(BridgeError):
        for behavior in read_pair(tmp_path, agent, scene):
            assert not behavior.complete or all(size > 0 for shape in behavior.shapes for size in shape)
