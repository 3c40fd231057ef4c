"""Try a change to the spec or to the recording, and see whether the two then match."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from ...errors import BridgeError
from ...graph.model import Model
from ...spec.plan import Plan
from ...spec.steps import Step
from ..proof import Comparison
from .episodes import Episodes
from .matching import FAR, Matcher
from .player import RecordingPlayer

_GLANCE = 64  # decisions that are played first, since most guesses fail at once


@dataclass(frozen=True)
class Trials:
    comparison: Comparison
    episodes: Episodes
    player: RecordingPlayer
    matcher: Matcher
    rebuild: Callable[[Plan], Model]

    @property
    def plan(self) -> Plan:
        return self.comparison.plan

    @property
    def action_steps(self) -> tuple[Step, ...]:
        """Those of the spec, which come after a checkpoint's own."""
        return self.plan.continuous_head.then[self.comparison.own_steps :] if self.plan.continuous_head else ()

    def player_of(self, plan: Plan) -> RecordingPlayer | None:
        """None if the plan cannot be compiled."""
        try:
            return RecordingPlayer(self.rebuild(plan), self.comparison.target)
        except BridgeError:
            return None

    def with_action_steps(self, steps: tuple[Step, ...], count: int) -> Plan:
        """The plan with `steps` after the checkpoint's own, which leave `count` continuous actions."""
        head = self.plan.continuous_head
        assert head
        then = head.then[: self.comparison.own_steps] + steps
        return replace(self.plan, continuous=count, continuous_head=replace(head, then=then))

    def passes_with(self, plan: Plan) -> bool:
        player = self.player_of(plan)
        return player is not None and self._passes(player, lambda episodes: episodes)

    def passes_on(self, change: Callable[[Episodes], Episodes]) -> bool:
        return self._passes(self.player, change)

    def _passes(self, player: RecordingPlayer, change: Callable[[Episodes], Episodes]) -> bool:
        start = change(self.episodes.part(slice(_GLANCE // min(self.episodes.first.shape[1], 8)), slice(8)))
        try:
            errors = self.matcher.errors(player.play(start).actions, start.actions)
            return (errors > FAR).any(-1).mean() < 0.5 and self.matcher.match(player, change(self.episodes)).passes
        except BridgeError:  # the model does not run on such observations
            return False
