import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlagents_bridge.playing.model_runner import AgentModel, ModelRunner
from tests.playing import models


@pytest.fixture(scope="module")
def counters(tmp_path_factory):
    folder = tmp_path_factory.mktemp("counters")
    return {flag: AgentModel(models.counter(folder / f"{flag}.onnx", flag), False) for flag in (False, True)}


def decide(runner, agents, ended=(), starting=()):
    flags = np.array([agent in starting for agent in agents], np.float32).reshape(-1, 1)
    return runner.decide(agents, [flags], np.ones((len(agents), 0)), ended).continuous.ravel().tolist()


@given(st.lists(st.lists(st.integers(0, 4), min_size=1, unique=True), max_size=12))
def test_memory_follows_each_agent_through_any_batches(counters, batches):
    runner, counts = ModelRunner(counters[False], 0), [0] * 5
    for agents in batches:
        for agent in agents:
            counts[agent] += 1
        assert decide(runner, agents) == [counts[agent] for agent in agents]


def test_a_decision_in_the_batch_of_the_episode_end_starts_clean(counters):
    runner = ModelRunner(counters[False], 0)
    decide(runner, [7, 8])
    assert decide(runner, [8, 7], ended=[7]) == [2, 1]
    assert not runner.findings


@pytest.mark.parametrize(("flagged", "first", "codes"), [(False, 2, ["memory-leak"]), (True, 1, [])])
def test_a_later_decision_gets_the_memory_that_unity_leaks(counters, flagged, first, codes):
    runner = ModelRunner(counters[flagged], 0)
    for _ in range(3):
        decide(runner, [7])
    assert decide(runner, [], ended=[7]) == []
    assert decide(runner, [7], starting=[7]) == [first]
    assert [finding.code for finding in runner.findings] == codes
