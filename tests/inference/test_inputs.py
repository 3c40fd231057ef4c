"""Sensors, masks and images."""

import numpy as np
import pytest

from mlagents_bridge import BridgeError, adapt
from tests.inference.policies import DISCRETE, agent, codes, graph, head, inferred, offered, policy
from tests.models import normal, run

TWO = graph("a[N,4] b[N,2]", "act[N,3]", "x = Concat<axis=1>(a, b)  y = MatMul(x, W(6,3))  act = Tanh(y)")
ONE = policy("act[N,3]", head("y", 3) + "act = Tanh(y)")


def test_inputs_become_sensors_in_order_with_a_warning():
    assert inferred(TWO)["agent"]["sensors"] == [[4], [2]]
    assert codes(TWO) == ["assumed-sensor-order"]


def test_the_agents_sensors_are_paired_by_shape_or_joined():
    assert inferred(TWO, agent([[2], [4]], 3))["inputs"] == {"a": "obs_1", "b": "obs_0"}
    assert inferred(ONE, agent([[2], [4]], 3))["inputs"] == {"obs": {"from": ["obs_0", "obs_1"]}}


@pytest.mark.parametrize(
    ("model", "sensors", "advice"),
    [(ONE, [[2]], "{history: 3}"), (ONE, [[5]], "gives 5 values"), (TWO, [[5], [3]], "do not pair up")],
)
def test_sensors_that_do_not_fit_are_refused(model, sensors, advice):
    with pytest.raises(BridgeError) as refusal:
        inferred(model, agent(sensors, 3))
    assert refusal.value.code == "sensor-size"
    assert advice in str(refusal.value)


def test_a_fault_that_no_reading_mends_is_reported_in_place_of_the_question():
    with pytest.raises(BridgeError, match="gives 5 values"):
        inferred(policy("a[N,4]", head("a", 4)), {"agent": {"sensors": [[5]]}})


def test_an_input_of_unknown_size_asks_for_the_sensors():
    model = graph("obs[N,size]", "act[N,3]", "y = MatMul(obs, W(6,3))  act = Tanh(y)")
    with pytest.raises(BridgeError, match="does not show the size of its sensor"):
        inferred(model)
    assert inferred(model, agent([[6]], 3))["inputs"] == {"obs": "obs_0"}


@pytest.mark.parametrize(
    ("mask", "masking", "allowed"),
    [
        ("bool k[N,4]", "scores = Where(k, x, F(-1e8))", 1),
        ("bool k[N,4]", "scores = Where(k, F(-1e8), x)", 0),
        ("k[N,4]", "low = Mul(k, F(1e9))  scores = Sub(x, low)", 0),
        ("k[N,4]", "l = Log(k)  low = Max(l, F(-1e30))  scores = Add(x, low)", 1),
        ("k[N,4]", "p = Softmax(x)  scores = Mul(p, k)", 1),
    ],
)
def test_a_mask_input_is_fed_the_way_round_that_the_graph_shows(mask, masking, allowed, tmp_path):
    model = policy("int64 a[N,1]", head("x", 4) + masking + " a = ArgMax<axis=1>(scores)", mask)
    obs, masks = normal(50, 6), np.tile([1, 0, 1, 1], (50, 1))
    adapt(model, tmp_path / "out.onnx")
    own = (masks == allowed).astype(bool if "bool" in mask else "f4")
    got = run(tmp_path / "out.onnx", obs_0=obs, action_masks=masks)["discrete_actions"]
    np.testing.assert_array_equal(got, run(model, obs=obs, k=own)["a"])


def test_each_branch_may_have_a_mask_input():
    body = head("x", 3) + head("y", 2) + "a = Where(k, x, F(-1e8))  b = Where(m, y, F(-1e8))"
    inputs = inferred(policy("a[N,3] b[N,2]", body, "bool m[N,2] bool k[N,3]"), agent([[6]], 0, [3, 2]))["inputs"]
    assert (inputs["k"], inputs["m"]) == ("action_masks[0:3]", "action_masks[3:5]")


def test_a_mask_that_the_agent_observes_stays_a_sensor():
    model = policy("a[N,4]", head("x", 4) + "a = Where(k, x, F(-1e8))", "bool k[N,4]")
    assert inferred(model, agent([[6], [4]], 0, [4]))["inputs"]["k"] == "obs_1"


def test_an_input_that_is_only_added_to_the_scores_is_no_mask():
    model = policy("a[N,4]", head("x", 4) + "a = Add(x, k)", "k[N,4]")
    assert offered(model, DISCRETE)[0] == "inputs: {k: obs_1}"


