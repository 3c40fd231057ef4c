"""Each rewrite on a graph that needs it: the nodes that are left, and the same results as the source."""

import numpy as np
import pytest

from mlagents_bridge import adapt
from mlagents_bridge.compiler.core import CoreBuilder
from mlagents_bridge.compiler.nodes import listing
from tests.compiler.harness import adapt_graph, assert_same, graph_of
from tests.models import mlp, operators, parse, run

V, IMAGE = (1, 6), (1, 3, 5, 5)
LAYER = "g = Gemm(x, W(6,4), W(4))"
NEXT = "y = Gemm(a, W(6,4), W(4))"

ROWS = {
    "bias and scale": (V, "m = MatMul(x, W(6,4))  a = Add(m, W(4))  y = Mul(a, W(4))", "Gemm"),
    "batch norm after Conv": (
        IMAGE,
        "c = Conv(x, W(4,3,3,3))  n = BatchNormalization(c, W(4), W(4), W(4), P(4))  y = Relu(n)",
        "Conv Relu Reshape",
    ),
    "normaliser": (V, f"s = Sub(x, W(6))  a = Div(s, P(6))  {NEXT}", "Gemm"),
    "clipped normaliser": (V, f"s = Sub(x, W(6))  d = Div(s, P(6))  a = Clip(d, f(-1), f(1))  {NEXT}", "Max Min Gemm"),
    "large mean stays out of the weights": (V, f"s = Sub(x, f(900))  a = Div(s, f(0.5))  {NEXT}", "Sub Max Gemm"),
    "a tiny std stays out of the weights": (V, f"a = Div(x, F(1,2,1,0.001,1,3))  {NEXT}", "Div Max Gemm"),
    "so does a huge one": (V, f"a = Div(x, F(1,2,1,900,1,3))  {NEXT}", "Div Max Gemm"),
    "and one behind a clip": (
        V,
        f"d = Div(x, F(1,2,1,0.001,1,3))  a = Clip(d, f(-5), f(5))  {NEXT}",
        "Div Clip Gemm",
    ),
    "and one after a layer": (V, f"{LAYER}  y = Div(g, F(1,2,0.01,1))", "Gemm Max Div"),
    "a tiny std for all values is harmless": (V, f"a = Div(x, f(0.01))  {NEXT}", "Gemm"),
    "permuted input": (V, f"a = Gather<axis=1>(x, I(3,1,5,0,2,4))  {NEXT}", "Gemm"),
    "permuted output": (V, f"{LAYER}  t = Tanh(g)  y = Gather<axis=1>(t, I(3,0,2))", "Gemm Tanh"),
    "pixel scale": (IMAGE, "s = Div(x, f(255))  y = Conv(s, W(4,3,3,3))", "Conv Reshape"),
    "offset stays before padding": (
        IMAGE,
        "s = Add(x, f(1))  y = Conv<pads=[1,1,1,1]>(s, W(4,3,3,3))",
        "Add Max Conv Reshape",
    ),
    "two scales": (V, "a = Mul(x, W(6))  y = Div(a, P(6))", "Mul"),
    "stacked layers": (V, f"a = Gemm(x, W(6,6), W(6))  {NEXT}", "Gemm"),
    "a bottleneck stays": (V, "a = Gemm(x, W(6,1), W(1))  y = Gemm(a, W(1,6), W(6))", "Gemm Max Gemm"),
    "joined siblings": (V, f"{LAYER}  h = Gemm(x, W(6,2), W(2))  y = Concat<axis=1>(g, h)", "Gemm"),
    "siblings with one activation": (
        V,
        f"{LAYER}  h = Gemm(x, W(6,2), W(2))  a = Tanh(g)  b = Tanh(h)  y = Concat<axis=1>(a, b)",
        "Gemm Tanh",
    ),
    "constants beside a layer": (V, f"{LAYER}  y = Concat<axis=1>(W(1,2), g)", "Gemm"),
    "scale through a clip": (V, f"{LAYER}  c = Clip(g, f(-1), f(2))  y = Mul(c, f(-3))", "Gemm Clip"),
    "mean of a layer": (V, f"{LAYER}  r = Reshape(g, I(1,2,2))  y = ReduceMean<keepdims=0>(r, I(1))", "Gemm"),
    "a shared layer keeps its weights": (
        V,
        f"{LAYER}  a = Mul(g, f(2))  t = Tanh(g)  y = Add(a, t)",
        "Gemm Max Mul Tanh Add",
    ),
    "a division before a floor stays": (
        V,
        "w = Floor(x)  a = Mul(w, f(6))  b = Div(a, f(3))  y = Floor(b)",
        "Floor Mul Max Div Floor",
    ),
    "swish needs no guard": (V, "s = Sigmoid(x)  y = Mul(x, s)", "Sigmoid Mul"),
    "another gate needs one": (V, "s = Sigmoid(x)  t = Tanh(x)  y = Mul(t, s)", "Tanh Sigmoid Max Mul"),
}


