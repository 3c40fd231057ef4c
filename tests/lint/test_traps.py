"""One row for each thing that an engine gets wrong: a graph, the finding's code, and just the engines that get it."""

import numpy as np
import pytest
from onnx import TensorProto

from mlagents_bridge.lint.verdict import ModelFaults
from tests.lint.models import BARRACUDA, EVERY, SENTIS, build, engines, listed

TO_2_2 = "s1 s2 i2"
IMAGE = {"inputs": "float[n,2,5,6] x"}
ROWS = {"inputs": "float[n,3,4] x"}
OLD = {"opset": 9}
TWO = {"outputs": "y t"}
CONV = "t = Conv(x, w3x2x2x2, w3) "
BATCH = "s = Shape(x) b = Gather(s, i0) shape = Concat<axis=0>(b, im1) "
STEP = "u = Reshape(x, i1_m1_4) "
TURN = "a = Transpose<perm=[0,2,1]>(x) "
ERF = "d = Div(x, f1p41421356) e = Erf(d) a = Add(e, f1) "
NORM = (
    "m = ReduceMean<axes=[-1]>(x) d = Sub(x, m) p = Pow(d, f2) v = ReduceMean<axes=[-1]>(p) e = Add(v, f0p001) "
    "s = Sqrt(e) q = Div(d, s) "
)

