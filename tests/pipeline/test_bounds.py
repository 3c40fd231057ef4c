"""A warning about the action bounds needs evidence, and its advice gives the right model."""

import re
import shutil

import numpy as np
import pytest
import yaml

from mlagents_bridge import Spec, adapt
from mlagents_bridge.spec.paths import shipped_specs
from tests.models import parse, run

UNIT_CLIP = [{"clip": [-1, 1]}]
ENDINGS = {
    "none": "action = Identity(x)",
    "tanh": "action = Tanh(x)",
    "twice tanh": "t = Tanh(x)  action = Add(t, t)",
}


def export(ending="none", weight="weight"):
    text = f"(float[N,2] obs) => (float[N,2] action) {{ x = MatMul(obs, {weight})  {ENDINGS[ending]} }}"
    return parse(text, **{weight: np.eye(2, dtype="f4")})


def steps(then):
    return {"actions": {"continuous": {"then": then}}}


def warnings(policy, out, spec):
    return [finding for finding in adapt(policy, out, spec).findings if finding.level == "warning"]


def advised_spec(finding):
    return yaml.safe_load(re.search("`(actions: .*)`", finding.fix)[1])


@pytest.mark.parametrize(
    ("policy", "spec", "expected"),
    [
        (export(), "continuous", ["clip-changes-actions"]),
        (export(), steps(UNIT_CLIP), []),
        (export(), steps([{"clip": [-0.01, 0.01]}]), []),
        (export(), steps([]), []),
        (export(weight="action_net"), "continuous", []),
        (export(weight="action_net"), steps([]), ["missing-bounds"]),
        (export(weight="action_net"), steps([{"clip": [-2, 2]}]), []),
        (export("tanh", weight="action_net"), steps([]), []),
        (export("tanh"), "continuous", []),
        (export("twice tanh"), "continuous", ["narrower-clip"]),
        (export("twice tanh", weight="action_net"), "continuous", ["narrower-clip"]),
        (export("twice tanh"), steps(UNIT_CLIP), ["narrower-clip"]),
        (export("twice tanh"), steps([{"clip": [-1.5, 1.5]}]), []),
        (export("twice tanh"), steps([{"scale": 0.5}, *UNIT_CLIP]), []),
    ],
)
def test_what_the_graph_shows(tmp_path, policy, spec, expected):
    assert [finding.code for finding in warnings(policy, tmp_path / "out.onnx", spec)] == expected


def test_an_unchanged_copy_of_the_shipped_spec_is_still_not_the_users_own(tmp_path):
    copy, out = shutil.copy(shipped_specs()["continuous"], tmp_path / "mine.yaml"), tmp_path / "out.onnx"
    (finding,) = warnings(export(), out, Spec.load(copy))
    assert warnings(export(), out, advised_spec(finding)) == []


@pytest.mark.parametrize(
    ("policy", "spec", "words"),
    [
        (export(), steps([]), "did not clip or scale"),
        (export("twice tanh"), steps([]), "the network's own, -2..2"),
        (export(weight="action_net"), "continuous", "were -1..1"),
        (export(), steps(UNIT_CLIP), None),
    ],
)
def test_the_report_says_which_bounds_it_assumed(tmp_path, policy, spec, words):
    findings = adapt(policy, tmp_path / "out.onnx", spec).findings
    bounds = [one.message for one in findings if one.code == "not-in-graph" and "normalise" not in one.message]
    assert [words in line for line in bounds] == [True] * bool(words)


def isaac_run(folder, settings, place="params"):
    for name in ("exported", place):
        (folder / name).mkdir(exist_ok=True, parents=True)
    (folder / place / "agent.yaml").write_text(settings)
    (folder / "exported/policy.onnx").write_bytes(export().SerializeToString())
    return folder / "exported/policy.onnx"


@pytest.mark.parametrize("place", ["params", "exported", "exported/params"])
@pytest.mark.parametrize(
    ("settings", "spec", "actions"),
    [
        ("clip_actions: null", "continuous", [0.5, -300]),
        ("clip_actions: 100.0", steps(UNIT_CLIP), [0.5, -100]),
        ("clip_actions: 2", steps([]), [0.5, -2]),
        ("params: {env: {clip_actions: 3.0}}", "continuous", [1.5, -3]),
        ("params: {env: {clip_actions: 3.0}, config: {clip_actions: false}}", steps([]), [0.5, -3]),
    ],
)
def test_the_settings_of_the_run_give_the_right_spec(tmp_path, place, settings, spec, actions):
    policy, out = isaac_run(tmp_path, settings, place), tmp_path / "out.onnx"
    (finding,) = warnings(policy, out, spec)
    assert finding.place.startswith("agent.yaml: ")
    assert warnings(policy, out, advised_spec(finding)) == []
    assert run(out, obs_0=[[0.5, -300]])["continuous_actions"].tolist() == [actions]


@pytest.mark.parametrize(
    ("settings", "spec"),
    [
        ("clip_actions: 1.0", "continuous"),
        ("params: {env: {clip_actions: 1.0}}", "continuous"),
        ("clip_actions: 1000.0", steps([{"scale": 0.25}])),
        ("clip_actions: null", steps([{"clip": [-3, 3]}])),
        ("clip_actions: {a: [", steps([])),
        ("clip_actions: true", steps([])),
    ],
)
def test_settings_that_contradict_nothing_draw_no_warning(tmp_path, settings, spec):
    assert warnings(isaac_run(tmp_path, settings), tmp_path / "out.onnx", spec) == []
