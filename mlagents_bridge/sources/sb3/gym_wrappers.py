"""What the Gymnasium wrappers inside a live model's environment do to observations and actions."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from ...spec.model import Spec
from ...spec.steps import Normalize, Rescale, Scale, Step
from ..source import Notes
from .elementwise import recognize
from .last_step import parts_of
from .stages import Elementwise, Reshaped, Stacked, Stage, Standardized
from .zoo import warn_of_wrapper

# Gymnasium's own classes of these names keep no state, so they can be tried. FrameStack is the name before 1.0.
_PURE = {"TransformObservation", "RescaleObservation", "DtypeObservation"}
_PURE |= {"TransformAction", "RescaleAction", "ClipAction"}
_STACKS = {"FrameStackObservation", "FrameStack"}
_RESHAPES = {"FlattenObservation", "ReshapeObservation"}
_STATEFUL = _STACKS | {"NormalizeObservation"}


class WrappedObservation(NamedTuple):
    """What the wrappers make of one entry of the observation, whose own space is `space`."""

    space: Any
    stages: tuple[Stage, ...] = ()
    names: tuple[str, ...] = ()  # of the wrappers


@dataclass(frozen=True)
class GymWrappers:
    observations: Mapping[Any, WrappedObservation] = field(default_factory=dict)
    actions: Sequence[tuple[str, Elementwise]] = ()  # by the wrapper's name, from the policy outwards


def read_gym_wrappers(vec_env: Any, spec: Spec, notes: Notes) -> GymWrappers:
    """`vec_env` is the innermost vector environment. Its first environment stands for all."""
    if "remotes" in vars(vec_env):
        _warn_of_subprocesses(vec_env, notes)
    if "envs" not in vars(vec_env):
        return GymWrappers()
    env, wrappers = vec_env.envs[0], []
    while isinstance(env, gymnasium.Wrapper):
        wrappers.append(env)
        env = env.env
    return GymWrappers(_observations(wrappers[::-1], spec, notes), list(_actions(wrappers, spec, notes)))


def _warn_of_subprocesses(vec_env: Any, notes: Notes) -> None:
    """A worker tells which wrappers it has. Asking for the wrappers themselves kills it if one cannot be pickled."""
    stateful = [getattr(gymnasium.wrappers, name, None) for name in _STATEFUL & set(gymnasium.wrappers.__all__)]
    kinds = [gymnasium.ObservationWrapper, gymnasium.ActionWrapper, *stateful]
    if vec_env.closed or vec_env.waiting:
        notes.note("assumed", "No Gymnasium wrapper changed observations or actions. SubprocVecEnv cannot be asked.")
        return
    with contextlib.suppress(EOFError, OSError):  # the worker has died
        if any(vec_env.env_is_wrapped(kind, 0)[0] for kind in kinds):
            notes.warn(
                "unknown-wrapper",
                "Gymnasium wrappers changed observations or actions in training. They are not part of the model, "
                "because SubprocVecEnv keeps them in other processes.",
                fix="Train with DummyVecEnv, or load the model into one. Or do the same with steps in the spec.",
            )


def _own_name(wrapper: Any) -> str:
    """Empty for a class of the user's, which may do anything."""
    return type(wrapper).__name__ if type(wrapper).__module__.startswith("gymnasium.") else ""


def _observations(wrappers: list[Any], spec: Spec, notes: Notes) -> dict[Any, WrappedObservation]:
    """`wrappers` run from the environment to the policy."""
    found: dict[Any, WrappedObservation] = {}
    for wrapper in filter(_changes_observations, wrappers):
        before, after = parts_of(wrapper.env.observation_space), parts_of(wrapper.observation_space)
        if _own_name(wrapper) == "FilterObservation" or (not found and _only_joins(wrapper, before)):
            continue  # the agent can send the result just as well
        stages = {key: _stages(wrapper, key, before.get(key), part, spec) for key, part in after.items()}
        if any(each is None for each in stages.values()):
            warn_of_wrapper(type(wrapper).__name__, notes)
            if _layout(before) != _layout(after):  # the agent must send its result, so those inside are its job too
                for name in dict.fromkeys(name for one in found.values() for name in one.names):
                    warn_of_wrapper(name, notes)
                found = {}
            continue
        for key, added in stages.items():
            if added:
                space, done, names = found.get(key, WrappedObservation(before[key]))
                found[key] = WrappedObservation(space, (*done, *added), (*names, type(wrapper).__name__))
    return found


