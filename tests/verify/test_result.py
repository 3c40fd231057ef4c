import subprocess
import sys

import onnx
import pytest

from mlagents_bridge.graph.model import Model
from mlagents_bridge.spec.model import Agent
from mlagents_bridge.unity.engines import whitelist
from mlagents_bridge.verify.forms import FORMS
from mlagents_bridge.verify.result import check_result
from tests.lint.models import build, listed, policy

AGENT = Agent(((4,),), 2, (3, 2))
SENSORS = Agent(((4,), (2, 5, 6), (3, 4)), 4, ())


def said(proto, agent=AGENT, target="any"):
    return "\n".join(f"{found.code}: {found.message}" for found in check_result(Model.of(proto), agent, target))


def around(body):
    """A continuous model whose action is `y`, four columns wide, made from a vector, an image or a buffer."""
    return build(
        f"{body} continuous_actions = Max(y, y) deterministic_continuous_actions = Min(y, y)"
        " version_number = Identity(three)",
        "float[n,4] obs_0, float[n,2,5,6] obs_1, float[n,3,4] obs_2",
        "float[n,4] continuous_actions, float[n,4] deterministic_continuous_actions, float[1] version_number,"
        "float[1] memory_size, float[1] continuous_action_output_shape",
        9,
        "mlagents_bridge",
        three=[3],
        twice=[1, 1, 2, 2],
        deeper=[1, 2, 1, 1],
        uneven=[1, 1, 1, 1.5],
        memory_size=[0],
        continuous_action_output_shape=[4],
    )


def flat(size):
    return f" r = Reshape(t, im1_{size}) y = Gemm<transB=1>(r, w4x{size}, w4d)"


EMBEDDING = "c = Clip<min=0.0, max=4.0>(obs_0) f = Reshape(c, im1) i = Cast<to=7>(f) t = Gather(w5x3, i)" + flat(12)
GOOD = [
    EMBEDDING,
    "t = Conv<group=2, pads=[1,1,0,0]>(obs_1, w2x1x2x2, w2)" + flat(60),
    "t = Conv<dilations=[2,2]>(obs_1, w1x2x2x2, w1)" + flat(12),
    "t = Upsample(obs_1, twice)" + flat(240),
    't = Pad<mode="reflect", pads=[0,0,1,0,0,0,0,1]>(obs_1)' + flat(84),
    "t = Gemm<transB=1>(obs_0, w600x4, w600) u = Elu<alpha=0.5>(t) y = Gemm<transB=1, alpha=1.0>(u, w4x600, w4)",
    "s = ReduceSum<axes=[1]>(obs_0) y = Sub(s, obs_0)",
    "s = ReduceMax<axes=[1], keepdims=1>(obs_0) y = Sub(s, w1x4)",
    "s = Sigmoid(obs_0) y = Mul(obs_0, s)",
    "s = Sigmoid(obs_0) g = Max(s, s) y = Mul(f2, g)",
    "t = Clip<min=-99.0, max=20.0>(obs_0) y = Softplus(t)",
    "t = Gather<axis=1>(obs_0, i3_0_1_1) y = Softmax(t)",
    "r = Reshape(obs_0, im1_2) t = Gemm<transB=1>(r, w2x2, w2) y = Reshape(t, im1_4)",
    "a = Reshape(obs_0, im1_2_2) t = MatMul(a, a) y = Reshape(t, im1_4)",
    "t = Conv<pads=[1,1,0,0], strides=[2,2]>(obs_1, w3x2x3x3, w3)" + flat(18),
    "t = MaxPool<kernel_shape=[2,2], strides=[2,2]>(obs_1)" + flat(12),
    "u = Mul(obs_1, w1x2x1x1) t = Concat<axis=1>(u, obs_1)" + flat(120),
]


@pytest.mark.parametrize("body", GOOD)
def test_core_forms_pass(body):
    proto = around(body)
    onnx.checker.check_model(proto, full_check=True)
    assert said(proto, SENSORS) == ""


SENTIS_ONLY = [
    "y = Erf(obs_0)",
    "t = Conv<strides=[2,1]>(obs_1, w1x2x1x1, w1)" + flat(18),
    "t = Conv<group=2>(obs_1, w4x1x1x1, w4)" + flat(120),
    "t = Conv<group=2, pads=[1,0,0,1]>(obs_1, w2x1x2x2, w2)" + flat(60),
    't = Upsample<mode="linear">(obs_1, twice)' + flat(240),
]


