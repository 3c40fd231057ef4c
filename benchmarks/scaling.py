"""How time and memory grow with nodes, weights and pixels."""

from __future__ import annotations

import timeit
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mlagents_bridge import adapt

from .processes import ADAPT, cost

ROUNDS = 3


def _model(shape: list[int | str], layers: list[tuple[str, list[np.ndarray], dict[str, object]]]) -> onnx.ModelProto:
    nodes, weights = [], []
    for i, (op, arrays, attributes) in enumerate(layers):
        own = [numpy_helper.from_array(array, f"w{i}_{j}") for j, array in enumerate(arrays)]
        nodes.append(helper.make_node(op, [f"x{i}", *(tensor.name for tensor in own)], [f"x{i + 1}"], **attributes))
        weights += own
    ports = [helper.make_tensor_value_info(name, 1, size) for name, size in (("x0", shape), (f"x{len(layers)}", None))]
    graph = helper.make_graph(nodes, "policy", ports[:1], ports[1:], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def _weights(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32) * np.float32(0.7 / np.prod(shape[1:]) ** 0.5)


def chain(nodes: int) -> onnx.ModelProto:
    layers = [("Gemm", [_weights(16, 16, seed=i), _weights(16, seed=i)], {"transB": 1}) for i in range(nodes // 2)]
    return _model([1, 16], [each for layer in layers for each in (layer, ("Tanh", [], {}))])


def mlp(sizes: tuple[int, ...]) -> onnx.ModelProto:
    dense = [("Gemm", [_weights(m, n), _weights(m)], {"transB": 1}) for n, m in pairwise(sizes)]
    return _model(["N", sizes[0]], [each for layer in dense for each in (layer, ("Elu", [], {}))][:-1])


def heavy(megabytes: int) -> onnx.ModelProto:
    """MatMul and Add, the costly way: every matrix must be transposed and take up a bias."""
    size = int((megabytes * 1e6 / 4 / 5) ** 0.5)
    blocks = [
        [("MatMul", [_weights(size, size, seed=i)], {}), ("Add", [_weights(size)], {}), ("Tanh", [], {})]
        for i in range(5)
    ]
    return _model([1, size], [*(layer for block in blocks for layer in block), ("MatMul", [_weights(4, size).T], {})])


def camera(side: int) -> onnx.ModelProto:
    """The convolutions of the Nature CNN, and a global pool so that the weights stay the same."""
    forms = ((32, 3, 8, 4), (64, 32, 4, 2), (64, 64, 3, 1))
    convs = [("Conv", [_weights(m, c, k, k), _weights(m)], {"strides": [s, s]}) for m, c, k, s in forms]
    head = [("GlobalAveragePool", [], {}), ("Flatten", [], {}), ("MatMul", [_weights(4, 64).T], {})]
    return _model([1, 3, side, side], [*(each for conv in convs for each in (conv, ("Relu", [], {}))), *head])


def _seconds(paths: list[Path], out: Path) -> list[float]:
    """The fastest call of `adapt` for each, which leaves start-up out. They take turns, to meet the same load."""
    calls = [partial(adapt, path, out, "continuous.yaml") for path in paths]
    rounds = [[timeit.timeit(call, number=1) for call in calls] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def measure(scratch: Path) -> list[list[str]]:
    rows = [["Larger against smaller", "Size", "Time", "Memory", "The larger, as a whole process"]]
    cases = (
        ("10,000 against 1,000 nodes", chain, 1000, 10_000, 10),
        ("200 against 20 MB of weights", heavy, 20, 200, 10),
        ("256x256 against 84x84 pixels", camera, 84, 256, (256 / 84) ** 2),
    )
    paths, out = [scratch / f"{name}.onnx" for name in ("tiny", "small", "large")], scratch / "out.onnx"
    for name, make, low, high, growth in cases:
        for model, path in zip((chain(2), make(low), make(high)), paths, strict=True):
            onnx.save(model, path)
        base, small, large = (cost((*ADAPT, path, out, "--spec", "continuous.yaml")) for path in paths)
        short, long = _seconds(paths[1:], out)
        memory = (large.megabytes - base.megabytes) / (small.megabytes - base.megabytes)
        peak = f" ({large.megabytes / high:.1f} times the file)" if make is heavy else ""
        ratios = (f"{ratio:.1f}" for ratio in (growth, long / short, memory))
        rows.append([name, *ratios, f"{large.seconds:.1f} s, {large.megabytes:.0f} MB{peak}"])
    return rows
