"""`adapt` as a library: its report, its warnings, and what it leaves alone."""

import copy
import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from mlagents_bridge import BridgeError, Spec, adapt, check
from mlagents_bridge.pipeline import adapting
from tests.compiler.test_memory import COUNTER
from tests.models import echo, mlp, parse

CONTINUOUS = {"actions": {"continuous": {"from": "action"}}}
CAMERA = """(float[N,3,4,4] obs) => (float[N,2] action) {
    s = Div(obs, k)  c = Conv(s, w)  action = Flatten(c) }"""


def codes(tmp_path, policy, spec, **options):
    return {finding.code for finding in adapt(policy, tmp_path / "out.onnx", spec, **options).findings}


def test_the_report_gives_the_wiring_the_sizes_and_what_was_dropped(tmp_path):
    policy = parse(
        """(float[N,5] obs, float[N,1] spare) => (float[N,2] mu, float[N,3] scores, float[N,1] value) {
            mu = MatMul(obs, a)  scores = MatMul(obs, b)  value = Relu(spare) }""",
        a=(5, 2), b=(5, 3),
    )  # fmt: skip
    spec = {
        "agent": {"sensors": [[2], [3]]},
        "inputs": {"obs": {"from": ["obs_1", "obs_0"], "then": ["tanh"]}},
        "actions": {"continuous": {"from": "mu"}, "discrete": {"from": "scores", "kind": "logits"}},
    }
    report = adapt(policy, tmp_path / "out.onnx", spec)
    assert report.inputs == {"obs": "obs_1 + obs_0 -> tanh"}
    assert ([sensor["shape"] for sensor in report.sensors], report.continuous, report.branches) == ([[2], [3]], 2, (3,))
    assert (report.dropped_inputs, list(report.dropped_outputs)) == (("spare",), ["value"])
    assert json.loads(json.dumps(report.to_dict())) == report.to_dict()
    assert check(tmp_path / "out.onnx").findings == ()


def test_a_spec_is_a_path_a_name_a_dictionary_or_a_spec(tmp_path):
    (tmp_path / "mine.yaml").write_text("actions:\n  continuous:\n    then: [{clip: [-1, 1]}]\n")
    written = {"actions": {"continuous": {"then": [{"clip": [-1, 1]}]}}}
    results = set()
    for spec in (tmp_path / "mine.yaml", "continuous", "continuous.yaml", written, Spec.load(written)):
        adapt(mlp(), tmp_path / "out.onnx", spec)
        results.add((tmp_path / "out.onnx").read_bytes())
    assert len(results) == 1


def test_nothing_is_printed_and_no_argument_changes(tmp_path, capfd):
    policy, spec = mlp(), copy.deepcopy(CONTINUOUS)
    state = np.random.get_state()[1].copy()
    adapt(policy, tmp_path / "out.onnx", spec)
    assert (policy, spec) == (mlp(), CONTINUOUS)
    assert (np.random.get_state()[1] == state).all()
    assert capfd.readouterr() == ("", "")


def test_no_name_path_or_trace_of_the_source_is_carried_over(tmp_path):
    policy = mlp()
    policy.doc_string = policy.graph.doc_string = policy.graph.name = "C:/Users/private/train.py"
    for node in policy.graph.node:
        node.name = node.doc_string = f"private {node.output[0]}"
    onnx.helper.set_model_props(policy, {"run": "private"})
    adapt(policy, tmp_path / "private.onnx", CONTINUOUS)
    assert b"private" not in (tmp_path / "private.onnx").read_bytes()


def test_arguments_win_over_the_spec(tmp_path):
    spec = {"target": "barracuda", "actions": {"sample": True, "continuous": {"from": "action", "std": 1}}}
    report = adapt(mlp(), tmp_path / "out.onnx", spec, target="4.0", sample=False)
    assert (report.target, report.samples) == ("sentis", False)
    labels = {entry.key: entry.value for entry in onnx.load(tmp_path / "out.onnx").metadata_props}
    assert labels["mlagents_bridge.target"] == "sentis"


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"agent": {"sensors": [[7]]}, **CONTINUOUS}, r"7 .* 4"),
        ({"agent": {"continuous": 3}, **CONTINUOUS}, r"3"),
        ({"actions": {"continuous": {"from": "actoin"}}}, r'"actoin".*"action"'),
    ],
)
def test_a_spec_that_contradicts_the_policy_is_refused(tmp_path, spec, words):
    with pytest.raises(BridgeError, match=words):
        adapt(mlp(), tmp_path / "out.onnx", spec)
    assert list(tmp_path.iterdir()) == []


def test_memory_that_is_never_cleared_gets_a_warning(tmp_path):
    spec = {"agent": {"sensors": [[2]]}, "inputs": {"obs": "obs_0[0:1]"}, "memory": {"before": "after"}, **CONTINUOUS}
    assert "memory-leak" in codes(tmp_path, parse(COUNTER), spec)
    assert "memory-leak" not in codes(tmp_path, parse(COUNTER), {**spec, "episode_start": "obs_0[1:2]"})


