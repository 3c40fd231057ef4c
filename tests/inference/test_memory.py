"""Real memory, dummy state, and inputs that only look like either."""

import pytest

from tests.inference.policies import (
    CONTINUOUS,
    agent,
    codes,
    graph,
    head,
    inferred,
    offered,
    policy,
    resolver,
    warnings,
)

ACT = " y = MatMul(new, W(4,2))  act = Tanh(y) "
LSTM = """ x = Unsqueeze(obs, I(0))  all, last_h, last_c = LSTM<hidden_size=4>(x, W(1,16,6), W(1,16,4), , , {h}, {c})
    new = Squeeze(last_h, I(0)) """
CELL = " a = MatMul(obs, W({n},4))  b = MatMul({state}, W(4,4))  c = Add(a, b)  fresh = Tanh(c) "
GATE = " g = Sigmoid(c)  kept = Mul(g, {state})  new = Add(kept, fresh) "


def gated(state="state"):
    return (CELL + GATE).format(n=6, state=state) + ACT


def test_a_recurrent_layer_pairs_its_states_whatever_their_names_and_order():
    body = LSTM.format(h="c_in", c="h_in") + ACT + "h_out = Identity(last_h)  c_out = Identity(last_c)"
    spec = inferred(graph("h_in[1,1,4] c_in[1,1,4] obs[1,6]", "h_out[1,1,4] c_out[1,1,4] act[1,2]", body))
    assert spec["memory"] == {"h_in": "c_out", "c_in": "h_out"}
    assert spec["agent"]["sensors"] == [[6]]


def test_two_layers_of_state_before_the_observation_are_no_baked_batch():
    body = """ x = Unsqueeze(obs, I(0))  s0, s1 = Split<axis=0, num_outputs=2>(state)
        all, t0 = GRU<hidden_size=4>(x, W(1,12,6), W(1,12,4), , , s0)
        more, t1 = GRU<hidden_size=4>(t0, W(1,12,4), W(1,12,4), , , s1)
        next = Concat<axis=0>(t0, t1)  new = Squeeze(t1, I(0)) """
    found = resolver(graph("state[2,1,4] obs[1,6]", "next[2,1,4] act[1,2]", body + ACT))
    assert (found.rows, list(found.spec.memory)) == (1, ["state"])


def test_a_gated_cell_is_memory():
    assert inferred(graph("state[N,4] obs[N,6]", "new[N,4] act[N,2]", gated()))["memory"] == {"state": "new"}


def test_a_shifted_history_is_memory():
    body = "old = Slice(past, I(2), I(4), I(1))  new = Concat<axis=1>(old, obs)" + ACT
    assert inferred(graph("obs[N,2] past[N,4]", "act[N,2] new[N,4]", body))["memory"] == {"past": "new"}


def test_a_dummy_state_is_dropped():
    body = head("x", 3) + "act = Tanh(x)  state_outs = Identity(state_ins)"
    spec = inferred(policy("act[N,3] state_outs[1]", body, "state_ins[1]"))
    assert "memory" not in spec
    assert spec["inputs"] == {"obs": "obs_0"}


def test_a_critics_state_is_dropped():
    body = (CELL + GATE).format(n=6, state="state") + "value = MatMul(new, W(4,1))" + head("x", 2) + "act = Tanh(x)"
    spec = inferred(policy("act[N,2] value[N,1] new[N,4]", body, "state[N,4]"))
    assert "memory" not in spec
    assert spec["agent"]["sensors"] == [[6]]


def plain_cell(observed):
    body = CELL.format(n=observed, state="state") + "new = Identity(fresh)" + ACT
    return graph(f"state[N,4] obs[N,{observed}]", "act[N,2] new[N,4]", body)


def test_a_plain_cell_is_settled_by_the_agents_sensors():
    assert offered(plain_cell(6)) == ["memory: {state: new}", "inputs: {state: obs_0}"]
    assert inferred(plain_cell(6), agent([[6]], 2))["memory"] == {"state": "new"}
    assert "memory" not in inferred(plain_cell(6), agent([[4], [6]], 2))


def test_a_plain_cell_as_wide_as_the_observation_is_not_settled_by_order():
    assert offered(plain_cell(4), agent([[4]], 2)) == ["memory: {state: new}", "memory: {obs: new}"]


def test_a_normalised_observation_that_is_returned_is_not_taken_for_memory():
    body = "new = Div(goal, F(2))  both = Concat<axis=1>(obs, new)  y = MatMul(both, W(10,2))  act = Tanh(y)"
    assert "inputs: {goal: obs_1}" in offered(graph("obs[N,6] goal[N,4]", "act[N,2] new[N,4]", body))


def test_a_counter_is_not_taken_for_a_sensor():
    body = "next = Add(t, F(1))  both = Concat<axis=1>(obs, t)  y = MatMul(both, W(7,2))  act = Tanh(y)"
    spec = {"actions": {"continuous": {"from": "act"}}}
    assert offered(graph("obs[N,6] t[N,1]", "act[N,2] next[N,1]", body), spec)[0] == "memory: {t: next}"


def test_an_input_as_wide_as_the_action_is_a_sensor_unless_the_agent_has_none_for_it():
    body = "both = Concat<axis=1>(obs, last)  y = MatMul(both, W(8,2))  act = Tanh(y)"
    model = graph("obs[N,6] last[N,2]", "act[N,2]", body)
    assert inferred(model)["agent"]["sensors"] == [[6], [2]]
    assert "inputs: {last: previous_action}" in offered(model, agent([[6]], 2))


def test_state_that_no_output_carries_on_does_not_become_a_sensor():
    model = graph("obs[1,6] h[1,1,4] c[1,1,4]", "act[1,2]", LSTM.format(h="h", c="c") + ACT)
    assert offered(model) == ["inputs: {h: {constant: 0}}"]


def test_a_recurrent_layer_with_its_state_baked_in_gets_a_warning():
    body = "zero = ConstantOfShape(I(1, 1, 4))" + LSTM.format(h="zero", c="zero") + ACT
    assert warnings(graph("obs[1,6]", "act[1,2]", body)) == ["state-not-carried"]


@pytest.mark.parametrize(("steps", "warned"), [(1, True), (3, False)])
def test_a_recurrent_layer_may_read_a_window_of_frames(steps, warned):
    body = f"""x = Reshape(obs, I({steps}, 1, -1))  y, h = GRU<hidden_size=2>(x, W(1,6,{6 // steps}), W(1,6,2))
        last = Flatten(h)  act = Tanh(last)"""
    model = graph("obs[1,6]", "act[1,2]", body)
    assert (codes(model), bool(warnings(model))) == (["state-not-carried"], warned)


@pytest.mark.parametrize(
    ("flag", "reset", "constant"),
    [
        ("flag[N,1]", "keep = Sub(F(1), flag)  live = Mul(state, keep)", 0),
        ("flag[N,1]", "live = Mul(state, flag)", 1),
        ("bool flag[N,1]", "live = Where(flag, F(0), state)", 0),
    ],
)
def test_a_reset_flag_is_held_where_it_keeps_the_memory(flag, reset, constant):
    model = graph(f"obs[N,6] state[N,4] {flag}", "act[N,2] new[N,4]", reset + gated("live"))
    spec = inferred(model, CONTINUOUS)
    assert (spec["memory"], spec["inputs"]["flag"]) == ({"state": "new"}, {"constant": constant})
    assert inferred(model, agent([[6], [1]], 2))["inputs"]["flag"] == "obs_1"
