"""What ML-Agents' own models become."""

import numpy as np
import onnx
from onnx import numpy_helper

from mlagents_bridge import adapt
from tests.models import operators


def largest_weight(path):
    graph = onnx.load(path).graph
    weights = {node.input[1] for node in graph.node if node.op_type == "Gemm"}
    return max(np.abs(numpy_helper.to_array(tensor)).max() for tensor in graph.initializer if tensor.name in weights)


def test_walker_keeps_the_range_of_its_weights(shared, tmp_path):
    (original,) = shared.glob("prefabs/*/Walker.onnx")
    adapt(original, tmp_path / "out.onnx")
    assert largest_weight(tmp_path / "out.onnx") == largest_weight(original)


def test_sorter_needs_no_gather_and_does_not_grow(shared, tmp_path):
    (original,) = shared.glob("prefabs/*/Sorter.onnx")
    adapt(original, tmp_path / "out.onnx", target="sentis")
    assert "Gather" not in operators(tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").stat().st_size < 1.01 * original.stat().st_size