TRAPS = [
    # The file
    ("operator-missing", "b2", "y = Erf(x)"),
    ("operator-missing", "b2 b3 s1 s2", "dead = Mish(x) y = Relu(x)", {"opset": 18}),
    ("operator-missing", EVERY, "y = LpNormalization(x)"),
    ("graph-invalid", EVERY, "y = Add(x, nowhere)"),
    ("graph-invalid", EVERY, "t = Relu(y) y = Relu(t)"),
    ("graph-invalid", EVERY, "y = Relu(x) y = Tanh(x)"),
    ("graph-invalid", EVERY, "y = Gemm(x, w5x2, w2)"),
    ("output-is-input", SENTIS, "y = Relu(x)", {"outputs": "y x"}),
    ("input-shape", EVERY, "y = Relu(x)", {"inputs": "float[] x"}),
    ("batch-fixed", "s2 i2 i4", "y = Relu(x)", {"inputs": "float[1,4] x"}),
    ("batch-unnamed", "s1", "y = Relu(x)", {"inputs": "float[?,4] x"}),
    ("name-clash", BARRACUDA, "at = Add(x, w4) cat = Tanh(x) y = Mul(at, cat)"),
    # Constants
    ("weights-encoding", f"b2 b3 {TO_2_2}", "y = Add(x, k)", {"k": listed("k", TensorProto.DOUBLE, [1])}),
    ("weights-encoding", EVERY, "y = Add(x, k)", {"k": listed("k", TensorProto.FLOAT16, [1])}),
    ("weights-encoding", "i4", "y = Where(k, x, x)", {"k": listed("k", TensorProto.BOOL, [True])}),
    ("weights-encoding", EVERY, "y = Add(x, k)", {"k": np.ones(1, "u4")}),
    ("weights-nan", EVERY, "y = Add(x, k)", {"k": [0, 0, np.nan, 0]}),
    ("weights-range", EVERY, "t = Cast<to=1>(k) y = Add(x, t)", {"k": np.array([2**40])}),
    ("weights-range", "s1", "t = Add(x, k) y = Log(t)", {"k": [1e-40]}),
    ("node-form", f"b2 b3 {TO_2_2}", "k = Constant<value_float=2.0>() y = Add(x, k)"),
    ("constant-hidden", BARRACUDA, "k = Identity(w4x2) y = Gemm(x, k, w2)"),
    ("constant-hidden", BARRACUDA, "k = Identity(w2) y = Gemm(x, w4x2, k)"),
    ("constant-hidden", BARRACUDA, "k = Identity(w3x2x2x2) y = Conv(x, k, w3)", IMAGE),
    ("constant-hidden", BARRACUDA, "k = Neg(f1) y = Clip(x, k, f1)"),
    ("constant-hidden", "b2", "k = Identity(w1x4) y = Add(x, k)"),
    ("constant-hidden", "b3", "k = Identity(i1) y = ReduceSum(x, k)"),
    # Several agents
    ("batch-baked", EVERY, "y = Reshape(x, i1_4)"),
    ("batch-baked", EVERY, "t = Reshape(x, i1_m1) y = Gemm(t, w4x2, w2)"),
    ("batch-baked", EVERY, "y = Concat<axis=1>(x, w1x2)"),
    ("batch-baked", EVERY, STEP + 'a, y, b = LSTM<hidden_size=1>(u, w1x4x4, w1x4x1, w1x8, "", w1x1x1, w1x1x1)'),
    ("batch-from-shape", BARRACUDA, BATCH + "y = Reshape(x, shape)", ROWS),
    ("batch-from-shape", BARRACUDA, "s = Shape(x) k = Expand(w1x4, s) y = Concat<axis=1>(x, k)"),
    # Attributes
    ("attribute-ignored", "b2 b3 s1", "y = Gemm<alpha=2.0>(x, w4x2, w2)"),
    ("attribute-ignored", "s1 s2", 'y = Gelu<approximate="tanh">(x)', {"opset": 20}),
    ("attribute-ignored", BARRACUDA, "y = ArgMax<axis=1, select_last_index=1>(x)"),
    ("attribute-ignored", EVERY, "y = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(x)", IMAGE),
    ("attribute-ignored", EVERY, "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)", IMAGE),
    ("attribute-ignored", BARRACUDA, "y = Flatten<axis=2>(x)", ROWS),
    ("attribute-ignored", SENTIS, "y = LayerNormalization<axis=1>(x, w3x4, w3x4)", {**ROWS, "opset": 17}),
    # Casts and noise
    ("cast", EVERY, "y = Cast<to=9>(x)"),
    ("cast", BARRACUDA, "y = Cast<to=7>(x)"),
    ("cast", EVERY, "y = Cast<to=10>(x)"),
    ("cast", "s1", "t = ArgMax<axis=1>(x) y = Cast<to=1>(t)"),
    ("cast", BARRACUDA, "t = ArgMax<axis=1>(x) y = Div(t, i2)"),
    ("noise-frozen", BARRACUDA, "s = Shape(x) k = ConstantOfShape(s) t = RandomNormalLike(k) y = Add(x, t)"),
    ("noise-biased", "b3", "t = RandomNormalLike(x) y = Add(x, t)"),
    ("noise-biased", EVERY, "t = Softmax(x) y = Multinomial(t)"),
    ("noise-shared", EVERY, "t = RandomNormal<shape=[1,4]>() y = Add(x, t)"),
    ("noise-shared", "s1", "a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b)"),
    # Barracuda
    ("node-form", "b3", "y = Gemm(x, w4x2)"),
    ("node-form", BARRACUDA, "y = Gemm(x, w4x2, w1x2)"),
    ("node-form", BARRACUDA, STEP + "a, y, b = LSTM<hidden_size=1>(u, w1x4x4, w1x4x1)"),
    ("node-form", BARRACUDA, "y = PRelu(x, w4)"),
    ("node-form", BARRACUDA, "k = Range(f0, f4, f1) y = Add(x, k)"),
    ("node-form", "b2", "y = Unsqueeze(x, i1)"),
    ("node-form", BARRACUDA, "y = Squeeze(x)", {"inputs": "float[n,1,4] x"}),
    ("node-form", BARRACUDA, "y, t = Split<axis=1>(x)"),
    ("node-form", BARRACUDA, "a, b = Split<axis=1, split=[2,2]>(x) y = ArgMax<axis=1>(b)", OLD),
    ("node-form", BARRACUDA, "k = Add(i0, i1) y = Slice(x, k, i3, i1)"),
    ("node-form", BARRACUDA, "t = ArgMax<axis=1, keepdims=0>(x) y = OneHot(t, i4, k)", {"k": [0.1, 0.9]}),
    ("node-form", BARRACUDA, "y = Pad<pads=[0,1,0,1]>(x)", OLD),
    ("node-form", "b2", "y = Pad<pads=[0,1,0,0,0,1,0,0]>(x)", {**IMAGE, **OLD}),
    ("node-form", "b2", "y = Pad(x, i0_0_1_1_0_0_1_1, f2)", IMAGE),
    ("node-form", "b2 b3 s1", "y = Pad(x, i1_1, f0, i3)", {**IMAGE, "opset": 18}),
    ("node-form", BARRACUDA, "y = Transpose(x)"),
    ("node-form", BARRACUDA, "s = Shape(w1x4) k = ConstantOfShape(s) y = Add(x, k)"),
    ("node-form", BARRACUDA, "y, t = TopK<k=2>(x)", OLD),
    ("node-form", "b3", "y = ScatterND(x, k, w1x4)", {"k": np.array([[0]])}),
    ("node-form", BARRACUDA, 'y = Resize(x, "", k)', {**IMAGE, "k": [1, 1, 0.5, 0.5]}),
    ("node-form", BARRACUDA, "y = LeakyRelu<alpha=2.0>(x)"),
    ("window", BARRACUDA, "y = Conv<strides=[2,1]>(x, w3x2x2x2, w3)", IMAGE),
    ("window", BARRACUDA, "y = MaxPool<kernel_shape=[2], strides=[2]>(x)", ROWS),
    ("window", BARRACUDA, "y = MaxPool<kernel_shape=[2,2], pads=[1,0,0,0]>(x)", IMAGE),
    ("window", BARRACUDA, "y = Conv<group=2>(x, w4x1x2x2, w4)", IMAGE),
    ("window", BARRACUDA, "y = Conv<pads=[1,1,1,1]>(x, w1x2x7x7, w1)", IMAGE),
    ("window", BARRACUDA, "y = Conv<pads=[0,1,0,0], strides=[3,3]>(x, w1x2x5x5, w1)", IMAGE),
    ("axis", "b2", "y = ReduceSum(x, i1)"),
    ("axis", BARRACUDA, "y = ReduceMax(x)"),
    ("axis", BARRACUDA, "y = ReduceMean<axes=[-1,-2], keepdims=0>(x)", IMAGE),
    ("axis", BARRACUDA, "y = Softmax(x)", ROWS),
    ("axis", "b2", "y = LogSoftmax<axis=2>(x)", ROWS),
    ("index", BARRACUDA, "y = Slice(x, i3, i0, i1, im1)"),
    ("index", BARRACUDA, "t = Slice(x, i0, i0, i1) y = Concat<axis=1>(t, x)"),
    ("index", "b3", "y = Slice(x, i0, i4, i1, i3)"),
    ("window", BARRACUDA, "y = Conv<group=2, pads=[0,1,1,1]>(x, w2x1x3x3, w2)", IMAGE),
    ("window", BARRACUDA, "y = Conv<dilations=[3,3], pads=[1,1,1,1]>(x, w1x2x3x3, w1)", IMAGE),
    ("window", BARRACUDA, "y = Conv<pads=[0,2,0,2], strides=[8,8]>(x, w1x2x1x1, w1)", IMAGE),
    ("node-form", BARRACUDA, 'y = Upsample<mode="linear">(x, k)', {**IMAGE, **OLD, "k": [1, 1, 2, 2]}),
    ("node-form", "s1", 'y = Pad<mode="edge">(x, i0_0_1_0_0_0_1_0)', IMAGE),
    ("node-form", "s1", 'y = Pad<mode="reflect", pads=[0,0,1,0,0,0,0,0]>(x)', {**IMAGE, **OLD}),
    ("index", BARRACUDA, "y = Gather<axis=1>(x, im1)"),
    ("index", "b2", "t = ArgMax<axis=1>(x) y = Gather(w4x3, t)"),
    ("index", "b2", "t = ArgMax<axis=1>(x) y = OneHot(t, i4, k)", {"k": [0, 1]}),
    ("broadcast", BARRACUDA, "s = ReduceMax<axes=[1]>(x) g = Greater(s, f0) y = Where(g, x, f0)"),
    ("broadcast", "b2", "y = Sub(x, w5x6)", IMAGE),
    ("precision", BARRACUDA, "y = Softplus(x)"),
    ("fusion", BARRACUDA, "t = Add(x, fm1) y = Conv<pads=[1,1,1,1]>(t, w3x2x3x3, w3)", IMAGE),
    ("fusion", BARRACUDA, "t = Mul(x, w1x1x1x6) y = Conv(t, w6x2x2x2, w6)", IMAGE),
    ("fusion", BARRACUDA, "t = MatMul(x, w4x2) y = Add(t, w3x2)", ROWS),
    ("fusion", "b2 b3 s2 i2", "a = Gemm(x, w4x4, w4) t = Gemm(a, w4x4b, w4b) y = Gemm(t, w4x2, w2)", TWO),
    ("fusion", "b2", "a = Reshape(x, im1_12) y = Reshape(a, im1_2_6) t = Tanh(a)", {**ROWS, **TWO}),
    ("fusion", "b2", TURN + "y = Reshape(a, im1_12) t = Reshape(a, im1_4)", {**ROWS, **TWO}),
    ("fusion", "b2", "a = Reshape(x, im1_2_2) y = Transpose<perm=[0,2,1]>(a) t = Tanh(a)", TWO),
    ("channels-last", "b2", CONV + "f = Flatten(t) y = Gemm(f, w60x2, w2)", IMAGE),
    ("channels-last", BARRACUDA, CONV + "u = Transpose<perm=[0,2,3,1]>(t) y = Reshape(u, im1_1_60)", IMAGE),
    ("channels-last", BARRACUDA, "t = Reshape(x, im1_6_2_5) y = Conv(t, w3x6x2x2, w3)", IMAGE),
    ("height-lost", BARRACUDA, "t = Reshape(x, im1_1_4_1) y = Conv(t, w2x1x3x1, w2)"),
    ("height-lost", BARRACUDA, "t = Reshape(x, im1_1_4_1) y = Mul(t, w1x1x4x1)"),
    ("flatten-dropped", "b2", "f = Flatten(x) t = Tanh(f) y = Concat<axis=1>(t, x)"),
    # Sentis
    ("node-form", SENTIS, "y = Sum(x)"),
    ("node-form", "s1", 'y = Clip(x, "", f1)'),
    ("node-form", "s1", "t = ArgMax<axis=1>(x) y = Clip(t, k, k)", {"k": np.array(1)}),
    ("node-form", "b3 s1", 'y = Gemm(x, w4x2, "")'),
    ("node-form", "b2 b3 i2", "t = Gemm(x, w4x2, w1) y = Max(t, t)"),
    ("node-form", SENTIS, "y = LayerNormalization(x, w4)", {"opset": 17}),
    ("node-form", "s2 i2", STEP + 'a, y = LSTM<hidden_size=1>(u, w1x4x4, w1x4x1, w1x8, "", w1x1x1, w1x1x1)'),
    ("node-form", "s1", 'y = Einsum<equation="bi,ji->bj">(x, w2x4)'),
    ("node-form", "s1", "a, b = Split<split=[4,4]>(w8) y = Add(x, b)", OLD),
    ("axis", EVERY, "y = Softmax<axis=1>(x)", {**ROWS, **OLD}),
    ("index", "s1", "t = ArgMax<axis=1>(x) y = GatherElements<axis=1>(x, t)"),
    ("precision", SENTIS, "y = LayerNormalization(x, w4, w4)", {"opset": 17}),
    ("precision", SENTIS, NORM + "t = Mul(q, w4) y = Add(t, w4b)"),
    ("precision", SENTIS, "t = Sub(x, f1000) y = Mul(t, f50)"),
    ("fusion", SENTIS, NORM + "t = Mul(q, f2) y = Add(t, f1)"),
    ("fusion", TO_2_2, "s = Sigmoid(x) y = Mul(w4, s)"),
    ("fusion", TO_2_2, "s = Sigmoid(x) t = Mul(x, s) y = Add(t, s)"),
    ("fusion", "s2 i2", "d = Div(x, f1p4142) e = Erf(d) a = Add(e, f1) t = Mul(w4, a) y = Mul(t, f0p5)"),
    ("fusion", TO_2_2, "t = Add(x, w4) y = Sub(w4b, t)"),
    ("fusion", "s1", "t = Add(x, w4) y = Sub(f1, t)"),
    ("fusion", "s2 i2 i4", "t = MatMul(x, w4x1) y = Add(t, w3)"),
    ("fusion", TO_2_2, "t = MatMul(x, w4x3) y = Add(t, w3)", TWO),
    ("fusion", TO_2_2, "t = Mul(x, w4) y = Mul(t, w4b)", TWO),
    ("fusion", "i2", "m = MatMul(x, w4x3) t = Add(w1, m) y = Mul(t, t)"),
    ("fusion", "s1", "m = MatMul(x, w4x3) t = Add(m, w3) y = Concat<axis=1>(t, m)"),
    ("outputs-equal", "s2", "t = Add(x, w4) y = Mul(t, f1)", TWO),
    ("fusion", "s1", "t = MatMul(x, w4x3) y = Add(t, f0)", TWO),
    ("outputs-equal", "i4", "t = Reshape(x, im1_2_2) y = Identity(t)", TWO),
    ("fusion", TO_2_2, ERF + "t = Mul(d, a) y = Mul(t, f0p5)"),
    ("fusion", TO_2_2, ERF + "t = Mul(x, a) g = Mul(t, f0p5) y = Add(g, e)"),
    ("fusion", TO_2_2, 't = BatchNormalization(x, w2, w2, w2, w2) y = Conv<auto_pad="SAME_UPPER">(t, w3x2x3x3)', IMAGE),
    ("fusion", SENTIS, "t = Transpose(x) y = Transpose(t)"),
    ("fusion", "s1", "a, b = Split<axis=1>(x) p, q = Split<axis=1>(x) y = Sub(a, q)"),
    ("fusion", "i2", "t = Concat<axis=0>(x, w2) y = Min(t, w4)", {"inputs": "float[2] x"}),
    ("outputs-equal", "s2", "a = Tanh(x) y = Identity(a) t = Reshape(a, im1_4)", TWO),
    ("outputs-equal", "s2", "y = ArgMax<axis=1>(x) t = ArgMax<axis=1>(x)", TWO),
    ("outputs-equal", "s2", "y = Max(x, w1)", {"outputs": "y w1"}),
    ("outputs-equal", "i4", "t = Reshape(x, i0_12) y = Identity(t)", {**ROWS, **TWO}),
]

