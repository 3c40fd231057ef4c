"""How often an agent decides, and whether that is the model's rate."""

import json
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlagents_bridge import adapt, check
from mlagents_bridge.agents.assets.pace import project_pace
from mlagents_bridge.agents.reading import read_behaviors
from mlagents_bridge.cli import main
from mlagents_bridge.unity.description import Joint
from mlagents_bridge.unity.timing import Timing, timing_for
from tests.agents.assets import HEADER, agent, guid_of, instance, save, script
from tests.models import mlp
from tests.mutations import damaged
from tests.pipeline.test_description import robot

REQUESTER = "3a5c9d521e5ef4759a8246a07d52221e"
TICKS = "\n    m_Count: 1411199\n    m_Rate:\n      m_Denominator: 1\n      m_Numerator: 141120000"


def settings(timestep):
    return f"{HEADER}--- !u!5 &1\nTimeManager:\n  Fixed Timestep:{timestep}\n  Maximum Allowed Timestep: 0.33333334\n"


def project(root, period=5, timestep=" 0.02", *more, parts=None, encoding="utf-8", newline="\n"):
    if timestep is not None:
        (root / "ProjectSettings").mkdir(exist_ok=True)
        (root / "ProjectSettings/TimeManager.asset").write_text(settings(timestep), encoding, newline=newline)
    requester = script(20, 10, REQUESTER, f"DecisionPeriod: {period}") if period else ""
    return save(root / "Assets", "Ball.prefab", *(parts or [agent()]), requester, *more)


def about_the_rate(prefab, spec, policy=None):
    """What adapt says, which check must say too."""
    out = prefab.parent / "out.onnx"
    said = [
        [finding for finding in report.findings if "rate" in finding.code]
        for report in (adapt(policy or mlp(ending="Tanh"), out, spec, agent=prefab), check(out, agent=prefab))
    ]
    assert said[0] == said[1]
    return said[0]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
@pytest.mark.parametrize("timestep", [" 0.01", TICKS], ids=["seconds", "ticks"])
def test_agent_prints_the_rate(timestep, encoding, newline, tmp_path, capsys):
    prefab = str(project(tmp_path, 4, timestep, encoding=encoding, newline=newline))
    assert main(["agent", prefab]) == 0
    assert "  rate: 25 decisions a second (Fixed Timestep 0.01 and Decision Period 4)\n\n" in capsys.readouterr().out
    assert main(["agent", prefab, "--json"]) == 0
    (behavior,) = json.loads(capsys.readouterr().out)["behaviors"]
    assert behavior["decisions"] == [{"rate": 25, "timestep": 0.01, "period": 4, "certain": True}]


@pytest.mark.parametrize(
    ("period", "timestep", "words"),
    [
        (5, None, "assumed to be 0.02, because no Unity project"),
        (5, " 0", "assumed to be 0.02, because ProjectSettings/TimeManager.asset cannot be read"),
        (5, " 0.01\n=======\n  Fixed Timestep: 0.03", "cannot be read"),
        (None, " 0.02", "your code decides"),
    ],
)
def test_agent_says_what_it_does_not_know(period, timestep, words, tmp_path, capsys):
    assert main(["agent", str(project(tmp_path, period, timestep))]) == 0
    assert words in capsys.readouterr().out


@given(damaged(settings(TICKS).encode()))
def test_damaged_settings_give_a_timestep_that_unity_allows(data):
    with tempfile.TemporaryDirectory() as root:
        Path(root, "ProjectSettings").mkdir()
        Path(root, "ProjectSettings/TimeManager.asset").write_bytes(data)
        assert 0.0001 <= project_pace(Path(root, "Assets/Ball.prefab")).timestep <= 10


def test_a_scene_overrides_its_prefab(tmp_path):
    project(tmp_path)
    scene = save(tmp_path / "Assets", "Main.unity", instance(100, "Ball.prefab", [(20, "DecisionPeriod", 2)]))
    assert [read_behaviors(path)[0].pace.periods for path in (scene, tmp_path)] == [(2,), (2,)]
    assert about_the_rate(scene, {"rate": 25}) == []


def test_agents_that_differ_are_all_compared(tmp_path):
    project(tmp_path)
    both = instance(100, "Ball.prefab", [(20, "DecisionPeriod", 2)]), instance(200, "Ball.prefab")
    (finding,) = about_the_rate(save(tmp_path / "Assets", "Main.unity", *both), {"rate": 25})
    assert "some of the agents make 10 decisions a second" in finding.message


@pytest.mark.parametrize(
    ("rate", "joints", "mended"),
    [(50, (), ("0.02", "1")), (30, (), ("0.0166667", "2")), (50, (Joint("a"), Joint("b")), ("0.005", "4"))],
)
def test_another_rate_gets_a_warning_whose_settings_mend_it(rate, joints, mended, tmp_path):
    model = robot(tmp_path / "a.onnx", {"rate": rate, "actions": {"continuous": {}}}, joints)
    (finding,) = about_the_rate(project(tmp_path), None, model)
    assert (finding.level, finding.code) == ("warning", "decision-rate")
    assert f"needs {rate} decisions a second, but the agent makes 10" in finding.message
    timestep, period = re.findall(r"to ([0-9.]+) ", finding.fix)
    assert (timestep, period) == mended
    assert about_the_rate(project(tmp_path, period, f" {timestep}"), None, model) == []


@given(st.floats(0.01, 1000), st.floats(0.0005, 1), st.booleans())
def test_the_suggested_settings_give_the_rate_without_coarser_physics(rate, timestep, is_robot):
    timing = timing_for(rate, timestep, is_robot)
    assert Timing(float(f"{timing.timestep:.6g}"), timing.period).rate == pytest.approx(rate, rel=0.0051)
    assert timing.timestep <= 1.006 * (0.005 if is_robot else timestep)


def test_a_model_without_a_rate_gets_no_word(tmp_path):
    assert about_the_rate(project(tmp_path), None) == []


def test_without_a_requester_the_rate_is_only_assumed(tmp_path):
    (finding,) = about_the_rate(project(tmp_path, None), {"rate": 50})
    assert (finding.level, finding.code) == ("note", "assumed-rate")


@pytest.mark.parametrize(
    ("code", "level"),
    [
        ("Time.fixedDeltaTime = 0.004f;", "note"),
        ("GetComponent<DecisionRequester>().DecisionPeriod = 1;", "note"),
        ("if (Time.fixedDeltaTime == 1) t += Time.fixedDeltaTime; // Time.fixedDeltaTime = 1", "warning"),
    ],
)
def test_a_script_that_sets_the_rate_turns_the_warning_into_a_note(code, level, tmp_path):
    save(tmp_path / "Assets", "Setup.cs", f"class Setup : MonoBehaviour {{ void Awake() {{ {code}\n}} }}", header="")
    prefab = project(tmp_path, 5, " 0.02", script(30, 10, guid_of("Setup.cs")))
    assert [finding.level for finding in about_the_rate(prefab, {"rate": 50})] == [level]


def test_without_an_agent_the_report_gives_the_settings(tmp_path):
    report = adapt(mlp(ending="Tanh"), tmp_path / "a.onnx", {"rate": 25})
    assert "25 a second, as with Fixed Timestep 0.02 and Decision Period 2" in str(report)
