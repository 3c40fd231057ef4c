"""Sizes and branches, with and without the agent's."""

import pytest

from mlagents_bridge import BridgeError
from tests.inference.policies import CONTINUOUS, DISCRETE, agent, codes, head, inferred, offered, policy

FOUR = policy("out[N,4]", head("out", 4))
HALVES = {"from": "out[0:2]", "log_std": "out[2:4]"}


def test_four_bare_numbers_have_three_readings():
    assert offered(FOUR) == [
        "actions: {continuous: {from: out}}",
        "actions: {continuous: {from: 'out[0:2]', log_std: 'out[2:4]'}}",
        "actions: {discrete: {from: out}}",
    ]


@pytest.mark.parametrize(
    ("spec", "actions", "said"),
    [
        (agent(continuous=4), {"continuous": {"from": "out"}}, []),
        (agent(continuous=2), {"continuous": HALVES}, ["assumed-halves"]),
        (agent(branches=[4]), {"discrete": {"from": "out", "kind": "logits"}}, []),
        (CONTINUOUS, {"continuous": {"from": "out"}}, ["assumed-width"]),
        (DISCRETE, {"discrete": {"from": "out", "kind": "logits"}}, ["assumed-branches"]),
    ],
)
def test_the_agent_or_the_kind_of_action_settles_them(spec, actions, said):
    assert inferred(FOUR, spec)["actions"] == actions
    assert codes(FOUR, spec) == said


def test_a_dummy_state_hints_at_means_and_log_stds():
    model = policy("out[N,4] state_outs[1]", head("out", 4) + "state_outs = Identity(state_ins)", "state_ins[1]")
    assert len(offered(model, CONTINUOUS)) == 2


def test_a_returned_hidden_layer_does_not_hide_the_reading_with_log_stds():
    assert any("log_std: 'out[2:4]'" in line for line in offered(policy("h[N,8] out[N,4]", head("out", 4))))


def test_a_constant_half_is_the_spread_wherever_it_stands():
    model = policy("out[N,4]", head("m", 2) + "z = Mul(m, F(0))  s = Sub(z, F(1))  out = Concat<axis=1>(s, m)")
    assert inferred(model, agent(continuous=2))["actions"]["continuous"] == {"from": "out[2:4]", "log_std": "out[0:2]"}
    assert codes(model, agent(continuous=2)) == []
    assert len(offered(model, CONTINUOUS)) == 2


def test_branch_sizes_are_found_behind_argmax():
    body = """ x, y, z = Split<axis=1>(scores, I(3, 2, 4))
        i = ArgMax<axis=1>(x)  j = ArgMax<axis=1>(y)  k = ArgMax<axis=1>(z)  a = Concat<axis=1>(i, j, k) """
    assert inferred(policy("int64 a[N,3]", head("scores", 9) + body))["agent"]["branches"] == [3, 2, 4]


def test_thresholds_are_branches_of_two():
    model = policy("a[N,3]", head("x", 3) + "p = Sigmoid(x)  a = Round(p)")
    assert inferred(model)["agent"]["branches"] == [2, 2, 2]


def test_log_probabilities_show_where_branches_end():
    body = head("x", 3) + head("y", 2) + "p = LogSoftmax(x)  q = LogSoftmax(y)  a = Concat<axis=1>(p, q)"
    assert inferred(policy("a[N,5]", body), DISCRETE)["agent"]["branches"] == [3, 2]


@pytest.mark.parametrize(
    "ending",
    [
        "p = Softmax(x)  q = Softmax(y)  c = Concat<axis=1>(p, q)  e = Add(c, F(1e-7))  a = Log(e)",
        "p = Exp(x)  s = ReduceSum(p, I(1))  d = Div(p, s)  q = Softmax(y)  c = Concat<axis=1>(d, q)  a = Log(c)",
        "p = Softmax(x)  m = Mul(p, P(2))  s = ReduceSum(m, I(1))  d = Div(m, s)  l = Log(d)  q = LogSoftmax(y)"
        "  a = Concat<axis=1>(l, q)",
        "c = Concat<axis=1>(x, y)  t = Reshape(c, I(-1, 2, 2))  p = LogSoftmax(t)  a = Flatten(p)",
    ],
)
def test_each_softmax_is_a_branch_whatever_follows_it(ending):
    model = policy("a[N,4]", head("x", 2) + head("y", 2) + ending)
    assert (inferred(model, DISCRETE)["agent"]["branches"], codes(model, DISCRETE)) == ([2, 2], [])
    with pytest.raises(BridgeError, match=r"gives \[2, 2\]"):
        inferred(model, agent(branches=[4]))


