import pytest

from mlagents_bridge.agents.reading import read_behaviors
from mlagents_bridge.errors import AgentError, LimitError
from tests.agents import assets as a
from tests.links import symlink

SIZE = "m_BrainParameters.VectorObservationSize"
BRANCHES = "m_BrainParameters.m_ActionSpec.BranchSizes.Array"
INNER, OUTER = 7_000_000_000_000_000_001, 123_456_789_012


@pytest.fixture
def folder(tmp_path):
    """Agent.prefab has the agent 10, with a ray sensor 22 on its child 20. Area.prefab holds it as INNER."""
    rays = a.script(22, 20, a.RAYS, "m_DetectableTags:\n- wall\nm_RaysPerDirection: 1")
    a.save(tmp_path, "Agent.prefab", a.agent(branches=(3, 2)), a.thing(20, "Eyes", parent=11), rays)
    a.save(tmp_path, "Area.prefab", a.thing(50), a.instance(INNER, "Agent.prefab", [(12, SIZE, 5)], parent=51))
    return tmp_path


@pytest.mark.parametrize(
    ("changes", "shapes"),
    [
        ([], ((9,), (4,))),
        ([(12, SIZE, 8)], ((9,), (8,))),
        ([(12, "m_BrainParameters.vectorObservationSize", 7)], ((9,), (7,))),
        ([(12, SIZE, 8), (12, "m_BrainParameters.vectorObservationSize", 7)], ((9,), (8,))),
        ([(12, "m_BrainParameters.vectorObservationSize", 7), (12, SIZE, 8)], ((9,), (8,))),
        ([(22, "m_SensorName", "Whiskers")], ((4,), (9,))),
        ([(22, "m_DetectableTags.Array.size", 3), (22, "m_DetectableTags.Array.data[2]", "goal")], ((15,), (4,))),
        ([(20, "m_IsActive", 0)], ((4,),)),
        ([(12, "m_UseChildSensors", 0)], ((4,),)),
        ([(999, SIZE, 8), (22, SIZE, 8)], ((9,), (4,))),
    ],
)
def test_overrides(folder, changes, shapes):
    assert a.read(folder, a.instance(5, "Agent.prefab", changes)).shapes == shapes


@pytest.mark.parametrize(
    ("changes", "branches"),
    [
        ([(f"{BRANCHES}.data[1]", 7)], (3, 7)),
        ([(f"{BRANCHES}.size", 1), (f"{BRANCHES}.data[1]", 7)], (3,)),
        ([(f"{BRANCHES}.size", 3), (f"'{BRANCHES}.data[2]'", 4)], (3, 2, 4)),  # Unity 6 quotes such a path
    ],
)
def test_branch_overrides(folder, changes, branches):
    assert a.read(folder, a.instance(5, "Agent.prefab", [(12, *change) for change in changes])).branches == branches


def test_the_outermost_override_wins_through_a_variant(folder):
    a.save(folder, "Variant.prefab", a.instance(OUTER, "Area.prefab", [(22 ^ INNER, "m_RaysPerDirection", 2)]))
    assert a.read(folder, a.instance(5, "Variant.prefab")).shapes == ((15,), (5,))
    assert a.read(folder, a.instance(5, "Variant.prefab", [(12 ^ INNER ^ OUTER, SIZE, 6)])).shapes == ((15,), (6,))


def test_an_override_changes_only_its_own_instance(folder):
    parts = [a.instance(n, "Area.prefab") for n in (5, 7)] + [a.instance(6, "Area.prefab", [(12 ^ INNER, SIZE, 6)])]
    behaviors = read_behaviors(a.save(folder, "Main.unity", *parts))
    assert [(each.shapes[1], each.agents) for each in behaviors] == [((5,), 2), ((6,), 1)]


