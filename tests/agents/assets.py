"""Write small prefabs and scenes in Unity's text form."""

import hashlib
import struct
import textwrap

from mlagents_bridge.agents.reading import read_behaviors

PARAMETERS = "5d1c4e0b1822b495aa52bc52839ecb30"
VECTOR = "38b7cc1f5819445aa85e9a9b054552dc"
RAYS = "6bb6b867a41448888c1cd4f99643ad71"
RAYS_2D = "f67c7e722ba14acd9153bb4488bff6e4"
CAMERA = "282f342c2ab144bf38be65d4d0c4e07d"
TEXTURE = "132e1194facb64429b007ea1edf562d0"
GRID = "2a501962d056745d1a30e99146ee39fe"
BUFFER = "dd8012d5925524537b27131fef517017"
MATCH3 = "530d2f105aa145bd8a00e021bdd925fd"
RIGIDBODY = "df0f8be9a37d6486498061e2cbc4cd94"
ARTICULATION = "e57a788acd5e049c6aa9642b450ca318"
INPUT_ACTUATOR = "33005b124d7f841a191249baf2bacb2a"

HEADER = "%YAML 1.1\n%TAG !u! tag:unity3d.com,2011:\n"


def guid_of(name):
    return hashlib.sha256(name.encode()).hexdigest()[:32]


def save(folder, name, *parts, header=HEADER):
    """The file, and a .meta file whose GUID follows from its name."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes((header + "".join(parts)).encode())
    (folder / f"{name}.meta").write_text(f"fileFormatVersion: 2\nguid: {guid_of(name)}\n")
    return folder / name


def thing(number, name="Thing", parent=0, active=True):
    """A GameObject `number` with the Transform `number + 1`. `parent` is a Transform."""
    return (
        f"--- !u!1 &{number}\nGameObject:\n  m_Component:\n  - component: {{fileID: {number + 1}}}\n"
        f"  m_Name: {name}\n  m_IsActive: {int(active)}\n"
        f"--- !u!4 &{number + 1}\nTransform:\n  m_GameObject: {{fileID: {number}}}\n  m_Father: {{fileID: {parent}}}\n"
    )


def component(number, owner, kind, fields=""):
    body = textwrap.indent(fields, "  ") + "\n" if fields else ""
    return f"--- !u!{kind} &{number}\nComponent:\n  m_GameObject: {{fileID: {owner}}}\n{body}"


def script(number, owner, guid, fields=""):
    reference = f"m_Script: {{fileID: 11500000, guid: {guid}, type: 3}}"
    return component(number, owner, 114, f"{reference}\n{fields}".rstrip("\n"))


def parameters(number, owner, name="Ball", size=4, stacks=1, continuous=2, branches=(), more=""):
    fields = (
        f"m_BrainParameters:\n  VectorObservationSize: {size}\n  NumStackedVectorObservations: {stacks}\n"
        f"  m_ActionSpec:\n    m_NumContinuousActions: {continuous}\n"
        f"    BranchSizes: {struct.pack(f'<{len(branches)}i', *branches).hex()}\n"
        f"  hasUpgradedBrainParametersWithActionSpec: 1\nm_BehaviorName: {name}\n{more}"
    )
    return script(number, owner, PARAMETERS, fields)


def agent(number=10, parent=0, **options):
    """An object `number` with Behavior Parameters `number + 2`."""
    return thing(number, "Agent", parent) + parameters(number + 2, number, **options)


def vector(number, owner, name, size):
    return script(number, owner, VECTOR, f"m_SensorName: {name}\nm_ObservationSize: {size}")


def instance(number, source, changes=(), parent=0, removed=(), removed_objects=()):
    """`changes` are (target, path, value); a value in braces is a reference."""

    def reference(target):
        return f"{{fileID: {target}, guid: {guid_of(source)},\n        type: 3}}"

    def listed(targets):
        return "".join(f"\n    - {reference(target)}" for target in targets) or " []"

    entries = ""
    for target, path, value in changes:
        value, asset = ("", value) if str(value).startswith("{") else (value, "{fileID: 0}")
        entries += (
            f"    - target: {reference(target)}\n      propertyPath: {path}\n"
            f"      value: {value}\n      objectReference: {asset}\n"
        )
    return (
        f"--- !u!1001 &{number}\nPrefabInstance:\n  m_Modification:\n    m_TransformParent: {{fileID: {parent}}}\n"
        f"    m_Modifications:\n{entries}    m_RemovedComponents:{listed(removed)}\n"
        f"    m_RemovedGameObjects:{listed(removed_objects)}\n  m_SourcePrefab: {reference(100100000)}\n"
    )


def stripped(number, kind, of_instance, target):
    return (
        f"--- !u!{kind} &{number} stripped\nObject:\n  m_CorrespondingSourceObject: {{fileID: {target}, guid: "
        f"{'f' * 32},\n    type: 3}}\n  m_PrefabInstance: {{fileID: {of_instance}}}\n"
    )


def read(folder, *parts, name="Main.prefab"):
    """The one behavior in a file of these parts."""
    (behavior,) = read_behaviors(save(folder, name, *parts))
    return behavior


def table(behavior):
    return [(sensor.name, sensor.shape) for sensor in behavior.sensors]


def codes(behavior, level="warning"):
    return [finding.code for finding in behavior.findings if finding.level == level]


def messages(behavior):
    return "\n".join(finding.message for finding in behavior.findings)
