"""Actions that a policy returns as one-hot vectors."""

import numpy as np
import pytest

from mlagents_bridge import adapt
from tests.inference.policies import CONTINUOUS, DISCRETE, agent, head, inferred, offered, policy, roles, warnings
from tests.models import normal, run

BEST = "i = ArgMax<axis=1, keepdims=0>(x) "
EYE = "e = Reshape(F(1,0,0,0,1,0,0,0,1), I(3, 3)) "
EQUAL = "m = ReduceMax(x, I(1))  e = Equal(x, m)  a = Cast<to=7>(e) "


@pytest.mark.parametrize(
    ("declared", "body"),
    [
        ("int64 a[N,3]", EQUAL),
        ("a[N,3]", BEST + "a = OneHot(i, i(3), F(0, 1))"),
        ("a[N,3]", BEST + EYE + "a = Gather(e, i)"),
        ("a[N,3]", "p = Softmax(x)  o = Hardmax(p)  d = Sub(o, p)  a = Add(d, p)"),
    ],
)
def test_the_best_allowed_action_is_played(declared, body, tmp_path):
    obs, scores = normal(30, 6), policy("x[N,3]", head("x", 3))
    adapt(policy(declared, head("x", 3) + body), tmp_path / "out.onnx", DISCRETE)
    got = run(tmp_path / "out.onnx", obs_0=obs, action_masks=np.tile([0, 1, 1], (30, 1)))["discrete_actions"]
    np.testing.assert_array_equal(got[:, 0], 1 + run(scores, obs=obs)["x"][:, 1:].argmax(1))


def test_the_scores_and_the_value_beside_it_are_not_actions():
    model = policy("int64 a[N,3] x[N,3] v[N,1]", head("x", 3) + head("v", 1) + EQUAL)
    assert roles(model) == {"a": "indices", "x": "scores", "v": "value"}
    assert inferred(model)["agent"]["branches"] == [3]


def test_joined_one_hots_are_branches_in_the_order_of_the_output():
    model = policy("a[N,5]", head("x", 3) + head("y", 2) + "p = Hardmax(x)  q = Hardmax(y)  a = Concat<axis=1>(q, p)")
    assert inferred(model)["actions"]["discrete"]["from"] == ["y", "x"]


def test_a_table_of_other_actions_is_not_one_hot():
    body = BEST + "e = Reshape(F(0,1,0,1,0,0,0,0,1), I(3, 3))  a = Gather(e, i)"
    assert "actions: {continuous: {from: a}}" in offered(policy("a[N,3]", head("x", 3) + body))


@pytest.mark.parametrize("spec", [CONTINUOUS, agent(continuous=3)])
def test_an_agent_may_take_the_vector_as_it_is(spec):
    model = policy("a[N,3]", head("x", 3) + "a = Hardmax(x)")
    assert (inferred(model, spec)["actions"], warnings(model, spec)) == ({"continuous": {"from": "a"}}, [])
