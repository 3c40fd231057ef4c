"""Random graphs. Each node is tried in onnxruntime as it is added, which gives its shape and rejects invalid ones."""

import math

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.compiler.harness import graph_of
from tests.compiler.operators.rows import ROWS
from tests.models import run

SMOOTH = "Relu Tanh Sigmoid Softplus Elu Selu LeakyRelu Neg Abs Sin Erf Softsign HardSigmoid HardSwish Mish Gelu"


class RejectedError(Exception):
    pass


class Builder:
    """`random` is a random.Random. Tensors are names; `values` holds what each is for one sample input."""

    def __init__(self, random):
        self.random, self.numpy = random, np.random.default_rng(random.randrange(2**32))
        self.opset = random.randint(7, min(23, onnx.defs.onnx_opset_version()))
        self.nodes, self.weights, self.count = [], {}, 0
        rank = random.choice([1, 1, 2, 3])
        shape = [1, *(random.randint(1, 7) for _ in range(rank))]
        self.values = {"x": self.numpy.standard_normal(shape).astype("f4")}
        self.floats = ["x"]

    def fresh(self):
        self.count += 1
        return f"v{self.count}"

    def constant(self, array):
        name = self.fresh()
        self.weights[name] = self.values[name] = array if isinstance(array, np.ndarray) else np.array(array, "i8")
        return name

    def weight(self, *shape, scale=1.0):
        return self.constant(np.asarray(self.numpy.standard_normal(shape) * scale, "f4"))

    def broadcastable(self, x):
        shape = self.shape(x)[self.random.randint(0, len(self.shape(x))) :]
        return self.weight(*(self.random.choice([1, size, size]) for size in shape))

    def shape(self, x):
        return self.values[x].shape

    def axis(self, x):
        return self.random.randrange(len(self.shape(x)))

    def add(self, op, *inputs, **attributes):
        return self.splice([helper.make_node(op, inputs, [self.fresh()], **attributes)], list(inputs))

    def with_axes(self, op, x, axes, since, **attributes):
        """Axes are an attribute before the opset `since`, and an input from then on."""
        if self.opset < since:
            return self.add(op, x, axes=axes, **attributes)
        return self.add(op, x, self.constant(axes), **attributes)

    def splice(self, nodes, inputs):
        out, inputs = nodes[-1].output[0], [name for name in dict.fromkeys(inputs) if name]
        try:
            value = run(self.model(nodes, [n for n in inputs if n not in self.weights], out), **self.values)[out]
        except Exception as error:
            raise RejectedError from error
        if not 0 < value.size <= 1500 or value.ndim > 5 or not np.abs(value.astype(float)).max() < 50:
            raise RejectedError
        self.nodes += nodes
        self.values[out] = value
        return out

    def model(self, nodes, inputs, out):
        kinds = {name: helper.np_dtype_to_tensor_dtype(self.values[name].dtype) for name in inputs}
        ports = [helper.make_tensor_value_info(name, kinds[name], self.shape(name)) for name in inputs]
        weights = [numpy_helper.from_array(array, name) for name, array in self.weights.items()]
        graph = helper.make_graph(nodes, "random", ports, [onnx.ValueInfoProto(name=out)], weights)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", self.opset)])

    def reshaped(self, x, shape):
        """x in any shape: by a Reshape if the sizes agree, and through a layer if not."""
        size = self.values[x].size
        if size != math.prod(shape):
            flat = self.add("Reshape", x, self.constant([1, size]))
            x = self.add("MatMul", flat, self.weight(size, math.prod(shape), scale=size**-0.5))
        return self.add("Reshape", x, self.constant(list(shape)))

    def image(self, x, rank=2):
        sizes = [
            self.random.choice([1, 1, 1, 2]),
            self.random.randint(1, 4),
            *(self.random.randint(1, 7) for _ in range(rank)),
        ]
        return x if len(self.shape(x)) == rank + 2 else self.reshaped(x, sizes)


def activation(b, x):
    return b.add(b.random.choice(SMOOTH.split()), x)


def constant_arithmetic(b, x):
    for _ in range(b.random.randint(1, 3)):
        op, k = b.random.choice(["Add", "Sub", "Mul", "Div", "Min", "Max"]), b.broadcastable(x)
        if op == "Div":
            b.weights[k] = b.values[k] = np.asarray(np.copysign(np.abs(b.values[k]) + np.float32(0.5), b.values[k]))
        x = b.add(op, *((x, k) if op == "Div" or b.random.random() < 0.6 else (k, x)))
    return x


def pair(b, x):
    return b.add(b.random.choice(["Add", "Sub", "Mul", "Min", "Max"]), x, b.random.choice(b.floats))


def clip(b, x):
    low, high = -b.random.random(), b.random.random()
    if b.opset < 11:
        return b.add("Clip", x, min=low, max=high)
    return b.add("Clip", x, b.constant(np.array(low, "f4")), b.constant(np.array(high, "f4")))


def select(b, x):
    return b.add(
        "Where",
        b.add("Greater", x, b.broadcastable(x)),
        b.random.choice([x, b.broadcastable(x)]),
        b.random.choice(b.floats),
    )


def dense(b, x):
    shape, size = b.shape(x), b.random.randint(1, 8)
    if len(shape) == 2 and b.random.random() < 0.7:
        return b.add("Gemm", x, b.weight(size, shape[1], scale=shape[1] ** -0.5), b.weight(size), transB=1)
    return b.add("MatMul", x, b.weight(shape[-1], size, scale=shape[-1] ** -0.5))


