"""Telling action from value from log-probability, and mean from spread. The names are always misleading or blank."""

import pytest

from mlagents_bridge import BridgeError
from tests.inference.policies import CONTINUOUS, DISCRETE, agent, codes, head, inferred, offered, policy, roles

GAUSSIAN = """ d = Sub(value, value)  s = Pow(d, f(2))  n = Neg(s)  t = Div(n, F(0.5))
    action = ReduceSum(t, I(1)) """
SAMPLE = {"actions": {"sample": True, "continuous": {}}}


@pytest.mark.parametrize("size", [1, 3])
def test_a_log_probability_shows_which_output_is_the_action(size):
    model = policy(f"log_prob[N,1] action[N,1] value[N,{size}]", head("log_prob", 1) + head("value", size) + GAUSSIAN)
    assert roles(model) == {"log_prob": "value", "action": "log-probability", "value": "action"}
    assert inferred(model)["actions"] == {"continuous": {"from": "value"}}


def test_an_action_may_be_clipped_after_its_log_probability_was_taken():
    body = head("a", 1) + head("value", 1) + GAUSSIAN + "b = Clip(value, f(-1), f(1))"
    assert roles(policy("a[N,1] b[N,1] action[N,1]", body)) == {
        "a": "value",
        "b": "action",
        "action": "log-probability",
    }


def test_one_bare_number_beside_a_wider_output_is_the_value():
    model = policy("action[N,1] value[N,3]", head("action", 1) + head("value", 3))
    assert inferred(model, CONTINUOUS)["actions"]["continuous"] == {"from": "value"}


@pytest.mark.parametrize(
    "ending", ["Identity(x)", "Tanh(x)", "Sigmoid(x)", "Softplus(x)", "Clip(x, f(-20), f(2))"], ids=lambda e: e[:4]
)
def test_two_single_numbers_are_not_told_apart_by_their_bounds_or_names(ending):
    model = policy("value[N,1] action[N,1]", head("value", 1) + head("x", 1) + f"action = {ending}")
    assert offered(model, agent(continuous=1)) == [
        "actions: {continuous: {from: value}}",
        "actions: {continuous: {from: action}}",
    ]


def test_two_heads_built_alike_are_not_told_apart_by_their_names():
    model = policy("mean[N,2] log_std[N,2]", head("mean", 2) + head("log_std", 2))
    assert len(offered(model, agent(continuous=2))) == 2


def test_a_rescaled_action_is_no_log_probability():
    body = head("x", 1) + "a = Sigmoid(x)  twice = Mul(a, F(2))  b = Sub(twice, F(1))"
    assert len(offered(policy("a[N,1] b[N,1]", body), agent(continuous=1))) == 2


@pytest.mark.parametrize(
    ("ending", "key"),
    [
        ("a = Exp(x)", "std"),
        ("p = Softplus(x)  a = Add(p, F(0.001))", "std"),
        ("p = Softplus(x)  big = Greater(x, F(20))  a = Where(big, x, p)", "std"),
        ("a = Clip(x, f(-20), f(2))", "log_std"),
        ("t = Tanh(x)  u = Mul(t, F(3.5))  a = Sub(u, F(1.5))", "log_std"),
        ("z = Mul(b, F(0))  a = Add(z, F(-0.5, -1))", "log_std"),
        ("z = Mul(b, F(0))  s = Add(z, F(-0.5, -1))  a = Exp(s)", "std"),
    ],
)
def test_a_spread_is_told_from_its_mean(ending, key):
    model = policy("a[N,2] b[N,2]", head("b", 2) + head("x", 2) + ending)
    assert inferred(model)["actions"] == {"continuous": {"from": "b"}}
    assert inferred(model, SAMPLE)["actions"]["continuous"] == {"from": "b", key: "a"}


def test_a_spread_shaped_from_the_mean_tells_one_action_from_a_limited_value():
    body = head("b", 1) + head("x", 1) + "z = Mul(b, F(0))  c = Add(z, F(-0.5))  a = Clip(x, f(-5), f(5))"
    assert roles(policy("a[N,1] b[N,1] c[N,1]", body)) == {"a": "value", "b": "action", "c": "spread"}


def test_a_mean_is_not_preferred_to_an_action_made_from_it():
    body = head("a", 2) + "z = Mul(a, F(0))  c = Add(z, F(-0.5, -1))  b = Tanh(a)"
    assert len(offered(policy("a[N,2] b[N,2] c[N,2]", body), agent(continuous=2))) == 2


def test_a_sampled_squashed_action_is_not_preferred_to_its_mean():
    body = head("a", 2) + "e = RandomNormalLike(a)  x = Add(a, e)  b = Tanh(x)"
    assert len(offered(policy("a[N,2] b[N,2]", body), agent(continuous=2))) == 2


