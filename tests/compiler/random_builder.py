"""Each random node is tried in onnxruntime as it is added, which gives its shape and rejects invalid ones."""

import math

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.models import run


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

    def add(self, op, *inputs, outputs=1, **attributes):
        """Of several outputs, a random one is returned."""
        names = [self.fresh() for _ in range(outputs)]
        return self.splice([helper.make_node(op, inputs, names, **attributes)], inputs, self.random.choice(names))

    def untied(self, x):
        """With no two elements equal, so that rounding cannot change a choice among them."""
        return self.add("Add", x, self.weight(*self.shape(x)))

    def as_float(self, x):
        return self.add("Cast", x, to=onnx.TensorProto.FLOAT)

    def with_axes(self, op, x, axes, since, **attributes):
        """Axes are an attribute before the opset `since`, and an input from then on."""
        if self.opset < since:
            return self.add(op, x, axes=axes, **attributes)
        return self.add(op, x, self.constant(axes), **attributes)

    def splice(self, nodes, inputs, out):
        inputs = [name for name in dict.fromkeys(inputs) if name]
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
