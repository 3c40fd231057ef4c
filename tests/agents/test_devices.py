"""An Inference Device gets a warning only where it is known to fail."""

import json

import pytest

from mlagents_bridge import adapt, check
from mlagents_bridge.unity.engines import engines_of_release, is_newer_than_played
from tests.agents.assets import agent, save
from tests.models import mlp, parse

ATTENTION = parse(
    """(float[N,16] obs) => (float[N,2] action) {
        x = Reshape(obs, shape)  t = Transpose<perm=[0,2,1]>(x)  s = MatMul(x, t)  f = Flatten(s)
        g = MatMul(f, w)  action = Tanh(g) }""",
    shape=[-1, 4, 4], w=(16, 2),
)  # fmt: skip
MLP = mlp(16, ending="Tanh")


def said(folder, policy, device, target=None, version=None):
    """What adapt says, which check must say too."""
    if version:
        (folder / "Game/Packages").mkdir(parents=True)
        manifest = {"dependencies": {"com.unity.ml-agents": version}}
        (folder / "Game/Packages/manifest.json").write_text(json.dumps(manifest))
    prefab = save(folder / "Game/Assets", "Ball.prefab", agent(size=16, more=f"m_InferenceDevice: {device}"))
    out, options = folder / "out.onnx", {"agent": prefab, "target": target}
    reports = adapt(policy, out, **options), check(out, **options)
    adapted, checked = ([x for x in report.findings if x.code == "inference-device"] for report in reports)
    assert adapted == checked
    return [f"{finding.level}: {finding.message}" for finding in adapted]


@pytest.mark.parametrize(
    ("policy", "device", "target", "version", "start"),
    [
        (ATTENTION, 3, None, "2.0.1", "warning: On ML-Agents 2.x, the agent's Inference Device is CPU."),
        (ATTENTION, 3, "barracuda", None, "warning: On ML-Agents 2.x"),
        (ATTENTION, 3, None, None, "warning: On ML-Agents 2.x"),
        (ATTENTION, 3, "4.0.1", None, "warning: From ML-Agents 3.0 on, the agent's Inference Device is Pixel Shader"),
        (MLP, 1, None, "3.0.0", "warning: From ML-Agents 3.0 on, the agent's Inference Device is Compute Shader"),
        (MLP, 1, "sentis", "4.1.0", "note: "),
        (MLP, 3, None, None, "note: From ML-Agents 3.0 on"),
    ],
)
def test_a_device_that_fails(tmp_path, policy, device, target, version, start):
    (message,) = said(tmp_path, policy, device, target, version)
    assert message.startswith(start) and message.endswith("to Default in Behavior Parameters.")


@pytest.mark.parametrize(
    ("policy", "device", "target", "version"),
    [
        (ATTENTION, 0, None, None),
        (ATTENTION, 2, None, "2.0.1"),
        (ATTENTION, 1, None, "2.3.0-exp.3"),
        (MLP, 3, None, "2.0.1"),
        (MLP, 2, None, "4.0.1"),
        (MLP, 1, "3.0.0-exp.1", None),
    ],
)
def test_a_device_that_is_not_known_to_fail(tmp_path, policy, device, target, version):
    assert said(tmp_path, policy, device, target, version) == []


def test_versions_that_were_not_played():
    versions = ["3.0.0", "4.0", "4.0.1", "4.0.3", "4.0.10", "4.1", "5"]
    assert list(filter(is_newer_than_played, versions)) == versions[3:]
    assert engines_of_release("2.0.2") == engines_of_release("barracuda")
