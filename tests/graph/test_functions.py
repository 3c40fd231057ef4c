import numpy as np
import onnx
import pytest
from onnx import helper

from mlagents_bridge.errors import LimitError, ModelError
from mlagents_bridge.graph.loading import prepare
from mlagents_bridge.graph.runtime import Session
from tests.graph.small_models import doubling_functions, function, parsed

X = np.array([[-2, 1, 4]], np.float32)
LEAKY = "Leaky <slope> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }"
PASS_SLOPE = "F <s> (a) => (b) { b = local.Leaky <slope: float = @s> (a) }"


def model_of(body, *functions):
    return parsed(f"g (float[1, 3] x) => (float[1, 3] y) {{ {body} }}" + "".join(functions))


def result_of(model):
    ready = prepare(model, "a.onnx")
    assert not ready.proto.functions
    onnx.checker.check_model(ready.proto)
    return Session(ready).run({"x": X})["y"][0].tolist()


@pytest.mark.parametrize(
    ("body", "functions", "expected"),
    [
        ("t = local.F(x) y = local.F(t)", ["F (a) => (b) { t = Neg(a) b = Add(t, t) }"], [-8, 4, 16]),
        ("y = local.Leaky <slope = 0.5> (x)", [LEAKY], [-1, 1, 4]),
        ("y = local.Leaky(x)", [LEAKY], [-0.02, 1, 4]),
        ("y = local.F <s = 0.25> (x)", [LEAKY, PASS_SLOPE], [-0.5, 1, 4]),
        ("y = local.F(x)", ["F (a, low) => (b) { b = Clip(a, low) }"], [-2, 1, 4]),
        ("y = local.F(x)", ["F (a) => (b, unused) { unused = Abs(a) b = Neg(unused) }"], [-2, -1, -4]),
        ("y = local.F(x)", ["F (a) => (a) { }"], [-2, 1, 4]),
        ("y = local.Relu(x)", ["Relu (y) => (x) { x = Neg(y) }"], [2, -1, -4]),
    ],
    ids=["twice", "attribute", "no attribute", "nested", "no input", "no output", "pass through", "borrowed names"],
)  # fmt: skip
def test_calls_are_written_out(body, functions, expected):
    assert result_of(model_of(body, *map(function, functions))) == pytest.approx(expected)


def test_a_default_attribute_is_used():
    model = model_of("y = local.Leaky(x)", function(LEAKY))
    model.functions[0].attribute_proto.append(helper.make_attribute("slope", 0.5))
    assert result_of(model) == [-1, 1, 4]


def test_subgraphs_inside_functions_are_renamed_and_may_call_others():
    choose = """F (a) => (b) {
        c = Constant <value = bool {1}> ()
        b = If(c) <then_branch = p () => (float[1, 3] t) { t = local.Leaky <slope = 0.5> (a) },
                   else_branch = q () => (float[1, 3] e) { e = Neg(a) }> }"""
    assert result_of(model_of("t = local.F(x) y = local.F(t)", function(choose), function(LEAKY))) == [-0.5, 1, 4]


def test_a_function_of_another_opset_is_kept_where_its_operators_are_the_same():
    model = model_of("y = local.F(x)", function("F (a) => (b) { t = Relu(a) b = Add(t, a) }", opset=11))
    assert result_of(model) == [-2, 2, 8]
    assert prepare(model, "a.onnx").opset == 15


def test_the_model_takes_a_function_s_opset_when_only_that_serves():
    mean = "F (a) => (b) { k = Constant <value = int64[1] {1}> () m = ReduceMean(a, k) b = Sub(a, m) }"
    model = model_of("t = local.F(x) y = Neg(t)", function(mean, opset=18))
    assert result_of(model) == [3, 0, -3]
    assert prepare(model, "a.onnx").opset == 18


def test_opsets_that_disagree_on_an_operator_are_refused():
    model = model_of("t = local.F(x) y = Softmax(t)", function("F (a) => (b) { b = Softmax <axis = 0> (a) }", opset=11))
    with pytest.raises(ModelError, match="Softmax from opset 11"):
        prepare(model, "a.onnx")


@pytest.mark.parametrize(
    ("functions", "cause"),
    [
        (["F (a) => (b) { b = local.F(a) }"], "calls itself"),
        (["F (a) => (b) { b = local.G(a) }", "G (a) => (b) { b = local.F(a) }"], "calls itself"),
        (["F (a) => (b) { b = Neg(a) }", "F (a) => (b) { b = Abs(a) }"], "defined twice"),
        (["F () => (b) { b = Neg(a) }"], "more inputs"),
        (["F (a) => (b) { b = Neg(x) }"], "nothing provides"),
    ],
)
def test_an_unsound_function_is_refused(functions, cause):
    with pytest.raises(ModelError, match=cause):
        prepare(model_of("y = local.F(x)", *map(function, functions)), "a.onnx")


def test_expansion_is_limited():
    assert len(prepare(doubling_functions(8), "a.onnx").proto.graph.node) == 256
    with pytest.raises(LimitError, match="nodes"):
        prepare(doubling_functions(30), "a.onnx")
    with pytest.raises(LimitError, match="nested"):
        prepare(doubling_functions(60), "a.onnx")