def _changes_observations(wrapper: Any) -> bool:
    if isinstance(wrapper, gymnasium.ObservationWrapper) or _STATEFUL & {x.__name__ for x in type(wrapper).__mro__}:
        return True
    return _layout(parts_of(wrapper.observation_space)) != _layout(parts_of(wrapper.env.observation_space))


def _layout(parts: dict[Any, Any]) -> dict[Any, Any]:
    return {key: (part.shape, part.dtype == np.uint8) for key, part in parts.items()}


def _only_joins(wrapper: Any, parts: dict[Any, Any]) -> bool:
    """Whether it flattens plain numbers. Indices become one-hot, and images have a layout and a range."""
    is_plain = [isinstance(x, spaces.Box) and len(x.shape) < 3 and x.dtype != np.uint8 for x in parts.values()]
    return _own_name(wrapper) == "FlattenObservation" and all(is_plain)


def _stages(wrapper: Any, key: Any, before: Any, after: Any, spec: Spec) -> list[Stage] | None:
    """None if it is unknown what the wrapper does. Nothing if it changes nothing, or if the spec does its work."""
    name, feed = _own_name(wrapper), spec.inputs.get("obs" if key is None else key)
    steps = list(feed.steps()) if feed else []
    if before is None or before.shape is None:
        return None
    shape = before.shape or (1,)
    if name in _STACKS:
        return _stack(wrapper, key, shape)
    if not isinstance(before, spaces.Box) or not isinstance(after, spaces.Box):
        return None
    if name in _RESHAPES:
        return [Reshaped(after.shape)]
    if name == "NormalizeObservation":
        if spec.checkpoint.normalize is False or any(isinstance(step, Normalize) for step in steps):
            return []
        mean, var = (np.array(x, float).reshape(shape) for x in (wrapper.obs_rms.mean, wrapper.obs_rms.var))
        return [Standardized(mean, var, float(wrapper.epsilon), math.inf)]
    is_pure = name in _PURE and before.shape == after.shape and after.dtype.kind == "f"  # other types round the result
    found = recognize(wrapper.observation, shape, -math.inf, math.inf) if is_pure else None
    return None if found is None else [] if _scales_alike(steps, found) else [found]


def _stack(wrapper: Any, key: Any, shape: tuple[int, ...]) -> list[Stage]:
    settings, frame = vars(wrapper), (1, *shape)
    frames, kind = settings.get("stack_size") or settings["num_stack"], settings.get("padding_type", "reset")
    if frames == 1:
        return [Reshaped(frame)]
    start = "first" if kind == "reset" else "zeros"
    value = None if kind == "reset" else wrapper.padding_value if key is None else wrapper.padding_value[key]
    if value is not None and np.any(value):  # "zero" pads with the lower bound where that is above zero
        return [Reshaped(frame), Stacked(int(frames), frame, 0, "padding", np.array(value, float).reshape(frame))]
    return [Reshaped(frame), Stacked(int(frames), frame, 0, start)]


def _actions(wrappers: list[Any], spec: Spec, notes: Notes) -> Iterator[tuple[str, Elementwise]]:
    """The spec's steps come after these, so every wrapper from the first unknown one on is left to the spec."""
    steps, is_stopped = spec.continuous.then if spec.continuous else (), False
    for wrapper in wrappers:
        space, name, found = wrapper.action_space, _own_name(wrapper), None
        if not _changes_actions(wrapper):
            continue
        if name in _PURE and isinstance(space, spaces.Box) and isinstance(wrapper.env.action_space, spaces.Box):
            found = recognize(wrapper.action, space.shape, space.low, space.high)
        if found is None or is_stopped:
            warn_of_wrapper(type(wrapper).__name__, notes)
            is_stopped = True
        elif _scales_alike(steps, found) or (name == "RescaleAction" and any(isinstance(x, Rescale) for x in steps)):
            return
        else:
            yield name, found


def _changes_actions(wrapper: Any) -> bool:
    """StickyAction is noise for training. People give other wrappers new bounds, as the algorithms need finite ones."""
    if isinstance(wrapper, gymnasium.ActionWrapper):
        return _own_name(wrapper) != "StickyAction"
    is_users = not type(wrapper).step.__module__.startswith(("gymnasium.", "stable_baselines3."))
    return is_users and wrapper.action_space != wrapper.env.action_space


def _scales_alike(steps: Sequence[Step], found: Elementwise) -> bool:
    factors = [step.factor for step in steps if isinstance(step, Scale) and len(step.factor) in (1, found.scale.size)]
    return bool(np.any(found.scale != 1)) and any(np.allclose(factor, found.scale.ravel()) for factor in factors)