def test_negative_ids(folder):
    a.save(folder, "Negative.prefab", a.instance(-5, "Agent.prefab"))
    assert a.read(folder, a.instance(6, "Negative.prefab", [((12 ^ -5) & (2**63 - 1), SIZE, 6)])).shapes[1] == (6,)


def test_removed_components_and_objects(folder):
    assert a.read(folder, a.instance(5, "Area.prefab", removed=[22 ^ INNER])).shapes == ((5,),)
    assert a.read(folder, a.instance(5, "Area.prefab", removed_objects=[20 ^ INNER])).shapes == ((5,),)
    with pytest.raises(AgentError, match="has no agent"):
        a.read(folder, a.instance(5, "Area.prefab", removed_objects=[10 ^ INNER]))


def test_added_components_and_objects_can_be_overridden_in_turn(folder):
    added = [
        a.instance(OUTER, "Area.prefab"),
        a.stripped(20 ^ INNER ^ OUTER, 1, OUTER, 20 ^ INNER) + a.vector(70, 20 ^ INNER ^ OUTER, "A", 1),
        a.stripped(21 ^ INNER ^ OUTER, 4, OUTER, 21 ^ INNER) + a.thing(80, parent=21 ^ INNER ^ OUTER),
        a.vector(82, 80, "B", 2),
    ]
    assert a.read(folder, *added, name="Variant.prefab").shapes == ((1,), (2,), (9,), (5,))
    changes = [(70, "m_ObservationSize", 10), (82, "m_ObservationSize", 20)]
    assert a.read(folder, a.instance(5, "Variant.prefab", changes)).shapes == ((10,), (20,), (9,), (5,))
    assert a.read(folder, a.instance(5, "Variant.prefab", [(20 ^ INNER ^ OUTER, "m_IsActive", 0)])).shapes == ((5,),)


def test_a_stripped_id_replaces_the_xor_rule(folder):
    a.save(folder, "Variant.prefab", a.instance(OUTER, "Agent.prefab"), a.stripped(4242, 114, OUTER, 12))
    assert a.read(folder, a.instance(5, "Variant.prefab", [(4242, SIZE, 6)])).shapes[1] == (6,)


def test_a_scene_from_before_nested_prefabs(folder):
    text = a.instance(5, "Agent.prefab", [(12, SIZE, 6)]) + a.stripped(6, 1, 5, 10) + a.vector(7, 6, "A", 1)
    for new, old in [
        ("m_SourcePrefab", "m_ParentPrefab"),
        ("m_CorrespondingSourceObject", "m_PrefabParentObject"),
        ("m_PrefabInstance", "m_PrefabInternal"),
    ]:
        text = text.replace(new, old)
    itself = "--- !u!1001 &100100000\nPrefab:\n  m_ParentPrefab: {fileID: 0}\n  m_RootGameObject: {fileID: 10}\n"
    assert a.read(folder, itself, text).shapes == ((1,), (9,), (6,))


def test_an_agent_built_on_an_imported_model(tmp_path):
    a.save(tmp_path, "Robot.FBX", "mesh")

    def robot(owner, *changes):
        return a.read(
            tmp_path,
            a.instance(5, "Robot.FBX", [(100, "m_Name", "Robot"), *changes]),
            a.stripped(6, 1, 5, owner) + a.parameters(7, 6),
            a.stripped(8, 4, 5, -400) + a.thing(20, parent=8) + a.vector(22, 20, "Hand", 1),
        )

    on_top = robot(100)
    assert (on_top.shapes, on_top.complete, on_top.findings, on_top.objects) == (((1,), (4,)), True, (), ("Robot",))
    assert not robot(102).complete
    assert not robot(100, (104, "m_IsActive", 0)).complete


@pytest.mark.parametrize("home", ["Assets/Deep/Er", "Packages/mine/Prefabs", "Library/PackageCache/x@1.0", "../Local"])
def test_prefabs_are_found_all_over_a_project(tmp_path, home):
    project = tmp_path / "Game"
    (project / "Packages").mkdir(parents=True)
    (project / "Packages/manifest.json").write_text('{"dependencies": {"local": "file:../../Local"}}')
    a.save(project / home, "Agent.prefab", a.agent())
    assert a.read(project / "Assets/Scenes", a.instance(5, "Agent.prefab")).name == "Ball"


