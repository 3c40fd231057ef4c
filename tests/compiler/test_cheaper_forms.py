"""The forms that keep a result as small and as fast as its source, for each target."""

from collections import Counter

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlagents_bridge import adapt, check
from mlagents_bridge.compiler.core import upsample_fits
from mlagents_bridge.compiler.trace.formulas import erf
from mlagents_bridge.compiler.trace.values import Trace
from tests.compiler.harness import assert_same, graph_of
from tests.compiler.random_images import random_image_graph
from tests.models import normal, operators, run

IMAGE = (1, 4, 6, 7)
LINEAR = 'y = Resize<mode="linear", coordinate_transformation_mode="{}">(x, "", F(1,1,{}))'
INDEX = "c = Clip(x, f(-3), f(3)) i = Cast<to=7>(c) "
ENDING = ("Max", "Min", "Reshape", "Identity")

EVERY_TARGET = [
    ("y = Conv<group=4, pads=[1,1,1,1], strides=[2,2]>(x, W(4,1,3,3))", "Conv"),
    ("y = Conv<group=4, pads=[0,1,1,1]>(x, W(4,1,3,3))", "Pad Conv"),
    ("y = Conv<group=4, pads=[3,3,3,3]>(x, W(4,1,7,7))", "Pad Conv"),
    ("c = Conv<group=4>(x, W(4,1,3,3)) y = Mul(c, W(4,1,1))", "Conv"),
    ("m = Mul(x, W(4,1,1)) y = Conv<group=4>(m, W(4,1,3,3))", "Mul Conv"),
    ("m = Mul(x, W(4,1,1)) y = Conv<dilations=[2,3]>(m, W(5,4,3,2))", "Conv"),
    ('r = Resize(x, "", F(1,1,2,3)) y = Conv(r, W(2,4,3,3))', "Upsample Conv"),
    (
        'p = MaxPool<kernel_shape=[6,6]>(x) r = Resize(p, "", F(1,1,2,2)) y = Conv(r, W(2,4,1,1))',
        "MaxPool Upsample Conv",
    ),
    ('p = Pad<mode="reflect">(x, I(0,0,2,1,0,0,0,3)) y = Conv(p, W(2,4,3,3))', "Pad Conv"),
    ('p = Pad<mode="edge">(x, I(0,0,2,0,0,0,1,1)) y = Conv(p, W(2,4,3,3))', "Pad Conv"),
    ('p = Pad<mode="edge">(x, I(0,0,2,0,0,0,1,0)) y = Conv(p, W(2,4,3,3))', "Gather Conv"),
    (LINEAR.format("half_pixel", "2,2"), "Upsample Pad Conv"),
    (LINEAR.format("pytorch_half_pixel", "3,4"), "Upsample Pad Conv"),
    (
        "g = GlobalMaxPool(x) e = Expand(g, I(1,4,6,7)) j = Concat<axis=1>(e, x) y = Conv(j, W(2,8,3,3))",
        "ReduceMax Upsample Concat Conv",
    ),
]
# The source, its nodes for Sentis, and an operator or attribute that other targets must not get.
SENTIS_ONLY = [
    ("y = Erf(x)", "Erf", "Erf"),
    ("y = Conv<group=2>(x, W(6,2,3,3))", "Conv", "group"),
    ("y = Conv<group=4>(x, W(8,1,3,3))", "Conv", "group"),
    ("y = Conv<strides=[1,2]>(x, W(3,4,3,3))", "Conv", "strides [1, 2]"),
    (LINEAR.format("asymmetric", "2,3"), "Upsample", "mode b'linear'"),
]


def computing(path):
    return [node.op_type for node in onnx.load(path).graph.node if node.op_type not in ENDING]


def described(path):
    nodes = onnx.load(path).graph.node
    settings = (f"{a.name} {onnx.helper.get_attribute_value(a)}" for node in nodes for a in node.attribute)
    return " ".join([*computing(path), *settings])


def assert_right(model, out, target):
    assert_same(model, out, target=target)
    assert [found for found in check(out, target=target).findings if found.level != "note"] == []


@pytest.mark.parametrize("target", ["any", "sentis"])
@pytest.mark.parametrize(("body", "nodes"), EVERY_TARGET)
def test_a_form_for_every_target(tmp_path, body, nodes, target):
    out = tmp_path / "out.onnx"
    assert_right(graph_of(IMAGE, body), out, target)
    assert computing(out) == nodes.split()


