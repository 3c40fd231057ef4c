"""Small models in ONNX text syntax, and an independent way to play an adapted file."""

import re

import numpy as np
import onnx
import onnx.parser
import onnxruntime


def parse(text, opset=18, seed=0, **weights):
    """A model from `(inputs) => (outputs) { nodes }`. A weight is an array, or a shape to fill with random numbers."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> policy {text}')
    random = np.random.default_rng(seed)
    for name, value in weights.items():
        array = (random.standard_normal(value) / np.sqrt(value[-1])).astype("f4") if isinstance(value, tuple) else value
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def with_literals(body):
    """Node text in which `W(3,4)` is a random weight, `P(3)` a positive one, `I(1,2)` integers and `F(0.5)` floats."""
    weights, random = {}, np.random.default_rng(1)

    def name(match):
        numbers = [float(n) for n in match[2].split(",") if n.strip()]
        if match[1] in "WP":
            value = random.standard_normal([int(n) for n in numbers]).astype("f4") * np.float32(0.5)
            value = np.abs(value) + np.float32(0.5) if match[1] == "P" else value
        else:
            value = np.array(numbers, "i8" if match[1] in "Ii" else "f4")
        weights[f"k{len(weights)}"] = value.reshape(()) if match[1].islower() else value
        return f"k{len(weights) - 1}"

    return re.sub(r"\b([WPIFif])\(([^()]*)\)", name, body), weights


def mlp(inputs=4, outputs=2, ending="Identity", batch="N"):
    return parse(
        f"""(float[{batch},{inputs}] obs) => (float[{batch},{outputs}] action) {{
            a = Gemm<transB=1>(obs, w1, b1)  h = Tanh(a)  b = Gemm<transB=1>(h, w2, b2)  action = {ending}(b) }}""",
        w1=(16, inputs), b1=(16,), w2=(outputs, 16), b2=(outputs,),
    )  # fmt: skip


def run(model, **feeds):
    """Every output of a ModelProto or a file, by name. Inputs that it does not have are left out."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    given = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(given, options, providers=["CPUExecutionProvider"])
    known = {value.name: np.ascontiguousarray(feeds[value.name]) for value in session.get_inputs()}
    known = {
        value.name: known[value.name].astype("f4") if value.type == "tensor(float)" else known[value.name]
        for value in session.get_inputs()
    }
    return dict(zip((value.name for value in session.get_outputs()), session.run(None, known), strict=True))


def width(path, name):
    """The last size of an input of a file, or 0 if it has no such input."""
    shapes = {value.name: value.type.tensor_type.shape.dim for value in onnx.load(path).graph.input}
    return shapes[name][-1].dim_value if name in shapes else 0


def play(path, steps, seed=0):
    """Outputs for each of `steps`, a list of feeds, with memory carried and fresh noise."""
    agents, random = len(steps[0]["obs_0"]), np.random.default_rng(seed)
    memory, results = np.zeros((agents, 1, width(path, "recurrent_in"))), []
    for feeds in steps:
        given = {"action_masks": np.ones((agents, width(path, "action_masks"))), **feeds}
        results.append(
            run(path, **given, recurrent_in=memory, epsilon=random.standard_normal((agents, width(path, "epsilon"))))
        )
        memory = results[-1].get("recurrent_out", memory)
    return results


def operators(path):
    """The computing nodes of a file, in order."""
    return [node.op_type for node in onnx.load(path).graph.node if node.op_type != "Identity"]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("f4")


def echo(*shape):
    """A policy whose action is its input, so that a test sees what the spec fed to it."""
    sizes = ",".join(map(str, shape))
    return parse(f"(float[N,{sizes}] obs) => (float[N,{np.prod(shape)}] action) {{ action = Flatten(obs) }}")
