"""Play the result as Unity would, and read the scores that its discrete actions are chosen from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import onnx

from ..graph.model import Model
from ..graph.runtime import Session
from ..spec.plan import Plan
from ..unity import contract
from ..unity.targets import Target
from .decisions import Decisions
from .source import Tensors
from .steps import as_barracuda_delivers


class ResultDecision(NamedTuple):
    """One agent's decision. `scores` has, for each discrete output, a row for each of the policy's branches."""

    outputs: Tensors
    scores: Mapping[str, list[np.ndarray]]


class ResultPlayer:
    def __init__(self, result: Model, plan: Plan, target: Target) -> None:
        self._target, self._shapes = target, {port.name: port.shape or () for port in result.inputs}
        makers = {node.output[0]: node for node in result.proto.graph.node}
        self._outputs = [port.name for port in result.outputs if port.name not in contract.CONSTANTS]
        discrete = (contract.DISCRETE, contract.GREEDY_DISCRETE) if max(plan.choices, default=0) > 1 else ()
        self._scores = {name: _score_tensors(makers, name, plan) for name in discrete}
        proto = onnx.ModelProto()
        proto.CopyFrom(result.proto)  # the same nodes, with more of their tensors as outputs
        inner = dict.fromkeys(name for names in self._scores.values() for name in names)
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        self._session = Session(Model(proto, result.weights))

    def play(self, decisions: Decisions, first_memory: Mapping[int, np.ndarray]) -> Iterator[list[ResultDecision]]:
        """For each step, every agent's decision. Agents that are not in `first_memory` start with zeros."""
        sizes = (size or 0 for size in self._shapes.get(contract.RECURRENT_IN, ())[1:])
        memory = np.zeros((decisions.agents, *sizes))
        for agent, values in first_memory.items():
            memory[agent] = values
        for step in range(decisions.steps):
            feeds = {contract.ACTION_MASKS: decisions.masks[step], contract.EPSILON: decisions.epsilon[step]}
            for i, sensor in enumerate(decisions.sensors):
                scrambled = self._target == "barracuda" and sensor.ndim == 4
                feeds[contract.sensor_name(i)] = as_barracuda_delivers(sensor[step]) if scrambled else sensor[step]
            feeds[contract.RECURRENT_IN] = memory
            found = self._session.run({name: np.ascontiguousarray(feeds[name], np.float32) for name in self._shapes})
            memory = found.get(contract.RECURRENT_OUT, memory)
            yield [self._of_agent(found, row) for row in range(decisions.agents)]

    def _of_agent(self, found: Tensors, row: int) -> ResultDecision:
        scores = {output: [found[name][row] for name in names] for output, names in self._scores.items()}
        return ResultDecision({name: found[name][row] for name in self._outputs}, scores)


def _score_tensors(makers: Mapping[str, onnx.NodeProto], output: str, plan: Plan) -> list[str]:
    """A discrete output is an ArgMax for each branch, and the scores are what these read.

    Flattened branches get there from the joint scores by two ReduceMax nodes, which find the best and break a tie.
    These read the scores in any order.
    """
    last = makers[output]
    names = [makers[name].input[0] for name in (last.input if last.op_type == "Concat" else [output])]
    if not plan.is_flattened:
        return names
    for _ in range(2):
        names = [_nearest_maximum(makers, names[0]).input[0]]
    return names


def _nearest_maximum(makers: Mapping[str, onnx.NodeProto], name: str) -> onnx.NodeProto:
    nodes = [makers[name]]
    while not (found := [node for node in nodes if node.op_type == "ReduceMax"]):
        nodes = [makers[name] for name in dict.fromkeys(x for node in nodes for x in node.input) if name in makers]
        assert nodes
    return found[0]
