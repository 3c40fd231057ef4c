"""Adapt a one-input graph, and compare the file with the graph in onnxruntime."""

import math

import numpy as np
from onnx.reference import ReferenceEvaluator

from mlagents_bridge import adapt
from tests.models import normal, parse, run, with_literals

ONNXRUNTIME_OPSET = 23  # past this, an operator may be newer than onnxruntime


def graph_of(shape, body, opset=18):
    """`body` makes y from x. The output is y as floats."""
    text, weights = with_literals(body)
    sizes = ",".join(map(str, shape))
    model = parse(f"(float[{sizes}] x) => (float out) {{ {text}  out = Cast<to=1>(y) }}", opset, **weights)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


def adapt_graph(model, out, **options):
    """The input becomes one sensor, an image if it is shaped like one, and the output the continuous actions."""
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    sensor = shape[1:] if len(shape) == 4 else [math.prod(shape)]
    spec = {"agent": {"sensors": [sensor]}, "inputs": {"x": "obs_0"}, "actions": {"continuous": {"from": "out"}}}
    adapt(model, out, spec, **options)
    return shape, sensor


def source_result(model, x):
    if model.opset_import[0].version > ONNXRUNTIME_OPSET:
        return ReferenceEvaluator(model).run(None, {"x": x})[0]
    return run(model, x=x)["out"]


def assert_same(model, out, agents=3, **options):
    shape, sensor = adapt_graph(model, out, **options)
    observations = normal(agents, *sensor, seed=7)
    want = np.stack([source_result(model, one.reshape(shape)).ravel() for one in observations])
    for count in (1, agents):
        got = run(out, obs_0=observations[:count])
        for name in ("continuous_actions", "deterministic_continuous_actions"):
            np.testing.assert_allclose(got[name], want[:count], rtol=1e-4, atol=1e-4)
