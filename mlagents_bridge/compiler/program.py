"""Compile a policy: trace it between the spec's inputs and actions, then optimise and export what was traced."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..errors import CompileError
from ..graph.model import Model
from ..graph.work import Work
from ..report import Finding, Progress, note, warning
from ..spec.model import PREVIOUS_ACTION, EpisodeTime
from ..spec.plan import Plan, ProofHints
from ..unity import contract
from ..unity.targets import Target
from .actions import DiscreteHead, PolicyOutputs, continuous_draw
from .budget import result_work
from .costs import LayerCost, Ledger, MeteredInterpreter
from .export import export
from .input_scaling import InputScaling
from .nodes import Node, in_order, reads_noise
from .observations import MemorySlots, PolicyInputs
from .passes import optimize
from .passes.rewriting import rewrite
from .steps import apply_steps
from .trace.formulas import greater, logical_not
from .trace.placement import place
from .trace.values import Trace, Value


class Compiled(NamedTuple):
    model: Model
    hints: ProofHints
    memory: list[tuple[str, int]]  # each slot's name and size, in order
    pixel_scales: dict[int, float]  # for each image sensor, the factor between it and the first layer
    findings: tuple[Finding, ...]
    costs: tuple[Finding, ...] = ()  # notes on the result's size and speed


def compile_policy(source: Model, plan: Plan, target: Target, progress: Progress | None = None) -> Compiled:
    if target == "any" and (buffers := [i for i, shape in enumerate(plan.sensors) if len(shape) == 2]):
        name = contract.sensor_name(buffers[0])
        raise CompileError(
            f"{name} is a buffer sensor. Barracuda and Sentis lay it out differently, so one file cannot serve both.",
            "buffer-needs-target",
            place=name,
            fix="Use --target barracuda for ML-Agents 2.x, or --target sentis for 3.0 and later. If the agent gives "
            "these values as one vector, give the sensor a single size under agent.sensors in the spec.",
        )
    with np.errstate(all="ignore"):
        return _Compilation(source, plan, target, progress).compiled()


class _Compilation:
    def __init__(self, source: Model, plan: Plan, target: Target, progress: Progress | None) -> None:
        self._source, self._plan, self._progress = source, plan, progress
        self._trace = Trace(target)
        self._memory = MemorySlots(self._trace)
        self._observations = PolicyInputs(self._trace, plan, self._memory, target)
        self._source_work = Work()
        self._walks: list[list[LayerCost]] = []
        self._head: DiscreteHead | None = None
        if plan.discrete_head:
            masks = self._observations.by_name[contract.ACTION_MASKS]
            self._head = DiscreteHead(self._trace, plan, plan.discrete_head, masks)

    def compiled(self) -> Compiled:
        plan, outputs = self._plan, self._actions()
        start = self._observations.source(plan.episode_start) if plan.episode_start else None
        if start is not None and isinstance(plan.episode_start, EpisodeTime):
            start = logical_not(greater(start, 0))
        slots, update = self._memory.pack(outputs.values(), start)
        outputs |= {contract.RECURRENT_OUT: update} if update else {}
        draws, columns = self._pack_noise(outputs)

        scaling = InputScaling([self._trace.nodes(x)[0] for x in self._observations.sensors], outputs.values())
        scales = {i: scaling.scale(i) for i, shape in enumerate(self._plan.sensors) if len(shape) == 3}
        continuous, discrete = (
            name in outputs and reads_noise([outputs[name]]) for name in (contract.CONTINUOUS, contract.DISCRETE)
        )
        choosers = self._head.choosers if self._head else {}
        hints = ProofHints(columns, choosers, scaling.ranges(self._trace), continuous, discrete)
        findings = tuple(self._findings(outputs))
        placed, _ = rewrite(outputs, instead={**slots, **draws})
        optimized = optimize(placed)
        if slots and not _reads_memory(optimized):  # the passes can find that no value of it reaches an action
            del optimized[contract.RECURRENT_OUT]
            slots = {}
        work = Work(*map(max, self._source_work, result_work(optimized.values())))
        model = export(optimized, self._observations.declared, self._plan)
        known_scales = {i: scale for i, scale in scales.items() if scale is not None}
        memory = self._memory.names(slots)
        hints = hints._replace(memory=tuple(name for name, _ in memory), **work._asdict())
        costs = Ledger(self._trace.core, self._walks, outputs.values()).notes(self._source, model, optimized.values())
        return Compiled(model, hints, memory, known_scales, findings, tuple(costs))

    def _actions(self) -> dict[str, Node]:
        """The policy is walked once without noise, and again with it. What the walks have in common is shared."""
        plan = self._plan
        greedy = self._walk(noisy=False)
        noisy = self._walk(noisy=True) if plan.sample is not False and self._trace.has_noise else greedy
        for name, part in plan.memory.items():
            self._memory.write(f"state {name}", noisy.take([part], self._plan.bindings[name].axis))
        return {**self._continuous(greedy, noisy), **(self._head.outputs(greedy, noisy) if self._head else {})}

    def _walk(self, noisy: bool) -> PolicyOutputs:
        interpreter = MeteredInterpreter(self._trace, self._source, self._plan.rows, noisy, self._progress)
        values = interpreter.run(self._observations.inputs(noisy), self._plan.outputs())
        interpreter.refuse_if_needed()
        self._source_work = interpreter.work
        self._walks.append(interpreter.entries)
        return PolicyOutputs(values, self._plan.rows)

    def _continuous(self, greedy: PolicyOutputs, noisy: PolicyOutputs) -> dict[str, Node]:
        head = self._plan.continuous_head
        if head is None:
            return {}
        drawn = continuous_draw(self._trace, head, self._plan.sample, greedy, noisy)
        self._memory.write(PREVIOUS_ACTION, drawn)
        both = {contract.CONTINUOUS: drawn, contract.GREEDY_CONTINUOUS: greedy.take(head.deterministic or head.outputs)}
        return {name: self._row(apply_steps(value, head.then)) for name, value in both.items()}

    def _row(self, value: Value) -> Node:
        return place(self._trace, self._trace.ids(value), (1, value.size))

    def _pack_noise(self, outputs: Mapping[str, Node]) -> tuple[dict[Node, Node], dict[str, slice]]:
        """Give each draw that is used its own columns of `epsilon`."""
        draws = [node for node in in_order(outputs.values()) if node.op == "Noise"]
        ends = np.cumsum([0] + [node.size for node in draws]).tolist()
        epsilon = self._trace.core.node("Input", [], (1, ends[-1]), name=contract.EPSILON)
        columns = {node.attrs["name"]: slice(end - node.size, end) for node, end in zip(draws, ends[1:], strict=True)}
        every = np.arange(ends[-1])
        return {node: self._trace.core.select(epsilon, every[columns[node.attrs["name"]]]) for node in draws}, columns

    def _findings(self, outputs: Mapping[str, Node]) -> Iterator[Finding]:
        if self._head is None:
            return
        nodes, place = list(in_order(outputs.values())), self._head.place
        indices = {node for x in self._head.indices for node in self._trace.nodes(x)}
        if not indices.isdisjoint(nodes):
            feeds = "the policy uses the action that it chose to compute a later action or its memory."
            if any(node.op == "Noise" and node.attrs["name"] == "discrete" for node in nodes):
                problem = f"{feeds} With sampling added, the agent would take one action and the policy use another."
                raise CompileError(problem, place=place, fix="Turn sampling off, or export a policy that samples.")
            problem = f"{feeds} It uses the action that it would choose without Unity's action masks."
            fix = "If the agent masks actions, export the policy with an input for the masks."
            yield warning("choice-feeds-policy", problem, place=place, fix=fix)
        if self._head.unsure:
            problem = "sampling treats the scores before the ArgMax as logits, but the graph does not confirm this."
            fix = "If the scores are Q-values, as in DQN, turn sampling off."
            yield note("scores-may-not-be-logits", problem, place=place, fix=fix)


def _reads_memory(outputs: Mapping[str, Node]) -> bool:
    actions = [node for name, node in outputs.items() if name != contract.RECURRENT_OUT]
    return any(node.attrs.get("name") == contract.RECURRENT_IN for node in in_order(actions))
