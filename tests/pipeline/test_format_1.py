"""A model that the first release wrote must open, whole, in every later one."""

from pathlib import Path

import numpy as np
import onnx

from mlagents_bridge import adapt, check
from tests.models import normal, play

FIXTURES = Path(__file__).parent / "fixtures"
OLD = FIXTURES / "format_1.onnx"
STEPS = [{"obs_0": normal(6, 4, seed=i), "obs_1": np.full((6, 1), i == 3)} for i in range(5)]


def test_it_passes_check():
    assert [finding for finding in check(OLD).findings if finding.level != "note"] == []


def test_it_adapts_again_with_the_same_actions_noise_and_memory(tmp_path):
    report = adapt(OLD, tmp_path / "out.onnx")
    assert (report.samples, report.continuous, report.branches) == (True, 2, (3, 2))
    assert "memory-leak" not in {finding.code for finding in report.findings}
    assert len(onnx.load(tmp_path / "out.onnx").graph.node) <= len(onnx.load(OLD).graph.node)
    for old, new in zip(play(OLD, STEPS), play(tmp_path / "out.onnx", STEPS), strict=True):
        for name in old:
            np.testing.assert_allclose(new[name], old[name], atol=1e-5)
