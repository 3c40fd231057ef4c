import pytest

from mlagents_bridge.errors import AgentError, LimitError
from tests.agents import assets as a

TAGS = "m_DetectableTags:\n- wall\n- 'a: b'\n- \n"


@pytest.mark.parametrize(
    ("guid", "fields", "name", "shape"),
    [
        (a.VECTOR, "m_ObservationSize: 5", "VectorSensor", (5,)),
        (a.VECTOR, "m_SensorName: \nm_ObservationSize: 5", "VectorSensor_size5", (5,)),
        (a.VECTOR, "m_SensorName: \nm_ObservationSize: 5\nm_ObservationType: 1", "VectorSensor_size5_GoalSignal", (5,)),
        (a.VECTOR, "m_ObservationSize: 5\nm_ObservationStacks: 2", "StackingSensor_size2_VectorSensor", (10,)),
        (a.RAYS, "", "RayPerceptionSensor", (14,)),
        (a.RAYS, TAGS + "m_RaysPerDirection: 2", "RayPerceptionSensor", (25,)),
        (a.RAYS, "m_DetectableTags:\n  - wall\n  - goal\nm_RaysPerDirection: 0", "RayPerceptionSensor", (4,)),
        (a.RAYS_2D, "m_DetectableTags: []\nm_RaysPerDirection: 4", "RayPerceptionSensor", (18,)),
        (
            a.RAYS,
            "sensorName: Old\ndetectableTags:\n- wall\nraysPerDirection: 1\nobservationStacks: 3",
            "StackingSensor_size3_Old",
            (27,),
        ),
        (a.CAMERA, "", "CameraSensor", (3, 84, 84)),
        (
            a.CAMERA,
            "m_Width: 32\nm_Height: 24\nm_ObservationStacks: 4",
            "StackingSensor_size4_CameraSensor",
            (12, 24, 32),
        ),
        (a.CAMERA, "sensorName: Eye\nwidth: 32\nheight: 24\ngrayscale: 1", "Eye", (1, 24, 32)),
        (a.GRID, TAGS, "GridSensor-OneHot", (3, 16, 16)),
        (a.GRID, TAGS + "m_GridSize: {x: 9, y: 1, z: 9}", "GridSensor-OneHot", (3, 9, 9)),
        (a.BUFFER, "m_ObservableSize: 6\nm_MaxNumObservables: 20", "BufferSensor", (20, 6)),
        (a.CAMERA, "m_Enabled: 0", "CameraSensor", (3, 84, 84)),
        (a.CAMERA, "m_SensorName: 'it''s: on'", "it's: on", (3, 84, 84)),
        (a.CAMERA, 'm_SensorName: "Cam\\xE9ra \\u76EE\\uD83D\\uDE00"', "Caméra 目😀", (3, 84, 84)),
        (a.CAMERA, "m_SensorName: a long name that\n  wraps\nm_Width: 20", "a long name that wraps", (3, 84, 20)),
        (a.CAMERA, "m_SensorName: 010", "010", (3, 84, 84)),
    ],
)
def test_built_in_sensor(tmp_path, guid, fields, name, shape):
    behavior = a.read(tmp_path, a.agent(size=0), a.script(13, 10, guid, fields))
    assert a.table(behavior) == [(name, shape)]
    assert behavior.complete
    assert not behavior.findings


def test_stacking_renames_a_sensor_and_so_moves_it(tmp_path):
    touch = a.vector(13, 10, "Touch", 1)
    assert a.read(tmp_path, a.agent(), touch).shapes == ((1,), (4,))
    assert a.read(tmp_path, a.agent(stacks=3), touch).shapes == ((12,), (1,))


def test_only_active_descendants_count(tmp_path):
    parts = [
        a.thing(20, parent=11) + a.vector(22, 20, "child", 1),
        a.thing(30, parent=21) + a.vector(32, 30, "grandchild", 2),
        a.thing(40, parent=11, active=False) + a.vector(42, 40, "off", 3),
        a.thing(50, parent=41) + a.vector(52, 50, "below off", 5),
        a.thing(60) + a.vector(62, 60, "outside", 6),
    ]
    assert a.read(tmp_path, a.agent(), *parts).shapes == ((1,), (2,), (4,))
    for switch in ("m_UseChildSensors: 0", "m_useChildSensors: 0"):
        assert a.read(tmp_path, a.agent(more=switch), a.vector(13, 10, "own", 7), *parts).shapes == ((7,), (4,))


