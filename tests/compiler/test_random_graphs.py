"""Random graphs over the supported operators, in opsets 7 to 23.

For 5,000 fresh ones: `pytest tests/compiler/test_random_graphs.py --hypothesis-profile long`. A failure prints a seed,
from which `random_graph` makes the same graph again.
"""

from random import Random

from hypothesis import given
from hypothesis import strategies as st
from onnx import helper

from tests.compiler.harness import assert_same
from tests.compiler.random_builder import Builder, RejectedError
from tests.compiler.random_moves import MOVES


def random_graph(seed):
    """A model from x to out, as `harness.graph_of` makes them."""
    random = Random(seed)
    b = Builder(random)
    for _ in range(random.randint(2, 16)):
        x = b.floats[-1] if random.random() < 0.8 else random.choice(b.floats)
        try:
            y = random.choice(MOVES)(b, x)
        except RejectedError:
            continue
        b.floats.append(y if b.values[y].ndim else b.add("Reshape", y, b.constant([1])))
    ends = [b.add("Reshape", y, b.constant([1, -1])) for y in dict.fromkeys([b.floats[-1], random.choice(b.floats)])]
    return b.model([*b.nodes, helper.make_node("Concat", ends, ["out"], axis=1)], ["x"], "out")


@given(st.integers(0, 2**32))
def test_a_random_graph_keeps_its_results_and_the_core_forms(tmp_path_factory, seed):
    assert_same(random_graph(seed), tmp_path_factory.getbasetemp() / "graph.onnx")
