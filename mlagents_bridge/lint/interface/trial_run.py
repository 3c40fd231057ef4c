"""Run the model as ML-Agents would, to see whether it obeys masks and keeps agents apart.

A model is run only if it is small and simple enough to run safely.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np
from onnx import helper

from ... import limits
from ...graph.model import Model
from ...graph.nodes import OnnxNode
from ...graph.sizes import InferredShapes
from ...graph.work import node_work
from ...unity import contract
from ...unity.engines import ENGINES
from ..faults import ALL, BARRACUDA_2_0, Effect, Fault, may, will
from ..model_view.graph import SEVERAL, Graph
from ..model_view.ports import Ports, at_input, at_output

_MASKED_ROWS = 24  # rows that are tried with one action left; wider branches are sampled evenly
_FORBIDDEN = may(
    "the agent can take actions that WriteDiscreteActionMask forbids. ML-Agents leaves masking to the model."
)
_WORK = 2**31  # multiplications for one agent; about 200 times the usual CNN policy
_IMPORTED = frozenset().union(*(engine.operators for engine in ENGINES))  # none of them loops
_QUADRATIC = ("Einsum", "DFT", "STFT", "LRN", "RoiAlign", "NonMaxSuppression")


class NotRunError(Exception):
    """The message says why the model was not run, or stopped."""


class TrialRun:
    """`rows` is the number of agents in each decision: several, unless the graph takes only one."""

    def __init__(self, ports: Ports) -> None:
        graph = ports.graph
        self._ports, self._random = ports, np.random.default_rng(0)
        needed = graph.needed_by(ports.outputs[name] for name in ports.played)
        nodes = [node for node in graph.nodes if node in needed]
        self.rows = SEVERAL if needed.isdisjoint(graph.several.misfits) else 1
        self._sizes = graph.several if self.rows > 1 else graph.one
        _refuse_unsafe(graph, nodes, self._sizes, self.rows)
        from ...graph import runtime  # onnxruntime loads only now

        self._failure = runtime.RunError
        try:
            self._session = runtime.Session(_runnable(ports, nodes))
        except runtime.RunError as error:
            raise NotRunError(f"onnxruntime cannot load it ({error})") from None

    def feeds(self) -> dict[str, np.ndarray]:
        """Fresh observations and memory within 0..1, which suits pixels, logarithms and indices. Nothing is masked."""
        feeds = {}
        for name, actual in self._ports.inputs.items():
            shape = self._sizes.tensors[actual].shape
            feeds[name] = np.ones(shape) if name == contract.ACTION_MASKS else self._random.uniform(0.1, 0.9, shape)
        return feeds

    def run(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        ports = self._ports
        typed = {actual: feeds[name].astype(ports.graph.inputs[actual].dtype) for name, actual in ports.inputs.items()}
        try:
            results = self._session.run(typed)
        except self._failure as error:
            raise NotRunError(f"onnxruntime fails on it ({error})") from None
        return {name: np.asarray(results[ports.outputs[name]]) for name in ports.played}


def _refuse_unsafe(graph: Graph, nodes: list[OnnxNode], sizes: InferredShapes, rows: int) -> None:
    for node in nodes:
        if node.op not in _IMPORTED or not all(name in sizes.tensors for name in node.outputs if name):
            raise NotRunError(f"the size of the result of {node} is not known beforehand")
        divides = node.op in ("Div", "Mod") and not graph.is_float(node.output)
        if divides and {0, -1} & set(graph.numbers(node.input(1)) or [0]):  # either can stop the processor
            raise NotRunError(f"{node} may divide an integer by zero")
    if any(name not in sizes.tensors or port.dtype.kind not in "biuf" for name, port in graph.inputs.items()):  # type: ignore[union-attr]
        raise NotRunError("an input has no shape, or does not hold numbers")
    computed = [*graph.inputs, *(name for node in nodes if node.op != "Constant" for name in node.outputs if name)]
    elements = sum(_size(sizes, name) for name in computed)
    observed, work = sum(_size(sizes, name) for name in graph.inputs), sum(_work(node, sizes) for node in nodes)
    if observed > rows * limits.OBSERVED_VALUES or elements > rows * limits.TENSOR_ELEMENTS or work > rows * _WORK:
        raise NotRunError("it is too large")


def _size(sizes: InferredShapes, name: str) -> int:
    """Empty axes count as 1, since a kernel may still loop over the others."""
    return math.prod(max(size, 1) for size in sizes.shape(name) or ())


def _work(node: OnnxNode, sizes: InferredShapes) -> int:
    """An upper bound on the multiplications that the node needs."""
    first, result = _size(sizes, node.input(0)), _size(sizes, node.output)
    if node.op in _QUADRATIC:
        return (
            first * math.prod(_size(sizes, name) for name in node.inputs[1:3]) * max(len(node.inputs) - 2, 1) * result
        )
    inputs = [tuple(max(size, 1) for size in sizes.shape(name) or ()) for name in node.inputs]
    products = node_work(node.op, node.attributes, inputs, [(result,)]).multiplications
    return products or result + sum(map(math.prod, inputs))


def _runnable(ports: Ports, nodes: list[OnnxNode]) -> Model:
    """The needed nodes alone, with no declared shapes for onnxruntime to hold the batch to."""
    graph = ports.graph
    outputs = [ports.outputs[name] for name in ports.played]
    read = {name for node in nodes for name in node.inputs}.union(outputs)
    bare = helper.make_graph(
        [node.proto for node in nodes],
        "trial",
        [helper.make_tensor_value_info(name, graph.one.tensors[name].dtype, None) for name in graph.inputs],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [tensor for tensor in graph.proto.graph.initializer if tensor.name in read],
    )
    if any(tensor.external_data for name, tensor in graph.stored.items() if name in read):
        raise NotRunError("its weights are in a file that could not be read")
    return Model.of(helper.make_model(bare, opset_imports=[helper.make_opsetid("", graph.opset)], ir_version=8))


def greedy_noise(ports: Ports) -> Iterator[Fault]:
    noisy = ports.graph.random | ports.graph.from_values([ports.inputs.get(contract.EPSILON, contract.EPSILON)])
    for name in (contract.GREEDY_CONTINUOUS, contract.GREEDY_DISCRETE):
        if ports.outputs.get(name) in noisy:
            effect = may("the agent acts at random even with Deterministic Inference on.")
            yield Fault("deterministic-random", ALL - BARRACUDA_2_0, effect, "it depends on noise.", at_output(name))


def _masks_are_read(ports: Ports) -> bool:
    masked = ports.graph.from_values([ports.inputs[contract.ACTION_MASKS]])
    return any(ports.outputs[name] in masked for name in ports.played)


def unread_masks(ports: Ports) -> Iterator[Fault]:
    has_choice = max(ports.branches or (2,)) > 1
    if ports.chooses and has_choice and contract.ACTION_MASKS in ports.inputs and not _masks_are_read(ports):
        yield Fault("masks-ignored", ALL, _FORBIDDEN, "no action depends on it.", at_input(contract.ACTION_MASKS))


def in_play(ports: Ports) -> Iterator[Fault]:
    if not ports.wrapped:
        return
    try:
        trial = TrialRun(ports)
        yield from _mixed_agents(ports, trial)
        yield from _disobeyed_masks(ports, trial)
    except NotRunError as reason:
        what = f"it was not run, because {reason}. So its masks and its results for several agents are untested."
        yield Fault("not-run", ALL, Effect("note", ""), what, fix="")


def _mixed_agents(ports: Ports, trial: TrialRun) -> Iterator[Fault]:
    """Give one agent other inputs, and see whether another agent's results move."""
    steady = [name for name in ports.played if ports.outputs[name] not in ports.graph.random]
    feeds = trial.feeds()
    before = trial.run(feeds)
    for row in range(trial.rows if trial.rows > 1 else 0):
        changed, others = trial.feeds(), np.arange(trial.rows) != row
        for name, array in changed.items():
            rows = others if array.shape[:1] == (trial.rows,) else ...
            array[rows] = feeds[name][rows]
        after = trial.run(changed)
        for name in steady:
            by_agent = before[name].shape == after[name].shape and after[name].shape[:1] == (trial.rows,)
            if by_agent and not np.allclose(before[name][others], after[name][others], 1e-4, 1e-4, equal_nan=True):
                what = "its values for one agent depend on the inputs of another agent."
                effect = will("agents that decide together disturb each other, and Unity shows no message.")
                yield Fault("agents-mixed", ALL, effect, what, at_output(name))


