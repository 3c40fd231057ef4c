"""What the agents should do: the source graph, with the spec carried out around it in plain numpy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import onnx

from ..graph.model import Model
from ..spec.model import PREVIOUS_ACTION, Selection
from ..spec.plan import Binding, Plan, ProofHints
from ..unity import contract
from .decisions import Decisions
from .source import SourceGraph, Tensors, attribute, gumbel, noise_name
from .steps import Frames, cut, run_feed, run_steps

_FLOOR = 1e-30  # a smaller probability has underflowed
_RARE = np.log(1e-4)


@dataclass(frozen=True)
class BranchScores:
    """One branch's scores. `values` is None if a subgraph hides them. `index` is the source's own choice, if any."""

    values: np.ndarray | None
    noise: np.ndarray | float = 0.0
    index: int | None = None

    def shortfall(self, chosen: int, allowed: np.ndarray) -> float:
        """How far `chosen` is behind the best allowed action, relative to the scores' size. A tie is 0."""
        if not 0 <= chosen < len(allowed) or not allowed[chosen]:
            return np.inf
        if self.values is None:
            return np.inf if self.index is not None and allowed[self.index] and chosen != self.index else 0
        values = np.clip(self.values, -1e30, 1e30)
        if np.any(self.noise) and values[allowed].max() < _RARE and abs(np.logaddexp.reduce(values)) < 1e-3:
            return 0  # the source rounded away the only probabilities that are left
        totals = (values + self.noise)[allowed]
        scale = max(abs(totals.max()), min(np.ptp(totals), 1), 1e-2)
        return float((totals.max() - (values + self.noise)[chosen]) / scale)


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


@dataclass
class _AgentMemory:
    state: Tensors = field(default_factory=dict)
    frames: Frames = field(default_factory=dict)
    previous: np.ndarray | None = None


class ReferencePolicy:
    def __init__(self, model: Model, plan: Plan, hints: ProofHints) -> None:
        self._plan, self._hints = plan, hints
        self.graph = SourceGraph(model, plan, hints)

    def play(self, decisions: Decisions) -> Iterator[list[Expectation]]:
        """For each step, every agent's expected actions."""
        plan, agents = self._plan, [_AgentMemory() for _ in range(decisions.agents)]
        for step in range(decisions.steps):
            epsilon, feeds = decisions.epsilon[step], []
            for i in range(decisions.agents):
                seen = {contract.sensor_name(n): sensor[step, i] for n, sensor in enumerate(decisions.sensors)}
                if plan.episode_start and cut(seen[plan.episode_start.name], plan.episode_start).item() > 0.5:
                    agents[i] = _AgentMemory()
                seen[contract.ACTION_MASKS] = decisions.masks[step, i]
                feeds.append(self._inputs(agents[i], seen, epsilon[i]))
            greedy = self.graph.run([quiet for quiet, _ in feeds], None)
            drawn = self.graph.run([noisy for _, noisy in feeds], epsilon) if self.graph.is_random else greedy
            yield [self._decide(*each) for each in zip(agents, feeds, greedy, drawn, epsilon, strict=True)]

    def _inputs(self, agent: _AgentMemory, seen: Tensors, epsilon: np.ndarray) -> tuple[Tensors, Tensors]:
        """The policy's inputs, without noise and with it."""
        seen[PREVIOUS_ACTION] = np.zeros(self._plan.raw_actions) if agent.previous is None else agent.previous
        quiet, noisy = {}, {}
        for name, binding in self._plan.bindings.items():
            feed, columns = self._plan.inputs.get(name), self._hints.noise.get(f"input {name}")
            seen[contract.EPSILON] = np.zeros(binding.size)
            value = run_feed(feed, seen.__getitem__, agent.frames, (name,)) if feed else agent.state.get(name, 0)
            quiet[name] = noisy[name] = _as_input(np.asarray(value), binding)
            if feed and columns:
                noisy[name] = _as_input(run_feed(feed, lambda _: epsilon[columns], {}, ()), binding)  # noqa: B023
        return quiet, noisy

    def _decide(
        self, agent: _AgentMemory, feeds: tuple[Tensors, Tensors], greedy: Tensors, drawn: Tensors, epsilon: np.ndarray
    ) -> Expectation:
        plan, noise = self._plan, self._hints.noise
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
                parts = np.split(gumbel(epsilon[noise["discrete"]]), np.cumsum(self._plan.choices)[:-1])
                scores = [replace(s, noise=part, index=None) for s, part in zip(scores, parts, strict=True)]
        agent.previous, agent.state = plain, {name: cut(drawn[part.name], part) for name, part in plan.memory.items()}
        then = head.then if head else ()
        return Expectation(
            feeds[0],
            ExpectedAction(plain, run_steps(plain, then, {}), scores),
            ExpectedAction(best, run_steps(best, then, {}), best_scores),
        )

    def _scores(self, tensors: Tensors, parts: tuple[Selection, ...], kind: str | None) -> list[BranchScores]:
        values = _take(tensors, parts)
        if kind == "indices":
            found = zip(self._hints.choosers[parts], np.nan_to_num(values).astype(int).tolist(), strict=True)
            return [
                _scores_behind(self.graph.makers[name], place, tensors, index) if name else BranchScores(None, 0, index)
                for (name, place), index in found
            ]
        if kind == "quantiles":
            values = np.concatenate([tensors[part.name].astype(float).mean(-2).ravel() for part in parts])
        values = _logarithms(values) if kind == "probabilities" else values
        return [BranchScores(row) for row in np.split(values, np.cumsum(self._plan.choices)[:-1])]


def _take(tensors: Tensors, parts: Sequence[Selection]) -> np.ndarray:
    return np.concatenate([cut(tensors[part.name], part).ravel() for part in parts]).astype(float)


def _as_input(value: np.ndarray, binding: Binding) -> np.ndarray:
    if binding.dtype.kind in "iu" and value.dtype.kind == "f":
        value = np.floor(value + 0.5)
    shaped = value.reshape(binding.shape) if value.size == binding.size else np.full(binding.shape, value.item())
    return shaped.astype(binding.dtype)


def _logarithms(probabilities: np.ndarray) -> np.ndarray:
    """Negative numbers keep their order, so the proof fails if the spec takes logits for probabilities."""
    return np.log(np.maximum(probabilities, _FLOOR)) + np.minimum(probabilities, 0)


def _scores_behind(node: onnx.NodeProto, place: int, tensors: Tensors, index: int) -> BranchScores:
    """The scores that `node` weighed for element `place` of its result."""
    op, x = node.op_type, tensors[node.input[0]].astype(float)
    if op == "Multinomial":
        return BranchScores(x[place], tensors[noise_name(node)][place].astype(float), index)
    if op in ("ArgMax", "ArgMin", "TopK"):
        table = np.moveaxis(x, attribute(node, "axis", -1 if op == "TopK" else 0), -1)
        sign = -1 if op == "ArgMin" or not attribute(node, "largest", 1) else 1
        row = sign * table.reshape(-1, table.shape[-1])[place]
        return BranchScores(_logarithms(row) if row.min() >= 0 and abs(row.sum() - 1) < 2e-3 else row, 0.0, index)
    other = np.array(0.5) if op == "Round" else tensors[noise_name(node) if op == "Bernoulli" else node.input[1]]
    on, off = (float(side.ravel()[place]) for side in np.broadcast_arrays(x, other))
    on, off = (off, on) if op.startswith("Less") else (on, off)
    pair = _logarithms(np.array([1 - on, on])) if off == 0.5 and 0 <= on <= 1 else np.array([off, on])
    return BranchScores(pair, 0.0, index)
