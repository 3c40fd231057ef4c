"""The report as a whole: levels, wording, side files, and files that are not sound."""

import contextlib
import re

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper

from mlagents_bridge.errors import BridgeError, ModelError
from mlagents_bridge.lint.verdict import check_model
from tests.lint.models import build, policy

ERF = ("Tanh(sums)", "Erf(sums)")


def found(report):
    return [(finding.level, finding.code) for finding in report.findings]


@pytest.mark.parametrize(
    ("target", "levels"),
    [
        (None, ["warning"]),
        ("any", ["error"]),
        ("barracuda", ["error"]),
        ("2.0.1", ["error"]),
        ("2.3", []),
        ("sentis", []),
    ],
)
def test_what_fails_on_one_engine_is_an_error_only_if_that_engine_was_asked_for(target, levels):
    assert found(check_model(policy(*ERF), None, target)) == [(level, "operator-missing") for level in levels]


def test_faults_that_leave_no_engine_are_errors_with_no_target():
    proto = policy("Tanh(sums)", "Softsign(sums)", version_number=np.array([3]))
    assert set(found(check_model(proto))) == {("error", "operator-missing"), ("error", "constant-type")}


@pytest.mark.parametrize(("recorded", "expected"), [("sentis", []), ("any", ["error"]), ("nonsense", ["warning"])])
def test_a_model_is_held_to_the_target_that_it_records(recorded, expected):
    proto = policy(*ERF)
    proto.metadata_props.add(key="mlagents_bridge.target", value=recorded)
    assert [level for level, _ in found(check_model(proto))] == expected


def test_a_finding_names_the_node_the_engines_the_effect_and_the_fix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(policy(*ERF), "my ball.onnx")
    report = check_model("my ball.onnx", None, "barracuda")
    assert report.findings[0].message.split("\n") == [
        'Erf node "hidden": these engines have no Erf.',
        "Engines: Barracuda 2.0 (ML-Agents 2.0).",
        "In Play mode: the file does not import, so the agent has no model that it can run.",
        'Fix: Run `mla-adapt "my ball.onnx" fixed.onnx --target barracuda`.',
    ]
    assert report.findings[0].place == 'Erf node "hidden"'
    assert report.findings[0].fix == 'Run `mla-adapt "my ball.onnx" fixed.onnx --target barracuda`.'
    assert report.to_dict()["engines"] == ["Barracuda 2.0", "Barracuda 3.0"]


def test_a_plain_export_keeps_every_finding_and_each_has_the_one_fix():
    report = check_model(build("y = LpNormalization(x)"))
    assert {code for _, code in found(report)} == {
        "not-adapted",
        "constant-missing",
        "input-unknown",
        "action-missing",
        "operator-missing",
    }
    assert all("`mla-adapt MODEL fixed.onnx`" in finding.fix for finding in report.findings)


def test_a_model_with_ml_agents_constants_is_not_taken_for_a_plain_export():
    report = check_model(build("y = Relu(x)", outputs="y version_number", version_number=[3]))
    assert {code for _, code in found(report)} == {"constant-missing", "input-unknown", "action-missing"}


@pytest.mark.parametrize("proto", [build("y = LpNormalization(x)"), policy(*ERF)], ids=["errors", "softened"])
def test_a_message_starts_with_its_place_and_ends_with_its_fix(proto):
    findings = check_model(proto).findings
    assert findings
    for finding in findings:
        assert finding.place and finding.message.startswith(f"{finding.place}: ")
        assert finding.fix and finding.message.endswith(f"\nFix: {finding.fix}")


def test_repeats_are_folded():
    body = "t0 = Erf(x) " + " ".join(f"t{i + 1} = Erf(t{i})" for i in range(2000))
    (message,) = [f.message for f in check_model(build(body, outputs="t2000")).findings if f.code == "operator-missing"]
    assert message.startswith('Erf node "t0", Erf node "t1", Erf node "t2" and 1998 more:')


def test_names_stay_plain_text():
    proto = policy(*ERF)
    proto.graph.node[3].name = "\x1b[2J{repair}\nFix: x"
    assert check_model(proto).findings[0].message.startswith(r'Erf node "\x1b[2J{repair}\nFix: x":')


def test_the_model_is_left_unchanged():
    proto = policy()
    before = proto.SerializeToString()
    assert check_model(proto).ok
    assert proto.SerializeToString() == before


