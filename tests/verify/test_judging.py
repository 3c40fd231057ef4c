import numpy as np
import pytest

from mlagents_bridge.verify.judging import allowed_errors


def test_an_action_is_judged_by_its_own_size_or_its_usual_one():
    actions = np.array([[1000, 0.5], [0, 0], [-1000, 0.1], [1000, 0.2], [1e6, 3]])
    want = np.array([[0.1, 1e-4]] * 4 + [[100, 3e-4]])
    assert allowed_errors(actions) == pytest.approx(want)
    assert allowed_errors(actions[:, None], 1e-2) == pytest.approx(100 * want[:, None])


def test_actions_that_are_all_small_are_judged_more_closely():
    assert allowed_errors(np.full((4, 2), 1e-3)) == pytest.approx(1e-5)
    assert allowed_errors(np.zeros((4, 2))) == pytest.approx(1e-6)
