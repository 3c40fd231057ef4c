"""The notes on a result that costs much more than its source, or than a result for Sentis would."""

import pytest

from mlagents_bridge import adapt
from tests.compiler.harness import graph_of
from tests.models import mlp

GROUPED = "a = Conv(x, W(64,4,1,1)) r = Relu(a) wide = Conv<group=32>(r, W(64,2,3,3)) y = GlobalMaxPool(wide)"
GELU = "a = Gemm(x, W(6,32)) g = Gelu(a) y = Gemm(g, W(32,2))"


def notes(tmp_path, shape, body, target, opset=18):
    spec = {"agent": {"sensors": [shape]}, "inputs": {"x": "obs_0"}, "actions": {"continuous": {"from": "out"}}}
    report = adapt(graph_of((1, *shape), body, opset), tmp_path / "out.onnx", spec, target=target)
    return [found for found in report.findings if found.code in ("result-costly", "cheaper-on-sentis")]


def test_the_layer_that_grows_is_named_although_another_is_larger(tmp_path):
    body = GROUPED.replace("y = GlobalMaxPool(wide)", "m = GlobalMaxPool(wide) f = Flatten(m) y = Gemm(f, W(64,40))")
    size, arithmetic = notes(tmp_path, [4, 8, 8], body, "barracuda")
    assert "times as large" in size.message and "times as much arithmetic" in arithmetic.message
    assert size.place == arithmetic.place == 'Conv, node "wide"'
    assert size.level == arithmetic.level == "note"


@pytest.mark.parametrize(
    ("shape", "body", "form"), [([4, 8, 8], GROUPED, "faster and smaller, because"), ([6], GELU, "lacks Erf")]
)
def test_only_the_target_any_is_told_of_sentis(tmp_path, shape, body, form):
    assert form in notes(tmp_path, shape, body, "any", 20)[-1].message
    assert "cheaper-on-sentis" not in [found.code for found in notes(tmp_path, shape, body, "barracuda", 20)]
    assert notes(tmp_path, shape, body, "sentis", 20) == []


@pytest.mark.parametrize(
    ("shape", "body"),
    [
        ([6], "y = Softsign(x)"),  # many times its source, which is next to nothing
        ([600], "a = Gemm(x, W(600,600)) b = Gemm(a, W(600,2)) y = Erf(b)"),  # the Erf is a tiny part
        ([6400], 'r = Reshape(x, I(80,80)) p = Einsum<equation="ik,jk->ij">(r, r) y = ReduceMean(p)'),
    ],
)
def test_a_small_or_a_fair_cost_gets_no_note(tmp_path, shape, body):
    assert notes(tmp_path, shape, body, "any") == []


def test_a_plain_policy_that_samples_gets_no_note(tmp_path):
    spec = {"actions": {"continuous": {"from": "action", "std": 0.5}}}
    assert {found.code for found in adapt(mlp(), tmp_path / "out.onnx", spec, sample=True).findings} == {"not-in-graph"}