# The same ideas, written in a way that every engine gets right.
SAFE = [
    ("k = Transpose<perm=[1,0]>(w2x4) t = Gemm<alpha=1.0>(x, k, w2) y = Tanh(t)",),
    ("s = Sigmoid(x) y = Mul(x, s)",),
    ("s = Sigmoid(x) y = Mul(s, w4)",),
    ("s = Sigmoid(x) g = Max(s, s) y = Mul(w4, g)",),
    ("t = Add(x, w4) y = Sub(t, w4b)",),
    ("a = Tanh(x) y = Max(a, a) t = Min(a, a)", TWO),
    ("t = Tanh(x) y = Identity(t)", TWO),
    ("s = Shape(x) k = Expand(w1x4, s) y = Add(x, k)",),
    ("t = Clip(x, fm9, f20) y = Softplus(t)",),
    ("s = Softplus(x) t = Tanh(s) y = Mul(x, t)",),
    ("t = Floor(x) y = Cast<to=7>(t)",),
    ("g = Greater(x, f0) t = Cast<to=1>(g) y = Cast<to=9>(t)",),
    ("y = Slice(x, i1, k, i1)", {"k": np.array([2**63 - 1])}),
    ("y = Softmax<axis=2>(x)", ROWS),
    ("f = Flatten(x) t = Div(f, f255) y = Gemm(t, w12x2, w2)", ROWS),
    (CONV + "r = Reshape(t, im1_60) y = Gemm(r, w60x2, w2)", IMAGE),
    ("y = Conv<group=2, pads=[1,1,0,1]>(x, w2x1x3x3, w2)", IMAGE),
    ('y = Pad<mode="edge">(x, i0_0_1_0_0_0_1_1)', IMAGE),
    ("c = Clip(x, f0, f3) i = Cast<to=7>(c) t = Gather(w4x3, i) y = Reshape(t, im1_12)",),
    ("t = Sub(x, f1) y = Conv<pads=[1,1,1,1]>(t, w3x2x3x3, w3)", IMAGE),
    ("t = Reshape(x, im1_1_1_4) y = Conv(t, w2x1x1x3, w2)",),
    ("t = Reshape(x, im1_2_2_1) y = Conv(t, w2x2x2x1, w2)",),
    (TURN + "g = Max(a, a) y = Reshape(g, im1_12) t = Reshape(g, im1_4)", {**ROWS, **TWO}),
    (TURN + "y = Slice(a, i0, i1, i2) t = Slice(a, i1, i3, i2)", {**ROWS, **TWO}),
    ("dead = PRelu(x, w4) y = Relu(x)",),
]