@pytest.mark.parametrize("body", SENTIS_ONLY)
def test_a_form_for_sentis_is_refused_for_other_targets(body):
    assert said(around(body), SENSORS, "sentis") == ""
    for target in ("any", "barracuda"):
        assert "only the target sentis may have" in said(around(body), SENSORS, target)


BAD = [
    ("y = Erf(obs_0)", "result-operator"),
    ("y = Identity(obs_0)", "does not use this operator"),
    ("y = Gemm(obs_0, w4x4, w4)", "transB must be 1"),
    ("y = Gemm<transB=1>(obs_0, w4x4)", "3 operands"),
    ("y = Gemm<transB=1>(obs_0, w4x4, w1x4)", "the bias [M]"),
    ("y = Gemm<transB=1>(obs_0, w4x5, w4)", "[M, K]"),
    ("y = Gemm<transB=1, alpha=2.0>(obs_0, w4x4, w4)", 'must not set "alpha"'),
    ("y = Gemm<transB=1>(obs_0, w4x4, obs_0)", "must be an initializer"),
    ("y = Add(obs_0, i1)", "must be float32"),
    ("y = Add(obs_0, w3x4)", "a constant must be"),
    ("t = Add(obs_1, w1x1x1x6)" + flat(60), "a constant must be"),
    ("t = Slice<axes=[1], starts=[0], ends=[2]>(obs_0) y = Add(obs_0, t)", "one shape"),
    ("r = Reshape(obs_0, im1_1) y = Add(obs_0, r)", "one shape"),
    ("t = Add(w1x4, f1) y = Min(obs_0, t)", "one operand must be computed"),
    ("t = Tanh(w1x4) y = Min(obs_0, t)", "must be computed at run time"),
    ("t = Tanh(obs_2)" + flat(12), "must have rank 2 or 4"),
    ("y = LeakyRelu<alpha=2.0>(obs_0)", "0..1"),
    ("y = Clip<max=1.0>(obs_0)", "both bounds"),
    ("y = Softplus(obs_0)", "must read a Clip"),
    ("t = Clip<min=0.0, max=100.0>(obs_0) y = Softplus(t)", "must read a Clip"),
    ("g = Greater(obs_0, f0) y = Where(g, obs_0, f1)", "compare with 0.5"),
    ("g = Greater(obs_0, f0p5) y = Mul(g, obs_0)", "must be float32"),
    ("y = Where(obs_0, obs_0, f1)", "must come from Greater"),
    ("s = ReduceSum<axes=[1]>(obs_0) g = Greater(s, f0p5) y = Where(g, obs_0, f1)", "full shape"),
    ("y = Slice<axes=[0], starts=[0], ends=[4]>(obs_0)", "axes must be [1]"),
    ("y = Slice<axes=[1], starts=[2], ends=[2]>(obs_0)", "non-empty"),
    ("y = Gather(obs_0, i0_1_2_3)", "axis must be 1"),
    ("y = Gather<axis=1>(obs_0, i0_1_2_m1)", "counted from 0"),
    ("y = Concat<axis=1>(obs_0, w1x2)", "must be computed at run time"),
    ("y = Concat<axis=0>(obs_0, obs_0)", "axis must be 1"),
    ("y = Concat<axis=1>(obs_0, obs_1)", "axis 1 alone"),
    ("s = ReduceSum<axes=[1], keepdims=0>(obs_0) y = Sub(obs_0, s)", "keepdims=1"),
    ("y = Softmax<axis=0>(obs_0)", "axis must be 1"),
    ("a = ArgMax(obs_0) y = Add(obs_0, a)", "axis=1"),
    ("a = ArgMax<axis=1>(obs_0) y = Add(obs_0, a)", "must be float32"),
    ("y = Reshape(obs_0, i1_4)", "-1, then literal sizes"),
    ("y = Reshape(obs_0, im1_3)", "whole number of rows"),
    ("y = Reshape(obs_0, im1)", "rank 2, 3 or 4"),
    ("a = Reshape(obs_0, im1_4_1) t = MatMul(obs_2, a)" + flat(3), "from a Reshape"),
    ("a = Reshape(obs_0, im1_4_1) t = MatMul(a, a)" + flat(4), "[N, i, k]"),
    ("a = Reshape(obs_1, im1_2_5_6) t = Transpose<perm=[0,2,3,1]>(a)" + flat(60), "[0, 2, 1] or [0, 2, 1, 3]"),
    ("t = Transpose<perm=[0,2,1,3]>(obs_1)" + flat(60), "between two Reshapes"),
    ("a = Reshape(obs_1, im1_2_5_6) b = Transpose<perm=[0,2,1,3]>(a) t = Abs(b)" + flat(60), "between two Reshapes"),
    (
        "a = Reshape(obs_0, im1_2_2) b = Transpose<perm=[0,2,1]>(a) c = Reshape(b, im1_2_2) t = MatMul(a, c)" + flat(4),
        "no other node may read",
    ),
    ("t = MaxPool<kernel_shape=[1,1], strides=[2,1]>(obs_1)" + flat(36), "strides must be equal"),
    ("t = Conv<dilations=[3,3], pads=[1,1,1,1]>(obs_1, w1x2x3x3, w1)" + flat(2), "unpadded input"),
    ("t = Conv<pads=[0,2,0,2], strides=[8,8]>(obs_1, w1x2x1x1, w1)" + flat(2), "a stride past the input's width"),
    ("t = Upsample(obs_1, deeper)" + flat(120), "only the height and the width"),
    ("t = Upsample(obs_1, uneven)" + flat(90), "whole numbers"),
    ("t = Pad<pads=[0,1,0,0,0,0,0,0]>(obs_1)" + flat(90), "only the height and the width"),
    ('t = Pad<mode="edge", pads=[0,0,1,0,0,0,0,0]>(obs_1)' + flat(72), "a left or a right pad"),
    ('t = Pad<mode="reflect", pads=[0,0,0,6,0,0,0,0]>(obs_1)' + flat(120), "smaller than the image"),
    (EMBEDDING.replace("max=4.0", "max=5.0"), "within the table"),
    (EMBEDDING.replace("Clip<min=0.0, max=4.0>", "Abs"), "through a Clip"),
    ("t = Cast<to=7>(obs_0) y = Abs(t)", "indices of a Gather"),
    ('t = Conv<auto_pad="SAME_UPPER">(obs_1, w1x2x1x1, w1)' + flat(30), 'must not set "auto_pad"'),
    ("t = Conv(obs_1, w1x3x1x1, w1)" + flat(30), "[M, C / group, h, w]"),
    ("t = Conv<kernel_shape=[2,2]>(obs_1, w1x2x1x1, w1)" + flat(30), "that of the weight"),
    ("t = Conv<pads=[1,1,1,1]>(obs_1, w1x2x7x7, w1)" + flat(2), "unpadded input"),
    ("t = Conv<pads=[0,1,0,0], strides=[3,3]>(obs_1, w1x2x5x5, w1)" + flat(1), "no left pad"),
    ("t = MaxPool<kernel_shape=[2,3]>(obs_1)" + flat(32), "square"),
    ("t = MaxPool<kernel_shape=[2,2], pads=[1,0,0,0]>(obs_1)" + flat(50), "top pad"),
    ("t = AveragePool<kernel_shape=[2,2], count_include_pad=1>(obs_1)" + flat(40), "count_include_pad"),
    ("s = Sigmoid(obs_0) y = Mul(f2, s)", "result-guard"),
    ("s = Sigmoid(obs_0) t = Mul(obs_0, s) y = Add(t, s)", "result-guard"),
    ("t = Div(obs_0, f2) y = Erf(t)", "result-guard"),
    ("t = Mul(obs_0, f2) y = Gemm<transB=1>(t, w4x4, w4)", "result-guard"),
    ("t = Reshape(obs_0, im1_2) y = Reshape(t, im1_4)", "result-guard"),
    ("t = Tanh(obs_0) y = Relu(obs_0)", "is dead"),
    ("y = Relu(t) t = Tanh(obs_0)", "nothing before it makes"),
    ("y = Tanh(obs_0) y = Relu(obs_0)", "reuses a name"),
    ("y = Min(obs_0, memory_size)", "reads the output"),
    ("at = Add(obs_0, f1) cat = Tanh(at) y = Relu(cat)", "clashes"),
    ("y = Reshape(obs_0, im1_2)", "computed as float32 [agents*2, 2]"),
]


