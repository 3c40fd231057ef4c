"""Write a spec, or a part of one, in a form that the loader reads back as the same."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from .model import Agent, Checkpoint, Continuous, Discrete, EpisodeTime, Feed, GymWrapper, Selection, Spec
from .robot import Robot, Term
from .slot_loader import slots_data
from .steps import Clip, History, Normalize, Numbers, Offset, Reorder, Rescale, Scale, Simple, Step

_MISREAD = re.compile(r".*\[[-0-9 ]*:[-0-9 ]*\]|[-+]?[0-9.]+[eE]-[0-9]+", re.S)  # as a slice, or as a number


def spec_to_dict(spec: Spec) -> dict[str, Any]:
    """The spec in the file's form, as plain data. Keys that were left out stay out."""
    actions = _given(sample=spec.sample, continuous=spec.continuous, discrete=spec.discrete)
    return _given(
        version=1,
        target=spec.target,
        agent=spec.agent_file or _data(spec.agent) or None,
        inputs=spec.inputs or None,
        memory=spec.memory or None,
        episode_start=spec.episode_start,
        actions=actions or None,
        checkpoint=_data(spec.checkpoint) or None,
        gym_wrapper=spec.gym_wrapper,
        rate=spec.rate,
        slots=slots_data(spec.slots) or None,
        robot=spec.robot,
    )


def flow(value: Any) -> str:
    """Any part of a spec, a name or numbers, as one line of ASCII YAML that is safe as a key or inside braces."""
    from ..files.yaml_text import one_line  # a run with no spec file never imports yaml

    return one_line(_data(value))


def describe_step(step: Step) -> str:
    """A few words for a report."""
    match step:
        case Scale(factor):
            return f"scale by {_brief(factor)}"
        case Offset(amount):
            return f"add {_brief(amount)}"
        case Clip(low, high):
            return f"clip to {_brief(low)}..{_brief(high)}"
        case Rescale(low, high):
            return f"rescale to {_brief(low)}..{_brief(high)}"
        case Normalize(mean, std, clip):
            limit = "" if clip is None else f", clip {clip:g}"
            return f"normalize (mean {_brief(mean)}, std {_brief(std)}{limit})"
        case Reorder(order):
            return f"reorder {_brief(order)}"
        case History(frames, start):
            return f"history of {frames} frames" + (", starting as the first" if start == "first" else "")
    return step.name


def _brief(values: Numbers) -> str:
    if len(values) == 1:
        return f"{values[0]:g}"
    if len(values) <= 4:
        return f"[{', '.join(f'{value:.4g}' for value in values)}]"
    return f"[{values[0]:.4g}, {values[1]:.4g}, ... {len(values)} values]"


def _given(**entries: Any) -> dict[str, Any]:
    return {key: _data(value) for key, value in entries.items() if value is not None}


def _one_or_all(values: Any) -> Any:
    """A list of one is written as its entry, and an empty one is left out."""
    if not isinstance(values, tuple):
        return values
    return values[0] if len(values) == 1 else values or None


def _data(value: Any) -> Any:
    match value:
        case Spec():
            return spec_to_dict(value)
        case EpisodeTime(name, start, stop):
            return {"time": _data(Selection(name, start, stop))}
        case Robot():
            return _robot_keys(value, Robot())
        case Term(name):
            return {name: keys} if (keys := _robot_keys(value, Term(name))) else name
        case Selection():
            return f"{value}[:]" if value.whole and _MISREAD.fullmatch(value.name) else str(value)
        case Feed():
            return _feed(value)
        case Continuous(outputs, std, log_std, then, deterministic):
            noise = _given(std=_one_or_all(std), log_std=_one_or_all(log_std), deterministic=_one_or_all(deterministic))
            return _given(**{"from": _one_or_all(outputs)}, **noise, then=then or None)
        case Discrete(outputs, kind, flattened):
            return _given(**{"from": _one_or_all(outputs)}, kind=kind, flattened=flattened or None)
        case Agent() | Checkpoint() | GymWrapper():
            names = (field.name for field in dataclasses.fields(value) if field.name != "place")
            return _given(**{name: getattr(value, name) for name in names})
        case PurePath():
            return value.as_posix()
        case Mapping():
            return {key: _data(entry) for key, entry in value.items()}
        case list() | tuple():
            return [_data(entry) for entry in value]
    if isinstance(value, Step):
        return _data(_step(value))
    return value.tolist() if hasattr(value, "tolist") else value


def _robot_keys(value: Robot | Term, default: Robot | Term) -> dict[str, Any]:
    keys = {key: x for key, x in vars(value).items() if key != "place" and x != getattr(default, key)}
    keys |= {key: _step(x)["clip"] for key, x in keys.items() if isinstance(x, Clip)}
    if keys.pop("history_start", "first") != "first":
        keys["history"] = {"frames": value.history, "start": value.history_start}
    return _given(**keys)


def _feed(feed: Feed) -> Any:
    if feed.constant is not None:
        return _given(constant=_one_or_all(feed.constant), then=feed.then or None)
    single = len(feed.parts) == 1 and isinstance(feed.parts[0], Selection)
    if single and not feed.then:
        return _data(feed.parts[0])
    return _given(**{"from": feed.parts[0] if single else [_part(part) for part in feed.parts]}, then=feed.then or None)


def _part(part: Selection | Feed) -> Any:
    """A nested feed keeps its braces even when it has no steps, so that it is read back as a feed."""
    data = _data(part)
    return {"from": data} if isinstance(part, Feed) and isinstance(data, str) else data


def _step(step: Step) -> Any:
    match step:
        case Scale(factor):
            return {"scale": _one_or_all(factor)}
        case Offset(amount):
            return {"offset": _one_or_all(amount)}
        case Clip(low, high):
            return {"clip": [_one_or_all(low), _one_or_all(high)]}
        case Rescale(low, high):
            return {"rescale": [_one_or_all(low), _one_or_all(high)]}
        case Normalize(mean, std, clip):
            return {"normalize": _given(mean=_one_or_all(mean), std=_one_or_all(std), clip=clip)}
        case Reorder(order):
            return {"reorder": order}
        case History(frames, start):
            return {"history": frames if start == "zeros" else {"frames": frames, "start": start}}
        case Simple(name):
            return name
