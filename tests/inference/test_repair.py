"""Models that are in ML-Agents' form, or nearly."""

import numpy as np
import onnx
import pytest

from mlagents_bridge import BridgeError, adapt, check
from tests.inference.policies import agent, codes, graph, head, inferred, warnings
from tests.models import mlp, normal, run, width

DRAWS = 4000


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


def wrapped(outputs, body, inputs="obs_0[N,6]", reads="obs_0", version=3, **constants):
    constants = {"version_number": [version], "memory_size": [0], **constants}
    declared = " ".join(f"{name}[{len(value)}]" for name, value in constants.items())
    written = " ".join(f"{name} = Identity(F({str(value)[1:-1]}))" for name, value in constants.items())
    return graph(inputs, f"{outputs} {declared}", f"h = MatMul({reads}, W(6,8)) {body} {written}")


def draws(path, obs, masks=()):
    feeds = {"obs_0": np.repeat(obs, DRAWS, 0), "action_masks": np.tile(masks, (DRAWS, 1))}
    return run(path, **feeds, epsilon=normal(DRAWS, width(path, "epsilon")))


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def test_a_missing_greedy_output_is_added_and_the_noise_is_kept(out):
    body = head("mean", 2) + "e = RandomNormalLike<scale=0.5>(mean)  continuous_actions = Add(mean, e)"
    model = wrapped("continuous_actions[N,2] mean[N,2]", body, continuous_action_output_shape=[2])
    assert adapt(model, out).samples
    assert check(out).findings == ()
    got, mean = draws(out, normal(1, 6)), run(model, obs_0=normal(1, 6))["mean"][0]
    np.testing.assert_allclose(got["deterministic_continuous_actions"][0], mean, atol=1e-5)
    np.testing.assert_allclose(got["continuous_actions"].mean(0), mean, atol=0.04)
    np.testing.assert_allclose(got["continuous_actions"].std(0), 0.5, atol=0.03)


def test_a_drawn_index_keeps_its_distribution_and_now_obeys_masks(out):
    model = wrapped("int64 discrete_actions[N,1] x[N,3]", head("x", 3) + "discrete_actions = Multinomial<dtype=7>(x)")
    adapt(model, out)
    obs = 0.2 * normal(1, 6)
    shares = np.bincount(draws(out, obs, [1, 1, 0])["discrete_actions"].ravel(), minlength=3) / DRAWS
    np.testing.assert_allclose(shares, [*softmax(run(model, obs_0=obs)["x"][0, :2]), 0], atol=0.03)


@pytest.mark.parametrize("name", ["action", "discrete_actions"])
def test_version_2_left_the_draw_to_unity_and_the_result_makes_it(name, out):
    body = head("x", 3) + head("y", 2) + f"p = LogSoftmax(x)  q = LogSoftmax(y)  {name} = Concat<axis=1>(p, q)"
    old = {"is_continuous_control": [0], "discrete_action_output_shape": [5]}
    model = wrapped(f"{name}[N,5]", body, "vector_observation[N,6]", "vector_observation", 2, **old)
    report, obs = adapt(model, out, {"agent": {"sensors": [[6]]}}), 0.2 * normal(1, 6)
    assert (report.branches, report.samples, report.findings) == ((3, 2), True, ())
    shares = np.bincount(draws(out, obs, [1] * 5)["discrete_actions"][:, 0], minlength=3) / DRAWS
    np.testing.assert_allclose(shares, np.exp(run(model, vector_observation=obs)[name][0, :3]), atol=0.03)
    assert not adapt(model, out, sample=False).samples


def test_an_index_may_be_copied_with_max(out):
    body = head("x", 3) + "i = ArgMax<axis=1>(x)  discrete_actions = Max(i, i)"
    assert adapt(wrapped("int64 discrete_actions[N,1]", body), out).branches == (3,)


def test_version_2_without_an_agent_has_its_cameras_first_and_may_join_sensors():
    body = "s = Add(visual_observation_0, visual_observation_1)  c = Conv(s, W(2,3,4,5))  v = Flatten(c)"
    body += head("x", 2) + "continuous_actions = Add(x, v)"
    inputs = "vector_observation[N,6] visual_observation_1[N,3,4,5] visual_observation_0[N,3,4,5]"
    model = wrapped("continuous_actions[N,2]", body, inputs, "vector_observation", 2)
    assert list(inferred(model)["inputs"].values()) == ["obs_2", "obs_1", "obs_0"]
    assert warnings(model) == ["assumed-one-sensor"]
    assert warnings(model, agent([[3, 4, 5], [3, 4, 5], [2], [4]], 2)) == []


def test_version_2_that_does_not_state_its_kind_of_action_is_read_from_the_graph():
    model = wrapped("action[N,2]", head("x", 2) + "action = Tanh(x)", version=2)
    assert inferred(model)["agent"]["continuous"] == 2


def test_a_buffer_may_have_a_guard_after_its_transpose():
    body = "t = Transpose<perm=[0,2,1]>(obs_1)  g = Max(t, t)  r = Reshape(g, I(-1, 6))  v = MatMul(r, W(6,2))"
    body += head("x", 2) + "continuous_actions = Add(x, v)"
    model = wrapped("continuous_actions[N,2]", body, "obs_0[N,6] obs_1[N,2,3]")
    assert inferred(model)["inputs"]["obs_1"]["then"] == ["barracuda_buffer"]


