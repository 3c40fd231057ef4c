"""Real prefabs, scenes and recordings, against the sensors and actions noted beside each."""

import json

import pytest

from mlagents_bridge.agents.reading import read_behaviors


def agrees(behavior, expected):
    sensors = [(each["sensor"], tuple(each["shape"])) for each in expected["observations"]]
    return [(each.name, each.shape) for each in behavior.sensors] == sensors and (
        (behavior.continuous, list(behavior.branches)) == (expected["continuous"], expected["branches"])
    )


def cases(shared):
    return [(path.parent, json.loads(path.read_text("utf-8"))) for path in sorted(shared.glob("prefabs/*/source.json"))]


def test_every_behavior_is_right_or_known_to_be_incomplete(shared):
    count = 0
    for folder, source in cases(shared):
        behaviors = read_behaviors(folder / source["entry"])
        assert len(behaviors) == len(source["behaviors"]), folder.name
        for expected in source["behaviors"]:
            (found,) = [b for b in behaviors if b.name == expected["behavior"] and b.agents == expected["agents"]]
            shown = expected["actions_from_yaml_alone"] and all(o["from_yaml_alone"] for o in expected["observations"])
            assert (found.complete, found.active_agents) == (shown, expected["active_agents"]), folder.name
            assert agrees(found, expected) or not shown, folder.name
            assert not shown or all(finding.level == "note" for finding in found.findings), folder.name
            count += 1
    assert count == 16


def test_every_model_gives_its_inputs(shared):
    for folder, source in cases(shared):
        for expected in (each for each in source["behaviors"] if each["model"]):
            (found,) = read_behaviors(folder / expected["model"])
            inputs = {name: tuple(shape) for name, shape in expected["model_inputs"].items() if "obs" in name}
            assert {sensor.name: sensor.shape for sensor in found.sensors} == inputs
            assert (found.continuous, list(found.branches)) == (expected["continuous"], expected["branches"])


@pytest.mark.parametrize(
    ("name", "size", "continuous", "branches"),
    [("Expert3DBall", 8, 2, ()), ("Expert3DBallHard", 45, 2, ()), ("ExpertBasic", 20, 0, (3,))],
)
def test_the_recordings_give_their_shapes(shared, name, size, continuous, branches):
    (path,) = shared.glob(f"prefabs/*/{name}.demo")
    (found,) = read_behaviors(path)
    assert (found.shapes, found.continuous, found.branches, found.complete) == (((size,),), continuous, branches, True)
    assert found.observations[0].shape[1:] == (size,)
    assert found.observations[0].std() > 0
