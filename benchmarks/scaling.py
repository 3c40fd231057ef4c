"""How time and memory grow with nodes, weights and pixels."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .processes import ADAPT, Cost, cost

ROUNDS = 3


def _model(shape: list[int], layers: list[tuple[str, list[np.ndarray], dict[str, object]]]) -> onnx.ModelProto:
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


def _cost(make: Callable[[int], onnx.ModelProto], size: int, scratch: Path) -> tuple[Cost, float]:
    path = scratch / "in.onnx"
    onnx.save(make(size), path)
    costs = [cost((*ADAPT, path, scratch / "out.onnx", "--spec", "continuous.yaml")) for _ in range(ROUNDS)]
    return min(costs, key=lambda each: each.seconds), path.stat().st_size / 1e6


def measure(scratch: Path) -> list[list[str]]:
    base, _ = _cost(chain, 2, scratch)
    rows = [
        ["Larger against smaller", "Size", "Time", "Time past start-up", "Memory past start-up", "Larger: seconds, MB"]
    ]
    cases = (
        ("10,000 against 1,000 nodes", chain, 1000, 10_000, 10),
        ("200 against 20 MB of weights", heavy, 20, 200, 10),
        ("256x256 against 84x84 pixels", camera, 84, 256, (256 / 84) ** 2),
    )
    for name, make, low, high, growth in cases:
        (small, _), (large, file_size) = _cost(make, low, scratch), _cost(make, high, scratch)
        time = (large.seconds - base.seconds) / max(small.seconds - base.seconds, 1e-3)
        memory = (large.megabytes - base.megabytes) / (small.megabytes - base.megabytes)
        peak = f" ({large.megabytes / file_size:.1f} times the file)" if make is heavy else ""
        ratios = (growth, large.seconds / small.seconds, time, memory)
        rows.append([name, *(f"{ratio:.1f}" for ratio in ratios), f"{large.seconds:.1f}, {large.megabytes:.0f}{peak}"])
    return rows