def product(b, x):
    rank = len(b.shape(x))
    return b.add("MatMul", b.add("Tanh", x), b.add("Transpose", x, perm=[*range(rank - 2), rank - 1, rank - 2]))


def transpose(b, x):
    return b.add("Transpose", x, perm=b.random.sample(range(len(b.shape(x))), len(b.shape(x))))


def flatten(b, x):
    return b.add("Flatten", x, axis=b.axis(x))


def unsqueeze(b, x):
    return b.with_axes("Unsqueeze", x, [b.axis(x)], 13)


def cut(b, x):
    axis = b.axis(x)
    start, end, step = (b.random.randint(-b.shape(x)[axis], b.shape(x)[axis]) for _ in range(3))
    if b.opset < 10:
        return b.add("Slice", x, starts=[start], ends=[end], axes=[axis])
    return b.add("Slice", x, *(b.constant([n]) for n in (start, end, axis, b.random.choice([1, 1, step or 2]))))


def gather(b, x):
    axis = b.axis(x)
    return b.add("Gather", x, b.constant(b.numpy.integers(0, b.shape(x)[axis], b.random.randint(1, 7))), axis=axis)


def concat(b, x):
    others = [
        b.random.choice([x, b.weight(*b.shape(x)), b.random.choice(b.floats), activation(b, x)]) for _ in range(2)
    ]
    return b.add("Concat", *b.random.sample([x, *others], b.random.randint(2, 3)), axis=b.axis(x))


def pad(b, x):
    pads, mode = [b.random.choice([0, 0, 1, 2]) for _ in b.shape(x) * 2], b.random.choice(["constant", "edge"])
    return b.add("Pad", x, pads=pads, mode=mode) if b.opset < 11 else b.add("Pad", x, b.constant(pads), mode=mode)


def reduction(b, x):
    op, axes = b.random.choice(["Sum", "Mean", "Max", "Min", "L1", "LogSumExp"]), sorted({b.axis(x), b.axis(x)})
    return b.with_axes(f"Reduce{op}", x, axes, 13 if op == "Sum" else 18, keepdims=int(b.random.random() < 0.7))


def softmax(b, x):
    return b.add(b.random.choice(["Softmax", "LogSoftmax"]), x, axis=b.axis(x))


def _window(b, rank):
    kernel = [b.random.randint(1, 3) for _ in range(rank)]
    settings = {"kernel_shape": kernel, "strides": [b.random.randint(1, 3) for _ in kernel]}
    if b.random.random() < 0.5:  # the square forms, which stay native
        settings = {key: sizes[:1] * rank for key, sizes in settings.items()}
    return {**settings, "pads": [b.random.randrange(size) for size in settings["kernel_shape"] * 2]}


def convolution(b, x):
    rank = b.random.choice([1, 2, 2, 2, 3])
    x, settings = b.image(x, rank), _window(b, rank)
    channels, op = b.shape(x)[1], b.random.choice(["Conv", "Conv", "Conv", "ConvTranspose"])
    group, outputs = b.random.choice([1, 1, channels]), b.random.randint(1, 3)
    sizes = (outputs * group, channels // group) if op == "Conv" else (channels, outputs)
    kernel = b.weight(*sizes, *settings["kernel_shape"], scale=0.3)
    dilations = [b.random.choice([1, 1, 2]) for _ in range(rank)]
    return b.add(op, x, kernel, b.weight(outputs * group), group=group, dilations=dilations, **settings)


def pool(b, x):
    rank, op = b.random.choice([1, 2, 2, 2]), b.random.choice(["MaxPool", "AveragePool"])
    settings = _window(b, rank) | ({"ceil_mode": b.random.randint(0, 1)} if b.opset >= 19 else {})
    settings |= {"count_include_pad": b.random.randint(0, 1)} if op == "AveragePool" else {}
    x = b.image(x, rank)
    padded = np.add(b.shape(x)[2:], np.reshape(settings["pads"], (2, -1)).sum(0))
    if np.any(padded < settings["kernel_shape"]):  # invalid, though onnxruntime lets it through
        raise RejectedError
    return b.add(op, x, **settings)


def table_row(b, x):
    """Any row of the operator table, so that every supported operator meets every other."""
    shape, body, *opset = b.random.choice(ROWS)
    if b.opset < (opset[0] if opset else 13):
        raise RejectedError
    prefix = b.fresh()
    graph = onnx.compose.add_prefix_graph(graph_of(shape, body).graph, prefix)
    b.weights |= {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    x = b.add("Add", b.reshaped(x, shape), b.weight(*shape))  # no exact ties, whatever came before
    return b.splice([helper.make_node("Identity", [x], [f"{prefix}x"]), *graph.node], [x])


MOVES = [
    *[activation, constant_arithmetic, pair, dense, table_row] * 3, *[convolution, concat] * 2,
    clip, select, product, transpose, flatten, unsqueeze, cut, gather, pad, reduction, softmax, pool,
]  # fmt: skip


def random_graph(random):
    """A model from x to out, as `harness.graph_of` makes them."""
    b = Builder(random)
    for _ in range(random.randint(2, 16)):
        x = b.floats[-1] if random.random() < 0.8 else random.choice(b.floats)
        try:
            y = random.choice(MOVES)(b, x)
        except RejectedError:
            continue
        b.floats.append(y if b.values[y].ndim else b.add("Reshape", y, b.constant([1])))
    ends = [b.add("Reshape", y, b.constant([1, -1])) for y in dict.fromkeys([b.floats[-1], random.choice(b.floats)])]
    return b.model([*b.nodes, helper.make_node("Concat", ends, ["out"], axis=1)], ["x"], "out")