@pytest.mark.parametrize(("body", "expected"), BAD)
def test_a_node_outside_the_core_is_named(body, expected):
    assert expected in said(around(body), SENSORS)


@pytest.mark.parametrize("target", ["any", "barracuda", "sentis"])
def test_a_whole_policy_passes(target):
    assert said(policy(), target=target) == ""


@pytest.mark.parametrize(
    ("proto", "expected"),
    [
        (policy(producer="pytorch"), "producer name"),
        (policy(w2=listed("w2", onnx.TensorProto.FLOAT, [1, 2])), "raw_data"),
        (policy("obs_0,", "obs_0, float[2] w2,", "(obs_0, float[2] w2,", "(obs_0,"), "also declared as an input"),
        (policy("obs_0", "obs"), "The inputs are"),
        (policy("float[n,4] obs_0", "double[n,4] obs_0"), '"obs_0" must be declared as float32'),
        (policy("[n,4] obs_0", "[1,4] obs_0"), '"obs_0" must be declared'),
        (policy("[n,4] obs_0", "[m,4] obs_0"), "one name"),
        (policy("[n,1,3] recurrent_in", "[n,3] recurrent_in"), '"recurrent_in" must be declared'),
        (policy("int64[n,2] discrete_actions,", ""), "The outputs are"),
        (policy("Min(mean, mean)", "Max(mean, mean)"), "reduce to one node"),
        (policy("ArgMax<axis=1>(again)", "ArgMax<axis=1>(move)"), "reduce to one node"),
        (policy("Max(mean, mean)", "Tanh(mean)"), "must end in Max"),
        (policy("Max(mean, mean)", "Identity(w2)"), "not computed by a node of the core"),
        (policy("(first, second)", "(second, first)"), "chooses among [2, 3]"),
        (policy("hidden, im1_1_3", "hidden, im1_3"), '"recurrent_out" is computed as'),
        (policy("float[1] version_number", "float[2] version_number"), "declared as float32 [1]"),
        (policy(version_number=[2]), '"version_number" must be the float32 constant [3]'),
        (policy(memory_size=[0]), '"memory_size" must be'),
        (policy(discrete_action_output_shape=[[2, 3]]), '"discrete_action_output_shape" must be'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_contract_is_named(proto, expected):
    assert expected in said(proto)


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda proto: setattr(proto, "ir_version", 8), "IR version"),
        (lambda proto: setattr(proto.opset_import[0], "domain", "ai.onnx"), "opset 9"),
        (lambda proto: proto.metadata_props.append(proto.metadata_props[0]), "repeated"),
        (lambda proto: setattr(proto.graph.node[0], "doc_string", "a stack trace"), "no metadata"),
    ],
)
def test_the_file_itself_is_held_to_the_rules(spoil, expected):
    proto = policy()
    spoil(proto)
    assert expected in said(proto)


