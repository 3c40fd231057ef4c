"""The proof must catch faults that were planted in an adapted model. `pytest -m slow -s` prints the counts."""

import itertools

import numpy as np
import pytest

from tests.verify.planting import POLICIES, harmful_faults


def planted(kind, out):
    for seed in itertools.count():
        random = np.random.default_rng(seed)
        for fault, is_caught in harmful_faults(random, *POLICIES[kind](random), out, tries=20):
            yield f"policy {seed}, {fault}", is_caught


@pytest.mark.parametrize("count", [4, pytest.param(250, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", POLICIES)
def test_the_proof_catches_planted_faults(tmp_path, kind, count):
    faults = itertools.islice(planted(kind, tmp_path / "out.onnx"), count)
    missed = [fault for fault, is_caught in faults if not is_caught]
    print(f"{kind}: {count - len(missed)} of {count} caught")
    assert len(missed) <= count // 100, missed