def test_noise_is_not_taken_for_a_sensor():
    model = policy("a[N,2]", head("x", 2) + "y = Add(x, e)  a = Tanh(y)", "e[N,2]")
    assert "inputs: {e: epsilon}" in offered(model)


def camera(shape, before, sensor, name="image"):
    """A Conv over `x`, which `before` makes from the input, with the sensor's shape."""
    channels, height, width = sensor
    size = 2 * (height - 1) * (width - 1)
    body = f"c = Conv(x, W(2,{channels},2,2))  f = Flatten(c)  y = MatMul(f, W({size},2))  act = Tanh(y)"
    return graph(f"{name}[N,{shape}]", "act[N,2]", f"{before} {body}")


TURN = "x = Transpose<perm=[0,3,1,2]>(image)"
BYTES, LAST = {"scale": 255}, "channels_last"


@pytest.mark.parametrize(
    ("shape", "before", "seen", "sensor", "steps"),
    [
        ("3,5,6", "x = Identity(image)", (3, 5, 6), [3, 5, 6], []),
        ("3,5,6", "x = Div(image, F(255))", (3, 5, 6), [3, 5, 6], [BYTES]),
        ("3,5,6", "s = Sub(image, F(120))  x = Div(s, F(58))", (3, 5, 6), [3, 5, 6], [BYTES]),
        ("3,5,6", "s = Mul(image, F(255))  x = Div(s, F(255))", (3, 5, 6), [3, 5, 6], []),
        ("3,5,6", "g = ReduceMean(image, I(1))  x = Div(g, F(255))", (1, 5, 6), [3, 5, 6], [BYTES]),
        ("5,6,3", TURN, (3, 5, 6), [3, 5, 6], [LAST]),
        ("4,4,4", TURN, (4, 4, 4), [4, 4, 4], [LAST]),
        ("4,4,4", "x = Identity(image)", (4, 4, 4), [4, 4, 4], []),
        ("3,3,9", TURN, (9, 3, 3), [9, 3, 3], [LAST]),
        ("4,4,4", "x = Transpose<perm=[0,3,2,1]>(image)", (4, 4, 4), [4, 4, 4], [LAST]),
        ("5,6,1", TURN, (1, 5, 6), [1, 5, 6], []),
        ("5,6,3", TURN.replace("x", "t") + " x = MaxPool<kernel_shape=[2,2]>(t)", (3, 4, 5), [3, 5, 6], [LAST]),
    ],
)
def test_a_conv_shows_the_layout_and_a_division_the_range(shape, before, seen, sensor, steps):
    for spec in (None, agent([sensor], 2)):
        found = inferred(camera(shape, before, seen), spec)
        assert found["agent"]["sensors"] == [sensor]
        assert found["inputs"]["image"] == ({"from": "obs_0", "then": steps} if steps else "obs_0")


def test_a_flat_input_shows_its_layout_too():
    model = camera("90", "r = Reshape(image, I(-1, 5, 6, 3))  x = Transpose<perm=[0,3,1,2]>(r)", (3, 5, 6))
    assert inferred(model, agent([[3, 5, 6]], 2))["inputs"]["image"]["then"] == [LAST]


def test_a_bare_policy_gets_its_bytes_even_if_its_input_is_called_obs_0():
    model = camera("3,5,6", "x = Div(obs_0, F(255))", (3, 5, 6), "obs_0")
    assert inferred(model)["inputs"]["obs_0"]["then"] == [BYTES]


def without_conv(*shape):
    body = f"f = Flatten(image)  y = MatMul(f, W({np.prod(shape)},2))  act = Tanh(y)"
    return graph(f"image[N,{','.join(map(str, shape))}]", "act[N,2]", body)


def test_without_a_conv_only_the_agent_can_settle_the_layout():
    both = ["inputs: {image: {from: obs_0, then: [channels_last]}}", "inputs: {image: obs_0}"]
    assert offered(without_conv(5, 6, 3)) == offered(without_conv(5, 5, 12)) == both
    assert inferred(without_conv(5, 6, 3), agent([[3, 5, 6]], 2))["inputs"]["image"]["then"] == [LAST]
    assert offered(without_conv(4, 4, 4), agent([[4, 4, 4]], 2)) == both


def test_a_sensor_that_contradicts_the_conv_is_refused():
    with pytest.raises(BridgeError, match="channels"):
        inferred(camera("5,6,3", TURN, (3, 5, 6)), agent([[5, 6, 3]], 2))
