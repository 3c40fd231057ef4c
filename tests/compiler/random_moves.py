"""The steps of a random graph. Each takes a Builder and a tensor, adds nodes, and returns the new tensor."""

import numpy as np
from onnx import helper, numpy_helper

from tests.compiler.harness import graph_of
from tests.compiler.operators.rows import ROWS
from tests.compiler.random_builder import RejectedError

SMOOTH = "Relu Tanh Sigmoid Softplus Elu Selu LeakyRelu Neg Abs Sin Erf Softsign HardSigmoid HardSwish Mish Gelu"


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


def permuted_sizes(b, x):
    batch, *sizes = b.shape(x)
    return b.reshaped(x, [batch, *b.random.sample(sizes, len(sizes))])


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
    settings = _window(b, rank) | ({"ceil_mode": b.random.randint(0, 1)} if b.opset >= 22 else {})
    settings |= {"count_include_pad": b.random.randint(0, 1)} if op == "AveragePool" else {}
    x = b.image(x, rank)
    padded = np.add(b.shape(x)[2:], np.reshape(settings["pads"], (2, -1)).sum(0))
    if np.any(padded < settings["kernel_shape"]):  # invalid, though onnxruntime lets it through
        raise RejectedError
    return b.add(op, x, **settings)


def split(b, x):
    axis = b.axis(x)
    first = b.random.randint(1, b.shape(x)[axis])
    sizes = [size for size in (first, b.shape(x)[axis] - first) if size]
    if b.opset < 13:
        return b.add("Split", x, outputs=len(sizes), axis=axis, split=sizes)
    return b.add("Split", x, b.constant(sizes), outputs=len(sizes), axis=axis)


def repeat(b, x):
    counts = b.constant([b.random.choice([1, 1, 2, 3]) for _ in b.shape(x)])
    return b.add(b.random.choice(["Tile", "Expand"]), x, counts)


def running_sum(b, x):
    flags = {name: b.random.randint(0, 1) for name in ("exclusive", "reverse")}
    return b.add("CumSum", x, b.constant(np.array(b.axis(x))), **flags)


def choice(b, x):
    """Indices that depend on the observations, and a use of them."""
    x, axis = b.untied(x), b.axis(x)
    if b.opset >= 10 and b.random.random() < 0.3:
        k = b.constant([b.random.randint(1, min(b.shape(x)[axis], 3))])
        return b.as_float(b.add("TopK", x, k, outputs=2, axis=axis))
    index, other = b.add(b.random.choice(["ArgMax", "ArgMin"]), x, axis=axis), activation(b, x)
    op = b.random.choice(["Gather", "GatherElements", "ScatterElements"])
    updates = [b.weight(*b.shape(index))] if op == "ScatterElements" else []
    return b.add(op, other, index, *updates, axis=axis)


def scatter(b, x):
    axis, reduction = b.axis(x), b.random.choice(["add", "mul", "max", "min"])
    places = b.constant(b.numpy.integers(-b.shape(x)[axis], b.shape(x)[axis], b.shape(x)))
    return b.add("ScatterElements", x, places, b.add("Tanh", x), axis=axis, reduction=reduction)


def masked(b, x):
    """y[mask] = f(y[mask]), in one splice because its sizes change with the input."""
    shape = b.shape(x)
    leading = shape[: b.random.randint(1, len(shape))]
    mask = b.add("Greater", b.reshaped(x, leading), b.weight(*leading))
    found, places, taken, changed, out = (b.fresh() for _ in range(5))
    nodes = [
        helper.make_node("NonZero", [mask], [found]),
        helper.make_node("Transpose", [found], [places]),
        helper.make_node("GatherND", [x, places], [taken]),
        helper.make_node(b.random.choice(["Tanh", "Neg", "Sigmoid"]), [taken], [changed]),
        helper.make_node("ScatterND", [x, places, changed], [out]),
    ]
    return b.splice(nodes, [x, mask], out)


