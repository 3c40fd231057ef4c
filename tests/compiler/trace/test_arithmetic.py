"""Python's operators on traced values and on constants."""

import numpy as np
import pytest

from mlagents_bridge.compiler.trace.values import Constant, Trace, Traced
from mlagents_bridge.errors import LimitError
from tests.compiler.harness import adapt_graph, graph_of


def observed():
    return Trace().input("Input", "x", (1, 3))


@pytest.mark.parametrize("two", [2, 2.0, np.float32(2), np.full(3, 2.0), Constant.of([2, 2, 2])], ids=repr)
def test_a_constant_may_stand_on_either_side(two):
    x = observed()
    made = [x + two, two + x, x - two, two - x, x * two, two * x, x / two, two / x]
    assert all(isinstance(y, Traced) and y.shape == (1, 3) for y in made)
    nodes = [x.trace.nodes(y)[0] for y in made]
    written = [(node.op, *(i.item() if isinstance(i, np.ndarray) else "x" for i in node.inputs)) for node in nodes]
    assert written == [
        ("Add", "x", 2), ("Add", "x", 2), ("Sub", "x", 2), ("Sub", 2, "x"),
        ("Mul", "x", 2), ("Mul", "x", 2), ("Div", "x", 2), ("Div", 2, "x"),
    ]  # fmt: skip


def test_minus_and_abs_make_their_nodes():
    x = observed()
    assert [x.trace.nodes(y)[0].op for y in (-x, abs(x))] == ["Neg", "Abs"]


def test_an_operator_on_constants_keeps_the_size_limit(tmp_path):
    body = "a = Expand(f(1), I(1e4,1))  b = Transpose(a)  c = Sum(a, b)  d = ReduceMax(c)  y = Add(x, d)"
    with pytest.raises(LimitError, match='Sum, node "c"'):
        adapt_graph(graph_of((1, 6), body), tmp_path / "out.onnx")
