"""What lay between the environment and the policy in training. A zip records none of it, so it is looked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import ModelError
from ...spec.model import Spec
from ...spec.vecnormalize import VecNormalize
from ..source import Notes
from .belonging import frames_in
from .last_step import LastStep
from .statistics import StatisticsChooser
from .zoo import warn_of_wrapper, zoo_settings

_HANDLED = {"VecNormalize", "VecFrameStack", "VecTransposeImage", "VecMonitor", "VecCheckNan", "VecVideoRecorder"}


@dataclass(frozen=True)
class TrainingWrappers:
    """`frames` is VecFrameStack's count.

    `axes` gives the axis that holds the frames, for each key of the observation where that is known. An observation
    that is not a dictionary has the key None.
    """

    statistics: VecNormalize | None = None
    frames: int = 1
    axes: Mapping[str | None, int] = field(default_factory=dict)


def beside_zip(path: Path, attributes: dict[str, Any], space: Any, spec: Spec, notes: Notes) -> TrainingWrappers:
    last = LastStep.of(attributes)
    zoo = zoo_settings(path, last, spec, notes)
    used = last.normalized
    if zoo and used is not False:
        used = zoo.normalizes_observations
    statistics = StatisticsChooser(path, space, last, used, spec, notes).choose()
    return without_environment(statistics, last, space, zoo.frames if zoo else 1)


def without_environment(statistics: VecNormalize | None, last: LastStep, space: Any, frames: int) -> TrainingWrappers:
    """`frames` is what the settings say. Frames that were stacked after normalising show in the model or statistics."""
    shown = max(last.stacked_frames(), (frames_in(space, statistics) or 1) if statistics else 1)
    return TrainingWrappers(statistics, shown if shown > 1 else frames)


def of_live_model(model: Any, spec: Spec, notes: Notes) -> TrainingWrappers:
    wrappers: dict[str | None, Any] = {}
    env: Any = getattr(model, "env", None)
    while hasattr(env, "venv"):
        kind = next((base.__name__ for base in type(env).__mro__ if base.__name__ in _HANDLED), None)
        if kind != type(env).__name__ or (kind in wrappers and kind in ("VecNormalize", "VecFrameStack")):
            warn_of_wrapper(type(env).__name__, notes)
        wrappers[kind], env = env, env.venv
    for name in _gym_wrappers(env):
        warn_of_wrapper(name, notes)
    if "VecNormalize" in wrappers and spec.checkpoint.normalize in (None, True):
        statistics: VecNormalize | None = _live_statistics(wrappers["VecNormalize"])
    else:
        last = LastStep.of(vars(model))  # it may have been loaded into an environment that lacks the wrapper
        statistics = StatisticsChooser(None, model.observation_space, last, last.normalized, spec, notes).choose()
    if "VecFrameStack" not in wrappers:
        return TrainingWrappers(statistics)
    stack = wrappers["VecFrameStack"].stacked_obs
    return TrainingWrappers(statistics, stack.n_stack, _frame_axes(stack, model.observation_space))


def _frame_axes(stack: Any, space: Any) -> dict[str | None, int]:
    """VecTransposeImage, which the algorithm may add by itself, moves the last axis to the front."""
    axes = {}
    for key, part in getattr(stack, "sub_stacked_observations", {None: stack}).items():
        transposed = part.stacked_shape != (space if key is None else space[key]).shape
        if transposed and part.channels_first:
            raise ModelError(
                f"Stable-Baselines3 took the stacked images of shape {list(part.stacked_shape)} for channels last and "
                "transposed them, so the frames lie on the wrong axis.",
                fix="Save the model, and adapt the zip with one sensor for the whole stack.",
            )
        axes[key] = 0 if transposed or part.channels_first else -1
    return axes


def _live_statistics(wrapper: Any) -> VecNormalize:
    keys = getattr(wrapper.observation_space, "spaces", None) or [None]
    statistics: dict[str | None, Any] = dict.fromkeys(keys)
    if wrapper.norm_obs:
        for key in wrapper.norm_obs_keys if isinstance(wrapper.obs_rms, dict) else [None]:
            running = wrapper.obs_rms if key is None else wrapper.obs_rms[key]
            statistics[key] = np.array(running.mean, float).ravel(), np.array(running.var, float).ravel()
    return VecNormalize("the model's VecNormalize", statistics, float(wrapper.epsilon), float(wrapper.clip_obs))


def _gym_wrappers(vec_env: Any) -> Iterator[str]:
    """Gymnasium wrappers that change observations or actions, where the environments are in this process."""
    env = vars(vec_env)["envs"][0] if vec_env is not None and "envs" in vars(vec_env) else None
    while env is not None:
        kinds = {base.__name__ for base in type(env).__mro__}
        if kinds & {"ObservationWrapper", "ActionWrapper", "FrameStackObservation", "NormalizeObservation"}:
            yield type(env).__name__
        env = vars(env).get("env")
