"""What a file shows is never overruled by a guess, and only evidence draws a warning."""

import numpy as np
import pytest

from mlagents_bridge import BridgeError, adapt
from tests.inference.policies import CONTINUOUS, DISCRETE, agent, codes, graph, head, inferred, policy, warnings
from tests.models import normal, run

VALUE, MEAN = head("v", 1), head("m", 2) + "a = Tanh(m)"
SAMPLE = {"actions": {"sample": True}}


def named(output, **more):
    return {"actions": {"continuous": {"from": output, **more}}}


@pytest.mark.parametrize("spec", [None, CONTINUOUS, DISCRETE, agent(continuous=1)])
@pytest.mark.parametrize(
    ("outputs", "body"),
    [
        ("a[1,2] v[N,1]", "a = Constant<value=float[1,2] {0.3, -0.2}>()"),
        ("a[1,1] v[N,1]", "a = Constant<value=float[1,1] {0.3}>()"),
        ("int64 a[1] v[N,1]", "a = Constant<value=int64[1] {0}>()"),
        ("a[2] h[N,8] v[N,1]", "a = Identity(F(0.3, -0.2))"),
    ],
)
def test_an_action_that_was_frozen_at_export_is_refused(outputs, body, spec):
    with pytest.raises(BridgeError, match="frozen"):
        inferred(policy(outputs, VALUE + body), spec)


def test_the_critic_does_not_stand_in_for_the_frozen_half_of_a_hybrid_action():
    body = VALUE + head("x", 3) + "i = ArgMax<axis=1>(x)  a = Constant<value=float[1,1] {0.3}>()"
    with pytest.raises(BridgeError, match="frozen"):
        inferred(policy("a[1,1] int64 i[N,1] v[N,1]", body), agent(continuous=1, branches=[3]))


@pytest.mark.parametrize(
    ("outputs", "body", "spec"),
    [
        ("a[N,1] s[1]", head("a", 1) + "s = Exp(F(-0.5))", CONTINUOUS),
        ("a[N,1] state[4]", head("a", 1) + "state = Identity(F(0, 0, 0, 0))", CONTINUOUS),
        ("a[N,2] v[N,1] version[1]", MEAN + VALUE + "version = Identity(I(3))", CONTINUOUS),
        ("a[N,1] version[1]", head("a", 1) + "version = Identity(I(3))", named("a")),
        ("a[N,1] prediction[N,6]", head("a", 1) + head("prediction", 6), named("a")),
    ],
)
def test_other_outputs_beside_a_live_action_are_no_evidence(outputs, body, spec):
    model = policy(outputs, body)
    assert (inferred(model, spec)["actions"]["continuous"]["from"], warnings(model, spec)) == ("a", [])


@pytest.mark.parametrize(
    ("outputs", "body", "spec"),
    [
        ("v[N,1] a[N,2]", VALUE + MEAN, named("v")),
        ("v[N,1] int64 i[N,1]", VALUE + head("x", 3) + "i = ArgMax<axis=1>(x)", named("v")),
        ("value[N,1]", head("value", 1), CONTINUOUS),
    ],
)
def test_the_critic_as_the_action_gets_a_warning(outputs, body, spec):
    assert warnings(policy(outputs, body), spec) == ["critic-as-action"]


def test_the_critic_is_not_played_because_the_action_is_not_understood():
    body = VALUE + head("x", 3) + "i = ArgMax<axis=1>(x)  a = Sub(i, I(1))"
    with pytest.raises(BridgeError, match="no output fits"):
        inferred(policy("int64 a[N,1] v[N,1]", body), CONTINUOUS)


@pytest.mark.parametrize(("order", "warned"), [([0, 0], True), ([1, 1, 1], True), ([1], False), ([0, 1, 0], False)])
def test_a_reorder_of_actions_that_repeats_one_and_drops_another(order, warned):
    assert warnings(policy("a[N,2]", MEAN), named("a", then=[{"reorder": order}])) == ["reorder-repeats"] * warned