@pytest.mark.parametrize(("shape", "body", "left"), ROWS.values(), ids=ROWS)
def test_the_nodes_that_are_left(tmp_path, shape, body, left):
    assert_same(graph_of(shape, body), tmp_path / "out.onnx")
    assert operators(tmp_path / "out.onnx")[:-2] == left.split()  # the last two end the two outputs


def test_an_entity_network_needs_no_gather(tmp_path):
    body = """own = Slice(x, I(0), I(8), I(1))  rest = Slice(x, I(8), I(32), I(1))  rows = Reshape(rest, I(3,8))
        copies = Expand(own, I(3,8))  both = Concat<axis=1>(copies, rows)  t = Tanh(both)  g = Gemm(t, W(16,5), W(5))
        size = ReduceMax(rows, I(1))  weighted = Mul(g, size)  y = ReduceSum(weighted, I(0))"""
    assert_same(graph_of((1, 32), body), tmp_path / "out.onnx")
    assert "Gather" not in operators(tmp_path / "out.onnx")


def test_the_sampled_and_the_greedy_action_share_their_layers_and_their_scale(tmp_path):
    head = {"from": "action", "std": 0.5, "then": [{"clip": [-3, 3]}, {"scale": 1 / 3}]}
    adapt(mlp(), tmp_path / "out.onnx", {"actions": {"continuous": head}}, sample=True)
    assert sorted(operators(tmp_path / "out.onnx")) == sorted(
        ["Gemm", "Tanh", "Gemm", "Mul", "Add", "Clip", "Max", "Clip", "Min"]
    )


def test_an_unread_infinity_does_not_reach_the_actions(tmp_path):
    policy = parse("(float[N,2] obs) => (float[N,2] action) { action = Gemm(obs, w) }", w=(2, 2))
    spec = {"agent": {"sensors": [[3]]}, "inputs": {"obs": {"from": "obs_0", "then": [{"reorder": [2, 0]}]}}}
    adapt(policy, tmp_path / "out.onnx", {**spec, "actions": {"continuous": None}})
    assert np.isfinite(run(tmp_path / "out.onnx", obs_0=[[1, np.inf, 2]])["continuous_actions"]).all()


def test_a_graph_is_listed_with_one_node_a_line():
    core = CoreBuilder()
    x = core.node("Input", [], (1, 3), name="obs_0")
    layer = core.gemm(x, np.ones((2, 3)), np.zeros(2))
    half = core.elementwise("Mul", [layer, np.array(0.5)])
    assert listing({"action": core.elementwise("Add", [half, layer]), "raw": layer}).splitlines() == [
        "%0: [1, 3] = Input(name=obs_0)",
        "%1: [1, 2] = Gemm(%0, float32[2, 3], float32[2], transB=1)",
        "%2: [1, 2] = Mul(%1, 0.5)",
        "%3: [1, 2] = Add(%2, %1)",
        "action = %3",
        "raw = %1",
    ]


def test_the_debug_log_shows_the_graph_between_passes_and_names_the_rules(tmp_path, caplog):
    with caplog.at_level("DEBUG", "mlagents_bridge.compiler.passes"):
        adapt_graph(graph_of(V, f"{LAYER}  y = Mul(g, f(3))"), tmp_path / "out.onnx")
    traced, folded, _ = caplog.messages
    assert traced.startswith("As traced:") and "Mul(%1, 3)" in traced
    assert folded.startswith("After fold_into_previous_layer:") and "Mul" not in folded
