import math

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from mlagents_bridge import BridgeError, Spec
from tests.sources.playing import adapted, assert_plays, joined, said

VECTOR, CAMERA, GRID = (4,), (3, 4, 5), (2, 3, 3)
SENSORS = [VECTOR, CAMERA, (3,), GRID]


def linear_policy(inputs, outputs=2, name="action"):
    """A graph that flattens and joins its inputs and multiplies by a matrix, and that matrix."""
    weight = np.random.default_rng(0).normal(size=(sum(map(math.prod, inputs.values())), outputs)).astype("f4") / 50
    nodes = [helper.make_node("Flatten", [key], [f"flat_{key}"]) for key in inputs]
    nodes.append(helper.make_node("Concat", [f"flat_{key}" for key in inputs], ["x"], axis=1))
    nodes.append(helper.make_node("MatMul", ["x", "w"], [name]))
    ports = [
        helper.make_tensor_value_info(key, TensorProto.FLOAT, ["batch", *shape])
        for key, shape in {**inputs, name: (outputs,)}.items()
    ]
    graph = helper.make_graph(nodes, "policy", ports[:-1], ports[-1:], [numpy_helper.from_array(weight, "w")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), weight


def observe(shapes):
    return [np.random.default_rng(i).random((5, *shape), "f4") for i, shape in enumerate(shapes)]


def last(image):
    return np.moveaxis(image, 1, 3)


CASES = {  # the options, and the policy's inputs from Unity's four sensors
    "first image only": ({}, lambda a, camera, b, grid: [camera]),
    "uint8": ({"uint8_visual": True}, lambda a, camera, b, grid: [camera * 255]),
    "channels last": ({"channels_last": True}, lambda a, camera, b, grid: [last(camera)]),
    "turned back by the trainer": ({"channels_last": True}, lambda a, camera, b, grid: [camera]),
    "images first": ({"allow_multiple_obs": True}, lambda a, camera, b, grid: [camera, grid, np.hstack([a, b])]),
    "keys sorted by the trainer": (
        {"allow_multiple_obs": True, "uint8_visual": True},
        lambda a, camera, b, grid: [np.hstack([a, b]), grid * 255, camera * 255],
    ),
    "flattened by the trainer": (
        {"allow_multiple_obs": True, "channels_last": True},
        lambda a, camera, b, grid: [np.hstack([last(camera).reshape(5, -1), last(grid).reshape(5, -1), a, b])],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_policy_sees_what_the_wrapper_showed_it(tmp_path, case):
    options, wrap = CASES[case]
    seen = wrap(*observe(SENSORS))
    model, weight = linear_policy({f"in{i}": part.shape[1:] for i, part in enumerate(seen)})
    out, report = adapted(
        model, tmp_path, {"agent": {"sensors": SENSORS, "continuous": 2}, "gym_wrapper": options or True}
    )
    assert_plays(out, observe(SENSORS), np.hstack([part.reshape(5, -1) for part in seen]) @ weight)
    assert ("obs_0, obs_2, obs_3" in said(report, "note", "gym-wrapper-dropped")) != ("allow_multiple_obs" in options)


def test_vectors_are_joined_across_a_buffer_and_flattened_branches_are_split(tmp_path):
    sensors, (model, weight) = [VECTOR, (6, 2), (3,)], linear_policy({"obs": (7,)}, 6, "logits")
    spec = {"agent": {"sensors": sensors, "branches": [3, 2]}, "gym_wrapper": {"flatten_branched": True}}
    out, _ = adapted(model, tmp_path, spec, target="sentis")
    seen = [part - 0.5 for part in observe(sensors)]
    joint = (np.hstack([seen[0], seen[2]]) @ weight).argmax(1)
    assert_plays(out, seen, np.stack([joint // 2, joint % 2], 1))


def test_two_images_of_one_size_get_a_warning():
    spec = Spec.load({"agent": {"sensors": [GRID, GRID]}, "gym_wrapper": {"allow_multiple_obs": True}})
    source = joined(linear_policy({"left": GRID, "right": GRID})[0], spec)
    assert 'obs_0 fits both "left" and "right"' in said(source, "warning", "gym-wrapper-order")


@pytest.mark.parametrize(
    ("agent", "options", "shape", "cause"),
    [
        ({}, True, VECTOR, "needs the agent's sensors"),
        ({"sensors": [VECTOR]}, {"flatten_branched": True}, VECTOR, "needs the agent's branches"),
        ({"sensors": [VECTOR], "continuous": 1, "branches": [2]}, True, VECTOR, "both continuous and discrete"),
        ({"sensors": [VECTOR, CAMERA]}, True, VECTOR, "60 values of obs_1"),
        ({"sensors": [CAMERA]}, True, (4, 5, 3), "channels_last: true"),
        ({"sensors": [(6, 2)]}, True, (12,), "only images and vectors"),
    ],
)
def test_refusals(agent, options, shape, cause):
    with pytest.raises(BridgeError, match=cause):
        joined(linear_policy({"obs": shape})[0], Spec.load({"agent": agent, "gym_wrapper": options}))