def test_positive_scores_are_not_sampled_as_logits():
    model = policy("a[N,3]", head("x", 3) + "l = LogSoftmax(x)  p = Exp(l)  a = Mul(p, F(1, 1, 0))")
    assert offered(model, {"actions": {"sample": True, "discrete": {}}}) == [
        "actions: {sample: true, discrete: {from: a, kind: probabilities}}",
        "actions: {sample: true, discrete: {from: a, kind: logits}}",
    ]


def test_positive_constants_may_be_either_kind_of_spread():
    model = policy("a[N,2] b[2]", head("a", 2) + "b = Identity(F(0.5, 0.3))")
    assert offered(model, SAMPLE) == [
        "actions: {sample: true, continuous: {from: a, log_std: b}}",
        "actions: {sample: true, continuous: {from: a, std: b}}",
    ]


def test_a_second_head_is_offered_as_the_spread_but_not_taken():
    model = policy("a[N,2] b[N,2]", head("a", 2) + head("b", 2))
    spec = {"actions": {"sample": True, "continuous": {"from": "a"}}}
    assert offered(model, spec) == ["actions: {sample: true, continuous: {from: a, log_std: b}}"]


def test_sampling_is_refused_without_a_spread():
    with pytest.raises(BridgeError, match="no output for it") as refusal:
        inferred(policy("a[N,3]", head("a", 3)), SAMPLE)
    assert refusal.value.code == "no-spread"


def test_noise_after_a_squash_gets_a_warning():
    model = policy("a[N,2] b[N,2]", head("m", 2) + head("x", 2) + "a = Tanh(m)  b = Exp(x)")
    assert "noise-after-squash" in codes(model, SAMPLE)


@pytest.mark.parametrize("size", [1, 2])
def test_of_a_sampled_action_and_its_greedy_self_the_greedy_is_taken(size):
    body = head("m", size) + "e = RandomNormalLike(m)  x = Add(m, e)  a = Tanh(x)  b = Tanh(m)"
    model = policy(f"a[N,{size}] b[N,{size}]", body)
    assert inferred(model)["actions"]["continuous"] == {"from": "b"}
    assert codes(model) == ["greedy-chosen"]
    assert inferred(model, SAMPLE)["actions"]["continuous"] == {"from": "a"}


def test_a_drawn_index_is_played_greedily_only_if_its_scores_are_returned_too():
    body = head("b", 4) + "a = Multinomial<dtype=7>(b)"
    assert inferred(policy("int64 a[N,1] b[N,4]", body))["actions"]["sample"] is False
    assert "sample" not in inferred(policy("int64 a[N,1]", body))["actions"]


def test_an_entropy_beside_a_drawn_index_is_no_action():
    body = """ a = Multinomial<dtype=7>(x)  l = LogSoftmax(x)  b = GatherElements<axis=1>(l, a)
        p = Softmax(x)  terms = Mul(p, l)  total = ReduceSum(terms, I(1))  c = Neg(total) """
    assert inferred(policy("int64 a[N,1] b[N,1] c[N,1]", head("x", 3) + body))["agent"]["continuous"] == 0


def test_indices_are_told_from_scores():
    model = policy("action[N,4] int64 logits[N,1]", head("action", 4) + "logits = ArgMax<axis=1>(action)")
    assert roles(model) == {"action": "scores", "logits": "indices"}
    assert inferred(model)["actions"] == {"discrete": {"from": "logits", "kind": "indices"}}


def test_probabilities_win_over_their_own_logarithm_but_not_over_another_head():
    body = head("x", 4) + head("q", 4) + "a = LogSoftmax(x)  b = Softmax(x)"
    assert inferred(policy("a[N,4] b[N,4]", body))["actions"] == {"discrete": {"from": "b", "kind": "probabilities"}}
    assert len(offered(policy("q[N,4] b[N,4]", body), agent(branches=[4]))) == 2


def test_a_bounded_number_beside_probabilities_may_be_a_critic():
    model = policy("a[N,4] b[N,1]", head("x", 4) + head("v", 1) + "a = Softmax(x)  b = Tanh(v)")
    assert offered(model) == [
        "actions: {discrete: {from: a}}",
        "actions: {continuous: {from: b}, discrete: {from: a}}",
    ]


def test_a_bare_sigmoid_may_be_switches_and_says_so():
    model = policy("a[N,3]", head("x", 3) + "a = Sigmoid(x)")
    assert codes(model) == ["assumed-continuous"]
    assert codes(model, agent(continuous=3)) == []
    with pytest.raises(BridgeError, match="one score for each switch"):
        inferred(model, agent(branches=[2, 2, 2]))


@pytest.mark.parametrize("spec", [CONTINUOUS, DISCRETE])
def test_actions_that_the_spec_leaves_out_get_a_warning(spec):
    body = head("m", 2) + head("x", 3) + "e = RandomNormalLike(m)  a = Add(m, e)  b = ArgMax<axis=1>(x)"
    assert codes(policy("a[N,2] int64 b[N,1]", body), spec) == ["dropped-actions"]
