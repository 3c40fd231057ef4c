"""What an adapted model costs, beside ML-Agents' own export of the same network and beside the bare actor."""

from __future__ import annotations

import statistics
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from mlagents_bridge import Spec, adapt
from mlagents_bridge.graph.pruning import needed_nodes, reads

ORIGINALS = ("3DBall", "Walker", "PushBlock", "Hallway", "Visual3DBall", "Sorter")
AGENTS = (1, 16, 256)
ROUNDS = 41
FREE = {"Identity", "Constant"}
SHAPING = FREE | {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast", "Shape", "Expand", "Transpose"}


def computing_nodes(path: Path) -> int:
    return sum(node.op_type not in FREE for node in onnx.load(path).graph.node)


def against_originals(data: Path, scratch: Path) -> list[list[str]]:
    times = ", ".join(map(str, AGENTS))
    rows = [["Model", "File size", "Nodes, sampling", "Nodes, greedy"]]
    rows[0] += [f"Time at {times} agents: sampling", "The same, with the noise drawn", "Greedy"]
    sampling, greedy = scratch / "sampling.onnx", scratch / "greedy.onnx"
    for name in ORIGINALS:
        (original,) = data.glob(f"prefabs/*/{name}.onnx")
        adapt(original, sampling, target="sentis")
        adapt(original, greedy, target="sentis", sample=False)
        theirs = computing_nodes(original)
        nodes = [f"{mine / theirs:.2f} ({mine}/{theirs})" for mine in map(computing_nodes, (sampling, greedy))]
        ratios = [
            time_ratios([Player(original, n), Player(sampling, n), Player(sampling, n, True), Player(greedy, n)])
            for n in AGENTS
        ]
        cells = [", ".join(f"{ratio:.2f}" for ratio in column) for column in zip(*ratios, strict=True)]
        rows.append([name, f"{sampling.stat().st_size / original.stat().st_size:.2f}", *nodes, *cells])
    return rows


class Player:
    """One decision. With `fills`, drawing `epsilon` is timed too: ML-Agents does that, outside the model."""

    def __init__(self, path: Path, agents: int, fills: bool = False) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.session, self.random = onnxruntime.InferenceSession(str(path), options), np.random.default_rng(0)
        shapes = {port.name: (agents, *port.shape[1:]) for port in self.session.get_inputs()}
        self.feeds = {name: self.random.random(shape, np.float32) for name, shape in shapes.items()}
        for port in self.session.get_inputs():
            if port.type == "tensor(int64)":
                self.feeds[port.name] = np.rint(self.feeds[port.name]).astype(np.int64)
        if "action_masks" in self.feeds:
            self.feeds["action_masks"].fill(1)
        self.noise = self.feeds["epsilon"] if fills else None
        self.outputs = [port.name for port in self.session.get_outputs()]

    def seconds(self, decisions: int) -> float:
        start = time.process_time()
        for _ in range(decisions):
            if self.noise is not None:
                self.random.standard_normal(dtype=np.float32, out=self.noise)
            self.session.run(self.outputs, self.feeds)
        return (time.process_time() - start) / decisions


def time_ratios(players: list[Player]) -> list[float]:
    """Each later player's time over the first one's. They take turns, so that all meet the same load."""
    warm = [min(player.seconds(1) for _ in range(3)) for player in players]
    decisions = max(1, int(0.01 / max(warm[0], 1e-5)))
    rounds = [[player.seconds(decisions) for player in players] for _ in range(ROUNDS)]
    return [statistics.median(times[i] / times[0] for times in rounds) for i in range(1, len(players))]


def against_bare_actors(data: Path, scratch: Path) -> list[list[str]]:
    """For each greedy MLP: its nodes, less the actor's own and one for each step and each join of its spec."""
    extras = {}
    for spec_file in sorted(data.glob("*/*/spec.yaml")):
        spec, source = Spec.load(spec_file), spec_file.with_name("policy.onnx")
        is_mlp = all(len(shape) == 1 for shape in spec.agent.sensors or ())
        if is_mlp and not adapt(source, scratch / "out.onnx", spec, sample=False).memory_size:
            extras[source.parent.name] = computing_nodes(scratch / "out.onnx") - _bare_nodes(source, spec)
    counts = Counter(extras.values())
    names = {extra: [name for name in extras if extras[name] == extra] for extra in counts}
    return [
        ["Extra nodes", "Policies"],
        *([str(n), f"{counts[n]}" + (f" ({', '.join(names[n])})" if n > 4 else "")] for n in sorted(counts)),
    ]


def _bare_nodes(source: Path, spec: Spec) -> int:
    """An actor that ends in scores is given what it needs to choose: an ArgMax, or one on a Slice for each branch."""
    graph = onnx.load(source).graph
    outputs = [part.name for head in (spec.continuous, spec.discrete) if head for part in head.outputs]
    branches = len(spec.agent.branches or ())
    choosing = 0 if not spec.discrete or spec.discrete.kind == "indices" else 1 if branches == 1 else 2 * branches + 1
    varying, count = {port.name for port in graph.input} - {tensor.name for tensor in graph.initializer}, 0
    for node in needed_nodes(graph, outputs):
        if varying.intersection(reads(node)) and node.op_type != "Shape":
            varying.update(node.output)
            count += node.op_type not in SHAPING
    steps = [step for feed in spec.inputs.values() for step in feed.steps()]
    joins = sum(len(feed.parts) > 1 for feed in spec.inputs.values())
    return count + choosing + joins + len(steps) + len(spec.continuous.then if spec.continuous else ())