def flagged(proto, code):
    faults = ModelFaults(proto).engine
    assert "not-checked" not in [fault.code for fault in faults]
    return {engine for fault in faults if fault.code == code for engine in fault.engines}


@pytest.mark.parametrize("row", TRAPS, ids=lambda row: f"{row[0]}: {row[2][-50:]}")
def test_a_trap_is_flagged_for_its_engines_alone(row):
    code, expected, body, options = (*row, {})[:4]
    assert flagged(build(body, **options), code) == engines(expected)


@pytest.mark.parametrize("row", SAFE, ids=lambda row: row[0][-60:])
def test_a_safe_form_is_left_alone(row):
    body, options = (*row, {})[:2]
    assert [fault for fault in ModelFaults(build(body, **options)).engine if fault.engines] == []


def test_a_true_gelu_is_no_fusion_trap():
    assert flagged(build(ERF + "t = Mul(x, a) y = Mul(t, f0p5)"), "fusion") == set()


def test_repeated_metadata():
    proto = build("y = Relu(x)")
    for value in "ab":
        proto.metadata_props.add(key="author", value=value)
    assert flagged(proto, "metadata-repeated") == engines("b3")


def test_an_opset_under_the_long_domain_name_is_lost():
    proto = build("y = Clip<min=0.0, max=1.0>(x)", opset=9)
    proto.opset_import[0].domain = "ai.onnx"
    assert flagged(proto, "opset-domain") == engines("s2 i2 i4")


def test_a_function_with_an_operators_name_is_not_called():
    proto = build("y = mine.Relu(x)")
    proto.functions.add(domain="mine", name="Relu")
    assert flagged(proto, "function-shadowed") == engines(EVERY)


def test_a_sparse_constant():
    proto = build("y = Relu(x)")
    proto.graph.sparse_initializer.add().values.name = "k"
    assert flagged(proto, "weights-encoding") == engines(EVERY)


def test_a_baked_batch_is_blamed_on_the_reshape():
    proto = build("lost = Reshape(x, i1_m1) t = Tanh(lost) y = Gemm(t, w4x2, w2)")
    assert [fault.place for fault in ModelFaults(proto).engine if fault.code == "batch-baked"] == [
        'Reshape node "lost"'
    ]
