"""Indexing by a boolean mask, in the forms that torch's exporters write."""

import pytest

from mlagents_bridge.errors import CompileError
from tests.compiler.harness import adapt_graph, assert_same, graph_of

# c marks some of the five rows of x, n lists them, and g holds them.
ROWS = "e = Gather<axis=2>(x, i(0))  c = Greater(e, f(0.6))  z = NonZero(c)  n = Transpose(z)  g = GatherND(x, n)"
PLACES = "u = Unsqueeze(c, I(2))  w = Expand(u, I(1,5,4))  v = NonZero(w)  p = Transpose(v)"
COUNT = "b = Cast<to=7>(c)  k = ReduceSum<keepdims=0>(b, I(1))  s = Concat<axis=0>(k, I(4))"

COMPILED = {
    "a layer on the rows": "h = Gemm(g, W(4,4), W(4))  t = Softmax<axis=1>(h)  y = ScatterND(x, n, t)",
    "sized by a sum": f"{PLACES}  {COUNT}  h = Expand(f(2), s)  t = Reshape(h, I(-1))  y = ScatterND(x, p, t)",
    "cut to the number of places": f"{PLACES}  t = Reshape(g, I(-1))  s = Shape<end=1>(p)  h = Slice(t, I(0), s)  "
    "m = Neg(h)  y = ScatterND(x, p, m)",
    "added to one row": "a, b = Split<axis=1, num_outputs=2>(n)  s = Shape(g)  k = Expand(a, s)  "
    'y = ScatterElements<reduction="add">(W(1,4), k, g)',
    "a look-up": "k = Gather<axis=1>(n, i(1))  h = Gather(W(5,4), k)  m = Mul(g, h)  y = ScatterND(x, n, m)",
    "NaN in the other rows": "a = Gather<axis=1>(g, I(0))  h = Sub(a, f(0.6))  r = Sqrt(h)  y = ReduceSum(r, I(0))",
    "a mean": "y = ReduceMean(g, I(0))",
    "a mean of all": "t = ReduceL2(g, I(1))  y = ReduceMean(t)",
    "a maximum": "m = ReduceMax(g, I(0))  y = Max(m, f(-9))",
    "the number of rows": "y = Shape(g)",
}
REFUSED = {
    "the rows themselves": ("y = Tanh(g)", "NonZero"),
    "the first row": ("y = Gather(g, i(0))", "Gather"),
    "the first two rows": ("h = Slice(g, I(0), I(2))  y = ReduceSum(h)", "Slice"),
    "as many columns as rows": ("s = Shape<end=1>(g)  h = Slice(g, I(0), s, I(1))  y = ReduceSum(h)", "Slice"),
    "the rows reversed": ("h = Slice(g, I(-1), I(-99), I(0), I(-1))  y = ScatterND(x, n, h)", "Slice"),
    "a softmax over the rows": ("h = Softmax<axis=0>(g)  y = ScatterND(x, n, h)", "Softmax"),
    "a running sum over the rows": ("h = CumSum(g, i(0))  y = ScatterND(x, n, h)", "CumSum"),
    "rows times rows": ("t = Transpose(g)  y = MatMul(t, g)", "MatMul"),
    "a weight for each row": ("h = Mul(g, W(5,1))  y = ScatterND(x, n, h)", "Mul"),
    "a literal number of rows": ("h = Reshape(g, I(5,4))  y = ScatterND(x, n, h)", "Reshape"),
    "another mask": ("o = Not(c)  q = NonZero(o)  m = Transpose(q)  y = ScatterND(x, m, g)", "ScatterND"),
}


@pytest.mark.parametrize("body", COMPILED.values(), ids=COMPILED)
def test_rows_that_stay_apart_are_compiled(body, tmp_path):
    assert_same(graph_of((1, 5, 4), f"{ROWS}  {body}"), tmp_path / "out.onnx", agents=24)


@pytest.mark.parametrize(("body", "op"), REFUSED.values(), ids=REFUSED)
def test_what_depends_on_the_selection_is_refused_with_the_way_out(body, op, tmp_path):
    with pytest.raises(CompileError, match=rf"- {op}, node .*boolean mask.*torch\.where"):
        adapt_graph(graph_of((1, 5, 4), f"{ROWS}  {body}"), tmp_path / "out.onnx")
