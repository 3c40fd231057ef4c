"""`check` against what Unity's engines really did, engine by engine."""

import json
from pathlib import Path

import pytest

from mlagents_bridge import check
from mlagents_bridge.lint.verdict import ModelFaults, check_model
from mlagents_bridge.spec.model import Agent
from tests.acceptance.recorded import FAMILIES, probes, wrappers

# Their only fault is when the episode ends, and the same file passes in other recordings.
EPISODE_END = {"x_memory_after_done", "variant_memory_done_alone"}
# Relu of -inf: the graph is a plain Relu, and only its input is at fault.
CANNOT_BE_FLAGGED = {"relu_neg_inf"}
# Recordings that ran with no exception and were compared with nothing, since the agent does not fit the model.
MISFITS = {"x_obs_too_large", "x_branch_size"}
# Nearly every wrapper has these, so they must not count as finding the fault that was recorded.
COMMON = {"memory-leak", "noise-biased", "deterministic-missing"}


def levels(faults, engine, without=()):
    return {fault.effect.level for fault in faults if engine in fault.engines and fault.code not in without} - {"note"}


@pytest.mark.parametrize("family", FAMILIES)
def test_wrappers(shared, family):
    records, missed, false_errors = list(wrappers(shared, family)), [], []
    for record in records:
        faults = ModelFaults(record.path, record.agent)
        common = COMMON - {"deterministic-missing"} if "no_deterministic" in record.name else COMMON
        for engine, outcome in record.outcomes.items():
            findings = faults.verdict(family, [engine]).findings
            said = {finding.level for finding in findings if finding.code not in common} - {"note"}
            if outcome != "worked" and not said and record.name not in EPISODE_END:
                missed.append((record.name, engine))
            if outcome != "failed" and "error" in said and record.name not in MISFITS:
                false_errors.append((record.name, engine))
    assert len(records) >= 100
    assert (missed, false_errors) == ([], [])


@pytest.mark.parametrize("family", FAMILIES)
def test_wrappers_that_worked_get_no_error_without_their_agent(shared, family):
    working = [record for record in wrappers(shared, family) if set(record.outcomes.values()) == {"worked"}]
    assert working
    assert [record.name for record in working if not check_model(record.path, None, family).ok] == []


def test_probes(shared):
    """A probe is not in ML-Agents' form, so only the rules about engines count."""
    failing, working, missed, false_errors, false_warnings = [], [], [], [], []
    for record in (record for family in FAMILIES for record in probes(shared, family)):
        faults = ModelFaults(record.path).engine
        for engine, outcome in record.outcomes.items():
            said = levels(faults, engine)
            {"failed": failing, "worked": working}.get(outcome, []).append(record.name)
            if outcome == "failed" and not said:
                missed.append(record.name)
            elif outcome != "failed" and "error" in said:
                false_errors.append((record.name, engine))
            elif outcome == "worked" and said:
                false_warnings.append((record.name, engine))
    assert (set(missed), false_errors) == (CANNOT_BE_FLAGGED, [])
    page = (Path(__file__).parents[2] / "docs" / "verification.md").read_text(encoding="utf-8")
    assert f"| {len(failing) - len(missed)} of {len(failing)} |" in page
    assert f"| {len(false_warnings)} of {len(working)} ({len(false_warnings) / len(working):.1%}) |" in page


def prefab_models(shared):
    for source in sorted(shared.glob("prefabs/*/source.json")):
        for behavior in json.loads(source.read_text(encoding="utf-8"))["behaviors"]:
            if behavior["model"]:
                sensors = tuple(tuple(observation["shape"]) for observation in behavior["observations"])
                yield (
                    source.parent / behavior["model"],
                    Agent(sensors, behavior["continuous"], tuple(behavior["branches"])),
                )


@pytest.mark.parametrize("target", [None, "any", *FAMILIES])
def test_prefab_models_get_no_error(shared, target):
    models = list(prefab_models(shared))
    assert {path for path, _ in models} == set(shared.glob("prefabs/*/*.onnx"))
    for path, agent in models:
        for report in (check_model(path, None, target), check_model(path, agent, target)):
            assert report.ok, (path.name, report)
            assert not {"not-run", "not-checked"} & {finding.code for finding in report.findings}


def test_prefab_models_fit_the_agents_that_are_read_from_their_prefabs(shared):
    for path in sorted(shared.glob("prefabs/*/source.json")):
        source = json.loads(path.read_text(encoding="utf-8"))
        for behavior in (each for each in source["behaviors"] if each["model"]):
            model, agent = path.with_name(behavior["model"]), path.with_name(source["entry"])
            report = check(model, agent=agent, behavior=behavior["behavior"])
            assert report.ok and "agent-misfit" not in {finding.code for finding in report.findings}, model
