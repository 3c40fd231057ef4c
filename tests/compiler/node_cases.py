"""The node tests that ship in the onnx package, as policies: the first input is the observation."""

import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from mlagents_bridge import BridgeError
from mlagents_bridge.compiler.export import labelled
from mlagents_bridge.compiler.program import compile_policy
from mlagents_bridge.graph.runtime import Session
from mlagents_bridge.inference.resolve import Resolver
from mlagents_bridge.sources.reading import read_source
from mlagents_bridge.spec.model import Spec
from mlagents_bridge.verify.result import check_result
from tests.models import run

RANDOM = ("Bernoulli", "RandomUniformLike")  # their recorded outputs are one draw of numpy's
# onnx 1.15 records results for these that neither onnxruntime nor a later onnx gives.
MISRECORDED = [f"test_resize_downsample_scales_{mode}_align_corners" for mode in ("linear", "cubic")]


def collect():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases(None) if case.model is not None]


def _array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def _is_numbers(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OSUc" and value.size > 0


def _has_lost_its_type(port, value):
    """An older onnx gives narrow floats to numpy as their bits, or as float32."""
    declared = onnx.TensorProto.DataType.Name(port.type.tensor_type.elem_type)
    return declared.startswith(("BFLOAT16", "FLOAT8")) and not value.dtype.name.startswith(("bfloat16", "float8"))


def verdict(case):
    """("right" | "refused" | "wrong" | "not a policy", detail). The proof is left out, so it cannot hide a fault."""
    inputs, outputs = ([_array(value) for value in values] for values in case.data_sets[0])
    if (
        not inputs
        or not all(map(_is_numbers, [inputs[0], *outputs]))
        or not all(isinstance(x, np.ndarray | np.generic) for x in inputs)
    ):
        return "not a policy", "no input, or strings, sequences or empty tensors"
    ports = [*case.model.graph.input, *case.model.graph.output]
    if any(_has_lost_its_type(port, x) for port, x in zip(ports, [*inputs, *outputs], strict=False)):
        return "not a policy", "this onnx cannot give its numbers to numpy"
    if any(node.op_type in RANDOM for node in case.model.graph.node):
        return "not a policy", "the recorded output is random"
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for port, value in list(zip(model.graph.input, case.data_sets[0][0], strict=False))[1:]:
        tensor = model.graph.initializer.add()
        tensor.CopyFrom(value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value)))
        tensor.name = port.name
    observation = np.asarray(inputs[0]).astype("f4").reshape(1, -1)
    if np.asarray(inputs[0]).dtype.kind in "iu" and np.abs(observation).max() > 2**24:
        return "not a policy", "a float sensor cannot hold the input"
    try:
        got = _compile_and_run(model, observation)
    except BridgeError as error:
        return "refused", str(error)
    if np.asarray(inputs[0]).dtype == np.float64 and np.any(observation.ravel() != np.ravel(inputs[0])):
        outputs = _outputs_for(case.model, [observation.astype(float).reshape(np.shape(inputs[0])), *inputs[1:]])
    if case.name in MISRECORDED:
        feeds = {port.name: x for port, x in zip(case.model.graph.input, inputs, strict=True)}
        outputs = run(case.model, **feeds).values()
    want = np.concatenate([np.asarray(x).astype(float).ravel() for x in outputs])
    narrow = any("float16" in np.asarray(x).dtype.name for x in (*inputs, *outputs))
    tolerance = 1e-2 if narrow else 1e-4
    same = got.shape[1:] == want.shape and np.allclose(got, want, rtol=tolerance, atol=tolerance, equal_nan=True)
    return ("right", "") if same else ("wrong", f"{got[0][:8]} for {want[:8]}")


def _outputs_for(model, inputs):
    """A sensor rounds a double to float32, so the recorded outputs are for another observation."""
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(
            None, {port.name: x for port, x in zip(model.graph.input, inputs, strict=True)}
        )


def _compile_and_run(model, observation):
    # A cast to float keeps an output of indices from being taken for discrete actions.
    names = [f"{port.name}/float" for port in model.graph.output]
    for port, name in zip(model.graph.output, names, strict=True):
        model.graph.node.append(onnx.helper.make_node("Cast", [port.name], [name], to=onnx.TensorProto.FLOAT))
    if not any(entry.domain == "" for entry in model.opset_import):
        model.opset_import.append(onnx.helper.make_opsetid("", 18))
    spec = {
        "agent": {"sensors": [[observation.size]]},
        "inputs": {model.graph.input[0].name: "obs_0"},
        "actions": {"continuous": {"from": names}},
    }
    source = read_source(model, Spec())
    plan = Resolver(source, Spec.load(spec)).resolve()
    result = labelled(compile_policy(source.model, plan, "any").model, "any", False)
    assert check_result(result, plan.agent, "any") == []
    return Session(result).run({"obs_0": np.repeat(observation, 3, 0)})["continuous_actions"]