def test_heads_of_different_sizes_are_put_in_the_agents_order():
    model = policy("a[N,2] b[N,3]", head("a", 2) + head("b", 3))
    assert inferred(model, agent(branches=[3, 2]))["actions"]["discrete"]["from"] == ["b", "a"]


def test_heads_of_one_size_keep_their_order_and_say_so():
    model = policy("a[N,3] b[N,3]", head("a", 3) + head("b", 3))
    assert codes(model, agent(branches=[3, 3])) == ["assumed-branch-order"]


def test_flattened_branches_must_be_confirmed():
    assert offered(policy("a[N,6]", head("a", 6)), agent(branches=[3, 2])) == [
        "actions: {discrete: {from: a, flattened: true}}"
    ]
    assert len(offered(FOUR, agent(branches=[2, 2]))) == 2  # 2 + 2 is 2 * 2


def test_a_table_is_quantiles_or_branches():
    model = policy("a[N,2,3]", head("x", 6) + "a = Reshape(x, I(-1, 2, 3))")
    assert offered(model, DISCRETE) == [
        "actions: {discrete: {from: ['a[0:3]', 'a[3:6]']}}",
        "actions: {discrete: {from: a, kind: quantiles}}",
    ]
    assert inferred(model, agent(branches=[3]))["actions"]["discrete"]["kind"] == "quantiles"
    assert inferred(model, agent(branches=[3, 3]))["actions"]["discrete"]["kind"] == "logits"


def test_a_square_table_does_not_show_which_axis_is_the_actions():
    model = policy("a[N,3,3]", head("x", 9) + "a = Reshape(x, I(-1, 3, 3))")
    assert offered(model, agent(branches=[3])) == ["actions: {discrete: {from: a, kind: quantiles}}"]


def test_continuous_heads_are_joined_only_when_asked():
    model = policy("a[N,2] b[N,3]", head("a", 2) + head("b", 3))
    assert offered(model, agent(continuous=5)) == ["actions: {continuous: {from: [a, b]}}"]


def test_one_number_beside_a_choice_is_the_action_of_a_hybrid_agent():
    model = policy("a[N,1] int64 b[N,1]", head("a", 1) + head("x", 3) + "b = ArgMax<axis=1>(x)")
    assert inferred(model, agent(continuous=1, branches=[3]))["actions"]["continuous"] == {"from": "a"}
    assert len(offered(model, {"actions": {"continuous": {}, "discrete": {}}})) == 1


@pytest.mark.parametrize(
    ("ending", "spec", "advice"),
    [
        ("Softmax(x)", CONTINUOUS, "use discrete.yaml"),
        ("Tanh(x)", DISCRETE, "actions: {continuous: }"),
        ("Tanh(x)", agent(continuous=2), "no output fits 2 continuous actions"),
    ],
)
def test_a_policy_of_the_wrong_kind_is_refused_with_its_outputs_listed(ending, spec, advice):
    with pytest.raises(BridgeError, match=advice) as refusal:
        inferred(policy("a[N,3]", head("x", 3) + f"a = {ending}"), spec)
    assert '"a": 3 values' in str(refusal.value)


def test_an_output_that_cannot_be_compiled_is_not_passed_over():
    model = policy("a[N,3] b[N,3]", head("x", 3) + "a = Tanh(x)  b = com.example.Mystery(x)")
    model.opset_import.add(domain="com.example", version=1)
    with pytest.raises(BridgeError, match="Mystery"):
        inferred(model, CONTINUOUS)