@pytest.mark.parametrize(("then", "warns"), [([], True), ([{"scale": 255}], False)])
def test_pixels_that_are_divided_by_255_again_get_a_warning(tmp_path, then, warns):
    policy = parse(CAMERA, k=np.float32([255]), w=(2, 3, 4, 4))
    spec = {"agent": {"sensors": [[3, 4, 4]]}, "inputs": {"obs": {"from": "obs_0", "then": then}}, **CONTINUOUS}
    assert ("pixels-unscaled" in codes(tmp_path, policy, spec)) == warns


def test_an_unread_sensor_is_noted_and_still_declared(tmp_path):
    assert "sensor-unread" in codes(
        tmp_path, mlp(), {"agent": {"sensors": [[9], [4]]}, "inputs": {"obs": "obs_1"}, **CONTINUOUS}
    )
    assert [port.name for port in onnx.load(tmp_path / "out.onnx").graph.input] == ["obs_0", "obs_1"]


def test_a_unity_project_picks_the_target_and_keeps_its_meta_file(tmp_path):
    for folder in ("Assets", "Packages", "ProjectSettings"):
        (tmp_path / folder).mkdir()
    (tmp_path / "Packages/manifest.json").write_text('{"dependencies": {"com.unity.ml-agents": "2.0.1"}}')
    out, meta = tmp_path / "Assets/Ball.onnx", tmp_path / "Assets/Ball.onnx.meta"
    meta.write_text("guid: 1")
    assert adapt(mlp(), out, CONTINUOUS).target == "barracuda"
    stated = adapt(mlp(), out, CONTINUOUS, target="sentis")
    assert [finding.code for finding in stated.findings if finding.level == "warning"] == ["project-target"]
    assert (meta.read_text(), sorted(path.name for path in out.parent.iterdir())) == ("guid: 1", [out.name, meta.name])


def test_an_output_of_another_name_gets_a_warning_and_never_replaces_another_kind_of_file(tmp_path):
    for _ in range(2):
        assert "not-named-onnx" in [finding.code for finding in adapt(mlp(), tmp_path / "out", CONTINUOUS).findings]
    (tmp_path / "Ball.prefab").write_text("%YAML 1.1")
    with pytest.raises(BridgeError, match="something other than a model"):
        adapt(mlp(), tmp_path / "Ball.prefab", CONTINUOUS)
    assert (tmp_path / "Ball.prefab").read_text() == "%YAML 1.1"


@pytest.mark.parametrize("adapted_before", [False, True])
def test_the_proof_plays_the_bytes_that_are_written(tmp_path, monkeypatch, adapted_before):
    source = Path(__file__).parents[2] / "examples" / "ppo.onnx"
    if adapted_before:
        source = adapt(source, tmp_path / "first.onnx").out
    real = adapting.serialize

    def with_the_weights_negated(model):
        proto = onnx.ModelProto.FromString(real(model))
        largest = max(proto.graph.initializer, key=lambda tensor: len(tensor.raw_data))
        largest.raw_data = (-onnx.numpy_helper.to_array(largest)).tobytes()
        return proto.SerializeToString()

    monkeypatch.setattr(adapting, "serialize", with_the_weights_negated)
    with pytest.raises(BridgeError, match="does not act like the source"):
        adapt(source, tmp_path / "out.onnx")
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("sensors", [None, [[2]]])
@pytest.mark.parametrize("name", ["obs_10000", "obs_999999", "obs_1000000"])
def test_a_sensor_that_the_agent_lacks_is_refused_whatever_its_number(tmp_path, name, sensors):
    with pytest.raises(BridgeError) as refusal:
        adapt(echo(2), tmp_path / "out.onnx", {"agent": {"sensors": sensors, "continuous": 2}, "inputs": {"obs": name}})
    assert refusal.value.code == "bad-spec" and "obs_" in refusal.value.problem


def test_findings_and_refusals_keep_their_place_and_fix(tmp_path):
    (finding,) = [
        one for one in adapt(echo(2), tmp_path / "out.bin", "continuous").findings if one.code == "not-named-onnx"
    ]
    assert (finding.to_dict()["place"], finding.to_dict()["fix"]) == ("out.bin", "Rename the file.")
    assert finding.message.startswith("out.bin: ") and finding.message.endswith(" Rename the file.")
    (tmp_path / "ball.yaml").write_text("version: 1\ninputs: {obs: obs_1}\nagent: {sensors: [[2]]}")
    with pytest.raises(BridgeError) as refusal:
        adapt(echo(2), tmp_path / "out.onnx", tmp_path / "ball.yaml")
    assert refusal.value.place == "ball.yaml:2" and "agent.sensors" in refusal.value.fix
    assert str(refusal.value) == f"ball.yaml:2: {refusal.value.problem} {refusal.value.fix}"
