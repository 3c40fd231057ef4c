import pytest

from mlagents_bridge.agents.assets.sensors import sort_sensors
from mlagents_bridge.agents.behavior import Sensor


def order(names):
    sensors, findings = sort_sensors(Sensor(name, (1,)) for name in names)
    return [sensor.name for sensor in sensors], [finding.code for finding in findings]


@pytest.mark.parametrize(
    "names",
    [
        ["camera", "eyes", "RayPerceptionSensor", "Zed"],
        ["ray", "Ray", "RAY"],
        ["Ray", "Ray_1", "Ray1", "RayA"],
        ["VectorSensor", "VectorSensor_size8", "VectorSensor2", "VectorSensorGoal"],
        ["Stack_size1_A", "Stack_size10_A", "Stack_size2_A"],
        ["GridA-OneHot", "GridB-OneHot", "Ray-Left", "Ray-Right"],
        ["Auge é", "Zehe é"],
    ],
)
def test_certain_orders(names):
    assert order(reversed(names)) == (names, [])


@pytest.mark.parametrize(
    "names",
    [["RayBack", "Ray-Left"], ["GridA-OneHot", "Grid-OneHot"], ["Ray.1", "Ray_1"], ["éclair", "Zed"], ["ab", "a-b"]],
)
def test_orders_that_a_runtime_may_change(names):
    assert order(reversed(names)) == (names, ["uncertain-order"])


def test_equal_names():
    assert order(["Ray", "Ray"]) == (["Ray", "Ray"], ["duplicate-sensor-name"])
