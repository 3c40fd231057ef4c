"""What lay between the environment and the policy in training. A zip records none of it, so it is looked for."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import ModelError, SpecError
from ...spec.model import Spec
from ...spec.steps import Normalize
from ...spec.vecnormalize import VecNormalize, read_vecnormalize
from ...text import plain
from ..settings import Settings
from ..source import Notes

_USUAL_NAMES = ("vecnormalize.pkl", "vec_normalize.pkl")
_SET_IT = "Set checkpoint.normalize to the file that VecNormalize.save wrote, or to false if only rewards were scaled."
_IF_USED = "If training used VecNormalize, set checkpoint.normalize to the file that it saved."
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


def beside_zip(path: Path, attributes: dict[str, Any], spec: Spec, notes: Notes) -> TrainingWrappers:
    folders = _folders(path)
    zoo = _zoo_settings(folders, spec, notes)
    used = _used_normalizer(attributes)
    if zoo is not None:
        setting = zoo.get("normalize")
        off = setting is None or (isinstance(setting, str) and setting.lower() == "false")
        used = not off and not re.search(r"norm_obs\W+False", setting if isinstance(setting, str) else "")
        used = used and zoo.section("normalize").switch("norm_obs", True)
    candidates = _statistics_files(path, folders)
    statistics = _statistics(next(candidates, None), used, path.name, spec, notes)
    if statistics is None and spec.checkpoint.normalize is None and used is None:
        _mention_others(path, notes)
    return TrainingWrappers(statistics, _zoo_frames(zoo) if zoo else 1)


def of_live_model(model: Any, spec: Spec, notes: Notes) -> TrainingWrappers:
    wrappers: dict[str | None, Any] = {}
    env: Any = getattr(model, "env", None)
    while hasattr(env, "venv"):
        kind = next((base.__name__ for base in type(env).__mro__ if base.__name__ in _HANDLED), None)
        if kind != type(env).__name__ or (kind in wrappers and kind in ("VecNormalize", "VecFrameStack")):
            _warn_of_wrapper(type(env).__name__, notes)
        wrappers[kind], env = env, env.venv
    for name in _gym_wrappers(env):
        _warn_of_wrapper(name, notes)
    if "VecNormalize" in wrappers and spec.checkpoint.normalize in (None, True):
        statistics: VecNormalize | None = _live_statistics(wrappers["VecNormalize"])
    else:
        used = _used_normalizer(vars(model))  # it may have been loaded into an environment that lacks the wrapper
        statistics = _statistics(None, used, "the model", spec, notes)
        if env is None and used is None and spec.checkpoint.normalize is None:
            problem = "The model has no environment, so observations are not normalised."
            notes.note("not-normalized", problem, fix=_IF_USED)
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


def _used_normalizer(attributes: dict[str, Any]) -> bool | None:
    """An on-policy algorithm that has trained keeps an unnormalised observation only under VecNormalize."""
    if not {"gae_lambda", "_last_original_obs"} <= attributes.keys() or not attributes.get("num_timesteps"):
        return None
    return attributes["_last_original_obs"] is not None


def _statistics(found: Path | None, used: bool | None, name: str, spec: Spec, notes: Notes) -> VecNormalize | None:
    """`used` is what the model or its settings say about VecNormalize, if anything."""
    stated, name = spec.checkpoint.normalize, plain(name)
    if stated is False:
        notes.note("not-normalized", "Observations are not normalised, because checkpoint.normalize is false.")
        return None
    if isinstance(stated, Path):
        found = stated
    elif found is None and stated:
        raise SpecError(f"no VecNormalize statistics were found for {name}.", place=spec.checkpoint.place, fix=_SET_IT)
    elif found is None:
        by_hand = any(isinstance(step, Normalize) for feed in spec.inputs.values() for step in feed.steps())
        if used and not by_hand:
            problem = f"{name} was trained under VecNormalize, but its statistics were not found."
            raise ModelError(problem, place=name, fix=_SET_IT)
        return None
    elif used is False and not stated and any(read_vecnormalize(found).statistics.values()):
        place, fix = plain(found.name), "To use it anyway, set checkpoint.normalize to true."
        notes.warn(
            "not-normalized", f"{place} is not used, because {name} was trained without it.", place=place, fix=fix
        )
        return None
    notes.files.append(found)
    return read_vecnormalize(found)


def _folders(path: Path) -> list[Path]:
    """RL Zoo keeps settings and statistics in a folder that is named after the environment, beside its zips."""
    folder = path.absolute().parent
    inner = [folder / path.stem] if (folder / path.stem).is_dir() else []
    inner = inner or [folder / name for name in [re.sub(r"_(\d+|[0-9a-f-]{36})$", "", folder.name)] if name]
    inner = [one for one in inner if one.is_dir()] or [file.parent for file in folder.glob("*/args.yml")]
    return [*inner, folder] if len(inner) == 1 else [folder]


def _statistics_files(path: Path, folders: list[Path]) -> Iterator[Path]:
    names = [f"{path.stem}_{name}" for name in _USUAL_NAMES]
    if numbered := re.fullmatch(r"(.*)_(\d+_steps)", path.stem):  # CheckpointCallback's
        names.append(f"{numbered[1]}_vecnormalize_{numbered[2]}.pkl")
    paths = [path.with_name(name) for name in names] + [folder / name for folder in folders for name in _USUAL_NAMES]
    return (candidate for candidate in paths if candidate.is_file())


def _mention_others(path: Path, notes: Notes) -> None:
    others = sorted(file.name for file in path.absolute().parent.glob("*.pkl") if "norm" in file.name.lower())
    if others:
        place, fix = plain(others[0]), "If it belongs to this model, set checkpoint.normalize to its path."
        problem = f"{place} is not used, because its name does not show that it belongs to {plain(path.name)}."
        notes.warn("not-normalized", problem, place=place, fix=fix)
    else:
        problem = "There are no VecNormalize statistics beside the zip, so observations are not normalised."
        notes.note("not-normalized", problem, fix=_IF_USED)


def _zoo_settings(folders: list[Path], spec: Spec, notes: Notes) -> Settings | None:
    path = spec.checkpoint.config or next((f / "config.yml" for f in folders if (f / "config.yml").is_file()), None)
    if path is None:
        return None
    settings = Settings.load(path)
    if not spec.checkpoint.config and not {"policy", "n_timesteps"} <= set(settings.names()):
        return None
    notes.files.append(path)
    for key in ("env_wrapper", "vec_env_wrapper"):
        given = settings.get(key) or []
        for entry in (given if isinstance(given, list) else [given])[:20]:
            name = next(iter(entry), "") if isinstance(entry, dict) else entry
            _warn_of_wrapper(f"{name[:200] if isinstance(name, str) else key} ({settings.place(key)})", notes)
    return settings


def _zoo_frames(zoo: Settings) -> int:
    word = zoo.text("frame_stack", "1")
    if not re.fullmatch(r"[0-9]{1,6}", word):
        raise zoo.refuse("frame_stack", "must be a whole number")
    return max(int(word), 1)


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


def _warn_of_wrapper(name: str, notes: Notes) -> None:
    notes.warn(
        "unknown-wrapper",
        f"Training used the wrapper {plain(name)}, which is not part of the model.",
        fix="If it changes observations or actions, do the same in the agent, or with steps under `then` in the spec.",
    )
