import math

import pytest

from mlagents_bridge import BridgeError
from mlagents_bridge.playing.scores import EpisodeCounter


def test_a_quick_agent_does_not_crowd_out_a_slow_one():
    counter = EpisodeCounter(2, 100, None)
    for _ in range(5):
        counter.asked(1, 1.0)
        counter.asked(2, 0.5)
        counter.ended(2)
        assert not counter.complete
    counter.ended(1)
    assert counter.complete
    assert counter.report().to_dict() == {
        "ok": True,
        "findings": [],
        "mean": 2.75,
        "std": 2.25,
        "returns": [5.0, 0.5],
        "lengths": [5, 1],
    }


def test_an_agent_that_never_ends_is_counted_in_stretches():
    counter = EpisodeCounter(2, 3, None)
    for reward in (0, 1, 1, 1, 2, 2, 2):
        assert not counter.complete
        counter.asked(1, reward)
    report = counter.report()
    assert counter.complete and (report.returns, report.lengths) == ((3, 6), (3, 3))
    assert [finding.code for finding in report.findings] == ["episode-cut"]


def test_an_end_without_a_decision_is_no_episode():
    counter = EpisodeCounter(1, 3, None)
    counter.ended(1)
    assert not counter.complete


def test_a_nan_reward_is_refused():
    with pytest.raises(BridgeError, match="reward of nan"):
        EpisodeCounter(1, 3, None).asked(1, math.nan)
