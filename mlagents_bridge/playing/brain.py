"""What ML-Agents' model runner keeps between decisions: each agent's memory, and the noise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import ModelError
from ..report import Finding
from .policy import Actions, Policy, Rows

_LEAK = Finding(
    "warning",
    "memory-leak",
    "An episode began with memory left over from the end of the one before, and that changed the model's results. "
    "ML-Agents does this when an agent's first decision comes a step or more after EndEpisode. Call RequestDecision() "
    "in OnEpisodeBegin, or observe a flag that is 1 at the first decision and name it as episode_start in the spec.",
)


class Brain:
    def __init__(self, policy: Policy, seed: int) -> None:
        self.policy = policy
        self._random = np.random.default_rng(seed)
        self._memories: dict[int, np.ndarray] = {}
        self._ended: set[int] = set()  # agents whose memory comes from the row that ended their episode
        self._leaked = False

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (_LEAK,) if self._leaked else ()

    def decide(
        self, agents: Sequence[int], observations: Sequence[np.ndarray], allowed: np.ndarray, ended: Sequence[int] = ()
    ) -> Actions:
        """One batch: a row for each of `agents`, and before them a blank row for each agent whose episode has ended.

        ML-Agents clears the memory of an ended agent, and then stores the blank row's result all the same. Only a
        decision in the same batch therefore starts from zeros.
        """
        for agent in ended:
            self._memories.pop(agent, None)
        everyone, blanks = [*ended, *agents], len(ended)
        empty = np.zeros(self.policy.memory_size, np.float32)
        rows = Rows(
            [_after(blanks, 0, values) for values in observations],
            _after(blanks, 1, allowed),
            np.stack([self._memories.get(agent, empty) for agent in everyone]),
            self._random.standard_normal((len(everyone), self.policy.noise_size)),
        )
        actions, memory = self.policy.run(rows)
        self._look_for_leak(rows, np.array([agent in self._ended for agent in everyone]), actions, memory)
        self._memories.update(zip(everyone, memory, strict=True))
        self._ended.update(ended)
        self._ended.difference_update(agents)
        return self._checked(Actions(actions.continuous[blanks:], actions.discrete[blanks:]), observations)

    def _look_for_leak(self, rows: Rows, starting: np.ndarray, actions: Actions, memory: np.ndarray) -> None:
        """A model with an episode-start flag clears its own memory, so only a different result counts."""
        if self._leaked or not rows.memory[starting].any():
            return
        clean, clean_memory = self.policy.run(replace(rows, memory=np.zeros_like(rows.memory)))
        pairs = [(memory, clean_memory)]
        if self.policy.noise_size:  # otherwise the graph may draw noise of its own, which differs between runs
            pairs.append((actions.continuous, clean.continuous))
        self._leaked = not all(np.allclose(got[starting], want[starting], atol=1e-6) for got, want in pairs)

    def _checked(self, actions: Actions, observations: Sequence[np.ndarray]) -> Actions:
        if not np.isfinite(actions.continuous).all():
            cause = (
                "Its observations were finite, so look at the policy's weights and at the spec's steps."
                if all(np.isfinite(values).all() for values in observations)
                else "The environment's observation already held such a value."
            )
            raise ModelError(f"{self.policy.name} gave an action that is NaN or infinite. {cause}", "bad-action")
        if ((actions.discrete < 0) | (actions.discrete >= np.array(self.policy.branches))).any():
            raise ModelError(
                f"{self.policy.name} chose {actions.discrete.tolist()}, outside its branches "
                f"{list(self.policy.branches)}. ML-Agents expects one index for each branch.",
                "bad-action",
            )
        return actions


def _after(blanks: int, fill: float, values: np.ndarray) -> np.ndarray:
    return np.concatenate([np.full((blanks, *values.shape[1:]), fill, np.float32), values]) if blanks else values