def test_an_inactive_agent_keeps_its_sensors(tmp_path):
    parts = a.thing(10, active=False), a.parameters(12, 10), a.thing(20, parent=11), a.vector(22, 20, "child", 1)
    behavior = a.read(tmp_path, *parts)
    assert (behavior.shapes, behavior.agents, behavior.active_agents) == (((1,), (4,)), 1, 0)


def test_a_render_texture_gives_the_size(tmp_path):
    reference = f"m_RenderTexture: {{fileID: 8400000, guid: {a.guid_of('View.renderTexture')},\n  type: 2}}"
    parts = a.agent(size=0), a.script(13, 10, a.TEXTURE, reference)
    missing = a.read(tmp_path, *parts)
    assert not missing.complete
    assert "render texture" in a.messages(missing)
    a.save(tmp_path, "View.renderTexture", "--- !u!84 &8400000\nRenderTexture:\n  m_Width: 40\n  m_Height: 30\n")
    assert a.table(a.read(tmp_path, *parts)) == [("RenderTextureSensor", (3, 30, 40))]


def test_traps_that_keep_the_size_are_pointed_out(tmp_path):
    grid = a.script(13, 10, a.GRID, TAGS + "m_GridSize: {x: 9, y: 1, z: 5}")
    behavior = a.read(tmp_path, a.agent(), grid, a.script(14, 10, a.RAYS, "m_AlternatingRayOrder: 0"))
    assert behavior.shapes[0] == (3, 9, 5)
    assert (a.codes(behavior), a.codes(behavior, "note")) == (["grid-not-square"], ["ray-order"])


@pytest.mark.parametrize(("virtual_root", "size"), [(0, 7 + 6), (10, 2 * 7 + 6)])
def test_rigidbody_sensor(tmp_path, virtual_root, size):
    fields = f"RootBody: {{fileID: 14}}\nVirtualRoot: {{fileID: {virtual_root}}}\nSettings:\n  UseJointForces: 1"
    leg = a.thing(20, parent=11) + a.component(22, 20, 54) + a.component(23, 20, 59)
    behavior = a.read(tmp_path, a.agent(), a.script(13, 10, a.RIGIDBODY, fields), a.component(14, 10, 54), leg)
    assert a.table(behavior)[0] == ("PhysicsBodySensor:Agent", (size,))
    assert not behavior.complete


def test_articulation_sensor(tmp_path):
    sensor = a.script(13, 10, a.ARTICULATION, "Settings:\n  UseJointPositionsAndAngles: 1")
    arm = a.thing(20, parent=11) + a.component(22, 20, 171741748, "m_ArticulationJointType: 2")
    behavior = a.read(tmp_path, a.agent(), sensor, a.component(14, 10, 171741748), arm)
    assert a.table(behavior)[0] == ("ArticulationBodySensor:Agent", (2 * 7 + 2,))
    assert not behavior.complete


@pytest.mark.parametrize(
    ("fields", "actions"),
    [
        ("vectorActionSize: 0500000003000000\n  vectorActionSpaceType: 0", (0, (5, 3))),
        ("vectorActionSize: 0a000000\n  vectorActionSpaceType: 1", (10, ())),
        (
            "VectorActionSize: 05000000\n  m_ActionSpec:\n    m_NumContinuousActions: 1\n    BranchSizes: 02000000",
            (1, (2,)),
        ),
        ("VectorActionSize: 05000000\n  hasUpgradedBrainParametersWithActionSpec: 1", (0, ())),
    ],
)
def test_actions_in_old_and_new_fields(tmp_path, fields, actions):
    text = f"m_BrainParameters:\n  vectorObservationSize: 3\n  numStackedVectorObservations: 2\n  {fields}"
    behavior = a.read(tmp_path, a.thing(10), a.script(12, 10, a.PARAMETERS, text))
    assert (behavior.shapes, (behavior.continuous, behavior.branches)) == (((6,),), actions)


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ([a.agent(more="m_ObservableAttributeHandling: 1")], "[Observable]"),
        ([a.agent(size=0)], "no sensors"),
        ([a.agent(continuous=0)], "no actions"),
        ([a.agent(), a.script(13, 10, a.MATCH3)], "Match 3"),
        ([a.agent(), a.script(13, 10, a.INPUT_ACTUATOR)], "adds actions"),
        ([a.agent(), a.script(13, 10, a.BUFFER)], "size 0"),
        ([a.agent(), a.script(13, 10, "c" * 32, "m_SensorName: Smell")], "custom sensor"),
    ],
)
def test_what_the_file_cannot_show(tmp_path, parts, reason):
    behavior = a.read(tmp_path, *parts)
    assert not behavior.complete
    assert a.codes(behavior) == ["incomplete"]
    assert all(words in a.messages(behavior) for words in (reason, "--editor", ".demo"))
    (finding,) = (each for each in behavior.findings if each.code == "incomplete")
    assert finding.place == "Main.prefab" and "--editor" in finding.fix


