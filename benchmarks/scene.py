"""How long a 50 MB scene takes to read, in the two ways that scenes get large. Run: python benchmarks/scene.py"""

from __future__ import annotations

import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from mlagents_bridge.agents.reading import read_behaviors

MEGABYTES = 50
AREA_GUID = "a" * 32
AREA_OBJECTS = 100

HEADER = "%YAML 1.1\n%TAG !u! tag:unity3d.com,2011:\n"
COMMON = """\
  m_ObjectHideFlags: 0
  m_CorrespondingSourceObject: {fileID: 0}
  m_PrefabInstance: {fileID: 0}
  m_PrefabAsset: {fileID: 0}
"""
AGENT = """\
  m_BrainParameters:
    VectorObservationSize: 8
    m_ActionSpec:
      m_NumContinuousActions: 2
  m_BehaviorName: Ball
"""


def game_object(number: int, parent: int, is_agent: bool = False) -> str:
    """A GameObject, its Transform and one script, with the ids `number` to `number + 2`."""
    script = "5d1c4e0b1822b495aa52bc52839ecb30" if is_agent else "b" * 32
    return (
        f"--- !u!1 &{number}\nGameObject:\n{COMMON}  serializedVersion: 6\n  m_Component:\n"
        f"  - component: {{fileID: {number + 1}}}\n  - component: {{fileID: {number + 2}}}\n"
        f"  m_Layer: 0\n  m_Name: Thing ({number})\n  m_TagString: Untagged\n  m_IsActive: 1\n"
        f"--- !u!4 &{number + 1}\nTransform:\n{COMMON}  m_GameObject: {{fileID: {number}}}\n"
        "  m_LocalRotation: {x: 0, y: 0, z: 0, w: 1}\n  m_LocalPosition: {x: 1.5, y: 0, z: -2}\n"
        f"  m_LocalScale: {{x: 1, y: 1, z: 1}}\n  m_Children: []\n  m_Father: {{fileID: {parent}}}\n"
        f"--- !u!114 &{number + 2}\nMonoBehaviour:\n{COMMON}  m_GameObject: {{fileID: {number}}}\n  m_Enabled: 1\n"
        f"  m_Script: {{fileID: 11500000, guid: {script}, type: 3}}\n" + (AGENT if is_agent else "  speed: 3\n")
    )


def area_instance(number: int) -> str:
    """A training area that is moved and renamed, and whose agent's team is overridden."""
    changes = [(11, f"m_Local{part}.{axis}", str(number)) for part in ("Position", "Rotation") for axis in "xyz"]
    changes += [(10, "m_Name", f"Area ({number})"), (22, "TeamId", str(number // 10 % 2))]
    modifications = "".join(
        f"    - target: {{fileID: {target}, guid: {AREA_GUID},\n        type: 3}}\n"
        f"      propertyPath: {path}\n      value: {value}\n      objectReference: {{fileID: 0}}\n"
        for target, path, value in changes
    )
    return (
        f"--- !u!1001 &{number}\nPrefabInstance:\n  m_Modification:\n    m_TransformParent: {{fileID: 0}}\n"
        f"    m_Modifications:\n{modifications}    m_RemovedComponents: []\n"
        f"  m_SourcePrefab: {{fileID: 100100000, guid: {AREA_GUID}, type: 3}}\n"
    )


def write_scene(folder: Path, filler: Callable[[int], str], megabytes: float = MEGABYTES) -> Path:
    """One training area, and as much of `filler` as makes up the size. Half of an area's objects are the agent's."""
    parts = [game_object(10, 0), game_object(20, 11, is_agent=True)]
    parts += [game_object(10 * index, 11 if index % 2 else 21) for index in range(3, AREA_OBJECTS + 1)]
    (folder / "Area.prefab").write_text(HEADER + "".join(parts))
    (folder / "Area.prefab.meta").write_text(f"fileFormatVersion: 2\nguid: {AREA_GUID}\n")
    scene = folder / "Large.unity"
    with scene.open("w", newline="\n") as file:
        size, number = file.write(HEADER + area_instance(10)), 20
        while size < megabytes * 1e6:
            size += file.write(filler(number))
            number += 10
    return scene


def measure() -> dict[str, float]:
    """Seconds to read each scene, by the clock and in CPU time, and the agents found."""
    figures: dict[str, float] = {"megabytes": MEGABYTES}
    for name, filler in (("objects", lambda number: game_object(number, 0)), ("instances", area_instance)):
        with tempfile.TemporaryDirectory() as folder:
            scene = write_scene(Path(folder), filler)
            clock, cpu = time.perf_counter(), time.process_time()
            (behavior,) = read_behaviors(scene)
            figures[f"{name}_seconds"] = round(time.perf_counter() - clock, 2)
            figures[f"{name}_cpu_seconds"] = round(time.process_time() - cpu, 2)
            figures[f"{name}_agents"] = behavior.agents
        assert behavior.shapes == ((8,),)
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
