"""The source graph as the proof runs it: untouched, except that its random nodes take their numbers from outside."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ..graph.model import Model
from ..graph.pruning import extract
from ..graph.runtime import open_session
from ..spec.plan import Plan, ProofHints

Tensors = dict[str, np.ndarray]
_DRAWS = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli")
_CHOOSES = ("Multinomial", "Bernoulli")  # these get noise beside their operand; the others are replaced by it


def attribute(node: onnx.NodeProto, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def noise_name(node: onnx.NodeProto) -> str:
    return f"{node.output[0]}/noise" if node.op_type in _CHOOSES else node.output[0]


class SourceGraph:
    """Runs one agent at a time. A fixed batch gets a different agent in each row, which shows if the rows mix."""

    def __init__(self, model: Model, plan: Plan, hints: ProofHints, outputs: Sequence[str]) -> None:
        self._plan, self._hints = plan, hints
        needed = extract(model, outputs)
        self.makers = {node.output[0]: node for node in needed.proto.graph.node}
        choosers = [self.makers[name] for each in hints.choosers.values() for name, _ in each if name in self.makers]
        self.wanted = [*outputs, *(name for node in choosers for name in node.input)]
        self.model = extract(needed, self.wanted)
        self._draws = [node for node in self.model.proto.graph.node if node.op_type in _DRAWS]
        self._inputs = {port.name for port in self.model.inputs}
        self._run: Callable[[Mapping[str, np.ndarray]], Tensors] | None = None
        self._like: Tensors = {}
        self.runtime = "onnxruntime"

    @property
    def is_random(self) -> bool:
        return bool(self._draws) or any(name.startswith("input ") for name in self._hints.noise)

    def showing(self, tensors: Sequence[str]) -> SourceGraph:
        """The same graph, with these inner tensors as its outputs."""
        return SourceGraph(self.model, self._plan, self._hints, tensors)

    def run(self, agents: Sequence[Tensors], epsilon: np.ndarray | None) -> list[Tensors]:
        """Each agent's tensors, its inputs and noise among them. With no `epsilon`, random nodes are greedy."""
        rows, results = self._plan.rows, []
        axes = {name: binding.axis for name, binding in self._plan.bindings.items()}
        axes |= {part.name: axes[name] for name, part in self._plan.memory.items()}
        for start in range(0, len(agents), rows):
            group = [start + row % min(rows, len(agents) - start) for row in range(rows)]
            feeds = {name: _stacked([agents[i][name] for i in group], axes[name]) for name in self._inputs}
            run = self._run or self._open(feeds)
            for node in self._draws:
                draws = [self._draw(node, None if epsilon is None else epsilon[i]) for i in group]
                is_batched = self._like[node.output[0]].shape[:1] == (rows,)
                feeds[noise_name(node)] = _stacked(draws, 0 if is_batched else None)
            tensors = [(name, x) for name, x in (feeds | run(feeds)).items() if isinstance(x, np.ndarray)]
            for row in range(len(set(group))):
                results.append({name: _row(x, row, rows, axes.get(name)) for name, x in tensors})
        return results

    def _open(self, feeds: Tensors) -> Callable[[Mapping[str, np.ndarray]], Tensors]:
        model = self.model
        if self._draws:  # one run of the graph as it is tells the shape and type of each draw
            seen = {n.output[0]: n.input[0] if n.op_type in _CHOOSES else n.output[0] for n in self._draws}
            found = open_session(extract(model, list(seen.values()))).run_known(feeds)
            self._like = {name: found[shown] for name, shown in seen.items()}
            model = _with_noise_inputs(model, self._like)
        session = open_session(model)
        self._run, self.runtime = session.run_known, session.name
        return session.run_known

    def _draw(self, node: onnx.NodeProto, epsilon: np.ndarray | None) -> np.ndarray:
        """One agent's numbers for a random node, made from standard normals as docs/contract.md says."""
        like, columns = self._like[node.output[0]], self._hints.noise.get(f"node {node.output[0]}")
        shape = (1, *like.shape[1:]) if like.shape[:1] == (self._plan.rows,) else like.shape
        drawn = None if epsilon is None or columns is None else epsilon[columns].astype(float)
        if node.op_type.startswith("RandomNormal"):
            numbers = attribute(node, "mean", 0) + attribute(node, "scale", 1) * (0 if drawn is None else drawn)
        elif node.op_type == "Multinomial":
            numbers = 0 if drawn is None else gumbel(drawn)
        else:
            uniform = 0.5 if drawn is None else np.minimum(np.exp(-np.exp(-gumbel(drawn)) / 2), 1 - 2.0**-24)
            numbers = attribute(node, "low", 0) + (attribute(node, "high", 1) - attribute(node, "low", 0)) * uniform
        return np.resize(numbers, shape).astype(like.dtype)


def gumbel(normals: np.ndarray) -> np.ndarray:
    """Gumbel noise, up to a constant, from twice as many standard normals."""
    first, second = np.split(np.asarray(normals, float), 2)
    return -np.log(first**2 + second**2 + 1e-20)


def _stacked(arrays: list[np.ndarray], axis: int | None) -> np.ndarray:
    return arrays[0] if axis is None or len(arrays) == 1 else np.concatenate(arrays, axis)


def _row(x: np.ndarray, row: int, rows: int, axis: int | None) -> np.ndarray:
    if rows == 1 or rows not in x.shape:
        return x
    return x.take([row], axis if axis is not None and x.shape[axis : axis + 1] == (rows,) else x.shape.index(rows))


def _with_noise_inputs(model: Model, like: Tensors) -> Model:
    proto = onnx.ModelProto()
    proto.CopyFrom(model.proto)
    del proto.graph.node[:]
    for node in model.proto.graph.node:
        if node.op_type not in _DRAWS:
            proto.graph.node.append(node)
            continue
        out, noise = node.output[0], noise_name(node)
        code = helper.np_dtype_to_tensor_dtype(like[out].dtype)
        proto.graph.input.append(helper.make_tensor_value_info(noise, code, like[out].shape))
        if node.op_type == "Multinomial":
            proto.graph.node.append(helper.make_node("Add", [node.input[0], noise], [f"{out}/sum"]))
            proto.graph.node.append(helper.make_node("ArgMax", [f"{out}/sum"], [f"{out}/made"], axis=1))
        elif node.op_type == "Bernoulli":
            proto.graph.node.append(helper.make_node("Less", [noise, node.input[0]], [f"{out}/made"]))
        if node.op_type in _CHOOSES:
            dtype = attribute(node, "dtype", onnx.TensorProto.INT32 if node.op_type == "Multinomial" else code)
            proto.graph.node.append(helper.make_node("Cast", [f"{out}/made"], [out], to=dtype))
    return Model(proto, model.weights)
