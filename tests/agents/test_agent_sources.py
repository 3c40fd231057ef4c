"""Models and BehaviorSpecs as descriptions of an agent, and the choice of one behavior."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from mlagents_bridge.agents.behavior import Behavior, Sensor
from mlagents_bridge.agents.reading import choose_behavior, read_behaviors
from mlagents_bridge.errors import AgentError, BridgeError
from tests.agents import assets as a

MODEL_FIELD = f"m_Model: {{fileID: 5022602860645237092, guid: {a.guid_of('Brain.onnx')}, type: 3}}"


def save_model(folder, inputs, version=3, continuous=2, branches=(), producer="pytorch"):
    """The version is an initializer, and the other constants stand behind nodes, as exporters leave them."""

    def tensor(value, name=""):
        return numpy_helper.from_array(np.array(value, np.float32), name)

    nodes = [
        helper.make_node("Constant", [], ["continuous_action_output_shape"], value=tensor([continuous])),
        helper.make_node("Identity", ["sizes"], ["discrete_action_output_shape"]),
    ]
    values = [helper.make_tensor_value_info(name, 1, ["batch", *shape]) for name, shape in inputs.items()]
    outputs = [helper.make_tensor_value_info(node.output[0], 1, None) for node in nodes]
    constants = [tensor([version], "version_number"), tensor([branches or [0]], "sizes")]
    path = a.save(folder, "Brain.onnx")
    onnx.save(
        helper.make_model(helper.make_graph(nodes, "g", values, outputs, constants), producer_name=producer), path
    )
    return path


def test_a_working_model(tmp_path):
    inputs = {"action_masks": [5], **{f"obs_{n}": [n + 1] for n in reversed(range(11))}, "recurrent_in": [1, 8]}
    behavior = choose_behavior(read_behaviors(save_model(tmp_path, inputs, branches=(3, 2))), "any name")
    assert behavior.shapes == tuple((n + 1,) for n in range(11))
    assert (behavior.continuous, behavior.branches, behavior.complete) == (2, (3, 2), True)


@pytest.mark.parametrize(
    ("inputs", "branches", "doubt"),
    [
        ({"visual_observation_0": [3, 8, 8]}, (2,), None),
        ({"visual_observation_0": [3, 8, 8]}, (9,), "how many branches"),
        ({"vector_observation": [8]}, (), "how many sensors"),
        ({"visual_observation_0": [3, 8, 8], "vector_observation": [8]}, (), "the order"),
    ],
)
def test_a_version_2_model_says_what_it_cannot_tell(tmp_path, inputs, branches, doubt):
    (behavior,) = read_behaviors(save_model(tmp_path, inputs, version=2, branches=branches))
    assert behavior.shapes == tuple(map(tuple, inputs.values()))
    assert behavior.complete == (doubt is None)
    assert doubt is None or doubt in a.messages(behavior)


@pytest.mark.parametrize(
    ("inputs", "version", "words"),
    [({"obs_0": [8]}, 1, "version_number"), ({"obs_1": [8]}, 3, "no input obs_0"), ({"obs_0": ["n"]}, 3, "fixed size")],
)
def test_a_model_that_describes_no_agent(tmp_path, inputs, version, words):
    with pytest.raises(AgentError, match=words):
        read_behaviors(save_model(tmp_path, inputs, version))


def test_the_assigned_model_is_compared_but_changes_no_size(tmp_path):
    save_model(tmp_path, {"obs_0": [4]})
    assert a.codes(a.read(tmp_path, a.agent(more=MODEL_FIELD)), "note") == ["model-agrees"]
    changed = a.read(tmp_path, a.agent(size=5, more=MODEL_FIELD))
    assert (changed.shapes, a.codes(changed)) == (((5,),), ["model-differs"])
    a.save(tmp_path, "Brain.onnx", "not a model")
    assert a.read(tmp_path, a.agent(more=MODEL_FIELD)).findings == ()
    with pytest.raises(BridgeError):
        read_behaviors(tmp_path / "Brain.onnx")


@pytest.mark.parametrize(("producer", "complete"), [("pytorch", True), ("mlagents_bridge", False)])
def test_only_a_trained_model_vouches_for_a_missing_part(tmp_path, producer, complete):
    save_model(tmp_path, {"obs_0": [4]}, producer=producer)
    assert a.read(tmp_path, a.agent(more=MODEL_FIELD), a.instance(5, "Gone.prefab", parent=11)).complete == complete


def behavior_spec(shape, properties=()):
    sensors = [SimpleNamespace(shape=shape, name="Eye", dimension_property=properties), SimpleNamespace(shape=(8,))]
    actions = SimpleNamespace(continuous_size=np.int32(1), discrete_branches=(3,))
    return SimpleNamespace(observation_specs=sensors, action_spec=actions)


@pytest.mark.parametrize(
    ("shape", "properties", "expected", "guessed"),
    [
        ((20, 20, 30), (2, 2, 1), (30, 20, 20), False),
        ((20, 20, 30), (1, 2, 2), (20, 20, 30), False),
        ((64, 84, 3), (), (3, 64, 84), True),
        ((3, 64, 84), (0, 0, 0), (3, 64, 84), True),
        ((84, 84, 3), (), (3, 84, 84), False),
        ((20, 6), (4, 1), (20, 6), False),
    ],
)
def test_a_behavior_spec(shape, properties, expected, guessed):
    (behavior,) = read_behaviors(behavior_spec(shape, properties))
    assert a.table(behavior) == [("Eye", expected), ("obs_1", (8,))]
    assert (behavior.continuous, behavior.branches, a.codes(behavior)) == (1, (3,), ["image-order"] * guessed)


def test_teams_of_an_environment():
    behaviors = read_behaviors({"Kick?team=0": behavior_spec((1,)), "Kick?team=1": behavior_spec((2,))})
    assert choose_behavior(behaviors, "Kick?team=1").shapes[0] == (2,)
    with pytest.raises(AgentError, match="not a BehaviorSpec"):
        read_behaviors(42)


STRIKER = Behavior("Striker", (Sensor("Back", (4,)), Sensor("Front", (4,))), 0, (3,))
GOALIE = Behavior("Goalie", (Sensor("Rays", (9,)),), 0, (3,))


def test_several_behaviors_need_a_name():
    assert choose_behavior([STRIKER], None) == STRIKER
    assert choose_behavior([STRIKER, GOALIE], "Goalie?team=1") == GOALIE
    with pytest.raises(AgentError, match=r'--behavior:\n  "Striker": sensors \[\[4\], \[4\]\].*\n  "Goalie"'):
        choose_behavior([STRIKER, GOALIE], None)
    with pytest.raises(AgentError, match=r'no behavior "Keeper".*\n  "Striker"'):
        choose_behavior([STRIKER], "Keeper")


def test_different_agents_under_one_name():
    twins = [STRIKER, replace(GOALIE, name="Striker")]
    with pytest.raises(AgentError, match=r'share the name(.|\n)*"Striker#2"'):
        choose_behavior(twins, "Striker")
    assert choose_behavior(twins, "Striker#2").shapes == ((9,),)


def test_equal_shapes_under_other_sensor_names_are_one_behavior():
    other = replace(STRIKER, sensors=(Sensor("Ahead", (4,)), Sensor("Behind", (4,))), complete=False)
    chosen = choose_behavior([STRIKER, other], None)
    assert (chosen.shapes, chosen.complete, a.codes(chosen)) == (STRIKER.shapes, False, ["sensor-names-differ"])