def einsum(b, x):
    own = "abcde"[: len(b.shape(x))]
    sizes = dict(zip(own, b.shape(x), strict=True)) | {"z": b.random.randint(1, 4)}
    labels = b.random.sample(list(sizes), 2)
    other = b.random.choice([b.weight(*(sizes[c] for c in labels)), b.reshaped(x, [sizes[c] for c in labels])])
    known = sorted({*own, *labels})
    result = b.random.sample(known, b.random.randint(1, len(known)))
    return b.add("Einsum", b.add("Tanh", x), other, equation=f"{own},{''.join(labels)}->{''.join(result)}")


def normalization(b, x):
    """A wide epsilon keeps a few nearly equal values from magnifying the rounding."""
    op = b.random.choice(["Layer", "RMS", "Instance", "Batch"]) + "Normalization"
    if op.startswith(("Layer", "RMS")):
        axis = b.axis(x)
        return b.add(op, x, b.weight(*b.shape(x)[axis:]), axis=axis, epsilon=0.1)
    x = b.image(x, b.random.randint(1, 2))
    weights = [b.weight(b.shape(x)[1]) for _ in range(2 if op.startswith("Instance") else 4)]
    return b.add(op, x, *weights[:3], *(b.add("Abs", variance) for variance in weights[3:]), epsilon=0.1)


def resize(b, x):
    x = b.image(x)
    sizes = b.constant([*b.shape(x)[:2], b.random.randint(1, 9), b.random.randint(1, 9)])
    coordinates = b.random.choice(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
    mode = b.random.choice(["nearest", "linear", "cubic"])
    return b.add("Resize", x, "", "", sizes, mode=mode, coordinate_transformation_mode=coordinates)


def grid_sample(b, x):
    x = b.image(x)
    shape = (b.shape(x)[0], b.random.randint(1, 3), b.random.randint(1, 3), 2)
    grid = b.random.choice([b.weight(*shape), b.untied(b.reshaped(x, shape))])
    padding = b.random.choice(["zeros", "border", "reflection"])
    return b.add("GridSample", b.add("Tanh", x), grid, padding_mode=padding, align_corners=b.random.randint(0, 1))


def recurrent(b, x):
    op, gates = b.random.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    steps, batch, width, size = (b.random.randint(1, 3) for _ in range(4))
    direction, ways = b.random.choice([("forward", 1), ("reverse", 1), ("bidirectional", 2)])
    weights = [b.weight(ways, gates * size, n, scale=0.5) for n in (width, size)] + [b.weight(ways, 2 * gates * size)]
    lengths = b.random.choice(["", b.constant(b.numpy.integers(1, steps + 1, batch).astype("i4"))])
    series, state = b.reshaped(x, (steps, batch, width)), b.reshaped(x, (ways, batch, size))
    return b.add(op, series, *weights, lengths, state, outputs=2, hidden_size=size, direction=direction)


def table_row(b, x):
    """Any row of the operator table that is valid in this opset, so that every operator meets every other."""
    shape, body, *_ = b.random.choice(ROWS)
    if "QLinear" in body or "ConvInteger" in body:  # bytes, which are too large to go on with
        body = body.replace("y =", "bytes =") + "  whole = Cast<to=1>(bytes)  y = Mul(whole, f(0.01))"
    prefix, graph = b.fresh(), graph_of(shape, body).graph
    _rename(graph, prefix)
    b.weights |= {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    x = b.untied(b.reshaped(x, shape))
    return b.splice([helper.make_node("Identity", [x], [f"{prefix}x"]), *graph.node], [x], f"{prefix}out")


def _rename(graph, prefix):
    """onnx's own add_prefix misses the names that a subgraph takes from outside."""
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = prefix + value.name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        for attribute in node.attribute:
            _rename(attribute.g, prefix)


MOVES = [
    *[table_row] * 8, *[activation, constant_arithmetic, pair, dense] * 3, *[convolution, concat] * 2,
    clip, select, product, transpose, flatten, unsqueeze, cut, gather, pad, reduction, softmax, pool,
    permuted_sizes, split, repeat, running_sum, choice, scatter, masked, einsum, normalization, resize,
    grid_sample, recurrent,
]  # fmt: skip