def test_old_inputs_take_their_sensors_as_ml_agents_gave_them():
    body = "f = Flatten(visual_observation_0)  v = MatMul(f, W(60,2))" + head("x", 2) + "continuous_actions = Add(x, v)"
    inputs = "vector_observation[N,6] visual_observation_0[N,3,4,5]"
    model = wrapped("continuous_actions[N,2]", body, inputs, "vector_observation", 2)
    assert inferred(model, agent([[2], [3, 4, 5], [4]], 2))["inputs"] == {
        "vector_observation": {"from": ["obs_0", "obs_2"]},
        "visual_observation_0": "obs_1",
    }


def test_the_constants_give_the_sizes_when_the_action_has_another_name():
    assert inferred(wrapped("a[N,4]", head("a", 4), continuous_action_output_shape=[4]))["agent"]["continuous"] == 4
    assert inferred(wrapped("a[N,5]", head("a", 5), discrete_action_output_shape=[3, 2]))["agent"]["branches"] == [3, 2]


def test_a_wrong_constant_is_corrected_with_a_warning():
    body = head("x", 3) + head("y", 2) + "i = ArgMax<axis=1>(x)  j = ArgMax<axis=1>(y)"
    model = wrapped(
        "int64 discrete_actions[N,2]",
        body + " discrete_actions = Concat<axis=1>(i, j)",
        discrete_action_output_shape=[5],
    )
    assert inferred(model)["agent"]["branches"] == [3, 2]
    assert codes(model) == ["constant-corrected"]


def test_constants_that_were_spread_over_the_batch_do_no_harm(out):
    body = """ n = Shape<end=1>(obs_0)  version_number = Expand(F(3), n)
        continuous_action_output_shape = Expand(F(2), n)  continuous_actions = MatMul(obs_0, W(6,2)) """
    adapt(graph("obs_0[N,6]", "continuous_actions[N,2] version_number[N] continuous_action_output_shape[N]", body), out)
    assert check(out).findings == ()


def test_inputs_that_nothing_reads_are_no_obstacle():
    inputs = "obs_0[N,6] obs_1[N,3] action_masks[N,1]"
    model = wrapped("continuous_actions[N,2]", head("continuous_actions", 2), inputs)
    assert inferred(model)["agent"]["sensors"] == [[6], [3]]
    assert inferred(model, agent([[6]], 2))["inputs"] == {"obs_0": "obs_0"}


def test_a_vector_with_a_needless_axis_is_no_buffer():
    model = wrapped("continuous_actions[N,1,2]", head("continuous_actions", 2), "obs_0[N,1,6]")
    assert inferred(model)["agent"]["sensors"] == [[6]]
    assert codes(model) == ["assumed-vector"]
    assert codes(model, agent([[6]], 2)) == []


def test_an_image_declared_channels_last_is_turned():
    body = "x = Transpose<perm=[0,3,1,2]>(obs_0)  c = Conv(x, W(2,3,5,6))  continuous_actions = Flatten(c)"
    model = graph("obs_0[N,5,6,3]", "continuous_actions[N,2]", body)
    for spec in (None, agent([[3, 5, 6]], 2)):
        assert inferred(model, spec)["inputs"] == {"obs_0": {"from": "obs_0", "then": ["channels_last"]}}


def test_memory_without_its_output_is_refused():
    body = "m = Reshape(recurrent_in, I(-1, 8))  x = Add(h, m)  continuous_actions = MatMul(x, W(8,2))"
    with pytest.raises(BridgeError, match="export the policy with its next state"):
        inferred(wrapped("continuous_actions[N,2]", body, "obs_0[N,6] recurrent_in[N,1,8]"))


@pytest.mark.parametrize("made_for", ["barracuda", "sentis"])
def test_a_buffer_sensor_moves_between_the_engines(made_for, tmp_path):
    undo = "Transpose<perm=[0,2,1]>" if made_for == "barracuda" else "Identity"
    body = f"t = {undo}(obs_0)  f = Reshape(t, I(-1, 12))  continuous_actions = MatMul(f, W(12,2))"
    source, rows = graph("obs_0[N,4,3]", "continuous_actions[N,2]", body), normal(5, 4, 3)
    delivered = {"sentis": rows, "barracuda": rows.reshape(5, 3, 4).transpose(0, 2, 1)}
    expected = run(source, obs_0=delivered[made_for])["continuous_actions"]
    for i, target in enumerate(["sentis", "barracuda", "barracuda", "sentis"]):
        adapt(source, tmp_path / f"{i}.onnx", target=target)
        source = tmp_path / f"{i}.onnx"
        np.testing.assert_allclose(run(source, obs_0=delivered[target])["continuous_actions"], expected, atol=1e-5)


def test_adapting_a_result_again_gives_the_same_file(out, tmp_path):
    spec = {
        "inputs": {"obs": {"from": "obs_0", "then": [{"history": 2}]}},
        "actions": {"sample": True, "continuous": {"log_std": -1, "then": ["tanh"]}},
    }
    adapt(mlp(), out, spec)
    adapt(out, tmp_path / "again.onnx")
    assert (tmp_path / "again.onnx").read_bytes() == out.read_bytes()


def test_a_result_of_a_later_release_is_refused(out, tmp_path):
    adapt(mlp(ending="Tanh"), out)
    model = onnx.load(out)
    next(entry for entry in model.metadata_props if entry.key.endswith(".format")).value = "2"
    with pytest.raises(BridgeError, match="later release"):
        adapt(model, tmp_path / "again.onnx")