@pytest.mark.parametrize(("body", "nodes", "mark"), SENTIS_ONLY)
def test_a_form_for_sentis_is_replaced_when_the_result_is_adapted_again(tmp_path, body, nodes, mark):
    first, second, x = tmp_path / "sentis.onnx", tmp_path / "again.onnx", normal(3, *IMAGE[1:])
    assert_right(graph_of(IMAGE, body), first, "sentis")
    assert computing(first) == nodes.split() and mark in described(first)
    assert [found for found in check(first, target="barracuda").findings if found.level != "note"]
    for target in ("any", "barracuda"):
        adapt(first, second, target=target)
        assert mark not in described(second)
        before, after = (run(path, obs_0=x)["continuous_actions"] for path in (first, second))
        np.testing.assert_allclose(after, before, atol=1e-5)


@pytest.mark.parametrize(
    "body",
    [
        "y = Gather(W(5000,3), i)",
        "y = Gather<axis=1>(W(2,5000,1), i)",
        "u = Unsqueeze(i, I(2)) y = GatherND(W(5000,3), u)",
    ],
)
def test_an_embedding_reads_its_table_directly(tmp_path, body):
    out = tmp_path / "out.onnx"
    assert_right(graph_of((1, 6), INDEX + body), out, "any")
    counts = Counter(computing(out))
    assert (counts["Cast"], counts["Gemm"]) == (1, 0)


GELU = "d = Div({0}, f(1.4142135)) e = Erf(d) one = Add(e, f(1)) "
LAYER = "g = Gemm(x, W(6,5), W(5)) "


@pytest.mark.parametrize(
    ("body", "nodes"),
    [
        (LAYER + "a = Gelu(g)", "Gemm Erf Add Mul"),
        (LAYER + GELU.format("g") + "m = Mul(g, one) a = Mul(m, f(0.5))", "Gemm Erf Add Mul"),
        (LAYER + GELU.format("g") + "h = Mul(one, f(0.5)) a = Mul(g, h)", "Gemm Erf Add Mul"),
        (LAYER + GELU.format("g") + "h = Mul(g, f(0.5)) a = Mul(h, one)", "Gemm Erf Add Mul"),
        (LAYER + "s = Mul(g, f(1.702)) e = Sigmoid(s) a = Mul(g, e)", "Gemm Sigmoid Mul"),
        (LAYER + "a = LayerNormalization(g, P(5), W(5))", "Gemm Mul ReduceMean Add Sqrt Div"),
    ],
)
def test_the_layers_around_a_gelu_or_a_layer_norm_take_over_its_constants(tmp_path, body, nodes):
    out = tmp_path / "out.onnx"
    assert_right(graph_of((1, 6), body + " y = Gemm(a, W(5,2))", 20), out, "sentis")
    assert operators(out)[:-2] == [*nodes.split(), "Gemm"]


def test_a_product_that_sentis_would_take_for_gelu_gets_a_guard(tmp_path):
    out = tmp_path / "out.onnx"
    assert_right(graph_of((1, 6), GELU.format("x") + "m = Mul(d, one) y = Mul(m, f(0.5))"), out, "sentis")
    assert operators(out)[:3] == ["Div", "Max", "Erf"]


def test_an_index_past_the_table_reads_its_last_row(tmp_path):
    out, model = tmp_path / "out.onnx", graph_of((1, 2), "i = Cast<to=7>(x) y = Gather(F(1,2,3,4,5,6,7,8), i)")
    spec = {"agent": {"sensors": [[2]]}, "inputs": {"x": "obs_0"}, "actions": {"continuous": {"from": "out"}}}
    adapt(model, out, spec)
    assert run(out, obs_0=np.array([[1e9, -2]]))["continuous_actions"].tolist() == [[8, 7]]


def test_a_scale_whose_inverse_falls_short_is_not_left_to_the_engines():
    assert upsample_fits(500, 3) and upsample_fits(1, 41) and not upsample_fits(2, 41)


@pytest.mark.parametrize(("target", "missed"), [("any", ["Erf"]), ("barracuda", ["Erf"]), ("sentis", [])])
def test_a_refused_form_is_recorded(target, missed):
    trace = Trace(target)
    erf(trace.input("Input", "x", (1, 3)))
    assert trace.core.missed == missed


@pytest.mark.slow
@given(st.integers(0, 2**32), st.sampled_from(["any", "sentis"]))
def test_a_random_graph_of_images_is_right_and_gets_no_warning(tmp_path_factory, seed, target):
    assert_right(random_image_graph(seed), tmp_path_factory.getbasetemp() / "images.onnx", target)
