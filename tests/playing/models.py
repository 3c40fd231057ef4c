"""Small ML-Agents models, written without the compiler, whose actions show what they were fed."""

import math

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mlagents_bridge.unity.contract import TARGET_KEY


def save(path, inputs, outputs, body, *, continuous=0, branches=(), memory=0, target=None, batch="N", version=3):
    """`inputs` gives each input's shape for one agent, and `body` is ONNX text that defines `outputs`."""
    declared = ", ".join(f"float[{','.join(map(str, [batch, *shape]))}] {name}" for name, shape in inputs.items())
    model = onnx.parser.parse_model(
        f'<ir_version: 7, opset_import: ["" : 13]> policy ({declared}) => (float[1] version_number) {{ {body} }}'
    )
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs)
    constants = {"version_number": [version], "memory_size": [memory], "continuous_action_output_shape": [continuous]}
    if branches:
        constants["discrete_action_output_shape"] = branches
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.array(value, np.float32), name))
        if name != "version_number":
            model.graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [len(value)]))
    helper.set_model_props(model, {TARGET_KEY: target} if target else {})
    onnx.save(model, path)
    return path


def echo(path, *sensors, **options):
    """The continuous actions are all the observations, flattened and joined."""
    inputs = {f"obs_{index}": shape for index, shape in enumerate(sensors)}
    body = " ".join(f"flat_{name} = Flatten({name})" for name in inputs)
    body += f" continuous_actions = Concat<axis=1>({', '.join(f'flat_{name}' for name in inputs)})"
    return save(path, inputs, ["continuous_actions"], body, continuous=sum(map(math.prod, sensors)), **options)


def chooser(path, branches):
    """One sensor holds a positive score for each action. The best allowed one of each branch is chosen."""
    size, parts = sum(branches), range(len(branches))
    body = f"""
        scores = Mul(obs_0, action_masks)
        sizes = Constant<value_ints={list(branches)}>()
        {", ".join(f"part{i}" for i in parts)} = Split<axis=1>(scores, sizes)
        {" ".join(f"best{i} = ArgMax<axis=1>(part{i})" for i in parts)}
        discrete_actions = Concat<axis=1>({", ".join(f"best{i}" for i in parts)})
    """
    return save(path, {"obs_0": [size], "action_masks": [size]}, ["discrete_actions"], body, branches=branches)


def counter(path, flagged=False):
    """The action counts the agent's decisions, from 1. With `flagged`, an observation of 1 restarts the count."""
    body = f"""
        one = Constant<value_float=1.0>()
        before = Flatten(recurrent_in)
        keep = {"Sub(one, obs_0)" if flagged else "Identity(one)"}
        kept = Mul(before, keep)
        continuous_actions = Add(kept, one)
        shape = Constant<value_ints=[-1, 1, 1]>()
        recurrent_out = Reshape(continuous_actions, shape)
    """
    inputs = {"obs_0": [1], "recurrent_in": [1, 1]}
    return save(path, inputs, ["continuous_actions", "recurrent_out"], body, continuous=1, memory=1)


def noisy(path):
    """The plain action is the observation plus noise, and the deterministic one is the observation."""
    body = "continuous_actions = Add(obs_0, epsilon) deterministic_continuous_actions = Identity(obs_0)"
    outputs = ["continuous_actions", "deterministic_continuous_actions"]
    return save(path, {"obs_0": [1], "epsilon": [1]}, outputs, body, continuous=1)
