"""A model that the first release wrote must open, whole, in every later one."""

import shutil
from pathlib import Path

import numpy as np
import onnx

from mlagents_bridge import adapt, check
from mlagents_bridge.cli import main
from tests.models import normal, operators, play, run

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


def test_a_buffer_with_two_readers_is_flagged_and_the_fix_mends_it(tmp_path, monkeypatch):
    """The first release wrote this model, which Barracuda computes wrongly before 3.0."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(FIXTURES / "padding_mask.onnx", "old.onnx")
    assert check("old.onnx", target="2.3").findings == ()
    (finding,) = check("old.onnx").findings
    assert (finding.level, finding.code) == ("error", "fusion")
    assert main(finding.fix.split("`")[1].split()[1:]) == 0
    assert check("fixed.onnx").findings == ()
    assert operators("fixed.onnx")[:2] == ["Transpose", "Max"]
    old, new = (run(name, obs_0=normal(5, 3, 4))["continuous_actions"] for name in ("old.onnx", "fixed.onnx"))
    np.testing.assert_allclose(new, old, atol=1e-6)