def test_a_loose_tree_of_assets_with_a_loop_of_links(tmp_path):
    a.save(tmp_path / "Prefabs", "Agent.prefab", a.agent())
    (tmp_path / "Scenes.meta").write_text("folderAsset: yes\n")
    symlink(tmp_path, tmp_path / "Prefabs/up")
    behavior = a.read(tmp_path / "Scenes", a.instance(5, "Agent.prefab"), a.instance(6, "Gone.prefab"))
    assert behavior.name == "Ball"


def test_a_missing_prefab_matters_as_far_as_it_may_hide_the_agent(tmp_path):
    with pytest.raises(AgentError, match=f'"Arena" with GUID {a.guid_of("Gone.prefab")}, which is missing') as error:
        a.read(tmp_path, a.instance(5, "Gone.prefab", [(1, "m_Name", "Arena")]))
    assert error.value.code == "missing-prefab"
    beside = a.read(tmp_path, a.agent(), a.instance(5, "Gone.prefab"))
    assert (beside.complete, a.codes(beside), a.codes(beside, "note")) == (True, [], ["missing-prefab"])
    below = a.read(tmp_path, a.agent(), a.instance(5, "Gone.prefab", parent=11))
    assert (below.complete, a.codes(below)) == (False, ["hidden-part"])


def test_a_binary_nested_prefab_is_named(tmp_path):
    a.save(tmp_path, "Tree.prefab", "\0\0\0\x16", header="")
    assert "Tree.prefab is saved in binary" in a.messages(a.read(tmp_path, a.agent(), a.instance(5, "Tree.prefab")))


def test_a_cycle_is_named(tmp_path):
    a.save(tmp_path, "Other.prefab", a.instance(5, "Main.prefab"))
    with pytest.raises(AgentError, match=r"cycle of prefabs: Main.prefab > Other.prefab > Main.prefab"):
        a.read(tmp_path, a.agent(), a.instance(5, "Other.prefab"))


@pytest.mark.parametrize(("copies", "levels", "words"), [(10, 20, "500,000 objects"), (1, 40, "deeper than")])
def test_endless_nesting_is_refused(tmp_path, copies, levels, words):
    a.save(tmp_path, "0.prefab", a.agent())
    for level in range(1, levels):
        nested = [a.instance(1000 * level + 100 * n, f"{level - 1}.prefab", parent=11) for n in range(copies)]
        path = a.save(tmp_path, f"{level}.prefab", a.thing(10), *nested)
    with pytest.raises(LimitError, match=words):
        read_behaviors(path)


def test_a_hierarchy_deeper_than_pythons_stack(tmp_path):
    chain = [a.thing(number, parent=number - 9) for number in range(20, 30_000, 10)]
    a.save(tmp_path, "Rope.prefab", a.agent(), *chain, a.vector(5, 29_990, "End", 1))
    assert a.read(tmp_path, a.instance(7, "Rope.prefab", [(5, "m_ObservationSize", 2)])).shapes == ((2,), (4,))


def test_too_many_instances_of_a_wide_prefab_are_refused(folder, monkeypatch):
    monkeypatch.setattr("mlagents_bridge.agents.assets.loader.INSTANCE_PARTS", 100)
    with pytest.raises(LimitError, match="limit of 100 parts"):
        a.read(folder, *(a.instance(number, "Agent.prefab") for number in range(1, 60)))


def test_a_huge_list_is_refused(folder):
    with pytest.raises(LimitError, match="BranchSizes has 2000000000 entries"):
        a.read(folder, a.instance(5, "Agent.prefab", [(12, f"{BRANCHES}.size", 2 * 10**9)]))
