"""Small models from ONNX's text syntax, with their constants made from their names.

`w4x6` is a random float32 initializer of that shape, and `w4x6b` another. `f0p5` is the scalar 0.5 and `fm1` is -1.
`i2_m1` is the int64 list [2, -1]. Any other constant is given by keyword.
"""

import re

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

from mlagents_bridge.unity.engines import ENGINES

SHORT = dict(zip(("b2", "b3", "s1", "s2", "i2", "i4"), ENGINES, strict=True))
BARRACUDA, SENTIS, EVERY = "b2 b3", "s1 s2 i2 i4", "b2 b3 s1 s2 i2 i4"


def engines(names):
    return {SHORT[name] for name in names.split()}


def _named_constant(name, random):
    if shape := re.fullmatch(r"w([0-9x]+)[a-d]?", name):
        return random.uniform(-1, 1, [int(size) for size in shape[1].split("x")]).astype("f4")
    if re.fullmatch(r"fm?[0-9p]+", name):
        return np.array(float(name[1:].replace("m", "-").replace("p", ".")), "f4")
    if re.fullmatch(r"im?[0-9][0-9m_]*", name):
        return np.array([int(part) for part in name[1:].replace("m", "-").split("_")], "i8")
    return None


def build(body, inputs="float[n,4] x", outputs="y", opset=13, producer="test", **constants):
    """`outputs` is either declarations, or bare names."""
    declared = outputs if "[" in outputs else ", ".join(f"float[n] {name}" for name in outputs.split())
    body = body.replace('""', "LEFT_OUT")  # older parsers have no way to write an input that is left out
    proto = onnx.parser.parse_model(
        f'<ir_version: 4, opset_import: ["": {opset}]> g ({inputs}) => ({declared}) {{ {body} }}'
    )
    proto.producer_name = producer
    for node in proto.graph.node:
        node.input[:] = [name.replace("LEFT_OUT", "") for name in node.input]
    if "[" not in outputs:
        for value in proto.graph.output:
            value.ClearField("type")
    random = np.random.default_rng(0)
    used = [name for node in proto.graph.node for name in node.input] + [value.name for value in proto.graph.output]
    for name in dict.fromkeys([*used, *constants]):
        value = constants[name] if name in constants else _named_constant(name, random)
        if isinstance(value, onnx.TensorProto):
            proto.graph.initializer.append(value)
        elif value is not None:
            array = value if isinstance(value, np.ndarray) else np.array(value, "f4")
            proto.graph.initializer.append(numpy_helper.from_array(array, name))
    return proto


def listed(name, data_type, values):
    """A constant that is stored as a list of numbers, and not as raw_data."""
    return helper.make_tensor(name, data_type, [len(values)], values)


def edited(text, *changes):
    """`text` with each old part, which must be there, replaced by the new one that follows it."""
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text, old
        text = text.replace(old, new)
    return text


# A hybrid, recurrent policy that keeps every rule: 4 observations, 2 continuous actions, branches 3 and 2, memory 3.
POLICY = """
    float[n,4] obs_0, float[n,5] action_masks, float[n,1,3] recurrent_in
    |
    memory = Reshape(recurrent_in, im1_3)
    joined = Concat<axis=1>(obs_0, memory)
    sums = Gemm<transB=1>(joined, w3x7, w3)
    hidden = Tanh(sums)
    mean = Gemm<transB=1>(hidden, w2x3, w2)
    scores = Gemm<transB=1>(hidden, w5x3, w5)
    allowed = Greater(action_masks, f0p5)
    masked = Where(allowed, scores, fm1000)
    move = Slice<axes=[1], starts=[0], ends=[3]>(masked)
    fire = Slice<axes=[1], starts=[3], ends=[5]>(masked)
    again = Max(move, move)
    first = ArgMax<axis=1>(move)
    twin = ArgMax<axis=1>(again)
    second = ArgMax<axis=1>(fire)
    continuous_actions = Max(mean, mean)
    deterministic_continuous_actions = Min(mean, mean)
    discrete_actions = Concat<axis=1>(first, second)
    deterministic_discrete_actions = Concat<axis=1>(twin, second)
    recurrent_out = Reshape(hidden, im1_1_3)
    |
    float[n,2] continuous_actions, float[n,2] deterministic_continuous_actions, int64[n,2] discrete_actions,
    int64[n,2] deterministic_discrete_actions, float[n,1,3] recurrent_out, float[1] version_number,
    float[1] memory_size, float[1] continuous_action_output_shape, float[1,2] discrete_action_output_shape
"""
CONSTANTS = {
    "version_number": [3],
    "memory_size": [3],
    "continuous_action_output_shape": [2],
    "discrete_action_output_shape": [[3, 2]],
}


def policy(*changes, producer="mlagents_bridge", **constants):
    """POLICY with changes to its text, and to its constants. A constant that is None is left out."""
    inputs, body, outputs = edited(POLICY, *changes).split("|")
    proto = build(body, inputs, outputs, 9, producer, **{**CONSTANTS, **constants})
    proto.metadata_props.add(key="mlagents_bridge.episode_start", value="obs_0[3:4]")
    return proto
