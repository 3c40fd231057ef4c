"""The sizes of the spec, the policy and the Unity agent, where they differ."""

import pytest

from mlagents_bridge import BridgeError, adapt
from tests.agents import assets as a
from tests.models import mlp

OBSERVABLES = "m_ObservableAttributeHandling: 1"
JOINED = {"inputs": {"obs": {"from": ["obs_0", "obs_1"]}}}


@pytest.fixture
def adapted(tmp_path):
    def run(policy, spec, *parts):
        report = adapt(policy, tmp_path / "out.onnx", spec, agent=a.save(tmp_path, "Robot.prefab", *parts))
        return [each["shape"] for each in report.sensors], [x.code for x in report.findings if x.level == "warning"]

    return run


def script(folder, code):
    a.save(folder, "Robot.cs", f"class Robot : Agent {{ void Awake() {{ {code} }} }}", header="")
    return a.script(13, 10, a.guid_of("Robot.cs"))


@pytest.mark.parametrize(("actions", "words"), [({"continuous": 0, "branches": (2, 3)}, "branches"), ({}, "2 cont")])
def test_an_agent_whose_sensors_are_in_doubt_still_shows_its_actions(adapted, actions, words):
    with pytest.raises(BridgeError, match=words):
        adapted(mlp(4, 3), "continuous.yaml", a.agent(more=OBSERVABLES, **actions))


def test_actions_that_code_may_change_get_a_warning(adapted, tmp_path):
    parts = a.agent(continuous=0, branches=(2, 3)), script(tmp_path, "p.BrainParameters.ActionSpec = spec;")
    assert "agent-incomplete" in adapted(mlp(4, 3, "Tanh"), None, *parts)[1]


@pytest.mark.parametrize("more", ["", OBSERVABLES])
@pytest.mark.parametrize("inputs", [{}, JOINED])
def test_sensors_in_another_order_are_refused_and_the_way_out_works(adapted, inputs, more):
    parts = a.agent(size=6, more=more), a.vector(20, 10, "Goal", 3)
    with pytest.raises(BridgeError, match=r"sensors: \[\[3\], \[6\]\]"):
        adapted(mlp(9), {"agent": {"sensors": [[6], [3]]}, **inputs}, *parts)
    spec = {"agent": {"sensors": [[3], [6]]}, "inputs": {"obs": {"from": ["obs_1", "obs_0"]}}}
    assert adapted(mlp(9), spec, *parts) == ([[3], [6]], [])


def test_branches_in_another_order_are_refused(adapted):
    with pytest.raises(BridgeError, match="would mean other actions"):
        adapted(mlp(4, 5), {"agent": {"branches": [3, 2]}}, a.agent(continuous=0, branches=(2, 3)))


def test_a_spec_may_add_what_the_prefab_cannot_show(adapted):
    spec = {"agent": {"sensors": [[3], [4]]}}
    assert adapted(mlp(7), spec, a.agent(more=OBSERVABLES)) == ([[3], [4]], [])
    assert adapted(mlp(7), None, a.agent(more=OBSERVABLES)) == ([[7]], ["incomplete", "agent-incomplete"])


def test_a_spec_may_state_a_size_that_a_script_sets(adapted, tmp_path):
    parts = a.agent(), script(tmp_path, "p.BrainParameters.VectorObservationSize = 7;")
    assert adapted(mlp(7), {"agent": {"sensors": [[7]], "continuous": 2}}, *parts) == ([[7]], [])
    assert adapted(mlp(7), None, *parts) == ([[7]], ["incomplete", "agent-incomplete"])
