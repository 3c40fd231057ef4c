"""Masks of -inf. Unity's engines differ from onnxruntime on them, so the result is played with those differences."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.compiler.harness import adapt_graph, graph_of
from tests.models import normal, operators, run

SHAPE = (1, 2, 3, 3)
MASKED = "c = Greater(x, f(1.1))  a = Where(c, x, f(-inf))"
ZERO_IF_INFINITE = "n = IsInf(m)  y = Where(n, f(0), m)"
BODIES = {
    "ReduceMax": f"m = ReduceMax(a, I(3))  {ZERO_IF_INFINITE}",
    "ReduceMin": f"b = Neg(a)  m = ReduceMin(b, I(3))  {ZERO_IF_INFINITE}",
    "TopK": f"m, j = TopK(a, I(1))  {ZERO_IF_INFINITE}",
    "MaxPool": f"m = MaxPool<kernel_shape=[2,2]>(a)  {ZERO_IF_INFINITE}",
    "Softmax": "s = Softmax(a)  n = IsNaN(s)  y = Where(n, f(0), s)",
    "QuantizeLinear": "y = QuantizeLinear(a, f(0.037))",
    "Relu": "m = ReduceMax(a, I(3))  y = Relu(m)",
    "infinity equals itself": "m = ReduceMax(a, I(3))  y = Equal(a, m)",
    "NaN is not less": "r = Sqrt(x)  y = Less(r, f(0.5))",
    "NaN is not at least": "r = Relu(x)  q = Div(r, r)  y = GreaterOrEqual(q, f(0.5))",
    "NaN is not equal": "r = Log(x)  y = Equal(r, f(0))",
}


def as_the_engines_compute(path):
    """A maximum or minimum stops at the largest float, and Relu is (x + |x|) / 2."""
    model, largest, nodes = onnx.load(path), float(np.finfo("f4").max), []
    model.graph.initializer.append(numpy_helper.from_array(np.array(0.5, "f4"), "half"))
    for node in model.graph.node:
        out, inner = node.output[0], f"{node.output[0]}/inner"
        if node.op_type in ("ReduceMax", "ReduceMin", "MaxPool"):
            node.output[0] = inner
            nodes += [node, helper.make_node("Clip", [inner], [out], min=-largest, max=largest)]
        elif node.op_type == "Relu":
            nodes.append(helper.make_node("Abs", node.input, [inner]))
            nodes.append(helper.make_node("Add", [node.input[0], inner], [f"{out}/sum"]))
            nodes.append(helper.make_node("Mul", [f"{out}/sum", "half"], [out]))
        else:
            nodes.append(node)
    graph = helper.make_graph(nodes, "engine", model.graph.input, model.graph.output, model.graph.initializer)
    return helper.make_model(graph, ir_version=model.ir_version, opset_imports=model.opset_import)


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_infinities_and_nans_act_as_in_the_source(body, tmp_path):
    source, images = graph_of(SHAPE, f"{MASKED}  {body}"), normal(12, *SHAPE[1:])
    adapt_graph(source, tmp_path / "out.onnx")
    want = np.stack([run(source, x=image[None])["out"].ravel() for image in images])
    got = run(as_the_engines_compute(tmp_path / "out.onnx"), obs_0=images)["continuous_actions"]
    np.testing.assert_allclose(got, want, atol=1e-5)


def test_a_policy_without_them_keeps_the_plain_forms(tmp_path):
    adapt_graph(graph_of((1, 6), "r = Relu(x)  y = ReduceMax(r, I(1))"), tmp_path / "out.onnx")
    assert operators(tmp_path / "out.onnx") == ["Relu", "ReduceMax", "Max", "Min"]
