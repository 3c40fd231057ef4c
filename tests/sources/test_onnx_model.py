"""Statistics that lie beside an export."""

import numpy as np
import onnx
import pytest
from onnx import helper

from mlagents_bridge import Spec
from mlagents_bridge.sources.reading import read_source
from tests.sources.playing import said
from tests.sources.test_gym_wrapper import linear_policy
from tests.spec.saved_statistics import statistics


def warning(folder, size=2, saved=None, spec=None, normalizes=False):
    model = linear_policy({"obs": (size,)})[0]
    if normalizes:
        for node in model.graph.node:
            node.input[:] = ["centred" if name == "obs" else name for name in node.input]
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(size, "f4"), "mean"))
        model.graph.node.insert(0, helper.make_node("Sub", ["obs", "mean"], ["centred"]))
    onnx.save(model, folder / "model.onnx")
    (folder / "vecnormalize.pkl").write_bytes(saved or statistics())
    return said(read_source(folder / "model.onnx", Spec.load(spec or {})), "warning", "not-normalized")


def test_unused_statistics_get_a_warning_whose_step_ends_it(tmp_path):
    step = warning(tmp_path).rpartition("in a spec: ")[2]
    assert "vecnormalize.pkl" in step
    (tmp_path / "spec.yaml").write_text(f"inputs:\n  obs: {{from: obs_0, then: [{step}]}}")
    assert not warning(tmp_path, spec=tmp_path / "spec.yaml")


@pytest.mark.parametrize(
    "change", [{"size": 3}, {"normalizes": True}, {"saved": statistics(norm_obs=False)}, {"saved": b"not a pickle"}]
)
def test_statistics_that_show_nothing_get_none(tmp_path, change):
    assert not warning(tmp_path, **change)
