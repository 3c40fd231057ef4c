"""Small ONNX models for the tests of reading them."""

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

WEIGHTS = np.linspace(-1, 1, 8 * 2, dtype=np.float32).reshape(8, 2)


def parsed(text, imports='"": 15, "local": 1'):
    return onnx.parser.parse_model(f"<ir_version: 8, opset_import: [{imports}]>\n{text}")


def function(text, opset=15):
    return f'\n<domain: "local", opset_import: ["": {opset}, "local": 1]>\n{text}'


def policy(weights=WEIGHTS):
    rows, columns = weights.shape
    model = parsed(
        f"g (float[N, {rows}] obs) => (float[N, {columns}] action) {{ h = MatMul(obs, weight) action = Tanh(h) }}",
        '"": 15',
    )
    model.graph.initializer.append(numpy_helper.from_array(weights, "weight"))
    return model


def move_out(tensor, location="policy.onnx.data", **entries):
    """Mark `tensor` as external, and return the bytes that belong in its side file."""
    data = tensor.raw_data
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": 0, "length": len(data), **entries}.items():
        if value is not None:
            tensor.external_data.add(key=key, value=str(value))
    return data


def save(model, path):
    path.write_bytes(model.SerializeToString())
    return path


def save_split(folder, location="policy.onnx.data", **entries):
    """policy.onnx, which looks for its weights at `location`, and policy.onnx.data, which holds them."""
    model = policy()
    (folder / "policy.onnx.data").write_bytes(move_out(model.graph.initializer[0], location, **entries))
    return save(model, folder / "policy.onnx")


def nested_ifs(depth):
    model = parsed("g (bool c, float[1] x) => (float[1] y0) { y0 = Identity(x) }")
    graph = model.graph
    for level in range(1, depth + 1):
        graph.node[0].op_type, graph.node[0].input[0] = "If", "c"
        branch = helper.make_graph(
            [helper.make_node("Identity", ["x"], [f"y{level}"])], "b", [], [onnx.ValueInfoProto(name=f"y{level}")]
        )
        graph.node[0].attribute.extend(helper.make_attribute(key, branch) for key in ("else_branch", "then_branch"))
        graph = graph.node[0].attribute[1].g
    return model


def doubling_functions(levels):
    text = f"g (float[1] x) => (float[1] y) {{ y = local.F{levels}(x) }}" + function("F0 (a) => (b) { b = Neg(a) }")
    for level in range(levels):
        text += function(f"F{level + 1} (a) => (b) {{ t = local.F{level}(a) b = local.F{level}(t) }}")
    return parsed(text)
