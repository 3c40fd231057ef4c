"""What lay between the environment and the policy in training. A zip holds none of it, so it is looked for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.preprocessing import is_image_space

from ...spec.model import Spec
from ...spec.vecnormalize import SavedRun, VecNormalize, batches
from ..source import Notes
from .belonging import frames_in
from .gym_wrappers import GymWrappers, read_gym_wrappers
from .last_step import LastStep, parts_of
from .stages import Transposed
from .statistics import IF_NORMALIZED, StatisticsChooser
from .zoo import warn_of_wrapper, zoo_settings

_HANDLED = {"VecNormalize", "VecFrameStack", "VecTransposeImage", "VecMonitor", "VecCheckNan", "VecVideoRecorder"}


@dataclass(frozen=True)
class TrainingWrappers:
    """`frames` is VecFrameStack's count. `shifted` is that of a stack which the environment itself may have made.

    `axes` gives the axis that holds the frames, for each key of the observation where that is known. An observation
    that is not a dictionary has the key None.
    """

    statistics: VecNormalize | None = None
    frames: int = 1
    axes: Mapping[str | None, int] = field(default_factory=dict)
    gym: GymWrappers = field(default_factory=GymWrappers)
    shifted: int = 1


def beside_zip(path: Path, attributes: dict[str, Any], space: Any, spec: Spec, notes: Notes) -> TrainingWrappers:
    last = LastStep.of(attributes)
    zoo = zoo_settings(path, last, spec, notes)
    used = zoo.normalizes_observations if zoo else last.normalized
    statistics = StatisticsChooser(path, space, last, used, spec, notes).choose()
    if "model_class" in attributes and "n_sampled_goal" in attributes:
        problem = 'The input "obs" is the observation followed by the desired goal, as HER joined them in training.'
        notes.note("assumed", problem)
        statistics = _joined_like_her(statistics) if statistics else None
    return _as_shown(statistics, last, space, zoo.frames if zoo else 1)


def _joined_like_her(statistics: VecNormalize) -> VecNormalize:
    """Before 1.1, HER normalised a dictionary, and gave the policy two of its entries as one vector."""
    first, second = (statistics.statistics.get(key) for key in ("observation", "desired_goal"))
    if first and second:
        mean, var = (np.concatenate(pair) for pair in zip(first, second, strict=True))
        return replace(statistics, statistics={None: (mean, var)})
    return statistics if statistics.normalizes else replace(statistics, statistics={None: None})


def _as_shown(statistics: VecNormalize | None, last: LastStep, space: Any, stated: int) -> TrainingWrappers:
    """Frames that were stacked after normalising show in the model or in its statistics, whatever was `stated`."""
    shown = max(last.stacked_frames(), (frames_in(space, statistics) or 1) if statistics else 1)
    return TrainingWrappers(statistics, shown if shown > 1 else stated, shifted=last.shifted_frames())


def of_live_model(model: Any, spec: Spec, notes: Notes) -> TrainingWrappers:
    space, last = model.observation_space, LastStep.of(vars(model))
    wrappers, env = _vec_wrappers(getattr(model, "env", None), notes)
    if "VecNormalize" in wrappers and spec.checkpoint.normalize in (None, True):
        statistics: VecNormalize | None = _live_statistics(wrappers["VecNormalize"])
    else:  # it may have been loaded into an environment that lacks the wrapper
        statistics = StatisticsChooser(None, space, last, last.normalized, spec, notes).choose()
    if env is None:
        if last.normalized is None and spec.checkpoint.normalize is None:
            problem = "Training did not normalise observations. The model has no environment that could show it."
            notes.note("not-normalized", problem, fix=IF_NORMALIZED)
        return _as_shown(statistics, last, space, 1)
    gym = read_gym_wrappers(env, spec, notes)
    if "VecTransposeImage" in wrappers and not wrappers["VecTransposeImage"].skip:
        gym = _with_images_transposed(gym, parts_of(env.observation_space))
    if "VecFrameStack" not in wrappers:
        return TrainingWrappers(statistics, gym=gym)
    stack = wrappers["VecFrameStack"].stacked_obs
    return TrainingWrappers(statistics, stack.n_stack, _frame_axes(stack, space), gym)


def _vec_wrappers(env: Any, notes: Notes) -> tuple[dict[str | None, Any], Any]:
    """The wrappers by their kind, and the vector environment inside them."""
    wrappers: dict[str | None, Any] = {}
    while hasattr(env, "venv"):
        kind = next((base.__name__ for base in type(env).__mro__ if base.__name__ in _HANDLED), None)
        if kind != type(env).__name__ or (kind in wrappers and kind in ("VecNormalize", "VecFrameStack")):
            warn_of_wrapper(type(env).__name__, notes)
        wrappers[kind], env = env, env.venv
    return wrappers, env


def _with_images_transposed(gym: GymWrappers, parts: dict[Any, Any]) -> GymWrappers:
    observations = {
        key: one._replace(stages=(*one.stages, Transposed((2, 0, 1)))) if is_image_space(parts[key]) else one
        for key, one in gym.observations.items()
        if key in parts
    }
    return replace(gym, observations=observations)


def _frame_axes(stack: Any, space: Any) -> dict[str | None, int]:
    """VecTransposeImage, which the algorithm may add by itself, moves the last axis to the front."""
    axes = {}
    for key, part in getattr(stack, "sub_stacked_observations", {None: stack}).items():
        transposed = part.stacked_shape != (space if key is None else space[key]).shape
        axes[key] = (0 if part.channels_first else -1) + transposed
    return axes


def _live_statistics(wrapper: Any) -> VecNormalize:
    statistics: dict[str | None, Any] = dict.fromkeys(parts_of(wrapper.observation_space))
    if wrapper.norm_obs:
        for key in wrapper.norm_obs_keys if isinstance(wrapper.obs_rms, dict) else [None]:
            running = wrapper.obs_rms if key is None else wrapper.obs_rms[key]
            statistics[key] = np.array(running.mean, float).ravel(), np.array(running.var, float).ravel()
    epsilon, clip, run = float(wrapper.epsilon), float(wrapper.clip_obs), SavedRun(last=batches(wrapper.old_obs))
    return VecNormalize("the model's VecNormalize", statistics, epsilon, clip, run)