def test_a_mistyped_reorder_of_observations():
    spec = {**agent([[6]], 2), "inputs": {"obs": {"from": "obs_0", "then": [{"reorder": [5, 4, 3, 3, 1, 0]}]}}}
    assert warnings(policy("a[N,2]", MEAN), spec) == ["reorder-repeats"]


def scorer(state, moves, scores="a[K,1]"):
    body = "s = MatMul(state, W(6,8))  m = MatMul(moves, W(3,8))  j = Add(s, m)  h = Relu(j)" + head("a", 1)
    return graph(f"state[{state}] moves[{moves}]", scores, body)


@pytest.mark.parametrize(
    "model", [scorer("6", "K,3"), scorer("1,6", "K,3"), scorer("batch,6", "K,3"), scorer("1,6", "1,K,3", "a[1,K,1]")]
)
def test_rows_that_are_moves_need_their_number_stated(model):
    with pytest.raises(BridgeError, match="3 values for each row"):
        inferred(model, DISCRETE)
    assert inferred(model, agent([[6], [15]], branches=[5]))["inputs"] == {"state": "obs_0", "moves": "obs_1"}


@pytest.mark.parametrize("model", [scorer("6", "K,3"), scorer("N,6", "N,3")])
def test_the_best_move_is_played(model, tmp_path):
    adapt(model, tmp_path / "out.onnx", agent([[6], [15]], branches=[5]))
    state, moves = normal(8, 6), normal(8, 5, 3, seed=1)
    got = run(tmp_path / "out.onnx", obs_0=state, obs_1=moves.reshape(8, 15), action_masks=np.ones((8, 5)))
    best = [run(scorer("6", "K,3"), state=s, moves=m)["a"].argmax() for s, m in zip(state, moves, strict=True)]
    assert got["discrete_actions"][:, 0].tolist() == best


def test_a_batch_axis_that_only_one_input_declares_is_still_the_batch():
    body = "j = Concat<axis=1>(state, goal)  m = MatMul(j, W(9,2))  a = Tanh(m)"
    assert inferred(graph("state[1,6] goal[K,3]", "a[K,2]", body))["agent"]["sensors"] == [[6], [3]]


def test_a_set_of_entities_is_not_quietly_cut_to_one():
    model = graph("seen[N,K,3]", "a[N,2]", "x = MatMul(seen, W(3,2))  m = ReduceMax<keepdims=0>(x, I(1))  a = Tanh(m)")
    assert (warnings(model), warnings(model, agent([[4, 3]], 2))) == (["assumed-vector"], [])


TWO = head("x", 2) + head("y", 2)
PAIR = head("b0", 3) + head("b1", 3)
DUMMY = policy("a[N,4] out[1]", head("a", 4) + "out = Identity(state)", "state[1]")


@pytest.mark.parametrize(
    ("code", "usual", "doubtful", "spec"),
    [
        (
            "assumed-branches",
            policy("a[N,4]", head("a", 4)),
            policy("a[N,4]", TWO + "a = Concat<axis=1>(x, y)"),
            DISCRETE,
        ),
        (
            "assumed-branch-order",
            policy("b0[N,3] b1[N,3]", PAIR),
            policy("b1[N,3] b0[N,3]", PAIR),
            agent(branches=[3, 3]),
        ),
        ("assumed-halves", DUMMY, policy("a[N,4]", head("a", 4)), agent(continuous=2)),
        (
            "noise-after-squash",
            policy("a[N,2] s[2]", MEAN + "s = Exp(F(-1, -2))"),
            policy("a[N,2] s[N,2]", MEAN + head("x", 2) + "s = Exp(x)"),
            SAMPLE,
        ),
        (
            "inferred-image",
            graph("eye[N,3,4,5]", "a[N,2]", "c = Conv(eye, W(2,3,4,5))  a = Flatten(c)"),
            graph("eye[N,60]", "a[N,2]", "a = MatMul(eye, W(60,2))"),
            agent([[3, 4, 5]], 2),
        ),
    ],
)
def test_an_assumption_is_a_note_unless_the_file_speaks_against_it(code, usual, doubtful, spec):
    assert code in codes(usual, spec)
    assert (warnings(usual, spec), warnings(doubtful, spec)) == ([], [code])