def test_a_file_that_is_not_onnx_is_refused(tmp_path):
    (tmp_path / "a.onnx").write_text("policy: none")
    with pytest.raises(ModelError):
        check_model(tmp_path / "a.onnx")


@pytest.fixture
def split(tmp_path):
    proto = build("t = Gemm(x, w4x300, w300) u = Tanh(t) y = Gemm(u, w300x2, w2)")
    onnx.save(proto, str(tmp_path / "a.onnx"), save_as_external_data=True, location="a.data")
    return tmp_path / "a.onnx"


def about_side_files(path, target):
    return [f.level for f in check_model(path, None, target).findings if f.code == "weights-external"]


def test_a_side_file_fails_on_barracuda_alone(split):
    assert (about_side_files(split, "barracuda"), about_side_files(split, "sentis")) == (["error"], ["note"])


def test_a_missing_side_file_is_a_finding(split):
    (split.parent / "a.data").unlink()
    assert about_side_files(split, "sentis") == ["error"]


def test_a_side_file_out_of_order_fails_on_sentis(split):
    proto = onnx.load(str(split), load_external_data=False)
    proto.graph.initializer.sort(key=lambda tensor: tensor.name)
    split.write_bytes(proto.SerializeToString())
    assert "error" in about_side_files(split, "sentis")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("big = Expand(sums, i100000_100000_1_3) hidden = ReduceMax<axes=[0,1], keepdims=0>(big)", "too large"),
        ("k = ArgMax<axis=1>(sums) q = Div(k, k) u = Cast<to=1>(q) hidden = Add(sums, u)", "by zero"),
        ("k = NonZero(sums) hidden = Cast<to=1>(k)", "not known beforehand"),
        ("hidden = Gather<axis=1>(sums, i0_1_9)", "onnxruntime"),
    ],
)
def test_a_model_that_is_unsafe_to_run_is_not_run_and_the_report_says_so(change, reason):
    report = check_model(policy("hidden = Tanh(sums)", change))
    assert [reason in finding.message for finding in report.findings if finding.code == "not-run"] == [True]


def test_a_node_that_a_rule_cannot_read_is_reported():
    report = check_model(build('y = LeakyRelu<alpha="steep">(x)'))
    assert ("warning", "not-checked") in found(report)


@pytest.mark.parametrize(
    "body",
    ["y = Conv<strides=[0,0]>(x, w1x2x2x2)", "y = Conv(x, w1x2x2x2x2)", "y, t = Split<axis=3, num_outputs=3>(x)"],
)
def test_a_node_that_could_crash_onnx_itself_is_reported(body):
    assert ("warning", "graph-invalid") in found(check_model(build(body, "float[n,2,5,6] x", opset=18)))


NUMBERS = st.sampled_from([0, 1, -1, 2, 7, 2**31, 2**62, -(2**63)])
OPERATORS = st.sampled_from(sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}))


def spoil(data, graph):
    node = data.draw(st.sampled_from(list(graph.node)))
    kind = data.draw(st.integers(0, 4))
    if kind == 0:
        node.op_type = data.draw(OPERATORS)
    elif kind == 1:
        names = ["", *(name for other in graph.node for name in (*other.input, *other.output))]
        node.input[:] = data.draw(st.lists(st.sampled_from(names), max_size=4))
    elif kind == 2:
        name = data.draw(st.sampled_from(["axis", "axes", "starts", "strides", "perm", "to", "transB"]))
        node.attribute.append(helper.make_attribute(name, data.draw(NUMBERS | st.lists(NUMBERS, min_size=1))))
    elif kind == 3:
        data.draw(st.sampled_from(list(graph.initializer))).dims[:] = data.draw(st.lists(NUMBERS, max_size=3))
    else:
        data.draw(st.sampled_from(list(graph.input))).type.tensor_type.shape.dim[-1].dim_value = data.draw(NUMBERS)


@given(st.data())
def test_a_damaged_model_gets_a_report_or_a_refusal(data):
    proto = policy()
    for _ in range(data.draw(st.integers(1, 4))):
        spoil(data, proto.graph)
    with contextlib.suppress(BridgeError):
        assert all(
            re.fullmatch(r"[a-z-]+", finding.code) and finding.message for finding in check_model(proto).findings
        )
