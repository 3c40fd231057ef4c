from hypothesis import given
from hypothesis import strategies as st

from tests.compiler.harness import assert_same
from tests.compiler.random_graphs import random_graph


@given(st.randoms(use_true_random=True))
def test_a_random_graph_keeps_its_results_and_the_core_forms(tmp_path_factory, random):
    assert_same(random_graph(random), tmp_path_factory.getbasetemp() / "graph.onnx")
