"""One row for each way to get ML-Agents' contract wrong, as a change to a policy that is right."""

import numpy as np
import pytest

from mlagents_bridge.lint.verdict import ModelFaults, check_model
from mlagents_bridge.spec.model import Agent
from tests.lint.models import BARRACUDA, EVERY, SENTIS, build, engines, policy

AGENT = Agent(((4,),), 2, (3, 2))
FROM_2_1, FROM_2_3 = "s2 i2 i4", "b3 s1 s2 i2 i4"
END = "    recurrent_out = "


def with_input(declaration):
    return policy("float[n,4] obs_0,", f"float[n,4] obs_0, {declaration},")


def acting(node):
    return policy("Max(mean, mean)", node)


def with_image(shape, body="t = Relu(obs_1)"):
    return policy(
        "float[n,4] obs_0,",
        f"float[n,4] obs_0, float{shape} obs_1,",
        END,
        f"{body} {END}",
        "float[1] memory_size",
        "float[1] memory_size, float[1] t",
    )


def old(action="action", is_continuous=1, size=2, memory=0, inputs="float[n,4] vector_observation"):
    """A model of ML-Agents 1.x."""
    constants = {"version_number": [2], "memory_size": [memory]}
    if action == "action":
        constants |= {"is_continuous_control": [is_continuous], "action_output_shape": [size]}
    else:
        constants[f"{action[:-1]}_output_shape"] = [size]
    body = f"{action} = Gemm(vector_observation, w4x{size}, w{size})"
    return build(body, inputs, " ".join([action, *constants]), 9, **constants)


def sensors(*shapes):
    return Agent(sensors=shapes)


HWC = "u = Transpose<perm=[0,3,1,2]>(obs_1) t = Conv(u, w1x3x2x2, w1)"

# The code, the engines on which it is an error, those on which it is a warning, the model, and the agent.
FAULTS = [
    ("constant-missing", EVERY, "", policy(version_number=None)),
    ("constant-missing", EVERY, "", policy("float[1] version_number,", "")),
    ("constant-missing", "b2 b3 s1", FROM_2_1, policy(memory_size=None)),
    ("constant-missing", EVERY, "", policy(discrete_action_output_shape=None)),
    ("constant-computed", BARRACUDA, "", policy(END, "version_number = Add(f1, f2) " + END, version_number=None)),
    ("constant-computed", "b2 b3 s1", "", policy(END, "memory_size = ReduceMax(obs_0) " + END, memory_size=None)),
    ("constant-type", SENTIS, "", policy(version_number=np.array([3]))),
    ("constant-type", SENTIS, "", old()),
    ("version", EVERY, "", policy(version_number=[4])),
    ("version", EVERY, "", policy(version_number=[np.nan])),
    ("version", EVERY, "", old(memory=8)),
    ("input-unknown", EVERY, "", policy("obs_0", "observation")),
    ("input-unknown", EVERY, "", policy("obs_0", "vector_observation")),
    ("input-unknown", EVERY, "", policy(version_number=[2])),
    ("input-retired", SENTIS, "", with_input("float[1] sequence_length")),
    ("input-retired", SENTIS, BARRACUDA, with_input("float[1] batch_size")),
    ("input-retired", SENTIS, BARRACUDA, with_input("float[n,3] prev_action"), AGENT),
    ("input-type", SENTIS, "", with_input("int64[n,1] obs_1")),
    ("input-shape", EVERY, "", policy("[n,4] obs_0", "[4] obs_0")),
    ("input-shape", EVERY, "", policy("[n,4] obs_0", "[n,k] obs_0")),
    ("input-shape", "", EVERY, with_input("float[n,k] epsilon")),
    ("sensor-missing", EVERY, "", with_input("float[n,1] obs_1"), AGENT),
    ("sensor-ignored", "", EVERY, policy(), sensors((4,), (2,))),
    ("sensor-ignored", "", EVERY, policy("obs_0", "obs_1")),
    ("sensor-ignored", "", EVERY, old(), sensors((4,), (3, 8, 8))),
    ("sensor-shape", EVERY, "", policy(), sensors((5,))),
    ("sensor-shape", EVERY, "", old(), sensors((3,), (3,))),
    ("sensor-shape", EVERY, "", with_image("[n,3,6,5]"), sensors((4,), (3, 5, 6))),
    ("sensor-shape", "", EVERY, with_image("[n,1,6]"), sensors((4,), (6,))),
    ("sensor-shape", SENTIS, "", with_image("[n,5,6,3]", HWC), sensors((4,), (3, 5, 6))),
    ("sensor-shape", "", SENTIS, with_image("[n,5,6,3]", HWC)),
    ("buffer-layout", "", BARRACUDA, with_image("[n,5,6]")),
    ("buffer-layout", "", SENTIS, with_image("[n,5,6]", "t = Transpose<perm=[0,2,1]>(obs_1)")),
    ("masks-missing", "", EVERY, policy(" float[n,5] action_masks,", "", "(action_masks,", "(scores,")),
    ("masks-width", EVERY, "", policy(), Agent(branches=(2, 2))),
    ("masks-width", "", EVERY, policy(), Agent(branches=(3, 3))),
    ("masks-ignored", "", EVERY, policy("(masked)", "(scores)")),
    ("masks-ignored", "", EVERY, policy("scores, fm1000", "fm1000, scores")),
    ("masks-ignored", "", EVERY, policy("Where(allowed, scores, fm1000)", "Mul(scores, action_masks)", w5=[-9] * 5)),
    ("action-missing", EVERY, "", build("y = Relu(x)")),
    ("action-missing", "b2 b3 s1", FROM_2_1, policy("float[n,2] continuous_actions,", "")),
    ("action-missing", EVERY, "", old("continuous_actions"), Agent(branches=(2,))),
    ("deterministic-missing", "", FROM_2_3, policy("float[n,2] deterministic_continuous_actions,", "")),
    ("deterministic-random", "", FROM_2_3, policy("Min(mean, mean)", "RandomNormalLike(mean)")),
    ("output-name", "", FROM_2_1, build("raw_discrete_actions = Relu(x)", outputs="raw_discrete_actions")),
    ("action-size", "", EVERY, policy(continuous_action_output_shape=[0])),
    ("action-size", "", EVERY, policy(discrete_action_output_shape=[5]), AGENT),
    ("action-size", EVERY, "", policy(), Agent(branches=(2, 3))),
    (
        "action-size",
        "",
        EVERY,
        build("y = Relu(x)", outputs="discrete_action_output_shape", discrete_action_output_shape=[0]),
    ),
    ("action-type", SENTIS, "", acting("Cast<to=7>(mean)")),
    ("action-type", FROM_2_1, "", policy("Concat<axis=1>(first, second)", "Relu(mean)")),
    ("action-shape", BARRACUDA, "", acting("Reshape(mean, im1_1_2)")),
    ("action-shape", EVERY, "", acting("Reshape(mean, im1)")),
    ("action-shape", SENTIS, "", policy("Concat<axis=1>(first, second)", "Reshape(first, im1)")),
    ("action-width", EVERY, "", policy(), Agent(continuous=3)),
    ("action-width", EVERY, "", policy(), Agent(continuous=0)),
    ("action-width", "", EVERY, acting("Relu(hidden)")),
    ("action-width", EVERY, "", policy("Concat<axis=1>(first, second)", "Relu(masked)")),
    ("action-width", EVERY, "", old(is_continuous=0, size=3), Agent(branches=(3, 2))),
    ("memory-missing", EVERY, "", policy("float[n,1,3] recurrent_out,", "")),
    ("memory-missing", "", EVERY, policy("float[n,1,3] recurrent_out,", "", memory_size=[0])),
    ("memory-missing", "", EVERY, policy("recurrent_in", "obs_1")),
    ("memory-off", EVERY, "", policy(memory_size=[0])),
    ("memory-shape", EVERY, "", policy("[n,1,3] recurrent_in", "[n,3] recurrent_in")),
    ("memory-shape", EVERY, "", policy("hidden, im1_1_3", "hidden, i1_m1_3")),
    ("memory-unused", "", EVERY, policy("Reshape(hidden,", "Reshape(memory,")),
    ("memory-unused", "", EVERY, policy("Concat<axis=1>(obs_0, memory)", "MatMul(obs_0, w4x7)")),
    ("old-importer", "", BARRACUDA, policy(producer="tf2onnx")),
    ("agents-mixed", EVERY, "", acting("Softmax<axis=0>(mean)")),
    ("agents-mixed", EVERY, "", policy(END + "Reshape(hidden,", f"t = Transpose<perm=[1,0]>(hidden) {END}Reshape(t,")),
]


