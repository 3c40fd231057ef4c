"""Random graphs of images and tables. The cheaper forms stand beside the nodes that an engine may merge them with."""

from random import Random

import numpy as np
from onnx import TensorProto, helper

from tests.compiler.random_builder import Builder, RejectedError


def pair(b, *choices):
    first = b.random.choice(choices)
    return [first, b.random.choice([first, first, *choices])]


def convolution(b, x):
    channels, pick = b.shape(x)[1], b.random.choice
    groups = pick([1, channels, channels, 2])
    outputs, kernel = groups * pick([1, 1, 1, 2, 3]), pair(b, 1, 2, 3, 3, 5)
    weights = b.weight(outputs, max(channels // groups, 1), *kernel, scale=1 / max(kernel))
    window = {
        "strides": pair(b, 1, 1, 2, 3),
        "dilations": pair(b, 1, 1, 2, 3),
        "pads": pair(b, 0, 1, 2) + pair(b, 0, 1, 2),
    }
    padded = np.add(b.shape(x)[2:], np.reshape(window["pads"], (2, 2)).sum(0))
    if (np.subtract(kernel, 1) * window["dilations"] >= padded).any():  # onnxruntime lets some of these pass
        raise RejectedError
    return b.add("Conv", x, weights, b.weight(outputs), group=groups, **window)


def resize(b, x):
    scales = b.constant(np.array([1, 1, *pair(b, 1, 2, 2, 3, 4)], "f4"))
    mode = b.random.choice(["nearest", "linear"])
    where = b.random.choice(["asymmetric", "half_pixel", "pytorch_half_pixel"])
    rounding = "floor" if where == "asymmetric" else "round_prefer_floor"
    return b.add("Resize", x, "", scales, mode=mode, coordinate_transformation_mode=where, nearest_mode=rounding)


def pad(b, x):
    pads = b.constant([0, 0, *pair(b, 0, 1, 2), 0, 0, *pair(b, 0, 1, 2)])
    return b.add("Pad", x, pads, mode=b.random.choice(["constant", "edge", "reflect"]))


def arithmetic(b, x):
    constant = b.weight(*b.random.choice([(), (1, b.shape(x)[1], 1, 1)]))
    return b.add(b.random.choice(["Add", "Sub", "Mul"]), *b.random.sample([x, constant], 2))


def activation(b, x):
    return b.add(b.random.choice(["Relu", "Tanh", "Sigmoid", "Erf"]), x)


def gelu(b, x):
    """Exporters multiply the factors in any order, and a near miss must not be taken for a GELU."""
    root, one, half = (b.constant(np.array(b.random.choice([n, n, n, 0.75]), "f4")) for n in (2**0.5, 1, 0.5))
    gate = b.add("Add", b.add("Erf", b.add("Div", x, root)), one)
    first, second, third = b.random.sample([gate, half, b.random.choice([x, x, x, b.add("Tanh", x)])], 3)
    return b.add("Mul", b.add("Mul", first, second), third)


def join(b, x):
    other = b.random.choice([y for y in b.floats if b.shape(y)[2:] == b.shape(x)[2:]])
    return b.add("Concat", x, other, axis=1) if b.random.random() < 0.5 else b.add("Add", x, other)


def pool(b, x):
    if min(b.shape(x)[2:]) < 2:
        raise RejectedError
    return b.add(b.random.choice(["MaxPool", "AveragePool"]), x, kernel_shape=[2, 2], strides=[2, 2])


def turn(b, x):
    return b.add("Transpose", x, perm=[0, *b.random.sample([1, 2, 3], 3)])


def embedding(b, x):
    """The indices come from the input, so that no rounding can change them. Half of them count from the end."""
    rows, count = b.random.choice([2, 3, 10, 300]), b.random.choice([1, 2, 5])
    first = b.add("Slice", b.add("Flatten", "x"), b.constant([0]), b.constant([count]), b.constant([1]))
    low, high, scale = (b.constant(np.array(n, "f4")) for n in (-rows, rows - 1, 2 ** rows.bit_length() / 2))
    indices = b.add("Cast", b.add("Clip", b.add("Mul", first, scale), low, high), to=TensorProto.INT64)
    found = b.add("Gather", b.weight(rows, b.random.choice([1, 3, b.shape(x)[1]])), indices)
    if b.random.random() < 0.3:
        return b.add("Unsqueeze", found, b.constant([b.random.randint(1, 3)]))
    return b.add("Add", x, b.reshaped(found, [b.shape(x)[0], b.shape(x)[1], 1, 1]))


MOVES = [
    *[convolution] * 4,
    resize,
    resize,
    pad,
    pad,
    arithmetic,
    arithmetic,
    activation,
    gelu,
    join,
    pool,
    turn,
    embedding,
]


def random_image_graph(seed):
    return chained(seed, MOVES)


def chained(seed, moves, most=12):
    """A model from x to out, as `harness.graph_of` makes them."""
    random = Random(seed)
    b = Builder(random)
    b.opset = 18
    shape = (1, random.choice([1, 2, 3, 4, 6]), random.randint(1, 9), random.randint(1, 9))
    b.values["x"] = b.numpy.standard_normal(shape).astype("f4")
    for _ in range(random.randint(3, most)):
        try:
            b.floats.append(random.choice(moves)(b, b.floats[-1] if random.random() < 0.9 else random.choice(b.floats)))
        except RejectedError:
            continue
    ends = [b.add("Flatten", y) for y in dict.fromkeys([b.floats[-1], random.choice(b.floats)])]
    return b.model([*b.nodes, helper.make_node("Concat", ends, ["out"], axis=1)], ["x"], "out")
