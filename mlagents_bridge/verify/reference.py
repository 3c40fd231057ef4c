"""What the agents should do: the source graph, with the spec carried out around it in plain numpy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..graph.model import Model, all_nodes
from ..report import Progress
from ..spec.model import PREVIOUS_ACTION, Selection
from ..spec.plan import Binding, Plan, ProofHints
from ..unity import contract
from .decisions import Decisions
from .scores import BranchScores, logarithms, scores_behind
from .source import SourceGraph, Tensors, gumbel
from .steps import Frames, cut, is_first, run_feed, run_steps


class ExpectedAction(NamedTuple):
    raw: np.ndarray  # the continuous action before the spec's steps
    continuous: np.ndarray
    scores: list[BranchScores]

    @property
    def is_defined(self) -> bool:
        rows = [s.values for s in self.scores if s.values is not None]
        return bool(np.all(np.abs(self.continuous) < 1e30)) and not any(np.isnan(row).any() for row in rows)


class Expectation(NamedTuple):
    """What one agent should do at one decision."""

    inputs: Tensors
    plain: ExpectedAction
    greedy: ExpectedAction
    memory: np.ndarray  # what the result must keep for the next decision


class SourceRun(NamedTuple):
    decisions: Decisions
    series: dict[int, list[Expectation]]  # each agent's decisions, for as long as its actions are finite
    undefined: list[Expectation]  # the decision at which that ended, for each agent that has one

    @property
    def expected(self) -> list[Expectation]:
        return [want for steps in self.series.values() for want in steps]


@dataclass
class _AgentMemory:
    state: Tensors = field(default_factory=dict)
    frames: Frames = field(default_factory=dict)
    previous: np.ndarray | None = None


class ReferencePolicy:
    def __init__(self, model: Model, plan: Plan, hints: ProofHints) -> None:
        self.model, self.plan, self.hints = model, plan, hints
        self.graph = SourceGraph(model, plan, hints, plan.outputs())
        self._has_log = any(node.op_type == "Log" for node in all_nodes(self.graph.model.proto.graph))

    def run(self, decisions: Decisions, progress: Progress | None = None) -> SourceRun:
        series: dict[int, list[Expectation]] = {}
        undefined: dict[int, Expectation] = {}
        for step, agents in enumerate(self.play(decisions), 1):
            for i, want in enumerate(agents):
                if i not in undefined and want.plain.is_defined and want.greedy.is_defined:
                    series.setdefault(i, []).append(want)
                else:
                    undefined.setdefault(i, want)
            if progress:
                progress("Proving", step, decisions.steps)
        return SourceRun(decisions, series, list(undefined.values()))

    def play(self, decisions: Decisions) -> Iterator[list[Expectation]]:
        """For each step, every agent's expected actions."""
        plan, agents = self.plan, [self._aged(decisions, i) for i in range(decisions.agents)]
        for step in range(decisions.steps):
            epsilon, feeds = decisions.epsilon[step], []
            for i in range(decisions.agents):
                seen = _seen(decisions, step, i)
                if (flag := plan.episode_start) and is_first(flag, cut(seen[flag.name], flag)).item():
                    agents[i] = _AgentMemory()
                feeds.append(self._inputs(agents[i], seen, epsilon[i]))
            greedy = self.graph.run([quiet for quiet, _ in feeds], None)
            drawn = self.graph.run([noisy for _, noisy in feeds], epsilon) if self.graph.is_random else greedy
            yield [self._decide(*each) for each in zip(agents, feeds, greedy, drawn, epsilon, strict=True)]

    def first_memory(self, decisions: Decisions) -> dict[int, np.ndarray]:
        """The memory of each agent that starts with frames in its history."""
        return {i: self._memory(self._aged(decisions, i)) for i, age in enumerate(decisions.ages) if age}

    def _aged(self, decisions: Decisions, i: int) -> _AgentMemory:
        """The past only goes through the spec's steps. The network is not run, so its own state stays zero."""
        agent = _AgentMemory({name: np.zeros(self.plan.bindings[name].size) for name in self.plan.memory})
        for frame in range(-decisions.ages[i], 0):
            self._inputs(agent, _seen(decisions, frame, i), decisions.epsilon[0, i])
            agent.previous = decisions.past_actions[i, frame]
        return agent

    def _inputs(self, agent: _AgentMemory, seen: Tensors, epsilon: np.ndarray) -> tuple[Tensors, Tensors]:
        """The policy's inputs, without noise and with it."""
        seen[PREVIOUS_ACTION] = np.zeros(self.plan.raw_actions) if agent.previous is None else agent.previous
        quiet, noisy = {}, {}
        for name, binding in self.plan.bindings.items():
            feed, columns = self.plan.inputs.get(name), self.hints.noise.get(f"input {name}")
            seen[contract.EPSILON] = np.zeros(binding.size)
            value = run_feed(feed, seen.__getitem__, agent.frames, (name,)) if feed else agent.state.get(name, 0)
            quiet[name] = noisy[name] = _as_input(np.asarray(value), binding)
            if feed and columns:
                noisy[name] = _as_input(run_feed(feed, lambda _: epsilon[columns], {}, ()), binding)  # noqa: B023
        return quiet, noisy

    def _decide(
        self, agent: _AgentMemory, feeds: tuple[Tensors, Tensors], greedy: Tensors, drawn: Tensors, epsilon: np.ndarray
    ) -> Expectation:
        plan, noise = self.plan, self.hints.noise
        best = plain = np.zeros(0)
        if head := plan.continuous_head:
            best, plain = _take(greedy, head.deterministic or head.outputs), _take(drawn, head.outputs)
            if "continuous" in noise:
                spread = head.log_std if head.std is None else head.std
                std = _take(greedy, [spread]) if isinstance(spread, Selection) else np.array(spread)
                std = std if head.log_std is None else np.exp(std)
                plain = _take(greedy, head.outputs) + std * epsilon[noise["continuous"]]
        best_scores, scores = [], []
        if discrete := plan.discrete_head:
            best_scores = self._scores(greedy, plan.greedy_discrete or discrete.outputs, discrete.kind)
            scores = self._scores(drawn, discrete.outputs, discrete.kind)
            if "discrete" in noise:
                parts = np.split(gumbel(epsilon[noise["discrete"]]), np.cumsum(self.plan.choices)[:-1])
                scores = [replace(s, noise=part, index=None) for s, part in zip(scores, parts, strict=True)]
        agent.previous, agent.state = plain, {name: cut(drawn[part.name], part) for name, part in plan.memory.items()}
        then = head.then if head else ()
        return Expectation(
            feeds[0],
            ExpectedAction(plain, run_steps(plain, then, {}), scores),
            ExpectedAction(best, run_steps(best, then, {}), best_scores),
            self._memory(agent),
        )

    def _memory(self, agent: _AgentMemory) -> np.ndarray:
        """The agent's memory, with the slots in the result's order."""
        slots = {PREVIOUS_ACTION: agent.previous, "started": np.ones(1)}
        slots |= {f"state {name}": value for name, value in agent.state.items()}
        for (name, *path, _, position), frames in agent.frames.items():
            slots[f"history {name} {'.'.join(map(str, (*path, position)))}"] = np.array(frames[1:])
        return np.concatenate([np.zeros(0), *(np.asarray(slots[name], float).ravel() for name in self.hints.memory)])

    def _scores(self, tensors: Tensors, parts: tuple[Selection, ...], kind: str | None) -> list[BranchScores]:
        values = _take(tensors, parts)
        if kind == "indices":
            found = zip(self.hints.choosers[parts], np.nan_to_num(values).astype(int).tolist(), strict=True)
            return [
                scores_behind(self.graph.makers[name], place, tensors, index, self._has_log)
                if name
                else BranchScores(None, 0, index)
                for (name, place), index in found
            ]
        if kind == "quantiles":
            values = np.concatenate([tensors[part.name].astype(float).mean(-2).ravel() for part in parts])
        values = logarithms(values) if kind == "probabilities" else values
        rows = np.split(values, np.cumsum(self.plan.choices)[:-1])
        return [BranchScores(row, via_logarithm=self._has_log or kind == "probabilities") for row in rows]


def _seen(decisions: Decisions, step: int, agent: int) -> Tensors:
    """A negative step is one of the past."""
    seen = {contract.sensor_name(n): sensor[step, agent] for n, sensor in enumerate(decisions.sensors)}
    return seen | {contract.ACTION_MASKS: decisions.masks[step % decisions.steps, agent]}


def _take(tensors: Tensors, parts: Sequence[Selection]) -> np.ndarray:
    return np.concatenate([cut(tensors[part.name], part).ravel() for part in parts]).astype(float)


def _as_input(value: np.ndarray, binding: Binding) -> np.ndarray:
    if binding.dtype.kind in "iu" and value.dtype.kind == "f":
        value = np.floor(value + 0.5)
    shaped = value.reshape(binding.shape) if value.size == binding.size else np.full(binding.shape, value.item())
    return shaped.astype(binding.dtype)