def flagged(faults, code, level):
    faults = [fault for fault in faults.interface if (fault.code, fault.effect.level) == (code, level)]
    return {engine for fault in faults for engine in fault.engines}


@pytest.mark.parametrize("row", FAULTS, ids=lambda row: row[0])
def test_a_fault_is_flagged_for_its_engines_at_its_level(row):
    code, errors, warnings, proto, agent = (*row, None)[:5]
    faults = ModelFaults(proto, agent)
    assert flagged(faults, code, "error") == engines(errors)
    assert flagged(faults, code, "warning") - engines(errors) == engines(warnings)
    assert not flagged(faults, "not-checked", "warning")


@pytest.mark.parametrize("agent", [None, AGENT, sensors((4,)), Agent(continuous=2), Agent(branches=(3, 2))])
def test_a_right_policy_has_no_findings_with_any_part_of_its_agent(agent):
    assert check_model(policy(), agent, "any").findings == ()


def test_version_2_joins_the_vector_sensors():
    report = check_model(old("continuous_actions"), Agent(((1,), (3,)), 2, ()), "any")
    assert [finding.code for finding in report.findings] == ["deterministic-missing"]


def test_memory_leaks_unless_the_model_clears_it():
    proto = policy()
    del proto.metadata_props[:]
    assert [(found.level, found.code) for found in check_model(proto).findings] == [("warning", "memory-leak")]


def test_a_wrong_memory_size_is_only_a_note():
    report = check_model(policy(memory_size=[8]))
    assert [(found.level, found.code) for found in report.findings] == [("note", "memory-size")]


@pytest.mark.parametrize(("producer", "expected"), [("tf2onnx", "i4"), ("other", "b2 b3 i4")])
def test_tensorflows_suffix_is_cut_by_some_engines(producer, expected):
    proto = policy(producer=producer)
    proto.graph.input[0].name = proto.graph.node[1].input[0] = "obs_0:0"
    assert flagged(ModelFaults(proto), "name-suffix", "error") == engines(expected)


def test_our_own_buffer_model_is_an_error_on_the_other_family():
    proto = with_image("[n,5,6]")
    proto.metadata_props.add(key="mlagents_bridge.target", value="sentis")
    assert check_model(proto).findings == ()
    assert [(found.level, found.code) for found in check_model(proto, None, "2.0").findings] == [
        ("error", "buffer-layout")
    ]


def test_a_wrong_value_matters_only_if_an_action_needs_it():
    assert check_model(with_image("[n,4]", "t = PRelu(obs_1, w4)")).findings == ()
    assert not check_model(acting("PRelu(mean, w2)"), None, "barracuda").ok
