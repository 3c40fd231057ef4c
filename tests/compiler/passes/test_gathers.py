"""A Gather whose columns follow a pattern becomes Slices, Transposes and Concats."""

from collections import Counter

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlagents_bridge import adapt
from mlagents_bridge.compiler.core import CoreBuilder
from mlagents_bridge.compiler.nodes import in_order
from mlagents_bridge.compiler.passes import gathers
from tests.compiler.harness import graph_of
from tests.compiler.random_attention import random_attention_graph
from tests.compiler.test_cheaper_forms import assert_right, computing
from tests.models import operators

ATTENTION = """r = Reshape(x, I(1,16,8))  all = MatMul(r, W(8,96))  heads = Reshape(all, I(1,16,3,4,8))
    t = Transpose<perm=[2,0,3,1,4]>(heads)  q, k, v = Split<num_outputs=3>(t)  kt = Transpose<perm=[0,1,2,4,3]>(k)
    s = MatMul(q, kt)  small = Mul(s, f(0.05))  p = Softmax(small)  m = MatMul(p, v)
    y = Transpose<perm=[0,1,3,2,4]>(m)"""


@pytest.mark.parametrize("target", ["any", "sentis"])
def test_attention_has_one_transpose_for_each_of_its_four_turns(tmp_path, target):
    assert_right(graph_of((1, 128), ATTENTION), tmp_path / "out.onnx", target)
    counts = Counter(operators(tmp_path / "out.onnx"))
    assert (counts["Gather"], counts["Slice"], counts["Transpose"]) == (0, 3, 4)


def test_a_layer_norm_over_channels_turns_its_image_once_each_way(tmp_path):
    body = """t = Transpose<perm=[0,2,3,1]>(x)  n = LayerNormalization(t, W(8), W(8))
        c = Transpose<perm=[0,3,1,2]>(n)  y = Conv(c, W(2,8,3,3))"""
    assert_right(graph_of((1, 8, 6, 7), body), tmp_path / "out.onnx", "any")
    counts = Counter(operators(tmp_path / "out.onnx"))
    assert (counts["Gather"], counts["Concat"], counts["Transpose"]) == (0, 0, 2)


@pytest.mark.parametrize(
    ("size", "body", "nodes"),
    [
        (12, "r = Reshape(x, I(3,4)) y = Transpose(r)", "Gather"),  # too small to be worth three nodes
        (8, "y = Tile(x, I(1,400))", "Concat Concat"),
        (8, "y = Tile(x, I(1,131))", "Gather"),  # a prime number of copies, too many for one Concat
        (600, "y = Slice(x, I(599), I(0), I(1), I(-2))", "Gather"),
        (600, "y = Slice(x, I(1), I(600), I(1), I(2))", "Slice"),
    ],
)
def test_the_nodes_that_move_values(tmp_path, size, body, nodes):
    assert_right(graph_of((1, size), body), tmp_path / "out.onnx", "any")
    assert computing(tmp_path / "out.onnx") == nodes.split()


def test_a_history_of_rows_keeps_its_order(tmp_path):
    body = "r = Reshape(x, I(20,16)) g = MatMul(r, W(16,16)) t = Transpose(g) y = MatMul(g, t)"
    feed = {"x": {"from": "obs_0", "then": [{"history": 20}]}}
    spec = {"agent": {"sensors": [[16]]}, "inputs": feed, "actions": {"continuous": {"from": "out"}}}
    adapt(graph_of((1, 320), body), tmp_path / "out.onnx", spec)
    assert "Gather" not in [node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node]


def moved(root, values):
    known = {}
    for node in in_order([root]):
        arrays = [known[x] for x in node.operands] or [values]
        if node.op in ("Input", "Max"):
            known[node] = arrays[0]
        elif node.op == "Swap":
            for step in node.attrs["steps"]:
                arrays = [arrays[0].reshape(-1, *step).swapaxes(1, 2)]
            known[node] = arrays[0].reshape(node.shape)
        else:
            known[node] = node.move(arrays)
    return known[root]


def test_any_nested_loops_give_the_values_that_the_gather_gave(monkeypatch):
    """The strides are arbitrary, so the loops may overlap, repeat, or run up to the end of the row."""
    monkeypatch.setattr(gathers, "WORTH_A_STEP", 1)
    random, replaced = np.random.default_rng(0), 0
    for _ in range(1500):
        sizes = random.integers(2, 5, random.integers(1, 5))
        strides = random.choice([0, 1, 1, 2, 3, 4, 6, 8, 12, 24, 48], len(sizes))
        columns = random.integers(4) + np.tensordot(strides, np.indices(sizes), 1).ravel()
        core, shape = CoreBuilder(), (random.integers(1, 3), columns.max() + random.integers(1, 30))
        node, values = core.select(core.node("Input", [], shape), columns), np.arange(np.prod(shape)).reshape(shape)
        if node.op == "Gather" and (better := gathers.without_gather(core, node)):
            replaced += 1
            np.testing.assert_array_equal(moved(better, values), values[:, columns])
    assert replaced > 300


@pytest.mark.slow
@given(st.integers(0, 2**32), st.sampled_from(["any", "sentis"]))
def test_a_random_graph_of_tokens_is_right_and_gets_no_warning(tmp_path_factory, seed, target):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gathers, "WORTH_A_STEP", 1)  # the random tensors are small
        assert_right(random_attention_graph(seed), tmp_path_factory.getbasetemp() / "tokens.onnx", target)