def _disobeyed_masks(ports: Ports, trial: TrialRun) -> Iterator[Fault]:
    """Leave one action in each branch, and see whether it is the one chosen."""
    width = (ports.declared(contract.ACTION_MASKS) or ())[1:]
    fitting = [sizes for sizes in (ports.agent.branches, ports.branches) if sizes and width == (sum(sizes),)]
    if not fitting or min(fitting[0]) < 1 or not _masks_are_read(ports):
        return
    sizes = np.array(fitting[0])
    starts = np.cumsum(sizes) - sizes
    for first in range(0, _MASKED_ROWS, trial.rows):
        turns = np.arange(first, first + trial.rows)[:, None]
        left = np.where(sizes > _MASKED_ROWS, turns * (sizes - 1) // (_MASKED_ROWS - 1), turns % sizes)
        feeds = trial.feeds()
        feeds[contract.ACTION_MASKS][:] = 0
        np.put_along_axis(feeds[contract.ACTION_MASKS], left + starts, 1, axis=1)
        results = trial.run(feeds)
        for name in (contract.DISCRETE, contract.GREEDY_DISCRETE):
            chosen = results.get(name, np.zeros(0))
            if ports.is_old and chosen.shape == (trial.rows, sizes.sum()) and fitting[0] == ports.agent.branches:
                chosen = np.stack([scores.argmax(1) for scores in np.split(chosen, starts[1:], axis=1)], axis=1)
            if chosen.size == left.size and (chosen.reshape(left.shape) != left).any():
                what = "in a test with one action allowed in each branch, it chose a forbidden action."
                yield Fault("masks-ignored", ALL, _FORBIDDEN, what, at_output(name))


RULES = (greedy_noise, unread_masks, in_play)
