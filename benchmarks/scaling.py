"""How the tool's time and memory grow with a policy, and how soon too much is refused. large.py needs torch."""

from __future__ import annotations

import gc
import json
import math
import time
import timeit
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mlagents_bridge import adapt
from mlagents_bridge.graph.tensors import stored_elements
from mlagents_bridge.graph.work import Work, count_work
from mlagents_bridge.lint.model_view.graph import Graph

from .large import make_policies
from .processes import ADAPT, Cost, cost

ROUNDS = 3
AGENTS = 4  # the fewest that the proof plays together
LARGE = (
    "convnext-tiny-224",
    "lstm-3x1024",
    "resnet18-groupnorm-224",
    "vit-tiny-224",
    "mobilenet3-224",
    "entities-500",
    "unet-bilinear-200",
)
# The size of the sensor x, and nodes that make z from it.
TOO_MUCH = {
    "A Tile to 64 million values before a Tanh": (
        8,
        "n = Constant<value_ints=[1,8000000]>() t = Tile(x, n) z = Tanh(t)",
    ),
    "40 Adds of an 8,000 by 8,000 constant": (
        1,
        "n = Constant<value_ints=[8000,8000]>() c0 = ConstantOfShape<value=float[1] {1}>(n) "
        + "".join(f"c{i + 1} = Add(c{i}, c0) " for i in range(39))
        + "z = Add(x, c39)",
    ),
    "A sensor of 60 million values": (60_000_000, "z = Tanh(x)"),
}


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


class Policy(NamedTuple):
    path: Path
    spec: Path | str = "continuous.yaml"

    def adapted(self) -> Cost:
        return cost((*ADAPT, self.path, self.path.with_name("out.onnx"), "--spec", self.spec, "--json"))

    def sizes(self) -> tuple[Work, int]:
        """The work of one decision, and the elements of the largest tensor that it computes."""
        graph = Graph(onnx.load(self.path))
        computed = [node.output for node in graph.nodes if node.op not in ("Constant", "Identity")]
        largest = max(math.prod(graph.shape(name) or ()) for name in computed)
        return count_work(graph.nodes, graph.shape, stored_elements(graph.proto), Work()), largest


def _saved(model: onnx.ModelProto, path: Path) -> Policy:
    onnx.save(model, path)
    return Policy(path)


def _large(data: Path, scratch: Path, names: Sequence[str]) -> list[Policy]:
    return [Policy(*files) for files in make_policies(data, scratch, names)]


def _seconds(policies: Sequence[Policy]) -> list[float]:
    """The fastest call of `adapt` for each, which leaves start-up out. They take turns, to meet the same load."""
    calls = [partial(adapt, each.path, each.path.with_name("out.onnx"), each.spec) for each in policies]
    rounds = [[timeit.timeit(call, gc.enable, time.process_time, 1) for call in calls] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def growth(data: Path, scratch: Path) -> list[list[str]]:
    rows = [["Policies", "Work of one decision", "Decisions in the proof", "Time", "Memory", "The whole command"]]
    idle, small, large = _saved(chain(2), scratch / "idle.onnx"), scratch / "small.onnx", scratch / "large.onnx"
    transformers = ("decision-transformer-10", "decision-transformer-100")
    cases = {
        "10,000 and 1,000 nodes": lambda: [_saved(chain(1000), small), _saved(chain(10_000), large)],
        "200 and 20 MB of weights": lambda: [_saved(heavy(20), small), _saved(heavy(200), large)],
        "256x256 and 84x84 pixels": lambda: [_saved(camera(84), small), _saved(camera(256), large)],
        "decision-transformer-100 and -10": lambda: _large(data, scratch, transformers),
    }
    for name, make in cases.items():
        pair = make()
        base, *costs = (policy.adapted() for policy in (idle, *pair))
        figures = (
            [policy.sizes()[0].multiplications for policy in pair],
            [json.JSONDecoder().raw_decode(each.output)[0]["decisions_compared"] for each in costs],
            _seconds(pair),
            [each.megabytes - base.megabytes for each in costs],
        )
        whole = f"{costs[1].cpu_seconds:.1f} s and {costs[0].cpu_seconds:.1f} s"
        rows.append([name, *(f"{high / low:.1f}" for low, high in figures), whole])
    return rows


def memory(data: Path, scratch: Path) -> list[list[str]]:
    rows = [["Policy", "File", "Largest tensor", "Peak", "Added", "Added, in files", "Past five files, in tensors"]]
    idle = _saved(chain(2), scratch / "idle.onnx").adapted().megabytes
    policies = {"200 MB of weights": _saved(heavy(200), scratch / "heavy.onnx")}
    for name, policy in (policies | dict(zip(LARGE, _large(data, scratch, LARGE), strict=True))).items():
        file, peak = policy.path.stat().st_size / 1e6, policy.adapted().megabytes
        tensor, added = AGENTS * 4 * policy.sizes()[1] / 1e6, peak - idle
        past = f"{(added - 5 * file) / tensor:.1f}" if added > 5 * file else "0"
        rows.append([name, f"{file:.1f}", f"{tensor:.1f}", f"{peak:.0f}", f"{added:.0f}", f"{added / file:.1f}", past])
    return rows


def refusals(scratch: Path) -> list[list[str]]:
    rows, path = [["Tiny file", "`adapt`", "`inspect`"]], scratch / "tiny.onnx"
    commands = ((path, scratch / "out.onnx", "--spec", "continuous.yaml"), ("inspect", path))
    for name, (size, nodes) in TOO_MUCH.items():
        head = f'<ir_version: 8, opset_import: ["": 17]> policy (float[1,{size}] x) => (float[1,1] y)'
        onnx.save(onnx.parser.parse_model(f"{head} {{ {nodes} y = ReduceMean(z) }}"), path)
        costs = [cost((*ADAPT, *words, "--json"), cap=2 * 10**9, fails=True) for words in commands]
        if not all('"over-limit"' in each.output for each in costs):
            raise RuntimeError(f"{name} was refused for another reason than a limit")
        rows.append([name, *(f"{each.cpu_seconds:.1f} s, {each.megabytes:.0f} MB" for each in costs)])
    return rows