@pytest.mark.parametrize("agent", [Agent(((5,),), 2, (3, 2)), Agent(((4,),), 3, (3, 2)), Agent(((4,),), 2, (2, 3))])
def test_another_agent_does_not_fit(agent):
    assert "result-contract" in said(policy(), agent)


@pytest.mark.parametrize("target", ["any", "barracuda", "sentis"])
def test_a_buffer_is_transposed_for_barracuda_alone(target):
    transposed = around("t = Transpose<perm=[0,2,1]>(obs_2)" + flat(12))
    as_it_is = around("r = Reshape(obs_2, im1_12) y = Gemm<transB=1>(r, w4x12, w4)")
    assert (said(transposed, SENSORS, target) == "") == (target == "barracuda")
    assert (said(as_it_is, SENSORS, target) == "") == (target == "sentis")


@pytest.mark.parametrize(("first", "second"), ["tt", "tg", "gg"])
def test_a_transposed_buffer_has_one_reader_or_a_guard(first, second):
    body = "t = Transpose<perm=[0,2,1]>(obs_2) " + "g = Max(t, t) " * (second == "g")
    body += f"a = Reshape({first}, im1_12) b = Reshape({second}, im1_12) u = Mul(a, b) y = Gemm<transB=1>(u, w4x12, w4)"
    codes = {found.code for found in check_result(Model.of(around(body)), SENSORS, "barracuda")}
    assert codes == (set() if first == "g" else {"result-guard"})


def test_a_fault_has_its_node_as_its_place():
    (fault,) = check_result(Model.of(around("y = Gemm(obs_0, w4x4, w4)")), SENSORS, "any")
    assert fault.place == 'Gemm node "y"' and fault.message.startswith(fault.place)


def test_every_engine_imports_the_whole_core_except_erf():
    assert FORMS.keys() <= whitelist("sentis")
    assert FORMS.keys() - whitelist("any") == {"Erf"}


def test_it_imports_none_of_the_check_command():
    script = "import sys, mlagents_bridge.verify.result; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not [name for name in loaded if "bridge.lint" in name or "bridge.compiler" in name]