@pytest.mark.parametrize(
    ("code", "complete"),
    [
        ("class Nose : SensorComponent {}", False),
        ("class Nose\n  : Unity.MLAgents.Sensors.RayPerceptionSensorComponent3D, IThing {}", False),
        ("class Helper : Agent {} class Nose : Organ<int> {}", False),
        ("class Nose : ActuatorComponent {}", False),
        ("class Nose : Agent { void Awake() { gameObject.AddComponent<CameraSensorComponent>(); } }", False),
        ("class Nose : Agent { void Awake() { p.BrainParameters.VectorObservationSize = 9; } }", False),
        ("class Nose : Agent { bool Big() => p.BrainParameters.VectorObservationSize == 9; }", True),
        ("class Nose : Agent { void Awake() { GetComponent<CameraSensorComponent>().Width = 64; } }", False),
        ("class Nose : Agent { CameraSensorComponent eye; void Awake() { eye.Grayscale = true; } }", False),
        ("class Nose : Agent { GridSensorComponent g; void Awake() { g.GridSize = new Vector3Int(8, 1, 8); } }", False),
        ("class Nose : Agent { RenderTextureSensorComponent r; void Awake() { r.RenderTexture = t; } }", False),
        ("class Nose : Agent { void Awake() { rays.DetectableTags.Add(tag); } }", False),
        ("class Nose : Agent { void Awake() { Destroy(GetComponent<CameraSensorComponent>()); } }", False),
        ("class Nose : Agent { CameraSensorComponent eye; int Size() => eye.Width * eye.Height; }", True),
        ("class Nose : Agent { void Awake() { wall.Width = 3; } }", True),
        ("// class Nose : SensorComponent\nclass Nose : MonoBehaviour { BufferSensorComponent buffer; }", True),
    ],
)
def test_scripts_are_judged_by_their_source(tmp_path, code, complete):
    a.save(tmp_path / "Scripts", "Nose.cs", code, header="")
    a.save(tmp_path / "Scripts", "Organ.cs", "abstract class Organ<T> : SensorComponent {}", header="")
    behavior = a.read(tmp_path, a.agent(), a.script(13, 10, a.guid_of("Nose.cs")))
    assert behavior.complete == complete
    assert ('"Nose"' in a.messages(behavior)) != complete
    assert not a.codes(behavior, "note")


@pytest.mark.parametrize("code", ["eye.Height /= 2;", "agent.AddComponent<CameraSensorComponent>();"])
def test_a_script_of_the_training_area_counts_too(tmp_path, code):
    source = f"class Area : MonoBehaviour {{ CameraSensorComponent eye; void Awake() {{ {code} }} }}"
    a.save(tmp_path, "Area.cs", source, header="")
    behavior = a.read(tmp_path, a.thing(1, "Floor"), a.script(3, 1, a.guid_of("Area.cs")), a.agent(parent=2))
    assert not behavior.complete
    assert '"Area" on "Floor"' in a.messages(behavior)


def test_a_script_that_is_not_found_gets_a_note(tmp_path):
    behavior = a.read(tmp_path, a.agent(), a.script(13, 10, "c" * 32, "speed: 3"))
    assert behavior.complete
    assert a.codes(behavior, "note") == ["unread-scripts"]


@pytest.mark.parametrize("size", ["-1", "1.5", "many", "", "9" * 5000])
def test_a_size_that_is_not_a_count_is_named(tmp_path, size):
    with pytest.raises(AgentError, match=r'Main.prefab, object "Agent": m_BrainParameters.VectorObservationSize is'):
        a.read(tmp_path, a.agent(size=size))


def test_huge_counts_are_refused(tmp_path):
    with pytest.raises(LimitError, match="limit"):
        a.read(tmp_path, a.agent(size=2**31 - 1, stacks=50))
    with pytest.raises(LimitError, match="1000 sensors"):
        a.read(tmp_path, a.agent(), *(a.vector(100 + n, 10, f"s{n}", 1) for n in range(1001)))
