import pytest

from mlagents_bridge.errors import CompileError
from tests.compiler.harness import adapt_graph, assert_same, graph_of


def refusal(model, folder):
    with pytest.raises(CompileError) as caught:
        adapt_graph(model, folder / "out.onnx")
    assert not list(folder.iterdir())
    return str(caught.value)


def test_all_operators_in_the_way_are_listed_at_once_each_with_its_node(tmp_path):
    body = """
        first = Unique(x)  t = Tanh(first)  after = Unique(t)  mine = com.example.Special(x)
        n = ArgMax<axis=1, keepdims=0>(x)  cut = Slice(x, I(0), n, I(1))
        m = ReduceSum<keepdims=0>(x)  c = Greater(m, f(0))
        r = If(c) <then_branch = yes () => (float a) { a = RandomNormalLike(x) },
                   else_branch = no () => (float b) { b = MaxUnpool<kernel_shape=[2]>(x, n) }>
        y = Sum(after, mine, cut, r)"""
    model = graph_of((1, 6), body)
    model.opset_import.add(domain="com.example", version=1)
    message = refusal(model, tmp_path)
    listed = {line.split(":")[0] for line in message.splitlines() if line.startswith("- ")}
    assert listed == {
        '- Unique, node "first", "after"',
        '- Special, node "mine"',
        '- Slice, node "cut"',
        '- RandomNormalLike, node "a"',
        '- MaxUnpool, node "b"',
    }
    assert "Replace them in the policy" in message


def test_a_fused_operator_of_onnxruntime_points_to_the_original_file(tmp_path):
    model = graph_of((1, 6), "y = com.microsoft.QuickGelu(x)")
    model.opset_import.add(domain="com.microsoft", version=1)
    assert "before onnxruntime optimised" in refusal(model, tmp_path)


@pytest.mark.parametrize(
    "node", ["Conv<odd=1>(x, W(1,1,2,2))", "MaxPool<kernel_shape=[2,2], odd=1>(x)", "Relu<odd=1>(x)"]
)
def test_an_unknown_attribute_is_refused_by_name(tmp_path, node):
    assert "it has the attribute odd" in refusal(graph_of((1, 1, 3, 3), f"y = {node}"), tmp_path)


def test_a_loop_with_no_bound_is_refused(tmp_path):
    body = """m = ReduceSum<keepdims=0>(x)  go = Less(m, f(1))
        y = Loop(i(1e18), go, m) <body = trip (int64 n, bool c, float h) => (bool d, float g) {
            g = Add(h, f(0.2))  d = Less(g, f(1)) }>"""
    assert "Loop a fixed number of times" in refusal(graph_of((1, 6), body), tmp_path)


def test_an_unknown_operator_is_no_obstacle_on_constants_or_off_the_path(tmp_path):
    assert_same(graph_of((1, 6), "unused = Unique(x)  w = HannWindow(i(6))  y = Mul(x, w)"), tmp_path / "out.onnx")
