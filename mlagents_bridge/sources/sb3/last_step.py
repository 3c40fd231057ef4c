"""What a model remembers of its last step in training, and what that shows of the wrappers around it.

`_last_obs` is the last observation that the policy got. `_last_original_obs` depends on the algorithm:

- On-policy: under VecNormalize, the run's first observation before it was normalised. Otherwise None.
- Off-policy: under VecNormalize, `_last_obs` before it was normalised. Otherwise the observation of one step earlier.
- ARS: as on-policy, but `_last_obs` stays the run's first observation too.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...spec.vecnormalize import Batches, batches


@dataclass(frozen=True)
class LastStep:
    """Steps are summed over the environments, as in `num_timesteps`."""

    on_policy: bool
    seen: Batches  # `_last_obs`
    original: Batches  # `_last_original_obs`
    normalized: bool | None  # whether there was a VecNormalize, if the model shows that
    steps: float
    start: float  # `steps` when `learn` was last called
    planned: float  # `steps` at which that call would end
    uncounted: float  # steps of an on-policy model from before its counter was reset, judged by its updates
    rollout: float
    is_mid_rollout: bool  # as when a callback saves. The environment is then one step ahead of `seen`.

    @staticmethod
    def of(attributes: Mapping[str, Any]) -> LastStep:
        def number(key: str, default: float = 0) -> float:
            value = attributes.get(key)
            return float(value) if isinstance(value, (int, float)) and abs(value) < 1e30 else default

        on_policy, steps, planned = "gae_lambda" in attributes, number("num_timesteps"), number("_total_timesteps")
        seen, original = batches(attributes.get("_last_obs")), batches(attributes.get("_last_original_obs"))
        normalized = True if _differ_in_kind(seen, original) else None
        is_ars = "n_delta" in attributes
        if (on_policy or is_ars) and steps and "_last_original_obs" in attributes:
            normalized = attributes["_last_original_obs"] is not None
        if is_ars:  # its workers gather statistics without counting their steps, so the counts show nothing
            return LastStep(True, seen, original, normalized, 0, 0, 0, 0, 1, is_mid_rollout=True)
        start, rollout = number("_num_timesteps_at_start"), max(number("n_steps") * number("n_envs"), 1)
        epochs = 1 if number("target_kl") else max(number("n_epochs"), 1)  # target_kl may stop after the first
        # The progress is renewed after each rollout. During the first, it is still that of the last call of `learn`.
        is_renewed = math.isclose(number("_current_progress_remaining", 1), 1 - steps / max(planned, 1), abs_tol=1e-12)
        rollouts = max(steps if is_renewed else steps - 1, 0) // rollout
        uncounted = max(number("_n_updates") // epochs - rollouts, 0) * rollout if on_policy else 0
        may_be_stale = bool(start or uncounted) and steps - start <= rollout
        is_mid_rollout = not is_renewed or may_be_stale
        return LastStep(
            on_policy, seen, original, normalized, steps, start, planned, uncounted, rollout, is_mid_rollout
        )

    def stacked_frames(self) -> int:
        """How many frames were stacked after normalising."""
        counts = {self.seen[key].size / frame.size for key, frame in self.original.items() if key in self.seen}
        return int(min(counts)) if len(counts) == 1 and min(counts).is_integer() else 1

    def shifted_frames(self) -> int:
        """How many whole frames an off-policy model's vector holds, if it moved along by one at the last step."""
        if self.on_policy or self.normalized or None not in self.seen or None not in self.original:
            return 1
        new, old = self.seen[None], self.original[None]
        size = new.shape[-1]
        for frames in range(2, min(size, 1000) + 1):
            if size % frames == 0 and not np.array_equal(new, old):
                kept = new[..., : -size // frames]
                if np.array_equal(kept, old[..., size // frames :]) and len(np.unique(kept)) > 2:
                    return frames
        return 1

    def outside(self, space: Any) -> float | None:
        """A value that the policy got, but that the environment's bounds rule out.

        Many environments overstep their bounds, so this counts only if the original observation keeps to them.
        """
        for key, part in parts_of(space).items():
            seen, original = self.seen.get(key), self.original.get(key)
            if seen is None or original is None or not hasattr(part, "low"):
                continue
            if seen.shape[1:] == original.shape[1:] == part.shape:
                beyond = (seen < part.low - 0.05) | (seen > part.high + 0.05)
                if beyond.any() and np.all((part.low <= original) & (original <= part.high)):
                    return float(seen[beyond][0])
        return None


def parts_of(space: Any) -> dict[Any, Any]:
    """The space of each key. An observation that is not a dictionary has the key None."""
    parts = getattr(space, "spaces", None)
    return dict(parts) if isinstance(parts, Mapping) else {None: space}


def _differ_in_kind(seen: Batches, original: Batches) -> bool:
    """Two steps of one environment have the same shape and type."""
    return any((x.shape, x.dtype) != (seen[key].shape, seen[key].dtype) for key, x in original.items() if key in seen)
